//! Calico's settings, and the config files that hosts get from them.

use std::{collections::BTreeSet, net::IpAddr};

use ipnet::IpNet;
use serde_json::{Value, json};

use super::{HostLinks, Network, layout};
use crate::{
    clients::ClientRole,
    error::Result,
    etcd::Url,
    host::{BinDir, File, HostName},
    inventory::Cluster,
    observe::Observed,
    templates::render,
};

/// The name of the CNI network. Calico lets the workloads of one network reach each other.
const CNI_NETWORK: &str = "calico";
const CNI_VERSION: &str = "1.0.0";

/// The settings that are the same on all hosts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Settings {
    pub version: String,
    pub network: Network,
    pub endpoints: Vec<Url>,
    pub generation: u64,
    /// The MTU of a workload's interface.
    pub mtu: u32,
    /// The networks in which a node looks for its own address.
    pub detection: BTreeSet<IpNet>,
    pub registry: Option<String>,
}

impl Settings {
    /// Returns `None` if there is no etcd cluster, or no host to run Calico on.
    pub fn wanted(cluster: &Cluster, etcd: &Observed, links: &HostLinks) -> Option<Self> {
        let network = Network::wanted(cluster);
        Some(Self {
            version: cluster.calico.version.clone(),
            network,
            endpoints: etcd.endpoints(),
            generation: etcd.generation.as_ref()?.number,
            mtu: network.mtu_over(links.least_mtu()?),
            detection: links.detection(),
            registry: cluster.calico.registry.clone(),
        })
    }

    pub fn calicoctl_config(&self) -> Result<File> {
        let values = ClientRole::Calico.template_values(&self.endpoints);
        Ok(File::public(layout::CALICOCTL_CONFIG, render(include_str!("../../templates/calicoctl.cfg"), &values)?))
    }

    /// Returns the files with which Calico runs under systemd on the host at `ip`.
    pub fn node_configs(&self, host: &HostName, ip: IpAddr, bin_dir: &BinDir) -> Result<Vec<File>> {
        let list = json!({"cniVersion": CNI_VERSION, "name": CNI_NETWORK, "plugins": [self.plugin_config(host)]});
        Ok(vec![
            File::public(layout::ENV, self.environment(host, ip)?),
            File::public(layout::CNI_CONFIG, format!("{list:#}\n")),
            File::public(
                layout::UNIT_FILE,
                render(include_str!("../../templates/calico-node.service"), &json!({"bin_dir": bin_dir.as_str()}))?,
            ),
        ])
    }

    fn environment(&self, host: &HostName, ip: IpAddr) -> Result<String> {
        let (own, other) = self.network.address_variables();
        let mut variables = self.network.variables();
        variables.extend([(own.into(), ip.to_string()), (other.into(), "none".into())]);
        let values = json!({
            "etcd": ClientRole::Calico.template_values(&self.endpoints),
            "name": host.node_name(),
            "mtu": self.mtu,
            "variables": variables.iter().map(|(name, value)| json!({"name": name, "value": value})).collect::<Value>(),
        });
        render(include_str!("../../templates/calico.env"), &values)
    }

    /// Returns the CNI plugin's config as a runtime passes it, with the name and version of the list.
    pub(super) fn plugin_config(&self, host: &HostName) -> Value {
        let ([ca, cert, key], ipv6) = (ClientRole::Calico.paths(), self.network.is_ipv6());
        json!({
            "cniVersion": CNI_VERSION,
            "name": CNI_NETWORK,
            "type": "calico",
            "nodename": host.node_name(),
            "mtu": self.mtu,
            "log_level": "warning",
            "datastore_type": "etcdv3",
            "etcd_endpoints": Url::join(&self.endpoints),
            "etcd_ca_cert_file": ca,
            "etcd_cert_file": cert,
            "etcd_key_file": key,
            "ipam": {"type": "calico-ipam", "assign_ipv4": (!ipv6).to_string(), "assign_ipv6": ipv6.to_string()},
        })
    }
}
