//! Reads inventories in quorate's own YAML format.

mod calico;
mod etcd;
mod etcd_config;
mod hosts;
mod kubernetes;
mod preflight;
mod section;

use std::path::Path;

use section::Section;

use super::{
    Cluster,
    ansible::{self, Sources},
    findings::Findings,
    host_list::HostList,
    input::{self, Input},
    node::{Node, Value},
    values,
};
use crate::ssh::Login;

const KEYS: &[&str] =
    &["name", "ssh", "hosts", "hosts_from", "bin_dir", "downloads", "etcd", "pki", "calico", "kubernetes", "preflight"];

pub fn read(root: &Node, default_name: String, findings: &Findings) -> Cluster {
    let folder = root.place.file.folder();
    let top = Section::open(root, String::new(), KEYS, findings);
    let login = hosts::login(&top, &Login::default(), &folder);
    let host_list = match (top.node("hosts"), top.has("hosts_from")) {
        (Some(hosts), false) => {
            HostList { hosts: hosts::read(hosts, &login, &folder, findings), login, settings: Vec::new() }
        }
        (None, true) => {
            let is_written = |path: &str| path.split('.').try_fold(root, Node::get).is_some_and(|node| !node.is_null());
            let sources = top.get("hosts_from", |text| ansible_sources(text, &folder, findings)).flatten();
            sources.map(|sources| ansible::read(&sources, &login, &is_written, findings)).unwrap_or_default()
        }
        (hosts, _) => {
            let not_both = if hosts.is_some() { ", but not both" } else { "" };
            top.error("hosts", format!("list the hosts here, or name an Ansible inventory in `hosts_from`{not_both}"));
            HostList::default()
        }
    };
    build_cluster(top, host_list, default_name, &folder)
}

/// Reads an Ansible inventory as if a native inventory named it in `hosts_from` and set nothing else.
pub fn read_ansible_only(sources: &Sources, name: String, findings: &Findings) -> Cluster {
    let root = Node { value: Value::Null, place: sources.whole.clone() };
    let host_list = ansible::read(sources, &Login::default(), &|_| false, findings);
    build_cluster(Section::open(&root, String::new(), KEYS, findings), host_list, name, &sources.folder)
}

fn ansible_sources(text: &str, folder: &Path, findings: &Findings) -> Result<Option<Sources>, String> {
    let path = values::local_path(text, folder)?;
    match input::open(&path, findings).map_err(|error| format!("cannot read {}: {error}", path.display()))? {
        Some(Input::Native(_)) => Err(format!("{} is not an Ansible inventory", path.display())),
        Some(Input::Ansible(sources)) => Ok(Some(sources)),
        None => Ok(None),
    }
}

fn build_cluster(top: Section, host_list: HostList, default_name: String, folder: &Path) -> Cluster {
    host_list.check(top.place("hosts"), top.findings);
    let top = top.inheriting(&host_list.settings);
    let hosts: Vec<_> = host_list.hosts.into_iter().map(|listed| listed.host).collect();
    Cluster {
        name: top.get("name", values::cluster_name).unwrap_or(default_name),
        folder: folder.to_owned(),
        login: host_list.login,
        bin_dir: top.get("bin_dir", str::parse),
        downloads: top.get("downloads", str::parse).unwrap_or_default(),
        etcd: etcd::read(&top, folder),
        pki: etcd::pki(&top, folder),
        calico: calico::read(&top, &hosts, folder),
        kubernetes: kubernetes::read(&top, folder),
        preflight: preflight::read(&top, &hosts),
        hosts,
        warnings: Vec::new(),
    }
}
