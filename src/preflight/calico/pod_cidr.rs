//! The `pod-cidr` check: the addresses of pods and of Services overlap none of the host's networks.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::{
    host::Interface,
    inventory::Cluster,
    preflight::{CheckResult, Evidence, Status, SurveyedHost, survey::Survey},
};

pub fn check(evidence: &Evidence, host: &SurveyedHost) -> Vec<CheckResult> {
    let (cluster, interfaces) = (evidence.cluster, &host.machine.facts.interfaces);
    let mut pool = evaluate(cluster.calico.pod_cidr, interfaces, &host.survey);
    // The operator's own network may have its routes in place already, and they look like any other.
    if !host.runs_calico
        && pool.status == Status::Fail
        && !host.ip().is_some_and(|ip| cluster.calico.pod_cidr.contains(&ip))
    {
        pool = CheckResult::pass("calico.mode is off, and the host's own address is outside the pool");
    }
    [Some(pool), host.runs_kubernetes.then(|| services(cluster, host)).flatten()].into_iter().flatten().collect()
}

fn services(cluster: &Cluster, host: &SurveyedHost) -> Option<CheckResult> {
    let (services, pool) = (cluster.service_cidr(), cluster.calico.pod_cidr);
    let overlaps = |net: &IpNet| services.contains(&net.trunc()) || net.trunc().contains(&services);
    let own = host.machine.facts.interfaces.iter().find(|own| overlaps(&own.net) && own.name != "kube-ipvs0");
    let why = match own {
        _ if overlaps(&pool) => format!("overlap the pool {pool}"),
        _ if host.ip().is_some_and(|ip| [services, pool].iter().any(|net| net.addr().is_ipv4() != ip.is_ipv4())) => {
            format!("and the pool {pool} must both be of the family of the host's address")
        }
        own => own.map(|own| format!("overlap {} on {}", own.net.trunc(), own.name))?,
    };
    let help = "set `kubernetes.service_cidr` and `calico.pod_cidr` to ranges that none of your networks uses";
    Some(CheckResult::fail(format!("the addresses of Services, {services}, {why}"), help))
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
