//! Removes members, and retires their hosts.

use super::{not_a_member, wanted};
use crate::{
    etcd::Removed,
    host::HostName,
    members::{MemberStep, Update},
    observe::Member,
    plan::{Action, Draft, Refusal, Stage},
};

/// Returns the host that the operator means by `name`, which may also be a member's name or id in etcd.
pub fn host_called(draft: &Draft, name: &HostName) -> HostName {
    if draft.predicted.member_on(name).is_some() || draft.cluster.host(name).is_some() {
        return name.clone();
    }
    let is_called =
        |member: &&Member| member.name == name.as_str() || member.id.is_some_and(|id| id.to_string() == name.as_str());
    draft.predicted.members.iter().find(is_called).map_or(name, |member| &member.host).clone()
}

/// Requires that each of `hosts` is a member, was one, or still has files of this cluster.
pub fn require_present_or_former(draft: &Draft, hosts: &[HostName]) -> Result<(), Refusal> {
    let cluster = &draft.predicted;
    let is_known = |host: &HostName| {
        cluster.member_on(host).is_some()
            || draft.removed.iter().any(|gone| gone.host == *host || gone.id.to_string() == host.as_str())
            || cluster.machine(host).is_some_and(|machine| cluster.is_ours(machine))
    };
    hosts.iter().find(|host| !is_known(host)).map_or(Ok(()), |host| Err(not_a_member(draft, host)))
}

/// Removes the members that are down first, which leaves the gate the most room for the others.
pub fn leave_one_at_a_time(draft: &mut Draft, hosts: &[HostName]) -> Result<(), Refusal> {
    let mut hosts = hosts.to_vec();
    hosts.sort_by_key(|host| draft.predicted.is_serving(host));
    hosts.iter().try_for_each(|host| leave(draft, host))
}

/// Removes the member on `host`, if there still is one, and retires the host.
pub fn leave(draft: &mut Draft, host: &HostName) -> Result<(), Refusal> {
    let member = draft.predicted.member_on(host).cloned();
    member.iter().try_for_each(|member| remove(draft, member))?;
    match draft.predicted.machine(host) {
        Some(machine) if machine.etcd.generation().is_some() && !draft.predicted.is_ours(machine) => {}
        Some(machine) if machine.etcd.needs_retiring() => {
            let advice = "the host keeps its data and private keys: run `quorate reset HOST` once its disk works again";
            let advice_if_optional = machine.etcd.volume.read_only.then_some(advice);
            draft.push_stage(Stage { advice_if_optional, ..Stage::new([MemberStep::Retire { host: host.clone() }]) })?;
        }
        None if member.is_some_and(|member| member.started) => draft.warn(format!(
            "{host} does not answer, so its data and private keys stay there; if it comes back, run `quorate member remove {host}` again"
        )),
        Some(_) | None => {}
    }
    Ok(())
}

fn remove(draft: &mut Draft, member: &Member) -> Result<(), Refusal> {
    let Some(id) = member.id else { return Ok(()) };
    draft.ask_first();
    let has_snapshot = draft.plan.steps_of().any(|step| matches!(step, MemberStep::SaveSnapshot { .. }));
    if !member.learner && !has_snapshot {
        draft.push(MemberStep::SaveSnapshot { label: format!("before-removing-{}", member.host) })?;
    }
    // The markers are written before the removal. After a kill right behind it, `up` would otherwise add the host again.
    mark_removed(draft, member);
    let write_marker =
        |host: &HostName| MemberStep::write(host, Update { marker: wanted::marker(draft, host), ..Update::default() });
    let markers: Vec<MemberStep> = draft.predicted.voters_in_restart_order().iter().filter_map(write_marker).collect();
    let may_fail = |host: &HostName| *host == member.host || draft.predicted.may_be_unwritable(host);
    let (optional, needed): (Vec<_>, Vec<_>) = markers.into_iter().partition(|step| step.host().is_some_and(may_fail));
    draft.push_together(needed)?;
    // A full or dead disk is a reason to remove a member, and must not prevent the removal.
    draft
        .push_stage(Stage { advice_if_optional: Some("the member is removed all the same"), ..Stage::new(optional) })?;
    draft.push(MemberStep::Remove { host: member.host.clone(), id, peer_url: member.peer_url.clone() })
}

/// Lists `member` as removed in every marker that is written from here on.
pub fn mark_removed(draft: &mut Draft, member: &Member) {
    draft.removed.retain(|gone| gone.host != member.host);
    draft.removed.extend(member.id.map(|id| Removed {
        host: member.host.clone(),
        id,
        peer_url: member.peer_url.clone(),
    }));
}
