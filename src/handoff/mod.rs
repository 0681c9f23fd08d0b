//! The hand-off: the end of a plan, in which Kubernetes and Calico get their access to etcd.
//!
//! A host gets the files of both components in one change, under one marker. This module decides which hosts take part
//! and in which order things happen. What the files hold is up to `kubernetes`, `calico` and `clients`.

mod apply;
mod marker;
mod observe;
mod part;
mod plan;
mod problems;
mod step;
mod summary;
#[cfg(test)]
mod tests;

pub use observe::{Handoff, observe};
pub use plan::{
    guard_clients, has_upgrade, install, new_hosts, remove_nodes, renew, require_new_ca, require_restarted_api_servers,
    uninstall, update_before_leaving, update_installed, upgrade,
};
pub use problems::{problems, require_complete};
pub use summary::{Summary, next_commands};
#[cfg(test)]
pub use {observe::HandoffHost, step::HandoffStep};
