//! The config with which kubeadm starts Kubernetes on this etcd, and the commands that use it.

use std::{collections::BTreeMap, net::IpAddr};

use ipnet::IpNet;
use serde_json::json;

use super::{layout, with_api_port};
use crate::{
    clients::ClientRole,
    error::Result,
    etcd::Url,
    host::{Address, File, Host, HostName},
    inventory::{Cluster, Role},
    observe::Observed,
    templates::render,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Settings {
    pub etcd_endpoints: Vec<Url>,
    pub pod_cidr: IpNet,
    /// This is `None` where kubeadm's default will do.
    pub service_cidr: Option<IpNet>,
    /// kubeadm's `controlPlaneEndpoint`. It is `None` where the operator has no control plane to set up.
    pub api_endpoint: Option<String>,
    /// The nodes that must be told their address. kubeadm and the kubelet would take that of the default route.
    pub off_default_route: BTreeMap<HostName, NodeAddress>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NodeAddress {
    ip: IpAddr,
    is_control_plane: bool,
}

impl Settings {
    /// Without `kubernetes.endpoint`, the endpoint is the first control plane whose address `ip_of` knows.
    pub fn wanted(cluster: &Cluster, etcd: &Observed, ip_of: impl Fn(&HostName) -> Option<IpAddr>) -> Self {
        let first = cluster.api_server_hosts().find_map(|host| {
            let ip = Address::Ip(ip_of(&host.name)?);
            Some(host.advertise.clone().unwrap_or(ip).with_port(layout::API_PORT))
        });
        let given = cluster.kubernetes.endpoint.clone().filter(|_| cluster.api_server_hosts().next().is_some());
        let pod_cidr = cluster.calico.pod_cidr;
        let service_cidr =
            cluster.kubernetes.service_cidr.or(pod_cidr.addr().is_ipv6().then(|| cluster.service_cidr()));
        let off_default_route = cluster.node_hosts().filter_map(|host| {
            let node = NodeAddress { ip: ip_of(&host.name)?, is_control_plane: host.has(Role::ControlPlane) };
            (etcd.machine(&host.name)?.facts.default_source != Some(node.ip)).then(|| (host.name.clone(), node))
        });
        Self {
            etcd_endpoints: etcd.endpoints(),
            off_default_route: off_default_route.collect(),
            pod_cidr,
            service_cidr,
            api_endpoint: given.or(first).filter(|_| !cluster.kubernetes.install),
        }
    }

    /// Returns the config for `kubeadm init` on `host`.
    pub fn kubeadm_config(&self, host: &HostName) -> Result<File> {
        Ok(File::public(layout::KUBEADM_CONFIG, self.init_config(self.off_default_route.get(host))?))
    }

    /// Returns the path and the text of each of kubeadm's configs in the state folder.
    pub(super) fn state_files(&self) -> Result<Vec<(String, String)>> {
        let join_configs = self.off_default_route.iter().map(|(host, node)| {
            let values = json!({"endpoint": self.api_endpoint.as_deref().map(with_api_port), "ip": node.ip, "control_plane": node.is_control_plane});
            Ok((layout::join_config(host), render(include_str!("../../templates/kubeadm-join.yaml"), &values)?))
        });
        [Ok((layout::KUBEADM_CONFIG_COPY.into(), self.init_config(None)?))].into_iter().chain(join_configs).collect()
    }

    fn init_config(&self, node: Option<&NodeAddress>) -> Result<String> {
        let (pool, ipv6) = (self.pod_cidr, self.pod_cidr.addr().is_ipv6());
        let values = json!({
            "etcd": ClientRole::ApiServer.template_values(&self.etcd_endpoints),
            "endpoint": self.api_endpoint,
            "ip": node.map(|node| node.ip),
            "pool": pool,
            "ipv6": ipv6,
            "service_cidr": self.service_cidr,
            "node_mask": node_mask(pool),
        });
        render(include_str!("../../templates/kubeadm.yaml"), &values)
    }
}

/// kubeadm insists on a share of the pool for each node, which Calico ignores. Returns the size of that share if kubeadm's
/// default does not fit the pool.
pub(super) fn node_mask(pool: IpNet) -> Option<String> {
    let default_mask = if pool.addr().is_ipv6() { 64 } else { 24 };
    let default_fits = (default_mask - 16..default_mask - 3).contains(&pool.prefix_len());
    (!default_fits).then(|| (pool.prefix_len() + 12).min(pool.max_prefix_len() - 2).to_string())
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
