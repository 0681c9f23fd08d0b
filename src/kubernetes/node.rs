//! What one host shows of a Kubernetes node.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use semver::Version;

use super::{Component, ControlPlane, Marker, layout, release::Runtime};
use crate::{
    error::{Error, ErrorId, Result},
    host::{BinDir, Files, Host},
    pki::Certificate,
    ssh::Script,
    storage::format,
};

/// The name under which `Node::certificates` has the kubelet's. All others are the control plane's.
pub const KUBELET_CERTIFICATE: &str = "kubelet";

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
    /// The versions of the runtime that quorate has installed.
    pub runtime: Option<Runtime>,
    /// Each certificate that a joined node needs, by kubeadm's name for it. One that cannot be read is `None`.
    pub certificates: BTreeMap<String, Option<Certificate>>,
    /// True if a change of the control plane was interrupted, or its manifests are not those of the marker.
    pub is_control_plane_unsettled: bool,
    /// True if a change of the kubelet was interrupted.
    pub is_kubelet_unsettled: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct UnitState {
    pub is_stopped: bool,
    pub is_enabled: bool,
}

impl Node {
    pub async fn read(host: &Host, bin_dir: &BinDir) -> Result<Self> {
        let traces = [layout::KUBELET_KUBECONFIG, layout::API_SERVER_POD];
        let own = [layout::MARKER, layout::JOINED, layout::PROVEN, layout::PROXY_TARGETS, layout::KUBELET_KUBECONFIG];
        let own = own.into_iter().chain([layout::PREVIOUS_CONTROL_PLANE, layout::PREVIOUS_KUBELET]);
        let files = host.files(own.map(str::to_owned).chain(Component::ALL.map(Component::manifest)));
        let programs = layout::KUBERNETES_PROGRAMS.into_iter().chain(layout::RUNTIME_PROGRAMS);
        let script = Script::new("look at the node", include_str!("node.sh"));
        let script = script
            .arg([layout::KUBELET, layout::CONTAINERD, layout::PROXY_SOCKET].join(" "))
            .arg(bin_dir)
            .args(programs);
        let (files, output) = futures::try_join!(files, host.run(script))?;
        let mut marker = read_marker(host, &files)?;
        let is_control_plane_unsettled = files.contains_key(layout::PREVIOUS_CONTROL_PLANE)
            || marker.as_mut().and_then(|it| it.control_plane.as_mut()).is_some_and(|it| !has_manifests_of(it, &files));
        let values = |key: &'static str| output.lines().filter_map(move |line| line.strip_prefix(key));
        let units: BTreeMap<String, UnitState> = output.split("\n\n").filter_map(parse_unit).collect();
        let trace = traces.into_iter().find(|path| files.contains_key(*path));
        let runtime = values("containerd-version ").zip(values("runc-version ")).next();
        Ok(Self {
            has_joined: files.contains_key(layout::JOINED),
            is_proven: files.contains_key(layout::PROVEN),
            has_cni_config: values("cni-config ").next().is_some(),
            proxy_targets: files.get(layout::PROXY_TARGETS).map(|file| file.content.clone()),
            missing_programs: values("missing ").map(str::to_owned).collect(),
            cni_plugins: values("cni-plugin ").map(str::to_owned).collect(),
            trace_of_kubernetes: trace
                .or(units.contains_key(layout::KUBELET).then_some(layout::KUBELET))
                .map(str::to_owned),
            runtime: runtime
                .filter(|_| marker.as_ref().is_some_and(|marker| marker.owns_containerd))
                .and_then(|(containerd, runc)| Runtime::parse(containerd, runc)),
            certificates: values("certificate ").filter_map(parse_certificate).collect(),
            is_control_plane_unsettled,
            is_kubelet_unsettled: files.contains_key(layout::PREVIOUS_KUBELET),
            units,
            marker,
        })
    }

    /// Returns the marker of a node on which kubeadm has run to its end.
    pub fn joined(&self) -> Option<&Marker> {
        self.marker.as_ref().filter(|_| self.has_joined)
    }

    pub fn control_plane(&self) -> Option<&ControlPlane> {
        self.joined()?.control_plane.as_ref()
    }

    pub fn is_stopped(&self, unit: &str) -> bool {
        self.units.get(unit).is_none_or(|state| state.is_stopped)
    }

    /// Returns the names of the certificates that are missing, or that expire before `time`.
    pub fn certificates_ending_before(&self, time: i64) -> impl Iterator<Item = &str> {
        let ending = self.certificates.iter().filter(move |(_, it)| it.as_ref().is_none_or(|it| it.not_after < time));
        ending.map(|(name, _)| name.as_str())
    }
}

/// Finds the marker among a host's `files`.
pub fn read_marker(host: &Host, files: &Files) -> Result<Option<Marker>> {
    files
        .get(layout::MARKER)
        .map(|file| format::read(&file.content))
        .transpose()
        .map_err(|why| Error::failed(ErrorId::Existing, format!("cannot use {}: {why}", layout::MARKER)).on(&host.name))
}

/// A control plane that somebody has upgraded with kubeadm takes on that version, so that it is never taken back.
fn has_manifests_of(control_plane: &mut ControlPlane, files: &Files) -> bool {
    let manifest = |component: Component| files.get(&component.manifest()).map_or("", |file| &file.content);
    let tag = manifest(Component::ApiServer).lines().find_map(|line| line.split_once("/kube-apiserver:v"));
    if let Some(version) = tag.and_then(|(_, tag)| tag.trim().parse::<Version>().ok()) {
        control_plane.version = version.max(control_plane.version.clone());
    }
    Component::ALL.into_iter().all(|component| manifest(component).contains(&control_plane.digest(component)))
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

fn parse_certificate(line: &str) -> Option<(String, Option<Certificate>)> {
    let (name, encoded) = line.split_once(' ')?;
    let pem = BASE64_STANDARD.decode(encoded).unwrap_or_default();
    Some((name.into(), Certificate::parse(&String::from_utf8_lossy(&pem))))
}
