//! Plans the restarts with which the nodes that have joined take on a change, one host at a time.

use std::{collections::BTreeSet, rc::Rc};

use super::Goal;
use crate::{
    error::{Error, ErrorId},
    host::HostName,
    kubernetes::{
        Component, ControlPlane, EtcdAccess, Kubelet, KubernetesStep, Node, NodeSpec, Observation, Published, Spec,
        node::KUBELET_CERTIFICATE,
        release::Runtime,
        step::{ControlPlaneUpdate, KubeletUpdate, Publish},
    },
    pki::RENEW_BEFORE,
    plan::{Draft, Refusal, Stage},
};

const ADVICE: &str = "Kubernetes did not work before either: run `quorate status` to see why, then run `quorate up`";

pub fn update(draft: &mut Draft, kubernetes: &mut Observation, spec: &Rc<Spec>, goal: Goal) -> Result<(), Refusal> {
    let earlier_stages = draft.plan.stages.len();
    reissue_expired_kubelets(draft, kubernetes, spec)?;
    update_control_planes(draft, kubernetes, spec, goal)?;
    update_kubelets(draft, kubernetes, spec, goal)?;
    let has_restarts = draft.plan.stages.len() > earlier_stages;
    publish(draft, kubernetes, spec, goal, has_restarts)
}

/// A kubelet with an expired certificate cannot report its control plane's pods, so this comes before them.
fn reissue_expired_kubelets(draft: &mut Draft, kubernetes: &mut Observation, spec: &Rc<Spec>) -> Result<(), Refusal> {
    let mut steps = Vec::new();
    for node in &spec.nodes {
        let Some(present) = kubernetes.node_mut(&node.host) else { continue };
        let has_expired = present.certificates_ending_before(draft.predicted.now).any(|it| it == KUBELET_CERTIFICATE);
        let Some(own) = present
            .joined()
            .filter(|it| has_expired && it.name == node.host.node_name())
            .and_then(|it| it.kubelet.clone())
        else {
            continue;
        };
        let update = KubeletUpdate {
            spec: spec.clone(),
            node: node.clone(),
            from: own.clone(),
            to: own,
            replaces_programs: false,
            runtime: None,
            renews_certificate: true,
            awaits_node: false,
            is_alone: false,
        };
        predict_kubelet(present, &update);
        steps.push(KubernetesStep::UpdateKubelet(update.into()));
    }
    draft.push_together(steps)
}

