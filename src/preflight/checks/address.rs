//! The `address` check: the host has the address that it is meant to use, and its peers see a source address that its
//! certificate holds.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use crate::{
    host::{Address, Interface},
    observe::Origin,
    preflight::{CheckResult, Evidence, SurveyedHost, or_pass},
    report::list,
};

/// The name prefixes of interfaces that lead to containers and virtual machines, and therefore not to a peer.
const VIRTUAL_INTERFACES: [&str; 11] =
    ["docker", "br-", "virbr", "lxc", "lxd", "podman", "cni", "flannel", "kube-", "tunl", "nodelocaldns"];

pub fn check(evidence: &Evidence, host: &SurveyedHost) -> Vec<CheckResult> {
    let facts = &host.machine.facts;
    if host.survey.lacks("ip") {
        return vec![CheckResult::skip("the `ip` program is not installed")];
    }
    let Some(own) = &host.machine.addressing else {
        return vec![CheckResult::fail(
            "it has no address but loopback",
            "give the host an address, or set its `ip` in the inventory",
        )];
    };
    let is_virtual =
        |name: &str| name.contains("cali") || VIRTUAL_INTERFACES.iter().any(|start| name.starts_with(start));
    let candidates: Vec<&Interface> = facts.interfaces.iter().filter(|it| it.global && !is_virtual(&it.name)).collect();
    let named = |interface: &&Interface| format!("{} on {}", interface.net.addr(), interface.name);
    if !facts.has(own.ip) {
        let has = if candidates.is_empty() { "none".into() } else { list(candidates.iter().map(named)) };
        let help =
            "set `ip` to an address of the host; an address that NAT forwards to the host belongs in `advertise`";
        return vec![CheckResult::fail(format!("its ip {} is on no interface: it has {has}", own.ip), help)];
    }
    let chosen = format!("uses {}, {}", own.ip, own.origin);
    let interface = facts.interfaces.iter().find(|it| it.net.addr() == own.ip).map(|it| &it.name);
    let is_alternative =
        |other: &&Interface| other.net.addr().is_ipv4() == own.ip.is_ipv4() && Some(&other.name) != interface;
    let alternatives: Vec<String> = candidates.into_iter().filter(is_alternative).map(|other| named(&other)).collect();
    let doubt = (!alternatives.is_empty() && !matches!(own.origin, Origin::Given | Origin::InUse)).then(|| {
        CheckResult::warn(
            format!("{chosen}, but also has {}", list(alternatives)),
            "set the host's `ip` in the inventory to choose one",
        )
    });
    or_pass(
        sources_outside_certificate(evidence, host).into_iter().chain(doubt).chain(name_on_loopback(host, own.ip)),
        chosen,
    )
}

/// Debian's installer maps a host's own name to 127.0.1.1, where etcd does not listen.
fn name_on_loopback(host: &SurveyedHost, ip: IpAddr) -> Option<CheckResult> {
    let mut resolved = host.survey.lines("advertised").filter_map(|line| line.split_whitespace().next()?.parse().ok());
    let (name, loopback) = (host.advertise()?, resolved.find(|it: &IpAddr| it.is_loopback() && *it != ip)?);
    Some(CheckResult::warn(
        format!(
            "it resolves its advertised name {name} to {loopback}, so clients on this host may not reach etcd at {ip}"
        ),
        format!("map {name} to {ip} in the host's /etc/hosts"),
    ))
}

/// Returns the names and addresses that the host's peer certificate will hold.
pub fn certificate_addresses(evidence: &Evidence, host: &SurveyedHost) -> BTreeSet<Address> {
    let ips = host.ip().into_iter().chain(host.machine.facts.sources.values().copied()).map(Address::from);
    ips.chain(host.advertise().cloned()).chain(evidence.cluster.pki.sans.iter().cloned()).collect()
}

/// Reports each source address that a peer saw but that the host's certificate would not hold.
fn sources_outside_certificate(evidence: &Evidence, host: &SurveyedHost) -> Vec<CheckResult> {
    let certificate_addresses = certificate_addresses(evidence, host);
    let mut seen_by = BTreeMap::<IpAddr, Vec<_>>::new();
    for flow in evidence.flows.iter().filter(|flow| flow.is_peer && flow.from == *host.name) {
        if let Some(source) =
            flow.source.filter(|ip| !certificate_addresses.contains(&(*ip).into()) && !flow.resolved.contains(ip))
        {
            seen_by.entry(source).or_default().push(&flow.to);
        }
    }
    // etcd matches a wildcard against a reverse lookup of the source address. The result of that lookup cannot be
    // predicted here, so a wildcard turns the failure into a warning.
    let may_match = certificate_addresses.iter().any(|name| name.to_string().starts_with("*."));
    let result = |(source, peers)| {
        let message = format!("its packets reach {} from {source}, which its certificate would not hold", list(peers));
        let help = format!("exempt the peer port from NAT, or add {source} to `pki.sans`");
        if may_match { CheckResult::warn(message, help) } else { CheckResult::fail(message, help) }
    };
    seen_by.into_iter().map(result).collect()
}
