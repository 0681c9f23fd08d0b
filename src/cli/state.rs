//! `quorate state export` and `import`: the state folder as one encrypted file. Neither needs the network.

use std::path::{Path, PathBuf};

use clap::Subcommand;

use super::Options;
use crate::{
    error::{Error, ErrorId, Result},
    report::{Report, count},
    state::{Archive, Folder, encryption},
    storage::{PendingFile, cannot},
};

#[derive(Subcommand)]
pub enum Command {
    /// Write the state folder, without its backups and logs, as one file that is encrypted with age
    #[command(after_help = "Example:\n  quorate state export prod.age --to ~/.ssh/id_ed25519.pub --to team.pub")]
    Export {
        file: PathBuf,
        /// A public key of age or SSH, or a file of such keys; may be repeated
        #[arg(long, required = true, value_name = "RECIPIENT", num_args = 1..)]
        to: Vec<String>,
    },
    /// Fill the state folder from such a file; keys that are there already are set aside
    #[command(after_help = "Example:\n  quorate state import prod.age --identity ~/.ssh/id_ed25519")]
    Import {
        file: PathBuf,
        /// The file with your private key of age or SSH
        #[arg(long, value_name = "KEY")]
        identity: PathBuf,
    },
}

pub fn run(command: Command, options: &Options, report: &Report) -> Result<()> {
    let folder = options.state_folder(report)?;
    report.set_unchanged();
    report.set("state_dir", folder.root().to_string_lossy());
    match command {
        Command::Export { file, to } => export(&folder, &file, &to, options, report),
        Command::Import { file, identity } => import(&folder, &file, &identity, options, report),
    }
}

fn export(folder: &Folder, file: &Path, to: &[String], options: &Options, report: &Report) -> Result<()> {
    let recipients = to.iter().map(|given| encryption::recipients(given)).collect::<Result<Vec<_>>>()?;
    let (recipients, archive) = (Vec::from_iter(recipients.into_iter().flatten()), Archive::of(folder)?);
    if !archive.has_cluster() {
        return Err(Error::usage(ErrorId::NoCluster, format!("{} holds no cluster", folder.root().display()))
            .help("run `quorate up`, or name the state folder with --state-dir"));
    }
    if !encryption::is_replaceable(file) {
        return Err(Error::usage(ErrorId::FileExists, format!("{} exists, and is not a file of age", file.display()))
            .help("name another file, or move this one away"));
    }
    let what =
        format!("{} to {}, for {}", count(archive.len(), "file"), file.display(), count(recipients.len(), "recipient"));
    report.set_steps([(None, format!("write {what}"))]);
    report.set("file", file.to_string_lossy());
    if options.dry_run {
        report.print(format!("Would write {what}."));
        return Ok(());
    }
    let written = encryption::encrypt(&archive, &recipients, PendingFile::create(file)?);
    written.map_err(|why| cannot("write", file, &why))?.commit()?;
    report.set_changed();
    report.print(format!("Wrote {what}."));
    Ok(())
}

fn import(folder: &Folder, file: &Path, identity: &Path, options: &Options, report: &Report) -> Result<()> {
    let archive = encryption::decrypt(file, &encryption::identities(identity, report)?)?;
    let (present, root) = (Archive::of(folder)?, folder.root().display());
    if present.includes(&archive) {
        report.print(format!("Nothing to change: {root} has these files already."));
        return Ok(());
    }
    let sets_aside = !present.is_empty() && !archive.includes(&present);
    let steps = [
        sets_aside.then(|| format!("move the present keys and records into {root}/aside")),
        Some(format!("write {} in {root}", count(archive.len(), "file"))),
    ];
    let plan = format!("Plan:\n  {}", Vec::from_iter(steps.iter().flatten().cloned()).join("\n  "));
    report.set_steps(steps.into_iter().flatten().map(|step| (None, step)));
    if options.dry_run {
        report.print(plan);
        return Ok(());
    }
    if sets_aside {
        report.warn(format!("{root} differs from {}, and may be the newer of the two", file.display()));
        report.note(plan);
        report.require_consent(options.yes)?;
        Archive::set_aside_in(folder)?
            .iter()
            .for_each(|aside| report.note(format!("the earlier files are now in {}", aside.display())));
    }
    report.set_changed();
    archive.unpack(folder)?;
    report.print(format!("Wrote {} in {root}.\nNext: {} status", count(archive.len(), "file"), options.program()));
    Ok(())
}
