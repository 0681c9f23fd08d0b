//! The steps that concern Kubernetes.
#![deny(clippy::wildcard_enum_match_arm)]

use std::{collections::BTreeMap, fmt, rc::Rc};

use semver::Version;

use super::{
    Component, ControlPlane, Kubelet, NodeSpec, Record, Shared, Spec,
    release::{ImageArchive, Runtime},
};
use crate::{
    etcd::Url,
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
    /// Marks the Nodes without a kubelet as not Ready: those of the `joining` hosts, and those of no listed host.
    /// Kubernetes would notice only after most of a minute, and until then kubeadm refuses their names.
    MarkSilentNodes {
        spec: Rc<Spec>,
        joining: Vec<NodeSpec>,
    },
    UpdateControlPlane(Box<ControlPlaneUpdate>),
    UpdateKubelet(Box<KubeletUpdate>),
    Publish(Box<Publish>),
    /// Removes the manifests of the control plane's pods, and ends when the API server is gone.
    StopControlPlane {
        host: HostName,
    },
    /// Cordons the node and evicts its pods. Pods without a controller stay, unless the node leaves `for_good`.
    Drain {
        spec: Rc<Spec>,
        host: HostName,
        for_good: bool,
    },
    /// Undoes the cordon of a drain. A node that the operator has cordoned stays so.
    Uncordon {
        spec: Rc<Spec>,
        host: HostName,
    },
    /// Moves the nodes' connections from the API server at `node` to one of `spec`.
    LeaveApiServer {
        spec: Rc<Spec>,
        node: NodeSpec,
    },
    DeleteNode {
        spec: Rc<Spec>,
        host: HostName,
    },
    /// Waits until every API server is ready, and every node is Ready or, without a network, registered.
    AwaitNodes {
        spec: Rc<Spec>,
        has_network: bool,
    },
    /// Waits until the kubelet has reported since its host's boot, and the node and its API server are ready.
    AwaitRebootedNode {
        spec: Rc<Spec>,
        node: NodeSpec,
    },
    /// Shows that a pod on each of `nodes` reaches the pod on the next, a Service and DNS.
    Prove {
        spec: Rc<Spec>,
        nodes: Vec<NodeSpec>,
    },
    Uninstall {
        host: HostName,
        /// The script that removes what the pod network leaves behind when its pods have ended.
        network_cleanup: &'static str,
    },
}

/// Puts on a host what it lacks to be a node, and starts what does not run. It restarts nothing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Install {
    pub spec: Rc<Spec>,
    pub node: NodeSpec,
    pub is_first: bool,
    pub programs: Option<(Programs, Version)>,
    pub images: Vec<ImageArchive>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Programs {
    All,
    /// kubeadm and kubectl, with which an upgrade begins.
    Tools,
}

/// Restarts those pods of a control plane whose settings change, and goes back if they do not return.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ControlPlaneUpdate {
    pub spec: Rc<Spec>,
    pub node: NodeSpec,
    pub from: ControlPlane,
    pub to: ControlPlane,
    /// True if the manifests may be other than `from` says.
    pub is_unsettled: bool,
    /// True if the cluster has no other API server that could serve meanwhile.
    pub is_alone: bool,
}

/// Restarts a kubelet with other settings, and goes back if its node does not return.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KubeletUpdate {
    pub spec: Rc<Spec>,
    pub node: NodeSpec,
    pub from: Kubelet,
    pub to: Kubelet,
    /// True if the kubelet's program is replaced.
    pub replaces_programs: bool,
    /// The container runtime that replaces quorate's earlier one at the same time.
    pub runtime: Option<Runtime>,
    pub renews_certificate: bool,
    /// False if no API server may be there for the kubelet to report to.
    pub awaits_node: bool,
    /// True if the cluster has no other API server than this node's.
    pub is_alone: bool,
}

/// Brings what kubeadm keeps in the cluster in line. Each part is checked first, and left alone if it is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Publish {
    pub spec: Rc<Spec>,
    pub node: NodeSpec,
    pub control_plane: ControlPlane,
    pub digests: BTreeMap<Shared, String>,
    pub etcd_endpoints: Vec<Url>,
}

impl ControlPlaneUpdate {
    pub fn restarts(&self, component: Component) -> bool {
        self.is_unsettled || self.from.digest(component) != self.to.digest(component)
    }

    pub fn renews_certificates(&self) -> bool {
        self.from.certified_at != self.to.certified_at
    }
}

impl Action for KubernetesStep {
    fn host(&self) -> Option<&HostName> {
        match self {
            Self::Install(Install { node, .. })
            | Self::Join { node, .. }
            | Self::LeaveApiServer { node, .. }
            | Self::AwaitRebootedNode { node, .. } => Some(&node.host),
            Self::UpdateControlPlane(update) => Some(&update.node.host),
            Self::UpdateKubelet(update) => Some(&update.node.host),
            Self::StopControlPlane { host }
            | Self::Drain { host, .. }
            | Self::Uncordon { host, .. }
            | Self::DeleteNode { host, .. }
            | Self::Uninstall { host, .. } => Some(host),
            Self::WriteKubeadmConfigs(_)
            | Self::Record { .. }
            | Self::MarkSilentNodes { .. }
            | Self::Publish(_)
            | Self::AwaitNodes { .. }
            | Self::Prove { .. } => None,
        }
    }

