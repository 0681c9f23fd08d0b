//! Plans the hand-off, as the members, the CAs and the signer are at this point of the plan.

mod cut_off;
mod files;
mod hosts;
mod remove_nodes;

use std::{collections::BTreeSet, rc::Rc};

pub use cut_off::{guard_clients, require_new_ca, require_restarted_api_servers, update_before_leaving};
pub use files::uninstall;
pub use hosts::new_hosts;
pub use remove_nodes::remove_nodes;

use super::{
    Handoff,
    part::{Part, Settings},
    step::HandoffStep,
};
use crate::{
    calico::{self, CalicoStep, HostLinks, Purpose},
    clients::{self, ClientRole, Renewal},
    error::Error,
    host::HostName,
    kubernetes::{self, Goal, KubernetesStep, Spec},
    plan::{Draft, Refusal, Stage},
};

/// Installs what is missing, and refuses or fails if it cannot. Only `up` and `calico apply` do this.
pub fn install(draft: &mut Draft, handoff: &mut Handoff) -> Result<(), Refusal> {
    reconcile(draft, handoff, Goal::Install)
}

/// Updates the hosts that have had the hand-off. A plan may do this more than once, as between the phases of a rotation.
pub fn update_installed(draft: &mut Draft, handoff: &mut Handoff) -> Result<(), Refusal> {
    follow(draft, handoff, Goal::FollowEtcd)
}

/// Does what `update_installed` does, and replaces every certificate.
pub fn renew(draft: &mut Draft, handoff: &mut Handoff) -> Result<(), Refusal> {
    follow(draft, handoff, Goal::Renew)
}

/// Returns true if the Kubernetes that quorate has installed, or its Calico, is not at the inventory's versions.
pub fn has_upgrade(draft: &Draft, handoff: &Handoff) -> bool {
    let is_outdated = handoff.calico.version().is_some_and(|it| it.to_string() != draft.cluster.calico.version);
    kubernetes::has_upgrade(&handoff.kubernetes) || draft.cluster.kubernetes.install && is_outdated
}

/// Does what `update_installed` does, and moves Kubernetes and then Calico to the inventory's versions.
pub fn upgrade(draft: &mut Draft, handoff: &mut Handoff) -> Result<(), Refusal> {
    if has_upgrade(draft, handoff) {
        calico::require_upgrade_path(draft, &handoff.calico)?;
        return reconcile(draft, handoff, Goal::Upgrade);
    }
    update_installed(draft, handoff)?;
    // An earlier run may have applied the new Calico, and have ended before its pods ran.
    let is_unfinished = draft.cluster.kubernetes.install && handoff.calico.is_rolling_out();
    draft.push_together(is_unfinished.then_some(CalicoStep::AwaitRollout))
}

/// A host whose files cannot be updated must not hold up a change of etcd, so that is only a warning. The steps on
/// Kubernetes say for themselves whether they may fail.
fn follow(draft: &mut Draft, handoff: &mut Handoff, goal: Goal) -> Result<(), Refusal> {
    let earlier_stages = draft.plan.stages.len();
    if let Err(refusal) = reconcile(draft, handoff, goal) {
        let why = Error::from(refusal).message;
        draft.warn(format!(
            "the files of Calico and Kubernetes cannot be updated: {why}; run `quorate calico apply` afterwards"
        ));
        // Whatever is wrong with Calico, the API servers must not stay behind.
        if let Some(spec) = kubernetes::spec(draft.cluster, &handoff.kubernetes, &handoff.calico.links.addresses()) {
            kubernetes::update(draft, &mut handoff.kubernetes, &Rc::new(spec), goal)?;
        }
    }
    let is_about_files = |stage: &&mut Stage| {
        stage.steps.iter().all(|it| {
            it.downcast_ref::<KubernetesStep>().is_none_or(|it| matches!(it, KubernetesStep::WriteKubeadmConfigs(_)))
        })
    };
    for stage in draft.plan.stages.iter_mut().skip(earlier_stages).filter(is_about_files) {
        stage.advice_if_optional =
            Some("the files of Calico and Kubernetes are not up to date: run `quorate calico apply`");
    }
    Ok(())
}

