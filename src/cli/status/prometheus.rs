//! The status in Prometheus' text format.

use std::collections::BTreeSet;

use crate::{
    observe::{Live, Member},
    operations::Status,
    pki::TrustDomain,
};

/// The labels of a sample, apart from the cluster's name, and its value.
type Sample = (Vec<(&'static str, String)>, f64);

pub fn metrics(status: &Status) -> String {
    let (observed, flag) = (&status.observed, |holds: bool| f64::from(u8::from(holds)));
    let one = |value: f64| vec![(Vec::new(), value)];
    let each = |value: &dyn Fn(&Member) -> Option<f64>| {
        let sample = |member: &Member| Some((vec![("host", member.host.to_string())], value(member)?));
        observed.members.iter().filter_map(sample).collect()
    };
    let live = |value: fn(&Live) -> Option<f64>| each(&|member| value(member.live()?));
    let leads = |member: &Member| observed.leader().is_some_and(|leader| leader.host == member.host);
    let gauges: [(&str, &str, Vec<Sample>); 15] = [
        (
            "status_timestamp_seconds",
            "When this status was read.",
            one(time::OffsetDateTime::now_utc().unix_timestamp() as f64),
        ),
        ("healthy", "1 if the cluster has no problem but warnings.", one(flag(status.errors().next().is_none()))),
        ("quorum", "1 if etcd has a quorum.", one(flag(observed.has_quorum()))),
        ("can_lose", "How many more voters may fail.", one(observed.can_lose() as f64)),
        ("problem", "1 for each problem that status reports.", problems(status)),
        ("member_healthy", "1 if the member is healthy.", each(&|member| Some(flag(status.is_healthy(member))))),
        ("member_leader", "1 if the member is the leader.", each(&|member| Some(flag(leads(member))))),
        ("member_db_bytes", "The size of the database.", live(|it| Some(it.status.db_bytes as f64))),
        ("member_quota_bytes", "The quota of the database.", live(|it| Some(it.metrics.quota_bytes? as f64))),
        (
            "member_leader_changes",
            "The new leaders since the member started.",
            live(|it| Some(it.metrics.leader_changes? as f64)),
        ),
        (
            "member_wal_fsync_p99_seconds",
            "The time of a sync since the member started.",
            live(|it| Some(it.metrics.latency.wal_fsync?.as_secs_f64())),
        ),
        (
            "member_backend_commit_p99_seconds",
            "The time of a commit since the member started.",
            live(|it| Some(it.metrics.latency.backend_commit?.as_secs_f64())),
        ),
        (
            "member_peer_round_trip_p99_seconds",
            "The round trip to the slowest peer.",
            live(|it| Some(it.metrics.latency.peer_round_trip?.as_secs_f64())),
        ),
        (
            "member_backup_age_seconds",
            "The age of the timer's newest snapshot.",
            each(&|it| Some(observed.machine_of(it)?.backup_age()?.as_secs_f64())),
        ),
        ("certificate_expiry_timestamp_seconds", "When the certificate expires.", certificates(status)),
    ];
    let mut lines = Vec::new();
    for (name, help, samples) in gauges.into_iter().filter(|(.., samples)| !samples.is_empty()) {
        lines.push(format!("# HELP quorate_{name} {help}\n# TYPE quorate_{name} gauge"));
        for (labels, value) in samples {
            let labels = [("cluster", status.observer.cluster.name.clone())].into_iter().chain(labels);
            let labels: Vec<String> = labels.map(|(label, text)| format!("{label}={}", quoted(&text))).collect();
            lines.push(format!("quorate_{name}{{{}}} {value}", labels.join(",")));
        }
    }
    lines.join("\n")
}

/// A collector refuses a whole file in which two samples have the same labels.
fn problems(status: &Status) -> Vec<Sample> {
    let labels = status.problems.iter().map(|problem| {
        let host = problem.host.as_ref().map(ToString::to_string).unwrap_or_default();
        let severity = if problem.is_warning() { "warning" } else { "error" };
        vec![("id", problem.id.to_string()), ("host", host), ("severity", severity.into())]
    });
    labels.collect::<BTreeSet<_>>().into_iter().map(|labels| (labels, 1.0)).collect()
}

fn certificates(Status { observed, history, .. }: &Status) -> Vec<Sample> {
    let sample = |kind: &str, name: &str, end: i64| (vec![("kind", kind.into()), ("name", name.into())], end as f64);
    let mut samples =
        Vec::from_iter(observed.keys.admin.iter().map(|admin| sample("admin", &admin.name, admin.not_after)));
    for (host, machine) in observed.our_machines() {
        let of = |domain: TrustDomain| {
            Some(sample(domain.leaf_name(), host.as_str(), machine.etcd.leaves.get(domain).as_ref()?.not_after))
        };
        samples.extend(TrustDomain::BOTH.into_iter().filter_map(of));
    }
    samples.extend(history.issued(observed.auth.as_ref()).map(|(name, it)| sample("client", name, it.not_after)));
    samples
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}
