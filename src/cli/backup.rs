//! `quorate backup`: a verified snapshot on the controller. It changes no host, so it takes no lock.

mod list;
mod verify;

use std::{io::IsTerminal, path::PathBuf};

use clap::{Args, Subcommand};

use super::Options;
use crate::{
    apply::{Apply, wait},
    error::{Error, ErrorId, Result},
    etcd::Snapshot,
    gate::GateRefusal,
    members::{self, MemberRefusal},
    observe::HostSelection,
    report::{Event, Report, bytes},
    storage::{PendingFile, timestamp},
};

#[derive(Args)]
#[command(
    disable_help_subcommand = true,
    after_help = "Examples:\n  quorate backup\n  quorate backup /mnt/safe/etcd.db\n  quorate backup - | age -R team.pub > etcd.db.age"
)]
pub struct Arguments {
    /// The file to write, a folder to put it in, or - for stdout [default: the state folder's backups/]
    file: Option<PathBuf>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Show the snapshots in the state folder and on the members
    #[command(after_help = "Example:\n  quorate backup list")]
    List,
    /// Check a snapshot's hash, and show its revision, its keys and its cluster; needs no network
    #[command(after_help = "Example:\n  quorate backup verify etcd.db")]
    Verify { file: PathBuf },
}

pub async fn run(Arguments { file, command }: Arguments, options: &Options, report: &Report) -> Result<()> {
    match command {
        None => save(file, options, report).await,
        Some(_) if file.is_some() => Err(usage(
            "`backup list` and `backup verify` take no file before their name",
            "see `quorate backup --help`",
        )),
        Some(Command::List) => list::run(options, report).await,
        Some(Command::Verify { file }) => verify::run(&file, options, report),
    }
}

fn usage(message: &str, help: &str) -> Error {
    Error::usage(ErrorId::Usage, message).help(help)
}

async fn save(file: Option<PathBuf>, options: &Options, report: &Report) -> Result<()> {
    let cluster = options.cluster(report)?;
    report.set_unchanged();
    let is_to_stdout = file.as_ref().is_some_and(|file| file.as_os_str() == "-");
    if is_to_stdout && options.json {
        return Err(usage("stdout cannot take both a snapshot and JSON", "leave --json out, or name a file"));
    } else if is_to_stdout && !options.dry_run && std::io::stdout().is_terminal() {
        return Err(usage(
            "a snapshot is not text, and stdout is a terminal",
            "pipe it into another program, or name a file",
        ));
    } else if let Some(file) = file.as_deref().filter(|path| !is_to_stdout && !path.is_dir()) {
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

    let place = if is_to_stdout {
        "stdout".into()
    } else {
        file.clone().unwrap_or_else(|| observer.keyring.folder.path("backups"))
    };
    let (host, action) = (Some(source.host.as_str()), format!("save a snapshot to {}", place.display()));
    report.set_steps([(host, action.clone())]);
    if options.dry_run {
        report.print(format!("Plan:\n  {}  {action}", source.host));
        return Ok(());
    }
    let file = match file {
        _ if is_to_stdout => None,
        Some(folder) if folder.is_dir() => {
            Some(PendingFile::create(&folder.join(format!("{}-{}.db", timestamp(), cluster.name)))?)
        }
        Some(file) => Some(PendingFile::create(&file)?),
        None => Some(members::new_backup_file(&apply, &cluster.name)?),
    };
    report.event(host, Event::Began, &action);
    let saved = match file {
        Some(file) => members::save_snapshot(&apply, source, file).await,
        None => members::write_snapshot_to_stdout(&apply, source).await,
    };
    report.event(host, if saved.is_ok() { Event::Done } else { Event::Failed }, &action);
    let snapshot = saved?;
    report.set("file", snapshot.path.to_string_lossy());
    report.set("bytes", snapshot.bytes);
    let size = bytes(snapshot.bytes);
    match is_to_stdout {
        true => report.note(format!("Wrote {size} to stdout, SHA-256 verified")),
        false => report.print(format!("Saved {} ({size}, SHA-256 verified)", snapshot.path.display())),
    }
    Ok(())
}
