//! The real etcd releases that tests install.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use super::Run;

#[derive(Clone, Copy, Debug)]
pub enum Etcd {
    /// The folder named by `QUORATE_TEST_ETCD`, or else `Forky`.
    Default,
    /// 3.4.23.
    Bookworm,
    /// 3.5.16.
    Trixie,
    /// Debian's newest: 3.5.30 or later.
    Forky,
}

impl Etcd {
    /// Holds `etcd`, `etcdctl` and, from 3.5 on, `etcdutl`.
    pub fn folder(self) -> PathBuf {
        match (self, std::env::var_os("QUORATE_TEST_ETCD").filter(|folder| !folder.is_empty())) {
            (Self::Default, Some(folder)) => std::fs::canonicalize(folder).expect("QUORATE_TEST_ETCD names a folder"),
            (Self::Bookworm, _) => prepare().join("etcd-bookworm"),
            (Self::Trixie, _) => prepare().join("etcd-trixie"),
            (Self::Default | Self::Forky, _) => prepare().join("etcd-forky"),
        }
    }

    /// As the binary states it, such as `3.5.30`.
    pub fn version(self) -> String {
        let run = Run::of(Command::new(self.folder().join("etcd")).arg("--version")).success();
        run.stdout.lines().find_map(|line| line.strip_prefix("etcd Version: ")).expect("a version").to_owned()
    }
}

/// Builds what the cache lacks, and returns its folder.
pub(super) fn prepare() -> PathBuf {
    static CACHE: OnceLock<Option<PathBuf>> = OnceLock::new();
    let cache = CACHE.get_or_init(|| {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/prepare.sh");
        let output = Command::new(script).stderr(Stdio::inherit()).output().ok()?;
        let layers = String::from_utf8(output.stdout).ok()?;
        Some(PathBuf::from(layers.split_once(':')?.0).parent()?.to_owned())
    });
    cache.clone().expect("the lab's image is built: `make test` installs what that needs, and runs the tests as root")
}
