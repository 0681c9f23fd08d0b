//! Starts, restarts and stops the etcd on a host, and rolls back a change that it does not survive.

use super::{
    files::{OldFiles, add_files_to_change, drop_previous_files, send_update},
    wait::await_members,
};
use crate::{
    apply::{Apply, gate},
    error::Result,
    etcd::{Url, layout},
    gate::Risk,
    host::{Activity, BinDir, Change, File, HostName},
    members::Update,
    observe::Member,
};

/// Starts an initial member of a new cluster, and then writes the rest of its files.
///
/// The start counts as done when the member has a raft log. It then answers its peers.
pub async fn bootstrap(
    apply: &Apply<'_>,
    host: &HostName,
    update: &Update,
    without_data: bool,
    afterwards: &Update,
) -> Result<()> {
    let mut change = prepare_start(apply, host, update, without_data).await?;
    change
        .start(layout::UNIT)
        .wait_briefly_for(&format!("{}/wal", layout::data(&apply.observer.cluster.etcd.data_dir)));
    if afterwards.is_empty() {
        return apply.send(host, change).await;
    }
    // The host works in this order, and need not wait for the controller in between.
    let mut rest = Change::default();
    let delivery = add_files_to_change(apply, &mut rest, host, afterwards, OldFiles::Discard);
    let (started, delivered) = futures::join!(apply.send(host, change), delivery);
    started.and(delivered)?;
    send_update(apply, host, rest, afterwards).await
}

pub async fn start(apply: &Apply<'_>, host: &HostName, update: &Update, without_data: bool) -> Result<()> {
    let mut change = prepare_start(apply, host, update, without_data).await?;
    change.start_and_wait_briefly(layout::UNIT);
    apply.send(host, change).await
}

/// Returns the change that stops any etcd that still runs, and writes what the next one starts with.
async fn prepare_start(apply: &Apply<'_>, host: &HostName, update: &Update, without_data: bool) -> Result<Change> {
    let mut change = Change::default();
    if apply.machine(host)?.etcd.unit.activity != Activity::Stopped {
        change.stop(layout::UNIT);
    }
    let old_files = if !without_data && update.settings_differ { OldFiles::KeepForRollback } else { OldFiles::Discard };
    add_files_to_change(apply, &mut change, host, update, old_files).await?;
    if without_data {
        // The last observation may be older than the config, and a member without data uses the inventory's folder.
        change.file(File::private(layout::start_permit(&apply.observer.cluster.etcd.data_dir), "root", ""));
    }
    Ok(change)
}

pub async fn restart(apply: &Apply<'_>, host: &HostName, update: &Update, risk: Risk) -> Result<()> {
    // etcd stops before its files change, so that no interruption leaves an old process under new files.
    let mut change = Change::default();
    change.stop(layout::UNIT);
    add_revertible_files(apply, &mut change, host, update).await?;
    // An upload can take minutes, so the gate is asked again after it.
    if update.programs.is_some() {
        apply.send(host, change.take_uploads()).await?;
        gate::admit(apply, &[risk]).await?;
    }
    change.start_and_wait_briefly(layout::UNIT);
    change_and_confirm(apply, host, change).await
}

pub async fn reissue(apply: &Apply<'_>, host: &HostName, update: &Update) -> Result<()> {
    let mut change = Change::default();
    add_revertible_files(apply, &mut change, host, update).await?;
    change_and_confirm(apply, host, change).await
}

pub async fn roll_back(apply: &Apply<'_>, host: &HostName, of_programs: bool) -> Result<()> {
    // A change that failed before it replaced any file may still have stopped etcd.
    let etcd = apply.machine(host)?.etcd;
    if !etcd.has_previous && etcd.unit.activity != Activity::Stopped {
        return Ok(());
    }
    let mut change = Change::default();
    if of_programs {
        // A member that an older quorate has installed has no earlier checksum to go back to.
        change.remove(layout::ETCD_CHECKSUM);
    }
    restore_previous_files(change.stop(layout::UNIT), &apply.observer.bin_dir(host));
    change.reload_units().start_and_wait_briefly(layout::UNIT);
    change_and_await(apply, host, change).await
}

pub async fn roll_back_reissue(apply: &Apply<'_>, host: &HostName) -> Result<()> {
    if !apply.machine(host)?.etcd.has_previous {
        return Ok(());
    }
    let mut change = Change::default();
    restore_previous_files(&mut change, &apply.observer.bin_dir(host));
    change_and_await(apply, host, change).await
}

pub async fn stop(apply: &Apply<'_>, host: &HostName) -> Result<()> {
    let mut change = Change::default();
    change.stop(layout::UNIT);
    apply.observer.disconnect_etcd(host);
    apply.send(host, change).await
}

async fn add_revertible_files(apply: &Apply<'_>, change: &mut Change, host: &HostName, update: &Update) -> Result<()> {
    // The files that a working member has now are better to return to than those that a killed run has kept.
    if apply.observer.peek(|last| last.is_serving(host)) {
        drop_previous_files(change, &apply.observer.bin_dir(host));
    }
    add_files_to_change(apply, change, host, update, OldFiles::KeepForRollback).await
}

fn restore_previous_files(change: &mut Change, bin_dir: &BinDir) {
    for path in layout::revertible(bin_dir) {
        change.restore_previous(&path);
    }
}

/// Makes the change, waits for the member, and then deletes the files that were kept for a rollback.
async fn change_and_confirm(apply: &Apply<'_>, host: &HostName, change: Change) -> Result<()> {
    change_and_await(apply, host, change).await?;
    let mut change = Change::default();
    drop_previous_files(&mut change, &apply.observer.bin_dir(host));
    apply.send(host, change).await
}

/// Makes the change, and waits until the member is back with every link that it had before.
pub async fn change_and_await(apply: &Apply<'_>, host: &HostName, change: Change) -> Result<()> {
    await_return_after(apply, host, apply.send(host, change)).await
}

/// Does `work` that takes the member away, and waits until the member is back with every link that it had before.
pub async fn await_return_after(
    apply: &Apply<'_>,
    host: &HostName,
    work: impl Future<Output = Result<()>>,
) -> Result<()> {
    let before = apply.observer.last();
    let own = before.member_on(host);
    let is_awaited =
        |other: &&Member| other.host == *host || other.serves() && own.is_some_and(|own| own.is_linked_with(other));
    let peers: Vec<Url> = before.members.iter().filter(is_awaited).map(|member| member.peer_url.clone()).collect();
    apply.observer.disconnect_etcd(host);
    work.await?;
    await_members(apply, Some(host), &peers).await
}
