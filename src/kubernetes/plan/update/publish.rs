//! Plans the update of what kubeadm keeps in the cluster for all nodes.

use std::rc::Rc;

use super::Goal;
use crate::{
    kubernetes::{
        ControlPlane, EtcdAccess, KubernetesStep, Node, NodeSpec, Observation, Published, Spec, step::Publish,
    },
    plan::{Draft, Refusal},
};

/// This comes last, so that a config has worked on every node before a new node can get it.
pub fn publish(
    draft: &mut Draft,
    kubernetes: &mut Observation,
    spec: &Rc<Spec>,
    goal: Goal,
    has_restarts: bool,
) -> Result<(), Refusal> {
    let etcd = EtcdAccess::current(&draft.predicted);
    let will_serve = |node: &&NodeSpec| {
        kubernetes.ready_api_servers.contains(&node.host)
            || goal == Goal::Install && kubernetes.node(&node.host).is_some_and(|present| !present.has_joined)
    };
    let Some(node) = spec.control_planes().find(will_serve) else { return Ok(()) };
    // No addon may be newer than an API server, so the oldest control plane decides, and none may be out of sight.
    let version_of = |node: &NodeSpec| {
        kubernetes.node(&node.host).and_then(Node::control_plane).map_or(&spec.version, |it| &it.version)
    };
    let version = spec.control_planes().map(version_of).min().unwrap_or(&spec.version).clone();
    let is_known = version == spec.version || spec.control_planes().count() == spec.api_servers.len();
    let mut digests = spec.shared_digests(&version);
    let published = kubernetes.published.as_ref();
    digests.retain(|part, digest| {
        goal.applies_config() && is_known && published.is_none_or(|it| it.digests.get(part) != Some(digest))
    });
    let is_needed = match published {
        Some(published) => !digests.is_empty() || published.etcd_endpoints != etcd.endpoints,
        None => has_restarts || kubernetes.ready_api_servers.is_empty(),
    };
    if !is_needed {
        return Ok(());
    }
    let predicted = kubernetes.published.get_or_insert_with(Published::default);
    predicted.digests.extend(digests.clone());
    predicted.etcd_endpoints.clone_from(&etcd.endpoints);
    let (etcd_endpoints, control_plane) =
        (etcd.endpoints.clone(), ControlPlane { version, ..spec.control_plane(node, etcd, 0) });
    draft.push(KubernetesStep::Publish(
        Publish { spec: spec.clone(), node: node.clone(), control_plane, digests, etcd_endpoints }.into(),
    ))
}
