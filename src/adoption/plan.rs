//! Plans the phases of an adoption. Each plans only what is left to do, so a killed run is finished by the next.

use std::collections::BTreeSet;

use super::{AdoptionStep, step::take_client_ca};
use crate::{
    ca::{self, CaStep},
    error::{Error, ErrorId},
    etcd::{Adoption, Settings, layout},
    host::HostName,
    members::{self, MemberRefusal, MemberStep, Programs, Repair, Update, wanted},
    observe::{Installation, Machine, Member, Observed},
    pki::{CaId, TrustDomain},
    plan::{Draft, Refusal, Stage},
    report::list,
};

/// Returns true if the cluster is one of ours, and no adoption of it is unfinished.
pub fn is_finished(cluster: &Observed) -> bool {
    cluster.generation.is_some() && cluster.adoption().is_none() && cluster.unadopted().next().is_none()
}

/// Half-way through an adoption, any other command would treat the members that are not converted yet as its own.
/// Without a quorum the adoption cannot be finished, so a command that `is_last_resort` may run on converted hosts.
pub fn require_none_in_progress(draft: &Draft, is_last_resort: bool) -> Result<(), Refusal> {
    let cluster = &draft.predicted;
    let unconverted = list(cluster.unadopted().map(|(host, _)| host));
    let help = match cluster.adoption() {
        None => return Ok(()),
        Some(_) if cluster.has_quorum() || !is_last_resort => "run `quorate adopt` to finish it".into(),
        Some(_) if unconverted.is_empty() => return Ok(()),
        Some(_) => format!(
            "if `quorate adopt` cannot finish it, delete {} on {unconverted}, whose etcd quorate then leaves alone",
            layout::ADOPTION
        ),
    };
    Err(Error::refused(ErrorId::Adopting, "the adoption of this cluster is not finished").help(help).into())
}

/// Brings back the members that a killed run or a power cut has left down, or between two units.
pub fn recover(draft: &mut Draft) -> Result<Repair, Refusal> {
    let (mut put_back, mut start, mut lagging) = (Vec::new(), Vec::new(), Vec::new());
    for member in &draft.predicted.members {
        let Some(etcd) = draft.predicted.machine_of(member).map(|machine| &machine.etcd) else { continue };
        let Some(adoption) = &etcd.adoption else { continue };
        let needs_old_unit = match etcd.unadopted {
            Some(_) => etcd.is_conversion_begun || !etcd.unit.is_running(),
            None => !adoption.is_converted && !member.serves(),
        };
        if needs_old_unit {
            put_back.push(member.host.clone());
        } else if member.is_down() {
            start.push(member.host.clone());
        }
        lagging.extend((needs_old_unit || !member.serves()).then(|| member.host.clone()));
    }
    if lagging.is_empty() {
        return Ok(Repair::NotNeeded);
    }
    let outage = !put_back.is_empty() && members::needs_outage(draft);
    let has_previous = |host: &&HostName| draft.predicted.installation(host).is_some_and(|etcd| etcd.has_previous);
    let roll_back = |host: &HostName| MemberStep::RollBack { host: host.clone(), outage: false };
    let undo: Vec<MemberStep> = start.iter().filter(has_previous).map(roll_back).collect();
    let start = start.into_iter().map(|host| {
        let update = move_to_listed_peer_url(draft, &host)?.unwrap_or_default();
        Ok(MemberStep::Start { host, update, without_data: false })
    });
    let starts = Stage::new(start.collect::<Result<Vec<_>, Refusal>>()?);
    draft.push_stage(starts.and(put_back.into_iter().map(|host| AdoptionStep::PutBack { host, outage })))?;
    let is_awaited = |voter: &Member| lagging.contains(&voter.host);
    let half_moved: Vec<HostName> = half_moved(&draft.predicted).filter(|host| !lagging.contains(host)).collect();
    let peers = draft.predicted.voters().filter(|it| (it.serves() || is_awaited(it)) && !half_moved.contains(&it.host));
    let wait = MemberStep::AwaitMembers(peers.map(|voter| voter.peer_url.clone()).collect());
    draft.push_stage(Stage::new([wait]).with_undo(undo))?;
    Ok(Repair::Planned)
}

/// Returns the members whose peer URL has changed in the member list, and not yet in their config.
pub(super) fn half_moved(cluster: &Observed) -> impl Iterator<Item = HostName> {
    let is_half_moved = |member: &&Member| {
        let etcd = cluster.machine_of(member).map(|machine| &machine.etcd).filter(|etcd| etcd.unadopted.is_none());
        etcd.and_then(Installation::peer_url).is_some_and(|configured| configured != member.peer_url)
    };
    cluster.members.iter().filter(is_half_moved).map(|member| member.host.clone())
}