fn reconcile(draft: &mut Draft, handoff: &mut Handoff, goal: Goal) -> Result<(), Refusal> {
    kubernetes::require_record(draft)?;
    if draft.cluster.node_hosts().next().is_none() {
        return Ok(());
    }
    let purpose = if goal == Goal::Install { Purpose::Install } else { Purpose::Update };
    let renewal = if goal == Goal::Renew { Renewal::All } else { Renewal::WhenDue };
    let links = hosts::choose_links(draft, handoff, purpose)?;
    let Some(mut settings) = settings(draft, &links) else { return Ok(()) };
    if draft.cluster.kubernetes.install && goal != Goal::Upgrade {
        calico::keep_version(draft, &mut handoff.calico, &mut settings.calico, purpose);
    }
    calico::require_same_network(&handoff.calico, settings.calico.network)?;
    calico::require_auth(draft, purpose)?;
    let spec = kubernetes::spec(draft.cluster, &handoff.kubernetes, &links.addresses());

    let installs = files::installs(draft, handoff, &settings, purpose, renewal)?;
    let calico_files = calico::update_files(draft, &mut handoff.calico, &settings.calico, links, purpose, renewal)?;
    let kubeadm_configs = kubernetes::update_kubeadm_configs(&mut handoff.kubernetes, &settings.kubernetes)?;
    if spec.is_none() {
        files::warn_of_api_server_restarts(draft, handoff, &installs);
    }
    grant_users(draft)?;
    if purpose == Purpose::Install {
        kubernetes::warn_before_init(draft, &settings.kubernetes);
        files::remove_unwanted_parts(draft, handoff)?;
    }

    let changed: Vec<HostName> = installs.iter().map(|install| install.host.clone()).collect();
    let installs = installs.into_iter().map(|install| HandoffStep::Install(install.into())).collect();
    let stage = predicted_stage(draft, handoff, installs);
    draft.push_stage(stage.and(kubeadm_configs).and(calico_files))?;
    files::verify_hosts(draft, handoff, &changed, &settings, purpose)?;
    match spec {
        Some(spec) => bring_up_pods(draft, handoff, &settings.calico, spec, goal),
        None => {
            let await_rollout = calico::apply_if_outdated(draft, &mut handoff.calico, &settings.calico, purpose)?;
            draft.push_together(await_rollout)
        }
    }
}

/// Brings up the Kubernetes that quorate installs, and Calico's pods. Nodes become Ready only once Calico is applied.
fn bring_up_pods(
    draft: &mut Draft,
    Handoff { kubernetes, calico, .. }: &mut Handoff,
    settings: &calico::Settings,
    mut spec: Spec,
    mut goal: Goal,
) -> Result<(), Refusal> {
    if draft.cluster.kubernetes.is_declined && goal == Goal::Install {
        draft.warn(
            "kubernetes.install is false, so quorate adds no node, and only keeps the API servers in step with etcd",
        );
        goal = Goal::FollowEtcd;
    }
    if let Some(target) = kubernetes.upgrade_target.as_ref().filter(|_| goal == Goal::Upgrade) {
        spec.version = target.version.clone();
    }
    let spec = &Rc::new(spec);
    match goal {
        Goal::Install => kubernetes::install(draft, kubernetes, spec)?,
        Goal::Upgrade => kubernetes::upgrade(draft, kubernetes, spec)?,
        Goal::FollowEtcd | Goal::Renew => kubernetes::update(draft, kubernetes, spec, goal)?,
    }
    if matches!(goal, Goal::FollowEtcd | Goal::Renew) {
        if kubernetes.ready_api_servers.is_empty() {
            return Ok(());
        }
        let await_rollout = calico::apply_if_outdated(draft, calico, settings, Purpose::Update)?;
        return draft.push_together(await_rollout);
    }
    let await_rollout = calico::apply_if_outdated(draft, calico, settings, Purpose::Install)?;
    kubernetes::verify_nodes(draft, kubernetes, spec)?;
    draft.push_together(await_rollout)?;
    kubernetes::record_upgrade(draft, kubernetes, spec)
}

fn settings(draft: &Draft, links: &HostLinks) -> Option<Settings> {
    let ip_of = |host: &HostName| Some(links.hosts.get(host)?.address.addr());
    Some(Settings {
        kubernetes: kubernetes::Settings::wanted(draft.cluster, &draft.predicted, ip_of),
        calico: calico::Settings::wanted(draft.cluster, &draft.predicted, links)?,
    })
}

/// The users are added even while auth is off, so that turning auth on locks nobody out.
fn grant_users(draft: &mut Draft) -> Result<(), Refusal> {
    let parts = draft.cluster.node_hosts().flat_map(|host| Part::wanted(draft.cluster, host));
    let roles: BTreeSet<ClientRole> = parts.filter_map(Part::client).collect();
    clients::grant(draft, roles.into_iter().map(ClientRole::user))
}

/// Makes a stage of `steps`, and changes `handoff` to what it will be after them.
fn predicted_stage(draft: &Draft, handoff: &mut Handoff, steps: Vec<HandoffStep>) -> Stage {
    steps.iter().for_each(|step| step.predict_handoff(handoff, &draft.predicted));
    Stage::new(steps)
}

fn push_together(draft: &mut Draft, handoff: &mut Handoff, steps: Vec<HandoffStep>) -> Result<(), Refusal> {
    let stage = predicted_stage(draft, handoff, steps);
    draft.push_stage(stage)
}
