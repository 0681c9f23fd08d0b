//! The systemd timer with which a member saves snapshots of itself: as a value, and as the files that hold it.

use std::time::Duration;

use serde_json::json;

use super::{ClusterGeneration, Settings, layout};
use crate::{
    error::Result,
    host::{BinDir, File, Files},
    templates::render,
};

/// The first snapshot does not wait for a whole interval: a host that reboots more often would never have one.
const FIRST_WITHIN: Duration = Duration::from_secs(60);

const SCRIPT: &str = include_str!("backup.sh");

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Timer {
    pub every: Duration,
    pub keep: u32,
    pub dir: String,
    /// The names of the timer's snapshots start with this prefix. The timer deletes no other files, so it spares the
    /// snapshots of a member that shares the folder, and those from before a restore or reset.
    pub prefix: String,
    /// The command that gets the path of each new snapshot, with each word quoted for a shell.
    pub then: Option<String>,
    pub bin_dir: BinDir,
    port: u16,
    data_dir: String,
}

impl Timer {
    /// The timer's script exits with this status if the command `then` fails.
    pub const THEN_FAILED: i64 = 75;

    pub fn new(every: Duration, keep: u32, dir: &str, member: &Settings, generation: &ClusterGeneration) -> Self {
        let plain = |text: &str| text.replace(|c: char| !c.is_ascii_alphanumeric() && !".-".contains(c), "_");
        let prefix = format!("{:.64}-{:.8}", plain(&member.name), plain(&generation.token));
        Self {
            every,
            keep,
            dir: dir.into(),
            prefix,
            then: None,
            bin_dir: BinDir::default(),
            port: member.client_port,
            data_dir: member.data_dir.clone(),
        }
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
            "has_then": self.then.is_some(),
        });
        let unit = |path, template| render(template, &values).map(|text| File::public(path, text));
        let script = SCRIPT.replace(BinDir::DEFAULT, self.bin_dir.as_str());
        let script = match &self.then {
            // The command's arguments may hold a secret.
            Some(then) => File::private(layout::BACKUP_SCRIPT, "root", format!("{script}\n{then}{}\n", after_then())),
            None => File::public(layout::BACKUP_SCRIPT, script),
        };
        Ok([
            script,
            unit(layout::BACKUP_SERVICE_FILE, include_str!("../../templates/etcd-backup.service"))?,
            unit(layout::BACKUP_TIMER_FILE, include_str!("../../templates/etcd-backup.timer"))?,
        ])
    }

    /// Reads back what `files` wrote, as long as the lines that hold the settings are there.
    pub fn parse(files: &Files) -> Option<Self> {
        let value = |path: &str, key: &str| files.get(path)?.content.lines().find_map(|line| line.strip_prefix(key));
        let command: Vec<&str> = value(layout::BACKUP_SERVICE_FILE, "ExecStart=")?.split(' ').collect();
        let [_, layout::BACKUP_SCRIPT, dir, prefix, keep, port, data_dir] = command[..] else { return None };
        let mut script_lines = files.get(layout::BACKUP_SCRIPT).into_iter().flat_map(|file| file.content.lines());
        Some(Self {
            every: Duration::from_secs(value(layout::BACKUP_TIMER_FILE, "OnUnitActiveSec=")?.parse().ok()?),
            keep: keep.parse().ok()?,
            dir: dir.into(),
            prefix: prefix.into(),
            then: files
                .get(layout::BACKUP_SCRIPT)
                .and_then(|it| Some(it.content.lines().last()?.strip_suffix(&after_then())?.into())),
            bin_dir: script_lines
                .find_map(|line| line.strip_suffix("/etcdctl get health >/dev/null")?.parse().ok())
                .unwrap_or_default(),
            port: port.parse().ok()?,
            data_dir: data_dir.into(),
        })
    }

    /// Returns true if the host's `files` are exactly those that this timer writes.
    pub fn matches(&self, files: &Files) -> bool {
        self.files().is_ok_and(|own| own.iter().all(|file| files.get(&file.path) == Some(file)))
    }
}

/// Returns the rest of the script's last line, which begins with the command `then`.
fn after_then() -> String {
    format!(r#" "$saved" </dev/null || exit {}"#, Timer::THEN_FAILED)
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
            then: Some("/usr/bin/ship 'to a place'".into()),
            bin_dir: "/opt/bin".parse().unwrap(),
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
