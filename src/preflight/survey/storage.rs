//! Parses the output of `storage.sh`: the mounts under the data folder, its free space, and the time of a synced write.

use std::{path::Path, time::Duration};

use super::Survey;

/// The longest time that etcd recommends for a sync of its write-ahead log.
pub const SYNC_LIMIT: Duration = Duration::from_millis(10);

pub struct Mount {
    pub point: String,
    pub kind: String,
    pub source: String,
    pub read_only: bool,
    /// The folder in which an overlay file system stores writes.
    upper: Option<String>,
}

impl Mount {
    fn parse(line: &str) -> Option<Self> {
        let (own, shared) = line.split_once(" - ")?;
        let (mut own, mut shared) = (own.split(' ').skip(4), shared.split(' '));
        let (point, kind, source) = (own.next()?, shared.next()?.into(), shared.next()?.into());
        let options: Vec<&str> = own.next()?.split(',').chain(shared.next()?.split(',')).collect();
        let unescape = |path: &str| path.replace("\\040", " ");
        let upper = options.iter().find_map(|option| option.strip_prefix("upperdir=")).map(unescape);
        Some(Self { point: unescape(point), kind, source, read_only: options.contains(&"ro"), upper })
    }

    pub fn is_memory(&self) -> bool {
        ["tmpfs", "ramfs", "devtmpfs", "rootfs"].contains(&self.kind.as_str())
            || ["/dev/ram", "/dev/zram"].iter().any(|device| self.source.starts_with(device))
    }
}

impl Survey {
    /// Returns the mount that holds the data folder, followed by the mounts that back it through overlays and loop
    /// devices.
    pub fn mounts_under_data(&self) -> Vec<Mount> {
        let mut mounts: Vec<Mount> = self.lines("/proc/self/mountinfo").filter_map(Mount::parse).collect();
        let mut chain = Vec::new();
        let mut path = self.lines("folder").next().map(str::to_owned);
        while let Some(place) = path.take() {
            // A later mount hides an earlier one at the same point or below.
            let holders = mounts.iter().enumerate().filter(|(_, mount)| Path::new(&place).starts_with(&mount.point));
            let deepest = holders.max_by_key(|(_, mount)| mount.point.len()).map(|(index, _)| index);
            let Some(mount) = deepest.map(|index| mounts.remove(index)) else { break };
            let device = mount.source.strip_prefix("/dev/").unwrap_or_default();
            let backing = self.lines(&format!("/sys/block/{device}/loop/backing_file")).next().map(str::to_owned);
            path = mount.upper.clone().or(backing);
            chain.push(mount);
        }
        chain
    }

    pub fn free_bytes(&self) -> Option<u64> {
        let (blocks, size) = self.text("space").trim().split_once(' ')?;
        Some(blocks.parse::<u64>().ok()?.saturating_mul(size.parse().ok()?))
    }

    /// Returns the mean time of a synced write, taken from the summary that `dd` prints.
    pub fn sync_time(&self) -> Option<Duration> {
        let writes = self.lines("syncs").find_map(|line| line.strip_suffix(" records out"))?;
        let writes: u32 = writes.split('+').next()?.parse().ok().filter(|writes| *writes > 0)?;
        let seconds = self.text("syncs").split_once("copied, ")?.1.split(' ').next()?.parse().ok()?;
        Some(Duration::try_from_secs_f64(seconds).ok()? / writes)
    }
}
