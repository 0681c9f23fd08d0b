//! Where Kubernetes' files are.

use crate::host::HostName;

/// The config that quorate writes on each control-plane host for an operator who runs kubeadm.
pub const KUBEADM_CONFIG: &str = "/etc/kubernetes/quorate-kubeadm.yaml";
/// The copy of that config in the state folder.
pub const KUBEADM_CONFIG_COPY: &str = "handoff/kubeadm.yaml";
pub const API_SERVER_POD: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";
pub const ADMIN_KUBECONFIG: &str = "/etc/kubernetes/admin.conf";
pub const KUBELET_KUBECONFIG: &str = "/etc/kubernetes/kubelet.conf";
/// This is a link, which the kubelet moves to each new certificate that it gets.
pub const KUBELET_CERTIFICATE: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";
pub const ISSUED_KUBELET_CERTIFICATE: &str = "/var/lib/kubelet/pki/kubelet-client-quorate.pem";
pub const PKI: &str = "/etc/kubernetes/pki";
pub const ENCRYPTION_CONFIG: &str = "/etc/kubernetes/pki/encryption.yaml";

/// The folder of the files with which quorate runs a node that it has installed.
pub const FOLDER: &str = "/etc/kubernetes/quorate";
pub const MARKER: &str = "/etc/kubernetes/quorate/node.json";
/// This file exists once kubeadm has run to its end.
pub const JOINED: &str = "/etc/kubernetes/quorate/joined";
/// This file exists once a pod on the node has reached another pod, a Service and DNS.
pub const PROVEN: &str = "/etc/kubernetes/quorate/proven";
pub const NODE_CONFIG: &str = "/etc/kubernetes/quorate/kubeadm.yaml";
/// A kubelet joins with the certificate in this kubeconfig, so that no bootstrap token is needed.
pub const DISCOVERY: &str = "/etc/kubernetes/quorate/discovery.conf";
pub const PATCHES: &str = "/etc/kubernetes/quorate/patches";
/// Each of these folders exists while that part of the node is being changed. It holds the files to go back to.
pub const PREVIOUS_CONTROL_PLANE: &str = "/etc/kubernetes/quorate/previous-control-plane";
pub const PREVIOUS_KUBELET: &str = "/etc/kubernetes/quorate/previous-kubelet";
pub const PROXY_SCRIPT: &str = "/etc/kubernetes/quorate/api-proxy.sh";
pub const PROXY_TARGETS: &str = "/etc/kubernetes/quorate/api-servers";

pub const KUBELET: &str = "kubelet.service";
pub const CONTAINERD: &str = "containerd.service";
pub const PROXY: &str = "quorate-api-proxy.service";
pub const PROXY_SOCKET: &str = "quorate-api-proxy.socket";
pub const CONTAINERD_CONFIG: &str = "/etc/containerd/config.toml";
pub const CRI_SOCKET: &str = "unix:///run/containerd/containerd.sock";
pub const SYSCTLS: &str = "/etc/sysctl.d/99-zz-quorate-kubernetes.conf";

pub const KUBERNETES_PROGRAMS: [&str; 3] = ["kubeadm", "kubelet", "kubectl"];
/// The programs that are only run now and then, and so can be replaced at any time.
pub const TOOLS: [&str; 2] = ["kubeadm", "kubectl"];
pub const RUNTIME_PROGRAMS: [&str; 4] = ["containerd", "containerd-shim-runc-v2", "ctr", "runc"];

pub const API_PORT: u16 = 6443;
/// Where each node reaches the API servers if the inventory names no load balancer.
pub const PROXY_ENDPOINT: &str = "127.0.0.1:7445";

pub fn cni_plugin(name: &str) -> String {
    format!("/opt/cni/bin/{name}")
}

pub fn unit_file(unit: &str) -> String {
    format!("/etc/systemd/system/{unit}")
}

/// Returns the path in the state folder of the config with which an operator runs `kubeadm join` on `host`.
pub fn join_config(host: &HostName) -> String {
    format!("handoff/kubeadm-join-{host}.yaml")
}
