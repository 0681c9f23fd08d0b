//! Downloads one file with progress, and accepts it only if its SHA-256 is right.

use std::{
    fmt::Display,
    fs::File,
    io::{self, Read, Seek, Write},
    path::Path,
    time::{Duration, Instant},
};

use super::{
    Product, Url, cache,
    checksum::{self, SUMS_FILE},
    http::{self, Body, HttpError},
};
use crate::{
    error::{Error, ErrorId, Result},
    report::{Report, Transfer},
};

const STALL_TIMEOUT: Duration = Duration::from_secs(30);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
const SUMS_SIZE_LIMIT: u64 = 1 << 20;
const FILE_SIZE_LIMIT: u64 = 1 << 30;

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

    /// Returns true if the server has the file. Its content is not read.
    pub fn exists(&self) -> Result<bool> {
        Ok(self.get(&self.url)?.is_some())
    }

    fn sums_name(&self) -> String {
        if self.checksum == Checksum::InFileBeside {
            format!("{}.sha256", self.url.file_name())
        } else {
            SUMS_FILE.into()
        }
    }

    /// Downloads and verifies the file, and returns it as an unnamed temporary file in `folder`. Returns `None` if the
    /// server has no such file.
    pub fn fetch(&self, folder: &Path, report: &Report) -> Result<Option<File>> {
        report.phase(format!("download {}", self.url));
        let expected = self.expected_sum()?;
        // A release that does not exist has no checksums either, and the missing release is the more useful error.
        let Some(body) = self.get(&self.url)? else { return Ok(None) };
        let expected = expected.ok_or_else(|| {
            let sums = self.sums_name();
            Error::refused(ErrorId::Checksum, format!("{} cannot be verified: no {sums} is beside it", self.url))
                .help(format!("put the release's {sums} at {}", self.url.sibling(&sums)))
        })?;
        let mut file = tempfile::tempfile_in(folder).map_err(|error| cache::unwritable(folder, &error))?;
        let found = self.save(body, &mut file, report).map_err(|error| {
            if cache::is_disk_full(&error) { cache::unwritable(folder, &error) } else { self.failed(&self.url, error) }
        })?;
        checksum::require_equal(&expected, &found, &self.url)?;
        Ok(Some(file))
    }

    /// Returns the SHA-256 that the file must have, or `None` if none is pinned and the server has no checksum.
    fn expected_sum(&self) -> Result<Option<String>> {
        if let Checksum::Pinned(sum) = self.checksum {
            return Ok(Some(sum.to_owned()));
        }
        let url = self.url.sibling(&self.sums_name());
        let Some(body) = self.get(&url)? else { return Ok(None) };
        let mut sums = Vec::new();
        body.reader.take(SUMS_SIZE_LIMIT).read_to_end(&mut sums).map_err(|error| self.failed(&url, error))?;
        let sums = String::from_utf8_lossy(&sums);
        match self.checksum {
            Checksum::InFileBeside => Ok(sums.split_whitespace().next().map(str::to_ascii_lowercase)),
            Checksum::InListBeside | Checksum::Pinned(_) => {
                checksum::find_in_list(&sums, self.url.file_name(), &url).map(Some)
            }
        }
    }

    /// Writes the body to `file`, rewinds the file, and returns its SHA-256.
    fn save(&self, body: Body, file: &mut File, report: &Report) -> io::Result<String> {
        let (what, total) = (&format!("download {}", self.label), body.length);
        let (mut received, mut last_shown) = (0, Instant::now());
        let sum = checksum::sha256(body.reader.take(FILE_SIZE_LIMIT), |chunk| {
            received += chunk.len() as u64;
            if last_shown.elapsed() >= PROGRESS_INTERVAL {
                last_shown = Instant::now();
                report.transfer(None, Transfer { what, done: received, total });
            }
            file.write_all(chunk)
        })?;
        file.rewind()?;
        Ok(sum)
    }

    fn get(&self, url: &Url) -> Result<Option<Body>> {
        http::get(url, STALL_TIMEOUT).map_err(|error| match error {
            HttpError::AccessDenied(_) => {
                self.failed(url, error).help("check the URL and its login: https://USER:PASSWORD@HOST/PATH")
            }
            _ => self.failed(url, error),
        })
    }

    fn failed(&self, url: &Url, reason: impl Display) -> Error {
        Error::preflight(ErrorId::Download, format!("cannot download {url}: {reason}"))
            .help(format!("try again; behind a proxy, set HTTPS_PROXY; {}", self.product.offline_help))
    }
}
