//! `quorate upgrade`, `defrag` and `restart`: they differ only in their intent.

use super::{Operation, Options, status::summary};
use crate::{error::Result, observe::Reach, plan::Intent, report::Report};

pub async fn run(command: &'static str, intent: Intent, options: &Options, report: &Report) -> Result<()> {
    let cluster = options.cluster(report)?;
    let operation = Operation { options, report, command, intent, reach: Reach::Members, fix: false };
    if let Some(outcome) = operation.run(&cluster).await? {
        report.print(format!("{}: {}", outcome.verdict(), summary(&outcome.observer.last())));
    }
    Ok(())
}
