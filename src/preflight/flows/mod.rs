//! Decides which flows must pass, and probes them. A flow is the traffic from one host to one port of another host. A
//! probe sends a random token from the source to a temporary listener on the destination.

mod probe;
mod received;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    time::Duration,
};

pub use probe::{PADDING, probe};

use super::{Evidence, SurveyedHost, needs::Port};
use crate::{
    host::{Activity, HostName},
    inventory::{Hosts, Protocol, Role},
};

/// The programs that the probes use. They come with systemd, util-linux and iproute2.
pub const TOOLS: [&str; 3] = ["logger", "ss", "systemd-socket-activate"];

/// The number of other workers against which each worker is probed.
const NEIGHBOURS: usize = 2;

#[derive(Debug, Clone)]
pub struct Flow {
    pub from: HostName,
    pub to: HostName,
    pub port: Port,
    /// Whether this is the peer link between two members, on which the MTU and the latency are also measured.
    pub is_peer: bool,
    /// Whether a program already listens on the port. The probe then only connects, and sends nothing.
    pub has_listener: bool,
    pub outcome: Outcome,
    /// The source address that the destination saw.
    pub source: Option<IpAddr>,
    /// The addresses to which the destination resolves the names in the source's certificate. They are looked up only
    /// if the certificate does not hold the source address itself.
    pub resolved: BTreeSet<IpAddr>,
    /// Whether the padding after the token arrived, which takes full-size packets. It is `None` if this was not
    /// measured.
    pub large_packets_arrive: Option<bool>,
    pub round_trip: Option<Duration>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    Untried,
    Open,
    Dropped,
    Refused,
    /// The connection was accepted, but not by the destination's listener.
    WrongHost,
    Unresolved,
    Skipped(String),
}

/// Returns each port of `host` that must be reachable, with the hosts that must reach it.
pub fn required_ports(evidence: &Evidence, host: &SurveyedHost) -> Vec<(Hosts, Port)> {
    let own = evidence.cluster.preflight.flows.iter().filter(|flow| includes(&flow.to, host.name, &host.roles));
    let own = own.map(|flow| (flow.from.clone(), Port { number: flow.port, protocol: flow.protocol }));
    host.needs.flows.iter().map(|(role, port)| (Hosts::Role(*role), *port)).chain(own).collect()
}

pub fn includes(hosts: &Hosts, name: &HostName, roles: &BTreeSet<Role>) -> bool {
    match hosts {
        Hosts::Role(role) => roles.contains(role),
        Hosts::One(host) => host == name,
    }
}

pub fn is_only_worker(host: &SurveyedHost) -> bool {
    host.roles.iter().eq([&Role::Worker])
}

/// Returns the flows to probe: those between two reachable hosts of which at least one is selected. Only a sample of
/// the flows between workers is included, so that the number of flows grows linearly with the number of hosts.
pub fn plan(evidence: &Evidence) -> Vec<Flow> {
    let (workers, core): (Vec<&SurveyedHost>, Vec<&SurveyedHost>) =
        evidence.hosts.iter().partition(|host| is_only_worker(host));
    let skip_reasons: BTreeMap<_, _> =
        evidence.hosts.iter().map(|host| (host.name, host_skip_reason(evidence, host))).collect();
    let mut flows = BTreeMap::new();
    for to in &evidence.hosts {
        let sample: Vec<&SurveyedHost> = match workers.iter().position(|worker| worker.name == to.name) {
            Some(place) => workers.iter().cycle().skip(place + 1).take(NEIGHBOURS).chain(&core).copied().collect(),
            None => evidence.hosts.iter().collect(),
        };
        let is_named = |port: Port| {
            let mut flows = evidence.cluster.preflight.flows.iter();
            flows.any(|flow| flow.port == port.number && flow.to == Hosts::One(to.name.clone()))
        };
        let sockets = to.survey.sockets().unwrap_or_default();
        for (sources, port) in required_ports(evidence, to) {
            let is_sampled = matches!(sources, Hosts::Role(_)) && !is_named(port);
            let candidates = if is_sampled { sample.clone() } else { evidence.hosts.iter().collect() };
            let has_listener =
                sockets.iter().any(|held| held.port == port && to.ip().is_some_and(|ip| held.covers(ip)));
            for from in candidates.into_iter().filter(|from| includes(&sources, from.name, &from.roles)) {
                if from.name == to.name || !from.is_selected && !to.is_selected {
                    continue;
                }
                let of_hosts = [to, from].into_iter().find_map(|host| skip_reasons.get(host.name).cloned().flatten());
                let skip_reason = of_hosts.or_else(|| port_skip_reason(evidence, to, port, has_listener));
                let is_peer = port == Port::tcp(evidence.cluster.etcd.peer_port)
                    && [from, to].iter().all(|host| host.has(Role::Etcd));
                let flow = Flow {
                    from: from.name.clone(),
                    to: to.name.clone(),
                    port,
                    is_peer,
                    has_listener,
                    outcome: skip_reason.map_or(Outcome::Untried, Outcome::Skipped),
                    source: None,
                    resolved: BTreeSet::new(),
                    large_packets_arrive: None,
                    round_trip: None,
                };
                flows.insert((port, to.name, from.name), flow);
            }
        }
    }
    flows.into_values().collect()
}

