//! Plans the end of nodes, and the stop of the control planes for a restore.

use std::{collections::BTreeSet, rc::Rc};

use super::install::installation;
use crate::{
    error::{Error, ErrorId},
    host::HostName,
    kubernetes::{KubernetesStep, Marker, Node, NodeSpec, Observation, Spec},
    plan::{Draft, Refusal, Stage},
    report::list,
};

/// Drains the nodes one at a time, and then uninstalls and deletes each. `staying` is the Kubernetes without them.
pub fn remove_nodes(
    draft: &mut Draft,
    kubernetes: &mut Observation,
    staying: &Rc<Spec>,
    hosts: &[HostName],
    network_cleanup: &'static str,
) -> Result<(), Refusal> {
    require_api_server(kubernetes, staying, hosts)?;
    for host in hosts.iter().filter(|host| kubernetes.object(host).is_some()) {
        if let Some(pods) = kubernetes.unmanaged_pods.get(host).filter(|pods| !pods.is_empty()) {
            draft.warn(format!("no controller will make these pods of {host} again: {}", list(pods)));
        }
        let drain = KubernetesStep::Drain { spec: staying.clone(), host: host.clone(), for_good: true };
        let uncordon = KubernetesStep::Uncordon { spec: staying.clone(), host: host.clone() };
        draft.push_stage(Stage::new([drain]).with_undo([uncordon]))?;
    }
    update_proxies(draft, kubernetes, staying)?;
    hosts.iter().try_for_each(|host| remove_drained_node(draft, kubernetes, staying, host, network_cleanup))
}

fn require_api_server(kubernetes: &Observation, staying: &Spec, leaving: &[HostName]) -> Result<(), Refusal> {
    let (message, help) = if staying.api_servers.is_empty() {
        (
            format!("Kubernetes would have no control plane without {}", list(leaving)),
            "first add another control plane with `quorate up`; to remove the whole cluster, run `quorate reset`",
        )
    } else if kubernetes.objects.is_none()
        || !staying.control_planes().any(|node| kubernetes.ready_api_servers.contains(&node.host))
    {
        (
            format!("no API server would be ready without {}", list(leaving)),
            "run `quorate status` to see what is wrong with the other control planes",
        )
    } else {
        return Ok(());
    };
    Err(Error::refused(ErrorId::ApiServer, message).help(help).into())
}

/// A proxy that still lists a removed API server only takes longer to find another, so a failure is no reason to stop.
fn update_proxies(draft: &mut Draft, kubernetes: &Observation, staying: &Rc<Spec>) -> Result<(), Refusal> {
    let is_outdated = |node: &&NodeSpec| {
        kubernetes
            .node(&node.host)
            .is_some_and(|it| it.has_joined && it.proxy_targets != staying.proxy_targets_file(node))
    };
    let installs = staying
        .nodes
        .iter()
        .filter(is_outdated)
        .filter_map(|node| installation(draft, kubernetes, staying, node, None));
    let stage = Stage::new(installs.map(KubernetesStep::Install).collect::<Vec<_>>());
    draft.push_stage(Stage {
        advice_if_optional: Some("a node still lists the removed API server: run `quorate up`"),
        ..stage
    })
}

/// The kubelet goes before its Node, which it would otherwise register again.
fn remove_drained_node(
    draft: &mut Draft,
    kubernetes: &mut Observation,
    staying: &Rc<Spec>,
    host: &HostName,
    network_cleanup: &'static str,
) -> Result<(), Refusal> {
    match kubernetes.node(host) {
        Some(present) => {
            if let Some(Marker { ip, roles, .. }) = present.joined().filter(|marker| marker.is_control_plane()).cloned() {
                let node = NodeSpec { host: host.clone(), ip, roles, sans: BTreeSet::new() };
                draft.push(KubernetesStep::LeaveApiServer { spec: staying.clone(), node })?;
            }
            let uninstall = KubernetesStep::Uninstall { host: host.clone(), network_cleanup };
            draft.push_together(is_ours(kubernetes, present).then_some(uninstall))?;
            kubernetes.nodes.insert(host.clone(), Ok(Node::default()));
        }
        None => draft.warn(format!(
            "{host} does not answer, so it keeps Kubernetes and its keys; if it comes back, list it and run `quorate node remove {host}` again"
        )),
    }
    let delete = KubernetesStep::DeleteNode { spec: staying.clone(), host: host.clone() };
    draft.push_together(kubernetes.object(host).map(|_| delete))
}

/// Uninstalls Kubernetes from every host that has this cluster's.
pub fn uninstall(draft: &mut Draft, kubernetes: &Observation, network_cleanup: &'static str) -> Result<(), Refusal> {
    for (host, _) in kubernetes.nodes.iter().filter(|(_, node)| node.is_err()) {
        draft.warn(format!("{host} does not answer, so it keeps Kubernetes and its keys: reinstall that host"));
    }
    let hosts = kubernetes.installed().filter(|(_, node)| is_ours(kubernetes, node));
    draft.push_together(hosts.map(|(host, _)| KubernetesStep::Uninstall { host: host.clone(), network_cleanup }))
}

/// Stops the control planes that have seen data from before `generation`, so that none acts on the restored data with
/// what it remembers. A host that cannot do so must not hold up the restore.
pub fn stop_control_planes(draft: &mut Draft, kubernetes: &Observation, generation: u64) -> Result<(), Refusal> {
    let is_earlier = |node: &Node| node.control_plane().is_some_and(|it| it.etcd.generation != generation);
    let hosts = kubernetes.installed().filter(|(_, node)| is_ours(kubernetes, node) && is_earlier(node));
    let stage = Stage::new(hosts.map(|(host, _)| KubernetesStep::StopControlPlane { host: host.clone() }));
    let advice = "an API server may still run with what it remembers: switch its host off until the restore has ended";
    draft.push_stage(Stage { advice_if_optional: Some(advice), ..stage })
}

fn is_ours(kubernetes: &Observation, node: &Node) -> bool {
    node.marker.as_ref().zip(kubernetes.ca.as_ref()).is_some_and(|(marker, ca)| marker.ca == ca.0)
}
