//! The stages of a restore: stage the data on every host, stop every old member, and only then start the new ones.

use std::{cell::OnceCell, collections::BTreeSet, rc::Rc};

use super::{
    Restore, RestoreRefusal, RestoreSource, RestoreStep,
    generation::{InitialMembers, has_switched, is_of_this_cluster},
    step::SharedSnapshot,
};
use crate::{
    etcd::Restoring,
    host::HostName,
    members::{self, MemberStep, TimerChange, Update, wanted},
    observe::Machine,
    plan::{Draft, Refusal, Stage},
    report::list,
};

/// Nothing is stopped yet, so a failure here leaves the old cluster as it was.
pub fn stage_data_everywhere(draft: &mut Draft, restore: &Restore, restoring: &Restoring) -> Result<(), Refusal> {
    let cluster = &draft.predicted;
    let staged_digest = |host: &HostName| cluster.machine(host)?.staging(&restoring.generation)?.ready.clone();
    let mut hosts: Vec<HostName> = restoring.initial_members.keys().cloned().collect();
    let has_our_data =
        |machine: &Machine| cluster.is_ours(machine) && (machine.etcd.has_data || machine.etcd.has_database);
    let snapshot = match &restore.source {
        RestoreSource::File(snapshot) => {
            hosts.retain(|host| staged_digest(host).as_ref() != Some(&snapshot.digest));
            let save_first = cluster.has_quorum().then(|| MemberStep::SaveSnapshot { label: "before-restore".into() });
            draft.push_together(save_first)?;
            Rc::new(OnceCell::from(snapshot.clone()))
        }
        // While the survivor still has its data, that data may be newer than what an earlier run has staged.
        RestoreSource::Member(host) if cluster.machine(host).is_some_and(has_our_data) => {
            salvage(draft, host, restore.again)?
        }
        RestoreSource::Member(host) => {
            let digests: BTreeSet<Option<String>> = hosts.iter().map(staged_digest).collect();
            let is_staged_everywhere = digests.len() == 1 && !digests.contains(&None);
            return if is_staged_everywhere { Ok(()) } else { Err(RestoreRefusal::NoSurvivor(host.clone()).into()) };
        }
    };
    let stage = |host| RestoreStep::StageData { host, restoring: restoring.clone().into(), snapshot: snapshot.clone() };
    let undo = restoring.initial_members.keys().filter(|_| !restoring.committed);
    let undo = undo.map(|host| RestoreStep::ClearWorkingFiles { host: host.clone() });
    draft.push_stage(Stage::new(hosts.into_iter().map(stage)).with_undo(undo))
}

/// Takes the data of the member on `host`, and returns where later steps will find it.
fn salvage(draft: &mut Draft, host: &HostName, again: bool) -> Result<SharedSnapshot, Refusal> {
    let cluster = &draft.predicted;
    if cluster.has_quorum() && !again {
        return Err(RestoreRefusal::HasQuorum.into());
    }
    let is_live = cluster.member_on(host).is_some_and(|member| member.live().is_some());
    let unranked = cluster.survivors().into_iter().filter(|survivor| survivor.position.is_none());
    let unranked: Vec<HostName> = unranked.map(|survivor| survivor.member.host.clone()).collect();
    if !unranked.is_empty() && !cluster.has_quorum() {
        draft.warn(format!(
            "the raft log on {} could not be read, so {host} may not be the newest survivor",
            list(unranked)
        ));
    }
    draft.warn(match is_live {
        true => format!("any write that the other members accepted and {host} did not receive will be lost"),
        false => {
            format!("etcd on {host} does not answer, so a copy of its database is used: its last writes may be lost")
        }
    });
    let snapshot = SharedSnapshot::default();
    draft.push(RestoreStep::Salvage { host: host.clone(), is_live, snapshot: snapshot.clone() })?;
    Ok(snapshot)
}

/// Records on every host that the restore can no longer be called off.
pub fn commit(draft: &mut Draft, restoring: &Restoring) -> Result<(), Refusal> {
    let committed = Box::new(Restoring { committed: true, ..restoring.clone() });
    let commit = |host: &HostName| RestoreStep::Commit { host: host.clone(), restoring: committed.clone() };
    draft.push_together(restoring.initial_members.keys().map(commit))
}

