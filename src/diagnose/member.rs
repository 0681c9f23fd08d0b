//! Why one member does not work.

use super::{Problem, ProblemId, Severity};
use crate::{
    error::{Error, ErrorId},
    etcd::{
        journal,
        journal::{ExitCause, ExitReason},
    },
    host::{Activity, HostName},
    inventory::Cluster,
    observe::{Installation, Member, MemberState, Observed},
    pki::TrustDomain,
    report::count,
};

pub fn problems(cluster: &Cluster, observed: &Observed, member: &Member) -> Vec<Problem> {
    let host = &member.host;
    let machine = observed.machine_of(member);
    let mut problems = Vec::new();
    if member.learner {
        let help = match cluster.etcd_host(host) {
            Some(_) => {
                format!(
                    "remove the learner with `quorate member remove {host}`, or finish with `quorate member add {host}`"
                )
            }
            None => format!("run `quorate member remove {host}`"),
        };
        let state = if member.started { "was never promoted" } else { "has never started" };
        let message = format!("the learner at {} {state}, and no other member can join meanwhile", member.peer_url);
        problems.push(Problem::new(Severity::Transient, ProblemId::Learner, Some(host), message, help));
    }
    let flaws: Vec<Problem> = machine.filter(|machine| observed.is_ours(machine)).map_or(vec![], |machine| {
        TrustDomain::BOTH
            .into_iter()
            .filter_map(|domain| certificate(member, &machine.etcd, domain, machine.facts.time))
            .collect()
    });
    let state = match machine {
        Some(machine) => on_reachable_host(observed, member, &machine.etcd),
        None if member.started => on_unreachable_host(observed, member),
        None => None,
    };
    // A bad certificate is the cause, and the silence only its symptom.
    problems.extend(state.filter(|state| flaws.is_empty() || state.severity > Severity::Transient));
    problems.extend(flaws);
    problems.extend(diverged(observed, member));
    problems
}

fn diverged(observed: &Observed, member: &Member) -> Option<Problem> {
    let (host, missed) = (&member.host, observed.auth_revision_lag(member));
    if missed == 0 {
        return None;
    }
    let changes = count(usize::try_from(missed).unwrap_or(usize::MAX), "change");
    let message = format!("this member has missed {changes} to etcd's users, so writes through it can be lost");
    let help = match member.learner {
        true => {
            format!("etcd 3.5 can miss such a change while it replays the log: run `quorate member add {host}` again")
        }
        false => format!("run `quorate member replace {host}`"),
    };
    Some(Problem::new(Severity::Persistent, ProblemId::Diverged, Some(host), message, help))
}

pub fn unreachable_host(severity: Severity, host: &HostName, error: &Error) -> Problem {
    let id = match error.id {
        ErrorId::Ssh => ProblemId::Ssh,
        ErrorId::Sudo => ProblemId::Sudo,
        _ => ProblemId::Host,
    };
    let help = error.help.as_ref().map(|help| format!("{help}, then ")).unwrap_or_default();
    Problem::new(severity, id, Some(host), &error.message, format!("{help}run `quorate preflight --limit {host}`"))
}

fn on_unreachable_host(observed: &Observed, member: &Member) -> Option<Problem> {
    let host = &member.host;
    let error = observed.hosts.get(host).and_then(|machine| machine.as_ref().err());
    if member.is_up() {
        return error.map(|error| unreachable_host(Severity::Warning, host, error));
    }
    let why = match error {
        Some(error) => format!("its host is unreachable: {}", unreachable_host(Severity::Warning, host, error).message),
        None => format!("no host of the inventory is at {}", member.peer_url),
    };
    let remedy = error.and_then(|error| error.help.as_deref()).unwrap_or("bring the host back");
    let help = format!("{remedy}; if the host is gone for good, run `quorate member replace {host} --with NEW`");
    Some(Problem::new(
        Severity::Persistent,
        ProblemId::Unreachable,
        Some(host),
        format!("this member does not answer, and {why}"),
        help,
    ))
}

