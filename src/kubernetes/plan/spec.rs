//! Works out the Kubernetes that a plan leads to.

use std::{collections::BTreeMap, net::IpAddr};

use crate::{
    host::{Address, HostName},
    inventory::{Cluster, Host, Role},
    kubernetes::{NodeSpec, Observation, Spec},
};

/// Returns the Kubernetes to have, if quorate installs it. `ips` has the address of each node that is known.
pub fn spec(cluster: &Cluster, kubernetes: &Observation, ips: &BTreeMap<HostName, IpAddr>) -> Option<Spec> {
    let record = kubernetes.record.as_ref()?;
    let node = |host: &Host| {
        kubernetes.node(&host.name)?;
        let roles = host.roles.iter().copied().filter(|role| *role != Role::Etcd).collect();
        let names = [host.advertise.clone(), host.target().address.parse::<Address>().ok()].into_iter().flatten();
        let is_valid = |address: &Address| address.ip().is_some() || !address.to_string().contains('_');
        let sans = names.chain(cluster.pki.sans.iter().cloned()).filter(is_valid).collect();
        Some(NodeSpec { host: host.name.clone(), ip: *ips.get(&host.name)?, roles, sans })
    };
    Some(Spec {
        version: record.version.clone(),
        settings: record.settings.clone(),
        overrides: cluster.kubernetes.config.clone(),
        ignore_preflight: cluster.kubernetes.ignore_preflight.clone(),
        api_servers: cluster.hosts_with(Role::ControlPlane).filter_map(|host| ips.get(&host.name).copied()).collect(),
        nodes: cluster.node_hosts().filter_map(node).collect(),
    })
}
