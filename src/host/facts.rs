//! The facts that every command needs about a machine: its processor, clock, addresses and folder for programs.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use ipnet::IpNet;

use super::{Address, Arch, BinDir, BinDirState, Host};
use crate::{
    error::{Error, ErrorId, Result},
    ssh::Script,
};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Facts {
    /// The output of `uname -m`.
    pub machine: String,
    /// The time on the host's clock, in Unix seconds.
    pub time: i64,
    pub bin_dir: BinDir,
    pub has_bin_dir: bool,
    /// This is `None` for a machine that was not asked.
    pub bin_dir_state: Option<BinDirState>,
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

    /// Returns the folder in which quorate has installed programs, if it has.
    pub fn bin_dir_in_use(&self) -> Option<&BinDir> {
        self.bin_dir_state.as_ref().filter(|state| state.is_in_use).map(|_| &self.bin_dir)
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
                ["bin-dir", folder, is_in_use @ ("true" | "false"), fault @ ..] => {
                    let Ok(folder) = folder.parse() else { continue };
                    let fault = (!fault.is_empty()).then(|| fault.join(" "));
                    facts.bin_dir = folder;
                    facts.bin_dir_state = Some(BinDirState { is_in_use: *is_in_use == "true", fault });
                }
                ["has-bin-dir"] => facts.has_bin_dir = true,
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

    /// `bin_dir` is the folder for programs if the host has none in use.
    pub async fn facts(&self, peers: &BTreeSet<Address>, bin_dir: Option<&BinDir>) -> Result<Facts> {
        let script = Script::new("read its addresses", BinDir::prefix_script(bin_dir, include_str!("facts.sh")));
        let facts = Facts::parse(&self.run(script.args(peers)).await?);
        if facts.bin_dir_state.is_none() {
            let error =
                Error::failed(ErrorId::Host, format!("{} leads to no folder that quorate would use", BinDir::LINK));
            return Err(error.on(&self.name).help("point that link at the folder with quorate's programs"));
        }
        Ok(facts)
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
