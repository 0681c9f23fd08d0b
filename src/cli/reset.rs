//! `quorate reset`: uninstalls everywhere, or from hosts that are no longer members.

use clap::Args;

use super::Options;
use crate::{
    error::Result,
    host::HostName,
    operations::{self, Intent},
    report::Report,
};

#[derive(Args)]
#[command(after_help = "Examples:\n  quorate reset --dry-run\n  quorate reset node3")]
pub struct Arguments {
    /// Hosts that are no longer members [default: all hosts, which ends the cluster]
    #[arg(value_name = "HOST")]
    hosts: Vec<HostName>,
    /// When ending the cluster: a member that does not answer, and is given up; may be repeated
    #[arg(long, value_name = "HOST", value_delimiter = ',', conflicts_with = "hosts")]
    lost: Vec<HostName>,
}

pub async fn run(Arguments { mut hosts, lost }: Arguments, options: &Options, report: &Report) -> Result<()> {
    let cluster = options.cluster(report)?;
    hosts.sort();
    hosts.dedup();
    let intent = if hosts.is_empty() { Intent::ResetAll { lost } } else { Intent::ResetHosts(hosts) };
    let Some(outcome) = operations::run(&options.context(&cluster, report), intent).await? else { return Ok(()) };
    let rest = if outcome.steps.is_empty() {
        ""
    } else {
        " No data was deleted: it is in each data folder, as member.aside-*."
    };
    report.print(format!("{}.{rest}", outcome.verdict()));
    Ok(())
}
