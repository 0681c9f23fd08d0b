//! The `port` check: no other program holds a port that etcd, Kubernetes or Calico must bind.

use std::net::Ipv4Addr;

use super::existing::ADOPT;
use crate::{
    etcd::layout,
    inventory::Protocol,
    preflight::{CheckResult, Evidence, SurveyedHost, kubernetes, needs::Port, or_pass, survey::Socket},
    report::list,
};

const LOOPBACK_PORTS: [u16; 5] = [6443, 7445, 10248, 10257, 10259];

pub fn check(evidence: &Evidence, host: &SurveyedHost) -> Vec<CheckResult> {
    if host.needs.binds.is_empty() {
        return vec![];
    }
    let Some(mut sockets) = host.survey.sockets() else {
        return vec![CheckResult::skip("the `ss` program is not installed")];
    };
    let client = Port::tcp(evidence.cluster.etcd.client_port);
    sockets.retain(|socket| {
        // etcd also serves its clients on loopback, and a node's services mostly listen only there.
        let needs_loopback =
            socket.port == client || host.runs_kubernetes && LOOPBACK_PORTS.contains(&socket.port.number);
        let is_in_the_way =
            host.ip().is_none_or(|ip| socket.covers(ip)) || needs_loopback && socket.covers(Ipv4Addr::LOCALHOST.into());
        host.needs.binds.contains(&socket.port) && is_in_the_way
    });
    let held = !sockets.is_empty();
    let taken =
        host.needs.binds.iter().filter_map(|port| sockets.iter().find(|it| it.port == *port && !is_ours(host, it)));
    let state = if held { "free, or held by this cluster's own services" } else { "free" };
    let failure = |socket: &Socket| match &socket.process {
        Some((name, pid)) if name == "etcd" && evidence.observed.generation.is_none() => {
            let fix = format!("{ADOPT}; to run a second cluster beside it, set other ports in the inventory");
            CheckResult::fail(
                format!(
                    "{} is taken by {name} (process {pid}, {})",
                    socket.port,
                    socket.unit.as_deref().unwrap_or("in no unit")
                ),
                fix,
            )
        }
        Some(_) | None => failure(socket),
    };
    or_pass(taken.map(failure), format!("{}: {state}", list(&host.needs.binds)))
}

/// Returns whether the socket belongs to the etcd or the Kubernetes that quorate installed, or to Calico.
fn is_ours(host: &SurveyedHost, socket: &Socket) -> bool {
    let (etcd, has) = (&host.machine.etcd, |path| host.survey.lists("paths", path));
    let is_etcd = etcd.marker.is_some() && etcd.unit.is_running();
    match &socket.process {
        Some(_) if is_of_our_node(host, socket) => true,
        Some((name, _)) if name.starts_with("bird") => has("/var/lib/calico/nodename"),
        Some(_) => etcd.marker.is_some() && socket.unit.as_deref() == Some(layout::UNIT),
        None if socket.port.protocol == Protocol::Udp => {
            has("/sys/class/net/vxlan.calico") || has("/sys/class/net/vxlan-v6.calico")
        }
        // Without root, `ss` does not show which process owns a socket.
        None => is_etcd,
    }
}

fn failure(socket: &Socket) -> CheckResult {
    let port = socket.port;
    match (&socket.process, &socket.unit) {
        (Some((name, pid)), Some(unit)) if unit.ends_with(".service") => CheckResult::fail(
            format!("{port} is taken by {name} (process {pid}, {unit})"),
            format!("systemctl disable --now {unit}, or configure one of the two programs to use another port"),
        ),
        (Some((name, pid)), unit) => CheckResult::fail(
            format!("{port} is taken by {name} (process {pid}, {})", unit.as_deref().unwrap_or("in no unit")),
            format!("kill {pid}, or configure one of the two programs to use another port"),
        ),
        (None, _) if port.protocol == Protocol::Udp => CheckResult::fail(
            format!("{port} is taken by a device of the kernel"),
            "find it with `ip -d link show type vxlan`, and remove it",
        ),
        (None, _) => CheckResult::fail(
            format!("{port} is taken"),
            format!("find its owner with `sudo ss -ltnp sport = :{}`, and stop it", port.number),
        ),
    }
}

/// systemd itself holds the socket of the API proxy, and so does each process of the proxy's unit.
fn is_of_our_node(host: &SurveyedHost, socket: &Socket) -> bool {
    let is_own_program = |(name, _): &(String, _)| name.starts_with("kube") || name == "systemd";
    let is_proxy = socket.unit.as_deref() == Some(kubernetes::PROXY_UNIT);
    host.survey.get(kubernetes::MARKER).is_some() && (is_proxy || socket.process.as_ref().is_some_and(is_own_program))
}
