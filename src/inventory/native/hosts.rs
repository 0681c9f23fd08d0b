//! Reads the inventory's `hosts` and `ssh` sections.

use std::path::Path;

use super::section::Section;
use crate::{
    host::HostName,
    inventory::{
        Host,
        findings::Findings,
        host_list::{ListedHost, Places},
        limits,
        node::{Entry, Node},
        values,
    },
    ssh::Login,
};

/// Reads the `ssh` section of `parent`. Settings that the section leaves out come from `outer`.
pub fn login(parent: &Section, outer: &Login, base: &Path) -> Login {
    let ssh = parent.section("ssh", &["user", "port", "key", "bastion"]);
    Login {
        user: ssh.get("user", values::user).or_else(|| outer.user.clone()),
        port: ssh.get("port", values::port).or(outer.port),
        key: ssh.get("key", |text| values::local_path(text, base)).or_else(|| outer.key.clone()),
        bastion: ssh.get("bastion", values::bastion).or_else(|| outer.bastion.clone()),
        ..outer.clone()
    }
}

pub fn read(hosts: &Node, shared: &Login, base: &Path, findings: &Findings) -> Vec<ListedHost> {
    let entries = hosts.entries().map_err(|why| format!("{why}; write each host as `name: {{ roles: [etcd] }}`"));
    let entries = findings.check(&hosts.place, "hosts", entries).unwrap_or_default();
    if let Some(entry) = entries.get(limits::HOSTS) {
        findings.error(&entry.node.place, limits::too_many_hosts());
        return Vec::new();
    }
    entries.iter().filter_map(|entry| host(entry, shared, base, findings)).collect()
}

fn host(Entry { key, node }: &Entry, shared: &Login, base: &Path, findings: &Findings) -> Option<ListedHost> {
    let keys = ["roles", "address", "ip", "advertise", "member_name", "ssh"];
    let section = Section::open(node, format!("hosts.{}", key.escape_debug()), &keys, findings);
    if section.items("roles").is_empty() && node.entries().is_ok() {
        section.error("roles", "give the host at least one of etcd, control-plane and worker");
    }
    let roles = section.list("roles", str::parse).into_iter().collect();
    let address = section.get("address", values::ssh_address);
    let ip = section.get("ip", values::ip);
    let advertise = section.get("advertise", values::reachable_address);
    let member_name = section.get("member_name", values::member_name);
    let login = login(&section, shared, base);
    let name: HostName = findings.check(&node.place, "hosts", key.parse())?;
    let places = Places {
        address: section.place("address").clone(),
        ip: section.place("ip").clone(),
        advertise: section.place("advertise").clone(),
        member_name: section.place("member_name").clone(),
    };
    Some(ListedHost { host: Host { name, roles, address, ip, advertise, member_name, login }, places })
}
