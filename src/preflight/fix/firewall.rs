//! Opens ports in firewalld or ufw to single addresses. Rules are only ever added, so a fix cannot cut off quorate's
//! own SSH connection.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    net::IpAddr,
};

use crate::{
    preflight::needs::Port,
    report::{count, list},
    ssh::Script,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Firewall {
    Firewalld,
    Ufw,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FirewallRules {
    pub firewall: Firewall,
    /// The interface on which the flows arrive. The interface decides which zone of firewalld gets the rules.
    pub interface: String,
    /// Each source address, with a port that the address may reach.
    pub rules: BTreeSet<(IpAddr, Port)>,
}

/// ufw accepts at most this many ports in one rule.
const MAX_PORTS_PER_RULE: usize = 15;

impl FirewallRules {
    pub(super) fn script(&self) -> Script {
        match self.firewall {
            Firewall::Firewalld => {
                let rule = |(from, Port { number, protocol }): &(IpAddr, Port)| {
                    let family = if from.is_ipv4() { "ipv4" } else { "ipv6" };
                    format!(
                        "--add-rich-rule=rule family={family} source address={from} port port={number} protocol={protocol} accept"
                    )
                };
                let script = Script::new("open ports in firewalld", include_str!("firewalld.sh"));
                script.arg(&self.interface).args(self.rules.iter().map(rule))
            }
            Firewall::Ufw => {
                const ALLOW: &str = r#"while [ $# -gt 0 ]; do ufw allow proto "$1" from "$2" to any port "$3" comment quorate; shift 3; done"#;
                let mut ports = BTreeMap::<_, Vec<String>>::new();
                for (from, port) in &self.rules {
                    ports.entry((port.protocol, from)).or_default().push(port.number.to_string());
                }
                let rules = ports.iter().flat_map(|((protocol, from), ports)| {
                    ports
                        .chunks(MAX_PORTS_PER_RULE)
                        .flat_map(|ports| [protocol.to_string(), from.to_string(), ports.join(",")])
                });
                Script::new("open ports in ufw", ALLOW).args(rules)
            }
        }
    }
}

impl fmt::Display for FirewallRules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sources, ports): (BTreeSet<IpAddr>, BTreeSet<Port>) = self.rules.iter().copied().unzip();
        let sources = if sources.len() > 4 { count(sources.len(), "inventory host") } else { list(sources) };
        let firewall = match self.firewall {
            Firewall::Firewalld => "firewalld",
            Firewall::Ufw => "ufw",
        };
        write!(f, "open {} in {firewall} to {sources}", list(ports))
    }
}
