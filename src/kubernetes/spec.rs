//! The Kubernetes that a plan installs, and the config that kubeadm gets for each of its nodes.

use std::{collections::BTreeSet, net::IpAddr};

use aws_lc_rs::digest::{SHA256, digest};
use semver::Version;
use serde_json::{Value, json};

use super::{EtcdAccess, kubeadm::node_mask, layout, record::FixedSettings};
use crate::{
    clients::ClientRole,
    error::Result,
    host::{Address, HostName},
    inventory::Role,
    templates::to_yaml,
};

const KUBEADM_API: &str = "kubeadm.k8s.io/v1beta4";
/// The API server has this variable only so that its manifest changes, and it restarts, when etcd's CAs or data do.
pub const ETCD_DIGEST_VARIABLE: &str = "QUORATE_ETCD";

/// quorate's own preflight covers these checks of kubeadm. They would also keep kubeadm from finishing what an earlier
/// run has begun, and one member that is down would fail the last.
const COVERED_CHECKS: [&str; 11] = [
    "Port-6443",
    "Port-10250",
    "Port-10257",
    "Port-10259",
    "FileAvailable--etc-kubernetes-manifests-kube-apiserver.yaml",
    "FileAvailable--etc-kubernetes-manifests-kube-controller-manager.yaml",
    "FileAvailable--etc-kubernetes-manifests-kube-scheduler.yaml",
    "FileAvailable--etc-kubernetes-kubelet.conf",
    "FileAvailable--etc-kubernetes-bootstrap-kubelet.conf",
    "FileAvailable--etc-kubernetes-pki-ca.crt",
    "ExternalEtcdVersion",
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Spec {
    pub version: Version,
    pub settings: FixedSettings,
    pub ignore_preflight: Vec<String>,
    /// The further names that the API servers' certificates hold.
    pub sans: BTreeSet<Address>,
    /// The address of every control plane, including those that do not answer.
    pub api_servers: Vec<IpAddr>,
    /// The nodes whose hosts answer.
    pub nodes: Vec<NodeSpec>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NodeSpec {
    pub host: HostName,
    pub ip: IpAddr,
    /// One or both of control-plane and worker.
    pub roles: BTreeSet<Role>,
}

impl NodeSpec {
    pub fn is_control_plane(&self) -> bool {
        self.roles.contains(&Role::ControlPlane)
    }
}

impl EtcdAccess {
    pub fn digest(&self) -> String {
        hex::encode(digest(&SHA256, json!(self).to_string().as_bytes()))
    }
}

impl Spec {
    pub fn control_planes(&self) -> impl Iterator<Item = &NodeSpec> {
        self.nodes.iter().filter(|node| node.is_control_plane())
    }

    /// Returns `host:port` of the operator's load balancer, or else of each node's own proxy.
    pub fn endpoint(&self) -> String {
        self.settings.endpoint.as_deref().map_or(layout::PROXY_ENDPOINT.into(), with_api_port)
    }

    /// Lists the API servers in the order in which the node's proxy tries them: its own, or else a share of the load.
    pub fn proxy_targets(&self, node: &NodeSpec) -> Option<String> {
        let mut targets = Some(self.api_servers.clone()).filter(|_| self.settings.endpoint.is_none())?;
        let share = node.host.as_str().bytes().map(usize::from).sum::<usize>().checked_rem(targets.len())?;
        let first = targets.iter().position(|ip| *ip == node.ip).unwrap_or(share);
        targets.rotate_left(first);
        Some(targets.iter().map(|ip| format!("{ip}\n")).collect())
    }

    /// Returns the address of the Service with this number. kubeadm gives 1 to the API, and 10 to DNS.
    pub fn service_ip(&self, number: u8) -> IpAddr {
        match self.settings.service_cidr.network() {
            IpAddr::V4(network) => IpAddr::V4((network.to_bits() | u32::from(number)).into()),
            IpAddr::V6(network) => IpAddr::V6((network.to_bits() | u128::from(number)).into()),
        }
    }

    pub fn dns_domain(&self) -> &str {
        let given = self.settings.config.get("ClusterConfiguration").and_then(|it| it.pointer("/networking/dnsDomain"));
        given.and_then(Value::as_str).unwrap_or("cluster.local")
    }

    /// Returns the config for `kubeadm init`. Every control plane runs that command, because all have the same keys and
    /// none has an etcd member to add. Unless kubeadm `pulls_images` before it begins, the kubelet pulls what is missing.
    pub fn init_config(&self, node: &NodeSpec, etcd: &EtcdAccess, pulls_images: bool) -> Result<String> {
        let mut init = json!({
            "apiVersion": KUBEADM_API,
            "kind": "InitConfiguration",
            // kubeadm insists on making a token. No node needs it.
            "bootstrapTokens": [{"ttl": "1s"}],
            "localAPIEndpoint": {"advertiseAddress": node.ip},
            "patches": {"directory": layout::PATCHES},
            "nodeRegistration": self.registration(node),
        });
        if !pulls_images {
            init["nodeRegistration"]["imagePullPolicy"] = json!("Never");
        }
        let kubelet = json!({"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"});
        let proxy = json!({"apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration"});
        self.documents([init, self.cluster_configuration(etcd), kubelet, proxy])
    }

    pub fn join_config(&self, node: &NodeSpec) -> Result<String> {
        self.documents([json!({
            "apiVersion": KUBEADM_API,
            "kind": "JoinConfiguration",
            "discovery": {"file": {"kubeConfigPath": layout::DISCOVERY}},
            "nodeRegistration": self.registration(node),
        })])
    }

    fn registration(&self, node: &NodeSpec) -> Value {
        let ignored: Vec<&str> =
            COVERED_CHECKS.into_iter().chain(self.ignore_preflight.iter().map(String::as_str)).collect();
        let mut registration = json!({
            "name": node.host.node_name(),
            "criSocket": layout::CRI_SOCKET,
            "kubeletExtraArgs": [{"name": "node-ip", "value": node.ip}],
            "ignorePreflightErrors": ignored,
        });
        if node.roles.contains(&Role::Worker) {
            registration["taints"] = json!([]);
        }
        registration
    }

    fn cluster_configuration(&self, etcd: &EtcdAccess) -> Value {
        let FixedSettings { pod_cidr, service_cidr, registry, .. } = &self.settings;
        let [ca, cert, key] = ClientRole::ApiServer.paths();
        let argument = |name: &str, value: &str| json!({"name": name, "value": value});
        let mut configuration = json!({
            "apiVersion": KUBEADM_API,
            "kind": "ClusterConfiguration",
            "kubernetesVersion": format!("v{}", self.version),
            "controlPlaneEndpoint": self.endpoint(),
            "encryptionAlgorithm": "ECDSA-P256",
            "networking": {"podSubnet": pod_cidr, "serviceSubnet": service_cidr},
            "etcd": {"external": {"endpoints": etcd.endpoints, "caFile": ca, "certFile": cert, "keyFile": key}},
            "apiServer": {
                "certSANs": self.sans,
                "extraArgs": [
                    argument("encryption-provider-config", layout::ENCRYPTION_CONFIG),
                    // Without these two, an API server that is to stop waits for its watches until it is killed.
                    argument("shutdown-watch-termination-grace-period", "2s"),
                    argument("shutdown-send-retry-after", "true"),
                ],
                "extraEnvs": [argument(ETCD_DIGEST_VARIABLE, &etcd.digest())],
            },
        });
        // A standby may be blind for 10 s after a power cut, and then waits out the lease. It is to act within 30 s.
        let lease = [argument("leader-elect-lease-duration", "10s"), argument("leader-elect-renew-deadline", "7s")];
        configuration["scheduler"] = json!({"extraArgs": lease});
        // These are the scheduler's and the kubelet's limits. Under its own, a controller manager takes 5 s to start.
        let mut arguments = vec![argument("kube-api-qps", "50"), argument("kube-api-burst", "100")];
        arguments.extend(lease);
        let mask_name = if pod_cidr.addr().is_ipv6() { "node-cidr-mask-size-ipv6" } else { "node-cidr-mask-size-ipv4" };
        arguments.extend(node_mask(*pod_cidr).map(|mask| argument(mask_name, &mask)));
        configuration["controllerManager"] = json!({"extraArgs": arguments});
        if let Some(registry) = registry {
            configuration["imageRepository"] = json!(registry);
        }
        configuration
    }

    /// Joins the documents, each with the operator's `kubernetes.config` for its kind merged over it.
    fn documents(&self, documents: impl IntoIterator<Item = Value>) -> Result<String> {
        let text = |mut document: Value| {
            if let Some(own) = document["kind"].as_str().and_then(|kind| self.settings.config.get(kind)) {
                merge(&mut document, own);
            }
            to_yaml(&document)
        };
        let texts = documents.into_iter().map(text).collect::<Result<Vec<_>>>()?;
        Ok(format!("# Written by quorate: edits here are undone.\n{}", texts.join("---\n")))
    }
}

/// Adds the API's default port to an endpoint that has none.
pub fn with_api_port(endpoint: &str) -> String {
    endpoint.parse::<Address>().map_or_else(|_| endpoint.into(), |address| address.with_port(layout::API_PORT))
}

/// Merges mappings key by key. The items of a list are added to ours, and replace those of the same name, so that one
/// more argument does not turn off the encryption of Secrets.
fn merge(ours: &mut Value, theirs: &Value) {
    match (ours, theirs) {
        (Value::Object(ours), Value::Object(theirs)) => {
            theirs.iter().for_each(|(key, value)| merge(ours.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(ours), Value::Array(theirs)) => {
            let is_same = |one: &Value, other: &Value| {
                one == other || one.get("name").is_some_and(|name| other.get("name") == Some(name))
            };
            ours.retain(|one| !theirs.iter().any(|other| is_same(one, other)));
            ours.extend(theirs.iter().cloned());
        }
        (ours, theirs) => *ours = theirs.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_argument_of_the_operator_joins_ours_and_replaces_only_its_namesake() {
        let mut ours = json!({"extraArgs": [{"name": "a", "value": "1"}, {"name": "b", "value": "1"}], "kept": true});
        merge(&mut ours, &json!({"extraArgs": [{"name": "b", "value": "2"}], "new": {"x": 1}}));
        let arguments = json!([{"name": "a", "value": "1"}, {"name": "b", "value": "2"}]);
        assert_eq!(ours, json!({"extraArgs": arguments, "kept": true, "new": {"x": 1}}));
    }

    #[test]
    fn an_endpoint_gets_a_port_only_if_it_has_none() {
        let endpoints = ["api.example.com", "api.example.com:443", "2001:db8::1", "[2001:db8::1]:443"];
        let expected = ["api.example.com:6443", "api.example.com:443", "[2001:db8::1]:6443", "[2001:db8::1]:443"];
        assert_eq!(endpoints.map(with_api_port), expected);
    }
}
