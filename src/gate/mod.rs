//! The one quorum gate: whether steps with these risks may run now.
//!
//! The planner asks the gate about the cluster that it predicts. Right before a risky stage runs, the gate is asked
//! again about the cluster as it is.
#![deny(clippy::wildcard_enum_match_arm)]

mod quorum;
mod refusal;
mod risk;

pub use quorum::could_reconnect;
use quorum::{connected, require_majority};
pub use refusal::GateRefusal;
pub use risk::{MembershipChange, Risk, TrustChange};

use crate::{
    host::{Activity, HostName},
    observe::{Installation, Member, MemberState, Observed, majority},
};

/// Decides whether steps with these risks may all run at once on the `observed` cluster.
pub fn admit(observed: &Observed, risks: &[Risk]) -> Result<(), GateRefusal> {
    let mut to_spare = Vec::new();
    for risk in risks {
        match risk {
            Risk::None | Risk::AcceptedOutage => {}
            Risk::Downgrades { to, .. } if observed.cluster_minor() > Some(to.minor) => {
                return Err(GateRefusal::ClusterIsNewer(*to));
            }
            // No majority is left when one of two voters stops, so the operator has been asked instead.
            Risk::PausesSmallCluster(_) | Risk::Downgrades { .. } if observed.voters().count() <= 2 => {}
            Risk::StopsSilentMember(host)
                if !observed.has_quorum() && observed.member_on(host).is_some_and(Member::is_silent) => {}
            Risk::StopsMember(host)
            | Risk::StopsSilentMember(host)
            | Risk::MayLockOut(host)
            | Risk::PausesSmallCluster(host)
            | Risk::Downgrades { host, .. } => to_spare.extend(observed.member_on(host)),
            Risk::ChangesMembership(change) => admit_membership_change(observed, change)?,
            Risk::ChangesTrust(change) => to_spare.extend(admit_trust_change(observed, change)?),
        }
    }
    admit_stopping(observed, &to_spare)
}

/// Chooses the next leader when `leaving` members go: the most advanced voter of the majority that stays.
pub fn successor<'a>(observed: &'a Observed, leaving: &[&Member]) -> Option<&'a Member> {
    let leader = observed.leader()?;
    let staying = connected(&observed.voters().collect::<Vec<_>>(), leaving);
    staying.into_iter().filter(|member| member.is_linked_with(leader)).max_by_key(|member| member.applied())
}

fn admit_stopping(observed: &Observed, members: &[&Member]) -> Result<(), GateRefusal> {
    let running: Vec<&Member> = members.iter().copied().filter(|member| !member.learner && !member.is_down()).collect();
    let has_nothing_to_guard = !observed.has_quorum() && running.iter().all(|member| is_stuck(observed, member));
    if running.is_empty() || !observed.is_bootstrapped() || has_nothing_to_guard {
        return Ok(());
    }
    require_majority(&observed.voters().collect::<Vec<_>>(), &running)
}

/// Returns true if the member is proven to be part of no quorum. Silence alone is no proof, because members that do not
/// answer us may still answer each other.
fn is_stuck(observed: &Observed, member: &Member) -> bool {
    let may_be_in_a_quorum = |voter: &&Member| match &voter.state {
        MemberState::Responding(live) => live.status.leader.is_some(),
        MemberState::Unknown(_) => !observed.machine_of(voter).is_some_and(|machine| machine.etcd.is_suspended),
        MemberState::WrongIdentity(_) | MemberState::Unobserved => true,
        MemberState::Starting | MemberState::Down => false,
    };
    let is_quorum_possible =
        observed.voters().filter(may_be_in_a_quorum).count() >= majority(observed.voters().count());
    let is_hung =
        matches!(member.state, MemberState::Unknown(_)) && !(is_quorum_possible && may_be_in_a_quorum(&member));
    is_hung || matches!(member.state, MemberState::Starting)
}

fn admit_membership_change(observed: &Observed, change: &MembershipChange) -> Result<(), GateRefusal> {
    // Without a quorum, the member list is only what the hosts remember.
    if !observed.has_quorum() {
        return Err(GateRefusal::NoQuorum);
    }
    let outdated = |host: &HostName| Err(GateRefusal::Outdated { host: host.clone() });
    let mut members = observed.members.iter();
    match change {
        MembershipChange::Promote { host, peer_url } => {
            if observed.member_at(peer_url).is_none() {
                return outdated(host);
            }
            let voters: Vec<&Member> =
                members.filter(|member| !member.learner || member.peer_url == *peer_url).collect();
            require_majority(&voters, &[])
        }
        MembershipChange::RemoveLearner { host, peer_url } => {
            if members.any(|member| member.peer_url == *peer_url && !member.learner) { outdated(host) } else { Ok(()) }
        }
        MembershipChange::Remove { host, id, peer_url } => {
            match members.find(|member| member.id == Some(*id) || member.peer_url == *peer_url) {
                Some(member) if member.id == Some(*id) && member.peer_url == *peer_url => {
                    admit_removal(observed, member)
                }
                Some(_) => outdated(host),
                None => Ok(()),
            }
        }
        MembershipChange::Retire { host } => {
            // Whatever the host is called, a process that has joined with a voter's data is that voter.
            let machine = observed.machine(host).filter(|machine| machine.etcd.unit.activity == Activity::Ready);
            let acts_as_member = machine.and_then(|machine| observed.owner_of_data(machine));
            if members.any(|member| member.host == *host && member.host_reachable)
                || acts_as_member.is_some_and(|member| !member.host_reachable)
            {
                outdated(host)
            } else {
                Ok(())
            }
        }
    }
}

fn admit_removal(observed: &Observed, member: &Member) -> Result<(), GateRefusal> {
    let staying: Vec<&Member> = observed.voters().filter(|voter| voter.peer_url != member.peer_url).collect();
    if staying.is_empty() {
        return Err(GateRefusal::LastVoter);
    }
    if member.learner { Ok(()) } else { require_majority(&staying, &[]) }
}

/// Returns the member that the quorum must be able to spare, if the change stops one.
fn admit_trust_change<'a>(observed: &'a Observed, change: &TrustChange) -> Result<Option<&'a Member>, GateRefusal> {
    let keys = &observed.keys;
    let find = |is_locked_out: &dyn Fn(&Member, &Installation) -> bool| {
        let mut members = observed.members.iter();
        members.find(|member| observed.machine_of(member).is_some_and(|machine| is_locked_out(member, &machine.etcd)))
    };
    let locked_out = match change {
        TrustChange::SwitchCa(domain) => find(&|member, etcd| {
            let next = keys.next.get(*domain).as_ref();
            !member.is_down() && !next.is_some_and(|next| etcd.trusted.get(*domain).contains(next))
        }),
        TrustChange::DropOldCa(domain) => find(&|_, etcd| {
            etcd.has_data && etcd.leaves.get(*domain).as_ref().is_some_and(|leaf| keys.is_outdated(*domain, leaf))
        }),
        // A quorum that could not reconnect lasts only as long as its open connections, so the gate does not guard it.
        // The operator has been asked instead.
        TrustChange::StopStranded(host) => return Ok(observed.member_on(host).filter(|_| could_reconnect(observed))),
    };
    locked_out.map_or(Ok(None), |member| Err(GateRefusal::WouldLockOut { host: member.host.clone() }))
}
