//! Performs the steps of a restore. Only root can read the copies of the database that they make, and none stays.

use std::{io::Write, time::Duration};

use async_trait::async_trait;

use super::RestoreStep;
use crate::{
    apply::{Apply, Perform},
    error::{Error, ErrorId, Result},
    etcd::{Restoring, Snapshot, Version, layout},
    host::{Change, HostName},
    members,
    observe::Installation,
    ssh::Script,
    storage::PendingFile,
};

/// The limit for work that reads the whole database and prints nothing meanwhile.
const LONG_WORK: Duration = Duration::from_secs(3600);

#[async_trait(?Send)]
impl Perform for RestoreStep {
    async fn perform(&self, apply: &Apply<'_>) -> Result<()> {
        let mut change = Change::default();
        match self {
            Self::Salvage { host, is_live, snapshot } => {
                let salvaged = salvage(apply, host, *is_live).await?;
                members::note_saved(apply, snapshot.get_or_init(|| salvaged));
                Ok(())
            }
            Self::StageData { host, restoring, snapshot } => stage_data(apply, host, restoring, snapshot.get()).await,
            Self::Commit { host, restoring } => {
                change.file(restoring.file()?);
                apply.send(host, change).await
            }
            Self::StopOld { host } => {
                members::stop_and_set_data_aside(&mut change, &apply.machine(host)?);
                apply.observer.disconnect_etcd(host);
                apply.send(host, change).await
            }
            Self::RetireOld { host, is_lost: false } => members::retire(apply, host).await,
            Self::RetireOld { host, is_lost: true } => retire_lost(apply, host).await,
            Self::ActivateRestoredData { host } => activate_restored_data(apply, host).await,
            Self::ClearWorkingFiles { host } => {
                members::clear_restore_files(&mut change, &apply.machine(host)?);
                apply.send(host, change).await
            }
        }
    }
}

async fn retire_lost(apply: &Apply<'_>, host: &HostName) -> Result<()> {
    members::stop(apply, host).await?;
    if let Err(error) = members::retire(apply, host).await {
        apply
            .report
            .warn(format!("{error}\n  keep {host} off the network until `quorate reset {host}` has retired it"));
    }
    Ok(())
}

async fn salvage(apply: &Apply<'_>, host: &HostName, is_live: bool) -> Result<Snapshot> {
    let file = members::new_backup_file(apply, &format!("from-{host}"))?;
    match apply.observer.last().member_on(host).filter(|_| is_live) {
        Some(member) => members::save_snapshot(apply, member, file).await,
        None => copy_database(apply, host, file).await,
    }
}

