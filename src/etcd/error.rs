//! Why a request to etcd failed.

use std::time::Duration;

use crate::report::duration;

pub type ApiResult<T> = Result<T, ApiError>;

/// An error from etcd, or from the connection to etcd.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub kind: ApiErrorKind,
    pub message: String,
}

/// The errors of etcd that quorate acts on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ApiErrorKind {
    AuthFailed,
    AuthNotEnabled,
    Compacted,
    Corrupt,
    LearnerNotReady,
    MemberNotFound,
    MemberNotLearner,
    NoPassword,
    NoSpace,
    PeerUrlExists,
    PermissionDenied,
    RoleExists,
    RoleNotFound,
    TooManyLearners,
    Unhealthy,
    UserExists,
    UserNotFound,
    Other,
}

/// Many of etcd's errors share a gRPC code, so its own client also tells them apart by their text. The first match
/// counts, because one text is the beginning of another.
const KINDS: &[(&str, ApiErrorKind)] = &[
    ("password was given for no password user", ApiErrorKind::NoPassword),
    ("authentication failed", ApiErrorKind::AuthFailed),
    ("authentication is not enabled", ApiErrorKind::AuthNotEnabled),
    ("required revision has been compacted", ApiErrorKind::Compacted),
    ("corrupt cluster", ApiErrorKind::Corrupt),
    ("can only promote a learner member which is in sync", ApiErrorKind::LearnerNotReady),
    ("member not found", ApiErrorKind::MemberNotFound),
    ("can only promote a learner member", ApiErrorKind::MemberNotLearner),
    ("database space exceeded", ApiErrorKind::NoSpace),
    ("Peer URLs already exists", ApiErrorKind::PeerUrlExists),
    ("permission denied", ApiErrorKind::PermissionDenied),
    ("role name already exists", ApiErrorKind::RoleExists),
    ("role name not found", ApiErrorKind::RoleNotFound),
    ("too many learner members", ApiErrorKind::TooManyLearners),
    ("unhealthy cluster", ApiErrorKind::Unhealthy),
    ("user name already exists", ApiErrorKind::UserExists),
    ("user name not found", ApiErrorKind::UserNotFound),
];

impl ApiError {
    /// Makes an error that did not come from etcd itself.
    pub fn other(message: impl ToString) -> Self {
        Self { kind: ApiErrorKind::Other, message: message.to_string() }
    }

    /// Makes an error from the innermost cause of a failed connection.
    pub(super) fn from_root_cause(mut error: &dyn std::error::Error) -> Self {
        while let Some(source) = error.source() {
            error = source;
        }
        Self::other(error)
    }

    /// Returns true if repeating the request cannot help.
    pub fn is_permanent(&self) -> bool {
        use ApiErrorKind::*;
        matches!(self.kind, TooManyLearners | PermissionDenied | UserNotFound | NoSpace | Corrupt)
    }
}

impl From<etcd_client::Error> for ApiError {
    fn from(error: etcd_client::Error) -> Self {
        match &error {
            etcd_client::Error::GRpcStatus(status) if std::error::Error::source(status).is_some() => {
                Self::from_root_cause(status)
            }
            etcd_client::Error::GRpcStatus(status) => {
                let known = KINDS.iter().find(|(text, _)| status.message().contains(text));
                Self { kind: known.map_or(ApiErrorKind::Other, |(_, kind)| *kind), message: status.message().into() }
            }
            etcd_client::Error::TransportError(error) => Self::from_root_cause(error),
            other => Self::other(other),
        }
    }
}

/// Counts an error of this kind as success. With the kind that means "already done", a request whose reply was lost
/// can be repeated.
pub(super) fn tolerate<T>(kind: ApiErrorKind, reply: Result<T, etcd_client::Error>) -> ApiResult<()> {
    match reply.map_err(ApiError::from) {
        Err(error) if error.kind != kind => Err(error),
        _ => Ok(()),
    }
}

/// Gives up on a request that has no answer within `limit`.
pub async fn within<T>(limit: Duration, request: impl Future<Output = ApiResult<T>>) -> ApiResult<T> {
    let late = |_| Err(ApiError::other(format!("no answer in {}", duration(limit))));
    tokio::time::timeout(limit, request).await.unwrap_or_else(late)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_learner_that_lags_is_not_taken_for_promoted() {
        let promote = |text: &str| {
            let reply = Err::<(), _>(etcd_client::Error::GRpcStatus(tonic::Status::failed_precondition(text)));
            tolerate(ApiErrorKind::MemberNotLearner, reply)
        };
        assert!(promote("etcdserver: can only promote a learner member").is_ok());
        assert!(promote("etcdserver: can only promote a learner member which is in sync with leader").is_err());
    }
}
