//! The gRPC API of one member: its health and the cluster's membership.

use std::time::Duration;

use etcd_client::{Client, GetOptions, MemberAddOptions};
use hyper_util::rt::TokioIo;

use super::{ClusterId, Dial, MemberId, Url, Version};

#[derive(Clone)]
pub struct Api {
    pub(super) client: Client,
}

/// What etcd, or the way to it, said.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ApiError(pub String);

pub type ApiResult<T> = Result<T, ApiError>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Status {
    pub cluster_id: ClusterId,
    pub id: MemberId,
    pub leader: Option<MemberId>,
    pub learner: bool,
    pub version: Version,
    pub term: u64,
    /// The last raft entry that it has applied.
    pub applied: u64,
    pub revision: i64,
    pub db_bytes: u64,
    pub alarms: Vec<Alarm>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Alarm {
    /// `NOSPACE` or `CORRUPT`.
    pub kind: String,
    pub member: Option<MemberId>,
}

/// An entry of the member list.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listed {
    pub id: MemberId,
    /// Empty until it has started once.
    pub name: String,
    pub peer_url: Url,
    pub client_url: Option<Url>,
    pub learner: bool,
}

impl Api {
    pub async fn connect(dial: Dial) -> ApiResult<Self> {
        let connector = tower::service_fn(move |_| {
            let dial = dial.clone();
            async move { dial.connect("h2").await.map(TokioIo::new) }
        });
        // The scheme is `http` because the connector has done the TLS.
        let channel = tonic::transport::Endpoint::from_static("http://etcd")
            .initial_stream_window_size(4 << 20)
            .initial_connection_window_size(4 << 20)
            .connect_with_connector(connector)
            .await
            .map_err(|error| ApiError(root_cause(&error)))?;
        Ok(Self { client: Client::from_channel(etcd_client::Channel::Tonic(channel), None).await? })
    }

    pub async fn status(&self) -> ApiResult<Status> {
        let status = self.client.maintenance_client().status().await?;
        let header = status.header().ok_or_else(|| ApiError("its status has no header".into()))?;
        Ok(Status {
            cluster_id: ClusterId(header.cluster_id()),
            id: MemberId(header.member_id()),
            leader: Some(status.leader()).filter(|&id| id != 0).map(MemberId),
            learner: status.is_learner(),
            // A pre-release such as 3.7.0-rc.1 counts as its release.
            version: status.version().split(['-', '+']).next().unwrap_or_default().parse().map_err(ApiError)?,
            term: status.raft_term(),
            applied: status.raft_applied_index(),
            revision: header.revision(),
            db_bytes: status.db_size().try_into().unwrap_or(0),
            alarms: status.errors().iter().filter_map(|error| Alarm::parse(error)).collect(),
        })
    }

    /// Succeeds only if a quorum confirms the leader, and this member has caught up with it.
    pub async fn linearizable_read(&self) -> ApiResult<()> {
        let read = self.client.kv_client().get("health", Some(GetOptions::new().with_count_only())).await;
        // etcd checks permissions after it has had the quorum's answer.
        already(read.map(drop), &["permission denied"])
    }

    /// Those of all keys under `prefix`.
    pub async fn values(&self, prefix: &str) -> ApiResult<Vec<Vec<u8>>> {
        let range = self.client.kv_client().get(prefix, Some(GetOptions::new().with_prefix())).await?;
        Ok(range.kvs().iter().map(|pair| pair.value().to_vec()).collect())
    }

    /// As this member knows it: current only after a linearizable read.
    pub async fn members(&self) -> ApiResult<Vec<Listed>> {
        let list = self.client.cluster_client().member_list().await?;
        let listed = |member: &etcd_client::Member| Listed {
            id: MemberId(member.id()),
            name: member.name().into(),
            peer_url: Url::verbatim(member.peer_urls().join(",")),
            client_url: member.client_urls().first().map(Url::verbatim),
            learner: member.is_learner(),
        };
        Ok(list.members().iter().map(listed).collect())
    }

    pub async fn add_learner(&self, peer_url: &Url) -> ApiResult<()> {
        let options = Some(MemberAddOptions::new().with_is_learner());
        let added = self.client.cluster_client().member_add([peer_url.to_string()], options).await;
        already(added.map(drop), &["Peer URLs already exists"])
    }

    /// Ask the leader: with auth on, a follower cannot pass this on.
    pub async fn promote(&self, id: MemberId) -> ApiResult<()> {
        already(
            self.client.cluster_client().member_promote(id.0).await.map(drop),
            &["can only promote a learner member"],
        )
    }

    pub async fn remove(&self, id: MemberId) -> ApiResult<()> {
        already(self.client.cluster_client().member_remove(id.0).await.map(drop), &["member not found"])
    }

    /// Ask the leader.
    pub async fn move_leader(&self, to: MemberId) -> ApiResult<()> {
        Ok(self.client.maintenance_client().move_leader(to.0).await.map(drop)?)
    }
}

/// Takes the errors that mean "already done" for success, so that a request whose reply was lost can be repeated.
/// They are matched by their end, since one of etcd's messages is the beginning of another.
pub(super) fn already(result: Result<(), etcd_client::Error>, done: &[&str]) -> ApiResult<()> {
    match result.map_err(ApiError::from) {
        Err(error) if done.iter().any(|text| error.0.ends_with(text)) => Ok(()),
        other => other,
    }
}

/// Gives up on a request that has no answer in time.
pub async fn within<T>(limit: Duration, request: impl Future<Output = ApiResult<T>>) -> ApiResult<T> {
    let late = |_| Err(ApiError(format!("no answer in {}", crate::report::duration(limit))));
    tokio::time::timeout(limit, request).await.unwrap_or_else(late)
}

impl ApiError {
    /// Whether asking again cannot help.
    pub fn is_final(&self) -> bool {
        [
            "too many learner members",
            "permission denied",
            "user name not found",
            "database space exceeded",
            "corrupt cluster",
        ]
        .iter()
        .any(|text| self.0.contains(text))
    }
}

impl From<etcd_client::Error> for ApiError {
    fn from(error: etcd_client::Error) -> Self {
        Self(match &error {
            etcd_client::Error::GRpcStatus(status) if std::error::Error::source(status).is_some() => root_cause(status),
            etcd_client::Error::GRpcStatus(status) => status.message().into(),
            etcd_client::Error::TransportError(error) => root_cause(error),
            other => other.to_string(),
        })
    }
}

fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

impl Alarm {
    /// From `memberID:123 alarm:NOSPACE`.
    fn parse(text: &str) -> Option<Self> {
        let field = |name: &str| text.split_once(name).and_then(|(_, rest)| rest.split_whitespace().next());
        Some(Self {
            kind: field("alarm:")?.into(),
            member: field("memberID:").and_then(|id| id.parse().ok()).map(MemberId),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_learner_that_lags_is_not_taken_for_promoted() {
        let reply = |text: &str| Err(etcd_client::Error::GRpcStatus(tonic::Status::failed_precondition(text)));
        let done = ["can only promote a learner member"];
        assert!(already(reply("etcdserver: can only promote a learner member"), &done).is_ok());
        assert!(
            already(reply("etcdserver: can only promote a learner member which is in sync with leader"), &done)
                .is_err()
        );
    }
}
