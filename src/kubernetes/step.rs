//! The steps that concern Kubernetes.
#![deny(clippy::wildcard_enum_match_arm)]

use std::{fmt, rc::Rc};

use super::{
    Record,
    release::ImageArchive,
    spec::{NodeSpec, Spec},
};
use crate::{
    gate::Risk,
    host::HostName,
    observe::Observed,
    plan::Action,
    report::{count, list},
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum KubernetesStep {
    /// Writes configs into the state folder for an operator who runs kubeadm. Each has its path and its text.
    WriteKubeadmConfigs(Vec<(String, String)>),
    /// Writes the record, after making the cluster's keys if they are `new`.
    Record {
        record: Record,
        has_new_keys: bool,
    },
    Install(Install),
    /// Runs kubeadm: `init` on a control plane, and `join` on a worker.
    Join {
        spec: Rc<Spec>,
        node: NodeSpec,
        /// The archives that are loaded while kubeadm waits, because only later pods need them.
        images: Vec<ImageArchive>,
    },
    /// Restarts the node's API server with the present members and CAs of etcd, and ends when it is ready again.
    RestartApiServer {
        spec: Rc<Spec>,
        node: NodeSpec,
        /// True if the cluster has no other API server that could serve meanwhile.
        is_alone: bool,
    },
    /// Waits until every API server is ready, and every node is Ready or, without a network, registered.
    AwaitNodes {
        spec: Rc<Spec>,
        has_network: bool,
    },
    /// Shows that a pod on each of `nodes` reaches the pod on the next, a Service and DNS.
    Prove {
        spec: Rc<Spec>,
        nodes: Vec<NodeSpec>,
    },
    Uninstall {
        host: HostName,
    },
}

/// Puts on a host what it lacks to be a node, and starts what does not run. It restarts nothing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Install {
    pub spec: Rc<Spec>,
    pub node: NodeSpec,
    pub is_first: bool,
    pub programs: bool,
    pub images: Vec<ImageArchive>,
}

impl Action for KubernetesStep {
    fn host(&self) -> Option<&HostName> {
        match self {
            Self::Install(Install { node, .. }) | Self::Join { node, .. } | Self::RestartApiServer { node, .. } => {
                Some(&node.host)
            }
            Self::Uninstall { host } => Some(host),
            Self::WriteKubeadmConfigs(_) | Self::Record { .. } | Self::AwaitNodes { .. } | Self::Prove { .. } => None,
        }
    }

    fn risk(&self) -> Risk {
        match self {
            // No step touches an etcd member. A restart checks by itself that another API server is ready.
            Self::WriteKubeadmConfigs(_)
            | Self::Record { .. }
            | Self::Install(_)
            | Self::Join { .. }
            | Self::RestartApiServer { .. }
            | Self::AwaitNodes { .. }
            | Self::Prove { .. } => Risk::None,
            Self::Uninstall { .. } => Risk::AcceptedOutage,
        }
    }

    fn changes_anything(&self) -> bool {
        !matches!(self, Self::AwaitNodes { .. })
    }

    /// These steps change nothing of etcd.
    fn predict(&self, _: &mut Observed) {}
}

impl fmt::Display for KubernetesStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WriteKubeadmConfigs(files) => {
                write!(f, "write {} in the state folder", list(files.iter().map(|(path, _)| path)))
            }
            Self::Record { has_new_keys: true, .. } => f.write_str("make Kubernetes' CAs and keys in the state folder"),
            Self::Record { has_new_keys: false, .. } => f.write_str("record Kubernetes' settings in the state folder"),
            Self::Install(Install { spec, programs, images, .. }) => {
                match programs {
                    true => write!(f, "install Kubernetes {} and its container runtime", spec.version)?,
                    false => f.write_str("write the node's files and start its services")?,
                }
                if images.is_empty() {
                    Ok(())
                } else {
                    write!(f, ", and load {}", count(images.len(), "image archive"))
                }
            }
            Self::Join { images, .. } if !images.is_empty() => {
                write!(f, "start the control plane with kubeadm, and load {}", count(images.len(), "more image archive"))
            }
            Self::Join { node, .. } if node.is_control_plane() => f.write_str("start the control plane with kubeadm"),
            Self::Join { .. } => f.write_str("join as a worker with kubeadm"),
            Self::RestartApiServer { .. } => f.write_str("restart the API server with etcd's present members and CAs"),
            Self::AwaitNodes { has_network: true, .. } => f.write_str("wait until every API server and node is ready"),
            Self::AwaitNodes { has_network: false, .. } => f.write_str("wait until every node has registered"),
            Self::Prove { nodes, .. } => {
                let hosts = if nodes.len() > 3 {
                    count(nodes.len(), "node")
                } else {
                    list(nodes.iter().map(|node| &node.host))
                };
                let peers = if nodes.len() > 1 { "another node's pod, " } else { "" };
                write!(f, "reach {peers}a Service and DNS from a throwaway pod on {hosts}")
            }
            Self::Uninstall { .. } => f.write_str("stop every pod, and uninstall Kubernetes"),
        }
    }
}
