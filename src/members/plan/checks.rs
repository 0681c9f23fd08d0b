//! What must be true of the cluster, and of a new host, before anything is planned for them.

use super::wanted;
use crate::{
    ca,
    error::{Error, ErrorId},
    etcd::Settings,
    gate::GateRefusal,
    host::HostName,
    members::MemberRefusal,
    observe::{Machine, Member, Observed},
    plan::{Draft, Refusal, Unfitness},
};

/// Only hosts that answer can be locked. With half of the running voters or fewer, a second operator could lock the rest.
pub fn require_lock_majority(draft: &Draft) -> Result<(), Refusal> {
    let running = draft.predicted.voters().filter(|voter| voter.live().is_some());
    let (locked, unlocked): (Vec<_>, Vec<_>) = running.partition(|voter| voter.host_reachable);
    if unlocked.is_empty() || locked.len() > unlocked.len() {
        return Ok(());
    }
    Err(MemberRefusal::TooFewLocked(unlocked.iter().map(|voter| voter.host.clone()).collect()).into())
}

/// Requires a cluster whose creation was completed, under whichever CAs.
pub fn require_bootstrapped(draft: &Draft) -> Result<(), Refusal> {
    match draft.predicted.generation {
        None => Err(MemberRefusal::NoCluster.into()),
        Some(_) if draft.predicted.is_bootstrapped() => Ok(()),
        Some(_) => Err(MemberRefusal::CreationUnfinished.into()),
    }
}

/// Requires a cluster whose creation was completed, under our CAs. Hosts that are `leaving` may be under others.
pub fn require_cluster(draft: &Draft, leaving: &[HostName]) -> Result<(), Refusal> {
    ca::require_our_ca(draft, leaving)?;
    require_bootstrapped(draft)
}

/// Requires what `require_cluster` does, and a quorum.
pub fn require_working_cluster(draft: &Draft, leaving: &[HostName]) -> Result<(), Refusal> {
    require_cluster(draft, leaving)?;
    require_quorum(draft)
}

pub fn require_quorum(draft: &Draft) -> Result<(), Refusal> {
    if draft.predicted.has_quorum() { Ok(()) } else { Err(GateRefusal::NoQuorum.into()) }
}

/// Requires that there is no learner, and that every voter's host answers and has its data.
pub fn require_every_member_available(draft: &Draft) -> Result<(), Refusal> {
    if let Some(learner) = draft.predicted.learner() {
        return Err(MemberRefusal::LearnerInTheWay(learner.host.clone()).into());
    }
    let available = draft.predicted.voters_in_restart_order();
    let hosts = draft.predicted.voters().map(|voter| voter.host.clone());
    let missing: Vec<HostName> = hosts.filter(|host| !available.contains(host)).collect();
    if missing.is_empty() { Ok(()) } else { Err(MemberRefusal::Unavailable(missing).into()) }
}

/// Refuses a cluster in which every host answers and none has data.
pub fn require_some_data(draft: &Draft) -> Result<(), Refusal> {
    let cluster = &draft.predicted;
    let may_have_data = |member: &Member| !cluster.has_lost_data(member) && member.host_reachable || member.is_up();
    let all_answer = cluster.members.iter().all(|member| cluster.machine(&member.host).is_some());
    if all_answer && !cluster.members.iter().any(may_have_data) {
        Err(MemberRefusal::AllDataGone.into())
    } else {
        Ok(())
    }
}

pub fn require_no_lost_data(draft: &Draft) -> Result<(), Refusal> {
    let lost = draft.predicted.voters().find(|voter| draft.predicted.has_lost_data(voter));
    lost.map_or(Ok(()), |voter| Err(MemberRefusal::LostData(voter.host.clone()).into()))
}

/// Requires that the inventory gives every voter the peer URL that it has.
pub fn require_same_identities(draft: &Draft) -> Result<(), Refusal> {
    draft.predicted.voters_in_restart_order().iter().try_for_each(|host| require_same_identity(draft, host))
}

pub(super) fn require_same_identity(draft: &Draft, host: &HostName) -> Result<(), Refusal> {
    match draft.predicted.member_on(host).zip(wanted::settings(draft, host)) {
        Some((member, wanted)) if member.peer_url != wanted.peer_url() => {
            let (from, to) = (member.peer_url.to_string(), wanted.peer_url().to_string());
            let is_alone = draft.predicted.voters().count() == 1;
            let error = if is_alone {
                MemberRefusal::OnlyMemberMoved { host: host.clone(), from, to, is_up: member.is_up() }
            } else {
                MemberRefusal::Moved { host: host.clone(), from, to }
            };
            Err(error.into())
        }
        Some(_) | None => Ok(()),
    }
}

