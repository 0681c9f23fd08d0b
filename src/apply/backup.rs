//! Snapshots that go to the controller, and the timer that saves them on a member.

use super::Apply;
use crate::{
    error::Result,
    etcd::{Snapshot, layout},
    host::Change,
    observe::Member,
    plan::{TimerChange, gate},
    report::bytes,
    storage::{PendingFile, timestamp},
};

impl Apply<'_> {
    pub(super) async fn snapshot(&self, label: &str) -> Result<()> {
        let observed = self.observer.last();
        let source = observed.data_source().ok_or(gate::GateRefusal::NoQuorum)?;
        self.note_saved(&self.save_snapshot(source, self.new_backup(label)?).await?);
        Ok(())
    }

    pub async fn save_snapshot(&self, source: &Member, file: PendingFile) -> Result<Snapshot> {
        let progress = |done, total| self.progress(None, format!("{} of {}", bytes(done), bytes(total)));
        self.observer.api(source)?.save_snapshot(file, self.patience, progress).await
    }

    /// A file in the state folder's `backups/`.
    pub fn new_backup(&self, label: &str) -> Result<PendingFile> {
        let name = format!("backups/{}-{}.db", timestamp(), label.replace(':', "_"));
        self.observer.keyring.folder.create(&name)
    }

    pub(super) fn note_saved(&self, snapshot: &Snapshot) {
        self.report.note(format!("saved {} ({})", snapshot.path.display(), bytes(snapshot.bytes)));
    }
}

/// The script is written first and removed last: it is what marks the units as ours.
pub(super) fn change_timer(change: &mut Change, timer: &TimerChange) -> Result<()> {
    change.stop(layout::BACKUP_TIMER);
    match timer {
        TimerChange::Install(timer) => {
            for file in timer.files()? {
                change.file(file);
            }
            change.reload_units().enable(layout::BACKUP_TIMER).start(layout::BACKUP_TIMER);
        }
        TimerChange::Remove => {
            change.disable(layout::BACKUP_TIMER).stop(layout::BACKUP_SERVICE);
            for path in layout::BACKUP_FILES.iter().rev() {
                change.remove(path);
            }
            change.reload_units();
        }
    }
    Ok(())
}
