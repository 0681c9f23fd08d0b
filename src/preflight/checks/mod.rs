//! The checks, which are pure functions from evidence to results. Each has its own file. Those of Calico
//! and of Kubernetes are in `calico/` and `kubernetes/`.

mod access;
pub mod address;
mod bin_dir;
mod clock;
mod disk;
mod etcd_version;
mod existing;
mod flow;
mod fsync;
mod identity;
mod latency;
mod mtu;
mod os;
mod port;
mod resources;
mod swap;
mod time_sync;
mod tools;

use Check::{EachCalicoHost, EachEtcdHost, EachHost, EachKubernetesHost, EachNode, WholeCluster};

use super::{CheckId, CheckResult, Evidence, Finding, SurveyedHost, calico, downloads, kubernetes};
use crate::inventory::Role;

type HostCheck = fn(&Evidence, &SurveyedHost) -> Vec<CheckResult>;

/// The function of a check, and the hosts for which it is called.
enum Check {
    /// The function is called for each selected host.
    EachHost(HostCheck),
    /// The function is called for each selected host that has the role etcd.
    EachEtcdHost(HostCheck),
    /// The function is called for each selected host that runs Calico.
    EachCalicoHost(HostCheck),
    /// The function is called for each selected host on which quorate installs Kubernetes.
    EachKubernetesHost(HostCheck),
    /// The function is called for each selected host that is of one of those two kinds.
    EachNode(HostCheck),
    /// The function is called once, and sets the host of each result itself.
    WholeCluster(fn(&Evidence) -> Vec<CheckResult>),
}

/// Every check with its id, in the order of the report.
const CHECKS: &[(CheckId, Check)] = &[
    (CheckId::Ssh, WholeCluster(access::ssh)),
    (CheckId::Sudo, WholeCluster(access::sudo)),
    (CheckId::Os, EachHost(os::check)),
    (CheckId::Tools, EachHost(tools::check)),
    (CheckId::Swap, EachHost(swap::check)),
    (CheckId::Flow, WholeCluster(flow::check)),
    (CheckId::Port, EachHost(port::check)),
    (CheckId::Clock, WholeCluster(clock::check)),
    (CheckId::TimeSync, EachHost(time_sync::check)),
    (CheckId::Address, EachHost(address::check)),
    (CheckId::Mtu, WholeCluster(mtu::check)),
    (CheckId::Latency, WholeCluster(latency::check)),
    (CheckId::Disk, EachEtcdHost(disk::check)),
    (CheckId::BinDir, EachHost(bin_dir::check)),
    (CheckId::Fsync, EachEtcdHost(fsync::check)),
    (CheckId::Resources, EachHost(resources::check)),
    (CheckId::Identity, EachHost(identity::check)),
    (CheckId::EtcdVersion, WholeCluster(etcd_version::check)),
    (CheckId::Download, WholeCluster(downloads::check)),
    (CheckId::Existing, EachEtcdHost(existing::check)),
    (CheckId::Kernel, EachNode(calico::kernel::check)),
    (CheckId::PodCidr, EachNode(calico::pod_cidr::check)),
    (CheckId::NetworkManager, EachCalicoHost(calico::network_manager::check)),
    (CheckId::Forwarding, EachNode(calico::forwarding::check)),
    (CheckId::CalicoVersion, WholeCluster(calico::version::check)),
    (CheckId::Libraries, EachCalicoHost(calico::libraries::check)),
    (CheckId::Cgroups, EachKubernetesHost(kubernetes::cgroups::check)),
    (CheckId::Runtime, EachKubernetesHost(kubernetes::runtime::check)),
    (CheckId::ResolvConf, EachKubernetesHost(kubernetes::dns::check)),
    (CheckId::Images, EachKubernetesHost(kubernetes::images::check)),
    (CheckId::KubernetesVersion, WholeCluster(kubernetes::release::check)),
];

pub fn ids() -> impl Iterator<Item = CheckId> {
    CHECKS.iter().map(|(id, _)| *id)
}

pub fn run_all(evidence: &Evidence) -> Vec<Finding> {
    let on_hosts = |check: &HostCheck, applies: fn(&&SurveyedHost) -> bool| -> Vec<CheckResult> {
        let on_host = |host: &SurveyedHost| {
            check(evidence, host).into_iter().map(|result| result.on(host.name)).collect::<Vec<_>>()
        };
        evidence.selected_hosts().filter(applies).flat_map(on_host).collect()
    };
    let mut findings = Vec::new();
    for (id, check) in CHECKS {
        let results = match check {
            EachHost(check) => on_hosts(check, |_| true),
            EachEtcdHost(check) => on_hosts(check, |host| host.has(Role::Etcd)),
            EachCalicoHost(check) => on_hosts(check, |host| host.runs_calico),
            EachKubernetesHost(check) => on_hosts(check, |host| host.runs_kubernetes),
            EachNode(check) => on_hosts(check, |host| host.runs_calico || host.runs_kubernetes),
            WholeCluster(check) => check(evidence),
        };
        findings.extend(results.into_iter().map(|result| result.into_finding(*id)));
    }
    findings
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;

    #[test]
    fn every_id_has_one_check() {
        assert_eq!(Vec::from_iter(ids()), Vec::from_iter(CheckId::iter()));
    }

    #[test]
    fn an_id_is_spelled_the_same_in_json_in_text_and_in_ignore() {
        for id in CheckId::iter() {
            assert_eq!(serde_json::to_value(id).unwrap(), id.to_string());
            assert_eq!(id.to_string().parse(), Ok(id));
        }
    }

    #[test]
    fn every_check_has_its_row_in_the_manual() {
        let manual = include_str!("../../../docs/preflight.md");
        for id in CheckId::iter() {
            assert!(manual.contains(&format!("\n| `{id}` |")), "docs/preflight.md lacks {id}");
        }
    }
}
