//! The pods that quorate has a part in: which are not ready, and why.

use futures::future::join_all;
use serde_json::Value;

use crate::{
    error::Error,
    inventory::Cluster,
    kubernetes::{
        Api, NodeObject,
        api::{NODES, SYSTEM_NAMESPACE},
        object::{self, Failing, Fate, name, text},
    },
};

/// The pods of a large cluster are mostly stuck for the same reason, so an error names only this many.
const MAX_PODS_SHOWN: usize = 6;
/// The values of the label `k8s-app` on the pods that quorate has a part in.
const OWN_APPS: [&str; 5] = ["kube-proxy", "kube-dns", "calico-node", "calico-kube-controllers", super::proof::APP];

pub async fn unready(api: &Api) -> Vec<Value> {
    let mut pods = api.list(&format!("{SYSTEM_NAMESPACE}/pods")).await.unwrap_or_default();
    pods.retain(|pod| {
        (is_own_app(pod) || text(pod, "/metadata/labels/tier") == Some("control-plane")) && !object::is_ready(pod)
    });
    pods
}

fn is_own_app(pod: &Value) -> bool {
    text(pod, "/metadata/labels/k8s-app").is_some_and(|app| OWN_APPS.contains(&app))
}

/// Deletes those of quorate's pods that an earlier run has seen fail. Their kubelets would wait up to five minutes before
/// they try again, although the operator has mended the cause.
pub async fn retry_failing(api: &Api) {
    let pods = unready(api).await;
    let failing = pods.iter().filter(|pod| is_own_app(pod) && object::failing_container(pod).is_some());
    join_all(failing.map(async |pod| api.delete(&format!("{SYSTEM_NAMESPACE}/pods/{}", name(pod))).await)).await;
}

/// Deletes the pods of CoreDNS and of Calico's controllers on Nodes that are neither listed nor Ready, as after a restore
/// on new hosts. Kubernetes would move those pods only after five minutes.
pub async fn move_off_abandoned_nodes(api: &Api, cluster: &Cluster) {
    let mut abandoned = NodeObject::parse_all(&api.list(NODES).await.unwrap_or_default());
    let listed = cluster.node_names();
    abandoned.retain(|name, node| !node.is_ready() && !listed.contains(name));
    for node in abandoned.keys() {
        let pods =
            api.list(&format!("{SYSTEM_NAMESPACE}/pods?fieldSelector=spec.nodeName={node}")).await.unwrap_or_default();
        let movable = pods.iter().filter(|pod| is_own_app(pod) && object::fate(pod) == Fate::Moves);
        // No kubelet is there to confirm a pod's end, and Calico's next controller starts only when the last one is gone.
        let delete =
            async |pod| api.delete(&format!("{SYSTEM_NAMESPACE}/pods/{}?gracePeriodSeconds=0", name(pod))).await;
        join_all(movable.map(delete)).await;
    }
}

async fn last_event(api: &Api, pod: &Value) -> Option<Value> {
    let events =
        api.list(&format!("{SYSTEM_NAMESPACE}/events?fieldSelector=involvedObject.name={}", name(pod))).await.ok()?;
    events.into_iter().max_by_key(|event| text(event, "/lastTimestamp").map(str::to_owned))
}

/// A pull shows no progress, and containerd ends one that has stalled by itself.
pub async fn is_any_pulling(api: &Api, pods: &[Value]) -> bool {
    let events = join_all(pods.iter().map(|pod| last_event(api, pod))).await;
    events.iter().flatten().any(|event| text(event, "/reason") == Some("Pulling"))
}

/// Adds to `error` why each pod is not ready, with the last lines of one that keeps exiting.
pub async fn explain(api: &Api, mut error: Error, mut pods: Vec<Value>) -> Error {
    let is_scheduled = |pod: &Value| text(pod, "/spec/nodeName").is_some();
    let mut help = "fix the cause that these lines show, or allow more time with --timeout";
    pods.sort_by_key(|pod| (object::failing_container(pod).is_none(), !is_scheduled(pod)));
    for pod in pods.iter().take(MAX_PODS_SHOWN) {
        error.details.extend(object::why_not_ready(pod).map(|(name, why)| (name, format!("{why:.400}"))));
        let lines = match object::failing_container(pod) {
            Some(Failing::Exits { container }) => api.last_log_lines(name(pod), container).await,
            Some(Failing::NoImage) => {
                help = "let the hosts reach the registry, or put the image in kubernetes.source";
                Vec::new()
            }
            None if !is_scheduled(pod) => Vec::new(),
            None => Vec::from_iter(
                last_event(api, pod).await.and_then(|event| Some(format!("{:.400}", text(&event, "/message")?))),
            ),
        };
        error.details.extend(lines.into_iter().map(|line| (String::new(), line)));
    }
    error.help(format!("{help}; then run `quorate up` again"))
}
