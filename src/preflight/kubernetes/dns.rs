//! The `resolv-conf` check: CoreDNS gets a name server to forward to, and not one that is CoreDNS itself.

use std::net::IpAddr;

use crate::preflight::{CheckResult, Evidence, SurveyedHost};

/// The kubelet passes no more name servers than this on to a pod.
const MOST_SERVERS: usize = 3;

pub fn check(_: &Evidence, host: &SurveyedHost) -> Vec<CheckResult> {
    // kubeadm points the kubelet at this file where systemd-resolved runs.
    let path =
        if host.survey.runs("systemd-resolved") { "/run/systemd/resolve/resolv.conf" } else { "/etc/resolv.conf" };
    let servers = host.survey.lines(path).filter_map(|line| line.strip_prefix("nameserver")?.split_whitespace().next());
    let servers: Vec<&str> = servers.collect();
    let is_loopback = |server: &&&str| server.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
    let help = format!("list a name server of your network in {path}");
    vec![match servers.iter().find(is_loopback) {
        _ if servers.is_empty() => {
            CheckResult::fail(format!("{path} lists no name server, without which CoreDNS does not start"), help)
        }
        Some(own) => {
            CheckResult::fail(format!("{path} lists {own}, so CoreDNS would forward to itself and exit"), help)
        }
        None if servers.len() > MOST_SERVERS => CheckResult::warn(
            format!("{path} lists {} name servers, and pods get only the first {MOST_SERVERS}", servers.len()),
            format!("keep at most {MOST_SERVERS}"),
        ),
        None => CheckResult::pass("pods can use the host's name servers"),
    }]
}
