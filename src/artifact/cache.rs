//! Keeps unpacked releases in the user's cache folder. Several runs may use the cache at the same time.

use std::{
    fmt::Display,
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    str::FromStr,
};

use aws_lc_rs::digest::{SHA256, digest};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::Product;
use crate::error::{Error, ErrorId, Result};

const CONTENTS_FILE: &str = "contents.json";
const HELP: &str = "free some space there, or set XDG_CACHE_HOME (on macOS, HOME) to a folder that you can write to";

/// The cached releases of one product.
pub struct Cache {
    pub root: PathBuf,
    pub product: &'static Product,
}

/// A cached folder of programs, with their version if it is known. `V` is the product's type of version.
pub struct CacheEntry<V> {
    pub folder: PathBuf,
    pub version: Option<V>,
}

/// The content of an entry's `contents.json`.
#[derive(Serialize, Deserialize)]
struct Contents<V> {
    version: Option<V>,
    /// The size of each of the product's programs. It reveals a program that a cache cleaner has removed.
    sizes: Vec<Option<u64>>,
}

impl Cache {
    pub fn of_user(product: &'static Product) -> Result<Self> {
        let base = dirs::cache_dir()
            .ok_or_else(|| Error::preflight(ErrorId::Cache, "cannot find your cache folder").help(HELP))?;
        Ok(Self { root: base.join("quorate").join(product.name), product })
    }

    /// Returns the entry for `key`. If the entry is missing or incomplete, `fill` is called to put the programs into an
    /// empty folder and return their version. Nothing is cached if `fill` fails.
    pub fn get_or_fill<V: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        fill: impl FnOnce(&Path) -> Result<Option<V>>,
    ) -> Result<CacheEntry<V>> {
        let folder = self.path(key);
        if let Some(entry) = self.complete_entry(&folder) {
            return Ok(entry);
        }
        let failed = |error| unwritable(&self.root, &error);
        self.create_root().map_err(failed)?;
        let lock = File::create(folder.with_extension("lock")).map_err(failed)?;
        lock.lock().map_err(failed)?;
        // Another run may have filled the entry while this one waited for the lock.
        if let Some(entry) = self.complete_entry(&folder) {
            return Ok(entry);
        }
        let staging = folder.with_extension("partial");
        let _ = fs::remove_dir_all(&staging);
        fs::create_dir(&staging).map_err(failed)?;
        let filled = fill(&staging).and_then(|version| {
            self.publish(&staging, &folder, version.as_ref()).map_err(failed)?;
            Ok(CacheEntry { folder, version })
        });
        let _ = fs::remove_dir_all(&staging);
        filled
    }

    pub fn has(&self, key: &str) -> bool {
        self.complete_entry::<serde_json::Value>(&self.path(key)).is_some()
    }

    /// Returns the version of a program outside the cache. The answer of `detect` is remembered until the program's
    /// file changes.
    pub fn version_of<V: FromStr + Display>(&self, program: &Path, detect: fn(&Path) -> Option<V>) -> Option<V> {
        let file = fs::metadata(program).ok()?;
        let stamp = (program, file.ino(), file.size(), file.mtime(), file.ctime(), file.ctime_nsec());
        let memo = self.path(&format!("{stamp:?}")).with_extension("version");
        // The final line break shows that the file was written completely.
        let remembered = fs::read_to_string(&memo).ok().and_then(|text| text.strip_suffix('\n')?.parse().ok());
        remembered.or_else(|| {
            let version = detect(program)?;
            let _ = self.create_root().and_then(|()| fs::write(&memo, format!("{version}\n")));
            Some(version)
        })
    }

    fn path(&self, key: &str) -> PathBuf {
        self.root.join(hex::encode(&digest(&SHA256, key.as_bytes()).as_ref()[..16]))
    }

    /// Creates the cache folder with mode 0700, because the programs in it will run on the hosts.
    fn create_root(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.root)
    }

    fn complete_entry<V: DeserializeOwned>(&self, folder: &Path) -> Option<CacheEntry<V>> {
        let contents: Contents<V> = serde_json::from_slice(&fs::read(folder.join(CONTENTS_FILE)).ok()?).ok()?;
        (contents.sizes == self.sizes(folder))
            .then(|| CacheEntry { folder: folder.to_owned(), version: contents.version })
    }

    /// Records what `staging` holds, and renames it to `folder`.
    fn publish(&self, staging: &Path, folder: &Path, version: Option<&impl Serialize>) -> io::Result<()> {
        fs::write(staging.join(CONTENTS_FILE), serde_json::to_vec(&Contents { version, sizes: self.sizes(staging) })?)?;
        let _ = fs::remove_dir_all(folder);
        fs::rename(staging, folder)
    }

    fn sizes(&self, folder: &Path) -> Vec<Option<u64>> {
        self.product.programs.iter().map(|name| fs::metadata(folder.join(name)).ok().map(|file| file.len())).collect()
    }
}

pub fn is_disk_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

/// Returns the error for a folder of the cache that cannot be written to.
pub fn unwritable(folder: &Path, error: &io::Error) -> Error {
    Error::preflight(ErrorId::Cache, format!("cannot write to {}: {error}", folder.display())).help(HELP)
}
