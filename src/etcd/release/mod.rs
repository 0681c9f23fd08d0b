//! Gets etcd's programs onto the controller and checks them, so that they can be uploaded to the hosts.
//!
//! This module knows etcd's file names, versions and mirrors. `crate::artifact` downloads, unpacks and caches.

mod local;
mod program;
mod remote;
#[cfg(test)]
mod tests;

use std::{
    fmt::Display,
    io::Read,
    path::{Path, PathBuf},
};

use super::{Version, layout::PROGRAMS};
use crate::{
    artifact::{Cache, Download, Product, Source, archive, elf},
    error::{Error, ErrorId, Result},
    host::Arch,
    report::Report,
};

const ETCD: Product = Product {
    name: "etcd",
    programs: &PROGRAMS,
    source_error,
    offline_help: "with no network, give a release tarball with --etcd-source",
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Release {
    pub version: Version,
    pub arch: Arch,
    /// The name and the path of `etcd`, of `etcdctl`, and of `etcdutl` if the release has it.
    pub programs: Vec<(String, PathBuf)>,
}

impl Release {
    pub fn program(&self, name: &str) -> Option<&Path> {
        self.programs.iter().find(|(own, _)| own == name).map(|(_, path)| path.as_path())
    }

    /// Returns the download that holds the release, or `None` if the source is on the controller.
    pub fn download(source: &Source, version: Version, arch: Arch) -> Result<Option<Download>> {
        match source {
            Source::Official => remote::official(Build { version, arch }).map(Some),
            Source::Mirror(url) => remote::mirrored(url, Build { version, arch }).map(Some),
            Source::Local(_) => Ok(None),
        }
    }

    /// Returns the version that the source holds, or `None` for the official site and its mirrors, which hold many.
    pub async fn version_in(source: &Source) -> Result<Option<Version>> {
        let source = source.clone();
        run_blocking(move || version(&source, &Cache::of_user(&ETCD)?)).await
    }

    /// Returns the programs for one processor. A download is cached, so only the first call needs the network.
    pub async fn obtain(source: &Source, version: Version, arch: Arch, report: &Report) -> Result<Self> {
        let (source, report) = (source.clone(), report.clone());
        run_blocking(move || obtain(&source, Build { version, arch }, &Cache::of_user(&ETCD)?, &report)).await
    }
}

fn version(source: &Source, cache: &Cache) -> Result<Option<Version>> {
    match source {
        Source::Official => Ok(None),
        Source::Mirror(url) => remote::version(url),
        Source::Local(path) => local::version(path, cache).map(Some),
    }
}

fn obtain(source: &Source, build: Build, cache: &Cache, report: &Report) -> Result<Release> {
    match source {
        Source::Official => remote::obtain(&remote::official(build)?, build, cache, report),
        Source::Mirror(url) => remote::obtain(&remote::mirrored(url, build)?, build, cache, report),
        Source::Local(path) => local::obtain(path, build, cache),
    }
}

async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Error::failed(ErrorId::EtcdSource, format!("getting etcd was interrupted: {error}")))?
}

/// One version of etcd for one processor.
#[derive(Debug, Clone, Copy)]
struct Build {
    version: Version,
    arch: Arch,
}

impl Build {
    fn tarball_name(self) -> String {
        format!("etcd-v{}-linux-{}.tar.gz", self.version, self.arch)
    }

    /// Checks that `folder` holds the programs of this build, and returns them. `actual` is their version if it is
    /// known, and `origin` names their source in messages.
    fn check_programs(self, folder: &Path, actual: Option<Version>, origin: impl Display) -> Result<Release> {
        let Self { version, arch } = self;
        let mut programs = Vec::new();
        for name in PROGRAMS {
            let path = folder.join(name);
            if name == "etcdutl" && !path.exists() {
                continue;
            }
            if !path.is_file() {
                return Err(source_error(format!("{origin} holds no {name}")));
            }
            let found = elf::arch(&path).map_err(|error| ETCD.unreadable(&path, &error))?;
            if found != Some(arch) {
                let seen = match found {
                    Some(found) => format!("is built for {found}, and not {arch}"),
                    None => format!("is not a Linux program for {arch}"),
                };
                return Err(source_error(format!("{name} in {origin} {seen}"))
                    .help(format!("give {}; a folder may hold a tarball for each processor", self.tarball_name())));
            }
            programs.push((name.to_owned(), path));
        }
        match actual {
            Some(actual) if actual != version => {
                Err(source_error(format!("{origin} holds etcd {actual}, and not {version}"))
                    .help(format!("give a source of {version}, or set etcd.version to {actual}")))
            }
            _ => Ok(Release { version, arch, programs }),
        }
    }
}

/// Unpacks the programs into `folder`. Returns their version if `etcd` itself or its path in the tarball reveals it.
fn unpack(tarball: impl Read, folder: &Path, origin: impl Display) -> Result<Option<Version>> {
    let paths = archive::unpack(&ETCD, tarball, folder, origin)?;
    let from_paths = || paths.iter().find_map(|path| version_in_name(&path.to_string_lossy()));
    Ok(program::version(&folder.join("etcd")).or_else(from_paths))
}

/// Returns the error for an `etcd.source` that is unreadable or does not hold the wanted release.
fn source_error(message: String) -> Error {
    Error::usage(ErrorId::EtcdSource, message).help(
        "set etcd.source to a release tarball, a folder of tarballs, a folder with etcd and etcdctl, or a mirror's URL",
    )
}

/// Returns the version in a name such as `etcd-v3.6.14-linux-amd64.tar.gz` or `etcd-3.6.14`.
fn version_in_name(name: &str) -> Option<Version> {
    let mut versions = name.split(|c: char| !c.is_ascii_digit() && c != '.').map(|word| word.trim_matches('.').parse());
    versions.find_map(|version| version.ok().filter(|version: &Version| version.major == 3))
}
