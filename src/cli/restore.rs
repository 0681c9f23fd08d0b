//! `quorate restore`: rebuilds the whole cluster from a snapshot, or from the member that survived.

use std::path::PathBuf;

use clap::{ArgGroup, Args};

use super::{Options, summary};
use crate::{
    error::Result,
    etcd::{Snapshot, Url},
    host::HostName,
    operations::{self, Intent, Restore, RestoreSource},
    report::Report,
};

#[derive(Args)]
#[command(
    group(ArgGroup::new("what").required(true)),
    after_help = "Examples:\n  quorate restore etcd.db\n  quorate restore --from-member node1 --lost node2 --lost node3"
)]
pub struct Arguments {
    /// A snapshot from `quorate backup`, the backup timer or etcdctl
    #[arg(group = "what")]
    file: Option<PathBuf>,
    /// Use the data of this member, when the quorum is lost for good
    #[arg(long, group = "what", value_name = "HOST")]
    from_member: Option<HostName>,
    /// Call off a restore that was interrupted before it stopped any member
    #[arg(long, group = "what", conflicts_with_all = ["lost", "again"])]
    abandon: bool,
    /// A member that does not answer, and is given up; may be repeated
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    lost: Vec<HostName>,
    /// Repeat a finished restore, or start over, and discard the writes since
    #[arg(long)]
    again: bool,
    /// Use that member although another survivor has a more recent raft log
    #[arg(long, requires = "from_member")]
    allow_stale: bool,
}

pub async fn run(arguments: Arguments, options: &Options, report: &Report) -> Result<()> {
    let cluster = options.cluster(report)?;
    let Arguments { file, from_member, lost, again, allow_stale, abandon } = arguments;
    let source = match file {
        Some(file) => {
            report.set_unchanged();
            report.phase(format!("verify {}", file.display()));
            Some(RestoreSource::File(Snapshot::verify(&file)?))
        }
        None => from_member.map(RestoreSource::Member),
    };
    let intent =
        source.map_or(Intent::AbandonRestore, |source| Intent::Restore(Restore { source, lost, again, allow_stale }));
    let Some(outcome) = operations::run(&options.context(&cluster, report), intent).await? else { return Ok(()) };
    if abandon {
        report.print(format!("{}: no restore is under way", outcome.verdict()));
        return Ok(());
    }
    let observed = outcome.observer.last();
    report.set("cluster_id", observed.cluster_id);
    report.set("endpoints", observed.endpoints());
    let endpoints = Url::join(&observed.endpoints());
    report.print(format!("{} is restored: {}\nEndpoints: {endpoints}", cluster.name, summary(&observed)));
    Ok(())
}
