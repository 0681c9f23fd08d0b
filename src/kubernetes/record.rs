//! `kubernetes/cluster.json` in the state folder: that quorate installs Kubernetes here, and with which choices.

use std::collections::BTreeMap;

use ipnet::IpNet;
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    error::{Error, ErrorId, Result},
    inventory::{Cluster, Datastore},
    state::{self, Folder},
    storage::format,
};

/// The state folder's folder for Kubernetes' record and keys.
pub const FOLDER: &str = "kubernetes";
const FILE: &str = "kubernetes/cluster.json";
/// `kubeadm reset` empties etcd's usual folder, so a new cluster with Kubernetes keeps its data here.
const DATA_DIR: &str = "/var/lib/quorate-etcd";

/// A change at one of these places of `kubernetes.config` would break a running cluster, or would have no effect on it.
const FIXED_OVERRIDES: [&str; 9] = [
    "ClusterConfiguration.clusterName",
    "ClusterConfiguration.networking.dnsDomain",
    "InitConfiguration.nodeRegistration.criSocket",
    "InitConfiguration.nodeRegistration.name",
    "InitConfiguration.nodeRegistration.taints",
    "JoinConfiguration.nodeRegistration.criSocket",
    "JoinConfiguration.nodeRegistration.name",
    "JoinConfiguration.nodeRegistration.taints",
    "KubeletConfiguration.cgroupDriver",
];

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// The version that a new node gets. An upgrade changes it last.
    pub version: Version,
    pub defaults: Defaults,
    pub settings: FixedSettings,
}

/// What `etcd.data_dir` and `calico.datastore` are while the inventory does not set them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Defaults {
    pub data_dir: String,
    pub datastore: Datastore,
}

/// The settings that cannot change once a node has joined.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FixedSettings {
    pub endpoint: Option<String>,
    pub pod_cidr: IpNet,
    pub service_cidr: IpNet,
    pub registry: Option<String>,
    /// What `kubernetes.config` has at each of `FIXED_OVERRIDES`.
    pub overrides: BTreeMap<String, Value>,
}

impl Record {
    pub fn load(folder: &Folder) -> Result<Option<Self>> {
        let unreadable = |why| {
            Error::refused(ErrorId::Format, format!("cannot use {}: {why}", folder.path(FILE).display()))
                .help("put the file back from a copy of the state folder, or use the newer quorate that wrote it")
        };
        folder.read(FILE)?.map(|text| format::read(&text).map_err(unreadable)).transpose()
    }

    pub(super) fn save(&self, folder: &Folder) -> Result<()> {
        folder.write(FILE, format::write(self)?.as_bytes()).map(drop)
    }
}

impl FixedSettings {
    pub fn wanted(cluster: &Cluster) -> Self {
        let kubernetes = cluster.kubernetes.clone();
        let fixed = |path: &str| {
            let (kind, rest) = path.split_once('.')?;
            Some((
                path.to_owned(),
                kubernetes.config.get(kind)?.pointer(&format!("/{}", rest.replace('.', "/")))?.clone(),
            ))
        };
        Self {
            overrides: FIXED_OVERRIDES.into_iter().filter_map(fixed).collect(),
            service_cidr: cluster.service_cidr(),
            endpoint: kubernetes.endpoint,
            pod_cidr: cluster.calico.pod_cidr,
            registry: kubernetes.registry,
        }
    }

    /// Returns the inventory's keys of the networks in which the two differ.
    pub fn different_networks(&self, other: &Self) -> impl Iterator<Item = &'static str> {
        keys_that_differ([
            (self.pod_cidr != other.pod_cidr, "calico.pod_cidr"),
            (self.service_cidr != other.service_cidr, "kubernetes.service_cidr"),
        ])
    }

    pub fn other_differences(&self, other: &Self) -> impl Iterator<Item = &'static str> {
        let overrides = FIXED_OVERRIDES.map(|path| (self.overrides.get(path) != other.overrides.get(path), path));
        keys_that_differ([
            (self.endpoint != other.endpoint, "kubernetes.endpoint"),
            (self.registry != other.registry, "kubernetes.registry"),
        ])
        .chain(keys_that_differ(overrides))
    }
}

fn keys_that_differ<const N: usize>(keys: [(bool, &'static str); N]) -> impl Iterator<Item = &'static str> {
    keys.into_iter().filter_map(|(differs, key)| differs.then_some(key))
}

/// Gives `cluster` the defaults that follow from Kubernetes being installed, now or earlier. What exists already, be it
/// etcd or the hand-off to Calico, keeps the defaults that it was made with.
pub fn apply_defaults(cluster: &mut Cluster, folder: &Folder, is_handed_off: bool) -> Result<()> {
    let defaults = match Record::load(folder)? {
        Some(record) => record.defaults,
        None if !cluster.kubernetes.install => return Ok(()),
        None => {
            let has_etcd = state::Record::load(folder)?.is_some_and(|record| record.cluster_id.is_some());
            Defaults {
                data_dir: if has_etcd { cluster.etcd.data_dir.clone() } else { DATA_DIR.into() },
                datastore: if is_handed_off { cluster.calico.datastore } else { Datastore::Kubernetes },
            }
        }
    };
    cluster.kubernetes.install = true;
    if !cluster.etcd.is_data_dir_set {
        cluster.etcd.data_dir = defaults.data_dir;
    }
    if !cluster.calico.is_datastore_set {
        cluster.calico.datastore = defaults.datastore;
    }
    Ok(())
}
