//! Gets Kubernetes, containerd, runc and the CNI plugins onto the controller, so that they can be uploaded to the hosts.

mod local;
mod remote;

use std::{collections::BTreeMap, path::PathBuf};

use semver::Version;
use tokio::task::block_in_place;

use crate::{
    artifact::{Product, Source},
    error::{Error, ErrorId, Result},
    host::Arch,
    inventory::Kubernetes,
    report::Report,
};

/// This version is installed when neither the inventory, the cluster nor the source names one.
pub const DEFAULT_VERSION: Version = Version::new(1, 36, 4);

/// The programs for one processor, each by its name.
#[derive(Default)]
pub struct Release {
    pub programs: BTreeMap<String, PathBuf>,
    pub cni_plugins: BTreeMap<String, PathBuf>,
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

/// Checks that `obtain` would find every program, without downloading any.
pub fn require_available(source: &Source, version: &Version, arch: Arch) -> Result<()> {
    block_in_place(|| match source {
        Source::Local(folder) => local::obtain(folder, version, arch).map(drop),
        Source::Mirror(url) => remote::require_available(Some(url), version, arch),
        Source::Official => remote::require_available(None, version, arch),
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
