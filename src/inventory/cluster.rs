//! The validated content of an inventory, which describes the cluster that the user wants.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    path::PathBuf,
    time::Duration,
};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::{
    artifact::Source,
    etcd::{Inherited, Version},
    host::{Address, BinDir, HostName},
    pki::Certificate,
    ssh::{Login, Target},
};

#[derive(Clone, Default)]
pub struct Cluster {
    /// The cluster's name, which is safe to use as a folder name.
    pub name: String,
    /// The folder that the inventory is in.
    pub folder: PathBuf,
    /// The hosts, in the inventory's order. Every host has a role, and at least one host has the role etcd.
    pub hosts: Vec<Host>,
    /// The SSH settings that all hosts share. They are also used for a member that the inventory no longer lists.
    pub login: Login,
    /// The folder for programs on a host that has none of them yet.
    pub bin_dir: Option<BinDir>,
    pub downloads: Downloads,
    pub etcd: Etcd,
    pub pki: Pki,
    pub calico: Calico,
    pub kubernetes: Kubernetes,
    pub preflight: Preflight,
    pub warnings: Vec<String>,
}

impl Cluster {
    /// Returns a cluster of one host, with every setting at its default.
    pub fn of_one_host(name: HostName, roles: BTreeSet<Role>) -> Self {
        let host =
            Host { name, roles, address: None, ip: None, advertise: None, member_name: None, login: Login::default() };
        Self { hosts: vec![host], ..Self::default() }
    }

    pub fn host(&self, name: &HostName) -> Option<&Host> {
        self.hosts.iter().find(|host| host.name == *name)
    }

    pub fn hosts_with(&self, role: Role) -> impl Iterator<Item = &Host> {
        self.hosts.iter().filter(move |host| host.has(role))
    }

    /// Returns the host, if the inventory lists it with the role etcd.
    pub fn etcd_host(&self, name: &HostName) -> Option<&Host> {
        self.host(name).filter(|host| host.has(Role::Etcd))
    }

    pub fn etcd_host_names(&self) -> Vec<HostName> {
        self.hosts_with(Role::Etcd).map(|host| host.name.clone()).collect()
    }

    /// Returns the control-plane hosts on which kubeadm is to run an API server against this etcd.
    pub fn api_server_hosts(&self) -> impl Iterator<Item = &Host> {
        self.hosts_with(Role::ControlPlane)
            .filter(|_| self.kubernetes.install || self.calico.mode == CalicoMode::Kubernetes)
    }

    /// Returns the addresses of Services. The default for IPv4 is kubeadm's.
    pub fn service_cidr(&self) -> IpNet {
        self.kubernetes.service_cidr.unwrap_or(match self.calico.pod_cidr {
            IpNet::V4(_) => IpNet::new_assert(Ipv4Addr::new(10, 96, 0, 0).into(), 12),
            IpNet::V6(_) => IpNet::new_assert(Ipv6Addr::new(0xfd00, 0x10, 0x96, 0, 0, 0, 0, 0).into(), 112),
        })
    }

    /// Returns the control-plane and worker hosts, or no hosts if quorate sets up neither Calico nor Kubernetes.
    pub fn node_hosts(&self) -> impl Iterator<Item = &Host> {
        let on = self.calico.mode != CalicoMode::Off || self.kubernetes.install;
        self.hosts.iter().filter(move |host| on && (host.has(Role::ControlPlane) || host.has(Role::Worker)))
    }

    /// Returns the node hosts, and the control planes of an adopted cluster, whose API servers no change may cut off.
    pub fn client_hosts(&self) -> impl Iterator<Item = &Host> {
        let is_left_alone = self.is_adopted() && self.node_hosts().next().is_none();
        self.node_hosts().chain(self.hosts_with(Role::ControlPlane).filter(move |_| is_left_alone))
    }

    pub fn is_adopted(&self) -> bool {
        self.etcd.inherited.is_some()
    }

