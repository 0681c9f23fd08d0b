//! What the hosts, the state folder and the API servers show of Kubernetes.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::future::join_all;
use semver::Version;

use super::{
    Api, Keys, Kubectl, Node, NodeObject, Published, Record,
    api::{KUBEADM_CONFIG_MAP, NODES},
    evidence, layout,
    object::{self, Fate},
    release::{self, ImageArchive, Target},
    with_api_port,
};
use crate::{
    error::Result,
    etcd::within,
    host::{self, Arch, HostName},
    inventory::{Cluster, Downloads},
    observe::Observer,
    pki::CaId,
    preflight::KubernetesSource,
};

/// Every Kubernetes stores this key in its etcd within a moment of its first start.
const FIRST_KEY: &str = "/registry/namespaces/kube-system";
/// The first control plane stores this key when it has set up all that a node needs to join.
const SETUP_KEY: &str = "/registry/configmaps/kube-public/cluster-info";
/// Many nodes mostly fail for the same reason, so only this many hosts are asked for it.
const MAX_HOSTS_ASKED: usize = 10;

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
    /// The Nodes by their names. This is `None` if no API server has listed them.
    pub objects: Option<BTreeMap<String, NodeObject>>,
    pub published: Option<Published>,
    /// Each of the last three is read only on request.
    pub upgrade_target: Option<Target>,
    /// The pods without a controller, by their host.
    pub unmanaged_pods: BTreeMap<HostName, Vec<String>>,
    /// What each host whose node does not work has to say about that. Each line comes with its source.
    pub evidence: BTreeMap<HostName, Vec<(String, String)>>,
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
                Ok(host) => (name.clone(), observer.in_time(name, Node::read(host, &observer.bin_dir(name))).await),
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

    pub fn object(&self, host: &HostName) -> Option<&NodeObject> {
        self.objects.as_ref()?.get(&host.node_name())
    }

    pub fn is_ready(&self, host: &HostName) -> bool {
        self.object(host).is_some_and(NodeObject::is_ready)
    }

    /// Returns the Nodes for which the inventory has no host with a node's role.
    pub fn unlisted_nodes(&self, cluster: &Cluster) -> impl Iterator<Item = (&String, &NodeObject)> {
        let listed = cluster.node_names();
        self.objects.iter().flatten().filter(move |(name, _)| !listed.contains(*name))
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

    /// Returns the name of the Node on the host that was reached as `host`, if that is another Node.
    pub fn other_name_of(&self, host: &HostName) -> Option<&String> {
        self.node(host)?.joined().map(|marker| &marker.name).filter(|name| **name != host.node_name())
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
        let (source, mut downloads_of_hosts) = (&observer.cluster.kubernetes.source, BTreeMap::new());
        let version = self.version.clone()?.and_then(|version| {
            for arch in arches {
                let downloads = release::downloads(source, &version, arch)?;
                if observer.cluster.downloads == Downloads::Controller || downloads.is_empty() {
                    release::require_available(source, &version, arch)?;
                } else {
                    downloads_of_hosts.insert(arch, downloads);
                }
            }
            Ok(version)
        });
        let images = |archives: &Vec<ImageArchive>| archives.iter().flat_map(ImageArchive::images).collect();
        let images = self.image_archives.iter().map(|(arch, archives)| (*arch, images(archives)));
        Some(KubernetesSource { version, images: images.collect(), downloads_of_hosts })
    }

    /// Finds out which versions `upgrade` is to install.
    pub fn read_upgrade_target(&mut self, cluster: &Cluster) -> Result<()> {
        if self.has_begun() {
            self.upgrade_target = release::upgrade_target(&cluster.kubernetes)?;
            self.version =
                self.upgrade_target.as_ref().map(|target| Ok(target.version.clone())).or(self.version.take());
        }
        Ok(())
    }

    pub async fn read_unmanaged_pods(&mut self, observer: &Observer<'_>, hosts: &[HostName]) -> Result<()> {
        let Some(api) = self.ready_api_servers.iter().find_map(|host| self.api(observer, host)) else { return Ok(()) };
        for host in hosts {
            let pods = api.pods_on(host).await?;
            let unmanaged = pods.iter().filter(|pod| object::fate(pod) == Fate::IsLost && !object::is_terminating(pod));
            self.unmanaged_pods.insert(host.clone(), unmanaged.map(object::full_name).collect());
        }
        Ok(())
    }

    /// Asks the hosts whose node or API server is known not to be ready for the cause.
    pub async fn gather_evidence(&mut self, observer: &Observer<'_>) {
        let is_suspect = |host: &HostName| {
            self.unready_api_servers.contains_key(host) || self.objects.is_some() && !self.is_ready(host)
        };
        let ask = async |(name, node): (&HostName, &Node)| {
            let targets =
                node.proxy_targets.iter().flat_map(|text| text.lines()).filter(|_| node.control_plane().is_none());
            let own = self.record.iter().filter_map(|record| record.settings.endpoint.as_deref());
            let endpoints: Vec<String> = own.chain(targets).map(with_api_port).collect();
            let lines = async { Ok(evidence::gather(observer.fleet.host(name)?, &endpoints).await) };
            (name.clone(), observer.in_time(name, lines).await.unwrap_or_default())
        };
        let asks = self.installed().filter(|(host, _)| is_suspect(host)).take(MAX_HOSTS_ASKED).map(ask);
        self.evidence = join_all(asks).await.into_iter().collect();
    }

    fn api(&self, observer: &Observer<'_>, host: &HostName) -> Option<Api> {
        let marker = self.node(host)?.joined().filter(|marker| marker.is_control_plane())?;
        Api::on(observer, host, marker.ip).ok()
    }

    async fn ask_api_servers(&mut self, observer: &Observer<'_>) {
        let asks = self.installed().map(async |(host, _)| {
            let api = self.api(observer, host)?;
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
        if let Some(api) = one_that_is_ready {
            let (nodes, config_map) = futures::join!(api.list(NODES), api.get(KUBEADM_CONFIG_MAP));
            self.objects = nodes.ok().map(|nodes| NodeObject::parse_all(&nodes));
            self.published = config_map.ok().flatten().map(|config_map| Published::parse(&config_map));
        }
    }
}

/// Returns `None` if etcd does not say.
async fn etcd_has(observer: &Observer<'_>, key: &str) -> Option<bool> {
    let api = observer.peek(|last| observer.api(last.data_source()?).ok())?;
    within(Duration::from_secs(3), api.values(key)).await.ok().map(|values| !values.is_empty())
}
