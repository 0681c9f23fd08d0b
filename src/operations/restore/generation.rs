//! Decides which generation a restore builds: a new one, or the one that an interrupted restore began.

use std::collections::BTreeMap;

use super::{Restore, RestoreRefusal, RestoreSource};
use crate::{
    ca,
    etcd::{ClusterGeneration, InitialMember, Restoring, Version},
    host::HostName,
    members::{self, MemberRefusal, wanted},
    observe::{Machine, Observed, majority},
    plan::{Draft, Refusal},
    report::list,
};

/// The revision jumps by this much. etcd's documentation gives the figure, for a week of 1,500 writes a second.
const REVISION_BUMP: u64 = 1_000_000_000;

pub type InitialMembers = BTreeMap<HostName, InitialMember>;

/// Returns the restore, and those of its initial members that it can go on with.
pub fn begin_or_resume(
    draft: &mut Draft,
    restore: &Restore,
    token: &str,
) -> Result<(Restoring, InitialMembers), Refusal> {
    let earlier = draft.predicted.restoring().cloned();
    if earlier.is_none() {
        members::require_listed_cluster(draft, &restore.lost)?;
        require_newest_survivor(&draft.predicted, restore)?;
    }
    if earlier.is_none() && !restore.again {
        require_no_needless_loss(&draft.predicted, restore)?;
    }
    let mut unnamed = unreachable_members(&draft.predicted);
    unnamed.retain(|host| !restore.lost.contains(host));
    if !unnamed.is_empty() {
        return Err(RestoreRefusal::Unreachable(unnamed).into());
    }
    let members = choose_initial_members(draft, &restore.lost)?;
    if let Some(earlier) = &earlier {
        match resume(draft, earlier, restore, &members) {
            Ok(present) => return Ok((Restoring { arguments: restore.arguments(), ..earlier.clone() }, present)),
            Err(why) if !restore.again => return Err(RestoreRefusal::Differs(earlier, why).into()),
            Err(_) => {}
        }
    }
    let number = draft.predicted.last_generation().saturating_add(1);
    let restoring = Restoring {
        generation: ClusterGeneration { number, token: token.into(), restored_from: Some(restore.provenance()) },
        arguments: restore.arguments(),
        version: draft.version,
        data_dir: draft.cluster.etcd.data_dir.clone(),
        initial_members: members.clone(),
        bump: can_bump_revision(draft.version).then(|| revision_bump(&draft.predicted, number)),
        committed: earlier.is_some_and(|earlier| earlier.committed),
    };
    Ok((restoring, members))
}

/// Refuses a restore that would only discard writes: from the same snapshot again, or from a member of a quorum.
fn require_no_needless_loss(cluster: &Observed, restore: &Restore) -> Result<(), Refusal> {
    let came_from = cluster.generation.as_ref().and_then(|generation| generation.restored_from.as_ref());
    let has_data = cluster.our_machines().any(|(_, machine)| machine.etcd.has_data);
    match restore.source {
        RestoreSource::File(_) if has_data && came_from == Some(&restore.provenance()) => {
            Err(RestoreRefusal::AlreadyRestored.into())
        }
        RestoreSource::Member(_) if cluster.has_quorum() => Err(RestoreRefusal::HasQuorum.into()),
        RestoreSource::File(_) | RestoreSource::Member(_) => Ok(()),
    }
}

fn require_newest_survivor(cluster: &Observed, restore: &Restore) -> Result<(), Refusal> {
    let RestoreSource::Member(host) = &restore.source else { return Ok(()) };
    let (own, survivors) = (cluster.installation(host).and_then(|etcd| etcd.log_position), cluster.survivors());
    match own.zip(survivors.first().and_then(|newest| Some((&newest.member.host, newest.position?)))) {
        Some((own, newest)) if own < newest.1 && !restore.allow_stale => {
            Err(RestoreRefusal::Stale { chosen: (host, own), newest }.into())
        }
        Some(_) | None => Ok(()),
    }
}

/// Returns the members that have run, and whose etcd cannot be stopped because their hosts do not answer.
pub fn unreachable_members(cluster: &Observed) -> Vec<HostName> {
    let unreachable = cluster.members.iter().filter(|member| member.started && !member.host_reachable);
    unreachable.map(|member| member.host.clone()).collect()
}

