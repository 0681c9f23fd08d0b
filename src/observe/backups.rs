//! The backup timer on one host, and the newest snapshot that it has saved.

use std::time::Duration;

use super::Machine;
use crate::{
    error::Result,
    etcd::{Timer, layout},
    host::{Files, Host},
    ssh::Script,
};

#[derive(Debug, Clone, Default)]
pub struct Backups {
    /// True if quorate has installed a timer, even one that has since been stopped or edited.
    pub installed: bool,
    /// True if there are units with the timer's names that quorate did not write.
    pub foreign: bool,
    /// The timer, if it runs and its files are as quorate writes them.
    pub timer: Option<Timer>,
    /// When the timer was installed. Both this and `newest` are Unix seconds by the host's clock.
    pub since: Option<i64>,
    pub newest: Option<i64>,
}

impl Backups {
    /// Reads the timer's state. This costs a round trip only on a host that has a timer.
    pub(super) async fn read(host: &Host, files: &Files) -> Result<Self> {
        let installed = files.contains_key(layout::BACKUP_SCRIPT);
        let is_foreign = |path: &&str| files.get(*path).is_some_and(|f| !f.content.starts_with("# Written by quorate"));
        let foreign = !installed && layout::BACKUP_FILES.iter().any(is_foreign);
        let Some(timer) = Timer::parse(files) else { return Ok(Self { installed, foreign, ..Self::default() }) };
        let script = Script::new("look at the backups", include_str!("backups.sh"));
        let output =
            host.run(script.args([layout::BACKUP_TIMER, layout::BACKUP_TIMER_FILE, &timer.dir, &timer.prefix])).await?;
        let time = |name: &str| output.lines().find_map(|line| line.strip_prefix(name)?.parse().ok());
        let works = timer.matches(files) && output.lines().any(|line| line == "running");
        let (since, newest) = (time("installed "), time("saved "));
        Ok(Self { installed: true, foreign, timer: works.then_some(timer), since, newest })
    }
}

impl Machine {
    /// Returns how long ago the host's timer last saved a snapshot.
    pub fn backup_age(&self) -> Option<Duration> {
        self.etcd.backups.newest.map(|time| self.age_of(time))
    }

    /// Returns true if the host's timer has let two intervals pass without a snapshot.
    pub fn backup_is_overdue(&self) -> bool {
        /// Saving a large snapshot may take this long.
        const GRACE: Duration = Duration::from_secs(120);
        let Backups { timer, since, newest, .. } = &self.etcd.backups;
        let is_late = |(timer, time): (&Timer, i64)| self.age_of(time).saturating_sub(GRACE) / 2 > timer.every;
        timer.as_ref().zip(*newest.max(since)).is_some_and(is_late)
    }

    fn age_of(&self, time: i64) -> Duration {
        Duration::from_secs(self.facts.time.saturating_sub(time).try_into().unwrap_or(0))
    }
}
