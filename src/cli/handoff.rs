//! What `up`, `status` and `calico apply` print about the hand-off.

use super::Options;
use crate::{
    handoff::{self, Handoff, Summary},
    inventory::Cluster,
    observe::{Observed, Observer},
    report::Report,
};

/// Sets the JSON key `calico`, and returns the same as a line for people.
pub fn summarise(cluster: &Cluster, observed: &Observed, handoff: &Handoff, report: &Report) -> String {
    let summary = Summary::new(cluster, observed, handoff);
    report.set("calico", &summary);
    summary.line
}

/// Sets the JSON key `next`, and returns those commands for people, each below a comment with its purpose.
pub fn next_commands(observer: &Observer<'_>, handoff: &Handoff, options: &Options, report: &Report) -> Vec<String> {
    let commands = handoff::next_commands(observer.cluster, &observer.fleet, handoff, &options.program());
    report.set("next", commands.iter().map(|(_, command)| command).collect::<Vec<_>>());
    commands.iter().map(|(purpose, command)| format!("  # {purpose}\n  {command}")).collect()
}
