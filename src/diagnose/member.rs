//! Why one member does not work.

use super::{Claim, Problem, ProblemId, Severity, advice, exit, warnings::leaf_evidence};
use crate::{
    error::{Error, ErrorId},
    etcd::{journal, layout},
    host::HostName,
    inventory::Cluster,
    observe::{Installation, Machine, Member, MemberState, Observed},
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
                    "finish with `quorate member add {host}`; if the host is not to join, run `quorate member remove {host}`"
                )
            }
            None => format!("run `quorate member remove {host}`"),
        };
        let state = if member.started { "was never promoted" } else { "has never started" };
        let message = format!("the learner at {} {state}, and no other member can join meanwhile", member.peer_url);
        let evidence =
            format!("the member list has {} as a learner", member.id.map_or(member.name.clone(), String::from));
        problems.push(
            Claim::new(Severity::Transient, ProblemId::Learner, Some(host), message, help).with_evidence(evidence),
        );
    }
    let flaws: Vec<Problem> = machine.filter(|machine| observed.is_ours(machine)).map_or(vec![], |machine| {
        TrustDomain::BOTH
            .into_iter()
            .filter_map(|domain| certificate(observed, member, &machine.etcd, domain, machine.facts.time))
            .collect()
    });
    let state = match machine {
        Some(machine) => on_reachable_host(observed, member, machine),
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
    let own = member.live()?.metrics.auth_revision?;
    let evidence = format!("its auth revision is {own}, and another member's is {}", own.saturating_add(missed));
    Some(Claim::new(Severity::Persistent, ProblemId::Diverged, Some(host), message, help).with_evidence(evidence))
}

pub fn unreachable_host(severity: Severity, host: &HostName, error: &Error) -> Claim {
    let id = match error.id {
        ErrorId::Ssh => ProblemId::Ssh,
        ErrorId::Sudo => ProblemId::Sudo,
        _ => ProblemId::Host,
    };
    let help = error.help.as_ref().map(|help| format!("{help}, then ")).unwrap_or_default();
    Claim::new(severity, id, Some(host), &error.message, format!("{help}run `quorate preflight --limit {host}`"))
}

fn on_unreachable_host(observed: &Observed, member: &Member) -> Option<Problem> {
    const NOBODY_TO_ASK: &str = "there is no other member's host from which to ask its etcd";
    let host = &member.host;
    let error = observed.hosts.get(host).and_then(|machine| machine.as_ref().err());
    if member.is_up() {
        let evidence = "its etcd serves, as seen from another member's host";
        return error.map(|error| unreachable_host(Severity::Warning, host, error).with_evidence(evidence));
    }
    let is_unobserved = matches!(member.state, MemberState::Unobserved);
    if let Some(error) = error.filter(|_| is_unobserved && observed.refusing.contains(host)) {
        return Some(unreachable_host(Severity::Persistent, host, error).with_evidence(NOBODY_TO_ASK));
    }
    let why = match error {
        Some(error) => format!("its host is unreachable: {}", error.message),
        None => format!("no host of the inventory is at {}", member.peer_url),
    };
    let remedy = error.and_then(|error| error.help.as_deref()).unwrap_or("bring the host back");
    let help = match observed.refusing.contains(host) {
        // A host that refuses the login is not gone.
        true => format!("{remedy}, then run `quorate status`"),
        false => format!("{remedy}; if the host is gone for good, {}", advice::give_up_host(observed, member)),
    };
    let message = format!("this member does not answer, and {why}");
    let evidence = match &member.state {
        MemberState::Unknown(why) => format!("asked from another member's host: {why}"),
        MemberState::Unobserved => NOBODY_TO_ASK.into(),
        _ => "asked from another member's host, the etcd at its address does not serve this cluster".into(),
    };
    Some(Claim::new(Severity::Persistent, ProblemId::Unreachable, Some(host), message, help).with_evidence(evidence))
}

