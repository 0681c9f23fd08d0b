//! Keeps the API within every node's reach while one API server is away.

use std::net::IpAddr;

use futures::future::{join_all, select_ok};

use super::wait;
use crate::{
    apply::Apply,
    error::{Error, ErrorId, Result},
    kubernetes::{Api, NodeSpec, Spec},
    ssh::Script,
};

/// Returns once another API server is ready, and no node's proxy uses the one on `node`. This is the gate for API
/// servers: while there are two or more, one always serves.
pub async fn leave(apply: &Apply<'_>, spec: &Spec, node: &NodeSpec) -> Result<()> {
    let message = format!("the API server on {} must stop, and no other is ready to serve meanwhile", node.host);
    let failure = Error::failed(ErrorId::ApiServer, message)
        .help("run `quorate status` to see what is wrong with the others, then run the same command again");
    let others: Vec<&NodeSpec> = spec.control_planes().filter(|other| other.host != node.host).collect();
    if others.is_empty() {
        return Err(failure);
    }
    let if_ready = async |other: &NodeSpec| {
        Api::on(apply.observer, &other.host, other.ip)?.require_ready().await.map(|()| other.ip)
    };
    let spare = wait::retry(apply, async || {
        select_ok(others.iter().map(|other| Box::pin(if_ready(other)))).await.map(|(ip, _)| ip)
    });
    let spare = spare.await.map_err(|error| failure.detail("last answer", error.message))?;
    steer(apply, spec.nodes.iter(), &[spare, node.ip]).await;
    Ok(())
}

/// Moves the proxies that prefer the API server on `node` back to it, so that the servers share the load again.
pub async fn come_back(apply: &Apply<'_>, spec: &Spec, node: &NodeSpec) {
    let prefers_it = |other: &&NodeSpec| spec.proxy_targets(other).is_some_and(|ips| ips.first() == Some(&node.ip));
    steer(apply, spec.nodes.iter().filter(prefers_it), &[node.ip]).await;
}

/// A proxy that cannot be moved finds another server by itself, only a few seconds later.
async fn steer(apply: &Apply<'_>, nodes: impl Iterator<Item = &NodeSpec>, to_and_from: &[IpAddr]) {
    let steer = async |node: &NodeSpec| {
        let script = Script::new("move the node's proxy", include_str!("steer.sh")).args(to_and_from);
        apply.observer.fleet.host(&node.host)?.run(script).await
    };
    join_all(nodes.map(steer)).await;
}
