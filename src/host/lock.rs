//! One operator at a time: a lock on every host that answers.

use std::time::Duration;

use futures::future::join_all;

use super::Host;
use crate::{
    error::{Error, ErrorId, Result},
    ssh::Lock,
};

/// Long enough for a killed run's last remote command to end, short enough to tell a second operator soon.
const PATIENCE: Duration = Duration::from_secs(5);

/// Locks `hosts`, which must be in sorted order. `holder` names this run, and no other.
///
/// A host that drops out meanwhile is passed over: observing finds it unreachable, and nothing can be changed on it.
pub async fn lock(hosts: &[&Host], holder: &str) -> Result<()> {
    // A machine that goes by two names is already held under the first.
    let rival = |lock: Result<Lock, _>| match lock {
        Ok(Lock::HeldBy(other)) if other.trim() != holder => Some(other),
        _ => None,
    };
    let tries = join_all(hosts.iter().map(|host| host.session.lock(holder, Duration::ZERO))).await;
    if tries.into_iter().filter_map(rival).next().is_none() {
        return Ok(());
    }
    // Two runs may each hold a part. Starting over in sorted order lets exactly one of them win.
    join_all(hosts.iter().map(|host| host.session.unlock())).await;
    for host in hosts {
        if let Some(other) = rival(host.session.lock(holder, PATIENCE).await) {
            return Err(Error::refused(ErrorId::Locked, "another quorate is at work on this cluster")
                .detail(&host.name, format!("locked by {}", other.trim()))
                .help("run this again when it has finished; its lock ends with its connection"));
        }
    }
    Ok(())
}
