//! Counts the voters that would stay up and connected.

use super::GateRefusal;
use crate::observe::{Member, Observed, majority};

/// Requires that a majority of `voters` stays up and connected while the `stopping` ones are away.
pub fn require_majority(voters: &[&Member], stopping: &[&Member]) -> Result<(), GateRefusal> {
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

/// Returns the largest group of `members` that are up, not `stopping`, and all linked in both directions.
pub fn connected<'a>(members: &[&'a Member], stopping: &[&Member]) -> Vec<&'a Member> {
    let up: Vec<&Member> =
        members.iter().copied().filter(|member| member.is_up() && !is_among(member, stopping)).collect();
    largest_linked_group(&up)
}

/// Returns true if a majority of the voters has data, and certificates with which to make new connections.
pub fn could_reconnect(observed: &Observed) -> bool {
    let is_able = |voter: &&Member| match observed.machine_of(voter) {
        Some(machine) => machine.etcd.has_data && !machine.has_certificate_flaw(),
        None => voter.live().is_some(),
    };
    observed.voters().filter(is_able).count() >= majority(observed.voters().count())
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
