//! Findings as text: equal ones in one line, and blocked flows as a grid.

use std::collections::{BTreeMap, BTreeSet};

use console::style;

use super::{Finding, Status, needs::Port};
use crate::{
    error::Error,
    host::HostName,
    report::{count, list, printable, table},
};

/// Beyond this many, the report counts hosts instead of naming them.
const MOST_NAMES: usize = 12;

/// Findings that differ only in their host.
struct Group<'a> {
    first: &'a Finding,
    hosts: Vec<&'a HostName>,
}

fn groups<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Vec<Group<'a>> {
    let (mut groups, mut places) = (Vec::<Group>::new(), BTreeMap::new());
    for finding in findings {
        let key = (finding.id, finding.status, &finding.message, &finding.help);
        let place = *places.entry(key).or_insert(groups.len());
        if place == groups.len() {
            groups.push(Group { first: finding, hosts: vec![] });
        }
        if let Some(group) = groups.get_mut(place) {
            group.hosts.extend(finding.host.as_ref().filter(|host| !group.hosts.contains(host)));
        }
    }
    groups
}

impl Group<'_> {
    fn text(&self, most: usize) -> String {
        let colon = if self.hosts.is_empty() { "" } else { ": " };
        format!("{}{colon}{}", names(&self.hosts, most), self.first.message)
    }
}

pub fn names(hosts: &[&HostName], most: usize) -> String {
    let shown = hosts.iter().take(most).map(ToString::to_string);
    list(shown.chain((hosts.len() > most).then(|| format!("{} more", hosts.len() - most))))
}

pub fn hosts(hosts: &[&HostName]) -> String {
    names(hosts, MOST_NAMES)
}

fn is_blocked(finding: &Finding) -> bool {
    finding.flow.as_ref().is_some_and(|flow| flow.blocked.is_some())
}

/// The whole report, the gravest last, where a terminal leaves it in sight. `in_full` spells out every pass.
pub fn report(findings: &[Finding], in_full: bool) -> String {
    let most = if in_full { usize::MAX } else { MOST_NAMES };
    let with = |status| findings.iter().filter(move |finding| finding.status == status);
    let row = |status: Status, id: &str, text: &str| {
        let mark = match status {
            Status::Pass => style("pass").green(),
            Status::Skip => style("skip").dim(),
            Status::Warn => style("warn").yellow().bold(),
            Status::Fail => style("FAIL").red().bold(),
        };
        format!("{mark}  {id:15}  {}", printable(text).replace('\n', &format!("\n{:23}", "")))
    };
    let mut lines = Vec::new();
    for passes in groups(with(Status::Pass)).chunk_by(|a, b| a.first.id == b.first.id) {
        // Which address each host uses is what the operator must look at, even where nothing is wrong.
        let room = |group: &Group| if in_full || group.first.id == "address" { most } else { 1 };
        let shown = passes.first().map_or(0, room).min(passes.len());
        for (index, group) in passes.iter().take(shown).enumerate() {
            let rest = passes.len() - shown;
            let more = if rest > 0 && index + 1 == shown { format!(" ({rest} more with -v)") } else { String::new() };
            let many = group.hosts.len() > 1 && !in_full;
            let text = if many {
                format!("{}: {}", count(group.hosts.len(), "host"), group.first.message)
            } else {
                group.text(most)
            };
            lines.push(row(Status::Pass, group.first.id, &(text + &more)));
        }
    }
    for status in [Status::Skip, Status::Warn, Status::Fail] {
        for group in groups(with(status).filter(|finding| !is_blocked(finding))) {
            let help = group.first.help.as_ref().map(|help| format!("\nhelp: {help}")).unwrap_or_default();
            lines.push(row(status, group.first.id, &(group.text(most) + &help)));
        }
        lines.extend(grids(with(status)).iter().map(|grid| row(status, "flow", grid)));
    }
    lines.join("\n")
}

/// One line for each group of warnings.
pub fn warnings(findings: &[Finding]) -> Vec<String> {
    let line = |group: &Group| {
        format!("[{}] {}; {}", group.first.id, group.text(MOST_NAMES), group.first.help.as_deref().unwrap_or_default())
    };
    groups(findings.iter().filter(|finding| finding.status == Status::Warn)).iter().map(line).collect()
}

