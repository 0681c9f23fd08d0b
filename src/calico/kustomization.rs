//! `handoff/calico/kustomization.yaml`: our patches over upstream's manifest.

use aws_lc_rs::digest::{SHA256, digest};
use ipnet::IpNet;
use serde_json::{Value, json};

use super::{
    Settings,
    layout::state,
    rollout::{CONTROLLERS, DIGEST, NAMESPACE, NETWORK, NODE},
    source,
};
use crate::{
    error::Result,
    etcd::Url,
    inventory::{Datastore, Encapsulation},
    templates::to_yaml,
};

/// The manifest mounts the Secret at this path.
const SECRETS: &str = "/calico-secrets";

/// The files beside the kustomization, which the kustomization reads.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Inputs {
    /// The fingerprint of the copy of `calico.source`. Without one, the manifest comes by URL.
    pub upstream: Option<String>,
    pub ca: String,
    pub cert: String,
}

impl Settings {
    /// Returns a hash of all that is applied. The pods carry it too, so that a new Secret restarts them: they read their
    /// Secret only when they start.
    pub fn digest(&self, inputs: &Inputs) -> String {
        let Inputs { upstream, ca, cert } = inputs;
        let etcd = (self.network.datastore == Datastore::Etcd).then_some((ca, cert, self.generation));
        fingerprint(&json!([self.document(inputs, ""), upstream, etcd]).to_string())
    }

    pub fn kustomization(&self, inputs: &Inputs) -> Result<String> {
        let mut document = self.document(inputs, &self.digest(inputs));
        for patch in document["patches"].as_array_mut().into_iter().flatten() {
            *patch = json!({"patch": to_yaml(patch)?});
        }
        Ok(format!(
            "# Written by quorate: edits here are undone. Build on it with a kustomization of your own.\n{}",
            to_yaml(&document)?
        ))
    }

    fn document(&self, inputs: &Inputs, digest: &str) -> Value {
        let manifest = match inputs.upstream {
            Some(_) => file_name(state::UPSTREAM).into(),
            None => source::url(&self.version, self.network.datastore),
        };
        let mut document = json!({
            "apiVersion": "kustomize.config.k8s.io/v1beta1",
            "kind": "Kustomization",
            "resources": [manifest],
            "patches": [
                self.config_map(),
                self.workload("DaemonSet", NODE, self.node(), digest),
                self.workload("Deployment", CONTROLLERS, self.controllers(), digest),
            ],
        });
        if self.network.datastore == Datastore::Etcd {
            let files = [("ca", state::CA), ("cert", state::CERT), ("key", state::KEY)];
            document["secretGenerator"] = json!([{
                "name": "calico-etcd-secrets",
                "namespace": NAMESPACE,
                "behavior": "replace",
                "files": files.map(|(key, path)| format!("etcd-{key}={}", file_name(path))),
                "options": {"disableNameSuffixHash": true},
            }]);
        }
        if let Some(registry) = &self.registry {
            // kustomize takes a name for a pattern, and upstream's registry is not the same in every release.
            let image =
                |name| json!({"name": format!(".*/calico/{name}"), "newName": format!("{registry}/calico/{name}")});
            document["images"] = ["calico", "cni", "kube-controllers", "node"].map(image).into();
        }
        document
    }

    fn config_map(&self) -> Value {
        let backend = if self.network.encapsulation == Encapsulation::Vxlan { "vxlan" } else { "bird" };
        let mut data = json!({"calico_backend": backend, "veth_mtu": self.mtu.to_string()});
        if self.network.datastore == Datastore::Etcd {
            data["etcd_endpoints"] = Url::join(&self.endpoints).into();
            for key in ["ca", "cert", "key"] {
                data[format!("etcd_{key}")] = format!("{SECRETS}/etcd-{key}").into();
            }
        }
        if self.network.is_ipv6() {
            data["cni_network_config"] = format!("{:#}", self.ipv6_cni_config()).into();
        }
        let metadata = json!({"name": "calico-config", "namespace": NAMESPACE});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
    }

    /// Upstream's CNI config asks for IPv4 addresses, and is one string that no patch can reach into, so it is replaced
    /// whole. Each node fills in the words between underscores.
    fn ipv6_cni_config(&self) -> Value {
        let mut plugin = json!({
            "type": "calico",
            "mtu": self.mtu,
            "ipam": {"type": "calico-ipam", "assign_ipv4": "false", "assign_ipv6": "true"},
            "policy": {"type": "k8s"},
            "kubernetes": {"kubeconfig": "__KUBECONFIG_FILEPATH__"},
        });
        if self.network.datastore == Datastore::Etcd {
            for key in ["etcd_endpoints", "etcd_ca_cert_file", "etcd_cert_file", "etcd_key_file"] {
                plugin[key] = format!("__{}__", key.to_ascii_uppercase()).into();
            }
        } else {
            plugin["datastore_type"] = "kubernetes".into();
            plugin["nodename"] = "__KUBERNETES_NODE_NAME__".into();
        }
        let ports = json!({"type": "portmap", "capabilities": {"portMappings": true}});
        json!({"cniVersion": "0.3.1", "name": "k8s-pod-network", "plugins": [plugin, ports]})
    }

    fn workload(&self, kind: &str, name: &str, container: Value, digest: &str) -> Value {
        let annotations = json!({DIGEST: digest, NETWORK: json!(self.network).to_string()});
        json!({
            "apiVersion": "apps/v1",
            "kind": kind,
            "metadata": {"name": name, "namespace": NAMESPACE, "annotations": annotations},
            "spec": {"template": {"metadata": {"annotations": {DIGEST: digest}}, "spec": {"containers": [container]}}},
        })
    }

    fn node(&self) -> Value {
        let (own, other) = self.network.address_variables();
        let networks: Vec<String> = self.detection.iter().map(IpNet::to_string).collect();
        let mut variables = self.network.variables();
        variables.extend([
            (own.into(), "autodetect".into()),
            (other.into(), "none".into()),
            (format!("{own}_AUTODETECTION_METHOD"), format!("cidr={}", networks.join(","))),
        ]);
        if self.network.is_ipv6() {
            // BGP takes its router id from the IPv4 address, unless it is told otherwise.
            variables.extend([
                ("CALICO_ROUTER_ID".into(), "hash".into()),
                ("FELIX_VXLANMTUV6".into(), self.mtu.to_string()),
            ]);
        }
        // BIRD does not run with VXLAN, and a probe that asks for it fails every pod.
        let probe = |state: &str| {
            let bird = if self.network.is_ipv6() { "bird6" } else { "bird" };
            let asked =
                ["felix"].into_iter().chain((self.network.encapsulation != Encapsulation::Vxlan).then_some(bird));
            let command = ["/bin/calico-node".into()].into_iter().chain(asked.map(|who| format!("-{who}-{state}")));
            json!({"exec": {"command": command.collect::<Value>()}})
        };
        json!({
            "name": NODE,
            "env": variables.iter().map(|(name, value)| json!({"name": name, "value": value})).collect::<Value>(),
            "livenessProbe": probe("live"),
            "readinessProbe": probe("ready"),
        })
    }

    /// Calico's compaction is turned off, because it covers all of etcd, which Calico's user may not touch.
    fn controllers(&self) -> Value {
        json!({"name": CONTROLLERS, "env": [{"name": "COMPACTION_PERIOD", "value": "0"}]})
    }
}

/// Returns a hash of `text` that is short enough for an annotation.
pub fn fingerprint(text: &str) -> String {
    digest(&SHA256, text.as_bytes()).as_ref().iter().take(12).map(|byte| hex::encode([*byte])).collect()
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