/// Copies a stopped member's database, and leaves its files untouched. The host sums the database after the copy. That
/// sum turns the copy into a snapshot, and shows that nothing was written while the database was read.
async fn copy_database(apply: &Apply<'_>, host: &HostName, mut file: PendingFile) -> Result<Snapshot> {
    let database = layout::database(&apply.machine(host)?.etcd.data_dir);
    let remote = apply.observer.fleet.host(host)?;
    let failed = |why: String| Error::failed(ErrorId::Snapshot, format!("cannot copy {database}: {why}")).on(host);
    let sink = file.handle().map_err(|error| failed(error.to_string()))?;
    let copy = Script::new("copy the database", r#"exec cat -- "$1""#).arg(&database);
    let output = remote.session.download(copy, sink).await.map_err(|failure| failed(failure.message))?;
    if output.status != 0 {
        return Err(failed(output.stderr.trim().into()));
    }
    let sum = hex::decode(remote.checksum(&database, LONG_WORK).await?).unwrap_or_default();
    file.write_all(&sum).map_err(|error| failed(error.to_string()))?;
    tokio::task::block_in_place(|| {
        let copied = Snapshot::verify(file.temporary_path()).map_err(|_| {
            failed("the database is damaged, or etcd wrote to it during the copy".into()).help(format!(
                "if etcd runs on {host}, stop it and restore again; otherwise use another member or a snapshot"
            ))
        })?;
        let path = file.target().into();
        file.commit().map(|()| Snapshot { path, ..copied })
    })
}

async fn stage_data(
    apply: &Apply<'_>,
    host: &HostName,
    restoring: &Restoring,
    snapshot: Option<&Snapshot>,
) -> Result<()> {
    let (snapshot, member) = snapshot.zip(restoring.initial_members.get(host)).ok_or_else(|| {
        Error::failed(ErrorId::Snapshot, "there is no snapshot from which to build this host's data").on(host)
    })?;
    let folder = layout::staging(&restoring.data_dir);
    let mut change = Change::default();
    members::discard_staged_data(&mut change, &apply.machine(host)?);
    change.file(restoring.file()?).remove(&format!("{folder}/ready")).remove_tree(&folder);
    apply.send(host, change).await?;
    require_room(apply, host, &restoring.data_dir, snapshot.bytes.saturating_mul(2)).await?;

    let mut change = Change::default();
    change.folder(&folder, "root", 0o700).upload(&snapshot.path, &format!("{folder}/snapshot.db"), "root", 0o600)?;
    let program = provide_restore_program(apply, &mut change, host, restoring.version).await?;
    apply.send(host, change).await?;

    apply.progress(Some(host), "building the member's data");
    let peers: Vec<String> =
        restoring.initial_members.values().map(|peer| format!("{}={}", peer.name, peer.peer_url)).collect();
    let token = &restoring.generation.token;
    let script = Script::new("restore the snapshot", include_str!("stage.sh"))
        .args([&folder, &format!("{token} {}", snapshot.digest), &program])
        .arg(format!("--name={}", member.name))
        .arg(format!("--initial-advertise-peer-urls={}", member.peer_url))
        .arg(format!("--initial-cluster={}", peers.join(",")))
        .arg(format!("--initial-cluster-token={token}"))
        .args(restoring.bump.iter().flat_map(|bump| [format!("--bump-revision={bump}"), "--mark-compacted".into()]));
    apply.observer.fleet.host(host)?.run(script.timeout(LONG_WORK)).await.map(drop)
}

/// The old member may still run on the same disk, and would stop if that disk filled up.
async fn require_room(apply: &Apply<'_>, host: &HostName, data_dir: &str, data_bytes: u64) -> Result<()> {
    let destination = Installation::read_folder(apply.observer.fleet.host(host)?, data_dir).await?;
    let Some(why) = destination.volume.why_no_room(data_dir, data_bytes) else { return Ok(()) };
    let message = format!("the data cannot be restored: {why}");
    let help =
        format!("free some space in {data_dir}; data that was set aside earlier is in its folders member.aside-*");
    Err(Error::failed(ErrorId::Disk, message).on(host).help(help))
}

/// Returns the path of the program that restores a snapshot for `version`. If the host has another version installed,
/// `change` uploads the program under a name of its own, so that the old member stays as it is.
async fn provide_restore_program(
    apply: &Apply<'_>,
    change: &mut Change,
    host: &HostName,
    version: Version,
) -> Result<String> {
    let name = if version < Version::v3(6, 0) { "etcdctl" } else { "etcdutl" };
    let bin_dir = apply.observer.bin_dir(host);
    if apply.machine(host)?.etcd.version == Some(version) {
        return Ok(bin_dir.join(name));
    }
    let (release, program) = (apply.etcd_programs(host, version).await?, bin_dir.join(layout::RESTORE_PROGRAM));
    apply.add_programs(change, host, &[(release.require(name)?, program.clone())]).await?;
    Ok(program)
}

async fn activate_restored_data(apply: &Apply<'_>, host: &HostName) -> Result<()> {
    let data_dir = &apply.observer.cluster.etcd.data_dir;
    let (folder, data) = (layout::staging(data_dir), layout::data(data_dir));
    let staged = layout::data(&format!("{folder}/data"));
    let mut change = Change::default();
    change.folder(data_dir, layout::USER, 0o700).set_owner_and_mode(&staged, layout::USER, 0o700);
    change.set_aside(&data).rename(&staged, &data).remove_tree(&folder);
    apply.send(host, change).await
}