/// Stops every old member, including those that were named as lost and have come back since.
pub fn stop_old_members(draft: &mut Draft, restore: &Restore, restoring: &Restoring) -> Result<(), Refusal> {
    let cluster = &draft.predicted;
    // The state folder may know the host of a new member under another name and address.
    let is_alias = |machine: &Machine| {
        let mut new = restoring.initial_members.keys().filter_map(|host| cluster.installation(host));
        machine.etcd.peer_url().is_some_and(|url| new.any(|etcd| etcd.peer_url().as_ref() == Some(&url)))
    };
    let stop = |(host, machine): (&HostName, &Machine)| {
        let (etcd, host) = (&machine.etcd, host.clone());
        if !etcd.needs_retiring() || !is_of_this_cluster(cluster, machine) || machine.is_marked(&restoring.generation) {
            None
        } else if restoring.initial_members.contains_key(&host) {
            let could_run =
                etcd.data_bytes.is_some() || etcd.unit.is_running() || etcd.unit.enabled || etcd.may_start_empty;
            could_run.then_some(RestoreStep::StopOld { host })
        } else {
            (!is_alias(machine)).then_some(RestoreStep::RetireOld { is_lost: restore.lost.contains(&host), host })
        }
    };
    draft.push_together(cluster.machines().filter_map(stop).collect::<Vec<_>>())
}

pub fn start_new_members(draft: &mut Draft, restoring: &Restoring, members: &InitialMembers) -> Result<(), Refusal> {
    let switched = has_switched(&draft.predicted, restoring);
    predict_new_generation(draft, restoring, members)?;
    let (mut writes, mut activations, mut starts) = (Vec::new(), Vec::new(), Vec::new());
    for host in members.keys().filter(|host| !draft.predicted.is_serving(host)) {
        // The config is sealed from the start, because the restored data holds the membership.
        let update = wanted::update(draft, host)?;
        let Some(machine) = draft.predicted.machine(host) else { continue };
        // The old timer would push the old generation's snapshots out with those of the new one.
        let update = Update { timer: machine.etcd.backups.installed.then_some(TimerChange::Remove), ..update };
        let start = |update| MemberStep::Start {
            host: host.clone(),
            update: Update { enable: true, ..update },
            without_data: false,
        };
        if !switched || machine.has_staged(&restoring.generation) {
            activations.push(RestoreStep::ActivateRestoredData { host: host.clone() });
        }
        if !machine.etcd.unit.is_running() {
            writes.extend(MemberStep::write(host, update));
            starts.push(start(Update::default()));
        } else if update.needs_restart() {
            starts.push(start(update));
        } else {
            writes.extend(MemberStep::write(host, update));
        }
    }
    draft.push_together(writes)?;
    draft.push_together(activations)?;
    draft.push_together(starts)?;
    draft.push(MemberStep::AwaitMembers(members.values().map(|member| member.peer_url.clone()).collect()))
}

fn predict_new_generation(draft: &mut Draft, restoring: &Restoring, members: &InitialMembers) -> Result<(), Refusal> {
    if draft.predicted.generation.as_ref() != Some(&restoring.generation) {
        draft.predicted.generation = Some(restoring.generation.clone());
        draft.predicted.members.clear();
    }
    for (host, member) in members {
        if draft.predicted.member_on(host).is_none() {
            let client_url = wanted::settings_of_fit_host(draft, host)?.client_url();
            members::predict_member(&mut draft.predicted, host, &member.name, member.peer_url.clone(), client_url);
        }
    }
    // A member that counts as started keeps its name, which the inventory need not repeat.
    draft.predicted.members.iter_mut().for_each(|member| member.started = true);
    Ok(())
}

pub fn clear_working_files(draft: &mut Draft) -> Result<(), Refusal> {
    draft.push_together(steps_to_clear_working_files(draft))
}

pub fn steps_to_clear_working_files(draft: &Draft) -> Vec<RestoreStep> {
    let staged = draft.predicted.machines().filter(|(_, machine)| machine.etcd.staging.is_some());
    staged.map(|(host, _)| RestoreStep::ClearWorkingFiles { host: host.clone() }).collect()
}
