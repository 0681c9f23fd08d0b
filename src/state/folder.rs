//! The folder that holds a cluster's keys, record, backups and logs.

use std::{
    fs::{self, File, Permissions},
    io::{ErrorKind, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use crate::{
    error::Result,
    pki::{Certificate, Identity},
    secret::Secret,
    storage::{PendingFile, cannot, pending, timestamp},
};

const LOGS_KEPT: usize = 50;
/// The pattern that a log's name starts with, in which 0 stands for any digit. Such names sort by age.
const LOG_NAME_PATTERN: &str = "00000000T000000.000000Z-";
const OWN_NAMES: &[&str] =
    &[".gitignore", "state.json", "history.json", "pki", "handoff", "kubernetes", "backups", "logs", "aside"];

/// A cluster's state folder. It is not created until something is written to it.
#[derive(Debug, Clone)]
pub struct Folder {
    root: PathBuf,
}

impl Folder {
    pub fn new(path: PathBuf) -> Self {
        Self { root: std::path::absolute(&path).unwrap_or(path) }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    pub fn read(&self, relative: &str) -> Result<Option<String>> {
        let path = self.path(relative);
        match fs::read_to_string(&path) {
            Ok(text) => Ok(Some(text)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(cannot("read", &path, &error)),
        }
    }

    /// Replaces the file atomically. If the file already has this content, it is left alone and the result is false.
    pub fn write(&self, relative: &str, content: &[u8]) -> Result<bool> {
        let path = self.path(relative);
        if fs::read(&path).is_ok_and(|existing| existing == content) {
            return Ok(false);
        }
        self.create_parents(relative)?;
        replace(&path, content)?;
        Ok(true)
    }

    /// Starts an atomic write of a file that is too large to pass to `write`.
    pub fn create(&self, relative: &str) -> Result<PendingFile> {
        self.create_parents(relative)?;
        PendingFile::create(&self.path(relative))
    }

    /// Removes a file if it exists.
    pub fn remove(&self, relative: &str) -> Result<()> {
        let path = self.path(relative);
        match fs::remove_file(&path) {
            Ok(()) => pending::sync_parent(&path),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(cannot("remove", &path, &error)),
        }
        Ok(())
    }

    /// Moves the named folders into a new folder under `aside/` and returns its path, or `None` if none of them exists.
    pub fn set_aside(&self, names: &[&str]) -> Result<Option<PathBuf>> {
        let (aside, mut moved) = (format!("aside/{}", timestamp()), None);
        for name in names.iter().filter(|name| self.path(name).exists()) {
            let (from, to) = (self.path(name), self.path(&aside));
            self.create_parents(&aside)?;
            create_folder(&to)?;
            fs::rename(&from, to.join(name)).map_err(|error| cannot("move", &from, &error))?;
            pending::sync_parent(&to.join(name));
            pending::sync_parent(&from);
            moved = Some(to);
        }
        Ok(moved)
    }

    /// Reads `pki/NAME.crt` and `pki/NAME.key`. A certificate and a key that do not match count as absent, because a
    /// run may have been killed between writing the two.
    pub fn identity(&self, name: &str) -> Result<Option<Identity>> {
        let cert = self.read(&format!("pki/{name}.crt"))?;
        let key = self.read(&format!("pki/{name}.key"))?.map(Secret::new);
        let pair = cert.zip(key).map(|(cert, key)| Identity { cert, key });
        Ok(pair.filter(|pair| Certificate::parse_all(&pair.cert).iter().any(|cert| cert.matches(&pair.key))))
    }

    pub fn save_identity(&self, name: &str, identity: &Identity) -> Result<()> {
        self.write(&format!("pki/{name}.key"), identity.key.expose().as_bytes())?;
        self.write(&format!("pki/{name}.crt"), identity.cert.as_bytes())?;
        Ok(())
    }

    /// Opens `logs/TIME-COMMAND.log`, and removes the oldest logs.
    pub fn new_log(&self, command: &str) -> Result<File> {
        let time = timestamp();
        let relative = format!("logs/{time}-{}.log", command.replace(|c: char| !c.is_ascii_alphanumeric(), "-"));
        self.create_parents(&relative)?;
        let logs = self.path("logs");
        let mut older: Vec<_> = file_names(&logs).unwrap_or_default().into_iter().filter(|name| is_log(name)).collect();
        older.sort();
        for name in older.iter().rev().skip(LOGS_KEPT - 1) {
            let _ = fs::remove_file(logs.join(name));
        }
        let path = self.path(&relative);
        File::options()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(&path)
            .map_err(|error| cannot("write", &path, &error))
    }

    /// Creates the folders that the path `relative` needs, and makes them private and ignored by git.
    ///
    /// `--state-dir` may name a folder that also holds other files. Such a folder is left as it is, and the subfolders
    /// that quorate adds are protected instead.
    fn create_parents(&self, relative: &str) -> Result<()> {
        create_folder(&self.root)?;
        let ours = self.holds_only_state();
        if ours {
            make_private(&self.root)?;
        }
        if let Some((top, _)) = relative.split_once('/') {
            let top = self.path(top);
            create_folder(&top)?;
            if !ours && file_names(&top).is_some_and(|names| names.is_empty()) {
                make_private(&top)?;
            }
        }
        Ok(())
    }

    /// Returns whether the folder is empty, or holds a cluster's state and nothing else.
    fn holds_only_state(&self) -> bool {
        let Some(names) = file_names(&self.root) else { return false };
        let marked = self.path("state.json").exists() || fs::read(self.path(".gitignore")).is_ok_and(|it| it == b"*\n");
        names.is_empty() || marked && names.iter().all(|name| OWN_NAMES.contains(&name.as_str()))
    }
}

fn create_folder(folder: &Path) -> Result<()> {
    pending::make_folders(folder).map_err(|error| cannot("make the folder", folder, &error))
}

fn make_private(folder: &Path) -> Result<()> {
    // A failure is ignored. The folder may have another owner or lie on a file system without modes, and each file in
    // it is private anyway.
    let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
    let ignore = folder.join(".gitignore");
    if ignore.exists() { Ok(()) } else { replace(&ignore, b"*\n") }
}

fn replace(path: &Path, content: &[u8]) -> Result<()> {
    let mut file = PendingFile::create(path)?;
    file.write_all(content).map_err(|error| cannot("write", path, &error))?;
    file.commit()
}

/// Returns the names in a folder, without those of temporary files.
fn file_names(folder: &Path) -> Option<Vec<String>> {
    let names = fs::read_dir(folder).ok()?.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned());
    Some(names.filter(|name| !pending::is_temporary(name)).collect())
}

fn is_log(name: &str) -> bool {
    name.replace(|c: char| c.is_ascii_digit(), "0").starts_with(LOG_NAME_PATTERN) && name.ends_with(".log")
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;
    use crate::pki::Authority;

    fn folder() -> (tempfile::TempDir, Folder) {
        let dir = tempfile::tempdir().unwrap();
        let folder = Folder::new(dir.path().join(".quorate/prod"));
        (dir, folder)
    }

    fn mode(folder: &Folder, relative: &str) -> u32 {
        fs::metadata(folder.path(relative)).unwrap().mode() & 0o777
    }

    #[test]
    fn reading_creates_nothing() {
        let (dir, folder) = folder();
        assert_eq!(folder.read("state.json"), Ok(None));
        assert!(folder.identity("ca").unwrap().is_none());
        folder.remove("state.json").unwrap();
        assert!(!folder.root().exists() && fs::read_dir(dir.path()).unwrap().count() == 0);
    }

    #[test]
    fn what_is_written_is_private_and_ignored_by_git() {
        let (_dir, folder) = folder();
        folder.write("handoff/calico/key", b"secret").unwrap();
        let modes = ["", "handoff", "handoff/calico", "handoff/calico/key"].map(|path| mode(&folder, path));
        assert_eq!(modes, [0o700, 0o700, 0o700, 0o600]);
        assert_eq!(folder.read(".gitignore").unwrap().unwrap(), "*\n");
    }

    #[test]
    fn the_same_content_is_not_written_again() {
        let (_dir, folder) = folder();
        let inode = || fs::metadata(folder.path("state.json")).unwrap().ino();
        assert!(folder.write("state.json", b"1").unwrap());
        let first = inode();
        assert!(!folder.write("state.json", b"1").unwrap());
        assert_eq!(inode(), first);
        assert!(folder.write("state.json", b"2").unwrap());
        assert_eq!(folder.read("state.json").unwrap().unwrap(), "2");
    }

    #[test]
    fn a_folder_with_other_things_in_it_keeps_its_mode_and_stays_in_git() {
        let (_dir, folder) = folder();
        fs::create_dir_all(folder.path("logs")).unwrap();
        fs::write(folder.path("logs/app.log"), "").unwrap();
        fs::write(folder.path("inventory.yaml"), "").unwrap();
        fs::set_permissions(folder.root(), Permissions::from_mode(0o755)).unwrap();
        folder.write("state.json", b"{}").unwrap();
        folder.write("pki/ca.key", b"secret").unwrap();
        folder.new_log("up").unwrap();
        assert_eq!([mode(&folder, ""), mode(&folder, "pki")], [0o755, 0o700]);
        let ignored = [".gitignore", "logs/.gitignore", "pki/.gitignore"].map(|path| folder.path(path).exists());
        assert_eq!(ignored, [false, false, true]);
    }

    #[test]
    fn a_pair_that_a_kill_left_mismatched_is_absent() {
        let (_dir, folder) = folder();
        let [old, new] = [(); 2].map(|()| Authority::generate("prod", 1_800_000_000).unwrap().identity());
        folder.save_identity("ca", &old).unwrap();
        assert_eq!(folder.identity("ca").unwrap().unwrap().cert, old.cert);
        folder.write("pki/ca.key", new.key.expose().as_bytes()).unwrap();
        assert!(folder.identity("ca").unwrap().is_none());
    }

    #[test]
    fn only_our_oldest_logs_are_removed() {
        let (_dir, folder) = folder();
        folder.write("logs/0-notes.log", b"mine").unwrap();
        for run in 0..52 {
            folder.new_log(&format!("member add {run}")).unwrap();
        }
        let mut logs = file_names(&folder.path("logs")).unwrap();
        logs.sort();
        assert_eq!((logs.len(), logs[0].as_str()), (51, "0-notes.log"));
        assert!(logs[1].ends_with("Z-member-add-2.log"), "{logs:?}");
        assert_eq!(mode(&folder, &format!("logs/{}", logs[50])), 0o600);
    }
}
