//! Plans the restarts of the kubelets, and the drains around them.

use std::{collections::BTreeSet, rc::Rc};

use super::{ADVICE, Goal, has_one_api_server};
use crate::{
    host::HostName,
    kubernetes::{
        EtcdAccess, Kubelet, KubernetesStep, Node, NodeSpec, Observation, Spec, node::KUBELET_CERTIFICATE,
        release::Runtime, step::KubeletUpdate,
    },
    pki::RENEW_BEFORE,
    plan::{Draft, Refusal, Stage},
};

/// A kubelet with an expired certificate cannot report its control plane's pods, so this comes before them.
pub fn reissue_expired_kubelets(
    draft: &mut Draft,
    kubernetes: &mut Observation,
    spec: &Rc<Spec>,
) -> Result<(), Refusal> {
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

/// After a restore, all kubelets restart together. Otherwise one does at a time, after a drain if upstream asks for that.
pub fn update_kubelets(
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
