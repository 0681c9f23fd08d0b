//! Small text files on a host. One type describes both the files that were read and the files to write.

use std::collections::BTreeMap;

use super::Host;
use crate::{error::Result, ssh::Script};

/// A file or folder on a host. The content may be a private key, so the type has no `Debug`.
#[derive(Clone, PartialEq, Eq)]
pub struct File {
    pub path: String,
    pub owner: String,
    pub mode: u32,
    /// The file's text, which is empty for a folder.
    pub content: String,
}

impl File {
    /// Returns a file that root owns and everyone may read.
    pub fn public(path: impl Into<String>, content: impl Into<String>) -> Self {
        Self { path: path.into(), owner: "root".into(), mode: 0o644, content: content.into() }
    }

    pub fn private(path: impl Into<String>, owner: &str, content: impl Into<String>) -> Self {
        Self { owner: owner.into(), mode: 0o600, ..Self::public(path, content) }
    }

    /// Returns whether root owns the file and no one else has access to it.
    pub fn is_private_to_root(&self) -> bool {
        self.owner == "root" && self.mode & 0o077 == 0
    }
}

/// The files that exist on a host, by path.
pub type Files = BTreeMap<String, File>;

impl Host {
    pub async fn files(&self, paths: impl IntoIterator<Item = impl ToString>) -> Result<Files> {
        Ok(parse(&self.run(Script::new("read files", include_str!("files.sh")).args(paths)).await?))
    }
}

fn parse(output: &str) -> Files {
    let mut sections = output.split("\n==> /");
    let stat = |line: &str| {
        let (mode, rest) = line.split_once(' ')?;
        let (owner, path) = rest.split_once(' ')?;
        let mode = u32::from_str_radix(mode, 8).ok()?;
        Some((path.to_owned(), File { path: path.into(), owner: owner.into(), mode, content: String::new() }))
    };
    let mut files: Files = sections.next().unwrap_or_default().lines().filter_map(stat).collect();
    for (path, content) in sections.filter_map(|section| section.split_once(" <==\n")) {
        if let Some(file) = files.get_mut(&format!("/{path}")) {
            file.content = content.into();
        }
    }
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contents_come_back_byte_for_byte() {
        let files = parse("644 root /a\n600 etcd /b c\n755 root /d\n\n==> /a <==\none\n\n==> /b c <==\ntwo");
        let seen: Vec<_> = files.values().map(|f| (f.path.as_str(), f.mode, f.content.as_str())).collect();
        assert_eq!(seen, [("/a", 0o644, "one\n"), ("/b c", 0o600, "two"), ("/d", 0o755, "")]);
    }
}
