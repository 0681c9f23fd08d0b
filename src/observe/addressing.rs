//! Which of a host's addresses etcd binds and advertises, where the inventory does not say.

use std::{collections::BTreeMap, fmt, net::IpAddr};

use crate::{
    etcd::Settings,
    host::{Address, Facts},
    inventory::Host,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Addressing {
    pub ip: IpAddr,
    pub advertise: Address,
    pub origin: Origin,
}

/// The rule by which a host's `ip` was chosen.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Given,
    InUse,
    SshAddress,
    RouteToMembers,
    SshArrival,
    DefaultRoute,
}

/// How SSH reached a host.
pub struct Arrival {
    /// The IP addresses to which the name that SSH dialled resolves.
    pub dialled: Vec<IpAddr>,
    pub server_address: Option<IpAddr>,
}

impl Addressing {
    /// Chooses the addresses of `host`. `in_use` is the config of a member, whose address must not move when a route
    /// does.
    pub fn choose(host: &Host, facts: &Facts, arrival: &Arrival, in_use: Option<&Settings>) -> Option<Self> {
        let usable = |ip: &IpAddr| facts.interfaces.iter().any(|i| i.global && i.net.addr() == *ip);
        let mut votes = BTreeMap::<IpAddr, usize>::new();
        facts.sources.values().for_each(|source| *votes.entry(*source).or_default() += 1);
        let toward_members = votes.into_iter().filter(|(ip, _)| usable(ip)).max_by_key(|(_, votes)| *votes);
        let candidates = [
            (host.ip, Origin::Given),
            (in_use.map(|settings| settings.ip).filter(usable), Origin::InUse),
            (arrival.dialled.iter().copied().find(usable), Origin::SshAddress),
            (toward_members.map(|(ip, _)| ip), Origin::RouteToMembers),
            (arrival.server_address.filter(usable), Origin::SshArrival),
            (facts.default_source.filter(usable), Origin::DefaultRoute),
        ];
        let (ip, origin) = candidates.into_iter().find_map(|(ip, origin)| Some((ip?, origin)))?;
        Some(Self { ip, advertise: host.advertise.clone().unwrap_or(ip.into()), origin })
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Given => "given in the inventory",
            Self::InUse => "the address that etcd already uses",
            Self::SshAddress => "its SSH address",
            Self::RouteToMembers => "its source address toward the members",
            Self::SshArrival => "the address that SSH arrived on",
            Self::DefaultRoute => "the address of its default route",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::Interface;

    #[test]
    fn each_rule_gives_way_to_the_next_and_loopback_is_never_chosen() {
        let ip = |last: u8| IpAddr::from([192, 0, 2, last]);
        let loopback = IpAddr::from([127, 0, 0, 1]);
        let interface = |ip: IpAddr| Interface { name: "eth0".into(), net: ip.into(), global: !ip.is_loopback() };
        let host = Host {
            name: "a".parse().unwrap(),
            roles: [].into(),
            address: None,
            ip: None,
            advertise: None,
            member_name: None,
            login: Default::default(),
        };
        let mut facts = Facts {
            interfaces: [loopback, ip(1), ip(2), ip(3), ip(4)].map(interface).into(),
            sources: [(ip(99).into(), ip(2))].into(),
            default_source: Some(ip(4)),
            ..Facts::default()
        };
        let chosen = |facts: &Facts, dialled, server_address| {
            let arrival = Arrival { dialled: vec![dialled], server_address: Some(server_address) };
            Addressing::choose(&host, facts, &arrival, None).map(|chosen| chosen.ip)
        };
        assert_eq!(chosen(&facts, ip(1), ip(3)), Some(ip(1)));
        assert_eq!(chosen(&facts, ip(50), ip(3)), Some(ip(2)));
        facts.sources.clear();
        assert_eq!(chosen(&facts, loopback, ip(3)), Some(ip(3)));
        assert_eq!(chosen(&facts, loopback, loopback), Some(ip(4)));
        facts.default_source = None;
        assert_eq!(chosen(&facts, loopback, loopback), None);
    }
}
