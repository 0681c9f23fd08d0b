//! The `latency` check: a round trip between two members is shorter than etcd's heartbeat interval.

use std::time::Duration;

use crate::preflight::{CheckResult, Evidence, FlowEnd, Message, flows::Flow};

/// etcd's default heartbeat interval, in milliseconds.
const HEARTBEAT: u64 = 100;

pub fn check(evidence: &Evidence) -> Vec<CheckResult> {
    let given = evidence.cluster.etcd.config.get("heartbeat-interval").and_then(serde_json::Value::as_u64);
    let heartbeat = given.unwrap_or(HEARTBEAT);
    let peers = || evidence.flows.iter().filter(|flow| flow.is_peer);
    let evaluate = |flow: &Flow| {
        // A round trip is the same from either end, and load only lengthens it, so the shorter measurement is used.
        let back = peers().find(|back| back.from == flow.to && back.to == flow.from).and_then(|back| back.round_trip);
        let result = match flow.round_trip.into_iter().chain(back).min() {
            None => CheckResult::skip("no connection to measure"),
            Some(time) if time > Duration::from_millis(heartbeat) => {
                let (from, millis) = (&flow.from, time.as_millis());
                let interval = millis.next_multiple_of(100);
                CheckResult::warn(
                    Message::with_source(
                        "a round trip from",
                        from,
                        format!("takes {millis} ms, and the heartbeat is {heartbeat} ms"),
                    ),
                    format!(
                        "set heartbeat-interval: {interval} and election-timeout: {} in `etcd.config`",
                        interval * 10
                    ),
                )
            }
            Some(time) => CheckResult::pass(format!(
                "a round trip takes {:.1} ms, and the heartbeat is {heartbeat} ms",
                time.as_secs_f64() * 1e3
            )),
        };
        let end = FlowEnd { from: flow.from.clone(), port: flow.port, blocked: None };
        CheckResult { flow: Some(end), ..result.on(&flow.to) }
    };
    peers().map(evaluate).collect()
}
