//! The steps that go through etcd's API, and the gate before them.

use std::time::{Duration, Instant};

use super::Apply;
use crate::{
    error::{Error, ErrorId, Result},
    etcd::{Api, ApiError, ApiErrorKind, ApiResult, Url, within},
    host::HostName,
    observe::{Member, Observed},
    plan::{Step, gate},
};

/// etcd gives up on a request after seven seconds itself.
const REQUEST_TIME: Duration = Duration::from_secs(10);
/// etcd refuses a change of membership for five seconds after any member has connected.
const LEAST_PATIENCE: Duration = Duration::from_secs(8);
/// Enough for an election to pass.
const GATE_PATIENCE: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(400);

impl Apply<'_> {
    /// Looks again and asks the gate. A member that is about to stop hands over its leadership first.
    pub(super) async fn admit(&self, steps: &[Step]) -> Result<()> {
        // A promotion asks for itself, once the learner has caught up.
        if steps.iter().any(|step| step.is_guarded() && !matches!(step, Step::Promote { .. })) {
            self.admitted(steps).await?;
        }
        Ok(())
    }

    async fn admitted(&self, steps: &[Step]) -> Result<Observed> {
        let began = Instant::now();
        loop {
            let observed = self.observer.observe().await?;
            let obstacle = match gate::admit(&observed, steps) {
                Ok(()) => match self.hand_over(&observed, steps).await {
                    Ok(false) => return Ok(observed),
                    Ok(true) => Error::failed(
                        ErrorId::Etcd,
                        "the leadership does not stay away from the member that is to stop",
                    ),
                    Err(error) => error,
                },
                Err(why) => {
                    tokio::time::sleep(RETRY).await;
                    why.into()
                }
            };
            if began.elapsed()
                > GATE_PATIENCE + if obstacle.id == ErrorId::Etcd { REQUEST_TIME } else { Duration::ZERO }
            {
                return Err(self.explained(obstacle, observed).await);
            }
        }
    }

    /// True if it had to.
    async fn hand_over(&self, observed: &Observed, steps: &[Step]) -> Result<bool> {
        let stopping: Vec<&Member> = steps.iter().filter_map(|step| step.stops(observed)).collect();
        let leader = observed.leader().filter(|leader| stopping.iter().any(|member| member.id == leader.id));
        let Some((leader, successor)) = leader.zip(gate::successor(observed, &stopping)) else { return Ok(false) };
        let Some(id) = successor.id else { return Ok(false) };
        self.progress(Some(&leader.host), format!("moving the leadership to {}", successor.host));
        let moved = within(REQUEST_TIME, self.observer.api(leader)?.move_leader(id)).await;
        moved.map(|()| true).map_err(|why| {
            Error::failed(ErrorId::Etcd, format!("cannot move the leadership from {}: {why}", leader.host))
        })
    }

    /// Repeats a request to the leader until `is_done`, or until it succeeds where there is nothing to see.
    /// With a `step`, the gate is asked before every repetition.
    async fn persist(
        &self,
        step: Option<&Step>,
        is_done: impl Fn(&Observed, bool) -> bool,
        request: impl AsyncFn(&Api, &Observed) -> ApiResult<()>,
    ) -> Result<()> {
        let (began, mut observed, mut last) =
            (Instant::now(), self.observer.last(), Err(ApiError::other("there is no leader")));
        loop {
            if is_done(&observed, false) {
                return Ok(());
            }
            // Where the leader's host does not answer, any voter passes a request on.
            let asked = observed.leader().or(observed.members.iter().find(|member| member.serves()));
            if let Some(api) = asked.and_then(|member| self.observer.api(member).ok()) {
                match within(REQUEST_TIME, request(&api, &observed)).await {
                    Ok(()) if is_done(&observed, true) => return Ok(()),
                    Err(error) if error.is_permanent() => {
                        return Err(Error::failed(ErrorId::Etcd, format!("etcd refuses: {error}")));
                    }
                    reply => last = reply,
                }
            }
            if began.elapsed() > self.patience.max(LEAST_PATIENCE) {
                let why = last.err().map_or("it agrees, but nothing changes".into(), |error| error.message);
                return Err(self
                    .explained(Error::failed(ErrorId::Etcd, format!("etcd refuses: {why}")), observed)
                    .await);
            }
            if let Err(why) = &last {
                let why = if why.kind == ApiErrorKind::Unhealthy {
                    "etcd wants all members connected for 5 s first"
                } else {
                    &why.message
                };
                self.progress(step.and_then(Step::host), why);
                tokio::time::sleep(RETRY).await;
            }
            observed = match step {
                Some(step) => self.admitted(std::slice::from_ref(step)).await?,
                None => self.observer.observe().await?,
            };
        }
    }

    pub(super) async fn ask_leader(&self, request: impl AsyncFn(&Api) -> ApiResult<()>) -> Result<()> {
        self.persist(None, |_, accepted| accepted, async |api, _| request(api).await).await
    }

    /// Done when the members have applied it: the learner will ask any one of them for the list.
    pub(super) async fn add_learner(&self, host: &HostName, peer_url: &Url) -> Result<()> {
        let is_listed = |observed: &Observed, _| observed.has_quorum() && observed.member_at(peer_url).is_some();
        self.persist(None, is_listed, async |api, _| api.add_learner(peer_url).await).await?;
        match self.observer.last().member_at(peer_url) {
            Some(member) if member.learner => Ok(()),
            _ => Err(gate::GateRefusal::Outdated { host: host.clone() }.into()),
        }
    }

    pub(super) async fn promote(&self, step: &Step, host: &HostName, peer_url: &Url) -> Result<()> {
        let before = self.observer.last();
        let voters = before.voters().filter(|voter| voter.serves()).map(|voter| voter.peer_url.clone());
        self.await_members(Some(host), &voters.chain([peer_url.clone()]).collect::<Vec<_>>()).await?;
        gate::admit(&self.observer.last(), std::slice::from_ref(step))?;
        let promote =
            async |api: &Api, observed: &Observed| match observed.member_at(peer_url).and_then(|member| member.id) {
                Some(id) => api.promote(id).await,
                None => Ok(()),
            };
        self.persist(
            Some(step),
            |observed, _| observed.member_at(peer_url).is_some_and(|member| !member.learner),
            promote,
        )
        .await?;
        let works = |observed: &Observed| observed.member_at(peer_url).is_some_and(Member::serves);
        if works(&self.observer.last()) {
            Ok(())
        } else {
            self.await_members(Some(host), std::slice::from_ref(peer_url)).await
        }
    }

    /// The gate has checked that the member at `peer_url` is the one that the plan means.
    pub(super) async fn remove(&self, step: &Step, peer_url: &Url) -> Result<()> {
        let remove =
            async |api: &Api, observed: &Observed| match observed.member_at(peer_url).and_then(|member| member.id) {
                Some(id) => api.remove(id).await,
                None => Ok(()),
            };
        self.persist(Some(step), |observed, _| observed.has_quorum() && observed.member_at(peer_url).is_none(), remove)
            .await
    }

    pub(super) async fn record(&self) -> Result<()> {
        let observed = self.observer.last();
        let record = observed.to_record().filter(|_| observed.has_quorum()).ok_or(gate::GateRefusal::NoQuorum)?;
        record.save(&self.observer.keyring.folder)
    }
}
