//! What the hosts, the state folder and the API servers show of Kubernetes.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::future::join_all;
use semver::Version;

use super::{
    Api, Keys, Kubectl, Node, Record, layout, object,
    release::{self, ImageArchive},
};
use crate::{
    error::Result,
    etcd::{Url, within},
    host::{self, Arch, Files, HostName},
    observe::Observer,
    pki::CaId,
    preflight::KubernetesSource,
};

/// Every Kubernetes stores this key in its etcd within a moment of its first start.
const FIRST_KEY: &str = "/registry/namespaces/kube-system";
/// The first control plane stores this key when it has set up all that a node needs to join.
const SETUP_KEY: &str = "/registry/configmaps/kube-public/cluster-info";

#[derive(Debug, Clone, Default)]
pub struct Observation {
    /// The text of each config in the state folder for an operator who runs kubeadm, by its path.
    pub kubeadm_configs: BTreeMap<String, String>,
    /// The rest is read only where quorate installs Kubernetes.
    pub record: Option<Record>,
    pub ca: Option<CaId>,
    /// The version that the cluster has or is to get, or why the source does not tell.
    pub version: Option<Result<Version>>,
    pub image_archives: BTreeMap<Arch, Vec<ImageArchive>>,
    pub nodes: BTreeMap<HostName, Result<Node>>,
    /// True if etcd holds the data of a Kubernetes.
    pub is_in_etcd: bool,
    /// Whether a first control plane has set up what the whole cluster shares. This is `None` if etcd did not say.
    pub is_set_up: Option<bool>,
    /// The control planes whose API servers are ready.
    pub ready_api_servers: BTreeSet<HostName>,
    /// What is wrong with the API server of each other control plane that has joined.
    pub unready_api_servers: BTreeMap<HostName, String>,
    /// The names of the Nodes that are Ready.
    pub ready_nodes: BTreeSet<String>,
    /// What each other Node says of itself. This is `None` if no API server has listed the Nodes.
    pub unready_nodes: Option<BTreeMap<String, String>>,
}

impl Observation {
    /// Reads the state folder and, where quorate installs Kubernetes, those of `hosts` that the run has connected to.
    pub async fn read(observer: &Observer<'_>, hosts: &BTreeSet<HostName>) -> Result<Self> {
        let (wanted, folder) = (&observer.cluster.kubernetes, &observer.keyring.folder);
        let mut kubeadm_configs = BTreeMap::new();
        for path in hosts.iter().map(layout::join_config).chain([layout::KUBEADM_CONFIG_COPY.into()]) {
            kubeadm_configs.extend(folder.read(&path)?.map(|text| (path, text)));
        }
        if !wanted.install {
            return Ok(Self { kubeadm_configs, ..Self::default() });
        }
        let reads =
            observer.fleet.all().filter(|(name, _)| hosts.contains(name)).map(async |(name, host)| match host {
                Ok(host) => (name.clone(), observer.in_time(name, Node::read(host)).await),
                Err(failure) => (name.clone(), Err(host::unreachable(name, failure))),
            });
        let (nodes, is_in_etcd, is_set_up) =
            futures::join!(join_all(reads), etcd_has(observer, FIRST_KEY), etcd_has(observer, SETUP_KEY));
        let mut kubernetes = Self {
            kubeadm_configs,
            record: Record::load(folder)?,
            ca: Keys(folder).ca_id()?,
            image_archives: [Arch::Amd64, Arch::Arm64]
                .map(|arch| (arch, release::image_archives(&wanted.source, arch)))
                .into(),
            nodes: nodes.into_iter().collect(),
            is_in_etcd: is_in_etcd == Some(true),
            is_set_up,
            ..Self::default()
        };
        let running =
            kubernetes.record.as_ref().filter(|_| kubernetes.has_begun()).map(|record| record.version.clone());
        kubernetes.version = Some(running.map_or_else(|| release::version(wanted), Ok));
        // Without a quorum, an API server on this etcd would only keep us waiting.
        if observer.peek(|last| last.has_quorum()) {
            kubernetes.ask_api_servers(observer).await;
        }
        Ok(kubernetes)
    }

    pub fn node(&self, host: &HostName) -> Option<&Node> {
        self.nodes.get(host)?.as_ref().ok()
    }

    pub(super) fn node_mut(&mut self, host: &HostName) -> Option<&mut Node> {
        self.nodes.get_mut(host)?.as_mut().ok()
    }

