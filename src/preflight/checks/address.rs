//! `address`: the host has the address that it is to use, and its peers see one that its certificate holds.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use crate::{
    host::{Address, Interface},
    observe::Origin,
    preflight::{CheckResult, Evidence, Site, or_pass},
    report::list,
};

/// How the names of interfaces start that lead to containers and guests, and so to no peer.
const INWARD: [&str; 11] =
    ["docker", "br-", "virbr", "lxc", "lxd", "podman", "cni", "flannel", "kube-", "tunl", "nodelocaldns"];

pub fn check(evidence: &Evidence, site: &Site) -> Vec<CheckResult> {
    let facts = &site.machine.facts;
    if site.survey.lacks("ip") {
        return vec![CheckResult::skip("there is no ip to ask")];
    }
    let Some(own) = &site.machine.addressing else {
        return vec![CheckResult::fail(
            "it has no address but loopback",
            "give it one, or set `ip` for it in the inventory",
        )];
    };
    let is_inward = |name: &str| name.contains("cali") || INWARD.iter().any(|start| name.starts_with(start));
    let candidates: Vec<&Interface> = facts.interfaces.iter().filter(|it| it.global && !is_inward(&it.name)).collect();
    let named = |interface: &&Interface| format!("{} on {}", interface.net.addr(), interface.name);
    if !facts.has(own.ip) {
        let has = if candidates.is_empty() { "none".into() } else { list(candidates.iter().map(named)) };
        let help = "set `ip` to an address of the host; one that NAT forwards to it belongs in `advertise`";
        return vec![CheckResult::fail(format!("its ip {} is on no interface: it has {has}", own.ip), help)];
    }
    let chosen = format!("uses {}, {}", own.ip, own.origin);
    let interface = facts.interfaces.iter().find(|it| it.net.addr() == own.ip).map(|it| &it.name);
    let is_rival =
        |other: &&Interface| other.net.addr().is_ipv4() == own.ip.is_ipv4() && Some(&other.name) != interface;
    let rivals: Vec<String> = candidates.into_iter().filter(is_rival).map(|rival| named(&rival)).collect();
    let doubt = (!rivals.is_empty() && !matches!(own.origin, Origin::Given | Origin::InUse)).then(|| {
        CheckResult::warn(format!("{chosen}, but also has {}", list(rivals)), "choose with `ip` in the inventory")
    });
    or_pass(strange_sources(evidence, site).into_iter().chain(doubt), chosen)
}

/// What its peer certificate will hold.
pub fn certified(evidence: &Evidence, site: &Site) -> BTreeSet<Address> {
    let ips = site.ip().into_iter().chain(site.machine.facts.sources.values().copied()).map(Address::from);
    ips.chain(site.advertise().cloned()).chain(evidence.cluster.pki.sans.iter().cloned()).collect()
}

fn strange_sources(evidence: &Evidence, site: &Site) -> Vec<CheckResult> {
    let certified = certified(evidence, site);
    let mut seen_by = BTreeMap::<IpAddr, Vec<_>>::new();
    for flow in evidence.flows.iter().filter(|flow| flow.is_peer && flow.from == *site.name) {
        if let Some(source) = flow.source.filter(|ip| !certified.contains(&(*ip).into()) && !flow.resolved.contains(ip))
        {
            seen_by.entry(source).or_default().push(&flow.to);
        }
    }
    // etcd matches a wildcard against the reverse lookup of the source, which only it can do at that moment.
    let may_match = certified.iter().any(|name| name.to_string().starts_with("*."));
    let result = |(source, peers)| {
        let message = format!("its packets reach {} from {source}, which its certificate would not hold", list(peers));
        let help = format!("exempt the peer port from NAT, or add {source} to `pki.sans`");
        if may_match { CheckResult::warn(message, help) } else { CheckResult::fail(message, help) }
    };
    seen_by.into_iter().map(result).collect()
}
