//! The hand-off's settings, and the config files that hosts get from them.

use std::{collections::BTreeSet, net::IpAddr};

use ipnet::IpNet;
use serde_json::{Value, json};

use super::{Client, Network, Part};
use crate::{
    error::Result,
    etcd::Url,
    host::{File, HostName},
    templates::render,
};

/// The name of the CNI network. Calico lets the workloads of one network reach each other.
const CNI_NETWORK: &str = "calico";
const CNI_VERSION: &str = "1.0.0";

/// What is the same for all hosts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Settings {
    pub version: String,
    pub network: Network,
    pub endpoints: Vec<Url>,
    pub generation: u64,
    /// That of a workload.
    pub mtu: u32,
    /// Where a node looks for its address.
    pub detection: BTreeSet<IpNet>,
    pub registry: Option<String>,
    /// kubeadm's `controlPlaneEndpoint`. `None` where there is no control plane to set up.
    pub api_endpoint: Option<String>,
}

/// A host's name as Calico allows it.
pub fn node_name(host: &HostName) -> String {
    host.as_str().to_ascii_lowercase().replace(['_', ':'], "-").trim_matches(['-', '.']).into()
}

impl Settings {
    /// Those of `Part::configs`, for the host at `ip`.
    pub fn configs(&self, part: Part, host: &HostName, ip: IpAddr) -> Result<Vec<File>> {
        let texts = match part {
            Part::Access => vec![render(include_str!("../../templates/calicoctl.cfg"), &self.access(Client::Calico))?],
            Part::ApiServer => vec![self.kubeadm()?],
            Part::Node => {
                let list = json!({"cniVersion": CNI_VERSION, "name": CNI_NETWORK, "plugins": [self.plugin(host)]});
                let unit = include_str!("../../templates/calico-node.service");
                vec![self.environment(host, ip)?, format!("{list:#}\n"), unit.into()]
            }
        };
        Ok(part.configs().iter().zip(texts).map(|(path, text)| File::public(*path, text)).collect())
    }

    fn access(&self, client: Client) -> Value {
        json!({"endpoints": self.endpoints, "ca": client.ca(), "cert": client.cert(), "key": client.key()})
    }

    pub fn kubeadm(&self) -> Result<String> {
        let pool = self.network.pool;
        // kubeadm insists on a share of the pool for each node, which Calico then ignores. Its default fits only some.
        let usual = if self.network.is_ipv6() { 64 } else { 24 };
        let fits = (usual - 16..usual - 3).contains(&pool.prefix_len());
        let values = json!({
            "etcd": self.access(Client::ApiServer),
            "endpoint": self.api_endpoint,
            "pool": pool,
            "ipv6": self.network.is_ipv6(),
            "node_mask": (!fits).then(|| (pool.prefix_len() + 12).min(pool.max_prefix_len() - 2).to_string()),
        });
        render(include_str!("../../templates/kubeadm.yaml"), &values)
    }

    fn environment(&self, host: &HostName, ip: IpAddr) -> Result<String> {
        let (own, other) = self.network.address_variables();
        let mut variables = self.network.variables();
        variables.extend([(own.into(), ip.to_string()), (other.into(), "none".into())]);
        let values = json!({
            "etcd": self.access(Client::Calico),
            "name": node_name(host),
            "mtu": self.mtu,
            "variables": variables.iter().map(|(name, value)| json!({"name": name, "value": value})).collect::<Value>(),
        });
        render(include_str!("../../templates/calico.env"), &values)
    }

    /// The plugin's config, which a runtime makes from the list by adding the list's name and version.
    pub(super) fn plugin(&self, host: &HostName) -> Value {
        let (client, ipv6) = (Client::Calico, self.network.is_ipv6());
        json!({
            "cniVersion": CNI_VERSION,
            "name": CNI_NETWORK,
            "type": "calico",
            "nodename": node_name(host),
            "mtu": self.mtu,
            "log_level": "warning",
            "datastore_type": "etcdv3",
            "etcd_endpoints": Url::join(&self.endpoints),
            "etcd_ca_cert_file": client.ca(),
            "etcd_cert_file": client.cert(),
            "etcd_key_file": client.key(),
            "ipam": {"type": "calico-ipam", "assign_ipv4": (!ipv6).to_string(), "assign_ipv6": ipv6.to_string()},
        })
    }
}
