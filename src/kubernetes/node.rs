//! What one host shows of a Kubernetes node.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use semver::Version;
use serde::{Deserialize, Serialize};

use super::layout;
use crate::{
    error::{Error, ErrorId, Result},
    etcd::Url,
    host::{File, Host},
    inventory::Role,
    observe::Observed,
    ssh::Script,
    storage::format,
};

/// The file that shows that quorate installs, or has installed, Kubernetes on a host.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    /// The fingerprint of the Kubernetes CA.
    pub ca: String,
    pub version: Version,
    pub roles: BTreeSet<Role>,
    pub ip: IpAddr,
    /// True for the one control plane whose kubeadm sets up what the whole cluster shares.
    pub is_first: bool,
    /// False if the host had a containerd before, which quorate uses and never changes.
    pub owns_containerd: bool,
    /// The image of every pod's sandbox. It is known once the programs are installed.
    pub sandbox_image: Option<String>,
    /// The size of each image archive that has been loaded, by its name.
    pub images: BTreeMap<String, u64>,
    /// What the API server was last started with.
    pub etcd: Option<EtcdAccess>,
}

/// All that an API server learns of etcd only when it starts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct EtcdAccess {
    pub endpoints: Vec<Url>,
    /// The fingerprints of the CAs that the API server trusts.
    pub cas: BTreeSet<String>,
    pub generation: u64,
}

#[derive(Debug, Clone, Default)]
pub struct Node {
    pub marker: Option<Marker>,
    pub has_joined: bool,
    pub is_proven: bool,
    pub has_cni_config: bool,
    pub proxy_targets: Option<String>,
    /// The units among the kubelet, containerd and the proxy's socket that exist.
    pub units: BTreeMap<String, UnitState>,
    pub missing_programs: BTreeSet<String>,
    /// The names of the CNI plugins that the host has.
    pub cni_plugins: BTreeSet<String>,
    /// A file that shows a kubelet or a control plane, whoever installed it.
    pub trace_of_kubernetes: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct UnitState {
    pub is_stopped: bool,
    pub is_enabled: bool,
}

impl Marker {
    pub fn file(&self) -> Result<File> {
        Ok(File::public(layout::MARKER, format::write(self)?))
    }

    pub fn is_control_plane(&self) -> bool {
        self.roles.contains(&Role::ControlPlane)
    }

    /// Returns the programs that quorate puts on the node. Only a control plane has a kubeconfig for kubectl.
    pub fn programs(&self) -> impl Iterator<Item = &'static str> {
        let own = layout::KUBERNETES_PROGRAMS.into_iter().filter(|name| *name != "kubectl" || self.is_control_plane());
        own.chain(layout::RUNTIME_PROGRAMS.into_iter().filter(|_| self.owns_containerd))
    }
}

impl EtcdAccess {
    pub fn current(etcd: &Observed) -> Self {
        Self {
            endpoints: etcd.endpoints(),
            cas: etcd.keys.trusted.client.iter().map(|ca| ca.0.clone()).collect(),
            generation: etcd.generation.as_ref().map_or(0, |generation| generation.number),
        }
    }
}

impl Node {
    pub async fn read(host: &Host) -> Result<Self> {
        let traces = [layout::KUBELET_KUBECONFIG, layout::API_SERVER_POD];
        let files =
            host.files([layout::MARKER, layout::JOINED, layout::PROVEN, layout::PROXY_TARGETS].iter().chain(&traces));
        let programs = layout::KUBERNETES_PROGRAMS.into_iter().chain(layout::RUNTIME_PROGRAMS).map(layout::program);
        let script = Script::new("look at the node", include_str!("node.sh"));
        let script = script.arg([layout::KUBELET, layout::CONTAINERD, layout::PROXY_SOCKET].join(" ")).args(programs);
        let (files, output) = futures::try_join!(files, host.run(script))?;
        let marker = files.get(layout::MARKER).map(|file| format::read(&file.content)).transpose().map_err(|why| {
            Error::failed(ErrorId::Existing, format!("cannot use {}: {why}", layout::MARKER)).on(&host.name)
        })?;
        let values =
            |key: &'static str| output.lines().filter_map(move |line| line.strip_prefix(key)).map(str::to_owned);
        let units: BTreeMap<String, UnitState> = output.split("\n\n").filter_map(parse_unit).collect();
        let trace = traces.into_iter().find(|path| files.contains_key(*path));
        Ok(Self {
            marker,
            has_joined: files.contains_key(layout::JOINED),
            is_proven: files.contains_key(layout::PROVEN),
            has_cni_config: values("cni-config ").next().is_some(),
            proxy_targets: files.get(layout::PROXY_TARGETS).map(|file| file.content.clone()),
            missing_programs: values("missing ").collect(),
            cni_plugins: values("cni-plugin ").collect(),
            trace_of_kubernetes: trace
                .or(units.contains_key(layout::KUBELET).then_some(layout::KUBELET))
                .map(str::to_owned),
            units,
        })
    }

    /// Returns the marker of a control plane on which kubeadm has run to its end.
    pub fn as_control_plane(&self) -> Option<&Marker> {
        self.marker.as_ref().filter(|marker| self.has_joined && marker.is_control_plane())
    }
}

/// Reads one paragraph of `systemctl show`, if it is about a unit that exists.
fn parse_unit(paragraph: &str) -> Option<(String, UnitState)> {
    let get = |key: &str| paragraph.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
    let state = UnitState {
        is_stopped: matches!(get("ActiveState")?, "inactive" | "failed"),
        is_enabled: get("UnitFileState") == Some("enabled"),
    };
    (get("LoadState")? != "not-found").then_some((get("Id")?.into(), state))
}
