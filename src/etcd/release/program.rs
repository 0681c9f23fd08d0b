//! What a program file is built for, and which etcd it is.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::Path,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use crate::{etcd::Version, host::Arch};

const RUN_LIMIT: Duration = Duration::from_secs(10);
/// Go starts its record of a program's modules with this, at a multiple of 16 bytes.
const BUILD_INFO: &[u8] = b"\xff Go buildinf:";
const BUILD_INFO_LIMIT: usize = 64 << 10;

/// From the ELF header. `None` for any other processor or kind of file.
pub fn arch(path: &Path) -> io::Result<Option<Arch>> {
    let mut header = Vec::new();
    File::open(path)?.take(20).read_to_end(&mut header)?;
    // 64 bits, little-endian; the last two bytes name the machine.
    Ok(match header.as_slice() {
        [0x7f, b'E', b'L', b'F', 2, 1, .., 62, 0] => Some(Arch::Amd64),
        [0x7f, b'E', b'L', b'F', 2, 1, .., 183, 0] => Some(Arch::Arm64),
        _ => None,
    })
}

/// Asks `etcd` where the controller can run it, and else reads the file.
pub fn version(etcd: &Path) -> Option<Version> {
    let built_for = arch(etcd).ok()??;
    let native = cfg!(target_os = "linux") && Arch::from_machine(std::env::consts::ARCH) == Some(built_for);
    native.then(|| ask(etcd)).flatten().or_else(|| from_build_info(&fs::read(etcd).ok()?))
}

fn ask(etcd: &Path) -> Option<Version> {
    let mut command = Command::new(etcd);
    // etcd reads its options from the environment too, and stops at one that it dislikes.
    command.arg("--version").env_clear().stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().ok()?;
    let started = Instant::now();
    while child.try_wait().ok()?.is_none() {
        if started.elapsed() > RUN_LIMIT {
            let _ = child.kill();
        }
        thread::sleep(Duration::from_millis(2));
    }
    let output = io::read_to_string(child.stdout?).ok()?;
    output.lines().find_map(|line| line.strip_prefix("etcd Version:")?.trim().parse().ok())
}

/// etcd's `api` module has the release's version, except in a build from a Go workspace.
fn from_build_info(program: &[u8]) -> Option<Version> {
    let start = program.chunks(16).position(|chunk| chunk.starts_with(BUILD_INFO))? * 16;
    let info = program.get(start..)?.chunks(BUILD_INFO_LIMIT).next()?;
    String::from_utf8_lossy(info)
        .lines()
        .find_map(|line| line.strip_prefix("dep\tgo.etcd.io/etcd/api/v3\t")?.split('\t').next()?.parse().ok())
}
