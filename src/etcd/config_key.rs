//! The keys of etcd's config file, with the type of each and the minor versions that have it.

use std::ops::RangeInclusive;

use super::{ValueType, ValueType::*, Version};

/// A key that `etcd.config` may set.
#[derive(Debug)]
pub struct ConfigKey {
    pub name: &'static str,
    pub value_type: ValueType,
    minors: RangeInclusive<u32>,
}

impl ConfigKey {
    pub fn named(name: &str) -> Option<&'static Self> {
        KEYS.iter().find(|key| key.name == name)
    }

    pub fn all() -> impl Iterator<Item = &'static Self> {
        KEYS.iter()
    }

    /// Returns true if `version` is known to read this key. Nothing is known of a version that is newer than the table.
    pub fn is_read_by(&self, version: Version) -> bool {
        version.major == 3 && self.minors.contains(&version.minor)
    }

    /// Returns true if `version` is known to ignore this key.
    pub fn is_ignored_by(&self, version: Version) -> bool {
        !version.is_newer_than_known() && !self.is_read_by(version)
    }

    pub fn is_in_every_version(&self) -> bool {
        self.minors == (4..=7)
    }

    /// Returns the versions that have this key, as in "3.4 to 3.6".
    pub fn versions(&self) -> String {
        let (first, last) = (self.minors.start(), self.minors.end());
        if first == last { format!("3.{first}") } else { format!("3.{first} to 3.{last}") }
    }

    /// Returns the key that `version` has for the same setting, with or without the prefix `experimental-`.
    pub fn counterpart_in(&self, version: Version) -> Option<&'static Self> {
        let stem = |key: &Self| key.name.trim_start_matches("experimental-").replace("catch-up", "catchup");
        KEYS.iter().find(|other| other.is_read_by(version) && stem(other) == stem(self))
    }
}

const fn key(name: &'static str, value_type: ValueType, minors: RangeInclusive<u32>) -> ConfigKey {
    ConfigKey { name, value_type, minors }
}

