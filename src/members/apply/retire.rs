//! Ends a host's membership on that host. The data is set aside, and never deleted.

use super::files::{change_timer, drop_previous_files};
use crate::{
    apply::Apply,
    error::Result,
    etcd::layout,
    host::{Change, HostName},
    members::TimerChange,
    observe::Machine,
};

pub async fn retire(apply: &Apply<'_>, host: &HostName) -> Result<()> {
    let change = retirement(&apply.machine(host)?)?;
    apply.observer.disconnect_etcd(host);
    apply.send(host, change).await?;
    // Later steps must see that the keys are gone.
    apply.observer.observe().await.map(drop)
}

/// Returns the change that stops etcd and its backup timer for good, sets the data aside and deletes the keys.
pub fn retirement(machine: &Machine) -> Result<Change> {
    let mut change = Change::default();
    if machine.etcd.backups.installed {
        change_timer(&mut change, &TimerChange::Remove)?;
    }
    stop_and_set_data_aside(&mut change, machine);
    for path in layout::pki_files() {
        change.remove(path);
    }
    change.remove(layout::HISTORY).remove_if_empty(layout::HISTORY_FOLDER);
    clear_restore_files(&mut change, machine);
    Ok(change)
}

/// The unit is disabled first, so that from then on not even a reboot brings the member back.
pub fn stop_and_set_data_aside(change: &mut Change, machine: &Machine) {
    change.disable(layout::UNIT).remove(&layout::start_permit(&machine.etcd.data_dir)).stop(layout::UNIT);
    change.set_aside(&layout::data(&machine.etcd.data_dir)).remove(layout::ADOPTION);
    drop_previous_files(change, &machine.facts.bin_dir);
}

/// Extends `change` to delete all that a restore has left. `restore.json` goes last, because it says where the rest is.
pub fn clear_restore_files(change: &mut Change, machine: &Machine) {
    discard_staged_data(change, machine);
    change.remove(layout::RESTORE).remove_if_empty(layout::FOLDER);
}

/// Extends `change` to delete the copies that a restore has made from a snapshot.
pub fn discard_staged_data(change: &mut Change, machine: &Machine) {
    if let Some(staging) = &machine.etcd.staging {
        let folder = layout::staging(&staging.restoring.data_dir);
        change
            .remove(&format!("{folder}/ready"))
            .remove_tree(&folder)
            .remove(&machine.facts.bin_dir.join(layout::RESTORE_PROGRAM));
    }
}
