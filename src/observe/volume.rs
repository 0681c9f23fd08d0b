//! The file system that holds a member's data.

use crate::report::bytes;

/// etcd allocates its log in segments of this size, and keeps one in reserve.
const SEGMENT_BYTES: u64 = 64_000_000;
/// etcd needs a few files at once to begin a segment or to save a snapshot.
const FEWEST_INODES: u64 = 4;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Volume {
    pub space: Option<Space>,
    pub read_only: bool,
    /// The mount point at or above the data folder on which systemd should have mounted a volume, and has not.
    pub unmounted: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Space {
    pub free_bytes: u64,
    pub total_bytes: u64,
    /// `None` on a file system that makes inodes as it needs them.
    pub free_inodes: Option<u64>,
}

impl Volume {
    /// Returns true if nothing can be written where the data belongs.
    pub fn is_unusable(&self) -> bool {
        self.read_only || self.unmounted.is_some()
    }

    /// Returns why nothing can be written to `folder`, which is on this volume.
    pub fn why_unusable(&self, folder: &str) -> Option<String> {
        match &self.unmounted {
            Some(mount_point) => Some(format!("the volume at {mount_point} is not mounted")),
            None => self.read_only.then(|| format!("the file system of {folder} is read-only")),
        }
    }

    /// Returns why `folder` cannot take this much more data, and the two segments of raft log that etcd then begins.
    pub fn why_no_room(&self, folder: &str, data_bytes: u64) -> Option<String> {
        let needed = data_bytes.saturating_add(2 * SEGMENT_BYTES);
        self.why_unusable(folder).or_else(|| match self.space? {
            space if space.lacks_inodes() => Some(format!("the file system of {folder} has no inodes left")),
            Space { free_bytes, .. } if free_bytes < needed => {
                Some(format!("{} are needed in {folder}, and {} are free", bytes(needed), bytes(free_bytes)))
            }
            Space { .. } => None,
        })
    }
}

impl Space {
    /// Parses the free blocks, all blocks, the block size, the free inodes and all inodes, as `stat -f` prints them.
    pub(super) fn parse(numbers: &str) -> Option<Self> {
        let numbers: Vec<u64> = numbers.split_whitespace().map_while(|word| word.parse().ok()).collect();
        let &[free, total, size, free_inodes, inodes] = numbers.as_slice() else { return None };
        Some(Self {
            free_bytes: free.saturating_mul(size),
            total_bytes: total.saturating_mul(size),
            free_inodes: (inodes > 0).then_some(free_inodes),
        })
    }

    /// Returns true if etcd has too little room to start.
    pub fn is_exhausted(&self) -> bool {
        self.free_bytes < SEGMENT_BYTES || self.lacks_inodes()
    }

    pub fn lacks_inodes(&self) -> bool {
        self.free_inodes.is_some_and(|free| free < FEWEST_INODES)
    }
}