    /// Returns the hosts on which quorate has installed Kubernetes, or has begun to.
    pub fn installed(&self) -> impl Iterator<Item = (&HostName, &Node)> {
        self.nodes
            .iter()
            .filter_map(|(host, node)| Some((host, node.as_ref().ok().filter(|node| node.marker.is_some())?)))
    }

    pub fn is_installed_on(&self, host: &HostName) -> bool {
        self.node(host).is_some_and(|node| node.marker.is_some())
    }

    /// Returns true once kubeadm has set up a node. From then on the version and some settings are fixed.
    pub fn has_begun(&self) -> bool {
        self.is_set_up == Some(true) || self.installed().any(|(_, node)| node.has_joined)
    }

    /// Returns true if what the whole cluster shares is yet to be set up, and no host in sight has that job.
    pub(super) fn lacks_first_control_plane(&self) -> bool {
        let is_taken = self.installed().any(|(_, node)| node.marker.as_ref().is_some_and(|marker| marker.is_first));
        !is_taken && !self.is_set_up.unwrap_or_else(|| self.has_begun())
    }

    /// Returns the kubectl of a control plane whose API server is ready.
    pub fn kubectl<'a>(&self, observer: &'a Observer<'_>) -> Option<Kubectl<'a>> {
        self.ready_api_servers.iter().find_map(|host| observer.fleet.host(host).ok()).map(Kubectl::OnHost)
    }

    /// Returns what preflight needs to know of the source, if quorate installs Kubernetes. The source is asked only if
    /// a host needs its programs.
    pub fn source_for_preflight(&self, observer: &Observer<'_>) -> Option<KubernetesSource> {
        let needs_programs = |host: &&HostName| self.node(host).is_some_and(|node| node.marker.is_none());
        let arch = |host: &HostName| observer.peek(|last| last.machine(host)?.facts.arch());
        let arches: BTreeSet<Arch> = self.nodes.keys().filter(needs_programs).filter_map(arch).collect();
        let version = self.version.clone()?.and_then(|version| {
            let source = &observer.cluster.kubernetes.source;
            arches.iter().try_for_each(|arch| release::require_available(source, &version, *arch)).map(|()| version)
        });
        let images = |archives: &Vec<ImageArchive>| archives.iter().flat_map(ImageArchive::images).collect();
        let images = self.image_archives.iter().map(|(arch, archives)| (*arch, images(archives)));
        Some(KubernetesSource { version, images: images.collect() })
    }

    async fn ask_api_servers(&mut self, observer: &Observer<'_>) {
        let asks = self.installed().map(async |(host, node)| {
            let api = Api::on(observer, host, node.as_control_plane()?.ip).ok()?;
            Some((host.clone(), api.require_ready().await.map(|()| api)))
        });
        let mut one_that_is_ready = None;
        for (host, answer) in join_all(asks).await.into_iter().flatten() {
            match answer {
                Ok(api) => {
                    self.ready_api_servers.insert(host);
                    one_that_is_ready = Some(api);
                }
                Err(error) => drop(self.unready_api_servers.insert(host, error.message)),
            }
        }
        if let Some(api) = one_that_is_ready
            && let Ok(nodes) = api.list("/api/v1/nodes").await
        {
            self.ready_nodes = object::ready_names(&nodes);
            self.unready_nodes = Some(object::unready_nodes(&nodes));
        }
    }
}

/// Returns `None` if etcd does not say.
async fn etcd_has(observer: &Observer<'_>, key: &str) -> Option<bool> {
    let api = observer.peek(|last| observer.api(last.data_source()?).ok())?;
    within(Duration::from_secs(3), api.values(key)).await.ok().map(|values| !values.is_empty())
}

/// The API server that kubeadm has set up on a host.
#[derive(Debug, Clone)]
pub struct ApiServer {
    pub etcd_endpoints: BTreeSet<Url>,
}

impl ApiServer {
    /// Finds the API server's manifest among a host's `files`.
    pub fn parse(files: &Files) -> Option<Self> {
        let pod = &files.get(layout::API_SERVER_POD)?.content;
        let (_, servers) = pod.lines().find_map(|line| line.split_once("--etcd-servers="))?;
        Some(Self {
            etcd_endpoints: servers.trim().trim_end_matches(['"', '\'']).split(',').map(Url::verbatim).collect(),
        })
    }
}
