//! Waits until the API servers and the nodes are ready.

use std::cell::RefCell;

use futures::future::join_all;
use serde_json::Value;

use super::{api_server, pods, wait};
use crate::{
    apply::Apply,
    error::{Error, ErrorId, Result},
    kubernetes::{
        Api,
        api::NODES,
        evidence,
        object::{self, text},
        spec::{NodeSpec, Spec},
    },
    report::list,
};

/// Many nodes mostly lag for the same reason, so only this many hosts are asked for it.
const MAX_NODES_ASKED: usize = 3;

pub async fn await_nodes(apply: &Apply<'_>, spec: &Spec, has_network: bool) -> Result<()> {
    let apis = wait::api_servers(apply, spec)?;
    if let Some(api) = apis.first() {
        futures::join!(pods::retry_failing(api), pods::move_off_abandoned_nodes(api, &apply.observer.cluster));
    }
    let suspects = RefCell::new(Vec::new());
    let failure = Error::failed(ErrorId::NodeNotReady, "Kubernetes does not come up");
    let outcome = wait::until(apply, spec, failure, async |api| {
        let answers = join_all(apis.iter().map(Api::require_ready)).await;
        let mut lagging: Vec<(&NodeSpec, String)> = spec
            .control_planes()
            .zip(answers)
            .filter_map(|(node, answer)| Some((node, answer.err()?.message)))
            .collect();
        if lagging.is_empty() {
            let objects = api.list(NODES).await?;
            lagging.extend(spec.nodes.iter().filter_map(|node| Some((node, what_lags(node, &objects, has_network)?))));
        }
        let (nodes, reasons): (Vec<&NodeSpec>, Vec<String>) = lagging.into_iter().unzip();
        suspects.replace(nodes);
        Ok((!reasons.is_empty()).then(|| list(reasons)))
    })
    .await;
    let Err(mut error) = outcome else { return Ok(()) };
    for node in suspects.take().into_iter().take(MAX_NODES_ASKED) {
        let lines = evidence::gather(apply.observer.fleet.host(&node.host)?, &spec.endpoints_to_probe(node)).await;
        error.details.extend(lines.into_iter().map(|(source, line)| (format!("{source} on {}", node.host), line)));
    }
    Err(error)
}

/// The Node of a host that was away for less than a minute has stayed Ready, so only its boot id proves anything.
pub async fn await_rebooted_node(apply: &Apply<'_>, spec: &Spec, node: &NodeSpec) -> Result<()> {
    let (host, path) = (apply.observer.fleet.host(&node.host)?, format!("{NODES}/{}", node.host.node_name()));
    let boot_id = host.boot_id().await?;
    let failure = Error::failed(ErrorId::NodeNotReady, "the node does not come back");
    let outcome = wait::until(apply, spec, failure, async |api| {
        if node.is_control_plane() {
            Api::on(apply.observer, &node.host, node.ip)?.require_ready().await?;
        }
        Ok(match api.get(&path).await? {
            Some(object) if text(&object, "/status/nodeInfo/bootID") == Some(&boot_id) => {
                what_lags(node, &[object], true)
            }
            Some(_) | None => Some("its kubelet has not reported since the boot".into()),
        })
    });
    if let Err(mut error) = outcome.await {
        error.details.extend(evidence::gather(host, &spec.endpoints_to_probe(node)).await);
        return Err(error.on(&node.host));
    }
    api_server::come_back(apply, spec, node).await;
    Ok(())
}

fn what_lags(node: &NodeSpec, objects: &[Value], has_network: bool) -> Option<String> {
    let name = node.host.node_name();
    match objects.iter().find(|object| text(object, "/metadata/name") == Some(&name)) {
        Some(object) if !has_network || object::is_ready(object) => None,
        Some(object) => Some(format!("{name} is not Ready ({})", object::why_node_is_not_ready(object))),
        None => Some(format!("{name} has not registered")),
    }
}
