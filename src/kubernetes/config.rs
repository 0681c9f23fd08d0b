//! The config that kubeadm gets on each node of a Kubernetes that quorate installs.

use semver::Version;
use serde_json::{Value, json};

use super::{Component, ControlPlane, Kubelet, Overrides, Spec, kubeadm::node_mask, layout, spec::NodeSpec};
use crate::{clients::ClientRole, error::Result, host::File, inventory::Role, templates::to_yaml};

const KUBEADM_API: &str = "kubeadm.k8s.io/v1beta4";
/// Tells the token that kubeadm insists on making from those of the operator.
pub const TOKEN_DESCRIPTION: &str = "No node uses this token, and quorate deletes it.";

/// kubeadm's default is under /usr. Where that is read-only, the controller manager's pod cannot mount it and never starts.
const VOLUME_PLUGINS: &str = "/var/lib/kubelet/volumeplugins";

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

/// The documents of a config, before the operator's overrides are merged over them.
pub struct KubeadmConfig(Vec<Value>);

impl KubeadmConfig {
    /// Makes the config for `kubeadm init` and its phases. Every control plane runs that command, because all have the
    /// same keys and none has an etcd member to add.
    pub fn for_control_plane(spec: &Spec, node: &NodeSpec, control_plane: &ControlPlane) -> Self {
        let mut init = init_configuration(spec, node);
        init["patches"] = json!({"directory": layout::PATCHES});
        let mut cluster = cluster_configuration(spec, &control_plane.version);
        merge(&mut cluster, &components(spec, control_plane));
        let proxy = json!({"apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration"});
        Self(vec![init, cluster, kubelet_configuration(), proxy])
    }

    pub fn for_joining(spec: &Spec, node: &NodeSpec) -> Self {
        Self(vec![json!({
            "apiVersion": KUBEADM_API,
            "kind": "JoinConfiguration",
            "discovery": {"file": {"kubeConfigPath": layout::DISCOVERY}},
            "nodeRegistration": registration(spec, node),
        })])
    }

    /// Makes the config for the phase of `kubeadm init` that restarts a kubelet. On a worker, kubeadm would refuse a
    /// folder of certificates that has a CA without its key, so it is shown one that does not exist.
    pub fn for_kubelet(spec: &Spec, node: &NodeSpec, kubelet: &Kubelet) -> Self {
        let mut cluster = cluster_configuration(spec, &kubelet.version);
        cluster["certificatesDir"] = json!(format!("{}/none", layout::FOLDER));
        let mut own = kubelet_configuration();
        own["authentication"] = json!({"x509": {"clientCAFile": format!("{}/ca.crt", layout::PKI)}});
        Self(vec![init_configuration(spec, node), cluster, own])
    }

    /// Keeps kubeadm from pulling the images before it begins. The kubelet still pulls one that is missing.
    #[must_use]
    pub fn without_pulls(mut self) -> Self {
        if let Some(first) = self.0.first_mut() {
            first["nodeRegistration"]["imagePullPolicy"] = json!("Never");
        }
        self
    }

    pub fn file(self, overrides: &Overrides) -> Result<File> {
        let text = |mut document: Value| {
            if let Some(own) = document["kind"].as_str().and_then(|kind| overrides.get(kind)) {
                merge(&mut document, own);
            }
            to_yaml(&document)
        };
        let texts = self.0.into_iter().map(text).collect::<Result<Vec<_>>>()?;
        let text = format!("# Written by quorate: edits here are undone.\n{}", texts.join("---\n"));
        Ok(File::private(layout::NODE_CONFIG, "root", text))
    }
}

pub fn coredns_patch() -> File {
    let path = format!("{}/corednsdeployment+strategic.yaml", layout::PATCHES);
    File::public(path, include_str!("../../templates/coredns-patch.yaml"))
}

