//! Plans the steps on Kubernetes: where quorate installs it, and where the operator runs kubeadm.

mod checks;
mod install;
mod own_kubeadm;

pub use checks::require_record;
pub use install::*;
pub use own_kubeadm::*;
