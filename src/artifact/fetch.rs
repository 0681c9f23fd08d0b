//! Requests a file through the right proxy, and goes on after a failure that may pass.

use std::{
    fs::File,
    io::{self, Read, Seek},
    os::unix::fs::FileExt,
    path::Path,
    time::Duration,
};

use hyper_util::client::proxy::matcher::Matcher;

use super::{
    Product, Url, cache, checksum,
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
const TEXT_SIZE_LIMIT: u64 = 4 << 20;
const FILE_SIZE_LIMIT: u64 = 1 << 30;

/// A request for one file. Each method returns `None` if the server has no such file.
pub struct Fetch<'a> {
    pub product: &'static Product,
    pub url: &'a Url,
    /// The media types that the answer may have.
    pub accept: &'a str,
}

/// Why a request has failed for good.
pub struct Failure {
    pub error: Box<Error>,
    /// The server's `WWW-Authenticate` header, if the server wants a login.
    pub challenge: Option<String>,
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        *failure.error
    }
}

impl<'a> Fetch<'a> {
    pub fn new(product: &'static Product, url: &'a Url) -> Self {
        Self { product, url, accept: "*/*" }
    }

    /// Returns true if the server has the file. Its content is not read.
    pub fn exists(&self) -> Result<bool> {
        Ok(self.request(|_, _| Ok(()))?.is_some())
    }

    /// Returns the start of a small file.
    pub fn bytes(&self) -> Result<Option<Vec<u8>>, Failure> {
        self.request(|_, body| {
            let mut bytes = Vec::new();
            body.reader.take(TEXT_SIZE_LIMIT).read_to_end(&mut bytes).map(|_| bytes)
        })
    }

    pub fn text(&self) -> Result<Option<String>> {
        Ok(self.bytes()?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// Returns the file as an unnamed temporary file in `folder`, with its SHA-256. `label` names it in progress lines.
    pub fn file(&self, folder: &Path, label: &str, report: &Report) -> Result<Option<(File, String)>> {
        let unwritable = |error: io::Error| cache::unwritable(folder, &error);
        let (mut file, what) = (tempfile::tempfile_in(folder).map_err(unwritable)?, format!("download {label}"));
        let Some(saved) = self.request(|offset, body| save(body, &file, offset, &what, report))? else {
            return Ok(None);
        };
        let sum = saved.and_then(|()| checksum::sha256(&mut file, |_| Ok(()))).map_err(unwritable)?;
        file.rewind().map_err(unwritable).map(|()| Some((file, sum)))
    }

    /// Has `read` take the body. After a failure that may pass, the request is sent again, for the bytes from the offset
    /// that `read` has left. An attempt that gets further than all before it does not count.
    fn request<T>(&self, mut read: impl FnMut(&mut u64, Body) -> io::Result<T>) -> Result<Option<T>, Failure> {
        let (route, mut offset, mut furthest, mut pauses) =
            (Route::to(self.url, &Matcher::from_env()), 0, 0, PAUSES.iter());
        let failed =
            |reason| Error::preflight(ErrorId::Download, format!("cannot download {}: {reason}{route}", self.url));
        loop {
            let (reason, may_pass) = match http::get(self.url, self.accept, offset, route.proxy(), STALL_TIMEOUT) {
                Ok(body) => match body.map(|body| read(&mut offset, body)).transpose() {
                    Ok(outcome) => return Ok(outcome),
                    Err(error) => (error.to_string(), true),
                },
                Err(ref error @ HttpError::AccessDenied { ref challenge, .. }) => {
                    let help = "check the URL and its login: https://USER:PASSWORD@HOST/PATH";
                    return Err(Failure {
                        error: failed(error.to_string()).help(help).into(),
                        challenge: challenge.clone(),
                    });
                }
                Err(error) => (error.to_string(), error.may_pass()),
            };
            if offset > furthest {
                (furthest, pauses) = (offset, PAUSES.iter());
            }
            let Some(pause) = pauses.next().filter(|_| may_pass) else {
                let help = format!("try again; behind a proxy, set HTTPS_PROXY; {}", self.product.offline_help);
                return Err(Failure { error: failed(reason).help(help).into(), challenge: None });
            };
            std::thread::sleep(*pause);
        }
    }
}

/// Writes the body at its place in `file`, and keeps `received` at the number of bytes that the file has. The outer error
/// is the server's, and the inner one the disk's.
fn save(body: Body, file: &File, received: &mut u64, what: &str, report: &Report) -> io::Result<io::Result<()>> {
    let total = body.length.map(|rest| rest.saturating_add(body.offset));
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
