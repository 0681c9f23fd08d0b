//! One file of a release, which is accepted only if its SHA-256 is right.

use std::{fs::File, path::Path};

use super::{
    Cache, Fetch, Product, Url,
    checksum::{self, SUMS_FILE},
};
use crate::{
    error::{Error, ErrorId, Result},
    report::Report,
};

#[derive(Clone)]
pub struct Download {
    pub product: &'static Product,
    /// The name of the release in progress lines, such as its product, version and processor.
    pub label: String,
    pub url: Url,
    pub checksum: Checksum,
}

/// Where the SHA-256 that a download must have comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Checksum {
    Pinned(&'static str),
    /// A mirror may have the official file, or a build of its own that its `SHA256SUMS` lists.
    PinnedOrInListBeside(&'static str),
    /// The file `SHA256SUMS` in the same folder lists it.
    InListBeside,
    /// It is the first word of a file with the download's name and the ending `.sha256`.
    InFileBeside,
}

impl Download {
    /// Returns the key under which this download is cached. The key does not depend on the URL's login.
    pub fn cache_key(&self) -> String {
        let pin = if let Checksum::Pinned(sum) = self.checksum { sum } else { "" };
        format!("{} {pin}", self.url.without_login())
    }

    pub fn is_cached(&self) -> Result<bool> {
        Ok(Cache::of_user(self.product)?.has(&self.cache_key()))
    }

    /// Requires that the file is in the cache or on the server, without downloading it.
    pub fn require_available(&self) -> Result<()> {
        let is_there = self.is_cached()? || Fetch::new(self.product, &self.url).exists()?;
        if is_there { Ok(()) } else { Err(self.not_found()) }
    }

    pub fn not_found(&self) -> Error {
        let name = self.product.name;
        (self.product.source_error)(format!("there is no {} at {}", self.label, self.url))
            .help(format!("check {name}.version, and {name}.source if you set it"))
    }

    fn sums_name(&self) -> String {
        if self.checksum == Checksum::InFileBeside {
            format!("{}.sha256", self.url.file_name())
        } else {
            SUMS_FILE.into()
        }
    }

    /// Downloads and verifies the file, and returns it as an unnamed temporary file in `folder`.
    pub fn fetch(&self, folder: &Path, report: &Report) -> Result<File> {
        report.phase(format!("download {}", self.url));
        let fetch = Fetch::new(self.product, &self.url);
        // A release that does not exist has no checksums either, and the missing release is the more useful error.
        let listed = match self.listed_sum() {
            Err(error) if error.id == ErrorId::Checksum && !fetch.exists()? => return Err(self.not_found()),
            listed => listed?,
        };
        let fetched = fetch.file(folder, &self.label, report)?;
        let (file, found) = fetched.ok_or_else(|| self.not_found())?;
        self.verify(&found, listed, report).map(|()| file)
    }

    /// Requires that a copy with the SHA-256 `found` is the right file. `listed` is what `listed_sum` has returned.
    pub fn verify(&self, found: &str, listed: Option<String>, report: &Report) -> Result<()> {
        match (self.checksum, listed) {
            (Checksum::PinnedOrInListBeside(pin), Some(listed)) if pin != found => {
                checksum::require_equal(&listed, found, &self.url)?;
                report.warn(format!("{} matches the mirror's {SUMS_FILE}, but is not the official release", self.url));
                Ok(())
            }
            (Checksum::Pinned(pin) | Checksum::PinnedOrInListBeside(pin), _) => {
                checksum::require_equal(pin, found, &self.url)
            }
            (_, Some(listed)) => checksum::require_equal(&listed, found, &self.url),
            (_, None) => {
                let sums = self.sums_name();
                Err(Error::refused(
                    ErrorId::Checksum,
                    format!("{} cannot be verified: no {sums} is beside it", self.url),
                )
                .help(format!("put the release's {sums} at {}", self.url.sibling(&sums))))
            }
        }
    }

    /// Returns the SHA-256 that the server gives for the file, if the server is to be asked and has one.
    pub fn listed_sum(&self) -> Result<Option<String>> {
        let url = self.url.sibling(&self.sums_name());
        let fetch = || Fetch::new(self.product, &url).text();
        let find = |sums: String| checksum::find_in_list(&sums, self.url.file_name(), &url);
        match self.checksum {
            Checksum::Pinned(_) => Ok(None),
            // A bucket may answer "forbidden" for a file that it does not have.
            Checksum::PinnedOrInListBeside(_) => Ok(fetch().ok().flatten().and_then(|sums| find(sums).ok())),
            Checksum::InListBeside => fetch()?.map(find).transpose(),
            Checksum::InFileBeside => {
                Ok(fetch()?.and_then(|sums| Some(sums.split_whitespace().next()?.to_ascii_lowercase())))
            }
        }
    }
}
