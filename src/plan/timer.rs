//! The backup timer that a member should have. It comes, changes and goes without a restart of etcd.

use std::fmt;

use super::Draft;
use crate::{etcd::Timer, host::HostName, observe::Backups};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TimerChange {
    Install(Timer),
    Remove,
}

impl Draft<'_> {
    /// `None` where it is as it should be. A member that the inventory does not list keeps what it has.
    pub fn timer(&self, host: &HostName) -> Option<TimerChange> {
        let (settings, generation) = (self.settings(host)?, self.expected.generation.as_ref()?);
        let backups = Some(&self.etcd(host)?.backups).filter(|backups| !backups.foreign)?;
        let Some(wanted) = &self.cluster.etcd.backup else { return backups.installed.then_some(TimerChange::Remove) };
        let timer = Timer::new(wanted.every, wanted.keep, &wanted.dir, &settings, generation);
        (backups.timer.as_ref() != Some(&timer)).then_some(TimerChange::Install(timer))
    }
}

impl TimerChange {
    pub fn foresee(&self, backups: &mut Backups) {
        (backups.installed, backups.timer) = match self {
            Self::Install(timer) => (true, Some(timer.clone())),
            Self::Remove => (false, None),
        };
    }
}

impl fmt::Display for TimerChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Install(Timer { every, keep, dir, .. }) => {
                write!(f, "set the backup timer (every {}, keep {keep} in {dir})", humantime::format_duration(*every))
            }
            Self::Remove => f.write_str("remove the backup timer"),
        }
    }
}
