//! Problems of the cluster as a whole: its existence, quorum, leader and alarms.

use std::collections::BTreeSet;

use super::{Claim, Problem, ProblemId, Severity, advice};
use crate::{
    etcd::AlarmKind,
    host::HostName,
    inventory::{Cluster, Role},
    observe::{Machine, Member, MemberState, Observed, Survivor, majority},
    report::{count, list},
};

pub fn problems(cluster: &Cluster, observed: &Observed) -> Vec<Problem> {
    if observed.members.is_empty() {
        return absent(cluster, observed);
    }
    let mut problems = Vec::from_iter((!observed.has_quorum()).then(|| no_quorum(observed)));
    problems.extend(different_leaders(observed));
    let alarms: BTreeSet<_> =
        observed.members.iter().filter_map(Member::live).flat_map(|live| &live.status.alarms).collect();
    for alarm in alarms {
        let host = observed.members.iter().find(|member| member.id == alarm.member).map(|member| &member.host);
        let (message, help) = match (&alarm.kind, host) {
            (AlarmKind::NoSpace, _) => (
                "alarm NOSPACE: the database has reached its quota, and the cluster takes no writes".into(),
                "delete keys or raise quota-backend-bytes in etcd.config, then run `quorate defrag`".into(),
            ),
            (kind, Some(host)) => (
                format!("alarm {kind}: this member's data differs from that of the others"),
                format!("run `quorate member replace {host}`"),
            ),
            (kind, None) => (format!("alarm {kind}"), "if no member can be trusted, run `quorate restore FILE`".into()),
        };
        let evidence =
            format!("etcd lists the alarm {} for {}", alarm.kind, host.map_or("a former member", HostName::as_str));
        problems
            .push(Claim::new(Severity::Fatal, ProblemId::Alarm, host, message, help as String).with_evidence(evidence));
    }
    problems
}

fn different_leaders(observed: &Observed) -> Option<Problem> {
    let up = || observed.members.iter().filter(|member| member.is_up());
    let leaders: BTreeSet<_> = up().filter_map(|member| member.live()?.status.leader).collect();
    let views = up().filter_map(|member| {
        let status = &member.live()?.status;
        Some(format!("{} follows {} in term {}", member.host, status.leader?, status.term))
    });
    (leaders.len() > 1).then(|| {
        let message = format!("the members follow different leaders: {}", list(leaders));
        let help = "an election is under way: run `quorate status` again";
        Claim::new(Severity::Transient, ProblemId::Leader, None, message, help).with_evidence(list(views))
    })
}

fn absent(cluster: &Cluster, observed: &Observed) -> Vec<Problem> {
    let unreachable = cluster.hosts_with(Role::Etcd).filter_map(|host| {
        let error = observed.hosts.get(&host.name)?.as_ref().err()?;
        let evidence = "whether this host has an etcd is unknown";
        Some(super::member::unreachable_host(Severity::Fatal, &host.name, error).with_evidence(evidence))
    });
    let mut problems: Vec<Problem> = unreachable.collect();
    let message = "no host that answers has an etcd that quorate installed";
    let evidence =
        format!("{} answered, and the state folder lists no members", count(observed.machines().count(), "host"));
    let foreign = list(observed.machines().filter(|(_, it)| it.etcd.runs_foreign_etcd()).map(|(host, _)| host));
    let claim = |help| Claim::new(Severity::Fatal, ProblemId::NoCluster, None, message, help).with_evidence(evidence);
    problems.push(match foreign.is_empty() {
        true => claim("run `quorate up`"),
        false => claim(
            "see what taking over the etcd that runs would do with `quorate adopt --dry-run`, then run `quorate adopt`",
        )
        .with_evidence(format!("an etcd that another tool has installed runs on {foreign}")),
    });
    problems
}

fn no_quorum(observed: &Observed) -> Problem {
    let voters = observed.voters().count();
    let runs = |voter: &&Member| voter.host_reachable && !voter.is_down() || voter.live().is_some();
    let (running, needed) = (observed.voters().filter(runs).count(), majority(voters));
    let unobserved = observed.voters().filter(|voter| matches!(voter.state, MemberState::Unobserved)).count();
    if unobserved >= needed {
        return unknown_quorum(observed, unobserved);
    }
    let survivors = observed.survivors();
    let can_start =
        |survivor: &&Survivor| observed.machine_of(survivor.member).is_some_and(Machine::can_keep_its_peer_url);
    let is_curable = survivors.iter().filter(can_start).count() >= needed;
    let may_return = |voter: &&Member| !observed.has_lost_data(voter) && !observed.has_damaged_data(voter);
    let help = if is_curable {
        "fix the other problems that are listed, then run `quorate up`".into()
    } else if observed.voters().filter(may_return).count() >= needed {
        format!("bring the other members back; if that cannot be done, {}", advice::restore(observed))
    } else {
        format!("too few members have sound data for a quorum: {}", advice::recover_or_restore(observed))
    };
    let verb = |number: usize| if number == 1 { "is" } else { "are" };
    // No member can be replaced without a quorum, so the advice to restore must outweigh that of the members.
    let is_lost = observed.is_bootstrapped() && survivors.len() < needed;
    let (severity, message) = if running >= needed {
        let message = format!("no quorum: {running} of {voters} members run, but they have not agreed on a leader");
        (Severity::Transient, message)
    } else {
        let message =
            format!("no quorum: {running} of {voters} members {} up, {needed} {} needed", verb(running), verb(needed));
        (if is_lost { Severity::Fatal } else { Severity::Persistent }, message)
    };
    let positions =
        survivors.iter().filter_map(|s| Some(format!("{}'s raft log ends at {}", s.member.host, s.position?)));
    let states = list(observed.voters().map(|voter| format!("{} {}", voter.host, state_without_quorum(voter))));
    let problem = Claim::new(severity, ProblemId::NoQuorum, None, message, help).with_evidence(states);
    positions.fold(problem, Problem::with_evidence)
}

fn state_without_quorum(voter: &Member) -> &'static str {
    match voter.state {
        MemberState::Responding(_) => "serves no linearizable read",
        MemberState::WrongIdentity(_) => "has other ids than it should",
        MemberState::Starting => "is starting",
        MemberState::Down => "is down",
        MemberState::Unknown(_) => "does not answer",
        MemberState::Unobserved => "could not be asked",
    }
}

fn unknown_quorum(observed: &Observed, unobserved: usize) -> Problem {
    let message = format!(
        "whether there is a quorum is unknown, because {unobserved} of {} members could not be asked",
        observed.voters().count()
    );
    let mut help = "make SSH and sudo work on at least one member's host, then run `quorate status`".to_owned();
    if observed.voters().all(|voter| !observed.refusing.contains(&voter.host)) {
        help += &format!("; if the hosts are lost for good, {}", advice::restore(observed));
    }
    let errors = observed
        .hosts
        .iter()
        .filter_map(|(host, machine)| Some(format!("{host}: {}", machine.as_ref().err()?.message)));
    let claim = Claim::new(Severity::Fatal, ProblemId::UnknownQuorum, None, message, help);
    errors.fold(
        claim.with_evidence("etcd is asked through SSH, and no member's host could be read"),
        Problem::with_evidence,
    )
}
