//! Waits that end, and explain: at once when the cause is certain, else when there has been no progress for too long.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::Apply;
use crate::{
    error::{Error, ErrorId, Result},
    etcd::Url,
    host::HostName,
    observe::{Member, MemberState, Observed, Problem, ProblemId, Severity, diagnose},
    report::{bytes, duration, list},
};

/// How long a fault that could be a passing one must be seen to be believed.
const LASTING: Duration = Duration::from_secs(4);
const JOURNAL_INTERVAL: Duration = Duration::from_millis(1500);

impl Apply<'_> {
    /// Until those of `peers` that are members are up, linked with each other, and follow one leader.
    pub(super) async fn await_members(&self, about: Option<&HostName>, peers: &[Url]) -> Result<()> {
        let laggards = |observed: &Observed| -> Vec<HostName> {
            let members: Vec<&Member> = peers.iter().filter_map(|peer_url| observed.member_at(peer_url)).collect();
            let leader = |member: &Member| member.live().map(|live| live.status.leader);
            let agrees =
                |member: &Member, other: &Member| member.is_linked_with(other) && leader(member) == leader(other);
            // With one host in question, the links among the others are not.
            let is_asked = |member: &Member| about.is_none_or(|host| member.host == *host);
            let is_fine = |member: &Member| {
                member.is_up()
                    && !(member.learner && observed.auth_revision_lag(member) > 0)
                    && members.iter().all(|other| !is_asked(member) && !is_asked(other) || agrees(member, other))
            };
            members.iter().filter(|member| !is_fine(member)).map(|member| member.host.clone()).collect()
        };
        let is_done = |observed: &Observed| observed.has_quorum() && laggards(observed).is_empty();
        let matters = |observed: &Observed, problem: &Problem| {
            let laggards = laggards(observed);
            let is_awaited = [&problem.host, &problem.peer].into_iter().flatten().all(|host| laggards.contains(host));
            is_awaited && ![ProblemId::Alarm, ProblemId::Learner].contains(&problem.id)
        };
        let failure = match about {
            Some(host) => Error::failed(ErrorId::MemberFailed, format!("etcd on {host} does not come up")),
            None => Error::failed(ErrorId::Unhealthy, "the cluster does not come up"),
        };
        self.wait(about, failure, self.observer.observe().await?, is_done, matters).await
    }

    /// Until nothing but warnings is left. It starts from the last look, so with nothing wrong it costs nothing.
    pub async fn await_health(&self) -> Result<()> {
        let is_done = |observed: &Observed| diagnose(self.observer.cluster, observed).iter().all(Problem::is_warning);
        let failure = Error::failed(ErrorId::Unhealthy, "the cluster is not healthy");
        let mut observed = self.observer.last();
        if !is_done(&observed) && self.has_changed() {
            observed = self.observer.observe().await?;
        }
        // Nobody is going to promote a learner that the plan has left alone.
        if observed.members.iter().any(|member| member.learner) {
            return Err(self.explained(failure, observed).await);
        }
        self.wait(None, failure, observed, is_done, |_, _| true).await
    }

    pub(super) async fn wait(
        &self,
        about: Option<&HostName>,
        failure: Error,
        mut observed: Observed,
        is_done: impl Fn(&Observed) -> bool,
        matters: impl Fn(&Observed, &Problem) -> bool,
    ) -> Result<()> {
        let problems = |observed: &Observed| -> Vec<Problem> {
            diagnose(self.observer.cluster, observed)
                .into_iter()
                .filter(|p| !p.is_warning() && matters(observed, p))
                .collect()
        };
        let (began, mut explained, mut progress) = (Instant::now(), Instant::now(), Progress::new());
        let mut first_seen = BTreeMap::new();
        while !is_done(&observed) {
            self.progress(about, state_of(&observed, about));
            let stalled = progress.stalled_for(&observed) > self.patience;
            if stalled
                || explained.elapsed() > JOURNAL_INTERVAL
                || problems(&observed).iter().any(|p| p.severity == Severity::Fatal)
            {
                self.observer.read_journals(&mut observed).await;
                explained = Instant::now();
                let problems = problems(&observed);
                let lasting = problems
                    .iter()
                    .filter(|p| p.severity == Severity::Persistent)
                    .map(|p| (p.id, p.host.clone(), p.peer.clone()));
                first_seen =
                    lasting.map(|key| (key.clone(), first_seen.get(&key).copied().unwrap_or(explained))).collect();
                if problems.iter().any(|p| p.severity == Severity::Fatal)
                    || first_seen.values().any(|since| since.elapsed() > LASTING)
                {
                    return Err(Problem::explain(failure, &problems));
                }
                if stalled {
                    let message = format!("{}: no progress in {}", failure.message, duration(self.patience));
                    return Err(Problem::explain(Error { message, ..failure }, &problems));
                }
            }
            // Often at first, when most waits end, and then more and more gently.
            tokio::time::sleep((began.elapsed() / 5).clamp(Duration::from_millis(10), Duration::from_millis(700)))
                .await;
            observed = self.observer.observe().await?;
        }
        Ok(())
    }

    /// `error`, with what is wrong with the cluster.
    pub async fn explained(&self, error: Error, mut observed: Observed) -> Error {
        self.observer.read_journals(&mut observed).await;
        Problem::explain(error, &diagnose(self.observer.cluster, &observed))
    }
}

/// Progress is a new high of anything that grows while a member comes up. A thing that goes round in circles has none.
struct Progress {
    highs: BTreeMap<(HostName, usize), u64>,
    last: Instant,
}

impl Progress {
    fn new() -> Self {
        Self { highs: BTreeMap::new(), last: Instant::now() }
    }

    fn stalled_for(&mut self, observed: &Observed) -> Duration {
        for member in &observed.members {
            // One that works goes on growing with its clients' writes.
            let coming = observed.machine_of(member).filter(|_| !member.is_up()).map(|home| &home.etcd);
            let measures = [
                u64::from(!member.is_down()) + u64::from(member.live().is_some()) + u64::from(member.is_up()),
                coming.and_then(|etcd| etcd.data_bytes).unwrap_or(0) >> 20,
                coming.map_or(0, |etcd| etcd.resident_pages >> 12),
                coming.map_or(0, |_| member.applied()),
            ];
            for (kind, value) in measures.into_iter().enumerate() {
                let high = self.highs.entry((member.host.clone(), kind)).or_default();
                if value > *high {
                    (*high, self.last) = (value, Instant::now());
                }
            }
        }
        self.last.elapsed()
    }
}

fn state_of(observed: &Observed, about: Option<&HostName>) -> String {
    let Some(member) = about.and_then(|host| observed.member_on(host)) else {
        let missing: Vec<&HostName> =
            observed.members.iter().filter(|member| !member.is_up()).map(|member| &member.host).collect();
        return if missing.is_empty() {
            "waiting for the links".into()
        } else {
            format!("waiting for {}", list(missing))
        };
    };
    let held = observed.machine_of(member).and_then(|home| home.etcd.data_bytes);
    match (&member.state, held, observed.leader().and_then(Member::live)) {
        (MemberState::Starting, Some(held), Some(leader)) if member.learner => {
            format!("catching up: {} on its disk, for a database of {}", bytes(held), bytes(leader.status.db_bytes))
        }
        _ if member.is_up() => "waiting for its links".into(),
        _ => "waiting for it to join".into(),
    }
}
