//! The gRPC API of one member: its health and the cluster's membership.

use etcd_client::{Client, ConnectOptions, GetOptions, MemberAddOptions};
use hyper_util::rt::TokioIo;

use super::{
    ApiError, ApiErrorKind, ApiResult, ClusterId, Dial, MemberId, ROOT, Transport, Url, Version, error::tolerate,
};

#[derive(Clone)]
pub struct Api {
    pub(super) client: Client,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Status {
    pub cluster_id: ClusterId,
    pub id: MemberId,
    pub leader: Option<MemberId>,
    pub learner: bool,
    pub version: Version,
    pub term: u64,
    /// The index of the last raft entry that the member has applied.
    pub applied: u64,
    pub revision: i64,
    pub db_bytes: u64,
    pub alarms: Vec<Alarm>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Alarm {
    pub kind: AlarmKind,
    pub member: Option<MemberId>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString)]
#[strum(serialize_all = "UPPERCASE")]
pub enum AlarmKind {
    Corrupt,
    NoSpace,
    #[strum(default)]
    Other(String),
}

/// An entry of the member list.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listed {
    pub id: MemberId,
    /// The name is empty until the member has started once.
    pub name: String,
    pub peer_url: Url,
    pub client_url: Option<Url>,
    pub learner: bool,
}

impl Api {
    pub async fn connect(dial: Dial) -> ApiResult<Self> {
        let options = match &dial.transport {
            Transport::Plain { root_password: Some(password) } => {
                Some(ConnectOptions::new().with_user(ROOT, password.expose()))
            }
            Transport::Plain { root_password: None } | Transport::Tls(_) => None,
        };
        let connector = tower::service_fn(move |_| {
            let dial = dial.clone();
            async move { dial.connect("h2").await.map(TokioIo::new) }
        });
        // The scheme is `http` because the connector does the TLS.
        let channel = tonic::transport::Endpoint::from_static("http://etcd")
            .initial_stream_window_size(4 << 20)
            .initial_connection_window_size(4 << 20)
            .connect_with_connector(connector)
            .await
            .map_err(|error| ApiError::from_root_cause(&error))?;
        let open = async |options| Client::from_channel(etcd_client::Channel::Tonic(channel.clone()), options).await;
        let client = match open(options).await.map_err(ApiError::from) {
            Err(error) if error.kind == ApiErrorKind::AuthNotEnabled => open(None).await?,
            client => client?,
        };
        Ok(Self { client })
    }

    pub async fn status(&self) -> ApiResult<Status> {
        let status = self.client.maintenance_client().status().await?;
        let header = status.header().ok_or_else(|| ApiError::other("its status has no header"))?;
        Ok(Status {
            cluster_id: ClusterId(header.cluster_id()),
            id: MemberId(header.member_id()),
            leader: Some(status.leader()).filter(|&id| id != 0).map(MemberId),
            learner: status.is_learner(),
            // A pre-release such as 3.7.0-rc.1 counts as its release.
            version: status.version().split(['-', '+']).next().unwrap_or_default().parse().map_err(ApiError::other)?,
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
        tolerate(ApiErrorKind::PermissionDenied, read)
    }

    /// Returns the values of all keys under `prefix`.
    pub async fn values(&self, prefix: &str) -> ApiResult<Vec<Vec<u8>>> {
        let range = self.client.kv_client().get(prefix, Some(GetOptions::new().with_prefix())).await?;
        Ok(range.kvs().iter().map(|pair| pair.value().to_vec()).collect())
    }

    /// Returns the member list as this member knows it. The list is known to be current only after a linearizable read.
    pub async fn members(&self) -> ApiResult<Vec<Listed>> {
        let list = self.client.cluster_client().member_list().await?;
        let listed = |member: &etcd_client::Member| Listed {
            id: MemberId(member.id()),
            name: member.name().into(),
            peer_url: Url::verbatim(member.peer_urls().join(",")),
            client_url: Url::endpoint_among(member.client_urls().iter().map(Url::verbatim)),
            learner: member.is_learner(),
        };
        Ok(list.members().iter().map(listed).collect())
    }

    pub async fn add_learner(&self, peer_url: &Url) -> ApiResult<()> {
        let options = Some(MemberAddOptions::new().with_is_learner());
        let added = self.client.cluster_client().member_add([peer_url.to_string()], options).await;
        tolerate(ApiErrorKind::PeerUrlExists, added)
    }

    /// Promotes a learner. This must be sent to the leader, because with auth on a follower cannot forward it.
    pub async fn promote(&self, id: MemberId) -> ApiResult<()> {
        tolerate(ApiErrorKind::MemberNotLearner, self.client.cluster_client().member_promote(id.0).await)
    }

    pub async fn remove(&self, id: MemberId) -> ApiResult<()> {
        tolerate(ApiErrorKind::MemberNotFound, self.client.cluster_client().member_remove(id.0).await)
    }

    pub async fn update_peer_url(&self, id: MemberId, peer_url: &Url) -> ApiResult<()> {
        Ok(self.client.cluster_client().member_update(id.0, [peer_url.to_string()]).await.map(drop)?)
    }

    /// Transfers the leadership. This must be sent to the leader.
    pub async fn move_leader(&self, to: MemberId) -> ApiResult<()> {
        Ok(self.client.maintenance_client().move_leader(to.0).await.map(drop)?)
    }
}

impl Alarm {
    /// Parses a text such as `memberID:123 alarm:NOSPACE`.
    fn parse(text: &str) -> Option<Self> {
        let field = |name: &str| text.split_once(name).and_then(|(_, rest)| rest.split_whitespace().next());
        Some(Self {
            kind: field("alarm:")?.parse().ok()?,
            member: field("memberID:").and_then(|id| id.parse().ok()).map(MemberId),
        })
    }
}
