//! Adds members. Each joins as a learner, which can fail in any way without costing the quorum.

use super::{require_unique, wanted};
use crate::{
    clients,
    etcd::{Settings, User, Version},
    host::HostName,
    members::{MemberRefusal, MemberStep, Update, predict},
    observe::{Installation, Member, MemberState, majority},
    plan::{Draft, Refusal, Stage},
};

/// Returns the inventory's etcd hosts that are not voters yet. Hosts that were removed stay out.
pub fn missing_voters(draft: &Draft) -> Vec<HostName> {
    let was_removed = |host: &HostName| {
        let peer_url = wanted::settings(draft, host).map(|settings| settings.peer_url());
        draft.removed.iter().any(|gone| gone.host == *host || Some(&gone.peer_url) == peer_url.as_ref())
    };
    let is_missing =
        |host: &HostName| draft.predicted.member_on(host).map_or_else(|| !was_removed(host), |member| member.learner);
    learner_first(draft, draft.cluster.etcd_host_names().into_iter().filter(is_missing).collect())
}

/// Returns those of the `named` hosts that are not voters yet, each once.
pub fn not_yet_voters(draft: &mut Draft, named: &[HostName]) -> Result<Vec<HostName>, Refusal> {
    let mut new = Vec::new();
    for host in named {
        match draft.predicted.member_on(host).filter(|member| !member.learner) {
            Some(voter) if draft.predicted.has_lost_data(voter) => {
                return Err(MemberRefusal::LostData(host.clone()).into());
            }
            Some(_) => draft.warn(format!("{host} is a member already")),
            None if new.contains(host) => {}
            None => new.push(host.clone()),
        }
    }
    Ok(learner_first(draft, new))
}

/// etcd takes one learner at a time, so a learner that exists must be promoted before any other host joins.
fn learner_first(draft: &Draft, mut hosts: Vec<HostName>) -> Vec<HostName> {
    hosts.sort_by_key(|host| draft.predicted.member_on(host).is_none());
    hosts
}

pub fn join_one_at_a_time(draft: &mut Draft, hosts: &[HostName]) -> Result<(), Refusal> {
    hosts.iter().try_for_each(|host| join(draft, host))
}

/// Makes `host` a voter. A learner that an earlier run has left there goes on from where it is, if it can.
pub fn join(draft: &mut Draft, host: &HostName) -> Result<(), Refusal> {
    let settings = wanted::settings_of_fit_host(draft, host)?;
    require_room_for(draft, host)?;
    require_unique(draft, host, &settings)?;
    clear_earlier_attempt(draft, host, &settings)?;

    let (host, peer_url) = (host.clone(), settings.peer_url());
    let undo = [
        MemberStep::RemoveLearner { host: host.clone(), peer_url: peer_url.clone() },
        MemberStep::Retire { host: host.clone() },
    ];
    let undoable = |step: Option<MemberStep>| Stage::new(step).with_undo(undo.clone());
    let is_new = draft.predicted.member_on(&host).is_none();
    let mut update = wanted::update(draft, &host)?;
    if is_new {
        draft.push_together(MemberStep::write(&host, std::mem::take(&mut update)))?;
    }
    if draft.predicted.is_auth_enabled() {
        clients::grant(draft, [User::etcdctl(&host)])?;
    }
    draft.push_stage(undoable(
        is_new.then(|| MemberStep::AddLearner { host: host.clone(), peer_url: peer_url.clone() }),
    ))?;
    let start = draft.predicted.installation(&host).and_then(|etcd| start_learner(&host, etcd, update));
    draft.push_stage(undoable(start))?;
    // The promotion waits until the learner works, so the gate is asked about a learner that does.
    predict::predict_member_up(&mut draft.predicted, &peer_url);
    draft.push_stage(undoable(Some(MemberStep::Promote { host, peer_url })))
}

/// Removes a learner that cannot go on, and sets aside what an earlier membership has left on the host.
fn clear_earlier_attempt(draft: &mut Draft, host: &HostName, settings: &Settings) -> Result<(), Refusal> {
    let can_go_on = |learner: &Member| {
        let etcd = draft.predicted.machine_of(learner).map(|machine| &machine.etcd);
        let has_data = etcd.is_some_and(|etcd| etcd.has_data && etcd.data_dir == settings.data_dir);
        learner.peer_url == settings.peer_url()
            && (has_data || !learner.started)
            && !matches!(learner.state, MemberState::WrongIdentity(_))
    };
    if let Some(learner) = draft.predicted.member_on(host).filter(|learner| !can_go_on(learner)) {
        draft.push(MemberStep::RemoveLearner { host: host.clone(), peer_url: learner.peer_url.clone() })?;
    }
    let has_leftovers =
        |etcd: &Installation| etcd.data_bytes.is_some() || etcd.unit.is_running() || etcd.may_start_empty;
    if draft.predicted.member_on(host).is_none() && draft.predicted.installation(host).is_some_and(has_leftovers) {
        draft.push(MemberStep::Retire { host: host.clone() })?;
    }
    Ok(())
}

/// Returns no step for a learner that already runs, and runs steadily, with the right files.
fn start_learner(host: &HostName, etcd: &Installation, update: Update) -> Option<MemberStep> {
    let is_started = etcd.unit.is_running() && etcd.unit.restarts == 0 && update.is_empty();
    let update = Update { enable: true, ..update };
    (!is_started).then(|| MemberStep::Start { host: host.clone(), update, without_data: !etcd.has_data })
}

/// Checks etcd's own conditions for a new member, so that a refusal comes before anything has changed.
fn require_room_for(draft: &Draft, host: &HostName) -> Result<(), Refusal> {
    let cluster = &draft.predicted;
    if let Some(learner) = cluster.members.iter().find(|member| member.learner && member.host != *host) {
        return Err(MemberRefusal::LearnerInTheWay(learner.host.clone()).into());
    }
    let voters = cluster.voters().count();
    let down: Vec<HostName> =
        cluster.voters().filter(|voter| !voter.serves()).map(|voter| voter.host.clone()).collect();
    // Older patch releases accept a new member only while every voter is connected.
    let is_lenient =
        draft.version >= Version::v3(6, 11) || (Version::v3(5, 30)..Version::v3(6, 0)).contains(&draft.version);
    if down.is_empty() || is_lenient && voters - down.len() >= majority(voters + 1) {
        return Ok(());
    }
    Err(MemberRefusal::Degraded { down, new: host.clone() }.into())
}
