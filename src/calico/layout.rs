//! Where Calico's files are.

use crate::host::BinDir;

pub const CALICOCTL_CONFIG: &str = "/etc/calico/calicoctl.cfg";

pub const UNIT: &str = "calico-node.service";
pub const UNIT_FILE: &str = "/etc/systemd/system/calico-node.service";
pub const ENV: &str = "/etc/calico/calico.env";
pub const CNI_CONFIG: &str = "/etc/cni/net.d/10-calico.conflist";
/// The files that `Settings::node_configs` writes.
pub const NODE_CONFIGS: [&str; 3] = [ENV, CNI_CONFIG, UNIT_FILE];

pub const NODE: &str = "calico-node";
pub const CALICOCTL: &str = "calicoctl";
pub const CNI: &str = "/opt/cni/bin/calico";
/// This is a link to `CNI`, which acts as the IPAM plugin when it is called by this name.
pub const IPAM: &str = "/opt/cni/bin/calico-ipam";

/// Returns each program's name in `calico.source`, and its path on a host.
pub fn programs(bin_dir: &BinDir) -> [(&'static str, String); 3] {
    [(NODE, bin_dir.join(NODE)), ("calico", CNI.into()), (CALICOCTL, bin_dir.join(CALICOCTL))]
}

/// The paths within the state folder.
pub mod state {
    pub const SITES: &str = "handoff/hosts.json";
    pub const FOLDER: &str = "handoff/calico";
    pub const KUSTOMIZATION: &str = "handoff/calico/kustomization.yaml";
    pub const UPSTREAM: &str = "handoff/calico/upstream.yaml";
    pub const CA: &str = "handoff/calico/ca.crt";
    pub const CERT: &str = "handoff/calico/calico.crt";
    pub const KEY: &str = "handoff/calico/calico.key";
}
