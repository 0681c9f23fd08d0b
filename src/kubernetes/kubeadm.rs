//! The config with which kubeadm starts Kubernetes on this etcd, and the commands that use it.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::json;

use super::layout;
use crate::{
    clients::ClientRole,
    error::Result,
    etcd::Url,
    host::{Address, File, Host, HostName},
    inventory::Cluster,
    templates::render,
};

const API_PORT: u16 = 6443;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Settings {
    pub etcd_endpoints: Vec<Url>,
    pub pod_cidr: IpNet,
    /// kubeadm's `controlPlaneEndpoint`. It is `None` where there is no control plane to set up.
    pub api_endpoint: Option<String>,
}

impl Settings {
    /// Without `kubernetes.endpoint`, the endpoint is the first control plane whose address `ip_of` knows.
    pub fn wanted(cluster: &Cluster, etcd_endpoints: Vec<Url>, ip_of: impl Fn(&HostName) -> Option<IpAddr>) -> Self {
        let first = cluster.api_server_hosts().find_map(|host| {
            let ip = Address::Ip(ip_of(&host.name)?);
            Some(host.advertise.clone().unwrap_or(ip).with_port(API_PORT))
        });
        let given = cluster.kubernetes.endpoint.clone().filter(|_| cluster.api_server_hosts().next().is_some());
        Self { etcd_endpoints, pod_cidr: cluster.calico.pod_cidr, api_endpoint: given.or(first) }
    }

    pub fn kubeadm_config(&self) -> Result<File> {
        let (pool, ipv6) = (self.pod_cidr, self.pod_cidr.addr().is_ipv6());
        // kubeadm insists on a share of the pool for each node, which Calico ignores. kubeadm's default size for that
        // share fits only pools of some sizes.
        let default_mask = if ipv6 { 64 } else { 24 };
        let default_fits = (default_mask - 16..default_mask - 3).contains(&pool.prefix_len());
        let values = json!({
            "etcd": ClientRole::ApiServer.template_values(&self.etcd_endpoints),
            "endpoint": self.api_endpoint,
            "pool": pool,
            "ipv6": ipv6,
            "node_mask": (!default_fits).then(|| (pool.prefix_len() + 12).min(pool.max_prefix_len() - 2).to_string()),
        });
        Ok(File::public(layout::KUBEADM_CONFIG, render(include_str!("../../templates/kubeadm.yaml"), &values)?))
    }
}

/// Returns the commands with which the operator starts Kubernetes on `host`, unless it `is_running`, and saves its
/// kubeconfig under the quoted path `kubeconfig`. Each command comes with its purpose.
pub fn setup_commands(host: &Host, is_running: bool, kubeconfig: &str) -> Vec<(&'static str, String)> {
    let init = host.session.command_line(&["kubeadm", "init", "--config", layout::KUBEADM_CONFIG, "--upload-certs"]);
    let init = ("start Kubernetes on this etcd, and join the other hosts as kubeadm then says", init);
    let fetch = host.session.command_line(&["cat", layout::ADMIN_KUBECONFIG]);
    let fetch = ("get its kubeconfig", format!("(umask 077; {fetch} > {kubeconfig})"));
    if is_running { vec![fetch] } else { vec![init, fetch] }
}
