//! A systemd unit's state and journal.

use std::collections::HashMap;

use super::Host;
use crate::{error::Result, ssh::Script};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Activity {
    /// The unit was stopped on purpose, or was never started.
    #[default]
    Stopped,
    /// The unit exited with an error. systemd may be about to restart it.
    Failed,
    /// The unit is starting or stopping. It has a process, or will have one in a moment, and is not ready.
    Starting,
    Ready,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Unit {
    /// The path of the unit file. A unit that has only a drop-in has no path.
    pub path: Option<String>,
    /// What the unit starts, in the words of `systemctl show`.
    pub command: Option<String>,
    pub masked: bool,
    pub enabled: bool,
    /// True if the unit is enabled, and systemd has not yet read the link that says so. See `Change::enable_new`.
    pub awaits_reload: bool,
    pub activity: Activity,
    /// The number of automatic restarts since the unit was last started on request.
    pub restarts: u32,
    pub pid: Option<u32>,
}

impl Unit {
    /// The properties that `parse` reads from the output of `systemctl show`.
    pub const PROPERTIES: &str =
        "LoadState,ActiveState,SubState,UnitFileState,WantedBy,FragmentPath,NRestarts,MainPID,Job,ExecStart";

    pub fn is_running(&self) -> bool {
        matches!(self.activity, Activity::Starting | Activity::Ready)
    }

    /// Returns true unless both the disk and the running systemd have the unit as enabled.
    pub fn needs_enabling(&self) -> bool {
        !self.enabled || self.awaits_reload
    }

    /// Returns true if the unit has exited with an error, and has not become ready since.
    pub fn has_crashed(&self) -> bool {
        self.activity == Activity::Failed || self.activity == Activity::Starting && self.restarts > 0
    }

    pub fn parse(output: &str) -> Self {
        let properties: HashMap<&str, &str> = output.lines().filter_map(|line| line.split_once('=')).collect();
        let get = |name: &str| properties.get(name).copied().unwrap_or_default();
        let queued = !matches!(get("Job"), "" | "0");
        let activity = match (get("ActiveState"), get("SubState")) {
            ("active" | "reloading", _) => Activity::Ready,
            (_, sub) if sub.starts_with("auto-restart") => Activity::Failed,
            ("activating" | "deactivating", _) => Activity::Starting,
            _ if queued => Activity::Starting,
            ("failed", _) => Activity::Failed,
            _ => Activity::Stopped,
        };
        let enabled = get("UnitFileState") == "enabled";
        Self {
            path: Some(get("FragmentPath")).filter(|path| !path.is_empty()).map(str::to_owned),
            command: Some(get("ExecStart")).filter(|command| !command.is_empty()).map(str::to_owned),
            masked: get("LoadState") == "masked",
            enabled,
            awaits_reload: enabled && get("WantedBy").is_empty(),
            activity,
            restarts: get("NRestarts").parse().unwrap_or(0),
            pid: get("MainPID").parse().ok().filter(|&pid| pid != 0),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JournalLine {
    /// The line's age in seconds at the time when the journal was read.
    pub age: i64,
    pub text: String,
}

impl Host {
    pub async fn unit(&self, name: &str) -> Result<Unit> {
        // A host without systemd reports no unit. Preflight tells the operator that systemd is missing.
        const SHOW: &str = r#"[ ! -d /run/systemd/system ] || exec systemctl show -p "$2" -- "$1""#;
        Ok(Unit::parse(&self.run(Script::new("read a unit", SHOW).arg(name).arg(Unit::PROPERTIES)).await?))
    }

    /// Has systemd reload its units, and does not wait for that. Until a reload, `multi-user.target` does not know of a
    /// unit from `Change::enable_new`, so `systemctl isolate` would stop that unit.
    pub async fn reload_units_in_background(&self) -> Result<()> {
        const RELOAD: &str = "[ ! -d /run/systemd/system ] || kill -HUP 1";
        self.run(Script::new("have systemd reload its units", RELOAD)).await.map(drop)
    }

    /// Returns the unit's last journal lines since boot, oldest first. They include systemd's messages about the unit.
    pub async fn journal(&self, unit: &str, lines: usize) -> Result<Vec<JournalLine>> {
        const READ: &str = r#"date +%s; exec timeout 3 journalctl -qab --no-pager -o short-unix -n "$2" -u "$1""#;
        let output = self.run(Script::new("read the journal", READ).arg(unit).arg(lines)).await?;
        let mut lines = output.lines();
        let now: i64 = lines.next().and_then(|now| now.parse().ok()).unwrap_or(0);
        let line = |line: &str| {
            let time: i64 = line.split_once('.')?.0.parse().ok()?;
            Some(JournalLine { age: now.saturating_sub(time), text: line.split_once(": ")?.1.to_owned() })
        };
        Ok(lines.filter_map(line).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crash_loop_is_failed_and_a_queued_start_is_starting() {
        assert_eq!(Unit::parse("ActiveState=activating\nSubState=auto-restart\n").activity, Activity::Failed);
        assert_eq!(Unit::parse("ActiveState=inactive\nSubState=dead\nJob=71\n").activity, Activity::Starting);
        assert_eq!(Unit::parse("ActiveState=inactive\nSubState=dead\nJob=\n").activity, Activity::Stopped);
    }
}
