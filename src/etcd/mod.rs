//! etcd itself: its API, releases and configuration.

mod release;
mod source;
mod version;

pub use release::Release;
pub use source::Source;
pub use version::{Fault, Version};

/// Keys of etcd's config file that quorate sets or forbids, and `etcd.config` therefore cannot.
pub const RESERVED_KEYS: &[&str] = &[
    "name",
    "data-dir",
    "wal-dir",
    "listen-peer-urls",
    "listen-client-urls",
    "listen-metrics-urls",
    "initial-advertise-peer-urls",
    "advertise-client-urls",
    "initial-cluster",
    "initial-cluster-state",
    "initial-cluster-token",
    "client-transport-security",
    "peer-transport-security",
    "force-new-cluster",
    "strict-reconfig-check",
    "discovery",
    "discovery-srv",
    "discovery-token",
    "discovery-endpoints",
    "logger",
];
