//! Downloads one file with progress, goes on after a passing failure, and accepts it only if its SHA-256 is right.

use std::{
    fmt::Display,
    fs::File,
    io::{self, Read, Seek},
    os::unix::fs::FileExt,
    path::Path,
    time::Duration,
};

use hyper_util::client::proxy::matcher::Matcher;

use super::{
    Product, Url, cache,
    checksum::{self, SUMS_FILE},
    http::{self, Body, HttpError},
    proxy::Route,
};
use crate::{
    error::{Error, ErrorId, Result},
    report::{Report, Transfer},
};

const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// The pauses before the further attempts at a request.
const PAUSES: [Duration; 3] = [Duration::from_millis(500), Duration::from_secs(1), Duration::from_secs(3)];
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

    /// Returns true if the server has the file. Its content is not read.
    pub fn exists(&self) -> Result<bool> {
        Ok(self.request(&self.url, |_, _| Ok(()))?.is_some())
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
        let unwritable = |error: io::Error| cache::unwritable(folder, &error);
        let (listed, mut file) = (self.listed_sum()?, tempfile::tempfile_in(folder).map_err(unwritable)?);
        // A release that does not exist has no checksums either, and the missing release is the more useful error.
        let Some(saved) = self.request(&self.url, |offset, body| self.save(body, &mut file, offset, report))? else {
            return Ok(None);
        };
        let found = saved.and_then(|()| file.rewind()).and_then(|()| checksum::sha256(&mut file, |_| Ok(())));
        self.verify(&found.map_err(unwritable)?, listed, report)?;
        file.rewind().map_err(unwritable).map(|()| Some(file))
    }

    fn verify(&self, found: &str, listed: Option<String>, report: &Report) -> Result<()> {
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
    fn listed_sum(&self) -> Result<Option<String>> {
        let url = self.url.sibling(&self.sums_name());
        let fetch = || {
            self.request(&url, |_, body| {
                let mut sums = Vec::new();
                body.reader
                    .take(SUMS_SIZE_LIMIT)
                    .read_to_end(&mut sums)
                    .map(|_| String::from_utf8_lossy(&sums).into_owned())
            })
        };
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

    /// Writes the body at its place in `file`, and keeps `received` at the number of bytes that the file has. The outer
    /// error is the server's, and the inner one the disk's.
    fn save(&self, body: Body, file: &mut File, received: &mut u64, report: &Report) -> io::Result<io::Result<()>> {
        let (what, total) =
            (&format!("download {}", self.label), body.length.map(|rest| rest.saturating_add(body.offset)));
        let (mut reader, mut buffer) = (body.reader.take(FILE_SIZE_LIMIT - body.offset), vec![0; 128 << 10]);
        *received = body.offset;
        loop {
            let length = reader.read(&mut buffer)?;
            let written =
                if length == 0 { file.set_len(*received) } else { file.write_all_at(&buffer[..length], *received) };
            if length == 0 || written.is_err() {
                return Ok(written);
            }
            *received += length as u64;
            report.transfer(None, Transfer { what, done: *received, total });
        }
    }

    /// Requests `url` and has `read` take the body. After a failure that may pass, the request is sent again, for the
    /// bytes from the offset that `read` has left. An attempt that gets further than all before it does not count.
    fn request<T>(&self, url: &Url, mut read: impl FnMut(&mut u64, Body) -> io::Result<T>) -> Result<Option<T>> {
        let (route, mut offset, mut furthest, mut pauses) = (Route::to(url, &Matcher::from_env()), 0, 0, PAUSES.iter());
        loop {
            let (reason, may_pass) = match http::get(url, offset, route.proxy(), STALL_TIMEOUT) {
                Ok(body) => match body.map(|body| read(&mut offset, body)).transpose() {
                    Ok(outcome) => return Ok(outcome),
                    Err(error) => (error.to_string(), true),
                },
                Err(error @ HttpError::AccessDenied(_)) => {
                    let help = "check the URL and its login: https://USER:PASSWORD@HOST/PATH";
                    return Err(self.failed(url, format!("{error}{route}")).help(help));
                }
                Err(error) => (error.to_string(), error.may_pass()),
            };
            if offset > furthest {
                (furthest, pauses) = (offset, PAUSES.iter());
            }
            std::thread::sleep(
                *pauses.next().filter(|_| may_pass).ok_or_else(|| self.failed(url, format!("{reason}{route}")))?,
            );
        }
    }

    fn failed(&self, url: &Url, reason: impl Display) -> Error {
        Error::preflight(ErrorId::Download, format!("cannot download {url}: {reason}"))
            .help(format!("try again; behind a proxy, set HTTPS_PROXY; {}", self.product.offline_help))
    }
}
