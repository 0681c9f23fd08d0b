//! What preflight does only where quorate installs Kubernetes. The ports and programs that a node needs are data in
//! `roles/kubernetes.yaml`.

pub mod cgroups;
pub mod dns;
pub mod images;
pub mod release;
pub mod runtime;

use std::collections::BTreeMap;

use semver::Version;

use super::{SurveyedHost, survey::SurveyScript};
use crate::{artifact::Download, error::Result, host::Arch, inventory::Cluster};

/// The marker of a host on which quorate has installed Kubernetes.
pub const MARKER: &str = "/etc/kubernetes/quorate/node.json";
pub const PROXY_UNIT: &str = "quorate-api-proxy.service";

/// What the controller has found in `kubernetes.source`.
#[derive(Clone)]
pub struct KubernetesSource {
    /// The version to install, or why its programs cannot be had.
    pub version: Result<Version>,
    /// The references of the images in the source folder.
    pub images: BTreeMap<Arch, Vec<String>>,
    /// What new nodes have to download themselves.
    pub downloads_of_hosts: BTreeMap<Arch, Vec<Download>>,
}

pub fn survey_script(cluster: &Cluster, source: &KubernetesSource, host: &SurveyedHost) -> SurveyScript {
    let servers = images::downloads(cluster, source, host).into_keys();
    let arguments = [host.machine.facts.bin_dir.to_string()].into_iter().chain(servers).collect();
    SurveyScript { name: "survey the host for Kubernetes", text: include_str!("survey.sh"), arguments }
}
