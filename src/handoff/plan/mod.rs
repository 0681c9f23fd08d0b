//! Plans the hand-off, as the members, the CAs and the signer are at this point of the plan.

mod cut_off;
mod files;
mod hosts;

use std::{collections::BTreeSet, rc::Rc};

pub use cut_off::{ask_before_cutting_off, require_new_ca};
pub use files::uninstall;
pub use hosts::new_hosts;

use super::{
    Handoff,
    part::{Part, Settings},
    step::HandoffStep,
};
use crate::{
    calico::{self, HostLinks, Purpose},
    clients::{self, ClientRole, Renewal},
    error::Error,
    host::HostName,
    kubernetes::{self, Spec},
    plan::{Draft, Refusal, Stage},
};

/// Installs what is missing, and refuses or fails if it cannot. Only `up` and `calico apply` do this.
pub fn install(draft: &mut Draft, handoff: &mut Handoff) -> Result<(), Refusal> {
    reconcile(draft, handoff, Purpose::Install, Renewal::WhenDue)
}

/// Updates the hosts that have had the hand-off. Whatever goes wrong with them is only a warning. A plan may do this
/// more than once, as between the phases of a rotation.
pub fn update_installed(draft: &mut Draft, handoff: &mut Handoff) -> Result<(), Refusal> {
    update_installed_with(draft, handoff, Renewal::WhenDue)
}

/// Does what `update_installed` does, and replaces every certificate.
pub fn renew(draft: &mut Draft, handoff: &mut Handoff) -> Result<(), Refusal> {
    update_installed_with(draft, handoff, Renewal::All)
}

fn update_installed_with(draft: &mut Draft, handoff: &mut Handoff, renewal: Renewal) -> Result<(), Refusal> {
    let earlier_stages = draft.plan.stages.len();
    if let Err(refusal) = reconcile(draft, handoff, Purpose::Update, renewal) {
        let why = Error::from(refusal).message;
        draft.warn(format!(
            "the files of Calico and Kubernetes cannot be updated: {why}; run `quorate calico apply` afterwards"
        ));
    }
    for stage in draft.plan.stages.iter_mut().skip(earlier_stages) {
        stage.advice_if_optional =
            Some("the files of Calico and Kubernetes are not up to date: run `quorate calico apply`");
    }
    Ok(())
}

fn reconcile(draft: &mut Draft, handoff: &mut Handoff, purpose: Purpose, renewal: Renewal) -> Result<(), Refusal> {
    kubernetes::require_record(draft)?;
    if draft.cluster.node_hosts().next().is_none() {
        return Ok(());
    }
    let links = hosts::choose_links(draft, handoff, purpose)?;
    let Some(settings) = settings(draft, &links) else { return Ok(()) };
    calico::require_same_network(&handoff.calico, settings.calico.network)?;
    calico::require_auth(draft, purpose)?;

    let ips = links.hosts.iter().map(|(host, link)| (host.clone(), link.address.addr())).collect();
    let spec = kubernetes::spec(draft, &handoff.kubernetes, &ips);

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
    bring_up_pods(draft, handoff, &settings, spec, purpose)
}

/// Brings up Kubernetes, if quorate installs it, and Calico's pods. Nodes become Ready only once Calico is applied.
fn bring_up_pods(
    draft: &mut Draft,
    handoff: &mut Handoff,
    settings: &Settings,
    spec: Option<Rc<Spec>>,
    purpose: Purpose,
) -> Result<(), Refusal> {
    let is_declined = draft.cluster.kubernetes.is_declined;
    let to_install = spec.as_ref().filter(|_| purpose == Purpose::Install && !is_declined);
    match (&spec, to_install) {
        (_, Some(spec)) => kubernetes::join_nodes(draft, &mut handoff.kubernetes, spec)?,
        (Some(spec), None) => kubernetes::follow_etcd(draft, &mut handoff.kubernetes, spec)?,
        (None, None) => {}
    }
    if spec.is_some() && is_declined {
        draft.warn(
            "kubernetes.install is false, so quorate adds no node, and only keeps the API servers in step with etcd",
        );
        if handoff.kubernetes.ready_api_servers.is_empty() {
            return Ok(());
        }
    }
    let await_rollout = calico::apply_if_outdated(draft, &mut handoff.calico, &settings.calico, purpose)?;
    to_install.iter().try_for_each(|spec| kubernetes::verify_nodes(draft, &handoff.kubernetes, spec))?;
    draft.push_together(await_rollout)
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