/// These are the json tags of the structs `Config` and `configJSON` in etcd's `embed/config.go` at v3.4.45, v3.5.33,
/// v3.6.14 and v3.7.1. The keys that quorate reserves are left out, and so are the two that only a Go program can fill.
const KEYS: &[ConfigKey] = &[
    key("auth-token", Text, 4..=7),
    key("auth-token-ttl", Uint, 4..=7),
    key("auto-compaction-mode", CompactionMode, 4..=7),
    key("auto-compaction-retention", Retention, 4..=7),
    key("backend-batch-interval", Nanoseconds, 4..=7),
    key("backend-batch-limit", Int, 4..=7),
    key("backend-bbolt-freelist-type", Text, 5..=7),
    key("bcrypt-cost", Uint, 4..=7),
    key("bootstrap-defrag-threshold-megabytes", Uint, 6..=7),
    key("cipher-suites", List, 4..=7),
    key("compact-hash-check-time", Nanoseconds, 6..=7),
    key("compaction-batch-limit", Int, 6..=7),
    key("compaction-sleep-interval", Nanoseconds, 6..=7),
    key("corrupt-check-time", Nanoseconds, 6..=7),
    key("cors", CommaList, 4..=7),
    key("debug", Bool, 4..=4),
    key("discovery-proxy", Text, 4..=6),
    key("discovery-srv-name", Text, 4..=7),
    key("distributed-tracing-address", Text, 6..=7),
    key("distributed-tracing-instance-id", Text, 6..=7),
    key("distributed-tracing-sampling-rate", Int, 6..=7),
    key("distributed-tracing-service-name", Text, 6..=7),
    key("downgrade-check-time", Nanoseconds, 6..=7),
    key("election-timeout", Milliseconds, 4..=7),
    key("enable-distributed-tracing", Bool, 6..=7),
    key("enable-grpc-gateway", Bool, 4..=7),
    key("enable-log-rotation", Bool, 5..=7),
    key("enable-pprof", Bool, 4..=7),
    key("enable-v2", Bool, 4..=5),
    key("experimental-backend-bbolt-freelist-type", Text, 4..=4),
    key("experimental-bootstrap-defrag-threshold-megabytes", Uint, 5..=6),
    key("experimental-compact-hash-check-enabled", Bool, 5..=6),
    key("experimental-compact-hash-check-time", Nanoseconds, 5..=6),
    key("experimental-compaction-batch-limit", Int, 4..=6),
    key("experimental-compaction-sleep-interval", Nanoseconds, 5..=6),
    key("experimental-corrupt-check-time", Nanoseconds, 4..=6),
    key("experimental-distributed-tracing-address", Text, 5..=6),
    key("experimental-distributed-tracing-instance-id", Text, 5..=6),
    key("experimental-distributed-tracing-sampling-rate", Int, 5..=6),
    key("experimental-distributed-tracing-service-name", Text, 5..=6),
    key("experimental-downgrade-check-time", Nanoseconds, 5..=6),
    key("experimental-enable-distributed-tracing", Bool, 5..=6),
    key("experimental-enable-lease-checkpoint", Bool, 4..=6),
    key("experimental-enable-lease-checkpoint-persist", Bool, 4..=6),
    key("experimental-enable-v2v3", Text, 4..=5),
    key("experimental-initial-corrupt-check", Bool, 4..=6),
    key("experimental-memory-mlock", Bool, 5..=6),
    key("experimental-peer-skip-client-san-verification", Bool, 6..=6),
    key("experimental-snapshot-catch-up-entries", Uint, 5..=6),
    key("experimental-stop-grpc-service-on-defrag", Bool, 5..=6),
    key("experimental-txn-mode-write-with-shared-buffer", Bool, 5..=6),
    key("experimental-warning-apply-duration", Nanoseconds, 4..=6),
    key("experimental-warning-unary-request-duration", Nanoseconds, 6..=6),
    key("experimental-watch-progress-notify-interval", Nanoseconds, 4..=6),
    key("feature-gates", CommaList, 6..=7),
    key("grpc-keepalive-interval", Nanoseconds, 4..=7),
    key("grpc-keepalive-min-time", Nanoseconds, 4..=7),
    key("grpc-keepalive-timeout", Nanoseconds, 4..=7),
    key("heartbeat-interval", Milliseconds, 4..=7),
    key("host-whitelist", CommaList, 4..=7),
    key("initial-election-tick-advance", Bool, 4..=7),
    key("listen-client-http-urls", CommaList, 4..=7),
    key("log-format", Text, 6..=7),
    key("log-level", Text, 4..=7),
    key("log-output", List, 4..=4),
    key("log-outputs", List, 4..=7),
    key("log-package-levels", Text, 4..=4),
    key("log-rotation-config-json", Text, 5..=7),
    key("max-concurrent-streams", Uint32, 4..=7),
    key("max-learners", Int, 6..=7),
    key("max-request-bytes", Uint, 4..=7),
    key("max-snapshots", Uint, 4..=7),
    key("max-txn-ops", Uint, 4..=7),
    key("max-wals", Uint, 4..=7),
    key("memory-mlock", Bool, 6..=7),
    key("metrics", Text, 4..=7),
    key("next-cluster-version-compatible", Bool, 4..=4),
    key("pre-vote", Bool, 4..=7),
    key("quota-backend-bytes", Int, 4..=7),
    key("self-signed-cert-validity", Uint, 5..=7),
    key("snapshot-catchup-entries", Uint, 6..=7),
    key("snapshot-count", Uint, 4..=7),
    key("socket-options", SocketOptions, 5..=7),
    key("tls-max-version", Text, 4..=7),
    key("tls-min-version", Text, 4..=7),
    key("unsafe-no-fsync", Bool, 4..=7),
    key("v2-deprecation", Text, 5..=7),
    key("warning-apply-duration", Nanoseconds, 6..=7),
    key("warning-unary-request-duration", Nanoseconds, 6..=7),
    key("watch-progress-notify-interval", Nanoseconds, 6..=7),
];
