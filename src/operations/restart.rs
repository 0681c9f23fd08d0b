//! `quorate restart`.

use crate::{
    host::HostName,
    members::{self, MemberRefusal, Update},
    plan::{Draft, Refusal},
};

/// Restarts the `named` members, or all members if none is named.
pub fn plan(draft: &mut Draft, named: &[HostName]) -> Result<(), Refusal> {
    members::require_cluster(draft, &[])?;
    let mut hosts = draft.predicted.voters_in_restart_order();
    if let Some(host) = named.iter().find(|host| !hosts.contains(host)) {
        return Err(why_not_restartable(draft, host));
    }
    hosts.retain(|host| named.is_empty() || named.contains(host));
    if !draft.predicted.has_quorum() {
        members::stop_silent(draft, &hosts)?;
        return members::start_together(draft, &hosts);
    }
    hosts.iter().try_for_each(|host| members::restart(draft, host, Update::default()))
}

fn why_not_restartable(draft: &Draft, host: &HostName) -> Refusal {
    match draft.predicted.member_on(host) {
        Some(member) if draft.predicted.has_lost_data(member) => MemberRefusal::LostData(host.clone()).into(),
        Some(member) if member.learner => MemberRefusal::LearnerInTheWay(host.clone()).into(),
        Some(_) => MemberRefusal::Unavailable(vec![host.clone()]).into(),
        None => members::not_a_member(draft, host),
    }
}