/// Requires that a creation that was interrupted goes on in the same data folder.
pub(super) fn require_same_data_dir(draft: &Draft, host: &HostName) -> Result<(), Refusal> {
    match draft.predicted.installation(host).filter(|etcd| etcd.has_data).zip(wanted::settings(draft, host)) {
        Some((etcd, wanted)) if etcd.data_dir != wanted.data_dir => {
            Err(MemberRefusal::CreatedElsewhere { host: host.clone(), data_dir: etcd.data_dir.clone() }.into())
        }
        Some(_) | None => Ok(()),
    }
}

/// Refuses to stop a working cluster of which the inventory lists no member, unless the operator has `named` them all.
/// Such an inventory is usually a copy for a drill, which shares the state folder by mistake.
pub fn require_listed_cluster(draft: &Draft, named: &[HostName]) -> Result<(), Refusal> {
    let hosts: Vec<HostName> = draft.predicted.members.iter().map(|member| member.host.clone()).collect();
    let is_meant = hosts.iter().any(|host| draft.cluster.etcd_host(host).is_some())
        || hosts.iter().all(|host| named.contains(host));
    if is_meant || !draft.predicted.has_quorum() { Ok(()) } else { Err(MemberRefusal::UnlistedCluster(hosts).into()) }
}

/// New hosts may join a cluster of which the inventory lists no member, but not unasked: they may be those of a drill.
pub fn ask_if_cluster_is_unlisted(draft: &mut Draft) {
    if let Err(refusal) = require_listed_cluster(draft, &[]) {
        draft.warn(Error::from(refusal).message);
        draft.ask_first();
    }
}

/// Requires that the inventory lists each of `hosts` with the role etcd.
pub fn require_listed(draft: &Draft, hosts: &[HostName]) -> Result<(), Refusal> {
    let unlisted = hosts.iter().find(|host| draft.cluster.etcd_host(host).is_none());
    unlisted.map_or(Ok(()), |host| Err(MemberRefusal::NotListed(host.clone()).into()))
}

/// Requires `hosts` to pass preflight, and refuses those that no flag can make fit for etcd.
pub fn require_fit(draft: &mut Draft, hosts: &[HostName]) -> Result<(), Refusal> {
    require_listed(draft, hosts)?;
    let cluster = &draft.predicted;
    if let Some((host, why)) = hosts.iter().find_map(|host| Some((host.clone(), unfitness(cluster, host)?))) {
        return Err(Refusal::Unfit { to_install: hosts.iter().cloned().collect(), host, why });
    }
    let is_taken = |machine: &Machine| machine.etcd.generation().is_some() && !cluster.is_ours(machine);
    if let Some(host) = hosts.iter().find(|host| cluster.machine(host).is_some_and(is_taken)) {
        return Err(MemberRefusal::OtherCluster(host.clone()).into());
    }
    draft.require_preflight(hosts.iter().cloned());
    Ok(())
}

/// Returns why etcd cannot be installed on the host, whatever preflight is told to ignore.
pub fn unfitness(cluster: &Observed, host: &HostName) -> Option<Unfitness> {
    let machine = match cluster.hosts.get(host) {
        Some(Ok(machine)) => machine,
        Some(Err(error)) => return Some(error.into()),
        None => return Some(Unfitness::new(ErrorId::Ssh, "it is not connected")),
    };
    if let Some(foreign) = &machine.etcd.foreign {
        Some(Unfitness::new(ErrorId::Existing, format!("it has an etcd that quorate did not install: {foreign}")))
    } else if machine.etcd.unit.masked {
        Some(Unfitness::new(ErrorId::Existing, "etcd.service is masked"))
    } else if let Some(why) = machine.etcd.volume.why_unusable(&machine.etcd.data_dir) {
        Some(Unfitness::new(ErrorId::Disk, why))
    } else if machine.facts.arch().is_none() {
        Some(Unfitness::new(ErrorId::Os, format!("there is no etcd for the processor {}", machine.facts.machine)))
    } else {
        machine.addressing.is_none().then(|| Unfitness::new(ErrorId::Address, "it has no address but loopback"))
    }
}

/// Requires that no other member has the name or the peer URL that `host` is to get.
pub(super) fn require_unique(draft: &Draft, host: &HostName, settings: &Settings) -> Result<(), Refusal> {
    let clashes = |other: &&Member| other.host != *host && has_name_or_peer_url(other, settings);
    draft.predicted.members.iter().find(clashes).map_or(Ok(()), |other| {
        Err(MemberRefusal::Taken { host: host.clone(), by: other.host.clone(), peer_url: other.peer_url.clone() }
            .into())
    })
}

pub fn has_name_or_peer_url(member: &Member, settings: &Settings) -> bool {
    member.name == settings.name || member.peer_url == settings.peer_url()
}

/// Makes the refusal for a `host` that the operator named and that is no member.
pub fn not_a_member(draft: &Draft, host: &HostName) -> Refusal {
    let members = draft.predicted.members.iter().map(|member| member.host.clone()).collect();
    MemberRefusal::NotAMember { host: host.clone(), members }.into()
}
