//! The state folder as one value: all its files but the backups and the logs, and the tar archive that holds them.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Read, Write},
    path::{Component, Path, PathBuf},
};

use zeroize::Zeroizing;

use super::{Folder, record};
use crate::{
    error::Result,
    storage::{cannot, pending, write_tar},
};

/// The names at the top of the folder that are archived. `aside` has the keys that older snapshots need.
const NAMES: [&str; 6] = [record::FILE, "history.json", "pki", "handoff", "kubernetes", "aside"];
/// A state folder is far smaller than this.
const SIZE_LIMIT: u64 = 256 << 20;

/// The content of each file, by its path in the folder.
#[derive(Default, PartialEq, Eq)]
pub struct Archive(BTreeMap<String, Zeroizing<Vec<u8>>>);

impl Archive {
    pub fn of(folder: &Folder) -> Result<Self> {
        let (mut archive, mut pending) = (Self::default(), NAMES.map(String::from).to_vec());
        while let Some(relative) = pending.pop() {
            let path = folder.path(&relative);
            let failed = |why| cannot("read", &path, &why);
            if path.is_dir() {
                for entry in fs::read_dir(&path).map_err(failed)? {
                    let name = entry.map_err(failed)?.file_name().to_string_lossy().into_owned();
                    pending.extend((!pending::is_temporary(&name)).then(|| format!("{relative}/{name}")));
                }
            } else if path.is_file() {
                archive.0.insert(relative, fs::read(&path).map_err(failed)?.into());
            }
        }
        Ok(archive)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_cluster(&self) -> bool {
        self.0.contains_key(record::FILE)
    }

    /// Returns true if each file of `other` is in this archive too, with the same content.
    pub fn includes(&self, other: &Self) -> bool {
        other.0.iter().all(|(path, content)| self.0.get(path) == Some(content))
    }

    pub fn write_tar<W: Write>(&self, out: W) -> io::Result<W> {
        write_tar(out, self.0.iter().map(|(path, content)| (path, content.as_slice())))
    }

    /// Accepts only regular files at the paths that a state folder has.
    pub fn read_tar(input: impl Read) -> io::Result<Self> {
        let (mut archive, mut tar) = (Self::default(), tar::Archive::new(input.take(SIZE_LIMIT)));
        for entry in tar.entries()? {
            let (mut entry, mut content) = (entry?, Zeroizing::default());
            let (path, kind) = (entry.path()?.into_owned(), entry.header().entry_type());
            let path = path.strip_prefix(".").unwrap_or(&path);
            if kind.is_dir() {
                continue;
            } else if !kind.is_file() || !is_in_state_folder(path) {
                return Err(io::Error::other(format!(
                    "it holds {}, which is no file of a state folder",
                    path.display()
                )));
            }
            entry.read_to_end(&mut content)?;
            archive.0.insert(path.to_string_lossy().into_owned(), content);
        }
        // The end of an encrypted file is checked only when it is read.
        io::copy(&mut tar.into_inner(), &mut io::sink())?;
        Ok(archive)
    }

    /// Moves the folder's keys and records into `aside/`. Returns where they are now.
    pub fn set_aside_in(folder: &Folder) -> Result<Option<PathBuf>> {
        folder.set_aside(&NAMES.into_iter().filter(|name| *name != "aside").collect::<Vec<_>>())
    }

    /// The record is written last, so that a folder that has one is complete.
    pub fn unpack(&self, folder: &Folder) -> Result<()> {
        let (record, others): (Vec<_>, Vec<_>) = self.0.iter().partition(|(path, _)| *path == record::FILE);
        others.into_iter().chain(record).try_for_each(|(path, content)| folder.write(path, content).map(drop))
    }
}

fn is_in_state_folder(path: &Path) -> bool {
    NAMES.iter().any(|name| path.starts_with(name))
        && path.components().all(|part| matches!(part, Component::Normal(_)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_unpacked_outside_the_folder_or_as_a_link() {
        let read = |path: &str, kind| {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
            header.set_entry_type(kind);
            header.set_size(0);
            header.set_cksum();
            Archive::read_tar(&header.as_bytes()[..]).map(|archive| archive.len())
        };
        assert_eq!(read("./pki/ca.crt", tar::EntryType::Regular).unwrap(), 1);
        assert!(read("pki/ca.crt", tar::EntryType::Symlink).is_err());
        for path in ["pki/../../x", "/pki/ca.crt", "../pki/ca.crt", ".bashrc", "pkix/ca.crt"] {
            assert!(read(path, tar::EntryType::Regular).is_err(), "{path}");
        }
    }
}
