//! Gets a release from etcd's own site or from a mirror.

use super::{Build, ETCD, Release, source_error, unpack, version_in_name};
use crate::{
    artifact::{Cache, Checksum, Download, Url, archive::is_tarball},
    error::Result,
    etcd::Version,
    host::Arch,
    report::Report,
};

const OFFICIAL: &str = "https://github.com/etcd-io/etcd/releases/download";
/// The checksums of the default version, so that it is not verified against a list from the tarball's own server.
const PINNED: &[(Version, Arch, &str)] = &[
    (Version::v3(6, 14), Arch::Amd64, "ffe840ff9295808e88cce2794a18a5ac87f12a5203c8314d0bf6aa119b41bac5"),
    (Version::v3(6, 14), Arch::Arm64, "fa1b80565ee6fc2df1ae6f57a508b221f3ecc7d591c317c581cd8281b0842b3e"),
];

/// Returns the version in the URL's file name, if the URL names one tarball.
pub fn version(mirror: &str) -> Result<Option<Version>> {
    Ok(Some(parse_url(mirror)?.file_name()).filter(|name| is_tarball(name)).and_then(version_in_name))
}

pub fn official(build: Build) -> Result<Download> {
    Ok(Download { checksum: pin(build).map_or(Checksum::InListBeside, Checksum::Pinned), ..mirrored(OFFICIAL, build)? })
}

/// Returns the download of `build` from `mirror`, which is the URL of a mirror or of one tarball.
pub fn mirrored(mirror: &str, build: Build) -> Result<Download> {
    let mut url = parse_url(mirror)?;
    if !is_tarball(url.file_name()) {
        url = url.join(&format!("v{}/{}", build.version, build.tarball_name()));
    }
    Ok(Download {
        product: &ETCD,
        label: format!("etcd {} for {}", build.version, build.arch),
        url,
        checksum: pin(build).map_or(Checksum::InListBeside, Checksum::PinnedOrInListBeside),
    })
}

fn pin(build: Build) -> Option<&'static str> {
    PINNED.iter().find(|(version, arch, _)| (*version, *arch) == (build.version, build.arch)).map(|(.., sum)| *sum)
}

/// Returns the release from the cache, after downloading it if it is not there.
pub fn obtain(download: &Download, build: Build, cache: &Cache, report: &Report) -> Result<Release> {
    let url = &download.url;
    let entry = cache.get_or_fill(&download.cache_key(), |folder| {
        let tarball = download.fetch(folder, report)?;
        let version = unpack(tarball, folder, url)?;
        // A wrong build must not be cached, or it would still be used after the mirror is repaired.
        build.check_programs(folder, version, url)?;
        Ok(version)
    })?;
    build.check_programs(&entry.folder, entry.version, url)
}

fn parse_url(text: &str) -> Result<Url> {
    Url::parse(text).ok_or_else(|| {
        source_error("etcd.source is not a valid URL".into()).help(
            "write https://[USER:PASSWORD@]HOST/PATH; write an @ in the path as %40, and a /, ? or # in the password \
             as %2F, %3F or %23",
        )
    })
}
