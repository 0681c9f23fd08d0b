//! Whether members that are coming up make progress, and how to show it.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use crate::{
    host::HostName,
    observe::{Member, MemberState, Observed},
    report::{bytes, list},
};

/// Progress is a new high of anything that grows while a member comes up, so a crash loop makes none.
pub struct Progress {
    highs: BTreeMap<(HostName, usize), u64>,
    last_high: Instant,
}

impl Progress {
    pub fn new() -> Self {
        Self { highs: BTreeMap::new(), last_high: Instant::now() }
    }

    /// Takes in a new observation, and returns the time since the last progress.
    pub fn stalled_for(&mut self, observed: &Observed) -> Duration {
        for member in &observed.members {
            // A member that is up keeps growing with its clients' writes, which is no progress of the wait.
            let starting = observed.machine_of(member).filter(|_| !member.is_up()).map(|machine| &machine.etcd);
            let measures = [
                u64::from(!member.is_down()) + u64::from(member.live().is_some()) + u64::from(member.is_up()),
                starting.and_then(|etcd| etcd.data_bytes).unwrap_or(0) >> 20,
                starting.map_or(0, |etcd| etcd.resident_pages >> 12),
                starting.map_or(0, |_| member.applied()),
            ];
            for (kind, value) in measures.into_iter().enumerate() {
                let high = self.highs.entry((member.host.clone(), kind)).or_default();
                if value > *high {
                    (*high, self.last_high) = (value, Instant::now());
                }
            }
        }
        self.last_high.elapsed()
    }
}

/// Says what a wait for the member on `host`, or for the whole cluster, is waiting for.
pub fn describe_wait(observed: &Observed, host: Option<&HostName>) -> String {
    let Some(member) = host.and_then(|host| observed.member_on(host)) else {
        let missing: Vec<&HostName> =
            observed.members.iter().filter(|member| !member.is_up()).map(|member| &member.host).collect();
        return if missing.is_empty() {
            "waiting for the peer links".into()
        } else {
            format!("waiting for {}", list(missing))
        };
    };
    let held = observed.machine_of(member).and_then(|machine| machine.etcd.data_bytes);
    match (&member.state, held, observed.leader().and_then(Member::live)) {
        (MemberState::Starting, Some(held), Some(leader)) if member.learner => {
            format!("catching up: {} on its disk, for a database of {}", bytes(held), bytes(leader.status.db_bytes))
        }
        _ if member.is_up() => "waiting for its peer links".into(),
        _ => "waiting for it to join".into(),
    }
}
