//! The marker on a node: that quorate installs Kubernetes there, and what the node's programs were last started with.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::layout;
use crate::{
    error::Result,
    etcd::Url,
    host::{Address, File},
    inventory::Role,
    observe::Observed,
    storage::format,
};

/// What the operator's `kubernetes.config` merges over each document of kubeadm's config, by the document's kind.
pub type Overrides = BTreeMap<String, Value>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    /// The fingerprint of the Kubernetes CA.
    pub ca: String,
    /// The name of the Node.
    pub name: String,
    /// The version of kubeadm, which an upgrade replaces before all else.
    pub version: Version,
    pub roles: BTreeSet<Role>,
    pub ip: IpAddr,
    /// True for the one control plane whose kubeadm sets up what the whole cluster shares.
    pub is_first: bool,
    /// False if the host had a containerd before, which quorate uses and never changes.
    pub owns_containerd: bool,
    /// The CNI plugins that the host did not have before.
    pub cni_plugins: BTreeSet<String>,
    /// The image of every pod's sandbox. It is known once the programs are installed.
    pub sandbox_image: Option<String>,
    /// The size of each image archive that has been loaded, by its name.
    pub images: BTreeMap<String, u64>,
    pub control_plane: Option<ControlPlane>,
    pub kubelet: Option<Kubelet>,
}

/// All that the API server, the controller manager and the scheduler learn only when they start.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ControlPlane {
    pub version: Version,
    pub overrides: Overrides,
    /// The further names in the API server's certificate.
    pub sans: BTreeSet<Address>,
    pub etcd: EtcdAccess,
    /// When the certificates and kubeconfigs were last issued, in Unix seconds.
    pub certified_at: i64,
}

/// All that a kubelet learns only when it starts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kubelet {
    pub version: Version,
    pub overrides: Overrides,
    /// etcd's generation. A kubelet must not go on with what it has seen before a restore.
    pub generation: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct EtcdAccess {
    pub endpoints: Vec<Url>,
    /// The fingerprints of the CAs that the API server trusts.
    pub cas: BTreeSet<String>,
    pub generation: u64,
}

impl Marker {
    /// Only root may read the marker, because the overrides may hold a secret.
    pub fn file(&self) -> Result<File> {
        Ok(File::private(layout::MARKER, "root", format::write(self)?))
    }

    pub fn is_control_plane(&self) -> bool {
        self.roles.contains(&Role::ControlPlane)
    }

    /// Returns the programs that quorate puts on the node. Only a control plane has a kubeconfig for kubectl.
    pub fn programs(&self) -> impl Iterator<Item = &'static str> {
        let own = layout::KUBERNETES_PROGRAMS.into_iter().filter(|name| *name != "kubectl" || self.is_control_plane());
        own.chain(layout::RUNTIME_PROGRAMS.into_iter().filter(|_| self.owns_containerd))
    }

    /// Returns the versions of the kubelet and of the control plane.
    pub fn running_versions(&self) -> impl Iterator<Item = &Version> {
        let of_kubelet = self.kubelet.iter().map(|kubelet| &kubelet.version);
        of_kubelet.chain(self.control_plane.iter().map(|control_plane| &control_plane.version))
    }
}

impl EtcdAccess {
    pub fn knows_any(&self, endpoints: &[Url]) -> bool {
        endpoints.iter().any(|url| self.endpoints.contains(url))
    }

    pub fn current(etcd: &Observed) -> Self {
        Self {
            endpoints: etcd.endpoints(),
            cas: etcd.keys.trusted.client.iter().map(|ca| ca.0.clone()).collect(),
            generation: etcd.generation.as_ref().map_or(0, |generation| generation.number),
        }
    }
}
