//! Which version of etcd a command works with. Finding out may mean reading the source, so it is done before planning.

use super::{Context, Intent};
use crate::{
    error::{Error, ErrorId, Result},
    etcd::{Release, Version},
    inventory::Cluster,
    observe::Observed,
    state::Record,
};

/// Gets the source's version into the cache while the hosts are logged in to, if a new cluster is likely to need it.
pub(super) async fn warm_up(context: &Context<'_>, intent: &Intent) {
    if *intent == Intent::Up && matches!(Record::load(&context.keyring.folder), Ok(None)) {
        let _ = Release::version_in(&context.cluster.etcd.source).await;
    }
}

pub(super) async fn for_intent(cluster: &Cluster, observed: &Observed, intent: &Intent) -> Result<Version> {
    match (intent, cluster.etcd.version) {
        // A restore starts every member anew, so it is also the way back from an upgrade.
        (Intent::Upgrade | Intent::Restore(_), Some(version)) => Ok(version),
        (Intent::Upgrade, None) => to_upgrade_to(cluster, observed).await,
        // These install nothing, and must work without the source.
        (
            Intent::Adopt
            | Intent::FinishRestore
            | Intent::AbandonRestore
            | Intent::ResetAll { .. }
            | Intent::ResetHosts(_),
            _,
        ) => Ok(observed.version().unwrap_or(Version::DEFAULT)),
        _ => to_install(cluster, observed).await,
    }
}

/// A cluster keeps its version. A new cluster gets the inventory's version, or else the one that an interrupted
/// creation has installed, or else the source's.
pub async fn to_install(cluster: &Cluster, observed: &Observed) -> Result<Version> {
    let (running, wanted) = (observed.version(), cluster.etcd.version);
    match if observed.is_bootstrapped() { running.or(wanted) } else { wanted.or(running) } {
        Some(version) => Ok(version),
        None => Ok(Release::version_in(&cluster.etcd.source).await?.unwrap_or(Version::DEFAULT)),
    }
}

/// The default version is never used here, so a newer quorate does not bring an upgrade that nobody asked for.
/// Beside a Kubernetes that quorate has installed, etcd may well be the one part that stays as it is.
async fn to_upgrade_to(cluster: &Cluster, observed: &Observed) -> Result<Version> {
    let unchanged = observed.version().filter(|_| cluster.kubernetes.install);
    Release::version_in(&cluster.etcd.source).await?.or(unchanged).ok_or_else(|| {
        Error::usage(ErrorId::NoVersion, "the inventory names no version to upgrade to")
            .help("set etcd.version in the inventory")
    })
}
