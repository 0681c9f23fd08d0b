//! Saves a member's snapshot on the controller.

use crate::{
    apply::Apply,
    error::Result,
    etcd::Snapshot,
    gate::GateRefusal,
    observe::Member,
    report::{Transfer, bytes},
    storage::{PendingFile, timestamp},
};

pub(super) async fn save_in_state_folder(apply: &Apply<'_>, label: &str) -> Result<()> {
    let observed = apply.observer.last();
    let source = observed.data_source().ok_or(GateRefusal::NoQuorum)?;
    note_saved(apply, &save_snapshot(apply, source, new_backup_file(apply, label)?).await?);
    Ok(())
}

pub async fn save_snapshot(apply: &Apply<'_>, source: &Member, file: PendingFile) -> Result<Snapshot> {
    let saved = apply.observer.api(source)?.save_snapshot(file, apply.stall_timeout, show_progress(apply)).await;
    saved.map_err(|error| error.on(&source.host))
}

pub async fn write_snapshot_to_stdout(apply: &Apply<'_>, source: &Member) -> Result<Snapshot> {
    let (api, mut out) = (apply.observer.api(source)?, std::io::stdout());
    let written = api.write_snapshot(&mut out, "stdout".as_ref(), apply.stall_timeout, show_progress(apply)).await;
    written.map_err(|error| error.on(&source.host))
}

fn show_progress(apply: &Apply<'_>) -> impl Fn(u64, u64) {
    |done, total| apply.report.transfer(None, Transfer { what: "snapshot", done, total: Some(total) })
}

/// Starts a file in the state folder's `backups/`, with the time and `label` in its name.
pub fn new_backup_file(apply: &Apply<'_>, label: &str) -> Result<PendingFile> {
    apply.observer.keyring.folder.create(&format!("backups/{}-{}.db", timestamp(), label.replace(':', "_")))
}

pub fn note_saved(apply: &Apply<'_>, snapshot: &Snapshot) {
    apply.report.note(format!("saved {} ({})", snapshot.path.display(), bytes(snapshot.bytes)));
}
