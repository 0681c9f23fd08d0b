//! Notices on its host that the kubelet or a pod of the control plane keeps exiting. The API cannot tell, because that
//! kubelet reports to it.

use std::collections::BTreeMap;

/// Prints the lines `restarts PROGRAM/INSTANCE COUNT`.
pub const SCRIPT: &str = include_str!("restarts.sh");
/// A program that has been restarted this often since the first report is in a crash loop.
const RESTARTS: u64 = 3;

#[derive(Default)]
pub struct CrashLoops {
    at_first: Option<BTreeMap<String, u64>>,
}

impl CrashLoops {
    /// Takes in a report of the script, and returns the name of a program that keeps exiting.
    pub fn find(&mut self, report: &str) -> Option<String> {
        let counts = restart_counts(report);
        let at_first = self.at_first.get_or_insert_with(|| counts.clone());
        let is_looping =
            |(program, count): &(&String, &u64)| **count >= RESTARTS + at_first.get(*program).unwrap_or(&0);
        counts.iter().find(is_looping).and_then(|(program, _)| program.split('/').next()).map(str::to_owned)
    }
}

fn restart_counts(report: &str) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::<String, u64>::new();
    for (program, count) in report.lines().filter_map(|line| line.strip_prefix("restarts ")?.split_once(' ')) {
        let highest = counts.entry(program.into()).or_default();
        *highest = count.parse().unwrap_or(0).max(*highest);
    }
    counts
}
