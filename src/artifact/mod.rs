//! Downloads, verifies, unpacks and caches the release of any product.
//!
//! The caller knows the product's versions and file names, and describes the rest in a `Product`.

pub mod archive;
mod cache;
pub mod checksum;
mod download;
pub mod elf;
mod fetch;
pub mod http;
mod image;
mod proxy;
mod registry;
mod source;
mod url;

use std::{
    io,
    path::{Path, PathBuf},
};

pub use self::{
    cache::{Cache, CacheEntry, unwritable},
    download::{Checksum, Download},
    fetch::Fetch,
    image::Image,
    source::Source,
    url::Url,
};
use crate::error::Error;

/// Where a host gets a public file from, such as a program or an archive of images.
#[derive(Clone)]
pub enum Origin {
    /// The file is on the controller.
    File(PathBuf),
    /// The host makes this download itself, and takes the program of this name from it.
    Download(Download, &'static str),
}

/// The facts about a product that are needed to get its releases and to word errors about them.
pub struct Product {
    /// The name of the product's folder in the cache.
    pub name: &'static str,
    /// The file names of the programs to take from a release. The cache stores their sizes in this order.
    pub programs: &'static [&'static str],
    /// Turns a message into the error for a source that is unreadable or does not hold the release.
    pub source_error: fn(String) -> Error,
    /// Advice on how to supply a release without a network. It ends the help of a failed download.
    pub offline_help: &'static str,
}

impl Product {
    /// Returns the error for a file or folder of a local source that cannot be read.
    pub fn unreadable(&self, path: &Path, error: &io::Error) -> Error {
        (self.source_error)(format!("cannot read {}: {error}", path.display()))
    }
}
