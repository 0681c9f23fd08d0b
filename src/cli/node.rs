//! `quorate node`: removes Kubernetes nodes.

use std::collections::BTreeSet;

use clap::Subcommand;

use super::Options;
use crate::{
    error::Result,
    host::HostName,
    operations::{self, Intent},
    report::{Report, list_is_or_are},
};

#[derive(Subcommand)]
pub enum Command {
    /// Drain nodes, dead or alive, delete them and uninstall Kubernetes; an etcd member on the host stays
    #[command(after_help = "Example:\n  quorate node remove node5 --dry-run")]
    Remove {
        /// A host, or the name of a Node
        #[arg(required = true, value_name = "HOST")]
        hosts: Vec<HostName>,
    },
}

pub async fn run(Command::Remove { hosts }: Command, options: &Options, report: &Report) -> Result<()> {
    let (cluster, hosts) = (options.cluster(report)?, Vec::from_iter(BTreeSet::from_iter(hosts)));
    let intent = Intent::RemoveNodes(hosts.clone());
    if let Some(outcome) = operations::run(&options.context(&cluster, report), intent).await? {
        report.print(format!("{}: {} not in Kubernetes any more", outcome.verdict(), list_is_or_are(hosts)));
    }
    Ok(())
}
