//! What `up`, `status` and `calico apply` print about the hand-off.

use super::Options;
use crate::{
    handoff::{self, Handoff, Summary},
    inventory::Cluster,
    kubernetes,
    observe::{Observed, Observer},
    report::Report,
};

/// Sets the JSON keys `kubernetes` and `calico`, and returns the same as lines for people.
pub fn summarise(cluster: &Cluster, observed: &Observed, handoff: &Handoff, report: &Report) -> String {
    let summary = Summary::new(cluster, observed, handoff);
    report.set("calico", &summary);
    let Some(kubernetes) = kubernetes::Summary::new(cluster, &handoff.kubernetes) else { return summary.line };
    report.set("kubernetes", &kubernetes);
    format!("{kubernetes}\n{}", summary.line)
}

/// Sets the JSON key `next`, and returns those commands for people, each below a comment with its purpose.
pub fn next_commands(observer: &Observer<'_>, handoff: &Handoff, options: &Options, report: &Report) -> Vec<String> {
    let commands = handoff::next_commands(&observer.cluster, &observer.fleet, handoff, &options.program());
    report.set("next", commands.iter().map(|(_, command)| command).collect::<Vec<_>>());
    commands.iter().map(|(purpose, command)| format!("  # {purpose}\n  {command}")).collect()
}
