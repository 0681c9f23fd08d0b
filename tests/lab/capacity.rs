//! Caps the hosts alive in one test process, so that etcd's heartbeats are not starved of CPU.

use std::sync::{Condvar, Mutex};
use std::thread::{self, ThreadId};

/// The thread and the size of each living lab.
static TAKEN: Mutex<Vec<(ThreadId, usize)>> = Mutex::new(Vec::new());
static FREED: Condvar = Condvar::new();

pub struct Room((ThreadId, usize));

fn limit() -> usize {
    match std::env::var("QUORATE_LAB_HOSTS") {
        Ok(limit) => limit.parse().expect("QUORATE_LAB_HOSTS is a number"),
        // More than 24 would exhaust a stock machine's 128 inotify instances.
        Err(_) => (8 * thread::available_parallelism().map_or(1, usize::from)).min(24),
    }
}

/// How many plain hosts a lab for Kubernetes counts as. On two cores one such lab runs at a time, and never more than two.
pub fn of_kubernetes(hosts: usize) -> usize {
    4 * hosts.max(3)
}

/// A lab above the limit runs alone. A test's second lab never waits, or two such tests could block each other.
pub fn wait_for_room(hosts: usize) -> Room {
    let (me, limit) = (thread::current().id(), limit());
    let full = |taken: &mut Vec<(ThreadId, usize)>| {
        let alive: usize = taken.iter().map(|(_, hosts)| hosts).sum();
        alive > 0 && alive + hosts > limit && taken.iter().all(|(thread, _)| *thread != me)
    };
    FREED.wait_while(TAKEN.lock().unwrap(), full).unwrap().push((me, hosts));
    Room((me, hosts))
}

impl Drop for Room {
    fn drop(&mut self) {
        let mut taken = TAKEN.lock().unwrap();
        let index = taken.iter().position(|entry| *entry == self.0).unwrap();
        taken.swap_remove(index);
        FREED.notify_all();
    }
}
