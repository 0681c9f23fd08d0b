//! What must be true before quorate installs Kubernetes or changes it.

use crate::{
    error::{Error, ErrorId},
    host::HostName,
    inventory::{CalicoMode, Cluster, Role},
    kubernetes::{Node, Observation, record::FixedSettings, spec::NodeSpec},
    plan::{Draft, Refusal},
    report::{list, list_is_or_are},
};

pub fn require_usable_inventory(cluster: &Cluster) -> Result<(), Refusal> {
    let mistake = if cluster.hosts_with(Role::ControlPlane).next().is_none() {
        ("Kubernetes needs a host with the role control-plane".into(), "give at least one host that role")
    } else if cluster.calico.mode == CalicoMode::Host {
        ("calico.mode is host, which runs without Kubernetes".into(), "set calico.mode to kubernetes or off")
    } else if let Some(name) = duplicate_node_name(cluster) {
        (format!("two hosts would both be the node {name}"), "rename one: a node's name has no capitals or underscores")
    } else {
        return Ok(());
    };
    Err(Error::usage(ErrorId::Inventory, mistake.0 as String).help(mistake.1).into())
}

fn duplicate_node_name(cluster: &Cluster) -> Option<String> {
    let mut seen = std::collections::BTreeSet::new();
    cluster.node_hosts().map(|host| host.name.node_name()).find(|name| !seen.insert(name.clone()))
}

/// Refuses a Kubernetes that quorate did not install, or that another state folder belongs to.
pub fn require_own_kubernetes(kubernetes: &Observation) -> Result<(), Refusal> {
    let mut error = Error::refused(ErrorId::OtherKubernetes, "there is a Kubernetes here that quorate did not install")
        .help("leave out kubernetes.install and --kubernetes to keep it, or remove it first");
    for (host, node) in kubernetes.nodes.iter().filter_map(|(host, node)| Some((host, node.as_ref().ok()?))) {
        if let Some(trace) = node.trace_of_kubernetes.as_ref().filter(|_| node.marker.is_none()) {
            error = error.detail(host, format!("this host has {trace}"));
        }
    }
    if kubernetes.is_in_etcd && kubernetes.record.is_none() && kubernetes.installed().next().is_none() {
        error = error.detail("etcd", "it holds Kubernetes' data under /registry");
    }
    if !error.details.is_empty() {
        return Err(error.into());
    }
    let ours = kubernetes.ca.as_ref().filter(|_| kubernetes.record.is_some()).map(|ca| &ca.0);
    let others = kubernetes.installed().filter(|(_, node)| node.marker.as_ref().map(|marker| &marker.ca) != ours);
    let others: Vec<&HostName> = others.map(|(host, _)| host).collect();
    require_none_without_ca(others)
}

/// Refuses a state folder that knows nothing of the nodes that quorate has installed, such as an old copy.
pub fn require_record(draft: &Draft) -> Result<(), Refusal> {
    let nodes = draft.predicted.machines().filter(|(_, machine)| machine.etcd.is_installed_node).map(|(host, _)| host);
    if draft.cluster.kubernetes.install { Ok(()) } else { require_none_without_ca(nodes.collect()) }
}

fn require_none_without_ca(others: Vec<&HostName>) -> Result<(), Refusal> {
    if others.is_empty() {
        return Ok(());
    }
    let message = format!("{} under a Kubernetes CA that the state folder does not have", list_is_or_are(others));
    Err(Error::refused(ErrorId::OtherKubernetes, message)
        .help("bring back the folder kubernetes/ of the cluster's state folder; if that cluster is gone for good, reinstall these hosts")
        .into())
}

pub fn require_same_settings(kubernetes: &Observation, wanted: &FixedSettings) -> Result<(), Refusal> {
    let Some(record) = &kubernetes.record else { return Ok(()) };
    let mut changed = Vec::new();
    // An API server stores addresses of both networks at its first start, even if kubeadm fails afterwards.
    if kubernetes.is_in_etcd || kubernetes.has_begun() {
        changed.extend(record.settings.different_networks(wanted));
    }
    if kubernetes.has_begun() {
        changed.extend(record.settings.other_differences(wanted));
    }
    if changed.is_empty() { Ok(()) } else { Err(cannot_change(list(changed)).into()) }
}

pub fn require_same_node(kubernetes: &Observation, node: &NodeSpec) -> Result<(), Refusal> {
    let what = match kubernetes.node(&node.host).and_then(Node::joined) {
        Some(marker) if marker.name != node.host.node_name() => {
            return Err(cannot_change(format!("the name of the node {}", marker.name))
                .help(format!(
                    "list the host as {0} again, and run `quorate node remove {0}` before you rename it",
                    marker.name
                ))
                .into());
        }
        Some(marker) if marker.roles != node.roles => "roles",
        Some(marker) if marker.ip != node.ip => "address",
        Some(_) | None => return Ok(()),
    };
    let help = format!(
        "change the inventory back; if the change is to stay, run `quorate node remove {}` and then `quorate up`",
        node.host
    );
    Err(cannot_change(format!("the {what} of the node {}", node.host)).help(help).into())
}

fn cannot_change(what: String) -> Error {
    Error::refused(ErrorId::KubernetesChanged, format!("quorate cannot change {what} once Kubernetes runs"))
        .help("change the inventory back; kubernetes/cluster.json in the state folder has the settings in use")
}
