//! Direct evidence that a rolling restart kept the quorum: systemd's own record of when each member was down.
//!
//! A writer cannot give this evidence, because two members that restart together are back within a second or two.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::Value;

use super::Lab;

/// The `MESSAGE_ID` with which systemd logs that a unit has started. etcd's unit has started once the member serves.
const STARTED: &str = "39f53479d3a045ac8e11786248231fbf";
/// The ids for a unit that is stopping, has stopped, has lost its process, and has failed.
const STOPPED: [&str; 4] = [
    "de5b426a63be47a7b6ac3eaac82e2f6f",
    "9d1aaa27d60140bd96365438aad20286",
    "98e322203f7a4ed290d09fe03c09fe15",
    "d9b373ed55a64feb8242e02dbe79a49c",
];

/// The times are in microseconds of the clock that all hosts share.
#[derive(Debug)]
struct Downtime<'a> {
    host: &'a str,
    from: u128,
    /// `u128::MAX` if the member is still down.
    until: u128,
}

impl Lab {
    /// Asserts that etcd went down on each of these hosts after `since`, and never on two of them at the same time.
    #[track_caller]
    pub fn assert_restarted_one_at_a_time(&self, hosts: &[&str], since: SystemTime) {
        let since = since.duration_since(UNIX_EPOCH).unwrap().as_micros();
        let mut all: Vec<_> = hosts.iter().flat_map(|host| self.downtimes(host)).collect();
        all.retain(|downtime| downtime.until > since);
        all.sort_by_key(|downtime| downtime.from);
        for host in hosts {
            assert!(all.iter().any(|downtime| downtime.host == *host), "{host} was not restarted: {all:#?}");
        }
        for (first, second) in all.iter().zip(&all[1..]) {
            assert!(first.until < second.from, "{} and {} were down together: {all:#?}", first.host, second.host);
        }
    }

    fn downtimes<'a>(&self, host: &'a str) -> Vec<Downtime<'a>> {
        let journal = self.sh(host, "journalctl --sync; journalctl --quiet --output=json _PID=1 UNIT=etcd.service");
        let (mut downtimes, mut down_since) = (Vec::new(), None);
        for line in journal.lines() {
            let entry: Value = serde_json::from_str(line).unwrap();
            // This is when systemd sent the entry. A busy journald may have stored it much later.
            let time = entry["_SOURCE_REALTIME_TIMESTAMP"].as_str().unwrap().parse().unwrap();
            if entry["MESSAGE_ID"] == STARTED {
                downtimes.extend(down_since.take().map(|from| Downtime { host, from, until: time }));
            } else if STOPPED.iter().any(|id| entry["MESSAGE_ID"] == *id) {
                down_since.get_or_insert(time);
            }
        }
        downtimes.extend(down_since.map(|from| Downtime { host, from, until: u128::MAX }));
        downtimes
    }
}
