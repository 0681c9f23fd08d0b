//! What a member shows only on its metrics page. Unlike the API, that page is open on a learner too.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{ApiError, ApiResult, Dial, MemberId, histogram::p99};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Metrics {
    /// The members that this one has a working connection to.
    pub active_peers: BTreeSet<MemberId>,
    pub quota_bytes: Option<u64>,
    /// The minor version that the cluster as a whole works at.
    pub cluster_minor: Option<u32>,
    /// This number grows by one with each change to users and roles that the member carries out.
    pub auth_revision: Option<u64>,
    pub latency: Latency,
    /// The number of leaders that the member has seen since it started, without the first.
    pub leader_changes: Option<u64>,
}

/// The times within which 99 % of the member's operations have ended since it started.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Latency {
    pub wal_fsync: Option<Duration>,
    pub backend_commit: Option<Duration>,
    /// The round trip to the slowest peer. etcd measures that only every few seconds.
    pub peer_round_trip: Option<Duration>,
}

impl Metrics {
    pub async fn read(dial: &Dial) -> ApiResult<Self> {
        dial.get("/metrics").await.map(|page| Self::parse(&page)).map_err(ApiError::other)
    }

    fn parse(page: &str) -> Self {
        let values = |name: &'static str| {
            let sample =
                |rest: &'_ str| rest.rsplit_once(' ').and_then(|(l, v)| Some((l.to_owned(), v.parse::<f64>().ok()?)));
            page.lines().filter_map(move |line| line.strip_prefix(name)).filter_map(sample)
        };
        let remote = |labels: &str| MemberId::try_from(label(labels, "Remote")?.to_owned()).ok();
        let slowest = |name: &'static str| {
            let mut by_peer = BTreeMap::<_, Vec<(f64, f64)>>::new();
            for (labels, count) in values(name) {
                let bucket = label(&labels, "le").and_then(|bound| Some((bound.parse().ok()?, count)));
                by_peer.entry(label(&labels, "To").map(str::to_owned)).or_default().extend(bucket);
            }
            by_peer.values().filter_map(|buckets| p99(buckets)).max()
        };
        Self {
            latency: Latency {
                wal_fsync: slowest("etcd_disk_wal_fsync_duration_seconds_bucket{"),
                backend_commit: slowest("etcd_disk_backend_commit_duration_seconds_bucket{"),
                peer_round_trip: slowest("etcd_network_peer_round_trip_time_seconds_bucket{"),
            },
            leader_changes: values("etcd_server_leader_changes_seen_total")
                .next()
                .map(|(_, seen)| (seen as u64).saturating_sub(1)),
            active_peers: values("etcd_network_active_peers{")
                .filter(|(_, active)| *active > 0.0)
                .filter_map(|(labels, _)| remote(&labels))
                .collect(),
            cluster_minor: values("etcd_cluster_version{")
                .filter(|(_, current)| *current > 0.0)
                .filter_map(|(labels, _)| labels.split(['.', '"']).nth(2)?.parse().ok())
                .max(),
            quota_bytes: values("etcd_server_quota_backend_bytes").next().map(|(_, bytes)| bytes as u64),
            auth_revision: values("etcd_debugging_auth_revision").next().map(|(_, revision)| revision as u64),
        }
    }
}

fn label<'a>(labels: &'a str, name: &str) -> Option<&'a str> {
    labels.split(',').find_map(|label| label.strip_prefix(name)?.strip_prefix("=\"")?.split('"').next())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_peers_with_a_positive_gauge_are_active() {
        let metrics = Metrics::parse(
            "etcd_network_active_peers{Local=\"a\",Remote=\"b\"} 1\n\
             etcd_network_active_peers{Local=\"a\",Remote=\"c\"} 0\n\
             etcd_cluster_version{cluster_version=\"3.5\"} 0\n\
             etcd_cluster_version{cluster_version=\"3.6\"} 1\n\
             etcd_debugging_auth_revision 12\n\
             etcd_server_leader_changes_seen_total 3\n\
             etcd_network_peer_round_trip_time_seconds_bucket{To=\"b\",le=\"0.25\"} 900\n\
             etcd_network_peer_round_trip_time_seconds_bucket{To=\"c\",le=\"0.25\"} 0\n\
             etcd_network_peer_round_trip_time_seconds_bucket{To=\"c\",le=\"0.5\"} 1\n\
             etcd_server_quota_backend_bytes 2.147483648e+09\n",
        );
        assert_eq!(
            metrics,
            Metrics {
                active_peers: [MemberId(0xb)].into(),
                quota_bytes: Some(1 << 31),
                cluster_minor: Some(6),
                auth_revision: Some(12),
                latency: Latency { peer_round_trip: Some(Duration::from_millis(500)), ..Latency::default() },
                leader_changes: Some(2),
            }
        );
    }
}
