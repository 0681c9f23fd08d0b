//! The state of a Kubernetes that quorate installs, for people and for JSON.

use std::fmt;

use console::style;
use semver::Version;
use serde::Serialize;

use super::Observation;
use crate::{
    host::HostName,
    inventory::{Cluster, Host, Role},
    report::{count, printable, table},
};

/// A table with more nodes than this leaves out the workers that are fine.
const MAX_ROWS: usize = 12;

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
    /// The version that the kubelet reports. This is `None` if no API server has listed the Node.
    version: Option<String>,
    cordoned: bool,
}

impl Summary {
    /// Returns `None` unless quorate has begun to install Kubernetes.
    pub fn new(cluster: &Cluster, kubernetes: &Observation) -> Option<Self> {
        let node = |host: &Host| NodeSummary {
            host: host.name.clone(),
            ready: kubernetes.is_ready(&host.name),
            version: kubernetes.object(&host.name).and_then(|object| object.kubelet_version.clone()),
            cordoned: kubernetes.object(&host.name).is_some_and(|object| object.is_cordoned),
            api_server_ready: host.has(Role::ControlPlane).then(|| kubernetes.ready_api_servers.contains(&host.name)),
        };
        Some(Self {
            version: kubernetes.record.as_ref()?.version.clone(),
            nodes: cluster.node_hosts().map(node).collect(),
        })
    }

    pub fn table(&self) -> String {
        let is_notable = |node: &&NodeSummary| {
            self.nodes.len() <= MAX_ROWS || node.api_server_ready.is_some() || !node.ready || node.cordoned
        };
        let head = ["HOST", "NODE", "KUBELET", "API SERVER"].map(|title| style(title).bold().to_string()).to_vec();
        let rows: Vec<_> =
            [head].into_iter().chain(self.nodes.iter().filter(is_notable).map(NodeSummary::row)).collect();
        match self.nodes.len() + 1 - rows.len() {
            0 => table(&rows),
            more => format!("{}\nand {}, all Ready", table(&rows), count(more, "more worker")),
        }
    }
}

impl NodeSummary {
    fn row(&self) -> Vec<String> {
        let node = match self {
            Self { version: None, .. } => style("unknown").red(),
            Self { ready: false, .. } => style("NotReady").red(),
            Self { cordoned: true, .. } => style("cordoned").yellow(),
            Self { .. } => style("Ready").green(),
        };
        let api_server = match self.api_server_ready {
            Some(true) => style("ready").green(),
            Some(false) => style("not ready").red(),
            None => style("-"),
        };
        vec![
            self.host.to_string(),
            node.to_string(),
            printable(self.version.as_deref().unwrap_or("-")),
            api_server.to_string(),
        ]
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