    /// Returns the names that Kubernetes has for the Nodes of the node hosts.
    pub fn node_names(&self) -> BTreeSet<String> {
        self.node_hosts().map(|host| host.name.node_name()).collect()
    }

    /// Returns the cluster with what it has inherited in the place of each default.
    pub fn inheriting(&self, inherited: Inherited) -> Self {
        let (mut cluster, given) = (self.clone(), &self.etcd);
        let etcd = &mut cluster.etcd;
        let kept = inherited.config.clone().into_iter().filter(|(key, _)| !given.unset_config.contains(key));
        etcd.config = kept.chain(given.config.clone()).collect();
        if let Some(data_dir) = inherited.data_dir.as_ref().filter(|_| !given.is_data_dir_set) {
            etcd.data_dir.clone_from(data_dir);
        }
        etcd.client_port = if given.is_client_port_set { given.client_port } else { inherited.client_port };
        etcd.peer_port = if given.is_peer_port_set { given.peer_port } else { inherited.peer_port };
        (etcd.given_keys, etcd.inherited) = (given.config.keys().cloned().collect(), Some(inherited));
        // The Kubernetes and the Calico that use an adopted cluster run already.
        if !self.calico.is_asked_for && !self.kubernetes.install {
            cluster.calico.mode = CalicoMode::Off;
        }
        cluster
    }

    /// Returns the CAs that the client port of an adopted cluster is to trust beside the state folder's.
    pub fn further_cas(&self) -> Vec<Certificate> {
        let inherited = self.etcd.inherited.as_ref().filter(|_| self.pki.further_cas != Some(false));
        inherited.map(Inherited::further_cas).unwrap_or_default()
    }

    pub fn calico_uses_etcd(&self) -> bool {
        self.calico.mode != CalicoMode::Off && self.calico.datastore == Datastore::Etcd
    }
}

#[derive(Clone)]
pub struct Host {
    pub name: HostName,
    pub roles: BTreeSet<Role>,
    /// The address that SSH connects to. Without one, SSH connects to the host's name.
    pub address: Option<String>,
    /// The IP address that etcd listens on.
    pub ip: Option<IpAddr>,
    /// The address at which other members and clients reach this member.
    pub advertise: Option<Address>,
    /// The member's name in etcd, if it differs from the host's name. It follows the rules of a `HostName`.
    pub member_name: Option<String>,
    /// The shared SSH settings, overridden by the host's own.
    pub login: Login,
}

impl Host {
    pub fn has(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }

