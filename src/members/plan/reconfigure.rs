//! Brings running voters in line with the inventory, and restarts them.

use super::{set_backup_timers, wanted};
use crate::{
    etcd::layout,
    gate::{self, Risk},
    host::HostName,
    members::{MemberRefusal, MemberStep, Update},
    observe::{Member, Observed},
    pki::{Request, TrustDomain},
    plan::{Draft, Refusal, Stage},
    report::list,
};

/// Changes one member at a time, so that a change that breaks one member never reaches the next.
pub fn reconfigure_one_at_a_time(draft: &mut Draft) -> Result<(), Refusal> {
    for host in draft.predicted.voters_in_restart_order() {
        let update = wanted::update(draft, &host)?;
        if update.needs_restart() {
            draft.require_preflight([host.clone()]);
            restart(draft, &host, update)?;
            // The timer knows the member's port, and a later member may end this run.
            set_backup_timers(draft, &[host])?;
        } else if !update.leaves.is_empty() {
            // A plain renewal only puts off an expiry, so the gate never refuses it. New names could lock the member out.
            let has_new_names = |(domain, request): &(TrustDomain, Request)| {
                let leaf = draft.predicted.installation(&host).and_then(|etcd| etcd.leaves.get(*domain).as_ref());
                leaf.is_none_or(|leaf| leaf.sans != request.sans)
            };
            let may_lock_out = can_spare_a_voter(&draft.predicted) && update.leaves.iter().any(has_new_names);
            let undo = MemberStep::RollBackReissue { host: host.clone() };
            draft.push_stage(Stage::new([MemberStep::Reissue { host, update, may_lock_out }]).with_undo([undo]))?;
        } else if update.programs.is_some() || update.fix_permissions {
            draft.push_together(MemberStep::write(&host, update))?;
        }
    }
    Ok(())
}

/// Restarts a voter with `update`. If the voter does not come back, it gets its old files again.
pub fn restart(draft: &mut Draft, host: &HostName, update: Update) -> Result<(), Refusal> {
    require_able_to_start(draft, host, &update)?;
    let outage = needs_outage(draft);
    let undo = match update.programs.and(draft.predicted.installation(host).and_then(|etcd| etcd.version)) {
        Some(to) => Some(MemberStep::RollBackUpgrade { host: host.clone(), to }),
        None => (!update.is_empty()).then(|| MemberStep::RollBack { host: host.clone(), outage }),
    };
    draft.push_stage(Stage::new([MemberStep::Restart { host: host.clone(), update, outage }]).with_undo(undo))
}

/// Refuses to stop a member that works, if its disk, its programs or its config would keep it from starting.
pub fn require_able_to_start(draft: &Draft, host: &HostName, update: &Update) -> Result<(), Refusal> {
    let Some(etcd) = draft.predicted.installation(host).filter(|_| draft.predicted.is_serving(host)) else {
        return Ok(());
    };
    let why = if let Some(why) = etcd.volume.why_unusable(&etcd.data_dir) {
        why
    } else if etcd.volume.space.is_some_and(|space| space.is_exhausted()) {
        format!("the disk of {} is full", etcd.data_dir)
    } else if !etcd.has_database {
        format!("{} is gone", layout::database(&etcd.data_dir))
    } else if etcd.version.is_none() && update.programs.is_none() {
        format!("etcd's programs in {} are missing or do not run", draft.predicted.bin_dir(host))
    } else if etcd.config.is_none() && update.config.is_none() {
        format!("{} is damaged", layout::CONFIG)
    } else {
        return Ok(());
    };
    Err(MemberRefusal::CouldNotStartAgain(host.clone(), why).into())
}

/// Returns true, and warns, if the cluster is too small to keep its quorum while a member restarts.
pub fn needs_outage(draft: &mut Draft) -> bool {
    let outage = !can_spare_a_voter(&draft.predicted);
    if outage {
        let voters = draft.predicted.voters().count();
        draft.warn(format!(
            "a cluster of {voters} has no quorum while a member restarts, so clients must wait until it is back"
        ));
    }
    outage
}

/// Stops those of `hosts` that do not answer, and of which the gate cannot tell whether they are in a quorum.
pub fn stop_silent(draft: &mut Draft, hosts: &[HostName]) -> Result<(), Refusal> {
    let cluster = &draft.predicted;
    let is_in_doubt = |host: &&HostName| {
        cluster.member_on(host).is_some_and(Member::is_silent)
            && gate::admit(cluster, &[Risk::StopsMember((*host).clone())]).is_err()
    };
    let silent: Vec<HostName> = hosts.iter().filter(is_in_doubt).cloned().collect();
    if !silent.is_empty() {
        draft.warn(format!(
            "etcd on {} does not answer, but may still serve other clients, which must then wait",
            list(&silent)
        ));
    }
    draft.push_together(silent.into_iter().map(|host| MemberStep::StopSilent { host }))
}

/// Starts `hosts` together and waits for them. Without a quorum, no member can come back alone.
pub fn start_together(draft: &mut Draft, hosts: &[HostName]) -> Result<(), Refusal> {
    let start =
        |host: &HostName| MemberStep::Start { host: host.clone(), update: Update::default(), without_data: false };
    draft.push_together(hosts.iter().map(start))?;
    let peers = hosts.iter().filter_map(|host| Some(draft.predicted.member_on(host)?.peer_url.clone()));
    draft.push(MemberStep::AwaitMembers(peers.collect()))
}

/// Returns false for a cluster of one or two voters, which has no majority without any one of them.
pub(super) fn can_spare_a_voter(cluster: &Observed) -> bool {
    cluster.voters().count() > 2
}