/// Returns the reason why no flow to or from this host can be probed, if there is one.
fn host_skip_reason(evidence: &Evidence, host: &SurveyedHost) -> Option<String> {
    let (name, observed) = (host.name, evidence.observed);
    let is_member = observed.is_bootstrapped() && observed.member_on(name).is_some_and(|member| member.started);
    if is_member && !host.machine.etcd.unit.is_running() && !host.machine.etcd.is_wiped() {
        Some(format!("{name} is a member that is down"))
    } else if let Some(tool) = TOOLS.into_iter().find(|tool| host.survey.lacks(tool)) {
        Some(format!("{name} has no {tool} to probe with"))
    } else if !host.ip().is_some_and(|ip| host.machine.facts.has(ip)) {
        Some(format!("{name} has no usable address"))
    } else {
        evidence
            .duplicate_of(host)
            .filter(|other| other.name < name)
            .map(|other| format!("{name} is the same machine as {}", other.name))
    }
}

/// Returns the reason why this port of the destination cannot be probed, if there is one.
fn port_skip_reason(evidence: &Evidence, to: &SurveyedHost, port: Port, has_listener: bool) -> Option<String> {
    let (etcd, settings) = (&to.machine.etcd, &evidence.cluster.etcd);
    // An etcd that is starting or failing may bind the port at any moment, and must never find a probe's listener
    // there.
    let waits_for_quorum = has_listener && evidence.observed.is_bootstrapped() && etcd.unit.restarts == 0;
    let is_unsteady = etcd.marker.is_some()
        && !waits_for_quorum
        && matches!(etcd.unit.activity, Activity::Starting | Activity::Failed)
        && evidence.observed.member_on(to.name).is_none_or(|member| member.live().is_none());
    if is_unsteady && [settings.client_port, settings.peer_port].map(Port::tcp).contains(&port) {
        Some(format!("etcd on {} is starting or failing", to.name))
    } else {
        (has_listener && port.protocol == Protocol::Udp).then(|| "the port is in use, and UDP gives no answer".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        etcd::Version,
        inventory::{Cluster, Host},
        observe::{Machine, Observed},
    };

    /// Plans the flows for three hosts that have etcd and the control plane, plus the given number of workers.
    fn flows(workers: u64) -> Vec<Flow> {
        let mut cluster = Cluster::of_one_host(HostName::hex(0), [].into());
        let blank = cluster.hosts.remove(0);
        let roles = |n| if n < 3 { [Role::Etcd, Role::ControlPlane].into() } else { [Role::Worker].into() };
        cluster.hosts =
            (0..3 + workers).map(|n| Host { name: HostName::hex(n), roles: roles(n), ..blank.clone() }).collect();
        let hosts = cluster.hosts.iter().map(|host| (host.name.clone(), Ok(Machine::default()))).collect();
        let observed = Observed { hosts, ..Observed::default() };
        plan(&Evidence::new(&cluster, &observed, Version::DEFAULT, &observed.hosts.keys().cloned().collect()).unwrap())
    }

    #[test]
    fn every_pair_of_the_core_is_probed_and_each_worker_adds_the_same_number() {
        assert_eq!(flows(0).len(), 3 * 2 * [2379, 2380, 6443, 10250, 4789].len());
        let for_a_worker = 3 * [2379, 6443, 10250, 4789, 4789].len() + NEIGHBOURS;
        for workers in [3, 200] {
            assert_eq!(flows(workers as u64).len(), flows(0).len() + workers * for_a_worker);
        }
    }
}