fn move_to_listed_peer_url(draft: &Draft, host: &HostName) -> Result<Option<Update>, Refusal> {
    half_moved(&draft.predicted).any(|it| it == *host).then(|| wanted::update(draft, host)).transpose()
}

/// Keeps the old CA for clients, so that their certificates stay valid, and gives the peers a CA of their own.
pub fn set_up_cas(draft: &mut Draft) -> Result<(), Refusal> {
    let cluster = &draft.predicted;
    let is_any_converted = cluster.our_machines().count() > cluster.unadopted().count();
    if is_any_converted && TrustDomain::BOTH.into_iter().any(|domain| cluster.keys.signer.get(domain).is_none()) {
        let error =
            Error::refused(ErrorId::OtherCa, "the adoption was begun with CAs that the state folder does not have");
        return Err(error.help("bring that state folder back, or name it with --state-dir").into());
    }
    let tls = cluster.unadopted().filter_map(|(host, it)| Some((host, it.etcd.old_process()?.tls.client.as_ref()?)));
    let source = tls.min_by_key(|(_, tls)| tls.issuer_key.as_ref().is_none_or(Result::is_err));
    let issuer = source.and_then(|(host, tls)| Some((host.clone(), CaId::from(tls.issuer.as_ref()?))));
    let old_peer_cas: BTreeSet<CaId> = cluster.unadopted().flat_map(|(_, it)| it.etcd.trusted.peer.clone()).collect();

    if let Some((from, ca)) = issuer.filter(|_| cluster.keys.trusted.client.is_empty()) {
        if cluster.keys.own.is_some() {
            draft.push(CaStep::Create(TrustDomain::Client))?;
            take_client_ca(&mut draft.predicted, &ca);
        } else {
            draft.push(AdoptionStep::TakeClientCa { from, ca })?;
        }
    }
    ca::create_missing(draft)?;
    let missing: Vec<CaId> = old_peer_cas.difference(&draft.predicted.keys.trusted.peer).cloned().collect();
    draft.push_together((!missing.is_empty()).then_some(AdoptionStep::TrustOldPeerCas(missing)))
}

/// Saves a snapshot, and records on every member what only its running process shows.
pub fn record_old_settings(draft: &mut Draft) -> Result<(), Refusal> {
    let mut records = Vec::new();
    for (host, machine) in draft.predicted.unadopted() {
        let (etcd, generation) = (&machine.etcd, draft.predicted.generation.clone());
        let known =
            generation.zip(draft.cluster.etcd.inherited.clone()).zip(etcd.old_process().zip(etcd.config.as_ref()));
        let Some(((generation, inherited), (process, config))) = known.filter(|_| etcd.adoption.is_none()) else {
            continue;
        };
        let adoption = Adoption {
            generation,
            inherited,
            old_unit: etcd.unit_name().into(),
            was_enabled: etcd.unit.enabled,
            old_owner: process.data_owner.clone(),
            old_config: config.file()?.content,
            is_converted: false,
        };
        records.push(AdoptionStep::Record { host: host.clone(), adoption: adoption.into() });
    }
    if !records.is_empty() {
        draft.push(MemberStep::SaveSnapshot { label: "before-adopting".into() })?;
    }
    draft.push_together(records)
}

/// A member that does not come back under quorate's unit gets its old one again, and the run ends there.
pub fn convert_one_at_a_time(draft: &mut Draft) -> Result<(), Refusal> {
    let mut hosts = draft.predicted.voters_in_restart_order();
    hosts.sort_by_key(|host| draft.predicted.installation(host).is_some_and(|etcd| etcd.unadopted.is_some()));
    for host in hosts {
        if let Some(machine) = draft.predicted.machine(&host).filter(|machine| machine.etcd.unadopted.is_some()) {
            let update = conversion(draft, &host, machine)?;
            members::require_able_to_start(draft, &host, &update)?;
            let (outage, wait) = (members::needs_outage(draft), members::await_voters(&draft.predicted, |_| true));
            let mut stage = Stage::new([AdoptionStep::Convert { host: host.clone(), update: update.into(), outage }]);
            stage.undo = Stage::new([AdoptionStep::PutBack { host: host.clone(), outage }]).and([wait]).steps;
            draft.push_stage(stage)?;
        }
        let unconfirmed = draft.predicted.installation(&host).and_then(|etcd| etcd.adoption.clone());
        let confirmed = unconfirmed.filter(|it| !it.is_converted).map(|it| Adoption { is_converted: true, ..it });
        draft.push_together(confirmed.map(|it| AdoptionStep::Record { host, adoption: it.into() }))?;
    }
    Ok(())
}

