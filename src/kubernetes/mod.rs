//! Kubernetes on this etcd: installed by quorate through kubeadm, or only prepared for an operator who runs kubeadm.

mod api;
mod apply;
mod keys;
mod kubeadm;
mod kubectl;
pub mod layout;
mod node;
pub mod object;
mod observe;
mod plan;
mod problems;
mod record;
pub mod release;
mod spec;
mod step;
mod summary;

use api::Api;
pub use keys::{Keys, User};
pub use kubeadm::{Settings, setup_commands};
pub use kubectl::{ApplyFailure, Kubectl};
pub use node::{EtcdAccess, Marker, Node};
pub use observe::{ApiServer, Observation};
pub use plan::*;
pub use problems::{api_server_problem, node_problems};
pub use record::{FOLDER as STATE_FOLDER, Record, apply_defaults};
pub use spec::{Spec, with_api_port};
pub use step::KubernetesStep;
pub use summary::Summary;
