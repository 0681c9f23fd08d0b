//! The hosts that were read from an inventory of any format, and the checks that compare them with each other.

use std::{
    collections::{HashMap, hash_map::Entry},
    hash::Hash,
    net::IpAddr,
};

use super::{Host, Role, file::Place, findings::Findings, node};
use crate::{host::Address, report::count, ssh::Login};

#[derive(Default)]
pub struct HostList {
    pub hosts: Vec<ListedHost>,
    /// The SSH settings that all hosts share.
    pub login: Login,
    /// The settings that came from Ansible variables. Each is paired with the path of the native key that it replaces,
    /// such as `etcd.version`.
    pub settings: Vec<(&'static str, node::Entry)>,
}

/// A host, with the places where its values were written.
pub struct ListedHost {
    pub host: Host,
    pub places: Places,
}

/// The place where each of a host's values was written. An absent value has the place of the host itself.
pub struct Places {
    pub address: Place,
    pub ip: Place,
    pub advertise: Place,
    pub member_name: Place,
}

impl HostList {
    pub fn check(&self, whole: &Place, findings: &Findings) {
        let members: Vec<&ListedHost> = self.hosts.iter().filter(|listed| listed.host.has(Role::Etcd)).collect();
        check_size(members.len(), whole, findings);
        check_members(&members, findings);
        self.check_distinct(findings);
    }

    fn check_distinct(&self, findings: &Findings) {
        let (mut names, mut logins, mut ips) = (HashMap::new(), HashMap::new(), HashMap::new());
        let (mut advertised, mut member_names) = (HashMap::new(), HashMap::new());
        for ListedHost { host, places } in &self.hosts {
            let clash = |place: &Place, first: &Host, what: String| {
                findings.error(place, format!("{} and {} {what}", first.name, host.name));
            };
            if let Some(first) = earlier_user(&mut names, host.name.as_str().to_ascii_lowercase(), host) {
                clash(&places.address, first, "differ only in case: give each host one name".into());
                continue;
            }
            let login = &host.login;
            let (address, port) = (host.address.as_deref().unwrap_or(host.name.as_str()), login.port.unwrap_or(22));
            // The same private address behind two bastions is two machines.
            let route = (!login.local).then_some((address, port, &login.bastion, &login.arguments));
            if let Some(first) = earlier_user(&mut logins, route, host) {
                let both = if login.local { "local".into() } else { format!("at {address}, port {port}") };
                clash(&places.address, first, format!("are both {both}: list a machine once, with all its roles"));
            }
            if let Some(ip) = host.ip
                && let Some(first) = earlier_user(&mut ips, ip, host)
            {
                clash(&places.ip, first, format!("have the same ip, {ip}"));
            } else if let Some(address) = host.advertise.clone().or(host.ip.map(Address::Ip))
                && let Some(first) = earlier_user(&mut advertised, address.clone(), host)
            {
                clash(&places.advertise, first, format!("both advertise {address}"));
            }
            let member = host.member_name.as_deref().unwrap_or(host.name.as_str());
            if host.has(Role::Etcd)
                && let Some(first) = earlier_user(&mut member_names, member, host)
            {
                clash(&places.member_name, first, format!("have the same member name, {member}"));
            }
        }
    }
}

/// Records that `host` uses `key`. If an earlier host already uses the key, returns that host instead.
fn earlier_user<'a, K: Hash + Eq>(taken: &mut HashMap<K, &'a Host>, key: K, host: &'a Host) -> Option<&'a Host> {
    match taken.entry(key) {
        Entry::Occupied(first) => Some(first.get()),
        Entry::Vacant(free) => {
            free.insert(host);
            None
        }
    }
}

fn check_size(members: usize, whole: &Place, findings: &Findings) {
    // After another error, some of the hosts may not have been read.
    if members == 0 && !findings.has_errors() {
        findings.error(whole, "no host has the role etcd: give it to one, three, five or seven hosts");
    }
    if members > 0 && members.is_multiple_of(2) {
        let survived = count((members - 1) / 2, "failure");
        let fewer = count(members - 1, "host");
        findings.warn(
            whole,
            format!("{members} etcd hosts is an even number: they survive {survived}, no more than {fewer} would"),
        );
    }
    if members > 7 {
        findings.warn(whole, format!("{members} etcd hosts is more than seven: each one makes every write slower"));
    }
}

fn check_members(members: &[&ListedHost], findings: &Findings) {
    let mut first: Option<(&Host, IpAddr)> = None;
    for ListedHost { host, places } in members {
        let (ip, place) = match &host.advertise {
            Some(advertise) => (advertise.ip(), &places.advertise),
            None => (host.ip, &places.ip),
        };
        let Some(ip) = ip else { continue };
        if ip.is_loopback() && members.len() > 1 {
            findings.error(place, format!("the other members cannot reach {} at {ip}, a loopback address", host.name));
        }
        // A member checks the address that a peer calls from against that peer's certificate.
        let (other, other_ip) = *first.get_or_insert((host, ip));
        if ip.is_ipv4() != other_ip.is_ipv4() {
            let both = format!("{} is at {other_ip} and {} at {ip}", other.name, host.name);
            findings.error(place, format!("{both}: the members must all use IPv4, or all IPv6"));
        }
    }
}
