//! Plans the steps on Kubernetes: where quorate installs it, and where the operator runs kubeadm.
//!
//! Each function changes the observation to what it will be after the steps that the function adds.

mod checks;
mod install;
mod own_kubeadm;
mod reboot;
mod remove;
mod spec;
mod update;
mod upgrade;

pub use checks::require_record;
pub use install::{install, record_intent, verify_nodes};
pub use own_kubeadm::*;
pub use reboot::drain_around;
pub use remove::{remove_nodes, stop_control_planes, uninstall};
pub use spec::spec;
pub use update::update;
pub use upgrade::{has_upgrade, record_upgrade, require_upgrade_path, upgrade};

/// What a command wants of the nodes that have joined. Every command brings them in line with etcd, renews the
/// certificates that are due, and finishes a change that was interrupted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    /// Nothing more. A node keeps its version and its config, whatever the inventory says.
    FollowEtcd,
    /// New certificates.
    Renew,
    /// The inventory's config.
    Install,
    /// The inventory's config and versions.
    Upgrade,
}

impl Goal {
    fn applies_config(self) -> bool {
        matches!(self, Self::Install | Self::Upgrade)
    }
}
