//! The ids of preflight's checks.

use serde::Serialize;

/// Scripts and `--ignore` use these names in kebab case, so a variant is never renamed or removed. `docs/preflight.md`
/// says when each check fails and when it warns.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display, strum::EnumString)]
#[cfg_attr(test, derive(strum::EnumIter))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum CheckId {
    Ssh,
    Sudo,
    Os,
    Tools,
    Swap,
    Flow,
    Port,
    Clock,
    TimeSync,
    Address,
    Mtu,
    Latency,
    Disk,
    BinDir,
    Fsync,
    Resources,
    Identity,
    EtcdVersion,
    Download,
    Existing,
    Kernel,
    PodCidr,
    NetworkManager,
    Forwarding,
    CalicoVersion,
    Libraries,
    Cgroups,
    Runtime,
    ResolvConf,
    Images,
    KubernetesVersion,
}
