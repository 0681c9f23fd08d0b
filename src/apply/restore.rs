//! The steps of a restore. The copies of the database that they make on a host are root's alone, and do not stay.

use std::{io::Write, time::Duration};

use super::{Apply, files::drop_previous};
use crate::{
    error::{Error, ErrorId, Result},
    etcd::{Restoring, Snapshot, Version, layout},
    host::{Change, HostName},
    plan::{Data, RecoveryStep},
    report::bytes,
    ssh::Script,
};

/// For work that reads the whole database and says nothing meanwhile.
const LONG_WORK: Duration = Duration::from_secs(3600);
/// The raft log that a restored member starts with, and as much again to spare.
const HEADROOM: u64 = 128 << 20;

impl Apply<'_> {
    pub(super) async fn recover(&self, step: &RecoveryStep) -> Result<()> {
        let mut change = Change::default();
        match step {
            RecoveryStep::Salvage { host, live } => self.salvage(host, *live).await,
            RecoveryStep::Stage { host, restoring, data } => self.stage_data(host, restoring, data).await,
            RecoveryStep::Commit { host, restoring } => {
                change.file(restoring.file()?);
                self.send(host, change).await
            }
            RecoveryStep::Stop { host, leaves: true } => self.retire(host).await,
            RecoveryStep::Stop { host, leaves: false } => self.stop_old(host).await,
            RecoveryStep::Adopt { host } => self.adopt(host).await,
            RecoveryStep::Clear { host } => {
                self.clear_staging(&mut change, host)?;
                self.send(host, change).await
            }
            RecoveryStep::Uninstall { host } => self.uninstall(host).await,
            RecoveryStep::Forget(record) => self.forget(record.as_ref()),
            RecoveryStep::ForgetLost { record, .. } => record.save(&self.observer.keyring.folder),
        }
    }

    async fn salvage(&self, host: &HostName, live: bool) -> Result<()> {
        let snapshot = match self.observer.last().member_on(host).filter(|_| live) {
            Some(member) => self.save_snapshot(member, self.new_backup(&format!("from-{host}"))?).await?,
            None => self.copy_database(host).await?,
        };
        self.note_saved(&snapshot);
        self.salvaged.get_or_init(|| snapshot);
        Ok(())
    }

    /// Leaves the member and its files untouched. The file's sum, taken afterwards, makes the copy a snapshot, and
    /// shows that nothing was written while it was read.
    async fn copy_database(&self, host: &HostName) -> Result<Snapshot> {
        let database = format!("{}/snap/db", layout::data(&self.machine(host)?.etcd.data_dir));
        let (remote, mut file) = (self.observer.fleet.host(host)?, self.new_backup(&format!("from-{host}"))?);
        let failed = |why: String| Error::failed(ErrorId::Snapshot, format!("{host}: cannot copy {database}: {why}"));
        let sink = file.handle().map_err(|error| failed(error.to_string()))?;
        let copy = Script::new("copy the database", r#"exec cat -- "$1""#).arg(&database);
        let output = remote.session.download(copy, sink).await.map_err(|failure| failed(failure.message))?;
        if output.status != 0 {
            return Err(failed(output.stderr.trim().into()));
        }
        let sum = Script::new("sum the database", r#"exec sha256sum <"$1""#).arg(&database).timeout(LONG_WORK);
        let sum = hex::decode(remote.run(sum).await?.split(' ').next().unwrap_or_default()).unwrap_or_default();
        file.write_all(&sum).map_err(|error| failed(error.to_string()))?;
        tokio::task::block_in_place(|| {
            let copied = Snapshot::verify(file.temporary_path()).map_err(|_| {
                failed("it is damaged, or was written to meanwhile".into())
                    .help("if etcd runs there, stop it and run this again; otherwise use another member or a snapshot")
            })?;
            let path = file.target().into();
            file.commit().map(|()| Snapshot { path, ..copied })
        })
    }

    async fn stage_data(&self, host: &HostName, restoring: &Restoring, data: &Data) -> Result<()> {
        let snapshot = match data {
            Data::File(snapshot) => Some(snapshot),
            Data::Member(_) => self.salvaged.get(),
        };
        let (snapshot, founder) = snapshot
            .zip(restoring.initial_members.get(host))
            .ok_or_else(|| Error::failed(ErrorId::Snapshot, format!("{host}: there is nothing to stage")))?;
        let folder = layout::staging(&restoring.data_dir);
        let mut change = Change::default();
        self.discard_copies(&mut change, host)?;
        change.file(restoring.file()?).remove(&format!("{folder}/ready")).remove_tree(&folder);
        self.send(host, change).await?;
        self.require_room(host, &restoring.data_dir, snapshot.bytes.saturating_mul(2) + HEADROOM).await?;

        let mut change = Change::default();
        change.folder(&folder, "root", 0o700).upload(
            &snapshot.path,
            &format!("{folder}/snapshot.db"),
            "root",
            0o600,
        )?;
        let program = self.restore_program(&mut change, host, restoring.version)?;
        self.send(host, change).await?;

        self.progress(Some(host), "building the member's data");
        let peers: Vec<String> =
            restoring.initial_members.values().map(|f| format!("{}={}", f.name, f.peer_url)).collect();
        let token = &restoring.generation.token;
        let script = Script::new("restore the snapshot", include_str!("stage.sh"))
            .args([&folder, &format!("{token} {}", snapshot.digest), &program])
            .arg(format!("--name={}", founder.name))
            .arg(format!("--initial-advertise-peer-urls={}", founder.peer_url))
            .arg(format!("--initial-cluster={}", peers.join(",")))
            .arg(format!("--initial-cluster-token={token}"))
            .args(
                restoring.bump.iter().flat_map(|bump| [format!("--bump-revision={bump}"), "--mark-compacted".into()]),
            );
        self.observer.fleet.host(host)?.run(script.timeout(LONG_WORK)).await.map(drop)
    }

    /// An old member on the same disk would stop when that is full.
    async fn require_room(&self, host: &HostName, data_dir: &str, needed: u64) -> Result<()> {
        const FREE: &str = r#"mkdir -p -- "$1" && echo $(($(stat -f -c '%a * %S' -- "$1")))"#;
        let free = self.observer.fleet.host(host)?.run(Script::new("make the data folder", FREE).arg(data_dir)).await?;
        match free.trim().parse::<u64>() {
            Ok(free) if free < needed => {
                let message =
                    format!("{host}: the restore needs {} in {data_dir}, which has {}", bytes(needed), bytes(free));
                Err(Error::failed(ErrorId::Disk, message)
                    .help("free some space there; data set aside earlier is in member.aside-*"))
            }
            _ => Ok(()),
        }
    }

    /// The installed one if its version is right. Another goes beside it, so that the old member stays as it is.
    fn restore_program(&self, change: &mut Change, host: &HostName, version: Version) -> Result<String> {
        let name = if version < Version::v3(6, 0) { "etcdctl" } else { "etcdutl" };
        let machine = self.machine(host)?;
        if machine.etcd.version == Some(version) {
            return Ok(format!("{}/{name}", layout::BIN));
        }
        let path = self.release_for(&machine, version)?.program(name).ok_or_else(|| {
            Error::failed(ErrorId::EtcdSource, format!("the source of etcd {version} holds no {name}"))
        })?;
        change.upload(path, layout::RESTORE_PROGRAM, "root", 0o700)?;
        Ok(layout::RESTORE_PROGRAM.into())
    }

    /// Disabled first: from then on not even a reboot brings it back.
    async fn stop_old(&self, host: &HostName) -> Result<()> {
        let data_dir = self.machine(host)?.etcd.data_dir;
        let mut change = Change::default();
        change.disable(layout::UNIT).remove(&layout::permit(&data_dir)).stop(layout::UNIT);
        change.set_aside(&layout::data(&data_dir));
        drop_previous(&mut change);
        self.observer.hang_up(host);
        self.send(host, change).await
    }

    async fn adopt(&self, host: &HostName) -> Result<()> {
        let data_dir = &self.observer.cluster.etcd.data_dir;
        let (folder, data) = (layout::staging(data_dir), layout::data(data_dir));
        let staged = layout::data(&format!("{folder}/data"));
        let mut change = Change::default();
        change.folder(data_dir, layout::USER, 0o700).own(&staged, layout::USER, 0o700);
        change.set_aside(&data).rename(&staged, &data).remove_tree(&folder);
        self.send(host, change).await
    }

    /// The note goes last, since it says where the rest is.
    pub(super) fn clear_staging(&self, change: &mut Change, host: &HostName) -> Result<()> {
        self.discard_copies(change, host)?;
        change.remove(layout::RESTORE).remove_if_empty(layout::FOLDER);
        Ok(())
    }

    fn discard_copies(&self, change: &mut Change, host: &HostName) -> Result<()> {
        if let Some(staging) = self.machine(host)?.etcd.staging {
            let folder = layout::staging(&staging.restoring.data_dir);
            change.remove(&format!("{folder}/ready")).remove_tree(&folder).remove(layout::RESTORE_PROGRAM);
        }
        Ok(())
    }
}
