//! The `pod-cidr` check: Calico's address pool overlaps none of the host's networks.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::{
    host::Interface,
    preflight::{CheckResult, Evidence, SurveyedHost, survey::Survey},
};

pub fn check(evidence: &Evidence, host: &SurveyedHost) -> Vec<CheckResult> {
    vec![evaluate(evidence.cluster.calico.pod_cidr, &host.machine.facts.interfaces, &host.survey)]
}

fn evaluate(pool: IpNet, interfaces: &[Interface], survey: &Survey) -> CheckResult {
    if survey.lacks("ip") {
        return CheckResult::skip("the `ip` program is not installed");
    }
    let help = "set `calico.pod_cidr` to a range that none of your networks uses";
    let overlaps = |net: &IpNet| pool.contains(&net.trunc()) || net.trunc().contains(&pool);
    if let Some(own) = interfaces.iter().find(|own| !is_calico_device(&own.name) && overlaps(&own.net)) {
        return CheckResult::fail(format!("the pool {pool} overlaps {} on {}", own.net.trunc(), own.name), help);
    }
    let routes = survey.lines("routes").filter_map(foreign_route).filter(overlaps);
    match routes.max_by_key(IpNet::prefix_len) {
        Some(route) if pool.contains(&route) => {
            CheckResult::fail(format!("the pool {pool} covers its route to {route}"), help)
        }
        // This is only a warning, because a wide route does not show which of its addresses are in use.
        Some(route) => CheckResult::warn(format!("the pool {pool} hides a part of its route to {route}"), help),
        None => CheckResult::pass(format!("{pool} overlaps none of its networks")),
    }
}

fn is_calico_device(device: &str) -> bool {
    device.contains("cali") || device == "tunl0"
}

/// Returns the destination of a line of `ip route`. Returns `None` for Calico's own routes, for routes that lead
/// nowhere, and for a default route or one half of it (a /1).
fn foreign_route(line: &str) -> Option<IpNet> {
    let after = |key| line.split_whitespace().skip_while(|word| *word != key).nth(1).unwrap_or_default();
    let first = line.split_whitespace().next()?;
    let net = first.parse().ok().or(first.parse::<IpAddr>().ok().map(IpNet::from))?;
    (!is_calico_device(after("dev")) && !["bird", "80"].contains(&after("proto")) && net.prefix_len() > 1)
        .then_some(net)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::preflight::Status;

    #[test]
    fn calicos_own_routes_are_no_overlap() {
        let with = |routes| evaluate("10.244.0.0/16".parse().unwrap(), &[], &Survey::of(&[("routes", routes)])).status;
        let own = "default via 10.0.0.1 dev eth0\nblackhole 10.244.1.0/26 proto 80\n10.244.1.3 dev cali12 scope link\n\
                   10.244.2.0/26 via 10.244.2.0 dev vxlan.calico onlink\n10.244.3.0/26 via 10.0.0.3 dev eth0 proto bird";
        assert_eq!(with(own), Status::Pass);
        assert_eq!(with("10.244.9.0/24 via 10.0.0.1 dev eth0"), Status::Fail);
        assert_eq!(with("10.0.0.0/8 via 10.0.0.1 dev eth0"), Status::Warn);
    }
}
