//! Puts the hand-off's files on a host, checks them, and takes them away again.

use std::collections::BTreeSet;

use async_trait::async_trait;
use futures::future::join_all;

use super::{
    marker::{CHECKED, FOLDERS, MARKER, Marker},
    part::Part,
    step::{HandoffStep, Install},
};
use crate::{
    apply::{Apply, Perform},
    calico::{self, felix},
    clients,
    error::Result,
    host::{Change, File, HostName},
    ssh::Script,
};

#[async_trait(?Send)]
impl Perform for HandoffStep {
    async fn perform(&self, apply: &Apply<'_>) -> Result<()> {
        match self {
            Self::Install(files) => install(apply, files).await,
            Self::Verify { host: name, clients, awaits_felix, is_last_check } => {
                let host = apply.observer.fleet.host(name)?;
                for role in clients {
                    clients::verify_access(apply, host, *role, calico::POOLS).await?;
                }
                if *awaits_felix {
                    felix::await_ready(apply, host).await?;
                }
                if *is_last_check { record_checked(apply, name).await } else { Ok(()) }
            }
            Self::Ping { hosts, settings } => {
                calico::ping_between(apply, hosts, settings).await?;
                join_all(hosts.iter().map(|host| record_checked(apply, host))).await.into_iter().collect()
            }
            Self::Uninstall { host, parts, rest, deregister } => {
                uninstall(apply, host, parts, rest.as_ref(), *deregister).await
            }
        }
    }
}

async fn install(apply: &Apply<'_>, install: &Install) -> Result<()> {
    let Install { host, settings, .. } = install;
    let mut change = Change::default();
    // The marker goes first, so that after a kill all that follows it is known to be quorate's.
    change.file(install.marker.file()?);
    if install.needs_checks {
        change.remove(CHECKED);
    }
    if install.programs {
        felix::add_programs_to_change(apply, &mut change, host, &settings.calico).await?;
    }
    for part in &install.configs {
        for file in part.configs(settings, host, install.ip, &install.bin_dir)? {
            change.file(file);
        }
    }
    for role in &install.trust {
        clients::add_ca_to_change(apply, &mut change, *role)?;
    }
    for role in &install.reissue {
        clients::add_certificate_to_change(apply, &mut change, host, *role).await?;
    }
    if let Some(launch) = install.launch {
        felix::add_launch_to_change(&mut change, launch);
    }
    apply.send(host, change).await
}

async fn record_checked(apply: &Apply<'_>, host: &HostName) -> Result<()> {
    let mut change = Change::default();
    change.file(File::public(CHECKED, ""));
    apply.send(host, change).await
}

async fn uninstall(
    apply: &Apply<'_>,
    name: &HostName,
    parts: &BTreeSet<Part>,
    rest: Option<&Marker>,
    deregister: bool,
) -> Result<()> {
    let (host, mut change) = (apply.observer.fleet.host(name)?, Change::default());
    for path in parts.iter().flat_map(|part| part.paths()) {
        change.remove(path);
    }
    if parts.contains(&Part::CalicoNode) {
        felix::stop(apply, host, deregister).await?;
        felix::remove_programs(&mut change, &apply.observer.bin_dir(name));
        change.reload_units();
    }
    // The marker changes last, so that a run that is interrupted can be finished.
    match rest {
        Some(marker) => change.file(marker.file()?),
        None => change.remove(CHECKED).remove(MARKER),
    };
    apply.send(name, change).await?;
    host.run(Script::new("remove empty folders", r#"rmdir -- "$@" 2>/dev/null || :"#).args(FOLDERS)).await.map(drop)
}
