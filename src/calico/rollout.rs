//! What Kubernetes says of Calico, and of any other network plugin.

use std::fmt;

use serde_json::Value;

use super::Network;
use crate::{
    error::Result,
    kubernetes::{
        Kubectl,
        object::{annotation, text},
    },
};

pub(super) const NAMESPACE: &str = "kube-system";
pub(super) const NODE: &str = "calico-node";
pub(super) const CONTROLLERS: &str = "calico-kube-controllers";
/// quorate's annotations record the digest of what was applied, and the network that it was for.
pub(super) const DIGEST: &str = "quorate/digest";
pub(super) const NETWORK: &str = "quorate/network";

/// The names of the DaemonSets of network plugins begin with these words.
const PLUGINS: [&str; 12] = [
    "antrea-agent",
    "aws-node",
    "calico-node",
    "canal",
    "cilium",
    "flannel",
    "kindnet",
    "kube-flannel",
    "kube-ovn-cni",
    "kube-router",
    "ovnkube-node",
    "weave-net",
];

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Rollout {
    /// The DaemonSet of a network that quorate did not prepare, as `namespace/name`.
    pub other_plugin: Option<String>,
    /// The network with which quorate applied Calico.
    pub network: Option<Network>,
    /// The version in the tag of the image that the DaemonSet names.
    pub version: Option<semver::Version>,
    nodes: Pods,
    controllers: Pods,
}

/// The pods of one DaemonSet or Deployment.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
struct Pods {
    digest: Option<String>,
    wanted: u64,
    /// The number of pods that have the latest spec.
    updated: u64,
    available: u64,
}

impl Pods {
    fn parse(object: &Value, [wanted, updated, available]: [&str; 3]) -> Self {
        let number = |pointer: &str| object.pointer(pointer).and_then(Value::as_u64).unwrap_or(0);
        // Until its controller has seen the latest spec, the status describes the spec before it.
        let is_current = number("/status/observedGeneration") >= number("/metadata/generation");
        Self {
            digest: annotation(object, DIGEST).map(str::to_owned),
            wanted: number(wanted),
            updated: if is_current { number(updated) } else { 0 },
            available: number(available),
        }
    }

    fn ready(&self) -> u64 {
        self.updated.min(self.available)
    }

    fn is_done(&self) -> bool {
        self.wanted > 0 && self.ready() >= self.wanted
    }
}

impl Rollout {
    pub(super) async fn read(kubectl: &Kubectl<'_>) -> Result<Self> {
        Ok(Self::parse(&kubectl.get(&["daemonsets,deployments", "--all-namespaces"]).await?))
    }

    fn parse(objects: &[Value]) -> Self {
        let mut rollout = Self::default();
        for object in objects {
            let [kind, namespace, name] =
                ["/kind", "/metadata/namespace", "/metadata/name"].map(|field| text(object, field).unwrap_or_default());
            match (kind, namespace, name) {
                ("DaemonSet", NAMESPACE, NODE) if annotation(object, DIGEST).is_some() => {
                    rollout.network = annotation(object, NETWORK).and_then(|json| serde_json::from_str(json).ok());
                    let image = text(object, "/spec/template/spec/containers/0/image");
                    rollout.version = image.and_then(|image| image.rsplit_once(":v")?.1.parse().ok());
                    let counts =
                        ["/status/desiredNumberScheduled", "/status/updatedNumberScheduled", "/status/numberAvailable"];
                    rollout.nodes = Pods::parse(object, counts);
                }
                ("Deployment", NAMESPACE, CONTROLLERS) => {
                    let counts = ["/spec/replicas", "/status/updatedReplicas", "/status/availableReplicas"];
                    rollout.controllers = Pods::parse(object, counts);
                }
                ("DaemonSet", ..) if is_plugin(name) => rollout.other_plugin = Some(format!("{namespace}/{name}")),
                _ => {}
            }
        }
        rollout
    }

    /// Makes the rollout that the planner predicts after an apply.
    pub(super) fn finished(network: Network, digest: String) -> Self {
        let pods = Pods { digest: Some(digest), wanted: 1, updated: 1, available: 1 };
        Self { other_plugin: None, network: Some(network), version: None, nodes: pods.clone(), controllers: pods }
    }

    pub fn is_applied(&self) -> bool {
        self.nodes.digest.is_some()
    }

    /// Returns true if the kustomization that was applied last has this digest.
    pub fn has_digest(&self, digest: &str) -> bool {
        [&self.nodes, &self.controllers].iter().all(|pods| pods.digest.as_deref() == Some(digest))
    }

    pub fn is_done(&self) -> bool {
        self.is_done_but_for(0)
    }

    /// Returns true if at most this many nodes are without a ready pod.
    pub fn is_done_but_for(&self, nodes: u64) -> bool {
        Pods { wanted: self.nodes.wanted.saturating_sub(nodes), ..self.nodes.clone() }.is_done()
            && self.controllers.is_done()
    }

    /// Returns a number that grows as the rollout goes on.
    pub fn progress(&self) -> u64 {
        [&self.nodes, &self.controllers].iter().map(|pods| pods.updated + pods.ready()).sum()
    }
}

fn is_plugin(name: &str) -> bool {
    // These DaemonSets are no plugins, although their names begin like a plugin's.
    let is_namesake = ["aws-node-", "calico-node-"].iter().any(|prefix| name.starts_with(prefix));
    !is_namesake && PLUGINS.iter().any(|plugin| name.starts_with(plugin))
}

impl fmt::Display for Rollout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { nodes, controllers, .. } = self;
        write!(f, "{} of {} nodes ready, controllers ", nodes.ready(), nodes.wanted)?;
        f.write_str(if controllers.is_done() { "ready" } else { "not ready" })
    }
}

/// Returns the name of each of Calico's pods that is not ready, and a line with its node and the reason.
pub(super) async fn unready_pods(kubectl: &Kubectl<'_>) -> Result<Vec<(String, String)>> {
    kubectl.unready_pods(NAMESPACE, &format!("k8s-app in ({NODE},{CONTROLLERS})")).await
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(kind: &str, name: &str, seen: u64) -> Value {
        json!({
            "kind": kind,
            "metadata": {"namespace": NAMESPACE, "name": name, "generation": 2, "annotations": {DIGEST: "d"}},
            "spec": {"replicas": 1},
            "status": {
                "observedGeneration": seen,
                "desiredNumberScheduled": 3, "updatedNumberScheduled": 3, "numberAvailable": 3,
                "updatedReplicas": 1, "availableReplicas": 1,
            },
        })
    }

    #[test]
    fn the_status_of_an_earlier_spec_is_no_rollout() {
        let rollout = |seen| Rollout::parse(&[object("DaemonSet", NODE, seen), object("Deployment", CONTROLLERS, 2)]);
        assert!(!rollout(1).is_done() && rollout(2).is_done() && rollout(2).has_digest("d"));
    }

    #[test]
    fn a_calico_that_is_not_ours_is_another_plugin_and_a_namesake_is_not() {
        let mut theirs = object("DaemonSet", NODE, 2);
        theirs["metadata"]["annotations"] = json!({});
        assert_eq!(Rollout::parse(&[theirs]).other_plugin.unwrap(), "kube-system/calico-node");
        assert_eq!(Rollout::parse(&[object("DaemonSet", "aws-node-termination-handler", 2)]).other_plugin, None);
    }
}
