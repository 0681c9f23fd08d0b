//! Reads Kubernetes objects, as kubectl prints them in JSON.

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

pub(super) fn is_established(crd: &Value, name: &str) -> bool {
    text(crd, "/metadata/name") == Some(name) && condition(crd, "Established", "True").is_some()
}

/// Returns the name of a pod that is not ready, and a line with its node and the reason.
pub(super) fn why_not_ready(pod: &Value) -> Option<(String, String)> {
    if condition(pod, "Ready", "True").is_some() {
        return None;
    }
    let list = |pointer: &'static str| pod.pointer(pointer).and_then(Value::as_array).into_iter().flatten();
    let mut containers = list("/status/initContainerStatuses").chain(list("/status/containerStatuses"));
    let reason = containers.find_map(container_trouble).or(condition(pod, "PodScheduled", "False").map(reason));
    let reason = reason.unwrap_or_else(|| "no kubelet has started it".into());
    let node = text(pod, "/spec/nodeName").map_or("on no node yet".into(), |node| format!("on {node}"));
    Some((text(pod, "/metadata/name")?.into(), format!("{node}: {reason}")))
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
