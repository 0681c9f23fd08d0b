//! Where the hand-off's files are, and which of them belong together.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{
    etcd::User,
    inventory::{CalicoMode, Cluster, Host, Role},
    pki::{Request, Usage},
};

/// All that Calico stores in etcd is under this.
pub const PREFIX: &str = "/calico/";

/// The innermost first.
pub const FOLDERS: [&str; 2] = ["/etc/calico/pki", "/etc/calico"];
pub const MARKER: &str = "/etc/calico/quorate.json";
/// Exists once what is installed has been seen to work, so that a check that failed or was cut short is made again.
pub const CHECKED: &str = "/etc/calico/quorate.checked";
pub const CALICOCTL_CONFIG: &str = "/etc/calico/calicoctl.cfg";

pub const KUBEADM_CONFIG: &str = "/etc/kubernetes/quorate-kubeadm.yaml";
/// kubeadm's own. It is only read.
pub const API_SERVER_POD: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";

pub const UNIT: &str = "calico-node.service";
pub const UNIT_FILE: &str = "/etc/systemd/system/calico-node.service";
pub const ENV: &str = "/etc/calico/calico.env";
pub const CNI_CONFIG: &str = "/etc/cni/net.d/10-calico.conflist";
pub const NODE: &str = "/usr/local/bin/calico-node";
pub const CALICOCTL: &str = "/usr/local/bin/calicoctl";
pub const CNI: &str = "/opt/cni/bin/calico";
/// The same program as `CNI`, which goes by the name that it is called under.
pub const IPAM: &str = "/opt/cni/bin/calico-ipam";
/// Each by its name in `calico.source`.
pub const PROGRAMS: [(&str, &str); 3] = [("calico-node", NODE), ("calico", CNI), ("calicoctl", CALICOCTL)];

/// In the state folder.
pub mod handoff {
    pub const SITES: &str = "handoff/hosts.json";
    pub const KUBEADM: &str = "handoff/kubeadm.yaml";
    pub const CALICO: &str = "handoff/calico";
    pub const KUSTOMIZATION: &str = "handoff/calico/kustomization.yaml";
    pub const UPSTREAM: &str = "handoff/calico/upstream.yaml";
    pub const CA: &str = "handoff/calico/ca.crt";
    pub const CERT: &str = "handoff/calico/calico.crt";
    pub const KEY: &str = "handoff/calico/calico.key";
}

/// What a host can get, each with files of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Part {
    /// Calico's certificate, and the config that points calicoctl at etcd.
    Access,
    /// The API server's certificate, and kubeadm's config.
    ApiServer,
    /// Calico itself, under systemd.
    Node,
}

impl Part {
    pub const ALL: [Self; 3] = [Self::Access, Self::ApiServer, Self::Node];

    /// The parts that the inventory gives to `host`.
    pub fn wanted(cluster: &Cluster, host: &Host) -> BTreeSet<Self> {
        let (mode, is_node) = (cluster.calico.mode, host.has(Role::ControlPlane) || host.has(Role::Worker));
        let is_wanted = |part: &Self| match part {
            Self::Access => is_node && cluster.calico_uses_etcd(),
            Self::ApiServer => host.has(Role::ControlPlane) && mode == CalicoMode::Kubernetes,
            Self::Node => is_node && mode == CalicoMode::Host,
        };
        Self::ALL.into_iter().filter(is_wanted).collect()
    }

    pub fn client(self) -> Option<Client> {
        match self {
            Self::Access => Some(Client::Calico),
            Self::ApiServer => Some(Client::ApiServer),
            Self::Node => None,
        }
    }

    /// Its files that are rendered from the settings.
    pub fn configs(self) -> &'static [&'static str] {
        match self {
            Self::Access => &[CALICOCTL_CONFIG],
            Self::ApiServer => &[KUBEADM_CONFIG],
            Self::Node => &[ENV, CNI_CONFIG, UNIT_FILE],
        }
    }

    /// All its files but the programs.
    pub fn texts(self) -> impl Iterator<Item = &'static str> {
        let pki = self.client().into_iter().flat_map(|client| [client.ca(), client.cert(), client.key()]);
        self.configs().iter().copied().chain(pki)
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Access => "Calico's access to etcd",
            Self::ApiServer => "the API server's access to etcd",
            Self::Node => "Calico",
        }
    }
}

/// Who is handed a certificate.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Client {
    Calico,
    ApiServer,
}

impl Client {
    fn pick<T>(self, calico: T, api_server: T) -> T {
        if self == Self::Calico { calico } else { api_server }
    }

    /// In its certificate, and so in etcd.
    pub fn name(self) -> &'static str {
        self.pick("calico", "kube-apiserver")
    }

    /// The API server compacts, which only the role root may.
    pub fn user(self) -> User {
        User { name: self.name().into(), prefix: self.pick(Some(PREFIX.into()), None) }
    }

    pub fn request(self) -> Request {
        Request { common_name: self.name().into(), sans: BTreeSet::new(), usage: Usage::Client }
    }

    pub fn ca(self) -> &'static str {
        self.pick("/etc/calico/pki/ca.crt", "/etc/kubernetes/pki/etcd/ca.crt")
    }

    pub fn cert(self) -> &'static str {
        self.pick("/etc/calico/pki/calico.crt", "/etc/kubernetes/pki/apiserver-etcd-client.crt")
    }

    pub fn key(self) -> &'static str {
        self.pick("/etc/calico/pki/calico.key", "/etc/kubernetes/pki/apiserver-etcd-client.key")
    }
}
