//! etcd's programs on the controller: found or fetched, checked, and ready to push.

mod archive;
mod cache;
mod checksum;
mod http;
mod local;
mod program;
mod remote;
#[cfg(test)]
mod tests;

use std::{
    fmt::Display,
    path::{Path, PathBuf},
};

use self::cache::Cache;
use super::{Source, Version};
use crate::{
    error::{Error, ErrorId, Result},
    host::Arch,
    report::Report,
};

const PROGRAMS: [&str; 3] = ["etcd", "etcdctl", "etcdutl"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Release {
    pub version: Version,
    pub arch: Arch,
    /// `etcd`, `etcdctl`, and `etcdutl` where the release has one.
    pub programs: Vec<(String, PathBuf)>,
}

impl Release {
    pub fn program(&self, name: &str) -> Option<&Path> {
        self.programs.iter().find(|(own, _)| own == name).map(|(_, path)| path.as_path())
    }
}

impl Source {
    /// The version that the source holds. The official releases and a mirror of them hold many, and give `None`.
    pub async fn version(&self) -> Result<Option<Version>> {
        let source = self.clone();
        blocking(move || version(&source, &Cache::of_user()?)).await
    }

    /// The programs for one processor. Only the first call for a download needs the network.
    pub async fn obtain(&self, version: Version, arch: Arch, report: &Report) -> Result<Release> {
        let (source, report) = (self.clone(), report.clone());
        blocking(move || obtain(&source, Build { version, arch }, &Cache::of_user()?, &report)).await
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
        Source::Official => remote::Download::official(build)?.obtain(cache, report),
        Source::Mirror(url) => remote::Download::mirrored(url, build)?.obtain(cache, report),
        Source::Local(path) => local::obtain(path, build, cache),
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Error::failed(ErrorId::EtcdSource, format!("getting etcd was cut short: {error}")))?
}

/// One version for one processor.
#[derive(Debug, Clone, Copy)]
struct Build {
    version: Version,
    arch: Arch,
}

impl Build {
    fn tarball(self) -> String {
        format!("etcd-v{}-linux-{}.tar.gz", self.version, self.arch)
    }

    /// The programs in `folder`, unless they are of another build. `held` is their version, where it can be told.
    fn accept(self, folder: &Path, held: Option<Version>, origin: impl Display) -> Result<Release> {
        let Self { version, arch } = self;
        let mut programs = Vec::new();
        for name in PROGRAMS {
            let path = folder.join(name);
            if name == "etcdutl" && !path.exists() {
                continue;
            }
            if !path.is_file() {
                return Err(lacking(format!("{origin} holds no {name}")));
            }
            let found = program::arch(&path).map_err(|error| unreadable(&path, &error))?;
            if found != Some(arch) {
                let seen = match found {
                    Some(found) => format!("is built for {found}, and not {arch}"),
                    None => format!("is not a Linux program for {arch}"),
                };
                return Err(lacking(format!("{name} in {origin} {seen}"))
                    .help(format!("give {}; a folder may hold a tarball for each processor", self.tarball())));
            }
            programs.push((name.to_owned(), path));
        }
        match held {
            Some(held) if held != version => Err(lacking(format!("{origin} holds etcd {held}, and not {version}"))
                .help(format!("give a source of {version}, or set etcd.version to {held}"))),
            _ => Ok(Release { version, arch, programs }),
        }
    }
}

/// The source does not have what is needed.
fn lacking(message: String) -> Error {
    Error::usage(ErrorId::EtcdSource, message)
        .help("etcd.source is a release tarball, a folder with etcd and etcdctl or with tarballs, or a mirror's URL")
}

fn unreadable(path: &Path, error: &std::io::Error) -> Error {
    lacking(format!("cannot read {}: {error}", path.display()))
}

/// The version in a name such as `etcd-v3.6.14-linux-amd64.tar.gz` or `etcd-3.6.14`.
fn version_in(name: &str) -> Option<Version> {
    let mut versions = name.split(|c: char| !c.is_ascii_digit() && c != '.').map(|word| word.trim_matches('.').parse());
    versions.find_map(|version| version.ok().filter(|version: &Version| version.major == 3))
}

fn is_tarball(name: &str) -> bool {
    name.ends_with(".tar.gz") || name.ends_with(".tgz")
}
