//! Checks the controller's free disk space and its limit on open files. These checks only warn. The controller's clock
//! is checked in `checks/clock.rs`.

use std::path::Path;

use rustix::process::{Resource, getrlimit};

use super::{CheckId, CheckResult, Finding};
use crate::report::bytes;

/// The bytes needed for an unpacked release of etcd and a snapshot of modest size.
const ADVISED_SPACE: u64 = 500_000_000;
/// The open files needed in addition to two for each host, which are its connection and a file being uploaded.
const SPARE_FILES: u64 = 64;

pub fn check(state_folder: &Path, hosts: usize) -> Vec<Finding> {
    let mut folders = state_folder.ancestors().chain([Path::new(".")]);
    let free =
        folders.find_map(|path| rustix::fs::statvfs(path).ok()).map(|it| it.f_bavail.saturating_mul(it.f_frsize));
    let space = free.filter(|free| *free < ADVISED_SPACE).map(|free| {
        let (free, folder) = (bytes(free), state_folder.display());
        let message = format!("this machine has {free} free for {folder}, and {} are advised", bytes(ADVISED_SPACE));
        CheckResult::warn(message, "free some space, or name another folder with --state-dir")
            .into_finding(CheckId::Disk)
    });
    let needed = 2 * hosts as u64 + SPARE_FILES;
    let files = getrlimit(Resource::Nofile).current.filter(|limit| *limit < needed).map(|limit| {
        let message = format!("this machine allows {limit} open files, and {needed} may be needed");
        CheckResult::warn(message, format!("ulimit -n {needed}")).into_finding(CheckId::Resources)
    });
    space.into_iter().chain(files).collect()
}
