//! Reads Kubernetes objects, as the API returns them in JSON.

use serde_json::Value;

pub fn text<'a>(object: &'a Value, pointer: &str) -> Option<&'a str> {
    object.pointer(pointer)?.as_str()
}

pub fn annotation<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    object.pointer("/metadata/annotations")?.get(name)?.as_str()
}

fn condition<'a>(object: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    let mut conditions = object.pointer("/status/conditions")?.as_array()?.iter();
    conditions.find(|one| text(one, "/type") == Some(kind) && text(one, "/status") == Some(status))
}

/// Returns true for a pod or a Node that is Ready.
pub(super) fn is_ready(object: &Value) -> bool {
    condition(object, "Ready", "True").is_some()
}

pub(super) fn name(object: &Value) -> &str {
    text(object, "/metadata/name").unwrap_or_default()
}

/// Returns `NAMESPACE/NAME`.
pub(super) fn full_name(object: &Value) -> String {
    format!("{}/{}", text(object, "/metadata/namespace").unwrap_or_default(), name(object))
}

pub(super) fn is_terminating(object: &Value) -> bool {
    text(object, "/metadata/deletionTimestamp").is_some()
}

/// What becomes of a pod when its node is drained.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    /// The pod belongs to its node, as a static pod or a DaemonSet's does, or it has ended.
    Stays,
    /// A controller makes another pod on another node.
    Moves,
    /// No controller would make the pod again.
    IsLost,
}

pub(super) fn fate(pod: &Value) -> Fate {
    let mut owners = pod.pointer("/metadata/ownerReferences").and_then(Value::as_array).into_iter().flatten();
    match owners.find(|owner| owner["controller"] == true).and_then(|owner| text(owner, "/kind")) {
        _ if matches!(text(pod, "/status/phase"), Some("Succeeded" | "Failed")) => Fate::Stays,
        Some("DaemonSet" | "Node") => Fate::Stays,
        Some(_) => Fate::Moves,
        None => Fate::IsLost,
    }
}

/// Returns how many of a DaemonSet's or Deployment's pods are not yet available with the latest spec.
pub(super) fn pods_to_roll_out(object: &Value) -> u64 {
    let number = |pointers: &[&str]| pointers.iter().find_map(|it| object.pointer(it)?.as_u64()).unwrap_or(0);
    let wanted = number(&["/status/desiredNumberScheduled", "/spec/replicas"]);
    let updated = number(&["/status/updatedNumberScheduled", "/status/updatedReplicas"]);
    let unavailable = number(&["/status/numberUnavailable", "/status/unavailableReplicas"]);
    let is_seen = number(&["/status/observedGeneration"]) >= number(&["/metadata/generation"]);
    if is_seen { wanted.saturating_sub(updated).max(unavailable) } else { wanted }
}

pub(super) fn why_node_is_not_ready(node: &Value) -> &str {
    let unready = condition(node, "Ready", "False").or(condition(node, "Ready", "Unknown"));
    unready.and_then(|condition| text(condition, "/message")).unwrap_or("its kubelet has not reported yet")
}

pub(super) fn is_established(crd: &Value, name: &str) -> bool {
    text(crd, "/metadata/name") == Some(name) && condition(crd, "Established", "True").is_some()
}

/// Returns the name of a pod that is not ready, and a line with its node and the reason.
pub(super) fn why_not_ready(pod: &Value) -> Option<(String, String)> {
    if is_ready(pod) {
        return None;
    }
    let reason = containers(pod).find_map(container_trouble).or(condition(pod, "PodScheduled", "False").map(reason));
    let reason = reason.unwrap_or_else(|| "no kubelet has started it".into());
    let node = text(pod, "/spec/nodeName").map_or("on no node yet".into(), |node| format!("on {node}"));
    Some((text(pod, "/metadata/name")?.into(), format!("{node}: {reason}")))
}

/// Why a container does not run, and is not about to.
pub(super) enum Failing<'a> {
    NoImage,
    Exits { container: &'a str },
}

pub(super) fn failing_container(pod: &Value) -> Option<Failing<'_>> {
    /// A container may exit this often while what it depends on is still starting.
    const FEW_RESTARTS: u64 = 2;
    containers(pod).find_map(|container| match text(container, "/state/waiting/reason") {
        Some("ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName") => Some(Failing::NoImage),
        Some("CrashLoopBackOff") if container.get("restartCount")?.as_u64()? > FEW_RESTARTS => {
            Some(Failing::Exits { container: text(container, "/name")? })
        }
        Some(_) | None => None,
    })
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    let list = |pointer: &'static str| pod.pointer(pointer).and_then(Value::as_array).into_iter().flatten();
    list("/status/initContainerStatuses").chain(list("/status/containerStatuses"))
}

fn container_trouble(container: &Value) -> Option<String> {
    let state = container.get("state")?;
    let failed = state.get("terminated").filter(|end| end.get("exitCode") != Some(&0.into()));
    let trouble = match state.get("waiting").or(failed) {
        Some(state) => reason(state),
        None if state.get("running").is_some() && container.get("ready") != Some(&true.into()) => {
            "it runs, and is not ready".into()
        }
        None => return None,
    };
    Some(format!("{}: {trouble}", text(container, "/name")?))
}

fn reason(state: &Value) -> String {
    ["/reason", "/message"].iter().filter_map(|key| text(state, key)).collect::<Vec<_>>().join(": ")
}
