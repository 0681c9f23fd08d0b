//! What is wrong with the nodes that quorate has installed, and between an API server and etcd.

use super::{ApiServer, Observation, layout};
use crate::{
    diagnose::{Claim, Problem, ProblemId},
    etcd::Url,
    host::HostName,
    inventory::Cluster,
    observe::Observed,
    report::list,
};

/// Reports each API server and each node that is not ready. Without a quorum, none was asked.
pub fn node_problems(cluster: &Cluster, kubernetes: &Observation) -> Vec<Problem> {
    let problem = |id, host: &HostName, message: &str, evidence: &str| {
        let help = match kubernetes.node(host) {
            Some(_) => "run `quorate up`, which starts what has stopped, or else shows the cause".into(),
            None => format!("bring {host} back, then run `quorate up`"),
        };
        Claim::transient(id, Some(host), message, help).with_evidence(evidence)
    };
    let servers = kubernetes.unready_api_servers.iter();
    let servers =
        servers.map(|(host, why)| problem(ProblemId::ApiServerDown, host, "its API server is not ready", why));
    let nodes = cluster.node_hosts().filter_map(|host| {
        let (name, unready) = (host.name.node_name(), kubernetes.unready_nodes.as_ref()?);
        let why = unready.get(&name).map_or("the API server lists no such Node", String::as_str);
        let is_ready = kubernetes.ready_nodes.contains(&name);
        (!is_ready).then(|| problem(ProblemId::NodeNotReady, &host.name, "its Kubernetes node is not Ready", why))
    });
    servers.chain(nodes).collect()
}

/// Reports an API server whose endpoints are not the present members. Only a quorum can say who those are.
pub fn api_server_problem(
    cluster: &Cluster,
    observed: &Observed,
    host: &HostName,
    server: &ApiServer,
) -> Option<Problem> {
    let endpoints = observed.endpoints();
    (observed.has_quorum() && server.etcd_endpoints != endpoints.iter().cloned().collect()).then(|| {
        let message = "the etcd endpoints of its API server are not the present members";
        let help = match cluster.kubernetes.install {
            true => "run `quorate up`".into(),
            false => format!("set --etcd-servers={} in {}", Url::join(&endpoints), layout::API_SERVER_POD),
        };
        Claim::warning(ProblemId::ApiServerOutdated, Some(host), message, help)
            .with_evidence(format!("its manifest lists {}", list(&server.etcd_endpoints)))
    })
}
