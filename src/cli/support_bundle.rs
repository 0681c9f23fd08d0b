//! `quorate support-bundle`: the facts, configs, journals and metrics of all hosts in one archive, without secrets.

use std::{
    path::{Component, Path, PathBuf},
    time::Duration,
};

use clap::Args;
use flate2::{Compression, write::GzEncoder};
use futures::future::join_all;

use super::{Options, handoff::summarise, inventory, status};
use crate::{
    error::{Error, ErrorId, Result},
    host::HostName,
    operations::Status,
    random,
    report::{Report, bytes, count},
    secret::redact,
    ssh::Script,
    storage::{PendingFile, cannot, timestamp, write_tar},
};

#[derive(Args)]
#[command(after_help = "Example:\n  quorate support-bundle")]
pub struct Arguments {
    /// The tar.gz to write, or a folder to put it in [default: the current folder]
    file: Option<PathBuf>,
}

pub async fn run(Arguments { file }: Arguments, options: &Options, report: &Report) -> Result<()> {
    let cluster = options.cluster(report)?;
    let name = format!("quorate-{}-{:.15}", cluster.name, timestamp());
    let path = match file.unwrap_or_default() {
        folder if folder.is_dir() || folder.as_os_str().is_empty() => folder.join(format!("{name}.tar.gz")),
        file => file,
    };
    if path.metadata().is_ok_and(|existing| existing.len() > 0) && !options.yes {
        return Err(Error::usage(ErrorId::FileExists, format!("{} exists", path.display()))
            .help("name another file, or add --yes to replace this one"));
    }
    report.set("file", path.to_string_lossy());
    if options.dry_run {
        report.print(format!("Would write {}.", path.display()));
        return Ok(());
    }
    let out = PendingFile::create(&path)?;
    let status = status::read(&options.context(&cluster, report), Duration::ZERO).await?;
    report.phase("collect the facts, configs, journals and metrics");
    let of_hosts = join_all(status.observed.hosts.keys().map(|host| of_host(&status, host, report))).await;
    let files = of_cluster(&status).into_iter().chain(of_hosts.concat());
    let files: Vec<_> = files.map(|(path, text)| (format!("{name}/{path}"), redact(&text))).collect();

    let archive =
        write_tar(GzEncoder::new(out, Compression::fast()), files.iter().map(|(path, text)| (path, text.as_bytes())));
    archive.and_then(GzEncoder::finish).map_err(|why| cannot("write", &path, &why))?.commit()?;
    let size = path.metadata().map_or(0, |file| file.len());
    report.set("bytes", size);
    report.print(format!(
        "Wrote {} ({}, {}).\nIt holds no keys or passwords, but it does hold names and addresses: look through it before you pass it on.",
        path.display(),
        count(files.len(), "file"),
        bytes(size)
    ));
    Ok(())
}

fn of_cluster(status: &Status) -> Vec<(String, String)> {
    // A report that never finishes keeps these keys out of the command's own result.
    let (cluster, unused) = (&status.observer.cluster, Report::new(true, false));
    let text =
        status::describe(status, summarise(cluster, &status.observed, &status.handoff, &unused), "quorate", &unused);
    let files = [
        ("version.txt", format!("quorate {}", env!("CARGO_PKG_VERSION"))),
        ("status.txt", console::strip_ansi_codes(&text).into()),
        ("inventory.txt", inventory::describe(cluster)),
        ("history.json", format!("{:#}", serde_json::json!(status.history.entries))),
    ];
    files.map(|(name, text)| (name.into(), text + "\n")).into()
}

/// A host that fails costs the bundle only its own files, and the error takes their place.
async fn of_host(
    Status { observer, observed, .. }: &Status<'_>,
    name: &HostName,
    report: &Report,
) -> Vec<(String, String)> {
    let collected = async {
        observed.hosts.get(name).and_then(|machine| machine.as_ref().err().cloned()).map_or(Ok(()), Err)?;
        let mark = format!("\n{} ", random::hex::<16>()?);
        let script =
            Script::new("collect its facts", include_str!("support_bundle.sh")).timeout(Duration::from_secs(300));
        let output = observer.fleet.host(name)?.run(script.arg(mark.trim_start())).await?;
        let parts = output.split(&mark).filter_map(|part| part.split_once('\n').or(Some((part, ""))));
        let is_below =
            |path: &str| !path.is_empty() && Path::new(path).components().all(|it| matches!(it, Component::Normal(_)));
        Ok(parts.filter(|(path, _)| is_below(path)).map(|(path, text)| (path.into(), text.into())).collect())
    };
    let mut files: Vec<(String, String)> = collected.await.unwrap_or_else(|error: Error| {
        report.warn(error.headline());
        vec![("error.txt".into(), error.to_string())]
    });
    if let Some(member) = observed.member_on(name).filter(|member| member.host_reachable) {
        files.push((
            "metrics.txt".into(),
            observer.metrics_page(observed, member).await.unwrap_or_else(|why| why.message),
        ));
    }
    files.into_iter().map(|(path, text)| (format!("hosts/{name}/{path}"), text)).collect()
}
