//! `quorate upgrade`, `defrag` and `restart`: they differ only in their intent.

use super::{Operation, Options, summary};
use crate::{error::Result, observe::HostSelection, plan::Intent, report::Report};

pub async fn run(command: &'static str, intent: Intent, options: &Options, report: &Report) -> Result<()> {
    let cluster = options.cluster(report)?;
    // Before an upgrade, preflight also tries the flows from Calico's hosts.
    let selection = if intent == Intent::Upgrade { HostSelection::handoff() } else { HostSelection::members() };
    let operation = Operation { options, report, command, intent, selection, fix: false };
    if let Some(outcome) = operation.run(&cluster).await? {
        report.print(format!("{}: {}", outcome.verdict(), summary(&outcome.observer.last())));
    }
    Ok(())
}