fn init_configuration(spec: &Spec, node: &NodeSpec) -> Value {
    json!({
        "apiVersion": KUBEADM_API,
        "kind": "InitConfiguration",
        "bootstrapTokens": [{"ttl": "1s", "description": TOKEN_DESCRIPTION}],
        "localAPIEndpoint": {"advertiseAddress": node.ip},
        "nodeRegistration": registration(spec, node),
    })
}

fn kubelet_configuration() -> Value {
    json!({"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "volumePluginDir": VOLUME_PLUGINS})
}

fn registration(spec: &Spec, node: &NodeSpec) -> Value {
    let ignored: Vec<&str> =
        COVERED_CHECKS.into_iter().chain(spec.ignore_preflight.iter().map(String::as_str)).collect();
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

fn cluster_configuration(spec: &Spec, version: &Version) -> Value {
    let settings = &spec.settings;
    let mut configuration = json!({
        "apiVersion": KUBEADM_API,
        "kind": "ClusterConfiguration",
        "kubernetesVersion": format!("v{version}"),
        "controlPlaneEndpoint": spec.endpoint(),
        "encryptionAlgorithm": "ECDSA-P256",
        "networking": {"podSubnet": settings.pod_cidr, "serviceSubnet": settings.service_cidr, "dnsDomain": spec.dns_domain()},
    });
    if let Some(registry) = &settings.registry {
        configuration["imageRepository"] = json!(registry);
    }
    configuration
}

/// Returns the part of the ClusterConfiguration that is about etcd and the control plane's pods.
fn components(spec: &Spec, control_plane: &ControlPlane) -> Value {
    let ([ca, cert, key], endpoints) = (ClientRole::ApiServer.paths(), &control_plane.etcd.endpoints);
    let mut part = json!({
        "etcd": {"external": {"endpoints": endpoints, "caFile": ca, "certFile": cert, "keyFile": key}},
        "apiServer": {"certSANs": control_plane.sans},
    });
    for component in Component::ALL {
        part[component.key()]["extraArgs"] = json!(arguments(spec, component));
        part[component.key()]["extraEnvs"] = json!([named("QUORATE_DIGEST", &control_plane.digest(component))]);
    }
    part
}

fn arguments(spec: &Spec, component: Component) -> Vec<Value> {
    if component == Component::ApiServer {
        return vec![
            named("encryption-provider-config", layout::ENCRYPTION_CONFIG),
            // A server that is to stop serves on until load balancers and kube-proxy have noticed.
            named("shutdown-delay-duration", "2s"),
            // Without these two, it then waits for its watches until it is killed.
            named("shutdown-watch-termination-grace-period", "2s"),
            named("shutdown-send-retry-after", "true"),
        ];
    }
    // A standby may be blind for 10 s after a power cut, and then waits out the lease. It is to act within 30 s.
    let mut arguments = vec![
        named("leader-elect-lease-duration", "10s"),
        named("leader-elect-renew-deadline", "7s"),
        named("leader-elect-retry-period", "1s"),
    ];
    // Through the node's proxy, a leader keeps its lease while the API server beside it restarts.
    if spec.settings.endpoint.is_none() {
        arguments.push(named("master", &format!("https://{}", layout::PROXY_ENDPOINT)));
    }
    if component == Component::ControllerManager {
        // These are the scheduler's and the kubelet's limits. Under its own, a controller manager takes 5 s to start.
        arguments.extend([named("kube-api-qps", "50"), named("kube-api-burst", "100")]);
        arguments.push(named("flex-volume-plugin-dir", VOLUME_PLUGINS));
        let pool = spec.settings.pod_cidr;
        let name = if pool.addr().is_ipv6() { "node-cidr-mask-size-ipv6" } else { "node-cidr-mask-size-ipv4" };
        arguments.extend(node_mask(pool).map(|mask| named(name, &mask)));
    }
    arguments
}

fn named(name: &str, value: &str) -> Value {
    json!({"name": name, "value": value})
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
}
