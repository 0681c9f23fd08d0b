//! The systemd timer with which a member saves snapshots of itself: as a value, and as the files that hold it.

use std::time::Duration;

use serde_json::json;

use super::{ClusterGeneration, Settings, layout};
use crate::{
    error::Result,
    host::{File, Files},
    templates::render,
};

/// The first snapshot does not wait for a whole interval: a host that reboots more often would never have one.
const FIRST_WITHIN: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Timer {
    pub every: Duration,
    pub keep: u32,
    pub dir: String,
    /// The names of the timer's snapshots start with this prefix. The timer deletes no other files, so it spares the
    /// snapshots of a member that shares the folder, and those from before a restore or reset.
    pub prefix: String,
    port: u16,
    data_dir: String,
}

impl Timer {
    pub fn new(every: Duration, keep: u32, dir: &str, member: &Settings, generation: &ClusterGeneration) -> Self {
        let plain = |text: &str| text.replace(|c: char| !c.is_ascii_alphanumeric() && !".-".contains(c), "_");
        let prefix = format!("{:.64}-{:.8}", plain(&member.name), plain(&generation.token));
        Self { every, keep, dir: dir.into(), prefix, port: member.client_port, data_dir: member.data_dir.clone() }
    }

    pub fn files(&self) -> Result<[File; 3]> {
        let values = json!({
            "script": layout::BACKUP_SCRIPT,
            "dir": self.dir,
            "prefix": self.prefix,
            "keep": self.keep,
            "port": self.port,
            "data_dir": self.data_dir,
            "first": self.every.min(FIRST_WITHIN).as_secs(),
            "every": self.every.as_secs(),
        });
        let unit = |path, template| render(template, &values).map(|text| File::public(path, text));
        Ok([
            File::public(layout::BACKUP_SCRIPT, include_str!("backup.sh")),
            unit(layout::BACKUP_SERVICE_FILE, include_str!("../../templates/etcd-backup.service"))?,
            unit(layout::BACKUP_TIMER_FILE, include_str!("../../templates/etcd-backup.timer"))?,
        ])
    }

    /// Reads back what `files` wrote, as long as the lines that hold the settings are there.
    pub fn parse(files: &Files) -> Option<Self> {
        let value = |path: &str, key: &str| files.get(path)?.content.lines().find_map(|line| line.strip_prefix(key));
        let command: Vec<&str> = value(layout::BACKUP_SERVICE_FILE, "ExecStart=")?.split(' ').collect();
        let [_, layout::BACKUP_SCRIPT, dir, prefix, keep, port, data_dir] = command[..] else { return None };
        Some(Self {
            every: Duration::from_secs(value(layout::BACKUP_TIMER_FILE, "OnUnitActiveSec=")?.parse().ok()?),
            keep: keep.parse().ok()?,
            dir: dir.into(),
            prefix: prefix.into(),
            port: port.parse().ok()?,
            data_dir: data_dir.into(),
        })
    }

    /// Returns true if the host's `files` are exactly those that this timer writes.
    pub fn matches(&self, files: &Files) -> bool {
        self.files().is_ok_and(|own| own.iter().all(|file| files.get(&file.path) == Some(file)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timer_is_read_back_from_its_files_and_an_edit_is_noticed() {
        let timer = Timer {
            every: Duration::from_secs(21_600),
            keep: 28,
            dir: "/var/backups/etcd".into(),
            prefix: "node1-0123abcd".into(),
            port: 2379,
            data_dir: "/var/lib/etcd".into(),
        };
        let mut files: Files = timer.files().unwrap().into_iter().map(|file| (file.path.clone(), file)).collect();
        assert_eq!(Timer::parse(&files).as_ref(), Some(&timer));
        assert!(timer.matches(&files));
        files.get_mut(layout::BACKUP_SCRIPT).unwrap().content.clear();
        assert!(!timer.matches(&files));
    }
}
