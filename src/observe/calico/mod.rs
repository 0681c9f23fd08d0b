//! How far the hand-off has come: on its hosts, in the state folder, in etcd and in Kubernetes.

mod node;
mod prepared;
mod problems;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::future::join_all;
pub use node::Node;
pub use prepared::Prepared;
pub use problems::calico_problems;

use super::{Observed, Observer};
use crate::{
    calico::{self, Client, Kubectl, Network, Rollout, source},
    error::{Error, Result},
    etcd::within,
    host::{self, HostName},
    inventory::{CalicoMode, Cluster},
    mutex::locked,
    pki::{CaId, Certificate, Leaf, TrustDomain},
    secret::Secret,
};

#[derive(Debug, Clone, Default)]
pub struct Handoff {
    /// The hosts that have or had Calico, or why they could not be read.
    pub nodes: BTreeMap<HostName, Result<Node, Error>>,
    pub prepared: Prepared,
    /// Why `calico.source` cannot be used; else the fingerprint of its manifest, if it is one.
    pub source: Option<Result<Option<String>, Error>>,
    /// The pools in etcd. `None` until a quorum has told.
    pub pools: Option<Vec<Network>>,
    /// Whether a kubeconfig is named, and exists.
    pub has_kubeconfig: bool,
    /// `None` without a kubeconfig, and until there is a quorum.
    pub kubernetes: Option<Result<Rollout, Error>>,
}

/// The three PEM files of one client, without the key.
#[derive(Debug, Clone, Default)]
pub struct Handed {
    pub leaf: Option<Leaf>,
    pub trusted: BTreeSet<CaId>,
}

impl Handed {
    /// `ours` are the state folder's CAs.
    fn new(ca: &str, cert: &str, key: Option<&str>, ours: &[Certificate]) -> Self {
        let (trusted, key) = (Certificate::parse_all(ca), key.map(Secret::new));
        let leaf = Certificate::parse(cert).map(|cert| Leaf::new(&cert, key.as_ref(), ours.iter().chain(&trusted)));
        Self { leaf, trusted: trusted.iter().map(CaId::from).collect() }
    }
}

impl Handoff {
    pub fn node(&self, host: &HostName) -> Option<&Node> {
        self.nodes.get(host)?.as_ref().ok()
    }

    /// Every certificate that was handed off, with its host and name. The one without a host is in the state folder,
    /// for Calico's Secret.
    pub fn leaves(&self) -> impl Iterator<Item = (Option<&HostName>, &'static str, &Leaf)> {
        let nodes = self.nodes.iter().filter_map(|(host, node)| Some((host, node.as_ref().ok()?)));
        let on_hosts = nodes.flat_map(|(host, node)| {
            let clients = node.parts().filter_map(|part| part.client());
            clients
                .filter_map(move |client| Some((Some(host), client.name(), node.handed.get(&client)?.leaf.as_ref()?)))
        });
        on_hosts.chain(self.prepared.handed.leaf.iter().map(|leaf| (None, Client::Calico.name(), leaf)))
    }
}

impl Observer<'_> {
    /// Has the next look read a host's part of the hand-off again. Waits look often, and need none of it.
    pub fn touched_node(&self, host: &HostName) {
        locked(&self.last).0.handoff.nodes.remove(host);
    }

    /// The same for what Kubernetes says.
    pub fn touched_kubernetes(&self) {
        locked(&self.last).0.handoff.kubernetes = None;
    }

    /// All that needs no quorum.
    pub(super) async fn read_handoff(&self, last: &Handoff) -> Result<Handoff> {
        let (folder, cluster) = (&self.keyring.folder, self.cluster);
        let sites = Prepared::sites(folder)?;
        let mut hosts: BTreeSet<&HostName> = cluster.calico_hosts().map(|host| &host.name).collect();
        hosts.extend(sites.hosts.keys());
        if hosts.is_empty() || !self.selection.handoff {
            return Ok(Handoff::default());
        }
        let ours = self.keyring.trusted(TrustDomain::Client)?;
        let reads = self.fleet.all().filter(|(name, _)| hosts.contains(name)).map(async |(name, host)| {
            let node = match (last.nodes.get(name), host) {
                (Some(known), _) => known.clone(),
                (None, Ok(host)) => Node::read(host, &ours).await,
                (None, Err(failure)) => Err(host::unreachable(name, failure)),
            };
            (name.clone(), node)
        });
        Ok(Handoff {
            nodes: join_all(reads).await.into_iter().collect(),
            prepared: Prepared::read(folder, sites, &ours)?,
            source: last.source.clone().or_else(|| read_source(cluster)),
            pools: last.pools.clone(),
            has_kubeconfig: cluster.calico.kubeconfig.as_ref().is_some_and(|path| path.is_file()),
            kubernetes: last.kubernetes.clone(),
        })
    }

    /// Adds what only a quorum can tell. Without one, an API server on this etcd would only keep us waiting.
    pub(super) async fn complete_handoff(&self, observed: &mut Observed) {
        if !self.selection.handoff {
            return;
        }
        let Some(member) = observed.members.iter().find(|member| member.serves()) else { return };
        let (calico, handoff) = (&self.cluster.calico, &mut observed.handoff);
        if self.cluster.calico_uses_etcd()
            && handoff.pools.is_none()
            && let Ok(api) = self.api(member)
        {
            let stored = within(Duration::from_secs(3), api.values(calico::POOLS)).await.ok();
            handoff.pools = stored.map(|pools| pools.iter().filter_map(|pool| Network::of_pool(pool)).collect());
        }
        let is_unread = calico.mode == CalicoMode::Kubernetes && handoff.has_kubeconfig && handoff.kubernetes.is_none();
        if let Some(kubeconfig) = calico.kubeconfig.as_ref().filter(|_| is_unread) {
            handoff.kubernetes = Some(async { Kubectl::open(kubeconfig).await?.rollout().await }.await);
        }
    }
}

fn read_source(cluster: &Cluster) -> Option<Result<Option<String>>> {
    let (calico, path) = (&cluster.calico, cluster.calico.source.as_ref()?);
    match calico.mode {
        CalicoMode::Kubernetes => {
            Some(source::manifest(path, &calico.version, calico.datastore).map(|text| Some(calico::fingerprint(&text))))
        }
        CalicoMode::Host => Some(source::programs(path).map(|_| None)),
        CalicoMode::Off => None,
    }
}