    pub fn target(&self) -> Target {
        let name = self.name.to_string();
        Target { address: self.address.clone().unwrap_or_else(|| name.clone()), name, login: self.login.clone() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Etcd,
    ControlPlane,
    Worker,
}

/// Who downloads the releases that are not on the controller.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Downloads {
    #[default]
    Controller,
    Hosts,
}

#[derive(Debug, Clone)]
pub struct Etcd {
    pub version: Option<Version>,
    pub source: Source,
    /// An absolute, normalised path outside the system's folders. It holds only letters, digits and `/._-+@`.
    pub data_dir: String,
    /// False if the inventory leaves `data_dir` to a default.
    pub is_data_dir_set: bool,
    pub client_port: u16,
    pub is_client_port_set: bool,
    pub peer_port: u16,
    pub is_peer_port_set: bool,
    pub metrics_port: Option<u16>,
    pub auth: Option<bool>,
    /// Extra keys for etcd's config file. None of them is a key that quorate manages.
    pub config: BTreeMap<String, serde_json::Value>,
    pub backup: Option<Backup>,
    /// Whether an adopted cluster keeps its plain client URLs.
    pub plain_http: Option<bool>,
    /// The keys of etcd's config file that an adopted cluster is to lose.
    pub unset_config: Vec<String>,
    /// The keys of `config` that an adopted cluster has from the inventory. Only `Cluster::inheriting` sets these.
    pub given_keys: Vec<String>,
    /// What the cluster has inherited, if it was adopted. Only `Cluster::inheriting` sets this.
    pub inherited: Option<Inherited>,
}

impl Default for Etcd {
    fn default() -> Self {
        Self {
            version: None,
            source: Source::Official,
            data_dir: "/var/lib/etcd".into(),
            is_data_dir_set: false,
            client_port: 2379,
            is_client_port_set: false,
            peer_port: 2380,
            is_peer_port_set: false,
            metrics_port: None,
            auth: None,
            config: BTreeMap::new(),
            backup: None,
            plain_http: None,
            unset_config: Vec::new(),
            given_keys: Vec::new(),
            inherited: None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Backup {
    pub every: Duration,
    pub keep: u32,
    /// The folder for backups on each host. It follows the same rules as `Etcd::data_dir`.
    pub dir: String,
    /// The command that is run on the member with the path of each new snapshot. Each word is quoted for a shell.
    pub then: Option<String>,
}

pub const DEFAULT_BACKUP_DIR: &str = "/var/backups/etcd";

#[derive(Debug, Clone, Default)]
pub struct Pki {
    pub own_ca: Option<OwnCa>,
    pub wait: Duration,
    pub sans: Vec<Address>,
    /// Whether an adopted cluster keeps trusting the CAs that it trusted beside the one that signs.
    pub further_cas: Option<bool>,
}

#[derive(Debug, Clone)]
pub struct OwnCa {
    pub cert: PathBuf,
    pub key: PathBuf,
}

#[derive(Debug, Clone)]
pub struct Calico {
    /// The mode is `Off` when no host has the role control-plane or worker.
    pub mode: CalicoMode,
    /// True if the operator asks for the hand-off now, or has done so before. An adopted cluster gets none otherwise.
    pub is_asked_for: bool,
    /// Calico's version as three numbers, without a leading `v`.
    pub version: String,
    pub datastore: Datastore,
    /// False if the inventory leaves `datastore` to a default.
    pub is_datastore_set: bool,
    pub pod_cidr: IpNet,
    pub encapsulation: Encapsulation,
    pub kubeconfig: Option<PathBuf>,
    pub source: Option<PathBuf>,
    pub registry: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CalicoMode {
    Kubernetes,
    Host,
    Off,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Datastore {
    Etcd,
    Kubernetes,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Encapsulation {
    Vxlan,
    Ipip,
    None,
}

#[derive(Debug, Clone, Default)]
pub struct Kubernetes {
    /// True if quorate installs Kubernetes. Otherwise it only prepares the hosts for an operator who runs kubeadm.
    pub install: bool,
    /// True if the inventory says `install: false`. The nodes that quorate has installed earlier are still looked after.
    pub is_declined: bool,
    pub version: Option<semver::Version>,
    pub source: Source,
    pub registry: Option<String>,
    /// The address of the operator's load balancer for the API servers, as `host` or `host:port`.
    pub endpoint: Option<String>,
    pub service_cidr: Option<IpNet>,
    /// The names of kubeadm's own checks that may fail.
    pub ignore_preflight: Vec<String>,
    /// What is merged over each document of kubeadm's config, by the document's kind.
    pub config: BTreeMap<String, serde_json::Value>,
}

#[derive(Debug, Clone, Default)]
pub struct Preflight {
    pub ignore: Vec<Ignore>,
    pub flows: Vec<Flow>,
}

/// A preflight check to ignore, written as `CHECK` or `CHECK:HOST`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ignore {
    pub check: String,
    pub host: Option<HostName>,
}

/// A network connection between hosts that preflight must find open.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Flow {
    pub from: Hosts,
    pub to: Hosts,
    pub port: u16,
    pub protocol: Protocol,
}

/// The hosts at one end of a `Flow`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Hosts {
    Role(Role),
    One(HostName),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
}
