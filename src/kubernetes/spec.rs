//! The Kubernetes that a plan leads to.

use std::{collections::BTreeSet, net::IpAddr};

use semver::Version;
use serde_json::Value;

use super::{Overrides, layout, record::FixedSettings};
use crate::{
    host::{Address, HostName},
    inventory::Role,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Spec {
    pub version: Version,
    pub settings: FixedSettings,
    pub overrides: Overrides,
    pub ignore_preflight: Vec<String>,
    /// The address of every control plane, including those that do not answer.
    pub api_servers: Vec<IpAddr>,
    /// The nodes whose hosts answer.
    pub nodes: Vec<NodeSpec>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NodeSpec {
    pub host: HostName,
    pub ip: IpAddr,
    /// One or both of control-plane and worker.
    pub roles: BTreeSet<Role>,
    /// The further names in the certificate of the node's API server.
    pub sans: BTreeSet<Address>,
}

impl NodeSpec {
    pub fn is_control_plane(&self) -> bool {
        self.roles.contains(&Role::ControlPlane)
    }
}

impl Spec {
    pub fn control_planes(&self) -> impl Iterator<Item = &NodeSpec> {
        self.nodes.iter().filter(|node| node.is_control_plane())
    }

    /// Returns `host:port` of the operator's load balancer, or else of each node's own proxy.
    pub fn endpoint(&self) -> String {
        self.settings.endpoint.as_deref().map_or(layout::PROXY_ENDPOINT.into(), with_api_port)
    }

    /// Lists the API servers in the order in which the node's proxy tries them: its own, or else a share of the load.
    pub fn proxy_targets(&self, node: &NodeSpec) -> Option<Vec<IpAddr>> {
        let mut targets = Some(self.api_servers.clone()).filter(|_| self.settings.endpoint.is_none())?;
        let share = node.host.as_str().bytes().map(usize::from).sum::<usize>().checked_rem(targets.len())?;
        let first = targets.iter().position(|ip| *ip == node.ip).unwrap_or(share);
        targets.rotate_left(first);
        Some(targets)
    }

    pub fn proxy_targets_file(&self, node: &NodeSpec) -> Option<String> {
        Some(self.proxy_targets(node)?.iter().map(|ip| format!("{ip}\n")).collect())
    }

    /// Returns `host:port` of each way to the API that is worth a probe from `node`. A control plane's proxy prefers
    /// its own API server, whose log says more than a shut port.
    pub fn endpoints_to_probe(&self, node: &NodeSpec) -> Vec<String> {
        let others = self.api_servers.iter().filter(|_| !node.is_control_plane());
        let others = others.map(|ip| Address::Ip(*ip).with_port(layout::API_PORT));
        if self.settings.endpoint.is_some() { vec![self.endpoint()] } else { others.collect() }
    }

    /// Returns the address of the Service with this number. kubeadm gives 1 to the API, and 10 to DNS.
    pub fn service_ip(&self, number: u8) -> IpAddr {
        match self.settings.service_cidr.network() {
            IpAddr::V4(network) => IpAddr::V4((network.to_bits() | u32::from(number)).into()),
            IpAddr::V6(network) => IpAddr::V6((network.to_bits() | u128::from(number)).into()),
        }
    }

    pub fn dns_domain(&self) -> &str {
        let given = self.overrides.get("ClusterConfiguration").and_then(|it| it.pointer("/networking/dnsDomain"));
        given.and_then(Value::as_str).unwrap_or("cluster.local")
    }
}

/// Adds the API's default port to an endpoint that has none.
pub fn with_api_port(endpoint: &str) -> String {
    endpoint.parse::<Address>().map_or_else(|_| endpoint.into(), |address| address.with_port(layout::API_PORT))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_gets_a_port_only_if_it_has_none() {
        let endpoints = ["api.example.com", "api.example.com:443", "2001:db8::1", "[2001:db8::1]:443"];
        let expected = ["api.example.com:6443", "api.example.com:443", "[2001:db8::1]:6443", "[2001:db8::1]:443"];
        assert_eq!(endpoints.map(with_api_port), expected);
    }
}
