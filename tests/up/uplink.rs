//! Limits and counts what the controller sends. Frames between two hosts do not pass the bridge's own queue.

use crate::lab::Lab;

/// `rate` is in the words of tc, such as `50mbit`.
pub fn limit(lab: &Lab, rate: &str) {
    lab.controller_sh(&format!("tc qdisc replace dev br0 root tbf rate {rate} burst 256kb latency 100ms"));
}

/// This counts only after `limit`.
pub fn bytes_sent_during(lab: &Lab, work: impl FnOnce()) -> u64 {
    let sent = || lab.try_controller_sh("tc -s -j qdisc show dev br0").success().json()[0]["bytes"].as_u64().unwrap();
    let before = sent();
    work();
    sent() - before
}
