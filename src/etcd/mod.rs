//! etcd itself: its API, releases and configuration.

mod api;
mod auth;
mod config;
mod config_key;
mod config_value;
mod dial;
mod env;
mod error;
mod fault;
mod id;
pub mod journal;
pub mod layout;
mod marker;
mod metrics;
mod release;
mod restoring;
mod snapshot;
mod space;
mod timer;
mod version;
pub mod wal;

#[cfg(test)]
pub use api::Alarm;
pub use api::{AlarmKind, Api, Listed, Status};
pub use auth::{Auth, ROOT, User};
pub use config::{Bootstrap, Config, RESERVED_KEYS, Settings, UNTRIED_KEYS, tuning};
pub use config_key::ConfigKey;
pub use config_value::{SOCKET_OPTIONS, ValueType, whole_number};
pub use dial::Dial;
pub use env::{EnvFile, etcdctl_env};
pub use error::{ApiError, ApiErrorKind, ApiResult, within};
pub use fault::{FAULTS_AS_OF, Fault, Trigger};
pub use id::{ClusterId, MemberId, Url};
pub use marker::{ClusterGeneration, Marker, Removed};
pub use metrics::Metrics;
pub use release::Release;
pub use restoring::{InitialMember, Provenance, Restoring};
pub use snapshot::Snapshot;
pub use timer::Timer;
pub use version::Version;
