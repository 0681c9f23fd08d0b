//! Unpacked releases in the user's cache folder, shared by runs that may overlap.

use std::{
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

use aws_lc_rs::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use super::{PROGRAMS, program};
use crate::{
    error::{Error, ErrorId, Result},
    etcd::Version,
};

const CONTENTS: &str = "contents.json";
const HELP: &str = "make room there, or point XDG_CACHE_HOME (on macOS, HOME) at a folder that you can write";

pub struct Cache {
    pub root: PathBuf,
}

/// A folder of programs, and their version where it can be told.
pub struct Entry {
    pub folder: PathBuf,
    pub version: Option<Version>,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    version: Option<Version>,
    /// To notice a program that a cleaner of caches has taken.
    sizes: [Option<u64>; 3],
}

impl Cache {
    pub fn of_user() -> Result<Self> {
        let base =
            dirs::cache_dir().ok_or_else(|| Error::preflight(ErrorId::Cache, "you have no cache folder").help(HELP))?;
        Ok(Self { root: base.join("quorate/etcd") })
    }

    /// The entry for `key`. Unless it is there, `fill` puts the programs into an empty folder and tells their version.
    pub fn entry(&self, key: &str, fill: impl FnOnce(&Path) -> Result<Option<Version>>) -> Result<Entry> {
        let folder = self.path(key);
        if let Some(entry) = whole(&folder) {
            return Ok(entry);
        }
        let failed = |error| unusable(&self.root, &error);
        self.make().map_err(failed)?;
        let lock = File::create(folder.with_extension("lock")).map_err(failed)?;
        lock.lock().map_err(failed)?;
        if let Some(entry) = whole(&folder) {
            return Ok(entry);
        }
        let staging = folder.with_extension("partial");
        let _ = fs::remove_dir_all(&staging);
        fs::create_dir(&staging).map_err(failed)?;
        let filled = fill(&staging).and_then(|version| {
            publish(&staging, &folder, version).map_err(failed)?;
            Ok(Entry { folder, version })
        });
        let _ = fs::remove_dir_all(&staging);
        filled
    }

    /// The version of an `etcd` outside the cache, remembered for as long as that file stays as it is.
    pub fn version_of(&self, etcd: &Path) -> Option<Version> {
        let file = fs::metadata(etcd).ok()?;
        let stamp = (etcd, file.ino(), file.size(), file.mtime(), file.ctime(), file.ctime_nsec());
        let memo = self.path(&format!("{stamp:?}")).with_extension("version");
        // The line's end shows that the memo is whole.
        let remembered = fs::read_to_string(&memo).ok().and_then(|text| text.strip_suffix('\n')?.parse().ok());
        remembered.or_else(|| {
            let version = program::version(etcd)?;
            let _ = self.make().and_then(|()| fs::write(&memo, format!("{version}\n")));
            Some(version)
        })
    }

    fn path(&self, key: &str) -> PathBuf {
        self.root.join(hex::encode(&digest(&SHA256, key.as_bytes()).as_ref()[..16]))
    }

    /// Private, because what is in it will run on the hosts.
    fn make(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.root)
    }
}

pub fn unusable(folder: &Path, error: &io::Error) -> Error {
    Error::preflight(ErrorId::Cache, format!("cannot write to {}: {error}", folder.display())).help(HELP)
}

fn whole(folder: &Path) -> Option<Entry> {
    let contents: Contents = serde_json::from_slice(&fs::read(folder.join(CONTENTS)).ok()?).ok()?;
    (contents.sizes == sizes(folder)).then(|| Entry { folder: folder.to_owned(), version: contents.version })
}

fn publish(staging: &Path, folder: &Path, version: Option<Version>) -> io::Result<()> {
    fs::write(staging.join(CONTENTS), serde_json::to_vec(&Contents { version, sizes: sizes(staging) })?)?;
    let _ = fs::remove_dir_all(folder);
    fs::rename(staging, folder)
}

fn sizes(folder: &Path) -> [Option<u64>; 3] {
    PROGRAMS.map(|name| fs::metadata(folder.join(name)).ok().map(|file| file.len()))
}
