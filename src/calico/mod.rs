//! Calico in both of its modes: as pods that Kubernetes rolls out, and as Felix under systemd on each host.

mod apply;
pub mod felix;
mod kustomization;
pub mod layout;
mod network;
mod observe;
mod plan;
mod problems;
mod refusal;
mod rollout;
mod settings;
mod links;
pub mod source;
mod step;
mod workload;

pub use links::{HostLink, HostLinks};
pub use network::{Network, POOLS};
pub use observe::{CalicoHost, Observation};
pub use plan::*;
pub use problems::rollout_problem;
#[cfg(test)]
pub use refusal::CalicoRefusal;
pub use settings::Settings;
pub use step::CalicoStep;
pub use workload::ping_between;

/// The script that removes all that Calico's pods have left on a node, once they have ended.
pub const NODE_CLEANUP: &str = concat!(include_str!("clear-cni.sh"), include_str!("clear.sh"));
