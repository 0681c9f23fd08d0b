//! Where a product's programs come from.

use std::path::{Path, PathBuf};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Source {
    #[default]
    Official,
    /// The URL of a mirror that is laid out like the official releases, or of one tarball.
    Mirror(String),
    /// A release tarball, or a folder of programs or tarballs.
    Local(PathBuf),
}

impl Source {
    /// Parses a source from the inventory or the command line. A relative path starts at `base`.
    pub fn parse(text: &str, base: &Path) -> Self {
        if text.starts_with("https://") || text.starts_with("http://") {
            Self::Mirror(text.trim_end_matches('/').to_owned())
        } else {
            Self::Local(base.join(text))
        }
    }
}