fn on_reachable_host(observed: &Observed, member: &Member, machine: &Machine) -> Option<Problem> {
    let (host, etcd) = (&member.host, &machine.etcd);
    let problem = |severity, id, message: String, help: String| Claim::new(severity, id, Some(host), message, help);
    if let Some(cause) = wrong_identity(observed, member).or_else(|| exit::unfit_host(observed, member, machine)) {
        return Some(cause);
    }
    let look = format!("read `journalctl -u etcd` on {host}, then run `quorate restart {host}`");
    let complaint =
        journal::last_complaint(&etcd.journal).map(|text| format!(" (its journal: {text})")).unwrap_or_default();
    Some(match &member.state {
        MemberState::Responding(_) if member.is_up() && etcd.has_data && etcd.has_database => return None,
        _ if observed.has_lost_data(member) || member.is_up() => {
            let message =
                format!("its data in {} is gone, so it must not rejoin under its old member id", etcd.data_dir);
            let evidence = match &etcd.foreign {
                Some(traces) => format!("the host has an etcd that quorate did not install: {traces}"),
                None if etcd.has_data && !etcd.has_database => {
                    format!("there is no {}", layout::database(&etcd.data_dir))
                }
                None if etcd.has_data => "the host holds the data of another generation".into(),
                None => format!("{}/wal holds no raft log", layout::data(&etcd.data_dir)),
            };
            problem(Severity::Fatal, ProblemId::LostData, message, advice::replace(observed, member))
                .with_evidence(evidence)
        }
        MemberState::Down if etcd.unit.masked => {
            let help = format!("run `systemctl unmask etcd` on {host}, then run `quorate up`");
            problem(Severity::Fatal, ProblemId::Stopped, "etcd.service is masked".into(), help)
                .with_evidence("systemd gives the unit's load state as masked")
        }
        MemberState::Down => exit::exited(observed, member, machine),
        MemberState::Starting if etcd.unit.has_crashed() && journal::exit_reason(&etcd.journal).is_some() => {
            // The cause of the last exit may be gone by now, so this start gets some time to succeed.
            Problem { severity: Severity::Persistent, ..exit::exited(observed, member, machine) }
        }
        MemberState::Starting if journal::sees_other_cluster(&etcd.journal) && observed.has_quorum() => {
            let message = "its data or token is another cluster's".into();
            problem(Severity::Persistent, ProblemId::ClusterMismatch, message, advice::replace(observed, member))
                .with_evidence("its journal says: cluster ID mismatch")
        }
        MemberState::Starting => {
            problem(Severity::Transient, ProblemId::Starting, format!("etcd runs, but has not joined{complaint}"), look)
                .with_evidence("etcd.service is still activating")
        }
        MemberState::Unknown(why) => {
            let message = format!("etcd runs, but does not answer: {why}{complaint}");
            let evidence = match etcd.is_suspended {
                true => "the process hangs: the kernel shows it as stopped",
                false => "etcd.service is active, and the cause of the silence is unknown",
            };
            problem(Severity::Transient, ProblemId::Silent, message, look).with_evidence(evidence)
        }
        // Without a quorum this is true of all, and says nothing of this one.
        MemberState::Responding(_) if !observed.has_quorum() => return None,
        MemberState::Responding(live) => {
            let why = live.read.clone().err().filter(|_| !member.learner).unwrap_or("it has no leader".into());
            let message = format!("this member is cut off from the quorum: {why}");
            let help = if member.link_faults.is_empty() {
                look
            } else {
                "fix this member's blocked links to its peers, then run `quorate status`".into()
            };
            let evidence = format!("it is in term {}, and has applied index {}", live.status.term, live.status.applied);
            problem(Severity::Transient, ProblemId::Isolated, message, help).with_evidence(evidence)
        }
        MemberState::WrongIdentity(_) | MemberState::Unobserved => return None,
    })
}

/// Reports a member whose process, or whose data, has the ids of another cluster or of another member.
fn wrong_identity(observed: &Observed, member: &Member) -> Option<Problem> {
    let data = observed
        .data_of_another_member(member)
        .filter(|_| observed.machine_of(member).is_some_and(|m| observed.is_ours(m)));
    let cluster_id = match member.state {
        MemberState::WrongIdentity(cluster_id) => cluster_id,
        _ => data?.cluster_id,
    };
    let message = match Some(cluster_id) == observed.cluster_id {
        true => "its etcd has another member's data".into(),
        false => {
            format!("its etcd has the data of another cluster (cluster id {cluster_id}), and may take writes there")
        }
    };
    let help = advice::replace(observed, member);
    let evidence = match data {
        Some(data) => format!("its raft log has cluster id {} and member id {}", data.cluster_id, data.member_id),
        None => format!("its process answers with cluster id {cluster_id}, and not with this member's ids"),
    };
    Some(
        Claim::new(Severity::Fatal, ProblemId::ClusterMismatch, Some(&member.host), message, help)
            .with_evidence(evidence),
    )
}

fn certificate(
    observed: &Observed,
    member: &Member,
    etcd: &Installation,
    domain: TrustDomain,
    now: i64,
) -> Option<Problem> {
    // Until an adoption has replaced them, the certificates are the old installer's, and may be missing altogether.
    if etcd.unadopted.is_some() || etcd.adoption.is_some() && domain == TrustDomain::Peer {
        return None;
    }
    let advertised = etcd.config.as_ref().map(|config| &config.settings.advertise);
    let lacking =
        advertised.filter(|address| etcd.leaves.get(domain).as_ref().is_some_and(|leaf| !leaf.sans.contains(address)));
    let flaw = etcd
        .flaw(domain, now)
        .map(str::to_owned)
        .or(lacking.map(|address| format!("does not hold its address {address}")))?;
    let message = format!("its {} certificate {flaw}", domain.leaf_name());
    let missing = || format!("the host has no {}.crt that can be read", domain.leaf_name());
    let evidence = etcd.leaves.get(domain).as_ref().map_or_else(missing, leaf_evidence);
    let help = match TrustDomain::BOTH.into_iter().any(|domain| *observed.keys.expired.get(domain)) {
        true => "an expired CA can renew nothing: run `quorate certs rotate-ca`",
        false if etcd.config.is_none() => "run `quorate up`, which also writes the config again",
        false => "run `quorate certs renew`",
    };
    Some(Claim::new(Severity::Fatal, ProblemId::Certificate, Some(&member.host), message, help).with_evidence(evidence))
}
