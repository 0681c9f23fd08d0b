//! Waits for Kubernetes. A wait ends at once on a pod that cannot run, and otherwise when progress has stalled.

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{
    crash_loop::{self, CrashLoops},
    pods,
};
use crate::{
    apply::Apply,
    error::{Error, ErrorId, Result},
    host::HostName,
    kubernetes::{Api, Spec, object},
    report::duration,
    ssh::Script,
};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
const PODS_INTERVAL: Duration = Duration::from_secs(2);
/// A pod that has failed for this long is not about to recover.
const PERSISTENT_AFTER: Duration = Duration::from_secs(12);

pub fn api_servers(apply: &Apply<'_>, spec: &Spec) -> Result<Vec<Api>> {
    spec.control_planes().map(|node| Api::on(apply.observer, &node.host, node.ip)).collect()
}

fn no_control_plane() -> Error {
    Error::failed(ErrorId::ApiServer, "no control plane answers over SSH").help("bring a control plane back")
}

/// Repeats an attempt for as long as an API server is what fails it, and at most for the time without progress.
pub async fn retry<T>(apply: &Apply<'_>, attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
    let began = Instant::now();
    loop {
        match attempt().await {
            Err(error) if error.id == ErrorId::ApiServer && began.elapsed() < apply.stall_timeout => {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
            result => return result,
        }
    }
}

/// Sends requests that can be repeated to one API server after another, until one answers them.
pub async fn ask<T>(apply: &Apply<'_>, spec: &Spec, requests: impl AsyncFn(&Api) -> Result<T>) -> Result<T> {
    let (apis, turn) = (api_servers(apply, spec)?, Cell::new(0));
    retry(apply, async || {
        requests(apis.get(turn.replace(turn.get() + 1) % apis.len().max(1)).ok_or_else(no_control_plane)?).await
    })
    .await
}

/// Works like `until`, for a change on one host. The wait ends at once if a program there keeps exiting.
pub async fn on_host(
    apply: &Apply<'_>,
    name: &HostName,
    failure: Error,
    check: impl AsyncFn() -> Result<Option<String>>,
) -> Result<()> {
    let (mut progress, mut crash_loops) = (Progress::new(apply.stall_timeout), CrashLoops::default());
    let failed = |why: String| Err(Error { message: format!("{}{why}", failure.message), ..failure.clone() }.on(name));
    loop {
        let missing = match check().await {
            Ok(None) => return Ok(()),
            Ok(Some(missing)) => missing,
            Err(error) if error.id == ErrorId::ApiServer => error.message,
            Err(error) => return Err(error),
        };
        let restarts = apply.observer.fleet.host(name)?.run(Script::new("count restarts", crash_loop::SCRIPT)).await?;
        if let Some(program) = crash_loops.find(&restarts) {
            return failed(format!(": {program} keeps exiting"));
        }
        apply.progress(Some(name), &missing);
        progress.note(missing.clone());
        if let Some(waited) = progress.reason_to_give_up() {
            return failed(format!("{waited}: {missing}"));
        }
        tokio::time::sleep(2 * POLL_INTERVAL).await;
    }
}

/// Repeats `check` until it returns `None`. Otherwise it says what is still missing, and so does its error.
pub async fn until(
    apply: &Apply<'_>,
    spec: &Spec,
    failure: Error,
    check: impl AsyncFn(&Api) -> Result<Option<String>>,
) -> Result<()> {
    let apis = api_servers(apply, spec)?;
    let (mut progress, mut turn) = (Progress::new(apply.stall_timeout), 0);
    loop {
        let api = apis.get(turn % apis.len().max(1)).ok_or_else(no_control_plane)?;
        let missing = match check(api).await {
            Ok(None) => return Ok(()),
            Ok(Some(missing)) => missing,
            Err(error) if error.id != ErrorId::ApiServer => return Err(error),
            Err(error) => {
                turn += 1;
                error.message
            }
        };
        apply.progress(None, &missing);
        progress.note(missing.clone());
        if progress.are_pods_due() {
            let unready = pods::unready(api).await;
            progress.note_pods(&unready);
            if let Some(waited) = progress.reason_to_give_up() {
                if !pods::is_any_pulling(api, &unready).await {
                    let message = format!("{}{waited}: {missing}", failure.message);
                    return Err(pods::explain(api, Error { message, ..failure }, unready).await);
                }
                progress.note_pull();
            }
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// What a wait has seen so far.
struct Progress {
    stall_timeout: Duration,
    seen: BTreeSet<String>,
    last_news: Instant,
    pods_read: Instant,
    failing_since: BTreeMap<String, Instant>,
}

impl Progress {
    fn new(stall_timeout: Duration) -> Self {
        let now = Instant::now();
        Self { stall_timeout, seen: BTreeSet::new(), last_news: now, pods_read: now, failing_since: BTreeMap::new() }
    }

    /// Only a state that has not been seen before is progress, so that a state that flaps ends the wait too.
    fn note(&mut self, state: String) {
        if self.seen.insert(state) {
            self.last_news = Instant::now();
        }
    }

    fn note_pods(&mut self, unready: &[Value]) {
        self.pods_read = Instant::now();
        for (pod, why) in unready.iter().filter_map(object::why_not_ready) {
            // The rest of the reason has counts and times, which change without progress.
            self.note(format!("{pod} {}", why.split(':').take(3).collect::<String>()));
        }
        let failing = unready
            .iter()
            .filter(|pod| object::failing_container(pod).is_some())
            .map(|pod| object::name(pod).to_owned());
        let since = |pod: String| (self.failing_since.get(&pod).copied().unwrap_or(self.pods_read), pod);
        self.failing_since = failing.map(since).map(|(since, pod)| (pod, since)).collect();
    }

    fn note_pull(&mut self) {
        self.last_news = Instant::now();
        self.failing_since.clear();
    }

    fn are_pods_due(&self) -> bool {
        self.pods_read.elapsed() > PODS_INTERVAL
    }

    /// Returns the words to add to the failure's message, if the wait is to end.
    fn reason_to_give_up(&self) -> Option<String> {
        if self.failing_since.values().any(|since| since.elapsed() > PERSISTENT_AFTER) {
            return Some(String::new());
        }
        let is_stalled = self.last_news.elapsed() > self.stall_timeout;
        is_stalled.then(|| format!(", with no progress in {}", duration(self.stall_timeout)))
    }
}
