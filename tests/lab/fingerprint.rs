//! Proves that nothing on a host has changed.

use std::collections::BTreeSet;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::Lab;

/// Files with their owner, mode, time and checksum, and which process etcd is. What etcd keeps in `member/` is left out.
#[derive(PartialEq, Eq)]
pub struct Fingerprint {
    hosts: Vec<String>,
    lines: BTreeSet<String>,
}

impl Lab {
    #[track_caller]
    pub fn fingerprint(&self, host: &str) -> Fingerprint {
        self.fingerprints(&[host])
    }

    #[track_caller]
    pub fn fingerprints(&self, hosts: &[&str]) -> Fingerprint {
        let mut lines = BTreeSet::new();
        for host in hosts {
            lines.extend(self.sh(host, include_str!("fingerprint.sh")).lines().map(|line| format!("{host}: {line}")));
        }
        Fingerprint { hosts: hosts.iter().map(ToString::to_string).collect(), lines }
    }

    /// What differs on the hosts of `before` now, as `-` and `+` lines.
    #[track_caller]
    pub fn changes_since(&self, before: &Fingerprint) -> String {
        let now = self.fingerprints(&before.hosts.iter().map(String::as_str).collect::<Vec<_>>());
        let gone = before.lines.difference(&now.lines).map(|line| format!("- {line}\n"));
        gone.chain(now.lines.difference(&before.lines).map(|line| format!("+ {line}\n"))).collect()
    }

    #[track_caller]
    pub fn assert_unchanged(&self, before: &Fingerprint) {
        let changes = self.changes_since(before);
        assert!(changes.is_empty(), "hosts have changed:\n{changes}");
    }
}

/// Thousands of lines would bury a failure. `assert_unchanged` shows those that differ.
impl fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut hasher = DefaultHasher::new();
        self.lines.hash(&mut hasher);
        write!(f, "{:016x} of {}", hasher.finish(), self.hosts.join(", "))
    }
}
