//! Where etcd's programs come from.

use std::path::{Path, PathBuf};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Source {
    #[default]
    Official,
    /// The URL of a mirror, laid out like the official releases.
    Mirror(String),
    /// A release tarball, or a folder of programs or tarballs.
    Local(PathBuf),
}

impl Source {
    /// Reads `etcd.source` or `--etcd-source`. A path is relative to `base`.
    pub fn parse(text: &str, base: &Path) -> Self {
        if text.starts_with("https://") || text.starts_with("http://") {
            Self::Mirror(text.trim_end_matches('/').to_owned())
        } else {
            Self::Local(base.join(text))
        }
    }
}
