//! Formats findings as text. Equal findings on several hosts share one line.

use std::collections::{BTreeMap, BTreeSet};

use console::style;

use super::{CheckId, Finding, Status, grid::grids};
use crate::{
    error::{Error, ErrorId},
    host::HostName,
    report::{count, list, printable},
};

/// The report names at most this many hosts in a line, and counts the rest.
pub const MAX_NAMES: usize = 12;

/// A set of findings that differ only in their host, or in the source of their flow.
struct Group<'a> {
    first: &'a Finding,
    hosts: BTreeSet<&'a HostName>,
    sources: BTreeSet<&'a HostName>,
}

fn groups<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Vec<Group<'a>> {
    let single = |first: &'a Finding| Group {
        first,
        hosts: first.host.iter().collect(),
        sources: first.flow.iter().map(|flow| &flow.from).collect(),
    };
    let by_message = merge(findings.into_iter().map(single), |group| group.first.message.clone());
    // Sources are merged only if their destinations are exactly the same. Otherwise the line would imply a blocked flow
    // between two hosts that can reach each other.
    merge(by_message, |group| (group.first.message.text_for(""), group.hosts.clone()))
}

/// Merges the groups that have the same id, status, help and `key`, and keeps their order.
fn merge<'a, K: Ord>(all: impl IntoIterator<Item = Group<'a>>, key: impl Fn(&Group<'a>) -> K) -> Vec<Group<'a>> {
    let (mut merged, mut places) = (Vec::<Group>::new(), BTreeMap::new());
    for group in all {
        let Finding { id, status, help, .. } = group.first;
        let place = *places.entry((id, status, help, key(&group))).or_insert(merged.len());
        match merged.get_mut(place) {
            Some(earlier) => {
                earlier.hosts.extend(group.hosts);
                earlier.sources.extend(group.sources);
            }
            None => merged.push(group),
        }
    }
    merged
}

impl Group<'_> {
    fn text(&self, max_names: usize) -> String {
        let [hosts, sources] = [&self.hosts, &self.sources].map(|set| names(&Vec::from_iter(set.clone()), max_names));
        format!("{hosts}{}{}", if hosts.is_empty() { "" } else { ": " }, self.first.message.text_for(&sources))
    }
}

/// Lists up to `max_names` hosts by name, and counts the rest.
pub fn names(hosts: &[&HostName], max_names: usize) -> String {
    let shown = hosts.iter().take(max_names).map(ToString::to_string);
    list(shown.chain((hosts.len() > max_names).then(|| format!("{} more", hosts.len() - max_names))))
}

pub fn hosts(hosts: &[&HostName]) -> String {
    names(hosts, MAX_NAMES)
}

/// Returns the whole report. Failures come last, so that they stay visible in a terminal. `verbose` lists every pass.
pub fn report(findings: &[Finding], verbose: bool) -> String {
    let max_names = if verbose { usize::MAX } else { MAX_NAMES };
    let with = |status| findings.iter().filter(move |finding| finding.status == status);
    let row = |status: Status, id: CheckId, text: &str| {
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
        // Every host's address is shown, because the operator should confirm it even when nothing is wrong.
        let line_limit = |group: &Group| if verbose || group.first.id == CheckId::Address { max_names } else { 1 };
        let shown = passes.first().map_or(0, line_limit).min(passes.len());
        for (index, group) in passes.iter().take(shown).enumerate() {
            let rest = passes.len() - shown;
            let more = if rest > 0 && index + 1 == shown { format!(" ({rest} more with -v)") } else { String::new() };
            let many = group.hosts.len() > 1 && !verbose;
            let text = if many {
                format!("{}: {}", count(group.hosts.len(), "host"), group.first.message)
            } else {
                group.text(max_names)
            };
            lines.push(row(Status::Pass, group.first.id, &(text + &more)));
        }
    }
    for status in [Status::Skip, Status::Warn, Status::Fail] {
        for group in groups(with(status).filter(|finding| !finding.is_blocked())) {
            let help = group.first.help.as_ref().map(|help| format!("\nhelp: {help}")).unwrap_or_default();
            lines.push(row(status, group.first.id, &(group.text(max_names) + &help)));
        }
        lines.extend(grids(with(status)).iter().map(|grid| row(status, CheckId::Flow, grid)));
    }
    lines.join("\n")
}

