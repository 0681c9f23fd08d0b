//! Kubernetes on this etcd: installed by quorate through kubeadm, or only prepared for an operator who runs kubeadm.

mod api;
mod api_server;
mod apply;
mod cluster_objects;
mod component;
mod config;
mod evidence;
mod keys;
mod kubeadm;
mod kubectl;
pub mod layout;
mod marker;
mod node;
pub mod object;
mod observe;
mod plan;
mod problems;
mod record;
pub mod release;
mod spec;
pub mod step;
mod summary;

use api::Api;
pub use api_server::ApiServer;
pub use cluster_objects::{NodeObject, Published};
pub use component::{Component, Shared};
pub use keys::{Keys, User};
pub use kubeadm::{Settings, setup_commands};
pub use kubectl::{ApplyFailure, Kubectl};
pub use marker::{ControlPlane, EtcdAccess, Kubelet, Marker, Overrides};
pub use node::Node;
#[cfg(test)]
pub use node::UnitState;
pub use observe::Observation;
pub use plan::*;
pub use problems::{api_server_problems, node_problems};
pub use record::{FOLDER as STATE_FOLDER, Record, apply_defaults};
pub use spec::{NodeSpec, Spec, with_api_port};
pub use step::KubernetesStep;
pub use summary::Summary;
