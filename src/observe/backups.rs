//! The backup timer on one host, and the snapshots that it has saved.

use std::time::Duration;

use super::Machine;
use crate::{
    error::Result,
    etcd::{Timer, layout},
    host::{Files, Host, HostName},
    secret::redact,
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
    pub failure: Option<FailedBackup>,
}

/// How the timer's last run has failed.
#[derive(Debug, Clone)]
pub struct FailedBackup {
    /// True if the snapshot was saved, and the command of `etcd.backup.then` has failed.
    pub is_of_then: bool,
    /// The last lines that the run has logged.
    pub log: Vec<String>,
}

/// A snapshot in a folder of backups. Snapshots sort by their age.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct SavedSnapshot {
    pub time: i64,
    /// The member that has the file, or `None` for the controller.
    pub host: Option<HostName>,
    pub path: String,
    pub bytes: u64,
}

impl SavedSnapshot {
    pub async fn list(host: &Host, folder: &str) -> Result<Vec<Self>> {
        // The folder may be on a network mount that hangs.
        const LIST: &str = r#"timeout 10 sh -c 'stat -Lc "%Y %s %n" -- "$1"/*.db 2>/dev/null || :' sh "$1""#;
        let parse = |line: &str| {
            let (time, (bytes, path)) =
                line.split_once(' ').and_then(|(time, rest)| Some((time, rest.split_once(' ')?)))?;
            Some(Self {
                time: time.parse().ok()?,
                host: Some(host.name.clone()),
                path: path.into(),
                bytes: bytes.parse().ok()?,
            })
        };
        let output = host.run(Script::new("list the snapshots", LIST).arg(folder)).await;
        Ok(output.map_err(|error| error.detail("folder", folder))?.lines().filter_map(parse).collect())
    }
}

impl Backups {
    /// Reads the timer's state. This costs a round trip only on a host that has a timer.
    pub(super) async fn read(host: &Host, files: &Files) -> Result<Self> {
        let installed = files.contains_key(layout::BACKUP_SCRIPT);
        let is_foreign = |path: &&str| files.get(*path).is_some_and(|f| !f.content.starts_with("# Written by quorate"));
        let foreign = !installed && layout::BACKUP_FILES.iter().any(is_foreign);
        let Some(timer) = Timer::parse(files) else { return Ok(Self { installed, foreign, ..Self::default() }) };
        let script = Script::new("look at the backups", include_str!("backups.sh"));
        let output = host
            .run(script.args([
                layout::BACKUP_TIMER,
                layout::BACKUP_TIMER_FILE,
                &timer.dir,
                &timer.prefix,
                layout::BACKUP_SERVICE,
            ]))
            .await?;
        let time = |name: &str| output.lines().find_map(|line| line.strip_prefix(name)?.parse().ok());
        let works = timer.matches(files) && output.lines().any(|line| line == "running");
        let (since, newest) = (time("installed "), time("saved "));
        let log =
            output.lines().filter_map(|line| Some(format!("{:.400}", redact(line.strip_prefix("said ")?)))).collect();
        let failure = time("failed ").map(|status| FailedBackup { is_of_then: status == Timer::THEN_FAILED, log });
        Ok(Self { installed: true, foreign, timer: works.then_some(timer), since, newest, failure })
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
