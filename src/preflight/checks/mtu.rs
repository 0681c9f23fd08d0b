//! The `mtu` check: full-size packets pass between members, and not only small packets.

use crate::preflight::{
    CheckResult, Evidence, FlowEnd, Message,
    flows::{Flow, Outcome, PADDING},
};

pub fn check(evidence: &Evidence) -> Vec<CheckResult> {
    evidence.flows.iter().filter(|flow| flow.is_peer).map(evaluate).collect()
}

fn evaluate(flow: &Flow) -> CheckResult {
    let result = match flow.large_packets_arrive {
        Some(true) => CheckResult::pass(format!("{PADDING} bytes arrive whole")),
        Some(false) => CheckResult::fail(
            Message::with_source(
                "large packets from",
                &flow.from,
                format!("vanish: a short message arrives, one of {PADDING} bytes does not"),
            ),
            "give both hosts an MTU that every link between them carries: ip link set DEVICE mtu 1400",
        ),
        None if flow.outcome != Outcome::Open => CheckResult::skip("the peer port was not reached"),
        None if flow.has_listener => {
            CheckResult::skip("the peer port is in use, and no test data is sent to a running program")
        }
        None => CheckResult::skip("ss does not show the connection"),
    };
    CheckResult {
        flow: Some(FlowEnd { from: flow.from.clone(), port: flow.port, blocked: None }),
        ..result.on(&flow.to)
    }
}
