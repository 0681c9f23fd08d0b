//! Which part of a cluster each setting reaches, so that a change restarts only the programs that it concerns.

use std::{collections::BTreeMap, fmt};

use aws_lc_rs::digest::SHA256;
use semver::Version;
use serde_json::{Value, json};

use super::{ControlPlane, EtcdAccess, Kubelet, Overrides, Spec, spec::NodeSpec};

const CLUSTER: &str = "ClusterConfiguration";
const INIT: &str = "InitConfiguration";
const KUBELET: &str = "KubeletConfiguration";

/// A static pod of a control plane.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Component {
    ApiServer,
    ControllerManager,
    Scheduler,
}

/// Something that kubeadm keeps in the cluster for all nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shared {
    /// The ConfigMaps and the RBAC rules with which a node joins.
    Config,
    CoreDns,
    KubeProxy,
}

impl Component {
    pub const ALL: [Self; 3] = [Self::ApiServer, Self::ControllerManager, Self::Scheduler];

    pub fn name(self) -> &'static str {
        match self {
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
        }
    }

    /// Returns the component's key in kubeadm's ClusterConfiguration.
    pub fn key(self) -> &'static str {
        match self {
            Self::ApiServer => "apiServer",
            Self::ControllerManager => "controllerManager",
            Self::Scheduler => "scheduler",
        }
    }

    pub fn manifest(self) -> String {
        format!("/etc/kubernetes/manifests/{}.yaml", self.name())
    }
}

impl ControlPlane {
    /// Returns a digest of all that the component starts with. Its manifest holds the digest, and so changes with it.
    pub fn digest(&self, component: Component) -> String {
        let others = Component::ALL.into_iter().filter(|other| *other != component).map(Component::key);
        let own = without_keys(self.overrides.get(CLUSTER), others);
        let of_api_server = (component == Component::ApiServer).then_some((&self.etcd, &self.sans));
        let of_all = (&self.version, self.overrides.get(INIT), self.certified_at, self.etcd.generation);
        digest(&json!([component.name(), own, of_all, of_api_server]))
    }
}

impl Shared {
    pub const ALL: [Self; 3] = [Self::Config, Self::CoreDns, Self::KubeProxy];

    /// Returns the annotation of the ConfigMap `kubeadm-config` that holds the digest of what was last published.
    pub fn annotation(self) -> &'static str {
        match self {
            Self::Config => "quorate/config",
            Self::CoreDns => "quorate/coredns",
            Self::KubeProxy => "quorate/kube-proxy",
        }
    }
}

impl fmt::Display for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Config => "kubeadm's ConfigMaps",
            Self::CoreDns => "CoreDNS",
            Self::KubeProxy => "kube-proxy",
        })
    }
}

impl Spec {
    /// Returns the control plane that the inventory asks for on `node`.
    pub fn control_plane(&self, node: &NodeSpec, etcd: EtcdAccess, certified_at: i64) -> ControlPlane {
        let cluster = without_keys(self.overrides.get(CLUSTER), ["dns", "proxy"]);
        let overrides =
            Overrides::from([(CLUSTER.into(), cluster), (INIT.into(), json!({"patches": self.patches(INIT)}))]);
        ControlPlane { version: self.version.clone(), overrides, sans: node.sans.clone(), etcd, certified_at }
    }

    /// Returns the kubelet that the inventory asks for on `node`. kubeadm's `init` restarts a worker's kubelet too, so
    /// what the operator has set for joining is kept as if it were set for `init`.
    pub fn kubelet(&self, node: &NodeSpec, generation: u64) -> Kubelet {
        let kind = if node.is_control_plane() { INIT } else { "JoinConfiguration" };
        let arguments = self.overridden(kind, "/nodeRegistration/kubeletExtraArgs").cloned().unwrap_or(json!([]));
        let init = json!({"nodeRegistration": {"kubeletExtraArgs": arguments}, "patches": self.patches(kind)});
        let overrides =
            Overrides::from([(KUBELET.into(), without_keys(self.overrides.get(KUBELET), [])), (INIT.into(), init)]);
        Kubelet { version: self.version.clone(), overrides, generation }
    }

    /// Returns a digest of each shared part, as the inventory asks for it in a cluster of this version.
    pub fn shared_digests(&self, version: &Version) -> BTreeMap<Shared, String> {
        let settings = |part| match part {
            Shared::Config => json!([self.overrides.get(CLUSTER), self.overrides.get(KUBELET)]),
            Shared::CoreDns => json!(self.overridden(CLUSTER, "/dns")),
            Shared::KubeProxy => {
                json!([self.overridden(CLUSTER, "/proxy"), self.overrides.get("KubeProxyConfiguration")])
            }
        };
        Shared::ALL.map(|part| (part, digest(&json!([version, settings(part)])))).into()
    }

    fn patches(&self, kind: &str) -> Value {
        self.overridden(kind, "/patches").cloned().unwrap_or(json!({}))
    }

    fn overridden(&self, kind: &str, pointer: &str) -> Option<&Value> {
        self.overrides.get(kind)?.pointer(pointer)
    }
}

fn without_keys(document: Option<&Value>, keys: impl IntoIterator<Item = &'static str>) -> Value {
    let mut entries = document.and_then(Value::as_object).cloned().unwrap_or_default();
    keys.into_iter().for_each(|key| drop(entries.remove(key)));
    entries.into()
}

/// The order of a mapping's keys makes no difference. The digest is short enough for YAML to keep it on one line.
fn digest(settings: &Value) -> String {
    let mut sorted = settings.clone();
    sorted.sort_all_objects();
    format!("q{:.32}", hex::encode(aws_lc_rs::digest::digest(&SHA256, sorted.to_string().as_bytes())))
}
