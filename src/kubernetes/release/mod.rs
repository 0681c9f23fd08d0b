//! Gets Kubernetes, containerd, runc and the CNI plugins onto the controller, so that they can be uploaded to the hosts.

mod images;
mod local;
mod remote;

use std::{collections::BTreeMap, fmt, path::PathBuf};

pub use images::images;
pub use local::VERSION_FILE;
use semver::Version;
use tokio::task::block_in_place;

use crate::{
    artifact::{Download, Origin, Product, Source},
    error::{Error, ErrorId, Result},
    host::Arch,
    inventory::Kubernetes,
    report::Report,
};

/// This version is installed when neither the inventory, the cluster nor the source names one.
pub const DEFAULT_VERSION: Version = Version::new(1, 36, 4);

/// The programs for one processor, each by its name.
pub struct Release<T = PathBuf> {
    pub programs: BTreeMap<String, T>,
    pub cni_plugins: BTreeMap<String, T>,
}

impl Release<Origin> {
    pub fn on_controller(release: Release) -> Self {
        let origins = |files: BTreeMap<String, PathBuf>| {
            files.into_iter().map(|(name, path)| (name, Origin::File(path))).collect()
        };
        Self { programs: origins(release.programs), cni_plugins: origins(release.cni_plugins) }
    }

    /// Returns the programs of downloads that a host makes itself.
    pub fn in_downloads(downloads: &[Download]) -> Self {
        let mut release = Self { programs: BTreeMap::new(), cni_plugins: BTreeMap::new() };
        for download in downloads {
            remote::add_programs(&mut release, download, |name| Origin::Download(download.clone(), name));
        }
        release
    }
}

/// The versions of a container runtime.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Runtime {
    pub containerd: Version,
    pub runc: Version,
}

/// What an upgrade leads to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    pub version: Version,
    /// This is `None` if the controller cannot run the programs in the source folder.
    pub runtime: Option<Runtime>,
}

impl Runtime {
    /// Reads what the two programs print for `--version`.
    pub fn parse(containerd: &str, runc: &str) -> Option<Self> {
        Some(Self { containerd: third_word_as_version(containerd)?, runc: third_word_as_version(runc)? })
    }
}

impl fmt::Display for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "containerd {} with runc {}", self.containerd, self.runc)
    }
}

/// Leaves out what a distribution adds to the version.
fn third_word_as_version(line: &str) -> Option<Version> {
    let word = line.split_whitespace().nth(2)?.trim_start_matches('v');
    word.split(|letter: char| !letter.is_ascii_digit() && letter != '.').next()?.parse().ok()
}

/// An archive of container images in the source folder.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ImageArchive {
    pub name: String,
    pub path: PathBuf,
    pub bytes: u64,
}

impl ImageArchive {
    /// Returns the references of the images in the archive. A file that is no archive has none.
    pub fn images(&self) -> Vec<String> {
        local::images_in(&self.path).unwrap_or_default()
    }

    pub fn is_only_for_control_planes(&self) -> bool {
        ["kube-apiserver", "kube-controller-manager", "kube-scheduler"].iter().any(|image| self.name.contains(image))
    }
}

/// Returns the version to install: the inventory's, or else the source's, or else the default.
pub fn version(wanted: &Kubernetes) -> Result<Version> {
    match (&wanted.version, &wanted.source) {
        (Some(version), _) => Ok(version.clone()),
        (None, Source::Local(folder)) => local::version(folder),
        (None, Source::Official | Source::Mirror(_)) => Ok(DEFAULT_VERSION),
    }
}

/// Returns `None` if neither the inventory nor the source names a version. The default is never used here, so a newer
/// quorate does not bring an upgrade that nobody asked for.
pub fn upgrade_target(wanted: &Kubernetes) -> Result<Option<Target>> {
    let runtime = match &wanted.source {
        Source::Local(folder) => local::runtime(folder),
        Source::Official | Source::Mirror(_) if wanted.version.is_none() => return Ok(None),
        Source::Official | Source::Mirror(_) => Some(remote::RUNTIME),
    };
    Ok(Some(Target { version: version(wanted)?, runtime }))
}

pub fn image_archives(source: &Source, arch: Arch) -> Vec<ImageArchive> {
    match source {
        Source::Local(folder) => local::image_archives(folder, arch),
        Source::Official | Source::Mirror(_) => Vec::new(),
    }
}

pub fn obtain(source: &Source, version: &Version, arch: Arch, report: &Report) -> Result<Release> {
    block_in_place(|| match source {
        Source::Local(folder) => local::obtain(folder, version, arch),
        Source::Mirror(url) => remote::obtain(Some(url), version, arch, report),
        Source::Official => remote::obtain(None, version, arch, report),
    })
}

/// Returns the downloads that hold the programs. A folder on the controller has none.
pub fn downloads(source: &Source, version: &Version, arch: Arch) -> Result<Vec<Download>> {
    match source {
        Source::Local(_) => Ok(Vec::new()),
        Source::Mirror(url) => remote::downloads(Some(url), version, arch),
        Source::Official => remote::downloads(None, version, arch),
    }
}

/// Checks that `obtain` would find every program, without downloading any.
pub fn require_available(source: &Source, version: &Version, arch: Arch) -> Result<()> {
    block_in_place(|| match source {
        Source::Local(folder) => local::obtain(folder, version, arch).map(drop),
        Source::Mirror(_) | Source::Official => {
            downloads(source, version, arch)?.iter().try_for_each(Download::require_available)
        }
    })
}

const fn product(programs: &'static [&'static str]) -> Product {
    let offline_help = "without internet, name a folder or a mirror in kubernetes.source";
    Product { name: "kubernetes", programs, source_error, offline_help }
}

fn source_error(message: String) -> Error {
    Error::usage(ErrorId::KubernetesSource, message)
        .help("set kubernetes.source to a mirror's URL, or to a folder that is laid out as docs/kubernetes.md says")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_versions_of_upstream_and_of_a_distribution_are_read() {
        let read =
            Runtime::parse("containerd github.com/containerd/containerd/v2 v2.3.4 0a1b", "runc version 1.1.5+ds1");
        assert_eq!(read.unwrap().to_string(), "containerd 2.3.4 with runc 1.1.5");
        assert_eq!(Runtime::parse("", "runc version 1.4.3"), None);
    }
}
