//! The `flow` check: every host reaches the ports that its roles need. A flow is the traffic from one host to one port
//! of another host.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    host::{Address, HostName},
    inventory::{Encapsulation, Protocol, Role},
    preflight::{
        Blockage, CheckResult, Evidence, FlowEnd, Message, SurveyedHost,
        fix::{Firewall, FirewallRules, Fix},
        flows::{self, Flow, Outcome},
        needs::Port,
    },
};

pub fn check(evidence: &Evidence) -> Vec<CheckResult> {
    let blocked = || evidence.flows.iter().filter(|flow| matches!(flow.outcome, Outcome::Dropped | Outcome::Refused));
    let sampled: BTreeSet<Port> = blocked().filter(|flow| is_sampled(evidence, flow)).map(|flow| flow.port).collect();
    let mut closed = BTreeMap::<&HostName, BTreeSet<Port>>::new();
    blocked().for_each(|flow| closed.entry(&flow.to).or_default().extend([flow.port]));
    // Only some pairs of workers are probed. A port that is closed for one pair is probably closed for the others too.
    for worker in evidence.hosts.iter().filter(|host| flows::is_only_worker(host) && !sampled.is_empty()) {
        closed.entry(worker.name).or_default().extend(&sampled);
    }
    let rules_for = |(name, ports)| Some((name, firewall_rules(evidence, evidence.host(name)?, &ports)?));
    let rules_by_host: BTreeMap<&HostName, FirewallRules> = closed.into_iter().filter_map(rules_for).collect();

    let mut offered = BTreeSet::new();
    let mut results = Vec::new();
    for flow in &evidence.flows {
        let rules = rules_by_host.get(&flow.to);
        let fix = rules.filter(|_| offered.insert(&flow.to)).cloned().map(Fix::OpenPorts);
        results.push(evaluate(evidence, flow, rules.map(|rules| rules.firewall)).on(&flow.to).fixed_by(fix));
    }
    results.extend(unprobed(evidence));
    results
}

fn is_sampled(evidence: &Evidence, flow: &Flow) -> bool {
    [&flow.from, &flow.to].into_iter().all(|name| evidence.host(name).is_some_and(flows::is_only_worker))
}

fn evaluate(evidence: &Evidence, flow: &Flow, firewall: Option<Firewall>) -> CheckResult {
    let Flow { from, to, port, .. } = flow;
    let address = evidence.host(to).and_then(SurveyedHost::advertise).map(ToString::to_string).unwrap_or_default();
    let Port { number, protocol } = port;
    let open = match firewall {
        Some(Firewall::Firewalld) => {
            format!(
                "firewall-cmd --add-port={port}, and again with --permanent; --fix opens it only to the inventory's hosts"
            )
        }
        Some(Firewall::Ufw) => format!("ufw allow {port}; --fix opens it only to the inventory's hosts"),
        None => format!(
            "let {protocol} port {number} through on the destination (see `nft list ruleset`), and in any firewall on the way"
        ),
    };
    let blocked = |blockage, how: &str, help: String| {
        let message = Message::with_source(format!("{port} from"), from, format!("is {how}"));
        (CheckResult::fail(message, help), Some(blockage))
    };
    let (result, blocked) = match &flow.outcome {
        Outcome::Open if flow.has_listener => (CheckResult::pass("the program that listens there is reached"), None),
        Outcome::Open => (CheckResult::pass("the connection gets through"), None),
        Outcome::Dropped if *protocol == Protocol::Udp => {
            blocked(Blockage::Dropped, "dropped: sent twice, it never arrived", open)
        }
        Outcome::Dropped => blocked(Blockage::Dropped, "dropped: no answer to two tries", open),
        Outcome::Refused => blocked(Blockage::Refused, "refused: a firewall rejects it, or there is no route", open),
        Outcome::WrongHost => {
            let help = format!(
                "check that {address} leads to {to}: look for a proxy, a NAT rule or another machine with that address"
            );
            blocked(Blockage::WrongHost, "answered by something other than this host", help)
        }
        Outcome::Unresolved => {
            let help = format!("add {address} to the DNS or to /etc/hosts, or advertise an IP address");
            blocked(Blockage::Unresolved, &format!("impossible: {address} does not resolve there"), help)
        }
        Outcome::Skipped(why) => (CheckResult::skip(why), None),
        Outcome::Untried => (CheckResult::skip("it was not tried"), None),
    };
    CheckResult { flow: Some(FlowEnd { from: from.clone(), port: *port, blocked }), ..result }
}

/// Reports what could not be probed: the flows of unreachable hosts, and IP-in-IP.
fn unprobed(evidence: &Evidence) -> Vec<CheckResult> {
    let matters = |roles: &BTreeSet<Role>| roles.iter().any(|role| *role != Role::Worker);
    let unreachable = evidence.unreachable.iter().filter(|(_, host)| host.is_selected || matters(&host.roles));
    let unreachable =
        unreachable.map(|(name, _)| CheckResult::skip("it does not answer, so its flows were not tried").on(name));
    let tunnels = evidence.cluster.calico.encapsulation == Encapsulation::Ipip
        && evidence.selected_hosts().any(|it| it.runs_calico);
    let ipip = CheckResult::skip("IP-in-IP cannot be probed: check that IP protocol 4 passes between Calico's hosts");
    unreachable.chain(tunnels.then_some(ipip)).collect()
}

/// Returns the rules for the firewall of `host` that open `ports` to the hosts that need them, and to nobody else.
fn firewall_rules(evidence: &Evidence, host: &SurveyedHost, ports: &BTreeSet<Port>) -> Option<FirewallRules> {
    let has_ufw = host.survey.lists("/etc/ufw/ufw.conf", "ENABLED=yes");
    let firewall = host.survey.runs("firewalld").then_some(Firewall::Firewalld).or(has_ufw.then_some(Firewall::Ufw))?;
    let ip = host.ip()?;
    let mut rules = BTreeSet::new();
    for (sources, port) in flows::required_ports(evidence, host).into_iter().filter(|(_, port)| ports.contains(port)) {
        let is_source = |name, roles| name != host.name && flows::includes(&sources, name, roles);
        let reachable = evidence.hosts.iter().filter(|from| is_source(from.name, &from.roles)).flat_map(|from| {
            let leaves_by = host.advertise().and_then(|to| from.machine.facts.sources.get(to)).copied();
            [from.ip(), from.advertise().and_then(Address::ip), leaves_by]
        });
        let unreachable = evidence.unreachable.iter().filter(|(name, from)| is_source(name, &from.roles));
        let unreachable = unreachable.filter_map(|(name, _)| evidence.cluster.host(name));
        let unreachable = unreachable.map(|host| host.ip.or(host.target().address.parse().ok()));
        let addresses =
            reachable.chain(unreachable).flatten().filter(|from| from.is_ipv4() == ip.is_ipv4() && !from.is_loopback());
        rules.extend(addresses.map(|from| (from, port)));
    }
    let interface = host.machine.facts.interfaces.iter().find(|interface| interface.net.addr() == ip)?.name.clone();
    (!rules.is_empty()).then_some(FirewallRules { firewall, interface, rules })
}
