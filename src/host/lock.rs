//! Locks every reachable host, so that only one run of quorate changes a cluster at a time.

use std::time::{Duration, Instant};

use futures::future::join_all;

use super::Host;
use crate::{
    error::{Error, ErrorId, Result},
    ssh::{Failure, Lock},
};

/// How long to wait for a lock. The last remote command of a killed run ends within this time, and a second operator is
/// still told soon.
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);
/// How long to wait for a shell of this run that has lost its connection. Its watchdog ends it after 35 s at most.
const STALE_SHELL_TIMEOUT: Duration = Duration::from_secs(60);

/// How the hosts have come to be locked.
#[derive(PartialEq, Eq)]
pub enum Locked {
    /// The first request has locked every host.
    AtOnce,
    /// Another run was in the way, or a host has been lost.
    AfterTrouble,
}

/// Locks `hosts`, which must be sorted by name. `holder` is a text that identifies this run and no other.
///
/// A host that loses its connection meanwhile is skipped. It is later observed as unreachable, so nothing is changed on
/// it.
pub async fn lock(hosts: &[&Host], holder: &str) -> Result<Locked> {
    // A machine that is listed under two names is already locked by this run under the first name.
    let other_holder = |lock: Result<Lock, _>| match lock {
        Ok(Lock::HeldBy(other)) if own_host(&other, holder).is_none() => Some(other),
        _ => None,
    };
    let tries = join_all(hosts.iter().map(|host| take(host, holder, Duration::ZERO))).await;
    let has_lost_host = tries.iter().any(Result::is_err);
    if tries.into_iter().filter_map(other_holder).next().is_none() {
        return Ok(if has_lost_host { Locked::AfterTrouble } else { Locked::AtOnce });
    }
    // Two runs may each hold some of the locks. Starting over in sorted order lets exactly one run win.
    join_all(hosts.iter().map(|host| host.session.unlock())).await;
    for host in hosts {
        if let Some(other) = other_holder(take(host, holder, LOCK_TIMEOUT).await) {
            return Err(held_by_other(host, &other));
        }
    }
    Ok(Locked::AfterTrouble)
}

/// Locks a host through a connection that takes the place of a lost one. The shell of the lost connection may still
/// hold the lock, and is waited for. `connected` finds the connection that the run now has under a host's name.
pub async fn lock_again<'a>(host: &Host, holder: &str, connected: impl Fn(&str) -> Option<&'a Host>) -> Result<()> {
    let (began, mut wait) = (Instant::now(), Duration::ZERO);
    while let Ok(Lock::HeldBy(other)) = take(host, holder, wait).await {
        let Some(name) = own_host(&other, holder) else {
            if !wait.is_zero() {
                return Err(held_by_other(host, &other));
            }
            wait = LOCK_TIMEOUT;
            continue;
        };
        // The machine may be listed under a second name, whose connection is alive and holds the lock.
        if let Some(twin) = connected(name).filter(|twin| twin.name != host.name)
            && take(twin, holder, Duration::ZERO).await == Ok(Lock::Taken)
        {
            break;
        }
        if began.elapsed() > STALE_SHELL_TIMEOUT {
            let message = "a command that this run sent over a lost connection still holds the lock";
            return Err(Error::failed(ErrorId::Locked, message)
                .on(&host.name)
                .help("look for a hung disk or mount on the host, and run this again when that command has ended"));
        }
        wait = LOCK_TIMEOUT;
    }
    Ok(())
}

/// The lock's file gets two lines: the holder, and the name under which the holder knows the host.
async fn take(host: &Host, holder: &str, wait: Duration) -> Result<Lock, Failure> {
    host.session.lock(&format!("{holder}\n{}", host.name), wait).await
}

/// Returns the host's name from the text of a lock, if that lock is `holder`'s.
fn own_host<'a>(text: &'a str, holder: &str) -> Option<&'a str> {
    text.strip_prefix(holder)?.strip_prefix('\n')
}

fn held_by_other(host: &Host, text: &str) -> Error {
    Error::refused(ErrorId::Locked, "another quorate is at work on this cluster")
        .detail(&host.name, format!("locked by {}", text.trim().lines().next().unwrap_or_default()))
        .help(
            "run this again when that run has finished; the lock of a run that was killed or cut off ends within 35 s",
        )
}
