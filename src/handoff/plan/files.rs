//! What the hand-off writes, checks and removes on each host.

use std::{collections::BTreeSet, net::IpAddr};

use super::{hosts::link, push_together};
use crate::{
    calico::{self, Purpose, felix::Launch},
    clients::{self, ClientRole, Renewal},
    handoff::{
        Handoff,
        marker::Marker,
        observe::HandoffHost,
        part::{Part, Settings},
        step::{HandoffStep, Install},
    },
    host::{File, HostName},
    inventory::{CalicoMode, Host},
    kubernetes,
    plan::{Draft, Refusal},
};

/// A host that the hand-off may touch.
struct Target<'a> {
    name: &'a HostName,
    ip: IpAddr,
    present: &'a HandoffHost,
    /// The parts that the host is to have. A command that only follows adds none.
    parts: BTreeSet<Part>,
}

fn targets<'a>(draft: &'a Draft, handoff: &'a Handoff, purpose: Purpose) -> impl Iterator<Item = Target<'a>> {
    draft.cluster.node_hosts().filter_map(move |host| {
        let ip = link(draft, handoff, host).ok()?.address.addr();
        let (present, mut parts) = (handoff.host(&host.name)?, Part::wanted(draft.cluster, host));
        parts.retain(|part| purpose == Purpose::Install || present.has(*part));
        (!parts.is_empty()).then_some(Target { name: &host.name, ip, present, parts })
    })
}

/// Returns an installation for each host whose files differ from what they should be.
pub fn installs(
    draft: &Draft,
    handoff: &Handoff,
    settings: &Settings,
    purpose: Purpose,
    renewal: Renewal,
) -> Result<Vec<Install>, Refusal> {
    let mut installs = Vec::new();
    for target in targets(draft, handoff, purpose) {
        installs.extend(install_on(draft, &target, settings, purpose, renewal)?);
    }
    if installs.iter().any(|install| install.programs) {
        calico::require_usable_source(&handoff.calico)?;
    }
    Ok(installs)
}

fn install_on(
    draft: &Draft,
    Target { name, ip, present, parts }: &Target,
    settings: &Settings,
    purpose: Purpose,
    renewal: Renewal,
) -> Result<Option<Install>, Refusal> {
    let (mut trust, mut reissue) = (BTreeSet::new(), BTreeSet::new());
    for role in parts.iter().filter_map(|part| part.client()) {
        let certificate = present.certificates.get(&role).cloned().unwrap_or_default();
        trust.extend((!certificate.has_current_cas(&draft.predicted)).then_some(role));
        reissue.extend(clients::needs_certificate(&draft.predicted, role, &certificate, renewal)?.then_some(role));
    }
    let is_written = |file: &File| present.configs.get(&file.path) == Some(&file.content);
    let bin_dir = draft.predicted.bin_dir(name);
    let differs =
        |part: &Part| !part.configs(settings, name, *ip, &bin_dir).is_ok_and(|files| files.iter().all(is_written));
    let configs: BTreeSet<Part> = parts.iter().copied().filter(differs).collect();

    let (is_installing, runs_felix) = (purpose == Purpose::Install, parts.contains(&Part::CalicoNode));
    let programs = runs_felix && is_installing && present.calico.version.as_ref() != Some(&settings.calico.version);
    let marker = Marker {
        // An unwanted part stays in the marker until an installation removes it.
        parts: parts.iter().copied().chain(present.parts().filter(|_| !is_installing)).collect(),
        generation: settings.calico.generation,
        endpoints: settings.calico.endpoints.clone(),
    };
    let is_marked = present.marker.as_ref().is_some_and(|old| {
        (old.generation, &old.endpoints) == (marker.generation, &marker.endpoints)
            && old.parts.is_superset(&marker.parts)
    });
    let is_current = is_marked && !programs && configs.is_empty() && trust.is_empty() && reissue.is_empty();
    let launch = Launch::needed(&present.calico, is_current, purpose).filter(|_| runs_felix);
    Ok((!is_current || launch.is_some()).then(|| Install {
        host: (*name).clone(),
        ip: *ip,
        bin_dir,
        settings: settings.clone(),
        marker,
        programs,
        configs,
        trust,
        reissue,
        launch,
        needs_checks: is_installing,
    }))
}

