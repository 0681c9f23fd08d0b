//! Compacts and defragments a member, and clears the alarm of a full database.

use std::time::Duration;

use super::wait::await_members;
use crate::{
    apply::{Apply, leader::ask_leader},
    error::{Error, ErrorId, Result},
    etcd::within,
    gate::GateRefusal,
    host::HostName,
    observe::{Live, Observed},
    report::bytes,
};

/// etcd shows no progress while it defragments, so the wait allows for a disk that is this slow.
const SLOWEST_BYTES_PER_SECOND: u64 = 5_000_000;

pub async fn defrag(apply: &Apply<'_>, host: &HostName, revision: i64) -> Result<()> {
    let size = |observed: &Observed| Some(observed.member_on(host)?.live()?.status.db_bytes);
    let observed = apply.observer.last();
    let (member, before) =
        observed.member_on(host).zip(size(&observed)).ok_or(GateRefusal::Outdated { host: host.clone() })?;
    let limit = apply.stall_timeout + Duration::from_secs(before / SLOWEST_BYTES_PER_SECOND);
    within(limit, apply.observer.api(member)?.compact_and_defragment(revision))
        .await
        .map_err(|why| Error::failed(ErrorId::Etcd, format!("cannot defragment {host}: {why}")))?;
    await_members(apply, Some(host), std::slice::from_ref(&member.peer_url)).await?;
    let after = apply.observer.peek(size).unwrap_or(before);
    apply.report.note(format!("{host}: the database went from {} to {}", bytes(before), bytes(after)));
    Ok(())
}

/// Fails if a member is still full, because the next write would raise the alarm again.
pub async fn clear_no_space(apply: &Apply<'_>) -> Result<()> {
    let is_full = |live: &Live| live.metrics.quota_bytes.is_some_and(|quota| live.status.db_bytes >= quota);
    if let Some(full) = apply.observer.last().members.iter().find(|member| member.live().is_some_and(is_full)) {
        let message = format!("the keys on {} fill its quota even without their history", full.host);
        return Err(Error::failed(ErrorId::Alarm, message).help(
            "delete keys, or raise quota-backend-bytes in etcd.config and run `quorate up`; then run `quorate defrag` again",
        ));
    }
    ask_leader(apply, async |api| api.clear_no_space().await).await
}