/// Returns the member's files for its first start under quorate's unit, in which its peers see no change.
fn conversion(draft: &Draft, host: &HostName, machine: &Machine) -> Result<Update, Refusal> {
    let (etcd, wanted) = (&machine.etcd, wanted::settings_of_fit_host(draft, host)?);
    let (old, process) =
        etcd.settings().zip(etcd.old_process()).ok_or_else(|| MemberRefusal::Unavailable(vec![host.clone()]))?;
    let (urls, Settings { ip, advertise, has_plain_peer_url, .. }) = (wanted.urls(), old.clone());
    let mut update = wanted::conversion(draft, host, machine, wanted.clone());
    if process.tls.peer.is_none() {
        let request = wanted::certificate_request(draft, host, machine, &wanted, TrustDomain::Peer);
        update.leaves.push((TrustDomain::Peer, request));
    }
    if let Some(config) = &mut update.config {
        config.bootstrap.peers = draft.predicted.voters().map(|it| (it.peer_url.clone(), it.name.clone())).collect();
        config.settings = Settings { ip, advertise, has_plain_peer_url, ..wanted }.with_urls(urls);
    }
    Ok(Update { programs: etcd.version.filter(|_| !process.has_etcdctl).map(Programs::Tools), ..update })
}

/// Once every member trusts the peers' new CA, gives each a certificate from it, and stops trusting the old ones.
pub fn replace_peer_ca(draft: &mut Draft) -> Result<(), Refusal> {
    for host in draft.predicted.voters_in_restart_order() {
        let leaf = draft.predicted.installation(&host).and_then(|etcd| etcd.leaves.peer.as_ref());
        if leaf.is_some_and(|leaf| draft.predicted.keys.is_outdated(TrustDomain::Peer, leaf)) {
            members::reissue(draft, &host, &[TrustDomain::Peer])?;
        }
    }
    draft.push_together(
        draft.predicted.keys.is_rotating(TrustDomain::Peer).then_some(CaStep::DropOld(TrustDomain::Peer)),
    )
}

/// Restarts each member that still trusts an old CA for its peers, or still talks to them without TLS.
pub fn secure_peers_one_at_a_time(draft: &mut Draft) -> Result<(), Refusal> {
    let (mut hosts, first) = (draft.predicted.voters_in_restart_order(), half_moved(&draft.predicted).next());
    hosts.sort_by_key(|host| Some(host) != first.as_ref());
    for host in hosts {
        let (mut update, to) = (wanted::update(draft, &host)?, wanted::settings_of_fit_host(draft, &host)?.peer_url());
        let cluster = &draft.predicted;
        let (Some(member), Some(etcd)) = (cluster.member_on(&host).cloned(), cluster.installation(&host)) else {
            continue;
        };
        if etcd.trusted.peer != cluster.keys.trusted.peer && !update.trust.contains(&TrustDomain::Peer) {
            update.trust.push(TrustDomain::Peer);
        }
        if let (Some(id), Some(from)) = (member.id, etcd.peer_url().filter(|from| *from != to)) {
            let outage = members::needs_outage(draft);
            let set_peer_url = |to| AdoptionStep::SetPeerUrl { host: host.clone(), id, to, outage };
            if let Some(config) = &mut update.config {
                config.bootstrap.peers.remove(&from);
            }
            draft.push_together((member.peer_url != to).then(|| set_peer_url(to.clone())))?;
            let mut stage = Stage::new([MemberStep::Restart { host: host.clone(), update, outage }]);
            stage.undo =
                Stage::new([set_peer_url(from)]).and([MemberStep::RollBack { host: host.clone(), outage }]).steps;
            // A small cluster cannot change its member list before this member is back.
            if outage {
                stage.undo.reverse();
            }
            draft.push_stage(stage)?;
            members::predict_links_restored(&mut draft.predicted, &to);
        } else if update.needs_restart() {
            members::restart(draft, &host, update)?;
        }
    }
    Ok(())
}

pub fn finish(draft: &mut Draft) -> Result<(), Refusal> {
    let recorded = draft.predicted.our_machines().filter(|(_, machine)| machine.etcd.adoption.is_some());
    draft.push_together(recorded.map(|(host, _)| AdoptionStep::Finish { host: host.clone() }).collect::<Vec<_>>())
}