/// quorate does not touch kubeadm's manifests, so it tells the operator which API servers must restart.
pub fn warn_of_api_server_restarts(draft: &mut Draft, handoff: &Handoff, installs: &[Install]) {
    let (mut with_new_endpoints, mut others) = (Vec::new(), Vec::new());
    for install in installs {
        let marker = handoff.host(&install.host).and_then(|present| present.marker.as_ref());
        let Some(old) = marker.filter(|marker| marker.parts.contains(&Part::ApiServer)) else { continue };
        let has_new_files = install.trust.union(&install.reissue).any(|role| *role == ClientRole::ApiServer);
        if old.endpoints != install.marker.endpoints {
            with_new_endpoints.push(&install.host);
        } else if old.generation != install.marker.generation || has_new_files {
            others.push(&install.host);
        }
    }
    kubernetes::warn_of_new_endpoints(draft, &with_new_endpoints);
    kubernetes::warn_of_restart(draft, &others);
}

/// Checks the `changed` hosts. An installation also checks the hosts that are not known to work.
pub fn verify_hosts(
    draft: &mut Draft,
    handoff: &mut Handoff,
    changed: &[HostName],
    settings: &Settings,
    purpose: Purpose,
) -> Result<(), Refusal> {
    let (is_installing, pings) = (purpose == Purpose::Install, draft.cluster.calico.mode == CalicoMode::Host);
    let (mut checks, mut unchecked, mut working) = (Vec::new(), Vec::new(), Vec::new());
    for Target { name, present, parts, .. } in targets(draft, handoff, purpose) {
        let awaits_felix = parts.contains(&Part::CalicoNode) && present.calico.unit.is_running();
        let is_unchecked = is_installing && !present.is_checked;
        if is_unchecked || changed.contains(name) || is_installing && awaits_felix && !present.calico.is_ready {
            let clients = parts.iter().filter_map(|part| part.client()).collect();
            checks.push(HandoffStep::Verify {
                host: name.clone(),
                clients,
                awaits_felix,
                is_last_check: is_unchecked && !pings,
            });
        }
        if is_unchecked { &mut unchecked } else { &mut working }.push(name.clone());
    }
    push_together(draft, handoff, checks)?;
    if !pings || unchecked.is_empty() {
        return Ok(());
    }
    // One host that is known to work ties the new hosts to the rest.
    unchecked.extend(working.into_iter().next());
    push_together(
        draft,
        handoff,
        vec![HandoffStep::Ping { hosts: unchecked, settings: settings.calico.clone().into() }],
    )
}

/// Removes what hosts still have for a role, mode or datastore that the inventory no longer gives them.
pub fn remove_unwanted_parts(draft: &mut Draft, handoff: &mut Handoff) -> Result<(), Refusal> {
    let unwanted = |host: &Host| {
        // A node that quorate has installed needs its parts for as long as it runs.
        if handoff.kubernetes.is_installed_on(&host.name) {
            return None;
        }
        let wanted = Part::wanted(draft.cluster, host);
        removal(draft, handoff, &host.name, |part| !wanted.contains(part))
    };
    let steps: Vec<HandoffStep> = draft.cluster.hosts.iter().filter_map(unwanted).collect();
    if !steps.is_empty() {
        draft.ask_first();
    }
    push_together(draft, handoff, steps)
}

/// Removes all that the hand-off has put on `hosts`.
pub fn uninstall(draft: &mut Draft, handoff: &mut Handoff, hosts: &[HostName]) -> Result<(), Refusal> {
    let steps = hosts.iter().filter_map(|host| removal(draft, handoff, host, |_| true)).collect();
    push_together(draft, handoff, steps)
}

fn removal(
    draft: &Draft,
    handoff: &Handoff,
    host: &HostName,
    is_unwanted: impl Fn(&Part) -> bool,
) -> Option<HandoffStep> {
    let marker = handoff.host(host)?.marker.clone()?;
    let (parts, kept): (BTreeSet<Part>, BTreeSet<Part>) = marker.parts.iter().partition(|part| is_unwanted(part));
    let rest = (!kept.is_empty()).then_some(Marker { parts: kept, ..marker });
    (!parts.is_empty()).then(|| HandoffStep::Uninstall {
        host: host.clone(),
        parts,
        rest,
        deregister: draft.predicted.has_quorum(),
    })
}
