//! Waits that end and name the cause: at once when the cause is certain, and otherwise when progress has stalled.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{
    Apply,
    progress::{Progress, describe_wait},
};
use crate::{
    diagnose::{Problem, Severity, diagnose},
    error::{Error, Result},
    host::HostName,
    observe::Observed,
    report::duration,
};

/// A persistent problem ends a wait when it has been seen for this long.
const PERSISTENT_AFTER: Duration = Duration::from_secs(4);
const JOURNAL_INTERVAL: Duration = Duration::from_millis(1500);

/// Observes the cluster, starting from `observed`, until it `is_done`.
///
/// The wait ends in `failure` if a problem that `matters` will not pass, or if progress stalls. Its progress is shown
/// on the line of `host`.
pub async fn until(
    apply: &Apply<'_>,
    host: Option<&HostName>,
    failure: Error,
    mut observed: Observed,
    is_done: impl Fn(&Observed) -> bool,
    matters: impl Fn(&Observed, &Problem) -> bool,
) -> Result<()> {
    let problems = |observed: &Observed| -> Vec<Problem> {
        let all = diagnose(&apply.observer.cluster, observed).into_iter();
        all.filter(|problem| !problem.is_warning() && matters(observed, problem)).collect()
    };
    let is_fatal = |problem: &Problem| problem.severity == Severity::Fatal;
    let (began, mut journals_read, mut progress) = (Instant::now(), Instant::now(), Progress::new());
    let mut first_seen = BTreeMap::new();
    while !is_done(&observed) {
        apply.progress(host, describe_wait(&observed, host));
        let stalled = progress.stalled_for(&observed) > apply.stall_timeout;
        if stalled || journals_read.elapsed() > JOURNAL_INTERVAL || problems(&observed).iter().any(is_fatal) {
            apply.observer.gather_evidence_while_waiting(&mut observed).await;
            journals_read = Instant::now();
            let problems = problems(&observed);
            first_seen = (problems.iter().filter(|problem| problem.severity == Severity::Persistent))
                .map(|problem| (problem.id, problem.host.clone(), problem.peer.clone()))
                .map(|key| (key.clone(), first_seen.get(&key).copied().unwrap_or(journals_read)))
                .collect();
            if problems.iter().any(is_fatal) || first_seen.values().any(|since| since.elapsed() > PERSISTENT_AFTER) {
                return Err(Problem::explain(failure, &problems));
            }
            if stalled {
                let message = format!("{}: no progress in {}", failure.message, duration(apply.stall_timeout));
                return Err(Problem::explain(Error { message, ..failure }, &problems));
            }
        }
        // Most waits end soon, so the polling starts fast and then slows down.
        tokio::time::sleep((began.elapsed() / 5).clamp(Duration::from_millis(10), Duration::from_millis(700))).await;
        observed = apply.observer.observe().await?;
    }
    Ok(())
}

/// Reads the journals, and adds the cluster's problems to `error`.
pub async fn with_diagnosis(apply: &Apply<'_>, error: Error, mut observed: Observed) -> Error {
    apply.observer.gather_evidence(&mut observed).await;
    Problem::explain(error, &diagnose(&apply.observer.cluster, &observed))
}
