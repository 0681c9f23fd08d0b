//! `handoff/hosts.json`: where each Calico host is on the network.
//!
//! The settings that all hosts share come from it, and so stay the same while one of them does not answer.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::host::HostName;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    /// With the length of its subnet, unless Calico could take another address of the host in that subnet for it.
    pub address: IpNet,
    /// That of the link which has the address.
    pub mtu: u32,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sites {
    pub hosts: BTreeMap<HostName, Site>,
}

impl Sites {
    pub fn least_mtu(&self) -> Option<u32> {
        self.hosts.values().map(|site| site.mtu).min()
    }

    /// The networks in which each host finds its own address and no other. They are whole subnets where that is
    /// enough, so that a new host changes nothing for the rest.
    pub fn detection(&self) -> BTreeSet<IpNet> {
        let addresses = || self.hosts.values().map(|site| site.address);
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
        let site =
            |(n, net): (usize, &str)| (HostName::hex(n as u64), Site { address: net.parse().unwrap(), mtu: 1500 });
        let nets = ["192.0.2.11/24", "192.0.2.12/32", "198.51.100.1/24", "198.51.100.2/24"];
        let sites = Sites { hosts: nets.into_iter().enumerate().map(site).collect() };
        let found: Vec<String> = sites.detection().iter().map(IpNet::to_string).collect();
        assert_eq!(found, ["192.0.2.11/32", "192.0.2.12/32", "198.51.100.0/24"]);
    }
}
