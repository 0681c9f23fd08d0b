//! Tries the config and the data folder that a member is to start with, before any member is stopped.

use serde_json::{Value, json};

use crate::{
    apply::Apply,
    error::{Error, ErrorId, Exit, Result},
    etcd::{UNTRIED_KEYS, Version, journal, layout},
    host::{Change, HostName},
    members::Update,
    ssh::{Input, Script},
};

/// No folder can be made in /proc.
const DATA_DIR: &str = "/proc/quorate-trial";

/// Starts the etcd that the host is to run, with the tuning that it is to have. The data folder cannot be made, so
/// etcd checks its config and then exits, without writing or serving anything.
pub async fn require_accepted_config(apply: &Apply<'_>, host: &HostName, update: &Update) -> Result<()> {
    let etcd = apply.machine(host)?.etcd;
    let version = update.programs.map(|programs| programs.version()).or(etcd.version);
    let config = update.config.as_ref().or(etcd.config.as_ref());
    // A host without data has nothing to lose, and its first start is trial enough.
    let Some((version, config)) = version.zip(config).filter(|_| etcd.has_data) else { return Ok(()) };
    let mut keys = config.settings.tuning.clone();
    keys.retain(|key, _| !UNTRIED_KEYS.contains(&key.as_str()));
    let addresses = ["listen-peer-urls", "listen-client-urls", "advertise-client-urls"];
    keys.extend(addresses.map(|key| (key.into(), json!("http://127.0.0.1:0"))));
    keys.extend([("data-dir".into(), json!(DATA_DIR)), ("logger".into(), json!("zap"))]);
    let text = Value::from_iter(keys).to_string();
    if !apply.is_first_trial(version, &text) {
        return Ok(());
    }
    let program = etcd
        .old_process()
        .map_or(apply.observer.bin_dir(host).join("etcd"), |process| format!("/proc/{}/exe", process.pid));
    let log = match etcd.version == Some(version) {
        true => run(apply, host, &program, text).await?,
        false => run_other_version(apply, host, version, text).await?,
    };
    let has_got_to_its_data = log.contains(&format!("mkdir {DATA_DIR}"));
    let Some(why) = journal::exit_reason_in(&log).filter(|_| !has_got_to_its_data) else { return Ok(()) };
    let error = Error::failed(ErrorId::Config, format!("etcd {version} does not accept its config: {why}")).on(host);
    let help = "correct the setting in etcd.config, then run `quorate up`, which also undoes edits on the host";
    Err(Error { exit: Exit::Preflight, ..error.help(help) })
}

/// Requires that the user etcd can get to the data folder.
pub async fn require_open_parents(apply: &Apply<'_>, host: &HostName, update: &Update) -> Result<()> {
    let etcd = apply.machine(host)?.etcd;
    // Preflight checks a host that has no data.
    if !etcd.has_data {
        return Ok(());
    }
    let folder = update.config.as_ref().map_or(&etcd.data_dir, |config| &config.settings.data_dir);
    let script = Script::new("enter the data folder", include_str!("../../etcd/closed_parent.sh")).arg(folder);
    let output = apply.observer.fleet.host(host)?.run(script).await?;
    let Some(parent) = output.lines().next() else { return Ok(()) };
    let message = format!("the user etcd cannot enter {parent}, so it cannot reach {folder}");
    Err(Error::preflight(ErrorId::Disk, message)
        .on(host)
        .help(format!("run `chmod o+x {parent}` on {host}, then run this command again")))
}

async fn run(apply: &Apply<'_>, host: &HostName, program: &str, config: String) -> Result<String> {
    let script = Script::new("try the config", include_str!("trial.sh")).arg(program);
    apply.observer.fleet.host(host)?.run(script.input(Input::Bytes(config.into_bytes()))).await
}

async fn run_other_version(apply: &Apply<'_>, host: &HostName, version: Version, config: String) -> Result<String> {
    let release = apply.etcd_programs(host, version).await?;
    let program = apply.observer.bin_dir(host).join(layout::TRIAL_PROGRAM);
    let (mut upload, mut removal) = (Change::default(), Change::default());
    apply.add_programs(&mut upload, host, &[(release.require("etcd")?, program.clone())]).await?;
    upload.require_version(&program, &version.to_string());
    apply.send(host, upload).await?;
    let log = run(apply, host, &program, config).await;
    removal.remove(&program);
    apply.send(host, removal).await.and(log)
}
