//! Finds out the version of an `etcd` program file.

use std::{
    fs, io,
    path::Path,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use crate::{artifact::elf, etcd::Version, host::Arch};

const RUN_TIMEOUT: Duration = Duration::from_secs(10);
/// The marker with which Go starts the list of a program's modules. Its offset is a multiple of 16 bytes.
const BUILD_INFO: &[u8] = b"\xff Go buildinf:";
const BUILD_INFO_LIMIT: usize = 64 << 10;

/// Runs `etcd --version` if the controller can run the program, and otherwise reads Go's build info from the file.
pub fn version(etcd: &Path) -> Option<Version> {
    let built_for = elf::arch(etcd).ok()??;
    let native = cfg!(target_os = "linux") && Arch::from_machine(std::env::consts::ARCH) == Some(built_for);
    native.then(|| from_running(etcd)).flatten().or_else(|| from_build_info(&fs::read(etcd).ok()?))
}

fn from_running(etcd: &Path) -> Option<Version> {
    let mut command = Command::new(etcd);
    // etcd reads its options from the environment too, and exits if one of them is invalid.
    command.arg("--version").env_clear().stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().ok()?;
    let started = Instant::now();
    while child.try_wait().ok()?.is_none() {
        if started.elapsed() > RUN_TIMEOUT {
            let _ = child.kill();
        }
        thread::sleep(Duration::from_millis(2));
    }
    let output = io::read_to_string(child.stdout?).ok()?;
    Version::from_version_output(&output)
}

/// Reads the version of etcd's `api` module, which is the release's version. A build from a Go workspace has none.
fn from_build_info(program: &[u8]) -> Option<Version> {
    let start = program.chunks(16).position(|chunk| chunk.starts_with(BUILD_INFO))? * 16;
    let info = program.get(start..)?.chunks(BUILD_INFO_LIMIT).next()?;
    String::from_utf8_lossy(info)
        .lines()
        .find_map(|line| line.strip_prefix("dep\tgo.etcd.io/etcd/api/v3\t")?.split('\t').next()?.parse().ok())
}
