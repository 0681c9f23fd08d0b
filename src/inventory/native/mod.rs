//! quorate's own format.

mod calico;
mod etcd;
mod hosts;
mod preflight;
mod section;

use std::path::Path;

use super::{Cluster, Kubernetes, findings::Findings, node::Node, roster::Roster, values};
use crate::ssh::Login;
use section::Section;

const KEYS: &[&str] = &["name", "ssh", "hosts", "hosts_from", "etcd", "pki", "calico", "kubernetes", "preflight"];

pub fn read(root: &Node, default_name: String, folder: &Path, findings: &Findings) -> Cluster {
    let top = Section::open(root, String::new(), KEYS, findings);
    let login = hosts::login(&top, &Login::default(), folder);
    let hosts = top.node("hosts").map(|hosts| hosts::read(hosts, &login, folder, findings));
    if hosts.is_none() {
        top.error("hosts", "list the hosts here, or name an Ansible inventory in `hosts_from`");
    }
    let roster = Roster { hosts: hosts.unwrap_or_default(), login, settings: Vec::new() };
    roster.check(&root.place, findings);
    let top = top.inheriting(&roster.settings);
    let hosts: Vec<_> = roster.hosts.into_iter().map(|listed| listed.host).collect();
    Cluster {
        name: top.get("name", values::cluster_name).unwrap_or(default_name),
        folder: folder.to_owned(),
        login: roster.login,
        etcd: etcd::read(&top, folder),
        pki: etcd::pki(&top, folder),
        calico: calico::read(&top, &hosts, folder),
        kubernetes: Kubernetes { endpoint: top.section("kubernetes", &["endpoint"]).get("endpoint", values::endpoint) },
        preflight: preflight::read(&top, &hosts),
        hosts,
        warnings: Vec::new(),
    }
}
