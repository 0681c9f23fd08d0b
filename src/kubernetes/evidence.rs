//! Asks a node's host why the node does not work.

use crate::{host::Host, ssh::Script};

/// Returns what the host's services and control-plane pods have last complained of, and which of the API's `endpoints`
/// the host cannot connect to. Each line comes with its source.
pub async fn gather(host: &Host, endpoints: &[String]) -> Vec<(String, String)> {
    let script = Script::new("find out why the node does not work", include_str!("evidence.sh")).args(endpoints);
    let evidence = host.run(script).await.unwrap_or_else(|error| format!("ssh {}", error.message));
    let lines = evidence.lines().filter_map(|line| line.split_once(' '));
    lines.map(|(source, line)| (source.into(), format!("{line:.400}"))).collect()
}