fn on_reachable_host(observed: &Observed, member: &Member, etcd: &Installation) -> Option<Problem> {
    let host = Some(&member.host);
    let replace = format!("run `quorate member replace {}`", member.host);
    let look = format!("read `journalctl -u etcd` on {0}, then run `quorate restart {0}`", member.host);
    let complaint =
        journal::last_complaint(&etcd.journal).map(|text| format!(" (its journal: {text})")).unwrap_or_default();
    Some(match &member.state {
        MemberState::Responding(_) if member.is_up() && etcd.has_data => return None,
        MemberState::WrongIdentity(id) if Some(*id) != observed.cluster_id => {
            let message =
                format!("its etcd runs on the data of another cluster (cluster id {id}), and may take writes there");
            Problem::new(Severity::Fatal, ProblemId::ClusterMismatch, host, message, replace)
        }
        MemberState::WrongIdentity(_) => Problem::new(
            Severity::Fatal,
            ProblemId::ClusterMismatch,
            host,
            "its etcd runs on another member's data",
            replace,
        ),
        _ if observed.has_lost_data(member) || member.is_up() => {
            let message =
                format!("its data in {} is gone, so it must not rejoin under its old member id", etcd.data_dir);
            Problem::new(Severity::Fatal, ProblemId::LostData, host, message, replace)
        }
        MemberState::Down if etcd.unit.masked => {
            let help = "run `systemctl unmask etcd` there, then `quorate up`";
            Problem::new(Severity::Fatal, ProblemId::Stopped, host, "etcd.service is masked", help)
        }
        MemberState::Down => exited(member, etcd),
        MemberState::Starting if etcd.unit.restarts > 0 && journal::exit_reason(&etcd.journal).is_some() => {
            exited(member, etcd)
        }
        MemberState::Starting if journal::sees_other_cluster(&etcd.journal) && observed.has_quorum() => {
            let message = "its data or token is another cluster's: etcd reports a cluster ID mismatch";
            Problem::new(Severity::Persistent, ProblemId::ClusterMismatch, host, message, replace)
        }
        MemberState::Starting => Problem::new(
            Severity::Transient,
            ProblemId::Starting,
            host,
            format!("etcd runs, but has not joined{complaint}"),
            look,
        ),
        MemberState::Unknown(why) => Problem::new(
            Severity::Transient,
            ProblemId::Silent,
            host,
            format!("etcd runs, but does not answer: {why}{complaint}"),
            look,
        ),
        // Without a quorum this is true of all, and says nothing of this one.
        MemberState::Responding(_) if !observed.has_quorum() => return None,
        MemberState::Responding(live) => {
            let why = live.read.clone().err().filter(|_| !member.learner).unwrap_or("it has no leader".into());
            Problem::new(
                Severity::Transient,
                ProblemId::Isolated,
                host,
                format!("this member is cut off from the quorum: {why}"),
                look,
            )
        }
    })
}

fn exited(member: &Member, etcd: &Installation) -> Problem {
    let host = &member.host;
    let unexplained = || ExitReason { cause: ExitCause::Unknown, text: "its journal does not say why".into() };
    let ExitReason { cause, text } = journal::exit_reason(&etcd.journal).unwrap_or_else(unexplained);
    if etcd.unit.activity == Activity::Stopped && cause != ExitCause::Removed {
        return Problem::new(Severity::Fatal, ProblemId::Stopped, Some(host), "etcd is stopped", "run `quorate up`");
    }
    let replace = format!("run `quorate member replace {host}`");
    let (id, help) = match cause {
        ExitCause::PortInUse => (
            ProblemId::PortInUse,
            format!("end the process that `ss -ltnp` on {host} shows on that port, then run `quorate up`"),
        ),
        ExitCause::PermissionDenied => {
            (ProblemId::Permissions, "run `quorate up`, which corrects owners and modes".into())
        }
        ExitCause::NoSpace => (ProblemId::Disk, format!("free some space in {}, then run `quorate up`", etcd.data_dir)),
        ExitCause::Removed | ExitCause::LostLog => (ProblemId::LostData, replace),
        ExitCause::DamagedData => (ProblemId::Corrupt, replace),
        ExitCause::Unknown => (
            ProblemId::Exited,
            "fix what etcd complains of, in the inventory if it is a setting, then run `quorate up`".into(),
        ),
    };
    Problem::new(Severity::Fatal, id, Some(host), format!("etcd exited: {text}"), help)
}

fn certificate(member: &Member, etcd: &Installation, domain: TrustDomain, now: i64) -> Option<Problem> {
    let advertised = etcd.config.as_ref().map(|config| &config.settings.advertise);
    let lacking =
        advertised.filter(|address| etcd.leaves.get(domain).as_ref().is_some_and(|leaf| !leaf.sans.contains(address)));
    let flaw = etcd
        .flaw(domain, now)
        .map(str::to_owned)
        .or(lacking.map(|address| format!("does not hold its address {address}")))?;
    let message = format!("its {} certificate {flaw}", domain.leaf_name());
    Some(Problem::new(
        Severity::Fatal,
        ProblemId::Certificate,
        Some(&member.host),
        message,
        "run `quorate certs renew`",
    ))
}
