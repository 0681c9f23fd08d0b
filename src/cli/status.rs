//! `quorate status`: the members, the quorum, and the cause of each problem.

mod prometheus;
mod text;

use std::time::{Duration, Instant};

use clap::{Args, ValueEnum};
use serde_json::{Value, json};
pub use text::describe;

use super::{Options, handoff::summarise};
use crate::{
    error::{Error, ErrorId, Result},
    observe::{Machine, Member, Observed},
    operations::{Context, Status},
    report::{Event, Report, count},
};

/// Each look logs in anew, so that a host that has come back is seen.
const WAIT_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Args)]
#[command(
    after_help = "Examples:\n  quorate status --json\n  quorate status --wait --timeout 10m\n  quorate status --format prometheus"
)]
pub struct Arguments {
    /// Wait until the cluster is healthy, or until --timeout has passed
    #[arg(long)]
    wait: bool,
    /// How to print the result; prometheus suits a textfile collector
    #[arg(long, value_enum, default_value = "text")]
    pub format: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Prometheus,
}

pub async fn run(Arguments { wait, format }: Arguments, options: &Options, report: &Report) -> Result<()> {
    if format == Format::Prometheus && options.json {
        return Err(Error::usage(ErrorId::Usage, "stdout cannot take both metrics and JSON").help("leave --json out"));
    }
    let cluster = options.cluster(report)?;
    let status = read(&options.context(&cluster, report), if wait { options.timeout } else { Duration::ZERO }).await?;
    let observed = &status.observed;
    report.set("quorum", observed.has_quorum());
    report.set("cluster_id", observed.cluster_id);
    report.set("can_lose", observed.can_lose());
    report.set("members", observed.members.iter().map(|member| member_json(&status, member)).collect::<Vec<_>>());
    report.set("problems", &status.problems);
    let handoff = summarise(&status.observer.cluster, observed, &status.handoff, report);
    match format {
        Format::Prometheus => report.print_verbatim(prometheus::metrics(&status)),
        Format::Text | Format::Json => report.print_styled(&describe(&status, handoff, &options.program(), report)),
    }
    match status.errors().count() {
        0 => Ok(()),
        errors => Err(Error::failed(
            ErrorId::Unhealthy,
            format!("{} is not healthy: {}", cluster.name, count(errors, "problem")),
        )),
    }
}

/// Looks at the cluster until it is healthy or `patience` has run out, and at least once.
pub async fn read<'a>(context: &Context<'a>, patience: Duration) -> Result<Status<'a>> {
    let (client, began) = (context.ssh_client()?, Instant::now());
    context.report.phase("connect to the hosts and read their state");
    loop {
        let status = Status::read(context, client.clone()).await?;
        let Some(problem) = status.errors().next().filter(|_| began.elapsed() < patience) else { return Ok(status) };
        let place = problem.host.as_ref().map(|host| format!("{host}: ")).unwrap_or_default();
        context.report.event(None, Event::Progressed, format!("waiting: {place}{}", problem.message));
        tokio::time::sleep(WAIT_INTERVAL.min(patience.saturating_sub(began.elapsed()))).await;
    }
}

fn role(observed: &Observed, member: &Member) -> &'static str {
    match observed.leader() {
        _ if member.learner => "learner",
        Some(leader) if leader.id == member.id => "leader",
        _ => "follower",
    }
}

fn member_json(cluster: &Status, member: &Member) -> Value {
    let (observed, status) = (&cluster.observed, member.live().map(|live| &live.status));
    let metrics = member.live().map(|live| live.metrics.clone()).unwrap_or_default();
    let seconds = |latency: Option<Duration>| latency.map(|latency| latency.as_secs_f64());
    json!({
        "name": member.name,
        "host": member.host,
        "id": member.id,
        "role": role(observed, member),
        "healthy": cluster.is_healthy(member),
        "version": status.map(|status| status.version),
        "db_bytes": status.map(|status| status.db_bytes),
        "quota_bytes": metrics.quota_bytes,
        "wal_fsync_p99_seconds": seconds(metrics.latency.wal_fsync),
        "backend_commit_p99_seconds": seconds(metrics.latency.backend_commit),
        "peer_round_trip_p99_seconds": seconds(metrics.latency.peer_round_trip),
        "leader_changes": metrics.leader_changes,
        "backup_age_seconds": observed.machine_of(member).and_then(Machine::backup_age).map(|age| age.as_secs()),
        "peer_url": member.peer_url,
        "client_url": member.client_url,
    })
}