/// Those whose API server is down anyway go first and together, so that they can serve while the others restart.
fn update_control_planes(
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

/// A control plane that does not answer counts. One that has not joined counts only if this plan joins it.
fn has_one_api_server(kubernetes: &Observation, spec: &Spec, goal: Goal) -> bool {
    let stays_out =
        |node: &&NodeSpec| goal != Goal::Install && kubernetes.node(&node.host).is_some_and(|it| !it.has_joined);
    spec.api_servers.len().saturating_sub(spec.control_planes().filter(stays_out).count()) == 1
}

fn predict_control_plane(kubernetes: &mut Observation, update: &ControlPlaneUpdate, is_ready: bool) {
    kubernetes.ready_api_servers.extend(is_ready.then(|| update.node.host.clone()));
    let Some(present) = kubernetes.node_mut(&update.node.host) else { return };
    present.is_control_plane_unsettled = false;
    present.certificates.retain(|name, _| name == KUBELET_CERTIFICATE || !update.renews_certificates());
    present.marker.iter_mut().for_each(|marker| marker.control_plane = Some(update.to.clone()));
}

/// After a restore, all kubelets restart together. Otherwise one does at a time, after a drain if upstream asks for that.
fn update_kubelets(
    draft: &mut Draft,
    kubernetes: &mut Observation,
    spec: &Rc<Spec>,
    goal: Goal,
) -> Result<(), Refusal> {
    let updates: Vec<_> =
        spec.nodes.iter().filter_map(|node| kubelet_update(draft, kubernetes, spec, node, goal)).collect();
    let is_only_restored = |it: &KubeletUpdate| {
        it.from.generation != it.to.generation && it.from.overrides == it.to.overrides && !it.replaces_programs
    };
    let (restored, others): (Vec<_>, Vec<_>) = updates.into_iter().partition(is_only_restored);
    let needs_drain = |it: &&KubeletUpdate| kubernetes.node(&it.node.host).is_some_and(|node| changes_minor(node, it));
    let to_drain: BTreeSet<&HostName> = others.iter().filter(needs_drain).map(|update| &update.node.host).collect();
    if goal.applies_config() {
        uncordon_all_but(draft, kubernetes, spec, &to_drain)?;
    }
    for update in restored.iter().chain(&others) {
        kubernetes.node_mut(&update.node.host).into_iter().for_each(|present| predict_kubelet(present, update));
        if is_only_restored(update) {
            continue;
        }
        let (restart, host) = (KubernetesStep::UpdateKubelet(update.clone().into()), &update.node.host);
        if to_drain.contains(host) {
            let uncordon = || KubernetesStep::Uncordon { spec: spec.clone(), host: host.clone() };
            for step in [KubernetesStep::Drain { spec: spec.clone(), host: host.clone(), for_good: false }, restart] {
                draft.push_stage(Stage::new([step]).with_undo([uncordon()]))?;
            }
            draft.push(uncordon())?;
            forget_cordon(kubernetes, &update.node);
        } else {
            let advice_if_optional = (goal == Goal::FollowEtcd && !kubernetes.is_ready(host)).then_some(ADVICE);
            draft.push_stage(Stage { advice_if_optional, ..Stage::new([restart]) })?;
        }
    }
    draft.push_together(restored.into_iter().map(|update| KubernetesStep::UpdateKubelet(update.into())))
}

fn changes_minor(present: &Node, update: &KubeletUpdate) -> bool {
    let runtimes = present.runtime.as_ref().zip(update.runtime.as_ref());
    let minor = |version: &semver::Version| (version.major, version.minor);
    minor(&update.from.version) != minor(&update.to.version)
        || runtimes.is_some_and(|(from, to)| minor(&from.containerd) != minor(&to.containerd))
}

fn kubelet_update(
    draft: &Draft,
    kubernetes: &Observation,
    spec: &Rc<Spec>,
    node: &NodeSpec,
    goal: Goal,
) -> Option<KubeletUpdate> {
    let (present, generation) = (kubernetes.node(&node.host)?, EtcdAccess::current(&draft.predicted).generation);
    // A host that the inventory has renamed would get a certificate for a Node that does not exist.
    let from = present.joined().filter(|marker| marker.name == node.host.node_name())?.kubelet.clone()?;
    let to = match goal {
        Goal::FollowEtcd | Goal::Renew => Kubelet { generation, ..from.clone() },
        Goal::Upgrade if kubernetes.upgrade_target.is_some() => spec.kubelet(node, generation),
        Goal::Install | Goal::Upgrade => Kubelet { version: from.version.clone(), ..spec.kubelet(node, generation) },
    };
    let target = kubernetes.upgrade_target.as_ref().filter(|_| goal == Goal::Upgrade);
    let differs =
        |new: &Runtime| present.runtime.as_ref().is_some_and(|old| old != new || present.is_kubelet_unsettled);
    let runtime = target.and_then(|it| it.runtime.clone()).filter(differs);
    let replaces_programs =
        from.version != to.version || runtime.is_some() || target.is_some() && present.is_kubelet_unsettled;
    let mut due = present.certificates_ending_before(draft.predicted.now + RENEW_BEFORE);
    let renews_certificate = goal == Goal::Renew || due.any(|name| name == KUBELET_CERTIFICATE);
    (from != to || replaces_programs || renews_certificate || present.is_kubelet_unsettled).then(|| KubeletUpdate {
        spec: spec.clone(),
        node: node.clone(),
        from,
        to,
        replaces_programs,
        runtime,
        renews_certificate,
        awaits_node: goal != Goal::FollowEtcd || !kubernetes.ready_api_servers.is_empty(),
        is_alone: has_one_api_server(kubernetes, spec, goal),
    })
}

fn predict_kubelet(present: &mut Node, update: &KubeletUpdate) {
    present.is_kubelet_unsettled = false;
    present.runtime = update.runtime.clone().or(present.runtime.take());
    present.certificates.retain(|name, _| name != KUBELET_CERTIFICATE || !update.renews_certificate);
    present.marker.iter_mut().for_each(|marker| marker.kubelet = Some(update.to.clone()));
}

/// A drain that was interrupted leaves its node cordoned, and the pods of the next drain may need that node.
fn uncordon_all_but(
    draft: &mut Draft,
    kubernetes: &mut Observation,
    spec: &Rc<Spec>,
    to_drain: &BTreeSet<&HostName>,
) -> Result<(), Refusal> {
    for node in spec.nodes.iter().filter(|node| !to_drain.contains(&node.host)) {
        if kubernetes.object(&node.host).is_some_and(|object| object.is_cordoned_by_quorate) {
            draft.push(KubernetesStep::Uncordon { spec: spec.clone(), host: node.host.clone() })?;
            forget_cordon(kubernetes, node);
        }
    }
    Ok(())
}

fn forget_cordon(kubernetes: &mut Observation, node: &NodeSpec) {
    let object = kubernetes.objects.as_mut().and_then(|objects| objects.get_mut(&node.host.node_name()));
    object.into_iter().for_each(|object| object.is_cordoned_by_quorate = false);
}

/// This comes last, so that a config has worked on every node before a new node can get it.
fn publish(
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
