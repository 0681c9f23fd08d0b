//! Compacts and defragments members, and waits for the cluster's version.

use std::time::Duration;

use super::Apply;
use crate::{
    error::{Error, ErrorId, Result},
    etcd::{Version, within},
    host::HostName,
    observe::{Member, Observed},
    plan::GateRefusal,
    report::bytes,
};

/// etcd shows no progress meanwhile, so the wait allows for a disk this slow, in bytes a second.
const SLOWEST_COPY: u64 = 5_000_000;

impl Apply<'_> {
    pub(super) async fn defrag(&self, host: &HostName, revision: i64) -> Result<()> {
        let size = |observed: &Observed| Some(observed.member_on(host)?.live()?.status.db_bytes);
        let observed = self.observer.last();
        let (member, before) =
            observed.member_on(host).zip(size(&observed)).ok_or(GateRefusal::Outdated { host: host.clone() })?;
        let limit = self.patience + Duration::from_secs(before / SLOWEST_COPY);
        within(limit, self.observer.api(member)?.shrink(revision))
            .await
            .map_err(|why| Error::failed(ErrorId::Etcd, format!("cannot defragment {host}: {why}")))?;
        self.await_members(Some(host), std::slice::from_ref(&member.peer_url)).await?;
        let after = size(&self.observer.last()).unwrap_or(before);
        self.report.note(format!("{host}: the database went from {} to {}", bytes(before), bytes(after)));
        Ok(())
    }

    /// The next write would raise the alarm again on a member that is still full.
    pub(super) async fn clear_no_space(&self) -> Result<()> {
        let observed = self.observer.last();
        let is_full = |member: &&Member| {
            member
                .live()
                .is_some_and(|live| live.metrics.quota_bytes.is_some_and(|quota| live.status.db_bytes >= quota))
        };
        if let Some(full) = observed.members.iter().find(is_full) {
            return Err(Error::failed(
                ErrorId::Alarm,
                format!("the keys on {} fill its quota even without their history", full.host),
            )
            .help(
                "delete keys, or raise quota-backend-bytes in etcd.config and run `quorate up`; then run this again",
            ));
        }
        self.ask_leader(async |api| api.clear_no_space().await).await
    }

    pub(super) async fn await_version(&self, version: Version) -> Result<()> {
        let has_moved =
            |member: &Member| member.live().is_some_and(|live| live.metrics.cluster_minor >= Some(version.minor));
        let is_done = |observed: &Observed| observed.voters().all(has_moved);
        let failure = Error::failed(
            ErrorId::Unhealthy,
            format!("the cluster does not move to version {}.{}", version.major, version.minor),
        );
        self.wait(None, failure, self.observer.last(), is_done, |_, _| true).await
    }
}
