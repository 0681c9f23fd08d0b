//! Asks a node's host why the node does not work.

use crate::{
    host::{Address, Host},
    kubernetes::{
        layout,
        spec::{NodeSpec, Spec},
    },
    ssh::Script,
};

/// Returns what the host's services and control-plane pods have last complained of, and which API servers the host
/// cannot connect to. Each line comes with its source.
pub async fn gather(host: &Host, spec: &Spec, node: &NodeSpec) -> Vec<(String, String)> {
    // A control plane's proxy prefers its own API server, whose log says more than a shut port.
    let api_servers = spec
        .api_servers
        .iter()
        .filter(|_| !node.is_control_plane())
        .map(|ip| Address::Ip(*ip).with_port(layout::API_PORT));
    let endpoints: Vec<String> =
        if spec.settings.endpoint.is_some() { vec![spec.endpoint()] } else { api_servers.collect() };
    let script = Script::new("find out why the node does not work", include_str!("evidence.sh")).args(endpoints);
    let evidence = host.run(script).await.unwrap_or_else(|error| format!("ssh {}", error.message));
    let lines = evidence.lines().filter_map(|line| line.split_once(' '));
    lines.map(|(source, line)| (source.into(), format!("{line:.400}"))).collect()
}
