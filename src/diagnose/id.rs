//! The ids of the problems that `status` reports.

use serde::Serialize;

/// Scripts match on these names in kebab case, so a variant is never renamed or removed. `docs/troubleshooting.md`
/// gives the meaning and the cure of each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[cfg_attr(test, derive(strum::EnumIter))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ProblemId {
    Alarm,
    ApiServerOutdated,
    Backup,
    CaChanged,
    CaExpired,
    CalicoCertificate,
    CalicoDown,
    CalicoMissing,
    CalicoOutdated,
    CalicoRollout,
    CalicoUnchecked,
    CalicoUnknown,
    Certificate,
    CertificateExpiry,
    ClusterMismatch,
    Corrupt,
    Disk,
    Diverged,
    Exited,
    Host,
    Isolated,
    Leader,
    Learner,
    Link,
    Lost,
    LostData,
    NoCluster,
    NoQuorum,
    NotAMember,
    OldGeneration,
    Permissions,
    PortInUse,
    Quota,
    Removed,
    Restoring,
    Rotation,
    Silent,
    SourceAddress,
    Ssh,
    Starting,
    Stopped,
    Sudo,
    Unlisted,
    Unreachable,
}
