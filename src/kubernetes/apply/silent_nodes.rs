//! Finds the Nodes that still count as Ready although their kubelet is gone, as after a wipe or a restore on new hosts.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use serde_json::json;

use super::wait;
use crate::{
    apply::Apply,
    error::{Error, ErrorId, Result},
    kubernetes::{
        Api, NodeObject, NodeSpec, Spec,
        api::{NODE_LEASES, NODES},
        object::{self, text},
    },
};

/// A kubelet that has not renewed its Lease in this time has missed a renewal.
const SILENCE: Duration = Duration::from_secs(15);

pub async fn mark(apply: &Apply<'_>, spec: &Spec, joining: &[NodeSpec]) -> Result<()> {
    let objects = NodeObject::parse_all(&wait::ask(apply, spec, async |api| api.list(NODES).await).await?);
    let listed = apply.observer.cluster.node_names();
    let (mut silent, mut suspects) = (BTreeSet::new(), BTreeSet::new());
    for (name, object) in objects.into_iter().filter(|(_, object)| object.is_ready()) {
        match joining.iter().find(|node| node.host.node_name() == name) {
            Some(node) if object.ip == Some(node.ip) => silent.insert(name),
            None if listed.contains(&name) => continue,
            Some(_) | None => suspects.insert(name),
        };
    }
    let without_renewal = without_renewal(apply, spec, suspects.clone()).await?;
    let is_taken = |node: &&NodeSpec| suspects.difference(&without_renewal).any(|name| *name == node.host.node_name());
    if let Some(node) = joining.iter().find(is_taken) {
        let help = format!("switch that host off, or list it as {0} and run `quorate node remove {0}`", node.host);
        let message = "a kubelet at another address still reports as this node";
        return Err(Error::failed(ErrorId::KubernetesChanged, message).on(&node.host).help(help));
    }
    let unknown =
        json!({"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown", "message": "The kubelet is gone."});
    for name in silent.union(&without_renewal) {
        let (path, patch) = (format!("{NODES}/{name}/status"), json!({"status": {"conditions": [unknown]}}));
        wait::ask(apply, spec, async |api| api.patch(&path, &patch).await).await?;
    }
    Ok(())
}

async fn without_renewal(apply: &Apply<'_>, spec: &Spec, mut names: BTreeSet<String>) -> Result<BTreeSet<String>> {
    let (at_first, began) = (wait::ask(apply, spec, renewals).await?, Instant::now());
    while !names.is_empty() && began.elapsed() < SILENCE {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let now = wait::ask(apply, spec, renewals).await?;
        names.retain(|name| now.get(name) == at_first.get(name));
    }
    Ok(names)
}

async fn renewals(api: &Api) -> Result<BTreeMap<String, String>> {
    let renewal = |lease| Some((object::name(lease).to_owned(), text(lease, "/spec/renewTime")?.to_owned()));
    Ok(api.list(NODE_LEASES).await?.iter().filter_map(renewal).collect())
}
