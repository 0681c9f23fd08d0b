//! `mtu`: full-size packets pass between members, as small ones do.

use crate::preflight::{
    Evidence, Finding, FlowEnd,
    flows::{Flow, Outcome, PADDING},
};

pub fn check(evidence: &Evidence) -> Vec<Finding> {
    evidence.flows.iter().filter(|flow| flow.is_peer).map(judge).collect()
}

fn judge(flow: &Flow) -> Finding {
    let finding = match flow.carries_large {
        Some(true) => Finding::pass(format!("{PADDING} bytes arrive whole")),
        Some(false) => Finding::fail(
            format!(
                "large packets from {} vanish: a short message arrives, one of {PADDING} bytes does not",
                flow.from
            ),
            "give both hosts an MTU that every link between them carries: ip link set DEVICE mtu 1400",
        ),
        None if flow.outcome != Outcome::Open => Finding::skip("the peer port was not reached"),
        None if flow.is_served => Finding::skip("the peer port is in use, and what listens there is left in peace"),
        None => Finding::skip("ss does not show the connection"),
    };
    Finding { flow: Some(FlowEnd { from: flow.from.clone(), port: flow.port, blocked: None }), ..finding.on(&flow.to) }
}
