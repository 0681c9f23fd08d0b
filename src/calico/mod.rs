//! The hand-off's files, on hosts and in the state folder, and the programs that take them: kubectl and the CNI plugin.

mod files;
mod kubectl;
mod kustomization;
pub mod layout;
mod marker;
mod network;
mod rollout;
mod sites;
pub mod source;
mod workload;

use aws_lc_rs::digest::{SHA256, digest};
pub use files::{Settings, node_name};
pub use kubectl::Kubectl;
pub use kustomization::Inputs;
pub use layout::{Client, Part};
pub use marker::Marker;
pub use network::{Network, POOLS};
pub use rollout::Rollout;
pub use sites::{Site, Sites};
pub use workload::Workload;

pub use crate::inventory::{Datastore, Encapsulation};

/// Tells one text from another, in few enough characters for an annotation.
pub fn fingerprint(text: &str) -> String {
    digest(&SHA256, text.as_bytes()).as_ref().iter().take(12).map(|byte| hex::encode([*byte])).collect()
}
