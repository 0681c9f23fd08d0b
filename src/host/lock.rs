//! Locks every reachable host, so that only one run of quorate changes a cluster at a time.

use std::time::Duration;

use futures::future::join_all;

use super::Host;
use crate::{
    error::{Error, ErrorId, Result},
    ssh::Lock,
};

/// How long to wait for a lock. The last remote command of a killed run ends within this time, and a second operator is
/// still told soon.
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);

/// Locks `hosts`, which must be sorted by name. `holder` is a text that identifies this run and no other.
///
/// A host that loses its connection meanwhile is skipped. It is later observed as unreachable, so nothing is changed on
/// it.
pub async fn lock(hosts: &[&Host], holder: &str) -> Result<()> {
    // A machine that is listed under two names is already locked by this run under the first name.
    let other_holder = |lock: Result<Lock, _>| match lock {
        Ok(Lock::HeldBy(other)) if other.trim() != holder => Some(other),
        _ => None,
    };
    let tries = join_all(hosts.iter().map(|host| host.session.lock(holder, Duration::ZERO))).await;
    if tries.into_iter().filter_map(other_holder).next().is_none() {
        return Ok(());
    }
    // Two runs may each hold some of the locks. Starting over in sorted order lets exactly one run win.
    join_all(hosts.iter().map(|host| host.session.unlock())).await;
    for host in hosts {
        if let Some(other) = other_holder(host.session.lock(holder, LOCK_TIMEOUT).await) {
            return Err(Error::refused(ErrorId::Locked, "another quorate is at work on this cluster")
                .detail(&host.name, format!("locked by {}", other.trim()))
                .help("run this again when that run has finished; its lock is released when its connection ends"));
        }
    }
    Ok(())
}
