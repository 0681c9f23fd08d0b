//! `quorate status`: the members, the quorum, and the cause of each problem.

use console::style;
use serde_json::json;

use super::{Options, handoff::summarise, summary};
use crate::{
    diagnose::{Problem, diagnose},
    error::{Error, ErrorId, Result},
    handoff,
    inventory::Cluster,
    kubernetes,
    observe::{HostSelection, Machine, Member, MemberState, Observed},
    report::{Report, bytes, count, duration, printable, table},
};

pub async fn run(options: &Options, report: &Report) -> Result<()> {
    let cluster = options.cluster(report)?;
    let context = options.context(&cluster, report);
    let observer = context
        .connect(&HostSelection::with_handoff().and_leftovers_on(context.lost_hosts()?).impatient(), None)
        .await?;
    let cluster = &*observer.cluster;
    let (mut handoff, mut observed) = (handoff::observe(&observer).await?, observer.last());
    let of_members = async {
        if !diagnose(cluster, &observed).iter().all(Problem::is_warning) {
            observer.gather_evidence(&mut observed).await;
        }
    };
    futures::join!(of_members, handoff.kubernetes.gather_evidence(&observer));
    let of_etcd = diagnose(cluster, &observed);
    let of_nodes = kubernetes::node_problems(cluster, &observed, &handoff.kubernetes);
    let problems = [of_etcd.clone(), of_nodes, handoff::problems(cluster, &observed, &handoff)].concat();
    let is_healthy = |member: &Member| {
        member.is_up() && of_etcd.iter().all(|p| p.is_warning() || p.host.as_ref() != Some(&member.host))
    };

    report.set("quorum", observed.has_quorum());
    report.set("cluster_id", observed.cluster_id);
    report.set("can_lose", observed.can_lose());
    report
        .set("members", observed.members.iter().map(|m| member_json(&observed, m, is_healthy(m))).collect::<Vec<_>>());
    report.set("problems", &problems);

    let calico = summarise(cluster, &observed, &handoff, report);

    let mut sections = Vec::new();
    if !observed.members.is_empty() {
        let head = ["HOST", "ID", "ROLE", "HEALTH", "VERSION", "DATABASE", "ENDPOINT"]
            .map(|title| style(title).bold().to_string());
        let rows = observed.members.iter().map(|member| row(&observed, member, is_healthy(member)));
        sections.push(format!("{}: {}", cluster.name, summary(&observed)));
        sections.push(table(&[head.to_vec()].into_iter().chain(rows).collect::<Vec<_>>()));
    }
    sections.extend(cluster.node_hosts().next().map(|_| calico));
    sections.extend(kubernetes::Summary::new(cluster, &handoff.kubernetes).map(|summary| summary.table()));
    sections.extend(newest_backup(cluster, &observed));
    sections.extend(problems.iter().map(paragraph));
    // Without the operator's options, an advised command would act on the cluster of the default inventory.
    let program = options.program();
    if !problems.is_empty() && program != "quorate" {
        sections.push(format!("Start each quorate command above with `{program}`, so that it acts on this cluster."));
    }
    report.print_styled(&sections.join("\n\n"));

    match problems.iter().filter(|problem| !problem.is_warning()).count() {
        0 => Ok(()),
        errors => Err(Error::failed(
            ErrorId::Unhealthy,
            format!("{} is not healthy: {}", cluster.name, count(errors, "problem")),
        )),
    }
}

/// Describes the newest snapshot of the backup timers, if the members have timers or should have.
fn newest_backup(cluster: &Cluster, observed: &Observed) -> Option<String> {
    let ages = observed.members.iter().filter_map(|m| Some((observed.machine_of(m)?.backup_age()?, &m.host)));
    match ages.min() {
        Some((age, host)) => Some(format!("Newest backup: {} old, on {host}", duration(age))),
        None => (cluster.etcd.backup.is_some() && observed.has_quorum()).then(|| "Newest backup: none yet".into()),
    }
}

fn role(observed: &Observed, member: &Member) -> &'static str {
    match observed.leader() {
        _ if member.learner => "learner",
        Some(leader) if leader.id == member.id => "leader",
        _ => "follower",
    }
}

fn member_json(observed: &Observed, member: &Member, healthy: bool) -> serde_json::Value {
    let status = member.live().map(|live| &live.status);
    json!({
        "name": member.name,
        "host": member.host,
        "id": member.id,
        "role": role(observed, member),
        "healthy": healthy,
        "version": status.map(|status| status.version),
        "db_bytes": status.map(|status| status.db_bytes),
        "backup_age_seconds": observed.machine_of(member).and_then(Machine::backup_age).map(|age| age.as_secs()),
        "peer_url": member.peer_url,
        "client_url": member.client_url,
    })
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

fn paragraph(problem: &Problem) -> String {
    let mark = if problem.is_warning() { style("warning").yellow() } else { style("problem").red() };
    let place = problem.host.as_ref().map(|host| format!("{host}: ")).unwrap_or_default();
    let (message, help) = (printable(&problem.message), printable(&problem.help));
    let evidence = problem.evidence.iter().map(|line| format!("\n  {} {}", style("evidence:").dim(), printable(line)));
    let evidence: String = evidence.collect();
    format!("{} [{}] {place}{message}{evidence}\n  {} {help}", mark.bold(), problem.id, style("help:").cyan())
}
