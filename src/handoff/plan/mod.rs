//! Plans the hand-off, as the members, the CAs and the signer are at this point of the plan.

mod files;
mod hosts;

use std::collections::BTreeSet;

pub use files::uninstall;
pub use hosts::new_hosts;

use super::{
    Handoff,
    part::{Part, Settings},
    step::HandoffStep,
};
use crate::{
    calico::{self, Purpose, Sites},
    clients::{self, ClientRole, Renewal},
    error::{Error, ErrorId},
    host::HostName,
    inventory::CalicoMode,
    kubernetes,
    pki::TrustDomain,
    plan::{Draft, Refusal, Stage},
    report::list,
};

/// Installs what is missing, and refuses or fails if it cannot. Only `up` and `calico apply` do this.
pub fn install(draft: &mut Draft, handoff: &mut Handoff) -> Result<(), Refusal> {
    reconcile(draft, handoff, Purpose::Install, Renewal::WhenDue)
}

/// Updates the hosts that have had the hand-off. Whatever goes wrong with them is only a warning. A plan may do this
/// more than once, as between the phases of a rotation.
pub fn follow(draft: &mut Draft, handoff: &mut Handoff) -> Result<(), Refusal> {
    follow_with(draft, handoff, Renewal::WhenDue)
}

/// Does what `follow` does, and replaces every certificate.
pub fn renew(draft: &mut Draft, handoff: &mut Handoff) -> Result<(), Refusal> {
    follow_with(draft, handoff, Renewal::All)
}

fn follow_with(draft: &mut Draft, handoff: &mut Handoff, renewal: Renewal) -> Result<(), Refusal> {
    let earlier_stages = draft.plan.stages.len();
    if let Err(refusal) = reconcile(draft, handoff, Purpose::Follow, renewal) {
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
    if draft.cluster.calico.mode == CalicoMode::Off {
        return Ok(());
    }
    let sites = hosts::choose_sites(draft, handoff, purpose)?;
    let Some(settings) = settings(draft, &sites) else { return Ok(()) };
    calico::require_same_network(&handoff.calico, settings.calico.network)?;
    calico::require_auth(draft, purpose)?;

    let installs = files::installs(draft, handoff, &settings, purpose, renewal)?;
    let calico_files = calico::update_files(draft, &mut handoff.calico, &settings.calico, sites, purpose, renewal)?;
    let kubeadm_config = kubernetes::update_kubeadm_config(&mut handoff.kubernetes, &settings.kubernetes);
    files::warn_of_api_server_restarts(draft, handoff, &installs);
    grant_users(draft)?;
    if purpose == Purpose::Install {
        kubernetes::warn_before_init(draft, &settings.kubernetes);
        files::remove_unwanted_parts(draft, handoff)?;
    }

    let changed: Vec<HostName> = installs.iter().map(|install| install.host.clone()).collect();
    let installs = installs.into_iter().map(|install| HandoffStep::Install(install.into())).collect();
    let stage = predicted_stage(draft, handoff, installs);
    draft.push_stage(stage.and(kubeadm_config).and(calico_files))?;
    files::verify_hosts(draft, handoff, &changed, &settings, purpose)?;
    calico::roll_out(draft, &mut handoff.calico, &settings.calico, purpose)
}

fn settings(draft: &Draft, sites: &Sites) -> Option<Settings> {
    let ip_of = |host: &HostName| Some(sites.hosts.get(host)?.address.addr());
    Some(Settings {
        kubernetes: kubernetes::Settings::wanted(draft.cluster, draft.predicted.endpoints(), ip_of),
        calico: calico::Settings::wanted(draft.cluster, &draft.predicted, sites)?,
    })
}

/// The users are added even while auth is off, so that turning auth on locks nobody out.
fn grant_users(draft: &mut Draft) -> Result<(), Refusal> {
    let parts = draft.cluster.calico_hosts().flat_map(|host| Part::wanted(draft.cluster, host));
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

/// Requires, during a rotation, that every client of the hand-off is known to have a certificate from the new CA.
pub fn require_new_ca(draft: &Draft, handoff: &Handoff) -> Result<(), Refusal> {
    let (cluster, keys) = (draft.cluster, &draft.predicted.keys);
    // With the hand-off switched off, its earlier clients still run, and nothing would give them new certificates.
    let is_off = cluster.calico.mode == CalicoMode::Off;
    let with_client =
        cluster.calico_hosts().filter(|host| Part::wanted(cluster, host).iter().any(|part| part.client().is_some()));
    let hosts: Vec<&HostName> =
        with_client.chain(cluster.hosts.iter().filter(|_| is_off)).map(|host| &host.name).collect();
    let outdated = handoff.certificates().filter(|(.., leaf)| keys.is_outdated(TrustDomain::Client, leaf));
    let outdated = outdated.filter_map(|(host, ..)| match host {
        Some(host) => hosts.contains(&host).then(|| host.to_string()),
        None => (cluster.calico_uses_etcd() || is_off).then(|| "Calico's Secret".into()),
    });
    let silent = hosts.iter().filter(|host| handoff.host(host).is_none() && handoff.is_on_record(host));
    let behind: BTreeSet<String> = outdated.chain(silent.map(ToString::to_string)).collect();
    if behind.is_empty() || !keys.is_rotating(TrustDomain::Client) {
        return Ok(());
    }
    let message = format!("a certificate from the old CA is or may be still in use on: {}", list(behind));
    let first = match is_off {
        true => {
            "if those clients are gone, delete handoff/ in the state folder; otherwise set calico.mode as it was, and "
        }
        false => "",
    };
    let help = format!(
        "{first}run `quorate certs rotate-ca` without --finish first; if a host is gone for good, take it out of the inventory"
    );
    Err(Error::refused(ErrorId::RotationUnfinished, message).help(help).into())
}
