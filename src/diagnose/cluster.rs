//! Problems of the cluster as a whole: its existence, quorum, leader and alarms.

use std::collections::BTreeSet;

use super::{Problem, ProblemId, Severity};
use crate::{
    etcd::AlarmKind,
    inventory::{Cluster, Role},
    observe::{Member, Observed, majority},
    report::list,
};

pub fn problems(cluster: &Cluster, observed: &Observed) -> Vec<Problem> {
    if observed.members.is_empty() {
        return absent(cluster, observed);
    }
    let mut problems = Vec::from_iter((!observed.has_quorum()).then(|| no_quorum(observed)));
    let leaders: BTreeSet<_> =
        observed.members.iter().filter(|m| m.is_up()).filter_map(|m| m.live()?.status.leader).collect();
    if leaders.len() > 1 {
        let message = format!("the members follow different leaders: {}", list(leaders));
        problems.push(Problem::new(
            Severity::Transient,
            ProblemId::Leader,
            None,
            message,
            "an election is under way: run `quorate status` again",
        ));
    }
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
        problems.push(Problem::new(Severity::Fatal, ProblemId::Alarm, host, message, help as String));
    }
    problems
}

fn absent(cluster: &Cluster, observed: &Observed) -> Vec<Problem> {
    let unreachable = cluster.hosts_with(Role::Etcd).filter_map(|host| {
        let error = observed.hosts.get(&host.name)?.as_ref().err()?;
        Some(super::member::unreachable_host(Severity::Fatal, &host.name, error))
    });
    let mut problems: Vec<Problem> = unreachable.collect();
    let message = "no host that answers has an etcd that quorate installed";
    problems.push(Problem::new(Severity::Fatal, ProblemId::NoCluster, None, message, "run `quorate up`"));
    problems
}

fn no_quorum(observed: &Observed) -> Problem {
    let voters = observed.voters().count();
    let running = observed
        .voters()
        .filter(|voter| observed.machine_of(voter).is_some() && !voter.is_down() || voter.live().is_some());
    let (running, needed) = (running.count(), majority(voters));
    let has_data = |voter: &&Member| {
        observed.machine_of(voter).is_some_and(|machine| observed.is_ours(machine) && machine.etcd.has_data)
    };
    let survivors: Vec<&Member> = observed.voters().filter(has_data).collect();
    let written = |member: &Member| observed.machine_of(member).map(|machine| machine.etcd.last_written);
    let newest = survivors.iter().max_by_key(|member| (member.applied(), written(member)));
    let help = match newest {
        _ if survivors.len() >= needed => "fix the other problems that are listed, then run `quorate up`".into(),
        Some(newest) => format!(
            "bring the other members back; if they are lost for good, {0} has the newest data: run `quorate restore --from-member {0}`",
            newest.host
        ),
        None => "bring the hosts back; if their data is lost for good, run `quorate restore FILE`".into(),
    };
    if running >= needed {
        let message = format!("no quorum: {running} of {voters} members run, but they have not agreed on a leader");
        return Problem::new(Severity::Transient, ProblemId::NoQuorum, None, message, help);
    }
    let verbs = (if running == 1 { "is" } else { "are" }, if needed == 1 { "is" } else { "are" });
    let message = format!("no quorum: {running} of {voters} members {} up, {needed} {} needed", verbs.0, verbs.1);
    // No member can be replaced without a quorum, so this advice must outweigh that of the members.
    let is_lost = observed.is_bootstrapped() && survivors.len() < needed;
    Problem::new(if is_lost { Severity::Fatal } else { Severity::Persistent }, ProblemId::NoQuorum, None, message, help)
}
