//! The `download` check: the programs that hosts lack can be had. Nothing is downloaded.

use std::collections::BTreeSet;

use futures::future::join_all;
use tokio::task::block_in_place;

use super::{CheckResult, Evidence, SurveyedHost, kubernetes};
use crate::{
    artifact::Download,
    error::Result,
    etcd::Release,
    host::{Arch, Fleet, HostName},
    inventory::{Downloads, Role},
    report::Report,
    transfer::probe_from_host,
};

/// Whether what is named can be had by this host, or by the controller.
pub type Probe = (Option<HostName>, String, Result<()>);

pub async fn probe(fleet: &Fleet, evidence: &Evidence<'_>, is_for_plan: bool, report: &Report) -> Vec<Probe> {
    let (cluster, version) = (evidence.cluster, evidence.version);
    let lacks_etcd = |host: &SurveyedHost| {
        let etcd = &host.machine.etcd;
        host.has(Role::Etcd) && etcd.version != Some(version) && (is_for_plan || !etcd.has_data)
    };
    let (mut probes, mut of_controller, mut of_hosts) = (Vec::new(), BTreeSet::<Arch>::new(), Vec::new());
    for (host, arch) in evidence.selected_hosts().filter_map(|host| Some((host, host.machine.facts.arch()?))) {
        let mut downloads: Vec<Download> = Vec::new();
        match Release::download(&cluster.etcd.source, version, arch) {
            _ if !lacks_etcd(host) => {}
            Ok(Some(download)) if cluster.downloads == Downloads::Hosts => downloads.push(download),
            _ => drop(of_controller.insert(arch)),
        }
        let is_new_node = host.runs_kubernetes && host.survey.get(kubernetes::MARKER).is_none();
        let of_node =
            evidence.kubernetes.iter().filter(|_| is_new_node).filter_map(|it| it.downloads_of_hosts.get(&arch));
        downloads.extend(of_node.flatten().cloned());
        of_hosts.extend(downloads.into_iter().map(|download| (host.name, download)));
    }
    for arch in of_controller {
        let outcome = match Release::download(&cluster.etcd.source, version, arch) {
            Ok(Some(download)) => block_in_place(|| download.require_available()),
            Ok(None) | Err(_) => Release::obtain(&cluster.etcd.source, version, arch, report).await.map(drop),
        };
        probes.push((None, format!("etcd {version} for {arch}"), outcome));
    }
    let from_host = async |(name, download): (&HostName, Download)| {
        let outcome = async { probe_from_host(fleet.host(name)?, &download).await }.await;
        (Some(name.clone()), download.label, outcome)
    };
    probes.extend(join_all(of_hosts.into_iter().map(from_host)).await);
    probes
}

pub fn check(evidence: &Evidence) -> Vec<CheckResult> {
    let result = |(host, what, outcome): &Probe| {
        let result = match outcome {
            Ok(()) => CheckResult::pass(format!("{what} can be had")),
            Err(error) => CheckResult::fail(&error.message, error.help.clone().unwrap_or_default()),
        };
        host.iter().fold(result, CheckResult::on)
    };
    evidence.downloads.iter().map(result).collect()
}
