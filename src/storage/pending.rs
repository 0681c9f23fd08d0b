//! Atomic writes: a file appears under its final name only when it is complete.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::Duration,
};

use tempfile::NamedTempFile;

use super::cannot;
use crate::error::{Error, ErrorId, Result};

const PREFIX: &str = ".quorate-";
const SUFFIX: &str = ".partial";
/// A younger temporary file is never removed, because its writer may not have locked it yet.
const MIN_ABANDONED_AGE: Duration = Duration::from_secs(60);

/// A file of mode 0600 that is being written under a temporary name. `commit` gives the file its final name, and
/// dropping it without `commit` removes it.
pub struct PendingFile {
    file: NamedTempFile,
    target: PathBuf,
}

impl PendingFile {
    /// Starts a file that will replace `path`, or the target of `path` if that is a symbolic link. Missing folders are
    /// created with mode 0700.
    pub fn create(path: &Path) -> Result<Self> {
        let failed = |error| cannot("write", path, &error);
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(failed)?;
        // A rename would replace even a device, so only a regular file is accepted as the target.
        let replaceable = fs::metadata(&target).ok().is_none_or(|existing| existing.is_file());
        let names_folder = target.as_os_str().as_encoded_bytes().ends_with(b"/");
        let Some(folder) = target.parent().filter(|_| replaceable && !names_folder) else {
            return Err(Error::usage(
                ErrorId::File,
                format!("cannot write {}: it is not a regular file", path.display()),
            )
            .help("give the path of a regular file"));
        };
        make_folders(folder).map_err(failed)?;
        remove_abandoned(folder);
        let file = tempfile::Builder::new().prefix(PREFIX).suffix(SUFFIX).tempfile_in(folder).map_err(failed)?;
        // The lock marks the file as in use. Where locks do not work, `remove_abandoned` removes nothing either.
        let _ = file.as_file().try_lock();
        Ok(Self { file, target })
    }

    /// Returns the path that the file will have after `commit`.
    pub fn target(&self) -> &Path {
        &self.target
    }

    /// Returns a second handle that appends to the file.
    pub fn handle(&self) -> io::Result<File> {
        self.file.as_file().try_clone()
    }

    /// Returns the path at which the content written so far can be read.
    pub fn temporary_path(&self) -> &Path {
        self.file.path()
    }

    pub fn commit(self) -> Result<()> {
        let failed = |error| cannot("write", &self.target, &error);
        self.file.as_file().sync_all().map_err(failed)?;
        self.file.persist(&self.target).map_err(|error| failed(error.error))?;
        sync_parent(&self.target);
        Ok(())
    }
}

impl Write for PendingFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.as_file_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.as_file_mut().flush()
    }
}

/// Creates the folder and its missing parents with mode 0700, and syncs them to disk.
pub fn make_folders(folder: &Path) -> io::Result<()> {
    let missing: Vec<_> = folder.ancestors().take_while(|folder| !folder.exists()).collect();
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    missing.into_iter().for_each(sync_parent);
    Ok(())
}

/// Syncs the folder that holds `path`, so that a new name survives a crash. Some file systems cannot sync a folder, so
/// a failure is ignored.
pub fn sync_parent(path: &Path) {
    let _ = path.parent().map(|folder| File::open(folder)?.sync_all());
}

pub fn is_temporary(name: &str) -> bool {
    name.starts_with(PREFIX) && name.ends_with(SUFFIX)
}

/// Removes the temporary files that killed runs left in `folder`. One of them may hold gigabytes of a snapshot.
fn remove_abandoned(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let is_old = |file: fs::Metadata| {
            file.is_file() && file.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age > MIN_ABANDONED_AGE))
        };
        if is_temporary(&entry.file_name().to_string_lossy())
            && entry.metadata().is_ok_and(is_old)
            && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok())
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{os::unix::fs::PermissionsExt, time::UNIX_EPOCH};

    use super::*;

    #[test]
    fn the_old_content_stays_until_the_commit() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("snapshot.db");
        fs::write(&path, "old").unwrap();
        let [mut dropped, mut kept] = [(); 2].map(|()| PendingFile::create(&path).unwrap());
        dropped.write_all(b"half").unwrap();
        kept.write_all(b"new").unwrap();
        drop(dropped);
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read(kept.temporary_path()).unwrap(), b"new");
        kept.commit().unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"new");
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(fs::read_dir(&dir).unwrap().count(), 1);
    }

    #[test]
    fn only_regular_files_are_replaced() {
        let dir = tempfile::tempdir().unwrap();
        let _socket = std::os::unix::net::UnixListener::bind(dir.path().join("socket")).unwrap();
        for name in [".", "socket", "new/"] {
            assert!(PendingFile::create(&dir.path().join(name)).is_err(), "{name}");
        }
    }

    #[test]
    fn what_a_killed_run_left_is_removed_but_not_what_is_in_use() {
        let dir = tempfile::tempdir().unwrap();
        let stalled = PendingFile::create(&dir.path().join("a")).unwrap();
        let [left, foreign] = [".quorate-left.partial", "video.partial"].map(|name| dir.path().join(name));
        for path in [&left, &foreign, stalled.temporary_path()] {
            File::create(path).unwrap().set_modified(UNIX_EPOCH).unwrap();
        }
        PendingFile::create(&dir.path().join("b")).unwrap();
        assert!(!left.exists() && foreign.exists() && stalled.temporary_path().exists());
    }
}
