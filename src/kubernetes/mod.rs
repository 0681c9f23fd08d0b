//! Kubernetes on this etcd: kubeadm's config, the API servers' etcd endpoints, and kubectl.

mod apply;
mod kubeadm;
mod kubectl;
pub mod layout;
pub mod object;
mod observe;
mod plan;
mod problems;
mod step;

pub use kubeadm::{Settings, setup_commands};
pub use kubectl::{ApplyFailure, Kubectl};
pub use observe::{ApiServer, Observation};
pub use plan::*;
pub use problems::api_server_problem;
pub use step::KubernetesStep;
