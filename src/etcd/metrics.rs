//! What a member shows only on its metrics page. Unlike the API, that page is open on a learner too.

use std::collections::BTreeSet;

use super::{ApiError, ApiResult, Dial, MemberId};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Metrics {
    /// The members that this one has a working connection to.
    pub active_peers: BTreeSet<MemberId>,
    pub quota_bytes: Option<u64>,
    /// The minor version that the cluster as a whole works at.
    pub cluster_minor: Option<u32>,
    /// This number grows by one with each change to users and roles that the member carries out.
    pub auth_revision: Option<u64>,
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
        let remote =
            |labels: &str| MemberId::try_from(labels.split_once("Remote=\"")?.1.split('"').next()?.to_owned()).ok();
        Self {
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
             etcd_server_quota_backend_bytes 2.147483648e+09\n",
        );
        assert_eq!(
            metrics,
            Metrics {
                active_peers: [MemberId(0xb)].into(),
                quota_bytes: Some(1 << 31),
                cluster_minor: Some(6),
                auth_revision: Some(12)
            }
        );
    }
}