    fn risk(&self) -> Risk {
        match self {
            // No step touches an etcd member. One that takes an API server away first checks that another is ready.
            Self::WriteKubeadmConfigs(_)
            | Self::Record { .. }
            | Self::Install(_)
            | Self::Join { .. }
            | Self::MarkSilentNodes { .. }
            | Self::UpdateControlPlane(_)
            | Self::UpdateKubelet(_)
            | Self::Publish(_)
            | Self::Drain { .. }
            | Self::Uncordon { .. }
            | Self::LeaveApiServer { .. }
            | Self::DeleteNode { .. }
            | Self::AwaitRebootedNode { .. }
            | Self::AwaitNodes { .. }
            | Self::Prove { .. } => Risk::None,
            Self::StopControlPlane { .. } | Self::Uninstall { .. } => Risk::AcceptedOutage,
        }
    }

    fn changes_anything(&self) -> bool {
        !matches!(self, Self::AwaitNodes { .. } | Self::AwaitRebootedNode { .. })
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
            Self::Install(install) => install.fmt(f),
            Self::Join { images, .. } if !images.is_empty() => {
                write!(
                    f,
                    "start the control plane with kubeadm, and load {}",
                    count(images.len(), "more image archive")
                )
            }
            Self::Join { node, .. } if node.is_control_plane() => f.write_str("start the control plane with kubeadm"),
            Self::Join { .. } => f.write_str("join as a worker with kubeadm"),
            Self::MarkSilentNodes { .. } => f.write_str("mark the Nodes that have no kubelet any more as not Ready"),
            Self::UpdateControlPlane(update) => update.fmt(f),
            Self::UpdateKubelet(update) => update.fmt(f),
            Self::Publish(publish) if publish.digests.is_empty() => {
                f.write_str("put etcd's present members in kubeadm's ConfigMap")
            }
            Self::Publish(publish) => write!(f, "update {}", list(publish.digests.keys())),
            Self::StopControlPlane { .. } => {
                f.write_str("stop the API server, the controller manager and the scheduler")
            }
            Self::Drain { .. } => f.write_str("cordon the node and evict its pods"),
            Self::Uncordon { .. } => f.write_str("let the node take pods again"),
            Self::LeaveApiServer { .. } => f.write_str("move the nodes' connections to another API server"),
            Self::DeleteNode { .. } => f.write_str("delete the Node"),
            Self::AwaitNodes { has_network: true, .. } => f.write_str("wait until every API server and node is ready"),
            Self::AwaitNodes { has_network: false, .. } => f.write_str("wait until every node has registered"),
            Self::AwaitRebootedNode { .. } => f.write_str("wait until the node is Ready again"),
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

impl fmt::Display for Install {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.programs {
            Some((Programs::All, version)) => write!(f, "install Kubernetes {version} and its container runtime")?,
            Some((Programs::Tools, version)) => write!(f, "install kubeadm {version}")?,
            None => f.write_str("write the node's files and start its services")?,
        }
        if self.images.is_empty() {
            Ok(())
        } else {
            write!(f, ", and load {}", count(self.images.len(), "image archive"))
        }
    }
}

impl fmt::Display for ControlPlaneUpdate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { from, to, .. } = self;
        let restarted: Vec<Component> = Component::ALL.into_iter().filter(|it| self.restarts(*it)).collect();
        let names = list(restarted.iter().map(|component| component.name()));
        write!(f, "restart {}", if restarted == Component::ALL { "the control plane" } else { &names })?;
        let changes = [
            (from.version != to.version, &*format!("version {}", to.version)),
            (from.overrides != to.overrides, "the changed kubernetes.config"),
            (self.renews_certificates() || from.sans != to.sans, "new certificates"),
            (from.etcd.generation != to.etcd.generation, "the restored data"),
            (from.etcd.endpoints != to.etcd.endpoints, &*count(to.etcd.endpoints.len(), "etcd endpoint")),
            (from.etcd.cas != to.etcd.cas, "etcd's present CAs"),
        ];
        write_changes(f, changes)
    }
}

impl fmt::Display for KubeletUpdate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { from, to, runtime, .. } = self;
        f.write_str("restart the kubelet")?;
        let changes = [
            (from.version != to.version, &*format!("version {}", to.version)),
            (runtime.is_some(), &*list(runtime)),
            (from.overrides != to.overrides, "the changed kubernetes.config"),
            (self.renews_certificate, "a new certificate"),
            (from.generation != to.generation, "the restored data"),
        ];
        write_changes(f, changes)
    }
}

fn write_changes<const N: usize>(f: &mut fmt::Formatter<'_>, changes: [(bool, &str); N]) -> fmt::Result {
    match list(changes.into_iter().filter_map(|(applies, change)| applies.then_some(change))) {
        changes if changes.is_empty() => f.write_str(" with the settings on record"),
        changes => write!(f, " with {changes}"),
    }
}
