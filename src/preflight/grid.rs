//! Draws blocked flows as a grid of sources and destinations.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Blockage, Finding,
    needs::Port,
    wording::{MAX_NAMES, hosts, names},
};
use crate::{
    host::HostName,
    report::{count, table},
};

/// Returns a grid for each port that has blocked flows. The grid shows which hosts cannot reach which, and what to do.
/// Hosts with the same results share a row or a column.
pub fn grids<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Vec<String> {
    let mut ports = BTreeMap::<Port, Vec<&Finding>>::new();
    for finding in findings.into_iter().filter(|finding| finding.is_blocked()) {
        finding.flow.iter().for_each(|flow| ports.entry(flow.port).or_default().push(finding));
    }
    ports.iter().map(|(port, findings)| grid(*port, findings)).collect()
}

fn grid(port: Port, findings: &[&Finding]) -> String {
    let cells: Vec<(&HostName, &HostName, Blockage)> = findings
        .iter()
        .filter_map(|finding| {
            Some((&finding.flow.as_ref()?.from, finding.host.as_ref()?, finding.flow.as_ref()?.blocked?))
        })
        .collect();
    let sources = group_hosts(cells.iter().copied());
    let destinations = group_hosts(cells.iter().map(|&(from, to, how)| (to, from, how)));
    let mut lines = vec![format!("{port} is blocked for {}:", count(cells.len(), "flow"))];
    if destinations.len() <= MAX_NAMES {
        let head = ["from \\ to".to_owned()].into_iter().chain(destinations.iter().map(|(hosts, _)| names(hosts, 3)));
        let row = |(hosts, blocked): &HostGroup| {
            let cell =
                |(to, _): &HostGroup| to.first().and_then(|to| blocked.get(to)).map_or(".".into(), Blockage::to_string);
            [names(hosts, 3)].into_iter().chain(destinations.iter().map(cell)).collect()
        };
        lines.push(table(&[head.collect()].into_iter().chain(sources.iter().map(row)).collect::<Vec<_>>()));
    } else {
        let (from, to): (BTreeSet<_>, BTreeSet<_>) = cells.iter().map(|&(from, to, _)| (from, to)).unzip();
        lines.push(format!("from {}\nto {}", hosts(&Vec::from_iter(from)), hosts(&Vec::from_iter(to))));
    }
    let mut helps = BTreeMap::<&str, BTreeSet<&HostName>>::new();
    for finding in findings {
        helps.entry(finding.help.as_deref().unwrap_or_default()).or_default().extend(&finding.host);
    }
    lines.extend(helps.into_iter().map(|(help, on)| format!("help for {}: {help}", hosts(&Vec::from_iter(on)))));
    lines.join("\n")
}

/// Hosts with the same results, and how their flow to each host at the other end is blocked.
type HostGroup<'a> = (Vec<&'a HostName>, BTreeMap<&'a HostName, Blockage>);

fn group_hosts<'a>(cells: impl Iterator<Item = (&'a HostName, &'a HostName, Blockage)>) -> Vec<HostGroup<'a>> {
    let mut by_host = BTreeMap::<_, BTreeMap<_, _>>::new();
    cells.for_each(|(own, other, how)| by_host.entry(own).or_default().extend([(other, how)]));
    let mut by_blockages = BTreeMap::<_, Vec<_>>::new();
    by_host.into_iter().for_each(|(host, blockages)| by_blockages.entry(blockages).or_default().push(host));
    let mut groups: Vec<HostGroup> = by_blockages.into_iter().map(|(blockages, hosts)| (hosts, blockages)).collect();
    groups.sort();
    groups
}
