//! `quorate backup list`: the snapshots in the state folder and on the members, the newest last.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use futures::future::join_all;
use serde_json::json;

use crate::{
    cli::Options,
    error::Result,
    inventory::DEFAULT_BACKUP_DIR,
    observe::{HostSelection, Member, SavedSnapshot},
    pki::date,
    report::{Report, bytes, table},
};

pub async fn run(options: &Options, report: &Report) -> Result<()> {
    let cluster = options.cluster(report)?;
    let observer = options.context(&cluster, report).connect(&HostSelection::members().impatient(), None).await?;
    let observed = observer.last();
    let on_member = async |Member { host, .. }: &Member| {
        let of_timer = observed.installation(host).and_then(|etcd| Some(etcd.backups.timer.as_ref()?.dir.as_str()));
        let folder = of_timer.or(cluster.etcd.backup.as_ref().map(|backup| &*backup.dir)).unwrap_or(DEFAULT_BACKUP_DIR);
        let found = async { SavedSnapshot::list(observer.fleet.host(host)?, folder).await }.await;
        let found =
            found.inspect_err(|why| report.warn(format!("the snapshots on {host} are not listed: {}", why.message)));
        found.unwrap_or_default()
    };
    let mut snapshots = join_all(observed.members.iter().map(on_member)).await.concat();
    snapshots.extend(in_folder(&observer.keyring.folder.path("backups")));
    snapshots.sort();

    let to_json =
        |it: &SavedSnapshot| json!({"host": it.host, "file": it.path, "bytes": it.bytes, "time": date(it.time)});
    report.set("snapshots", snapshots.iter().map(to_json).collect::<Vec<_>>());
    let row = |SavedSnapshot { time, host, path, bytes: size }: &SavedSnapshot| {
        vec![date(*time), host.as_ref().map_or("here".into(), ToString::to_string), bytes(*size), path.clone()]
    };
    let head = ["SAVED", "WHERE", "SIZE", "FILE"].map(String::from).to_vec();
    match snapshots.is_empty() {
        true => report
            .print("There is no snapshot. `quorate backup` saves one, and etcd.backup in the inventory sets a timer."),
        false => report.print_verbatim(table(&[head].into_iter().chain(snapshots.iter().map(row)).collect::<Vec<_>>())),
    }
    Ok(())
}

fn in_folder(folder: &Path) -> impl Iterator<Item = SavedSnapshot> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| path.extension().is_some_and(|ending| ending == "db")).filter_map(|path| {
        let file = path.metadata().ok()?;
        Some(SavedSnapshot { time: file.mtime(), host: None, path: path.display().to_string(), bytes: file.len() })
    })
}
