//! The `fsync` check: the disk under the data folder syncs fast enough for etcd's write-ahead log.

use crate::preflight::{CheckResult, Evidence, SurveyedHost, survey::SYNC_LIMIT};

pub fn check(evidence: &Evidence, host: &SurveyedHost) -> Vec<CheckResult> {
    let (folder, limit) = (&evidence.cluster.etcd.data_dir, SYNC_LIMIT.as_millis());
    let help = "set `etcd.data_dir` to a folder on an SSD that nothing else writes to";
    let result = match host.survey.sync_time() {
        Some(time) => {
            let millis = time.as_secs_f64() * 1e3;
            let message = format!("a synced write for {folder} takes {millis:.1} ms, and the limit is {limit} ms");
            if time > SYNC_LIMIT { CheckResult::warn(message, help) } else { CheckResult::pass(message) }
        }
        None => {
            let output = host.survey.lines("syncs").next().and_then(|line| line.rsplit(": ").next());
            CheckResult::skip(format!(
                "no write could be timed: {}",
                output.unwrap_or("there is no folder to write to")
            ))
        }
    };
    vec![result]
}
