//! `quorate backup verify`: whether a snapshot is whole, what it holds, and which cluster it is from.

use std::path::Path;

use serde_json::json;

use crate::{
    cli::Options,
    error::Result,
    etcd::Snapshot,
    report::{Report, bytes, list, table},
    state::Record,
};

pub fn run(file: &Path, options: &Options, report: &Report) -> Result<()> {
    report.phase(format!("verify {}", file.display()));
    let snapshot = Snapshot::verify(file)?;
    let contents = snapshot.contents()?;
    // A snapshot has no cluster id. But a member's id is derived from the cluster's token, which is never used twice.
    let record = options.state_folder_if_known(report)?.map(|folder| Record::load(&folder)).transpose()?.flatten();
    let record = record.filter(|record| !record.members.is_empty());
    let is_this_cluster =
        record.map(|record| record.members.iter().any(|known| contents.members.contains_key(&known.id)));
    let mut members: Vec<_> = contents.members.iter().collect();
    members.sort_by_key(|(_, name)| *name);

    report.set("file", file.to_string_lossy());
    report.set("bytes", snapshot.bytes);
    report.set("sha256", &snapshot.digest);
    report.set("revision", contents.revision);
    report.set("keys", contents.keys);
    report.set("cluster_version", &contents.cluster_version);
    report.set("members", members.iter().map(|(id, name)| json!({"name": name, "id": id})).collect::<Vec<_>>());
    report.set("is_this_cluster", is_this_cluster);
    let cluster = match is_this_cluster {
        Some(true) => "this one",
        Some(false) => "another one, or this one before a restore or before all its members were replaced",
        None => "unknown, because no state folder knows a cluster to compare with",
    };
    let rows = [
        ("size", bytes(snapshot.bytes)),
        ("SHA-256", snapshot.digest),
        ("revision", contents.revision.to_string()),
        ("keys", contents.keys.to_string()),
        ("etcd", contents.cluster_version.clone().unwrap_or("unknown".into())),
        ("members", list(members.iter().map(|(_, name)| name))),
        ("cluster", cluster.into()),
    ];
    let rows = rows.map(|(name, value)| vec![String::new(), name.into(), value]);
    report.print(format!("{} is a whole snapshot.\n{}", file.display(), table(&rows)));
    Ok(())
}
