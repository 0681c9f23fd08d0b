//! `quorate member add`, `remove`, `replace` and `move-leader`.

use std::slice;

use crate::{
    error::{Error, ErrorId},
    handoff::{self, Handoff},
    host::HostName,
    members::{self, MemberRefusal, MemberStep, wanted},
    observe::{Member, Observed},
    plan::{Draft, Refusal},
};

pub fn add(draft: &mut Draft, handoff: &mut Handoff, hosts: &[HostName]) -> Result<(), Refusal> {
    members::require_listed(draft, hosts)?;
    members::require_working_cluster(draft, &[])?;
    let new = members::not_yet_voters(draft, hosts)?;
    members::require_fit(draft, &new)?;
    members::check_config_change(draft)?;
    members::join_one_at_a_time(draft, &new)?;
    members::set_backup_timers(draft, hosts)?;
    publish_membership(draft, handoff)
}

pub fn remove(draft: &mut Draft, handoff: &mut Handoff, names: &[HostName]) -> Result<(), Refusal> {
    let hosts: Vec<HostName> = names.iter().map(|name| members::host_called(draft, name)).collect();
    members::require_working_cluster(draft, &hosts)?;
    members::require_present_or_former(draft, &hosts)?;
    handoff::update_before_leaving(draft, handoff, &hosts)?;
    members::leave_one_at_a_time(draft, &hosts)?;
    publish_membership(draft, handoff)
}

/// Replaces the member `old` with a new one on the host `with`, or on the same host.
pub fn replace(
    draft: &mut Draft,
    handoff: &mut Handoff,
    old: &HostName,
    with: Option<&HostName>,
) -> Result<(), Refusal> {
    let old = &members::host_called(draft, old);
    let new = with.unwrap_or(old);
    members::require_working_cluster(draft, slice::from_ref(old))?;
    members::require_present_or_former(draft, slice::from_ref(old))?;
    if !has_successor_joined(&draft.predicted, old, new) {
        require_free(&draft.predicted, old, new)?;
        members::require_fit(draft, slice::from_ref(new))?;
        members::check_config_change(draft)?;
        exchange(draft, handoff, old, new)?;
    } else if new != old {
        leave_for_good(draft, handoff, old)?;
    }
    members::set_backup_timers(draft, slice::from_ref(new))?;
    publish_membership(draft, handoff)
}

/// A leader that some voter cannot reach would soon cause an election, so the new one needs all of its links.
pub fn move_leader(draft: &mut Draft, name: &HostName) -> Result<(), Refusal> {
    members::require_working_cluster(draft, &[])?;
    let (cluster, host) = (&draft.predicted, members::host_called(draft, name));
    let member = cluster.member_on(&host).ok_or_else(|| members::not_a_member(draft, &host))?;
    if cluster.leader().is_some_and(|leader| leader.host == host) {
        return Ok(());
    }
    let cut_off = cluster.voters().find(|voter| voter.serves() && !voter.is_linked_with(member));
    let why = member.why_not_serving().or(cut_off.map(|voter| format!("its link with {} is down", voter.host)));
    if let Some(why) = why {
        let error = Error::refused(ErrorId::Degraded, format!("{host} cannot be the leader, because {why}"));
        return Err(Refusal::Unhealthy(error.into()));
    }
    draft.push(MemberStep::MoveLeader { host })
}

fn leave_for_good(draft: &mut Draft, handoff: &mut Handoff, host: &HostName) -> Result<(), Refusal> {
    handoff::update_before_leaving(draft, handoff, slice::from_ref(host))?;
    members::leave(draft, host)
}

fn publish_membership(draft: &mut Draft, handoff: &mut Handoff) -> Result<(), Refusal> {
    members::warn_of_even_size(draft);
    members::record_membership(draft)?;
    handoff::update_installed(draft, handoff)
}

/// Returns true if an earlier run of this replacement got as far as the promotion of the new member.
fn has_successor_joined(cluster: &Observed, old: &HostName, new: &HostName) -> bool {
    // A successor's marker lists the member that it replaces until the replacement is complete.
    let own_id = cluster.member_on(new).and_then(|member| member.id);
    let mut removed =
        cluster.installation(new).and_then(|etcd| etcd.marker.as_ref()).into_iter().flat_map(|marker| &marker.removed);
    cluster.is_serving(new)
        && (cluster.member_on(old).is_none() || removed.any(|gone| gone.host == *old && Some(gone.id) != own_id))
}

fn require_free(cluster: &Observed, old: &HostName, new: &HostName) -> Result<(), Refusal> {
    let is_voter = cluster.member_on(new).is_some_and(|member| !member.learner);
    if new != old && is_voter { Err(MemberRefusal::AlreadyAMember(new.clone()).into()) } else { Ok(()) }
}

/// Removes `old` and adds `new`, in the order that is safest for this cluster.
fn exchange(draft: &mut Draft, handoff: &mut Handoff, old: &HostName, new: &HostName) -> Result<(), Refusal> {
    let can_grow_first = |leaving: &Member| {
        let clashes =
            wanted::settings(draft, new).is_some_and(|settings| members::has_name_or_peer_url(leaving, &settings));
        new != old && !leaving.learner && !clashes && draft.predicted.voters().all(Member::serves)
    };
    match draft.predicted.member_on(old).cloned() {
        // A healthy cluster grows first, so that it is never weaker than it was.
        Some(leaving) if can_grow_first(&leaving) => {
            members::mark_removed(draft, &leaving);
            members::join(draft, new)?;
            leave_for_good(draft, handoff, old)
        }
        // An earlier run has already replaced the member with this learner.
        Some(learner) if new == old && learner.learner => members::join(draft, new),
        Some(_) | None => {
            members::leave(draft, old)?;
            members::join(draft, new)
        }
    }
}
