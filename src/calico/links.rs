//! `handoff/hosts.json`: where each Calico host is on the network.
//!
//! The settings that all hosts share are made from this file, so they stay the same while a host does not answer.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::{CalicoHost, layout::state};
use crate::{
    error::Result,
    host::{HostName, Interface},
    observe::Machine,
    state::Folder,
    storage::format,
};

/// Ethernet's MTU stands in for a link that does not tell its own.
const DEFAULT_MTU: u32 = 1500;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostLink {
    /// The host's address with the prefix length of its subnet. It has the full length if Calico could mistake another
    /// address of the host in that subnet for it.
    pub address: IpNet,
    /// The MTU of the link that has the address.
    pub mtu: u32,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostLinks {
    pub hosts: BTreeMap<HostName, HostLink>,
}

impl HostLink {
    /// Finds the host's address in the family of `pool`, on the link that has its `ip`. The error says why there is none.
    pub fn of_host(machine: &Machine, calico: &CalicoHost, pool: IpNet) -> Result<Self, String> {
        let ip = machine.addressing.as_ref().ok_or("it has no address but loopback")?.ip;
        let interfaces = || machine.facts.interfaces.iter();
        let with_ip =
            interfaces().find(|other| other.net.addr() == ip).ok_or(format!("it does not have the address {ip}"))?;
        let fits = |other: &&Interface| {
            other.global && other.name == with_ip.name && other.net.addr().is_ipv4() == pool.addr().is_ipv4()
        };
        let own = [with_ip].into_iter().chain(interfaces()).find(fits);
        let own = own.ok_or(format!("the link with {ip} has no address of the same family as {pool}"))?;
        // Calico takes the first address that it finds in a subnet, and goes through the links in an order of its own.
        let is_found_first = interfaces().find(|other| own.net.contains(&other.net.addr())) == Some(own)
            && interfaces().all(|other| other.name == own.name || !own.net.contains(&other.net.addr()));
        Ok(Self {
            address: if is_found_first { own.net } else { IpNet::from(own.net.addr()) },
            mtu: calico.mtus.get(&own.name).copied().unwrap_or(DEFAULT_MTU),
        })
    }
}

impl HostLinks {
    /// A file that cannot be parsed counts as empty, and is made again from the hosts.
    pub fn load(folder: &Folder) -> Result<Self> {
        Ok(folder.read(state::SITES)?.and_then(|text| format::read(&text).ok()).unwrap_or_default())
    }

    pub(super) fn save(&self, folder: &Folder) -> Result<()> {
        folder.write(state::SITES, format::write(self)?.as_bytes()).map(drop)
    }

    pub fn addresses(&self) -> BTreeMap<HostName, IpAddr> {
        self.hosts.iter().map(|(host, link)| (host.clone(), link.address.addr())).collect()
    }

    pub fn least_mtu(&self) -> Option<u32> {
        self.hosts.values().map(|link| link.mtu).min()
    }

    /// Returns the networks in which each host finds its own address and no other. They are whole subnets where that is
    /// enough, so that a new host changes nothing for the rest.
    pub fn detection(&self) -> BTreeSet<IpNet> {
        let addresses = || self.hosts.values().map(|link| link.address);
        let exact: Vec<IpNet> = addresses().filter(|net| net.prefix_len() == net.max_prefix_len()).collect();
        let widest = |net: IpNet| {
            if exact.iter().any(|one| net.contains(&one.addr())) { net.addr().into() } else { net.trunc() }
        };
        addresses().map(widest).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subnet_with_an_ambiguous_host_is_spelled_out() {
        let link =
            |(n, net): (usize, &str)| (HostName::hex(n as u64), HostLink { address: net.parse().unwrap(), mtu: 1500 });
        let nets = ["192.0.2.11/24", "192.0.2.12/32", "198.51.100.1/24", "198.51.100.2/24"];
        let links = HostLinks { hosts: nets.into_iter().enumerate().map(link).collect() };
        let found: Vec<String> = links.detection().iter().map(IpNet::to_string).collect();
        assert_eq!(found, ["192.0.2.11/32", "192.0.2.12/32", "198.51.100.0/24"]);
    }
}
