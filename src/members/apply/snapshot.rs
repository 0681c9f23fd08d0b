//! Saves a member's snapshot on the controller.

use crate::{
    apply::Apply,
    error::Result,
    etcd::Snapshot,
    gate::GateRefusal,
    observe::Member,
    report::bytes,
    storage::{PendingFile, timestamp},
};

pub(super) async fn save_in_state_folder(apply: &Apply<'_>, label: &str) -> Result<()> {
    let observed = apply.observer.last();
    let source = observed.data_source().ok_or(GateRefusal::NoQuorum)?;
    note_saved(apply, &save_snapshot(apply, source, new_backup_file(apply, label)?).await?);
    Ok(())
}

pub async fn save_snapshot(apply: &Apply<'_>, source: &Member, file: PendingFile) -> Result<Snapshot> {
    let progress = |done, total| apply.progress(None, format!("{} of {}", bytes(done), bytes(total)));
    apply.observer.api(source)?.save_snapshot(file, apply.stall_timeout, progress).await
}

/// Starts a file in the state folder's `backups/`, with the time and `label` in its name.
pub fn new_backup_file(apply: &Apply<'_>, label: &str) -> Result<PendingFile> {
    apply.observer.keyring.folder.create(&format!("backups/{}-{}.db", timestamp(), label.replace(':', "_")))
}

pub fn note_saved(apply: &Apply<'_>, snapshot: &Snapshot) {
    apply.report.note(format!("saved {} ({})", snapshot.path.display(), bytes(snapshot.bytes)));
}
