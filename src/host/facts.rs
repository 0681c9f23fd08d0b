//! The facts that every command needs about a machine: its processor, clock and addresses.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use ipnet::IpNet;

use super::{Address, Arch, Host};
use crate::{error::Result, ssh::Script};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Facts {
    /// The output of `uname -m`.
    pub machine: String,
    /// The time on the host's clock, in Unix seconds.
    pub time: i64,
    pub interfaces: Vec<Interface>,
    /// The source address of the default route. The IPv4 route is preferred to the IPv6 route.
    pub default_source: Option<IpAddr>,
    /// The source address of packets to each peer. The map leaves out the host itself and peers without a route.
    pub sources: BTreeMap<Address, IpAddr>,
}

/// One address of a network interface.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Interface {
    pub name: String,
    pub net: IpNet,
    /// Whether the address is neither loopback nor link-local.
    pub global: bool,
}

impl Facts {
    pub fn arch(&self) -> Option<Arch> {
        Arch::from_machine(&self.machine)
    }

    pub fn has(&self, ip: IpAddr) -> bool {
        self.interfaces.iter().any(|interface| interface.net.addr() == ip)
    }

    fn parse(output: &str) -> Self {
        let mut facts = Self::default();
        for line in output.lines() {
            let words: Vec<&str> = line.split_whitespace().collect();
            let after = |key: &str| words.iter().skip_while(|word| **word != key).nth(1).copied();
            let source = after("src").and_then(|source| source.parse::<IpAddr>().ok());
            match words.as_slice() {
                ["machine", machine] => facts.machine = (*machine).into(),
                ["time", time] => facts.time = time.parse().unwrap_or(0),
                ["address", _, name, _, address, ..] => {
                    // A point-to-point address comes without a prefix length.
                    let net = address.parse().ok().or_else(|| address.parse::<IpAddr>().ok().map(IpNet::from));
                    let global = matches!(after("scope"), Some("global" | "site"));
                    facts.interfaces.extend(net.map(|net| Interface { name: (*name).into(), net, global }));
                }
                ["default", family, ..] if facts.default_source.is_none() => {
                    let fits = |i: &&Interface| {
                        i.global && Some(i.name.as_str()) == after("dev") && i.net.addr().is_ipv4() == (*family == "-4")
                    };
                    facts.default_source = source.or(facts.interfaces.iter().find(fits).map(|i| i.net.addr()));
                }
                ["route", peer, kind, ..] if *kind != "local" => facts.sources.extend(peer.parse().ok().zip(source)),
                _ => {}
            }
        }
        facts
    }
}

impl Host {
    /// Returns the id that the kernel has given to this boot of the host.
    pub async fn boot_id(&self) -> Result<String> {
        Ok(self.run(Script::new("read its boot id", "cat /proc/sys/kernel/random/boot_id")).await?.trim().into())
    }

    pub async fn facts(&self, peers: &BTreeSet<Address>) -> Result<Facts> {
        Ok(Facts::parse(&self.run(Script::new("read its addresses", include_str!("facts.sh")).args(peers)).await?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sources_leave_out_the_host_itself() {
        let facts = Facts::parse(
            "address 1: lo    inet 127.0.0.1/8 scope host lo\n\
             address 2: eth0    inet 192.0.2.11/24 brd 192.0.2.255 scope global eth0\n\
             default -4 default via 192.0.2.1 dev eth0\n\
             route 192.0.2.11 local 192.0.2.11 dev lo src 192.0.2.11 uid 0\n\
             route b.example.com 192.0.2.12 dev eth0 src 192.0.2.11 uid 0\n\
             route 2001:db8::1 \n",
        );
        let own: IpAddr = "192.0.2.11".parse().unwrap();
        assert_eq!(facts.default_source, Some(own));
        assert_eq!(facts.sources, BTreeMap::from([("b.example.com".parse().unwrap(), own)]));
    }
}