/// For each port with blocked flows, who cannot reach whom, and what to do. Hosts that fare alike share a row or column.
pub fn grids<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Vec<String> {
    let mut ports = BTreeMap::<Port, Vec<&Finding>>::new();
    for finding in findings.into_iter().filter(|finding| is_blocked(finding)) {
        finding.flow.iter().for_each(|flow| ports.entry(flow.port).or_default().push(finding));
    }
    ports.iter().map(|(port, findings)| grid(*port, findings)).collect()
}

fn grid(port: Port, findings: &[&Finding]) -> String {
    let cells: Vec<(&HostName, &HostName, &str)> = findings
        .iter()
        .filter_map(|finding| {
            Some((&finding.flow.as_ref()?.from, finding.host.as_ref()?, finding.flow.as_ref()?.blocked?))
        })
        .collect();
    let sources = alike(cells.iter().copied());
    let destinations = alike(cells.iter().map(|&(from, to, how)| (to, from, how)));
    let mut lines = vec![format!("{port} is blocked for {}:", count(cells.len(), "flow"))];
    if destinations.len() <= MOST_NAMES {
        let head = ["from \\ to".to_owned()].into_iter().chain(destinations.iter().map(|(hosts, _)| names(hosts, 3)));
        let row = |(hosts, blocked): &Alike| {
            let cell = |(to, _): &Alike| to.first().and_then(|to| blocked.get(to)).unwrap_or(&".").to_string();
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

/// Some hosts, and how each of them fares with each host at the other end.
type Alike<'a> = (Vec<&'a HostName>, BTreeMap<&'a HostName, &'a str>);

fn alike<'a>(cells: impl Iterator<Item = (&'a HostName, &'a HostName, &'a str)>) -> Vec<Alike<'a>> {
    let mut by_host = BTreeMap::<_, BTreeMap<_, _>>::new();
    cells.for_each(|(own, other, how)| by_host.entry(own).or_default().extend([(other, how)]));
    let mut by_fate = BTreeMap::<_, Vec<_>>::new();
    by_host.into_iter().for_each(|(host, fate)| by_fate.entry(fate).or_default().push(host));
    let mut groups: Vec<Alike> = by_fate.into_iter().map(|(fate, hosts)| (hosts, fate)).collect();
    groups.sort();
    groups
}

/// Names every host and problem of `failures`.
pub fn error(failures: &[&Finding]) -> Error {
    let groups = groups(failures.iter().copied());
    let hosts: BTreeSet<&HostName> = failures.iter().filter_map(|finding| finding.host.as_ref()).collect();
    let place = if hosts.is_empty() { String::new() } else { format!(" on {}", count(hosts.len(), "host")) };
    let error = Error::preflight("preflight", format!("preflight found {}{place}", count(groups.len(), "problem")));
    let error = groups.iter().fold(error, |error, group| {
        let error = error.detail(group.first.id, group.text(usize::MAX));
        match group.first.help.as_ref().filter(|_| !is_blocked(group.first)) {
            Some(help) => error.detail("", format!("fix: {help}")),
            None => error,
        }
    });
    error.help("fix these and run it again, or accept one with --ignore CHECK[:HOST]")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::preflight::FlowEnd;

    fn host(number: u64) -> HostName {
        format!("n{number:03}").parse().unwrap()
    }

    #[test]
    fn two_hundred_equal_findings_are_one_line_and_the_error_still_names_all() {
        let swap = |n| Finding { id: "swap", ..Finding::fail("swap is on", "turn it off").on(&host(n)) };
        let findings: Vec<Finding> = (0..200).map(swap).collect();
        let text = report(&findings, false);
        assert!(text.lines().count() == 2 && text.contains("n011 and 188 more: swap is on"), "{text}");
        assert!(error(&findings.iter().collect::<Vec<_>>()).to_string().contains("n198 and n199: swap is on"));
    }

    #[test]
    fn hosts_that_fare_alike_share_a_row_of_the_grid() {
        let flow = |from, to, how| Finding {
            flow: Some(FlowEnd { from: host(from), port: Port::tcp(2379), blocked: Some(how) }),
            ..Finding::fail("blocked", "open it").on(&host(to))
        };
        let findings: Vec<Finding> = (10..90).map(|n| flow(n, 1, "dropped")).chain([flow(1, 2, "refused")]).collect();
        let expected = "2379/tcp is blocked for 81 flows:\n\
                        from \\ to                     n001     n002\n\
                        n001                          .        refused\n\
                        n010, n011, n012 and 77 more  dropped  .\n\
                        help for n001 and n002: open it";
        assert_eq!(grids(&findings), [expected]);
    }
}