/// Returns one line for each group of warnings.
pub fn warnings(findings: &[Finding]) -> Vec<String> {
    let line = |group: &Group| {
        format!("[{}] {}; {}", group.first.id, group.text(MAX_NAMES), group.first.help.as_deref().unwrap_or_default())
    };
    groups(findings.iter().filter(|finding| finding.status == Status::Warn)).iter().map(line).collect()
}

/// Returns an error that names every host and every problem in `failures`.
pub fn error(failures: &[&Finding]) -> Error {
    let groups = groups(failures.iter().copied());
    let hosts: BTreeSet<&HostName> = failures.iter().filter_map(|finding| finding.host.as_ref()).collect();
    let place = if hosts.is_empty() { String::new() } else { format!(" on {}", count(hosts.len(), "host")) };
    let error =
        Error::preflight(ErrorId::Preflight, format!("preflight found {}{place}", count(groups.len(), "problem")));
    let error = groups.iter().fold(error, |error, group| {
        let error = error.detail(group.first.id, group.text(usize::MAX));
        match group.first.help.as_ref().filter(|_| !group.first.is_blocked()) {
            Some(help) => error.detail("", format!("fix: {help}")),
            None => error,
        }
    });
    error.help("fix these problems and run the command again, or accept a failed check with --ignore CHECK[:HOST]")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::preflight::{Blockage, CheckResult, FlowEnd, Message, needs::Port};

    fn host(number: u64) -> HostName {
        format!("n{number:03}").parse().unwrap()
    }

    #[test]
    fn two_hundred_equal_findings_are_one_line_and_the_error_still_names_all() {
        let swap = |n| CheckResult::fail("swap is on", "turn it off").on(&host(n)).into_finding(CheckId::Swap);
        let findings: Vec<Finding> = (0..200).map(swap).collect();
        let text = report(&findings, false);
        assert!(text.lines().count() == 2 && text.contains("n011 and 188 more: swap is on"), "{text}");
        assert!(error(&findings.iter().collect::<Vec<_>>()).to_string().contains("n198 and n199: swap is on"));
    }

    #[test]
    fn a_finding_about_a_flow_is_flat_json() {
        let finding = Finding {
            flow: Some(FlowEnd { from: host(1), port: Port::tcp(2380), blocked: Some(Blockage::Dropped) }),
            ..CheckResult::fail(Message::with_source("from", &host(1), "is dropped"), "open it")
                .on(&host(2))
                .into_finding(CheckId::Flow)
        };
        let expected = serde_json::json!({
            "id": "flow", "host": "n002", "status": "fail", "message": "from n001 is dropped", "help": "open it",
            "from": "n001", "port": 2380, "protocol": "tcp",
        });
        assert_eq!(serde_json::to_value(finding).unwrap(), expected);
    }

    #[test]
    fn hosts_that_fare_alike_share_a_row_of_the_grid() {
        let flow = |from, to, how: Blockage| Finding {
            flow: Some(FlowEnd { from: host(from), port: Port::tcp(2379), blocked: Some(how) }),
            ..CheckResult::fail(Message::with_source("from", &host(from), how.to_string()), "open it")
                .on(&host(to))
                .into_finding(CheckId::Flow)
        };
        let findings: Vec<Finding> =
            (10..90).map(|n| flow(n, 1, Blockage::Dropped)).chain([flow(1, 2, Blockage::Refused)]).collect();
        let expected = "2379/tcp is blocked for 81 flows:\n\
                        from \\ to                     n001     n002\n\
                        n001                          .        refused\n\
                        n010, n011, n012 and 77 more  dropped  .\n\
                        help for n001 and n002: open it";
        assert_eq!(grids(&findings), [expected]);
        let details = error(&findings.iter().collect::<Vec<_>>()).details;
        assert!(details.len() == 2 && details[0].1.starts_with("n001: from n010, n011"), "{details:?}");
    }
}
