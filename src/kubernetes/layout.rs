//! Where Kubernetes' files are.

/// The config that quorate writes for kubeadm on each control-plane host.
pub const KUBEADM_CONFIG: &str = "/etc/kubernetes/quorate-kubeadm.yaml";
/// The copy of that config in the state folder.
pub const KUBEADM_CONFIG_COPY: &str = "handoff/kubeadm.yaml";
/// kubeadm writes this manifest. quorate only reads it.
pub const API_SERVER_POD: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";
pub const ADMIN_KUBECONFIG: &str = "/etc/kubernetes/admin.conf";
