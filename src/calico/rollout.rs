//! What Kubernetes says of Calico, and of any other network plugin.

use std::fmt;

use serde_json::Value;

use super::Network;

pub(super) const NAMESPACE: &str = "kube-system";
pub(super) const NODE: &str = "calico-node";
pub(super) const CONTROLLERS: &str = "calico-kube-controllers";
/// Our annotations: what was applied, and the network that it was for.
pub(super) const DIGEST: &str = "quorate/digest";
pub(super) const NETWORK: &str = "quorate/network";

/// How the names of other plugins' DaemonSets begin.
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
    pub rival: Option<String>,
    /// What our Calico was applied with.
    pub network: Option<Network>,
    nodes: Pods,
    controllers: Pods,
}

/// Those of one DaemonSet or Deployment.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
struct Pods {
    digest: Option<String>,
    wanted: u64,
    /// Those of the latest spec.
    updated: u64,
    available: u64,
}

fn text<'a>(object: &'a Value, pointer: &str) -> Option<&'a str> {
    object.pointer(pointer)?.as_str()
}

fn annotation<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    object.pointer("/metadata/annotations")?.get(name)?.as_str()
}

fn condition<'a>(object: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    let mut conditions = object.pointer("/status/conditions")?.as_array()?.iter();
    conditions.find(|one| text(one, "/type") == Some(kind) && text(one, "/status") == Some(status))
}

pub(super) fn is_established(crd: &Value, name: &str) -> bool {
    text(crd, "/metadata/name") == Some(name) && condition(crd, "Established", "True").is_some()
}

impl Pods {
    fn parse(object: &Value, [wanted, updated, available]: [&str; 3]) -> Self {
        let number = |pointer: &str| object.pointer(pointer).and_then(Value::as_u64).unwrap_or(0);
        // Until its controller has seen the latest spec, the status is that of the one before.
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
    /// From all DaemonSets and Deployments.
    pub(super) fn parse(objects: &[Value]) -> Self {
        let mut rollout = Self::default();
        for object in objects {
            let [kind, namespace, name] =
                ["/kind", "/metadata/namespace", "/metadata/name"].map(|field| text(object, field).unwrap_or_default());
            match (kind, namespace, name) {
                ("DaemonSet", NAMESPACE, NODE) if annotation(object, DIGEST).is_some() => {
                    rollout.network = annotation(object, NETWORK).and_then(|json| serde_json::from_str(json).ok());
                    let counts =
                        ["/status/desiredNumberScheduled", "/status/updatedNumberScheduled", "/status/numberAvailable"];
                    rollout.nodes = Pods::parse(object, counts);
                }
                ("Deployment", NAMESPACE, CONTROLLERS) => {
                    let counts = ["/spec/replicas", "/status/updatedReplicas", "/status/availableReplicas"];
                    rollout.controllers = Pods::parse(object, counts);
                }
                ("DaemonSet", ..) if is_plugin(name) => rollout.rival = Some(format!("{namespace}/{name}")),
                _ => {}
            }
        }
        rollout
    }

    /// One that has finished.
    pub fn expected(network: Network, digest: String) -> Self {
        let pods = Pods { digest: Some(digest), wanted: 1, updated: 1, available: 1 };
        Self { rival: None, network: Some(network), nodes: pods.clone(), controllers: pods }
    }

    pub fn is_applied(&self) -> bool {
        self.nodes.digest.is_some()
    }

    /// Whether what was applied last has this digest.
    pub fn is_of(&self, digest: &str) -> bool {
        [&self.nodes, &self.controllers].iter().all(|pods| pods.digest.as_deref() == Some(digest))
    }

    pub fn is_done(&self) -> bool {
        self.nodes.is_done() && self.controllers.is_done()
    }

    /// Grows as the rollout goes on.
    pub fn progress(&self) -> u64 {
        [&self.nodes, &self.controllers].iter().map(|pods| pods.updated + pods.ready()).sum()
    }
}

fn is_plugin(name: &str) -> bool {
    // These share the beginning of their names with a plugin, and are none.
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

/// For a pod that is not ready: its name, and its node with the reason.
pub(super) fn stuck(pod: &Value) -> Option<(String, String)> {
    let list = |pointer: &'static str| pod.pointer(pointer).and_then(Value::as_array).into_iter().flatten();
    if condition(pod, "Ready", "True").is_some() {
        return None;
    }
    let why = |state: &Value| {
        ["/reason", "/message"].iter().filter_map(|key| text(state, key)).collect::<Vec<_>>().join(": ")
    };
    let mut containers = list("/status/initContainerStatuses").chain(list("/status/containerStatuses"));
    let container = containers.find_map(|container| {
        let state = container.get("state")?;
        let failed = state.get("terminated").filter(|end| end.get("exitCode") != Some(&0.into()));
        let reason = match state.get("waiting").or(failed) {
            Some(state) => why(state),
            None if state.get("running").is_some() && container.get("ready") != Some(&true.into()) => {
                "it runs, and is not ready".into()
            }
            None => return None,
        };
        Some(format!("{}: {reason}", text(container, "/name")?))
    });
    let reason = container.or(condition(pod, "PodScheduled", "False").map(why));
    let reason = reason.unwrap_or_else(|| "no kubelet has started it".into());
    let node = text(pod, "/spec/nodeName").map_or("on no node yet".into(), |node| format!("on {node}"));
    Some((text(pod, "/metadata/name")?.into(), format!("{node}: {reason}")))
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
        assert!(!rollout(1).is_done() && rollout(2).is_done() && rollout(2).is_of("d"));
    }

    #[test]
    fn a_calico_that_is_not_ours_is_a_rival_and_a_namesake_is_not() {
        let mut theirs = object("DaemonSet", NODE, 2);
        theirs["metadata"]["annotations"] = json!({});
        assert_eq!(Rollout::parse(&[theirs]).rival.unwrap(), "kube-system/calico-node");
        assert_eq!(Rollout::parse(&[object("DaemonSet", "aws-node-termination-handler", 2)]).rival, None);
    }
}
