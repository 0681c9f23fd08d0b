//! `quorate upgrade`, `defrag`, `restart` and `reboot`, which print the same summary.

use super::{Options, handoff::summarise, summary};
use crate::{
    error::Result,
    operations::{self, Intent},
    report::Report,
};

pub async fn run(intent: Intent, options: &Options, report: &Report) -> Result<()> {
    let cluster = options.cluster(report)?;
    let is_about_kubernetes = intent == Intent::Upgrade && cluster.kubernetes.install;
    let Some(outcome) = operations::run(&options.context(&cluster, report), intent).await? else { return Ok(()) };
    let mut lines = vec![format!("{}: {}", outcome.verdict(), summary(&outcome.observer.last()))];
    if is_about_kubernetes {
        let handoff = outcome.handoff().await?;
        lines.push(summarise(&cluster, &outcome.observer.last(), &handoff, report));
    }
    report.print(lines.join("\n"));
    Ok(())
}
