//! `port`: nothing else holds a port that etcd or Calico must bind.

use std::net::Ipv4Addr;

use crate::{
    etcd::layout,
    inventory::Protocol,
    preflight::{CheckResult, Evidence, Site, needs::Port, or_pass, survey::Socket},
    report::list,
};

pub fn check(evidence: &Evidence, site: &Site) -> Vec<CheckResult> {
    if site.needs.binds.is_empty() {
        return vec![];
    }
    let Some(mut sockets) = site.survey.sockets() else { return vec![CheckResult::skip("there is no ss to ask")] };
    let client = Port::tcp(evidence.cluster.etcd.client_port);
    sockets.retain(|socket| {
        // etcd also serves its clients on loopback.
        let is_in_the_way = site.ip().is_none_or(|ip| socket.covers(ip))
            || socket.port == client && socket.covers(Ipv4Addr::LOCALHOST.into());
        site.needs.binds.contains(&socket.port) && is_in_the_way
    });
    let held = !sockets.is_empty();
    let taken =
        site.needs.binds.iter().filter_map(|port| sockets.iter().find(|it| it.port == *port && !is_ours(site, it)));
    let state = if held { "free or held by our own services" } else { "free" };
    or_pass(taken.map(failure), format!("{}: {state}", list(&site.needs.binds)))
}

fn is_ours(site: &Site, socket: &Socket) -> bool {
    let (etcd, has) = (&site.machine.etcd, |path| site.survey.lists("paths", path));
    let is_etcd = etcd.marker.is_some() && etcd.unit.is_running();
    match &socket.process {
        Some((name, _)) if name.starts_with("bird") => has("/var/lib/calico/nodename"),
        Some(_) => etcd.marker.is_some() && socket.unit.as_deref() == Some(layout::UNIT),
        None if socket.port.protocol == Protocol::Udp => {
            has("/sys/class/net/vxlan.calico") || has("/sys/class/net/vxlan-v6.calico")
        }
        // The owner is hidden from a run without root.
        None => is_etcd,
    }
}

fn failure(socket: &Socket) -> CheckResult {
    let port = socket.port;
    match (&socket.process, &socket.unit) {
        (Some((name, pid)), Some(unit)) if unit.ends_with(".service") => CheckResult::fail(
            format!("{port} is taken by {name} (process {pid}, {unit})"),
            format!("systemctl disable --now {unit}, or move one of the two to another port"),
        ),
        (Some((name, pid)), unit) => CheckResult::fail(
            format!("{port} is taken by {name} (process {pid}, {})", unit.as_deref().unwrap_or("in no unit")),
            format!("kill {pid}, or move one of the two to another port"),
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
