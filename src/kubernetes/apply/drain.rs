//! Moves the pods off a node, as fast as their disruption budgets allow.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::wait;
use crate::{
    apply::Apply,
    error::{Error, ErrorId, Result},
    host::HostName,
    kubernetes::{
        Api, NodeObject, Spec,
        api::{NODES, SYSTEM_NAMESPACE},
        cluster_objects::CORDONED,
        object::{self, Fate},
    },
    report::{count, duration},
};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// The last CoreDNS pod that is ready stays for this long, unless another one takes over. It has no disruption budget.
const DNS_HANDOVER: Duration = Duration::from_secs(30);
/// Kubernetes takes at most this long to notice that a node's host is dead.
const NODE_GRACE: Duration = Duration::from_secs(60);

/// A pod that is still on the node.
struct Straggler {
    name: String,
    why: String,
    /// How long the pod may take to end, now that it has been evicted.
    grace: Duration,
}

pub async fn drain(apply: &Apply<'_>, spec: &Spec, host: &HostName, for_good: bool) -> Result<()> {
    wait::ask(apply, spec, async |api| cordon(api, host).await).await?;
    let may_be_dead = apply.observer.fleet.host(host).is_err();
    let (began, mut last_progress, mut fewest) = (Instant::now(), Instant::now(), usize::MAX);
    loop {
        let spares_dns = began.elapsed() < DNS_HANDOVER.min(apply.stall_timeout / 2);
        let left = wait::ask(apply, spec, async |api| evict(api, host, for_good, spares_dns).await).await?;
        let Some(first) = left.first() else { return Ok(()) };
        let grace = left.iter().map(|pod| pod.grace).chain(may_be_dead.then_some(NODE_GRACE)).max().unwrap_or_default();
        apply.progress(Some(host), format!("{} left, such as {}: {}", count(left.len(), "pod"), first.name, first.why));
        if left.len() < fewest {
            (fewest, last_progress) = (left.len(), Instant::now());
        } else if last_progress.elapsed() > apply.stall_timeout + grace {
            let message = format!("the drain has made no progress in {}", duration(last_progress.elapsed()));
            let details = left.into_iter().map(|pod| (pod.name, pod.why)).collect();
            return Err(Error { details, ..Error::failed(ErrorId::Drain, message) }.on(host).help(
                "give these pods more replicas or room on other nodes, or change their budgets; then run the same command again",
            ));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

pub async fn uncordon(api: &Api, host: &HostName) -> Result<()> {
    if read_node(api, host).await?.is_none_or(|node| !node.is_cordoned_by_quorate) {
        return Ok(());
    }
    api.patch(&path(host), &json!({"metadata": {"annotations": {CORDONED: null}}, "spec": {"unschedulable": null}}))
        .await
}

pub async fn delete_node(api: &Api, host: &HostName) -> Result<()> {
    api.delete(&path(host)).await
}

async fn cordon(api: &Api, host: &HostName) -> Result<()> {
    if read_node(api, host).await?.is_none_or(|node| node.is_cordoned) {
        return Ok(());
    }
    api.patch(&path(host), &json!({"metadata": {"annotations": {CORDONED: "true"}}, "spec": {"unschedulable": true}}))
        .await
}

/// Asks once for the eviction of each pod, and returns the pods that are still there.
async fn evict(api: &Api, host: &HostName, for_good: bool, spares_dns: bool) -> Result<Vec<Straggler>> {
    // The pods of a node that is not Ready serve nobody, and no kubelet may be there to end them.
    if read_node(api, host).await?.is_none_or(|node| !node.is_ready()) {
        return Ok(Vec::new());
    }
    let mut dns = api.list(&format!("{SYSTEM_NAMESPACE}/pods?labelSelector=k8s-app=kube-dns")).await?;
    let has_dns_replicas = dns.len() > 1;
    dns.retain(|pod| object::is_ready(pod) && !object::is_terminating(pod));
    let must_go = |pod: &Value| object::fate(pod) == Fate::Moves || for_good && object::fate(pod) == Fate::IsLost;
    let mut left = Vec::new();
    for pod in api.pods_on(host).await?.into_iter().filter(must_go) {
        let name = object::full_name(&pod);
        let why = match dns.as_slice() {
            _ if object::is_terminating(&pod) => "it has been evicted, and has not ended yet".into(),
            [last] if spares_dns && has_dns_replicas && object::full_name(last) == name => {
                "no other CoreDNS pod is ready yet".into()
            }
            _ => {
                dns.retain(|other| object::full_name(other) != name);
                api.evict(&pod).await?.unwrap_or_else(|| "it has been evicted".into())
            }
        };
        let grace = pod.pointer("/metadata/deletionGracePeriodSeconds").and_then(Value::as_u64).unwrap_or(0);
        left.push(Straggler { name, why, grace: Duration::from_secs(grace.min(u32::MAX.into())) });
    }
    Ok(left)
}

async fn read_node(api: &Api, host: &HostName) -> Result<Option<NodeObject>> {
    Ok(api.get(&path(host)).await?.as_ref().map(NodeObject::parse))
}

fn path(host: &HostName) -> String {
    format!("{NODES}/{}", host.node_name())
}
