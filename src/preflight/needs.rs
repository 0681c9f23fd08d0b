//! Works out what a host needs for its roles, by applying the files in `roles/` to the inventory.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{Deserialize, Serialize};

use crate::{
    error::{Error, ErrorId, Result},
    inventory::{CalicoMode, Cluster, Encapsulation, Protocol, Role},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Port {
    #[serde(rename = "port")]
    pub number: u16,
    pub protocol: Protocol,
}

impl Port {
    pub fn tcp(number: u16) -> Self {
        Self { number, protocol: Protocol::Tcp }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.protocol)
    }
}

#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Resources {
    pub memory_mb: u64,
    pub cores: u64,
    pub disk_mb: u64,
}

impl Resources {
    fn raise_to(&mut self, other: Self) {
        self.memory_mb = self.memory_mb.max(other.memory_mb);
        self.cores = self.cores.max(other.cores);
        self.disk_mb = self.disk_mb.max(other.disk_mb);
    }
}

/// The combined needs of all the roles of one host.
#[derive(Debug, Clone, Default)]
pub struct Needs {
    pub minimum: Resources,
    pub advised: Resources,
    pub tools: BTreeSet<String>,
    /// Each kernel module, with its option in the kernel's config.
    pub modules: BTreeMap<String, String>,
    pub sysctls: BTreeMap<String, String>,
    /// The ports that no other program may hold.
    pub binds: BTreeSet<Port>,
    /// Each port of the host, with a role whose hosts must be able to reach that port.
    pub flows: BTreeSet<(Role, Port)>,
}

/// One entry of a role's file. The entry applies only if its `when` condition holds.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Block {
    when: Option<Condition>,
    minimum: Resources,
    advised: Resources,
    tools: Vec<String>,
    modules: BTreeMap<String, String>,
    sysctls: BTreeMap<String, String>,
    binds: Vec<PortRule>,
    flows: Vec<PortRule>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Condition {
    Kubernetes,
    KubernetesInstalled,
    ApiProxy,
    CalicoInEtcd,
    CalicoOnHosts,
    Vxlan,
    Bgp,
    Ipip,
}

impl Condition {
    fn holds(self, cluster: &Cluster) -> bool {
        let calico = &cluster.calico;
        match self {
            Self::Kubernetes => calico.mode != CalicoMode::Host,
            Self::KubernetesInstalled => cluster.kubernetes.install,
            Self::ApiProxy => cluster.kubernetes.endpoint.is_none(),
            Self::CalicoInEtcd => cluster.calico_uses_etcd(),
            Self::CalicoOnHosts => calico.mode == CalicoMode::Host,
            Self::Vxlan => calico.encapsulation == Encapsulation::Vxlan,
            Self::Bgp => calico.encapsulation != Encapsulation::Vxlan,
            Self::Ipip => calico.encapsulation == Encapsulation::Ipip,
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PortRule {
    #[serde(default)]
    from: Vec<Role>,
    port: PortNumber,
    #[serde(default)]
    protocol: Protocol,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum PortNumber {
    EtcdClient,
    EtcdPeer,
    EtcdMetrics,
    #[serde(untagged)]
    Fixed(u16),
}

impl PortRule {
    fn port(&self, cluster: &Cluster) -> Option<Port> {
        let number = match self.port {
            PortNumber::EtcdClient => cluster.etcd.client_port,
            PortNumber::EtcdPeer => cluster.etcd.peer_port,
            PortNumber::EtcdMetrics => cluster.etcd.metrics_port?,
            PortNumber::Fixed(number) => number,
        };
        Some(Port { number, protocol: self.protocol })
    }
}

/// The parsed files of `roles/`.
pub struct Roles {
    roles: BTreeMap<Role, Vec<Block>>,
    calico: Vec<Block>,
    kubernetes: Vec<Block>,
}

impl Roles {
    pub fn load() -> Result<Self> {
        let parse = |text| {
            serde_yaml::from_str(text)
                .map_err(|e| Error::failed(ErrorId::Bug, format!("a built-in file of roles/ is invalid: {e}")))
        };
        let roles = [
            (Role::Etcd, parse(include_str!("../../roles/etcd.yaml"))?),
            (Role::ControlPlane, parse(include_str!("../../roles/control-plane.yaml"))?),
            (Role::Worker, parse(include_str!("../../roles/worker.yaml"))?),
        ];
        Ok(Self {
            roles: roles.into(),
            calico: parse(include_str!("../../roles/calico.yaml"))?,
            kubernetes: parse(include_str!("../../roles/kubernetes.yaml"))?,
        })
    }

    pub fn needs(&self, cluster: &Cluster, roles: &BTreeSet<Role>, runs_calico: bool, runs_kubernetes: bool) -> Needs {
        let blocks = roles.iter().filter_map(|role| self.roles.get(role)).chain(runs_calico.then_some(&self.calico));
        let blocks = blocks.chain(runs_kubernetes.then_some(&self.kubernetes));
        let mut needs = Needs::default();
        for block in blocks.flatten().filter(|block| block.when.is_none_or(|when| when.holds(cluster))) {
            needs.minimum.raise_to(block.minimum);
            needs.advised.raise_to(block.advised);
            needs.tools.extend(block.tools.clone());
            needs.modules.extend(block.modules.clone());
            needs.sysctls.extend(block.sysctls.clone());
            needs.binds.extend(block.binds.iter().filter_map(|bind| bind.port(cluster)));
            for flow in &block.flows {
                needs.flows.extend(flow.from.iter().filter_map(|from| Some((*from, flow.port(cluster)?))));
            }
        }
        // The installation of a node sets these itself.
        needs.sysctls.retain(|_, _| !runs_kubernetes);
        needs
    }
}
