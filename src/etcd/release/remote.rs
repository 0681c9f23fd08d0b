//! Downloads a release from etcd's own site or from a mirror, and keeps it only if its checksum is right.

use std::{
    fs::File,
    io::{self, ErrorKind, Read, Seek, Write},
    path::Path,
    time::{Duration, Instant},
};

use super::{
    Build, Release, archive,
    cache::{self, Cache},
    checksum::{self, SUMS_FILE},
    http::{Body, Url},
    is_tarball, lacking, version_in,
};
use crate::{
    error::{Error, ErrorId, Result},
    etcd::Version,
    host::Arch,
    report::{Event, Report, bytes},
};

const OFFICIAL: &str = "https://github.com/etcd-io/etcd/releases/download";
/// With these, the default version does not rest on a list from the same server as the tarball.
const PINNED: &[(Version, Arch, &str)] = &[
    (Version::v3(6, 14), Arch::Amd64, "ffe840ff9295808e88cce2794a18a5ac87f12a5203c8314d0bf6aa119b41bac5"),
    (Version::v3(6, 14), Arch::Arm64, "fa1b80565ee6fc2df1ae6f57a508b221f3ecc7d591c317c581cd8281b0842b3e"),
];
const STALL_LIMIT: Duration = Duration::from_secs(30);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
const SUMS_LIMIT: u64 = 1 << 20;
const TARBALL_LIMIT: u64 = 1 << 30;

/// The version in a URL that names one tarball.
pub fn version(mirror: &str) -> Result<Option<Version>> {
    Ok(Some(Url::parse(mirror)?.file_name()).filter(|name| is_tarball(name)).and_then(version_in))
}

pub struct Download {
    pub build: Build,
    pub url: Url,
    /// Takes the place of the `SHA256SUMS` beside the tarball.
    pub pinned: Option<&'static str>,
}

impl Download {
    pub fn official(build: Build) -> Result<Self> {
        let pin = PINNED.iter().find(|(version, arch, _)| (*version, *arch) == (build.version, build.arch));
        Ok(Self { pinned: pin.map(|(_, _, sum)| *sum), ..Self::mirrored(OFFICIAL, build)? })
    }

    pub fn mirrored(mirror: &str, build: Build) -> Result<Self> {
        let mut url = Url::parse(mirror)?;
        if !is_tarball(url.file_name()) {
            url = url.join(&format!("v{}/{}", build.version, build.tarball()));
        }
        Ok(Self { build, url, pinned: None })
    }

    pub fn obtain(&self, cache: &Cache, report: &Report) -> Result<Release> {
        let key = format!("{} {}", self.url.key(), self.pinned.unwrap_or_default());
        let entry = cache.entry(&key, |folder| {
            let held = archive::unpack(self.fetch(folder, report)?, folder, &self.url)?;
            // A wrong build that was cached would outlast the mirror's repair.
            self.build.accept(folder, held, &self.url)?;
            Ok(held)
        })?;
        self.build.accept(&entry.folder, entry.version, &self.url)
    }

    /// The verified tarball, in a file without a name.
    fn fetch(&self, folder: &Path, report: &Report) -> Result<File> {
        let Build { version, arch } = self.build;
        report.event(None, Event::Progressed, format!("downloading {}", self.url));
        let expected = self.expected_sum()?;
        // A version that does not exist has no sums either, and that is the better thing to say.
        let body = self.url.get(STALL_LIMIT)?.ok_or_else(|| {
            lacking(format!("there is no etcd {version} for {arch} at {}", self.url))
                .help("check etcd.version, and etcd.source if you set it")
        })?;
        let expected = expected.ok_or_else(|| {
            Error::refused(ErrorId::Checksum, format!("{} cannot be verified: no {SUMS_FILE} is beside it", self.url))
                .help(format!("put the release's {SUMS_FILE} at {}", self.url.sibling(SUMS_FILE)))
        })?;
        let mut file = tempfile::tempfile_in(folder).map_err(|error| cache::unusable(folder, &error))?;
        let found = self.save(body, &mut file, report).map_err(|error| match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => cache::unusable(folder, &error),
            _ => self.url.failed(error),
        })?;
        checksum::require(&expected, &found, &self.url)?;
        Ok(file)
    }

    fn expected_sum(&self) -> Result<Option<String>> {
        if let Some(sum) = self.pinned {
            return Ok(Some(sum.to_owned()));
        }
        let url = self.url.sibling(SUMS_FILE);
        let Some(body) = url.get(STALL_LIMIT)? else { return Ok(None) };
        let mut sums = Vec::new();
        body.reader.take(SUMS_LIMIT).read_to_end(&mut sums).map_err(|error| url.failed(error))?;
        checksum::listed(&String::from_utf8_lossy(&sums), self.url.file_name(), &url).map(Some)
    }

    /// Leaves `file` ready to be read, and gives its sum.
    fn save(&self, body: Body, file: &mut File, report: &Report) -> io::Result<String> {
        let Build { version, arch } = self.build;
        let total = body.length.map(|length| format!(" of {}", bytes(length))).unwrap_or_default();
        let (mut received, mut shown) = (0, Instant::now());
        let sum = checksum::of(body.reader.take(TARBALL_LIMIT), |piece| {
            received += piece.len() as u64;
            if shown.elapsed() >= PROGRESS_INTERVAL {
                shown = Instant::now();
                let text = format!("downloading etcd {version} for {arch}: {}{total}", bytes(received));
                report.event(None, Event::Progressed, text);
            }
            file.write_all(piece)
        })?;
        file.rewind()?;
        Ok(sum)
    }
}
