//! Which version of etcd a command works with. The source may have to be asked, so the planner is given the answer.

use crate::{
    error::{Error, ErrorId, Result},
    etcd::Version,
    inventory::Cluster,
    observe::Observed,
    plan::{Intent, RecoveryIntent},
};

pub async fn for_intent(cluster: &Cluster, observed: &Observed, intent: &Intent) -> Result<Version> {
    Ok(match intent {
        Intent::Upgrade => to_upgrade_to(cluster).await?,
        // Every member starts anew, so this is also the way back from an upgrade.
        Intent::Recovery(RecoveryIntent::Restore(_)) => match cluster.etcd.version {
            Some(version) => version,
            None => to_install(cluster, observed).await?,
        },
        // These install nothing, and must work without the source.
        Intent::Recovery(_) => observed.version().unwrap_or(Version::DEFAULT),
        _ => to_install(cluster, observed).await?,
    })
}

/// A cluster keeps its version. A new one gets the inventory's, else what a cut-short creation left, else the source's.
pub async fn to_install(cluster: &Cluster, observed: &Observed) -> Result<Version> {
    let (running, wanted) = (observed.version(), cluster.etcd.version);
    match if observed.is_bootstrapped() { running.or(wanted) } else { wanted.or(running) } {
        Some(version) => Ok(version),
        None => Ok(cluster.etcd.source.version().await?.unwrap_or(Version::DEFAULT)),
    }
}

/// Never the default: a newer quorate must not bring an upgrade that nobody asked for.
async fn to_upgrade_to(cluster: &Cluster) -> Result<Version> {
    let unnamed =
        || Error::usage(ErrorId::NoVersion, "the inventory names no version to upgrade to").help("set etcd.version");
    match cluster.etcd.version {
        Some(version) => Ok(version),
        None => cluster.etcd.source.version().await?.ok_or_else(unnamed),
    }
}
