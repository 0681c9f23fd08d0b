//! Reads the inventory's `preflight` section.

use std::collections::BTreeMap;

use super::section::Section;
use crate::{
    host::HostName,
    inventory::{Flow, Host, Hosts, Ignore, Preflight, findings::closest_match, node::Node, values},
};

type Names<'a> = BTreeMap<&'a str, &'a HostName>;

pub fn read(top: &Section, hosts: &[Host]) -> Preflight {
    let section = top.section("preflight", &["ignore", "flows"]);
    // If no host could be read, every host name in this section would be reported as unknown.
    if hosts.is_empty() {
        return Preflight::default();
    }
    let names: Names = hosts.iter().map(|host| (host.name.as_str(), &host.name)).collect();
    Preflight {
        ignore: section.list("ignore", |text| ignore(text, &names)),
        flows: section.items("flows").iter().filter_map(|node| flow(&section, node, &names)).collect(),
    }
}

fn ignore(text: &str, names: &Names) -> Result<Ignore, String> {
    let ignore: Ignore = text.parse()?;
    match ignore.host.as_ref().map(HostName::as_str) {
        Some(host) if !names.contains_key(host) => {
            Err(format!("there is no host {host}{}", typo_hint(host, &[], names)))
        }
        _ => Ok(ignore),
    }
}

fn flow(parent: &Section, node: &Node, names: &Names) -> Option<Flow> {
    let section = Section::open(node, "preflight.flows".into(), &["from", "to", "port", "protocol"], parent.findings);
    node.entries().ok()?;
    let [from, to] = ["from", "to"].map(|key| section.require(key, |text| flow_end(text, names)));
    let port = section.require("port", values::port);
    let protocol = section.get("protocol", str::parse).unwrap_or_default();
    Some(Flow { from: from?, to: to?, port: port?, protocol })
}

/// Parses the `from` or `to` of a flow. If a role and a host have the same name, the role is meant.
fn flow_end(text: &str, names: &Names) -> Result<Hosts, String> {
    let host = || names.get(text).map(|&name| Hosts::One(name.clone()));
    let unknown = || typo_hint(text, &["etcd", "control-plane", "worker"], names);
    let hosts = text.parse().ok().map(Hosts::Role).or_else(host);
    hosts.ok_or_else(|| format!("{text:?} is neither a role nor a host{}", unknown()))
}

fn typo_hint(word: &str, roles: &[&str], names: &Names) -> String {
    // Comparing names is slow, so in a large inventory only the first 200 hosts are candidates.
    let candidates = roles.iter().chain(names.keys().take(200)).copied();
    closest_match(word, candidates).map(|name| format!(": did you mean `{name}`?")).unwrap_or_default()
}
