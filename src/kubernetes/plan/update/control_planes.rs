//! Plans the restarts of the control planes, so that one API server always serves.

use std::rc::Rc;

use super::{ADVICE, Goal, has_one_api_server};
use crate::{
    error::{Error, ErrorId},
    kubernetes::{
        Component, ControlPlane, EtcdAccess, KubernetesStep, NodeSpec, Observation, Spec, node::KUBELET_CERTIFICATE,
        step::ControlPlaneUpdate,
    },
    pki::RENEW_BEFORE,
    plan::{Draft, Refusal, Stage},
};

/// Those whose API server is down anyway go first and together, so that they can serve while the others restart.
pub fn update_control_planes(
    draft: &mut Draft,
    kubernetes: &mut Observation,
    spec: &Rc<Spec>,
    goal: Goal,
) -> Result<(), Refusal> {
    let updates = spec.control_planes().filter_map(|node| control_plane_update(draft, kubernetes, spec, node, goal));
    let (serving, down): (Vec<_>, Vec<_>) =
        updates.partition(|it| kubernetes.ready_api_servers.contains(&it.node.host));

    // A Kubernetes that is broken must not hold up the repair of its etcd.
    let is_restored = down.iter().any(|update| update.from.etcd.generation != update.to.etcd.generation);
    let advice_if_optional = (goal == Goal::FollowEtcd && !is_restored).then_some(ADVICE);
    down.iter().for_each(|update| predict_control_plane(kubernetes, update, advice_if_optional.is_none()));
    let steps = down.into_iter().map(|update| KubernetesStep::UpdateControlPlane(update.into()));
    draft.push_stage(Stage { advice_if_optional, ..Stage::new(steps) })?;

    for update in serving {
        if update.restarts(Component::ApiServer) && !may_restart_api_server(draft, kubernetes, &update, goal) {
            continue;
        }
        predict_control_plane(kubernetes, &update, true);
        draft.push(KubernetesStep::UpdateControlPlane(update.into()))?;
    }
    Ok(())
}

/// While there are two or more API servers, one always serves. The step checks this again right before it acts.
fn may_restart_api_server(
    draft: &mut Draft,
    kubernetes: &Observation,
    update: &ControlPlaneUpdate,
    goal: Goal,
) -> bool {
    let host = &update.node.host;
    if update.is_alone {
        draft.warn("the only API server must restart, so Kubernetes' clients must wait until it is back");
        draft.ask_first();
        return true;
    }
    // By this point, `up` has joined the new control planes and started the kubelets that were stopped.
    let will_serve = |other: &NodeSpec| goal == Goal::Install || kubernetes.ready_api_servers.contains(&other.host);
    if update.spec.control_planes().any(|other| other.host != *host && will_serve(other)) {
        return true;
    }
    let message =
        format!("the API server on {host} keeps its old settings, because no other could serve while it restarts");
    let help = "bring another control plane back, or remove the dead ones with `quorate node remove HOST`; then run `quorate up`";
    match goal {
        Goal::FollowEtcd => draft.warn(format!("{message}: {help}")),
        Goal::Renew | Goal::Install | Goal::Upgrade => {
            draft.plan.left_undone.get_or_insert(Error::failed(ErrorId::ApiServer, message).help(help));
        }
    }
    false
}

fn control_plane_update(
    draft: &Draft,
    kubernetes: &Observation,
    spec: &Rc<Spec>,
    node: &NodeSpec,
    goal: Goal,
) -> Option<ControlPlaneUpdate> {
    let (present, now) = (kubernetes.node(&node.host)?, draft.predicted.now);
    let (from, etcd) = (present.control_plane()?.clone(), EtcdAccess::current(&draft.predicted));
    let mut to = match goal {
        Goal::FollowEtcd | Goal::Renew => ControlPlane { etcd, ..from.clone() },
        Goal::Upgrade if kubernetes.upgrade_target.is_some() => spec.control_plane(node, etcd, from.certified_at),
        Goal::Install | Goal::Upgrade => {
            ControlPlane { version: from.version.clone(), ..spec.control_plane(node, etcd, from.certified_at) }
        }
    };
    let is_due = present.certificates_ending_before(now + RENEW_BEFORE).any(|name| name != KUBELET_CERTIFICATE);
    if is_due || goal == Goal::Renew || to.version != from.version {
        to.certified_at = now.max(from.certified_at + 1);
    }
    let (is_unsettled, is_alone) = (present.is_control_plane_unsettled, has_one_api_server(kubernetes, spec, goal));
    let update = ControlPlaneUpdate { spec: spec.clone(), node: node.clone(), from, to, is_unsettled, is_alone };
    Component::ALL.into_iter().any(|component| update.restarts(component)).then_some(update)
}

fn predict_control_plane(kubernetes: &mut Observation, update: &ControlPlaneUpdate, is_ready: bool) {
    kubernetes.ready_api_servers.extend(is_ready.then(|| update.node.host.clone()));
    let Some(present) = kubernetes.node_mut(&update.node.host) else { return };
    present.is_control_plane_unsettled = false;
    present.certificates.retain(|name, _| name == KUBELET_CERTIFICATE || !update.renews_certificates());
    present.marker.iter_mut().for_each(|marker| marker.control_plane = Some(update.to.clone()));
}
