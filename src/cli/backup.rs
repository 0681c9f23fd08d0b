//! `quorate backup`: a verified snapshot on the controller. It changes no host, so it takes no lock.

use std::path::PathBuf;

use clap::Args;

use super::Options;
use crate::{
    apply::{Apply, wait},
    error::Result,
    etcd::Snapshot,
    gate::GateRefusal,
    members::{self, MemberRefusal},
    observe::HostSelection,
    report::{Event, Report, bytes},
    storage::{PendingFile, timestamp},
};

#[derive(Args)]
#[command(after_help = "Examples:\n  quorate backup\n  quorate backup /mnt/safe/etcd.db")]
pub struct Arguments {
    /// The file to write, or a folder to put it in [default: the state folder's backups/]
    file: Option<PathBuf>,
}

pub async fn run(arguments: Arguments, options: &Options, report: &Report) -> Result<()> {
    let cluster = options.cluster(report)?;
    report.set_unchanged();
    if let Some(file) = arguments.file.as_deref().filter(|path| !path.is_dir()) {
        Snapshot::require_replaceable(file)?;
    }
    let observer = options.context(&cluster, report).connect(&HostSelection::members(), None).await?;
    let (observed, apply) = (observer.last(), Apply::new(&observer, report, options.timeout));
    if observed.generation.is_none() && observed.hosts.values().all(Result::is_ok) {
        return Err(MemberRefusal::NoCluster.into());
    }
    // Without a quorum, nobody can tell how old a member's data is.
    let Some(source) = observed.data_source() else {
        return Err(wait::with_diagnosis(&apply, GateRefusal::NoQuorum.into(), observed.clone()).await);
    };

    let place = arguments.file.clone().unwrap_or_else(|| observer.keyring.folder.path("backups"));
    let (host, action) = (Some(source.host.as_str()), format!("save a snapshot to {}", place.display()));
    report.set_steps([(host, action.clone())]);
    if options.dry_run {
        report.print(format!("Plan:\n  {}  {action}", source.host));
        return Ok(());
    }
    let file = match arguments.file {
        Some(folder) if folder.is_dir() => {
            PendingFile::create(&folder.join(format!("{}-{}.db", timestamp(), cluster.name)))
        }
        Some(file) => PendingFile::create(&file),
        None => members::new_backup_file(&apply, &cluster.name),
    }?;
    report.event(host, Event::Began, &action);
    let saved = members::save_snapshot(&apply, source, file).await;
    report.event(host, if saved.is_ok() { Event::Done } else { Event::Failed }, &action);
    let snapshot = saved?;
    report.set("file", snapshot.path.to_string_lossy());
    report.set("bytes", snapshot.bytes);
    report.print(format!("Saved {} ({}, SHA-256 verified)", snapshot.path.display(), bytes(snapshot.bytes)));
    Ok(())
}
