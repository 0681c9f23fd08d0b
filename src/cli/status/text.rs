//! The status as text for people.

use std::time::Duration;

use console::style;

use super::role;
use crate::{
    cli::summary,
    diagnose::Problem,
    etcd::Latency,
    inventory::Cluster,
    kubernetes,
    observe::{Member, MemberState, Observed},
    operations::Status,
    report::{Report, bytes, duration, printable},
};

/// etcd's own advice is to keep the 99th percentiles of syncs, of commits and of round trips below these times. Each
/// is rounded up to a bound of etcd's histograms.
const SLOW: [Duration; 3] = [Duration::from_millis(16), Duration::from_millis(32), Duration::from_millis(52)];

/// `handoff` is the summary of Kubernetes and Calico, and `program` is how the operator has called quorate.
pub fn describe(status: &Status, handoff: String, program: &str, report: &Report) -> String {
    let (cluster, observed, mut sections) = (&*status.observer.cluster, &status.observed, Vec::new());
    let table = |head: &[&str], rows: Vec<Vec<String>>, optional: &[usize]| {
        let head = head.iter().map(|title| style(title).bold().to_string()).collect();
        (!rows.is_empty()).then(|| report.table(&[vec![head], rows].concat(), optional))
    };
    sections.extend((!observed.members.is_empty()).then(|| format!("{}: {}", cluster.name, summary(observed))));
    let rows = observed.members.iter().map(|member| row(observed, member, status.is_healthy(member))).collect();
    sections.extend(table(&["HOST", "ID", "ROLE", "HEALTH", "VERSION", "DATABASE", "ENDPOINT"], rows, &[1, 6]));
    let head = ["HOST", "SYNC p99", "COMMIT p99", "ROUND TRIP p99", "LEADER CHANGES", "QUOTA USED"];
    sections.extend(table(&head, observed.members.iter().filter_map(speed_row).collect(), &[]));
    sections.extend(cluster.node_hosts().next().map(|_| handoff));
    sections.extend(kubernetes::Summary::new(cluster, &status.handoff.kubernetes).map(|summary| summary.table()));
    sections.extend(newest_backup(cluster, observed));
    sections.extend(status.problems.iter().map(paragraph));
    // Without the operator's options, an advised command would act on the cluster of the default inventory.
    if !status.problems.is_empty() && program != "quorate" {
        sections.push(format!("Start each quorate command above with `{program}`, so that it acts on this cluster."));
    }
    sections.join("\n\n")
}

/// Describes the newest snapshot of the backup timers, if the members have timers or should have.
fn newest_backup(cluster: &Cluster, observed: &Observed) -> Option<String> {
    let ages = observed.members.iter().filter_map(|m| Some((observed.machine_of(m)?.backup_age()?, &m.host)));
    match ages.min() {
        Some((age, host)) => Some(format!("Newest backup: {} old, on {host}", duration(age))),
        None => (cluster.etcd.backup.is_some() && observed.has_quorum()).then(|| "Newest backup: none yet".into()),
    }
}

fn row(observed: &Observed, member: &Member, healthy: bool) -> Vec<String> {
    let health = match member.state {
        _ if healthy => style("healthy").green(),
        MemberState::Responding(_) if member.is_up() => style("degraded").yellow(),
        MemberState::Responding(_) => style("no quorum").red(),
        MemberState::WrongIdentity(_) => style("other cluster").red(),
        MemberState::Starting => style("starting").yellow(),
        MemberState::Down => style("down").red(),
        MemberState::Unknown(_) | MemberState::Unobserved => style("unknown").red(),
    };
    let status = member.live().map(|live| &live.status);
    let or_dash = |cell: Option<String>| printable(&cell.unwrap_or("-".into()));
    vec![
        member.host.to_string(),
        or_dash(member.id.map(String::from)),
        if member.learner || member.is_up() { role(observed, member) } else { "-" }.into(),
        health.to_string(),
        or_dash(status.map(|status| status.version.to_string())),
        or_dash(status.map(|status| bytes(status.db_bytes))),
        or_dash(member.client_url.as_ref().map(ToString::to_string)),
    ]
}

fn speed_row(member: &Member) -> Option<Vec<String>> {
    let live = member.live()?;
    let Latency { wal_fsync, backend_commit, peer_round_trip } = live.metrics.latency;
    let time = |(latency, slow): (Option<Duration>, Duration)| match latency {
        Some(latency) if latency > slow => style(format!("{} (slow)", duration(latency))).yellow().to_string(),
        Some(latency) => duration(latency.max(Duration::from_millis(1))),
        None => "-".into(),
    };
    let times = [wal_fsync, backend_commit, peer_round_trip].into_iter().zip(SLOW).map(time);
    let quota = live.metrics.quota_bytes.and_then(|quota| {
        Some(format!("{} % of {}", live.status.db_bytes.saturating_mul(100).checked_div(quota)?, bytes(quota)))
    });
    let rest = [live.metrics.leader_changes.map(|changes| changes.to_string()), quota];
    Some(
        [member.host.to_string()].into_iter().chain(times).chain(rest.map(|cell| cell.unwrap_or("-".into()))).collect(),
    )
}

fn paragraph(problem: &Problem) -> String {
    let mark = if problem.is_warning() { style("warning").yellow() } else { style("problem").red() };
    let place = problem.host.as_ref().map(|host| format!("{host}: ")).unwrap_or_default();
    let (message, help) = (printable(&problem.message), printable(&problem.help));
    let evidence = problem.evidence.iter().map(|line| format!("\n  {} {}", style("evidence:").dim(), printable(line)));
    let evidence: String = evidence.collect();
    format!("{} [{}] {place}{message}{evidence}\n  {} {help}", mark.bold(), problem.id, style("help:").cyan())
}
