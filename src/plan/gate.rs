//! The one quorum gate. The planner asks it about the cluster that it foresees, and `apply` asks it again about the
//! cluster as it is, right before each stage that could hurt.

use super::Step;
use crate::{
    host::HostName,
    observe::{Member, MemberState, Observed, majority},
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum GateRefusal {
    /// `up` of `voters` would stay up and connected. `down` are the others, those whose health is unknown included.
    WouldLoseQuorum {
        voters: usize,
        up: usize,
        down: Vec<HostName>,
    },
    NoQuorum,
    LastVoter,
    /// This member does not trust a CA that is to sign, or has a certificate from one that is to go.
    WouldLockOut {
        host: HostName,
    },
    /// The cluster is not as it was when the plan was approved.
    Outdated {
        host: HostName,
    },
}

impl Step {
    /// Whether the gate has a say in it.
    pub fn is_guarded(&self) -> bool {
        match self {
            Self::Start { empty, .. } => !empty,
            Self::Certs(step) => step.is_guarded(),
            Self::Reissue { guarded, .. } | Self::Defrag { guarded, .. } => *guarded,
            Self::PutBack { restart, .. } => *restart,
            Self::Restart { .. }
            | Self::Promote { .. }
            | Self::DropLearner { .. }
            | Self::Remove { .. }
            | Self::Retire { .. } => true,
            _ => false,
        }
    }

    /// The member that it takes out of service.
    pub fn stops<'a>(&self, observed: &'a Observed) -> Option<&'a Member> {
        match self {
            Self::Start { host, empty: false, .. }
            | Self::Restart { host, .. }
            | Self::Defrag { host, .. }
            | Self::PutBack { host, restart: true, .. } => observed.member_on(host),
            Self::Certs(step) => observed.member_on(step.host()?),
            Self::Remove { peer_url, .. } => observed.member_at(peer_url),
            _ => None,
        }
    }
}

/// Whether `steps` may run, all at once, on the cluster as `observed`.
pub fn admit(observed: &Observed, steps: &[Step]) -> Result<(), GateRefusal> {
    let mut at_risk = Vec::new();
    for step in steps.iter().filter(|step| step.is_guarded()) {
        match step {
            // No majority is left when one of two stops. The operator has been asked instead.
            Step::Restart { outage: true, .. } | Step::PutBack { outage: true, .. }
                if observed.voters().count() <= 2 => {}
            Step::Remove { host, id, peer_url } => {
                let matches = |member: &&Member| member.id == Some(*id) || member.peer_url == *peer_url;
                match confirmed(observed)?.iter().find(matches) {
                    Some(member) if member.id == Some(*id) && member.peer_url == *peer_url => {
                        may_remove(observed, member)?
                    }
                    Some(_) => return Err(GateRefusal::Outdated { host: host.clone() }),
                    None => {}
                }
            }
            Step::Promote { host, peer_url } => {
                let member = confirmed(observed)?.iter().find(|member| member.peer_url == *peer_url);
                let member = member.ok_or_else(|| GateRefusal::Outdated { host: host.clone() })?;
                let voters =
                    observed.members.iter().filter(|other| !other.learner || other.peer_url == member.peer_url);
                holds_quorum(&voters.collect::<Vec<_>>(), &[])?;
            }
            Step::DropLearner { host, peer_url } => {
                if confirmed(observed)?.iter().any(|member| member.peer_url == *peer_url && !member.learner) {
                    return Err(GateRefusal::Outdated { host: host.clone() });
                }
            }
            Step::Retire { host } => {
                if confirmed(observed)?.iter().any(|member| member.host == *host && member.host_reachable) {
                    return Err(GateRefusal::Outdated { host: host.clone() });
                }
            }
            Step::Certs(step) => at_risk.extend(step.admit(observed)?),
            _ => at_risk.extend(step.host().and_then(|host| observed.member_on(host))),
        }
    }
    may_stop(observed, &at_risk)
}

/// Who should take over when `leader` goes: the most advanced voter of the majority that stays.
pub fn successor<'a>(observed: &'a Observed, leaving: &[&Member]) -> Option<&'a Member> {
    let leader = observed.leader()?;
    let staying = connected(&observed.voters().collect::<Vec<_>>(), leaving);
    staying.into_iter().filter(|member| member.is_linked_with(leader)).max_by_key(|member| member.applied())
}

/// The member list, where a quorum vouches for it.
fn confirmed(observed: &Observed) -> Result<&[Member], GateRefusal> {
    if observed.has_quorum() { Ok(&observed.members) } else { Err(GateRefusal::NoQuorum) }
}

fn may_stop(observed: &Observed, members: &[&Member]) -> Result<(), GateRefusal> {
    let running: Vec<&Member> = members.iter().copied().filter(|member| !member.learner && !member.is_down()).collect();
    let stuck = |member: &&Member| matches!(member.state, MemberState::Starting);
    // The gate guards a quorum that exists, and that somebody has been told of.
    if running.is_empty() || !observed.is_bootstrapped() || !observed.has_quorum() && running.iter().all(stuck) {
        return Ok(());
    }
    holds_quorum(&observed.voters().collect::<Vec<_>>(), &running)
}

fn may_remove(observed: &Observed, member: &Member) -> Result<(), GateRefusal> {
    let staying: Vec<&Member> = observed.voters().filter(|voter| voter.peer_url != member.peer_url).collect();
    match staying.as_slice() {
        [] => Err(GateRefusal::LastVoter),
        _ if member.learner => Ok(()),
        staying => holds_quorum(staying, &[]),
    }
}

fn holds_quorum(voters: &[&Member], stopping: &[&Member]) -> Result<(), GateRefusal> {
    let up = connected(voters, stopping);
    if up.len() >= majority(voters.len()) {
        return Ok(());
    }
    let down = voters.iter().filter(|voter| !is_among(voter, &up) && !is_among(voter, stopping));
    Err(GateRefusal::WouldLoseQuorum {
        voters: voters.len(),
        up: up.len(),
        down: down.map(|voter| voter.host.clone()).collect(),
    })
}

/// The largest group of `members`, less `stopping`, that are up and all linked with each other in both directions.
fn connected<'a>(members: &[&'a Member], stopping: &[&Member]) -> Vec<&'a Member> {
    let up: Vec<&Member> =
        members.iter().copied().filter(|member| member.is_up() && !is_among(member, stopping)).collect();
    largest_linked_group(&up)
}

fn largest_linked_group<'a>(members: &[&'a Member]) -> Vec<&'a Member> {
    let Some((first, rest)) = members.split_first() else { return Vec::new() };
    let neighbours: Vec<&Member> = rest.iter().copied().filter(|other| first.is_linked_with(other)).collect();
    let mut with_first = largest_linked_group(&neighbours);
    with_first.push(first);
    if neighbours.len() == rest.len() {
        return with_first;
    }
    std::cmp::max_by_key(largest_linked_group(rest), with_first, Vec::len)
}

fn is_among(member: &Member, group: &[&Member]) -> bool {
    group.iter().any(|other| other.peer_url == member.peer_url)
}
