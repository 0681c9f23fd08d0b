//! Starts, restarts and retires the etcd on a host.

use super::{Apply, backup::change_timer, files::drop_previous};
use crate::{
    error::Result,
    etcd::{Url, layout},
    host::{Activity, Change, File, HostName},
    observe::{Installation, Member},
    plan::{Step, TimerChange, Update},
};

impl Apply<'_> {
    pub(super) async fn start(&self, host: &HostName, update: &Update, empty: bool) -> Result<()> {
        let etcd = self.machine(host)?.etcd;
        let mut change = Change::default();
        if etcd.unit.activity != Activity::Stopped {
            change.stop(layout::UNIT);
        }
        // Wherever an earlier step has just moved it, an empty member's data folder is the inventory's.
        let data_dir = &self.observer.cluster.etcd.data_dir;
        if empty {
            change.file(File::private(layout::permit(data_dir), "root", ""));
        }
        let (before, after) = update.split_at_start();
        self.stage(&mut change, host, &before, !empty && update.settings_differ)?;
        if self.observer.peek(|last| last.is_bootstrapped()) {
            change.start_and_linger(layout::UNIT);
            self.send(host, change).await?;
        } else {
            // A founder first asks each peer whether it is known already, and a peer that is itself still asking leaves
            // it waiting for a second. So each starts once the one before has a raft log, and is past that point.
            change.start(layout::UNIT).linger_for(&format!("{}/wal", layout::data(data_dir)));
            let _turn = self.founding.lock().await;
            self.send(host, change).await?;
        }
        if after.is_empty() { Ok(()) } else { self.write(host, &after).await }
    }

    pub(super) async fn restart(&self, step: &Step, host: &HostName, update: &Update) -> Result<()> {
        let mut change = self.revertible(host, update)?;
        // An upload can take minutes, and what the gate saw before it would be stale.
        if update.programs.is_some() {
            self.send(host, change.take_uploads()).await?;
            self.admit(std::slice::from_ref(step)).await?;
        }
        change.stop(layout::UNIT).start_and_linger(layout::UNIT);
        self.change_and_confirm(host, change).await
    }

    pub(super) async fn reissue(&self, host: &HostName, update: &Update) -> Result<()> {
        let change = self.revertible(host, update)?;
        self.change_and_confirm(host, change).await
    }

    fn revertible(&self, host: &HostName, update: &Update) -> Result<Change> {
        let mut change = Change::default();
        // What a working member has now is better to return to than what a killed run has kept.
        if self.observer.last().member_on(host).is_some_and(Member::serves) {
            drop_previous(&mut change);
        }
        self.stage(&mut change, host, update, true)?;
        Ok(change)
    }

    async fn change_and_confirm(&self, host: &HostName, change: Change) -> Result<()> {
        self.change_and_await(host, change).await?;
        let mut change = Change::default();
        drop_previous(&mut change);
        self.send(host, change).await
    }

    /// The member must be back with every link that it had.
    async fn change_and_await(&self, host: &HostName, change: Change) -> Result<()> {
        let before = self.observer.last();
        let own = before.member_on(host);
        let counts =
            |other: &&Member| other.host == *host || other.serves() && own.is_some_and(|own| own.is_linked_with(other));
        let peers: Vec<Url> = before.members.iter().filter(counts).map(|member| member.peer_url.clone()).collect();
        self.observer.hang_up(host);
        self.send(host, change).await?;
        self.await_members(Some(host), &peers).await
    }

    pub(super) async fn put_back(&self, host: &HostName, restart: bool) -> Result<()> {
        if !self.machine(host)?.etcd.has_previous {
            return Ok(());
        }
        let mut change = Change::default();
        for path in layout::revertible() {
            change.put_back(path);
        }
        if restart {
            change.reload_units().stop(layout::UNIT).start_and_linger(layout::UNIT);
        }
        self.change_and_await(host, change).await
    }

    pub(super) async fn retire(&self, host: &HostName) -> Result<()> {
        let change = self.retirement(host)?;
        self.observer.hang_up(host);
        self.send(host, change).await?;
        // What follows must not take the deleted keys for present.
        self.observer.observe().await.map(drop)
    }

    pub(super) fn retirement(&self, host: &HostName) -> Result<Change> {
        let Installation { data_dir, backups, .. } = self.machine(host)?.etcd;
        let mut change = Change::default();
        if backups.installed {
            change_timer(&mut change, &TimerChange::Remove)?;
        }
        change.disable(layout::UNIT).remove(&layout::permit(&data_dir)).stop(layout::UNIT);
        change.set_aside(&layout::data(&data_dir));
        drop_previous(&mut change);
        for path in layout::pki_files() {
            change.remove(path);
        }
        self.clear_staging(&mut change, host)?;
        Ok(change)
    }
}
