//! The state of a Kubernetes that quorate installs, for people and for JSON.

use std::fmt;

use semver::Version;
use serde::Serialize;

use super::Observation;
use crate::{
    host::HostName,
    inventory::{Cluster, Host, Role},
    report::count,
};

/// The JSON key `kubernetes`.
#[derive(Serialize)]
pub struct Summary {
    version: Version,
    nodes: Vec<NodeSummary>,
}

#[derive(Serialize)]
struct NodeSummary {
    host: HostName,
    ready: bool,
    /// This is `None` on a host that is no control plane.
    api_server_ready: Option<bool>,
}

impl Summary {
    /// Returns `None` unless quorate has begun to install Kubernetes.
    pub fn new(cluster: &Cluster, kubernetes: &Observation) -> Option<Self> {
        let node = |host: &Host| NodeSummary {
            host: host.name.clone(),
            ready: kubernetes.ready_nodes.contains(&host.name.node_name()),
            api_server_ready: host.has(Role::ControlPlane).then(|| kubernetes.ready_api_servers.contains(&host.name)),
        };
        Some(Self {
            version: kubernetes.record.as_ref()?.version.clone(),
            nodes: cluster.node_hosts().map(node).collect(),
        })
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let servers: Vec<bool> = self.nodes.iter().filter_map(|node| node.api_server_ready).collect();
        write!(
            f,
            "Kubernetes {}: {} of {} Ready, {} of {} ready",
            self.version,
            self.nodes.iter().filter(|node| node.ready).count(),
            count(self.nodes.len(), "node"),
            servers.iter().filter(|ready| **ready).count(),
            count(servers.len(), "API server")
        )
    }
}