/// Chooses the inventory's etcd hosts, apart from those that are lost or were removed.
fn choose_initial_members(draft: &mut Draft, lost: &[HostName]) -> Result<InitialMembers, Refusal> {
    let mut hosts = draft.cluster.etcd_host_names();
    hosts.retain(|host| {
        let is_lost =
            lost.contains(host) && draft.predicted.installation(host).is_none_or(|etcd| etcd.volume.is_unusable());
        !is_lost && draft.removed.iter().all(|gone| gone.host != *host)
    });
    if hosts.is_empty() {
        return Err(RestoreRefusal::NoHosts.into());
    }
    // Preflight must not stand in the way of a repair, so it checks only the hosts that had no etcd.
    let is_new = |machine: &Machine| machine.etcd.generation().is_none() && machine.etcd.staging.is_none();
    let new: Vec<HostName> =
        hosts.iter().filter(|host| draft.predicted.machine(host).is_none_or(is_new)).cloned().collect();
    members::require_fit(draft, &new)?;

    let mut chosen = InitialMembers::new();
    for host in hosts {
        let member = initial_member(draft, &host)?;
        if let Some((by, other)) =
            chosen.iter().find(|(_, other)| other.name == member.name || other.peer_url == member.peer_url)
        {
            return Err(MemberRefusal::Taken { host, by: by.clone(), peer_url: other.peer_url.clone() }.into());
        }
        chosen.insert(host, member);
    }
    Ok(chosen)
}

fn initial_member(draft: &Draft, host: &HostName) -> Result<InitialMember, Refusal> {
    let cluster = &draft.predicted;
    if let Some(why) = members::unfitness(cluster, host) {
        return Err(Refusal::Unfit { to_install: [host.clone()].into(), host: host.clone(), why });
    }
    if cluster
        .machine(host)
        .is_some_and(|machine| machine.etcd.generation().is_some() && !is_of_this_cluster(cluster, machine))
    {
        return Err(MemberRefusal::OtherCluster(host.clone()).into());
    }
    let settings = wanted::settings_of_fit_host(draft, host)?;
    Ok(InitialMember { peer_url: settings.peer_url(), name: settings.name })
}

/// Returns true if the host's etcd belongs to this cluster, in this generation or an earlier one.
pub fn is_of_this_cluster(cluster: &Observed, machine: &Machine) -> bool {
    cluster.is_ours(machine) || cluster.was_left_behind(machine) || !ca::is_under_other_ca(cluster, machine)
}

/// Returns true if any host has the files of the new generation. Every old member that answers has then been stopped.
pub fn has_switched(cluster: &Observed, restoring: &Restoring) -> bool {
    cluster.machines().any(|(_, machine)| machine.is_marked(&restoring.generation))
}

/// Returns the initial members with which the `earlier` restore can go on, or why it cannot.
fn resume(
    draft: &Draft,
    earlier: &Restoring,
    restore: &Restore,
    chosen: &InitialMembers,
) -> Result<InitialMembers, String> {
    let generation = &earlier.generation;
    if generation.restored_from != Some(restore.provenance()) {
        return Err("that restore uses another snapshot or survivor".into());
    }
    if earlier.data_dir != draft.cluster.etcd.data_dir {
        return Err(format!("that restore uses the data folder {}", earlier.data_dir));
    }
    if draft.cluster.etcd.version.is_some_and(|version| version != earlier.version) {
        return Err(format!("that restore uses etcd {}", earlier.version));
    }
    // After the switch a member may have voted, so it must not get its first data a second time.
    let switched = has_switched(&draft.predicted, earlier);
    let has_its_data =
        |machine: &Machine| machine.has_staged(generation) || machine.is_marked(generation) && machine.etcd.has_data;
    let (present, absent): (InitialMembers, InitialMembers) =
        earlier.initial_members.clone().into_iter().partition(|(host, member)| {
            chosen.get(host).is_some_and(|now| now.peer_url == member.peer_url)
                && (!switched || draft.predicted.machine(host).is_some_and(has_its_data))
        });
    // Once the new cluster may have taken writes, a majority goes on, and the others are replaced like any member.
    if absent.is_empty() || switched && present.len() >= majority(earlier.initial_members.len()) {
        return Ok(present);
    }
    Err(format!("that restore needs {}, with unchanged peer URLs and the data restored so far", list(absent.keys())))
}

/// Returns a jump past every revision that a client may have seen, even if the same snapshot was restored before.
fn revision_bump(cluster: &Observed, generation: u64) -> u64 {
    let revisions = cluster.members.iter().filter_map(|member| member.live()?.status.revision.try_into().ok());
    let seen: u64 = revisions.max().unwrap_or(0);
    seen.saturating_add(REVISION_BUMP).max(REVISION_BUMP.saturating_mul(generation - 1))
}

fn can_bump_revision(version: Version) -> bool {
    version >= Version::v3(5, 10) || (Version::v3(4, 27)..Version::v3(5, 0)).contains(&version)
}
