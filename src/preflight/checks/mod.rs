//! The checks: pure functions from evidence to findings, one file each.

mod access;
pub mod address;
mod clock;
mod disk;
mod etcd_version;
mod existing;
mod flow;
mod fsync;
mod identity;
mod kernel;
mod latency;
mod mtu;
mod network_manager;
mod os;
mod pod_cidr;
mod port;
mod resources;
mod swap;
mod time_sync;
mod tools;

use Judge::{Calico, Etcd, Host, Whole};

use super::{Evidence, Finding, Site};
use crate::inventory::Role;

type OfHost = fn(&Evidence, &Site) -> Vec<Finding>;

enum Judge {
    /// Asked about each host that is judged; about each such etcd host; about each such host of Calico's.
    Host(OfHost),
    Etcd(OfHost),
    Calico(OfHost),
    /// Asked once, and says itself which host a finding is about.
    Whole(fn(&Evidence) -> Vec<Finding>),
}

/// Each check with its stable id, in the order of the report.
const CHECKS: &[(&str, Judge)] = &[
    ("ssh", Whole(access::ssh)),
    ("sudo", Whole(access::sudo)),
    ("os", Host(os::check)),
    ("tools", Host(tools::check)),
    ("swap", Host(swap::check)),
    ("flow", Whole(flow::check)),
    ("port", Host(port::check)),
    ("clock", Whole(clock::check)),
    ("time-sync", Host(time_sync::check)),
    ("address", Host(address::check)),
    ("mtu", Whole(mtu::check)),
    ("latency", Whole(latency::check)),
    ("disk", Etcd(disk::check)),
    ("fsync", Etcd(fsync::check)),
    ("resources", Host(resources::check)),
    ("identity", Host(identity::check)),
    ("etcd-version", Whole(etcd_version::check)),
    ("existing", Etcd(existing::check)),
    ("kernel", Calico(kernel::check)),
    ("pod-cidr", Calico(pod_cidr::check)),
    ("network-manager", Calico(network_manager::check)),
];

pub fn ids() -> Vec<&'static str> {
    CHECKS.iter().map(|(id, _)| *id).collect()
}

pub fn judge(evidence: &Evidence) -> Vec<Finding> {
    let each = |check: &OfHost, applies: fn(&&Site) -> bool| -> Vec<Finding> {
        let of =
            |site: &Site| check(evidence, site).into_iter().map(|finding| finding.on(site.name)).collect::<Vec<_>>();
        evidence.judged().filter(applies).flat_map(of).collect()
    };
    let mut findings = Vec::new();
    for (id, judge) in CHECKS {
        let own = match judge {
            Host(check) => each(check, |_| true),
            Etcd(check) => each(check, |site| site.has(Role::Etcd)),
            Calico(check) => each(check, |site| site.runs_calico),
            Whole(check) => check(evidence),
        };
        findings.extend(own.into_iter().map(|finding| Finding { id, ..finding }));
    }
    findings
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_check_has_its_row_in_the_manual() {
        let manual = include_str!("../../../docs/preflight.md");
        for id in super::ids() {
            assert!(manual.contains(&format!("\n| `{id}` |")), "docs/preflight.md lacks {id}");
        }
    }
}
