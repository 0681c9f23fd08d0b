//! The nodes of a Kubernetes that quorate installs. The model has no pods, no network between them, and no Calico.

use std::collections::{BTreeMap, BTreeSet};

use semver::Version;

use super::{Certificate, HOSTS, World, host_at, ip, name};
use crate::{
    calico::HostLinks,
    clients::{ClientCertificate, ClientRole},
    error::{Error, ErrorId},
    handoff::{Handoff, HandoffHost},
    inventory::Cluster,
    kubernetes::{
        ControlPlane, Kubelet, Marker, Node, NodeObject, Observation, Overrides, Published, Record, UnitState, layout,
        release::Target,
    },
    pki::{CaId, TrustDomain},
};

pub const FIRST_VERSION: Version = Version::new(1, 33, 4);
pub const KUBERNETES_CA: &str = "kubernetes-ca";
/// A program whose config holds this word keeps exiting.
pub const FATAL_SETTING: &str = "fatal";

#[derive(Clone, Default)]
pub struct Kubernetes {
    pub record: Option<Record>,
    pub links: HostLinks,
    pub nodes: [NodeHost; HOSTS],
    /// The Node of each host that has one.
    pub objects: BTreeMap<usize, Registration>,
    pub published: Option<Published>,
}

#[derive(Clone, Default)]
pub struct NodeHost {
    pub handoff: HandoffHost,
    pub etcd_certificate: Option<Certificate>,
    pub etcd_cas: BTreeSet<CaId>,
    pub marker: Option<Marker>,
    pub has_joined: bool,
    pub is_proven: bool,
    pub proxy_targets: Option<String>,
    pub control_plane: Program<ControlPlane>,
    pub kubelet: Program<Kubelet>,
}

/// What a program runs with, and what a change that is under way can go back to.
#[derive(Clone)]
pub struct Program<T> {
    pub running: Option<T>,
    pub previous: Option<Option<T>>,
}

#[derive(Clone, Default)]
pub struct Registration {
    pub is_cordoned: bool,
    pub is_drained: bool,
}

impl<T> Default for Program<T> {
    fn default() -> Self {
        Self { running: None, previous: None }
    }
}

fn is_fatal(overrides: &Overrides) -> bool {
    overrides.values().any(|document| document.to_string().contains(FATAL_SETTING))
}

impl World {
    /// An API server keeps the endpoints and CAs that it was started with, and reads its own certificate each time.
    pub fn api_serves(&self, host: usize) -> bool {
        let node = &self.kubernetes.nodes[host];
        let Some((running, own)) = node.control_plane.running.as_ref().zip(node.etcd_certificate.as_ref()) else {
            return false;
        };
        let can_use = |member: usize| {
            let (process, shown) =
                (self.hosts[member].process(), &self.hosts[member].files.certificates.client.current);
            self.follows(member)
                && shown.as_ref().is_some_and(|shown| running.etcd.cas.contains(&shown.issuer.0))
                && process.is_some_and(|process| process.trusted.get(TrustDomain::Client).contains(&own.issuer))
        };
        !self.hosts[host].powered_off
            && !is_fatal(&running.overrides)
            && running.etcd.endpoints.iter().map(host_at).any(can_use)
    }

    pub fn serving_api_servers(&self) -> BTreeSet<usize> {
        (0..HOSTS).filter(|host| self.api_serves(*host)).collect()
    }

    pub fn kubelet_works(&self, host: usize) -> bool {
        let running = self.kubernetes.nodes[host].kubelet.running.as_ref();
        !self.hosts[host].powered_off && running.is_some_and(|kubelet| !is_fatal(&kubelet.overrides))
    }

    /// Observes the hand-off on the `connected` hosts.
    pub fn observe_handoff(&self, inventory: &Cluster, connected: &BTreeSet<usize>) -> Handoff {
        let mut handoff = Handoff::default();
        if !inventory.kubernetes.install {
            return handoff;
        }
        let is_node = |host: &usize| {
            inventory.node_hosts().any(|it| it.name == name(*host))
                || self.kubernetes.links.hosts.contains_key(&name(*host))
        };
        handoff.calico.links = self.kubernetes.links.clone();
        handoff.kubernetes = self.observe_cluster(inventory, connected);
        for host in connected.iter().copied().filter(is_node) {
            let reach =
                if self.hosts[host].powered_off { Err(Error::failed(ErrorId::Ssh, "no answer")) } else { Ok(()) };
            handoff.hosts.insert(name(host), reach.clone().map(|()| self.kubernetes.nodes[host].observe_handoff()));
            handoff.kubernetes.nodes.insert(name(host), reach.map(|()| self.kubernetes.nodes[host].observe()));
        }
        handoff
    }

    fn observe_cluster(&self, inventory: &Cluster, connected: &BTreeSet<usize>) -> Observation {
        let Kubernetes { record, objects, published, .. } = &self.kubernetes;
        let serving = &self.serving_api_servers() & connected;
        let object = |(&host, registration): (&usize, &Registration)| {
            let object = NodeObject {
                why_not_ready: (!self.kubelet_works(host)).then(String::new),
                ip: Some(ip(host)),
                is_cordoned_by_quorate: registration.is_cordoned,
                ..NodeObject::default()
            };
            (name(host).node_name(), object)
        };
        Observation {
            record: record.clone(),
            ca: record.as_ref().map(|_| CaId(KUBERNETES_CA.into())),
            version: Some(Ok(record.as_ref().map_or(FIRST_VERSION, |record| record.version.clone()))),
            upgrade_target: inventory.kubernetes.version.clone().map(|version| Target { version, runtime: None }),
            is_set_up: Some(published.is_some()),
            objects: (!serving.is_empty()).then(|| objects.iter().map(object).collect()),
            published: published.clone().filter(|_| !serving.is_empty()),
            ready_api_servers: serving.into_iter().map(name).collect(),
            ..Observation::default()
        }
    }
}

impl NodeHost {
    fn observe_handoff(&self) -> HandoffHost {
        let leaf = self.etcd_certificate.as_ref().map(Certificate::to_leaf);
        let certificate = ClientCertificate { leaf, trusted: self.etcd_cas.clone() };
        HandoffHost { certificates: [(ClientRole::ApiServer, certificate)].into(), ..self.handoff.clone() }
    }

    fn observe(&self) -> Node {
        let on_record = self.marker.as_ref().and_then(|marker| marker.control_plane.as_ref());
        let units =
            [layout::KUBELET, layout::CONTAINERD, layout::PROXY_SOCKET].into_iter().filter(|_| self.marker.is_some());
        Node {
            marker: self.marker.clone(),
            has_joined: self.has_joined,
            is_proven: self.is_proven,
            has_cni_config: true,
            proxy_targets: self.proxy_targets.clone(),
            units: units.map(|unit| (unit.into(), UnitState { is_stopped: false, is_enabled: true })).collect(),
            is_control_plane_unsettled: self.control_plane.previous.is_some()
                || self.control_plane.running.as_ref() != on_record,
            is_kubelet_unsettled: self.kubelet.previous.is_some(),
            ..Node::default()
        }
    }
}
