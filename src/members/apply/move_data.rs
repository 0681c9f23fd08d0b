//! Moves a member's data to another folder.
//!
//! The config decides which copy is in use, and is replaced only when the new copy is complete and on disk. After a
//! power cut at any moment, etcd therefore starts either on the old data or on an exact copy, and never on older data.

use super::{
    files::{OldFiles, add_files_to_change, drop_previous_files},
    process::change_and_await,
};
use crate::{
    apply::Apply,
    error::{Error, ErrorId, Exit, Result},
    etcd::layout,
    host::{Change, HostName},
    members::Update,
    observe::Installation,
};

pub async fn require_usable_destination(apply: &Apply<'_>, host: &HostName) -> Result<()> {
    let (source, to) = (apply.machine(host)?.etcd, &apply.observer.cluster.etcd.data_dir);
    let destination = Installation::read_folder(apply.observer.fleet.host(host)?, to).await?;
    let is_taken = destination.data_bytes.is_some() && destination.metadata != source.metadata;
    let taken = is_taken.then(|| "that folder holds the data of another etcd".to_owned());
    let Some(why) = taken.or(destination.volume.why_no_room(to, source.data_bytes.unwrap_or(0))) else { return Ok(()) };
    let error = Error::failed(ErrorId::Disk, format!("the data cannot move to {to}: {why}")).on(host);
    Err(Error { exit: Exit::Preflight, ..error.help("make that folder usable, or choose another etcd.data_dir") })
}

pub async fn move_data(apply: &Apply<'_>, host: &HostName, from: &str, update: &Update) -> Result<()> {
    let (old, new) = (layout::data(from), layout::data(&apply.observer.cluster.etcd.data_dir));
    let mut change = Change::default();
    // A config that was kept for a rollback would lead back to the old copy.
    drop_previous_files(&mut change, &apply.observer.bin_dir(host));
    change.stop(layout::UNIT).copy_folder(&old, &new);
    add_files_to_change(apply, &mut change, host, update, OldFiles::Discard).await?;
    change.sync().set_aside_unless_same(&old, &new).start_and_wait_briefly(layout::UNIT);
    change_and_await(apply, host, change).await
}
