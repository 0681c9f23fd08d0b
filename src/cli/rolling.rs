//! `quorate upgrade`, `defrag` and `restart`, which take no options of their own and print the same summary.

use super::{Options, summary};
use crate::{
    error::Result,
    operations::{self, Intent},
    report::Report,
};

pub async fn run(intent: Intent, options: &Options, report: &Report) -> Result<()> {
    let cluster = options.cluster(report)?;
    if let Some(outcome) = operations::run(&options.context(&cluster, report), intent).await? {
        report.print(format!("{}: {}", outcome.verdict(), summary(&outcome.observer.last())));
    }
    Ok(())
}
