//! Asks the gate about the cluster as it is right now, and moves the leadership away from a member that will stop.

use std::time::{Duration, Instant};

use super::{
    Apply,
    leader::{REQUEST_TIMEOUT, RETRY_INTERVAL},
    wait::with_diagnosis,
};
use crate::{
    error::{Error, ErrorId, Result},
    etcd::within,
    gate::{self, Risk},
    observe::{Member, Observed},
};

/// A refusal is final after this time, which is enough for an election to pass.
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(5);

/// Returns when steps with these risks may begin. Steps without a risk cost no observation.
pub async fn admit(apply: &Apply<'_>, risks: &[Risk]) -> Result<()> {
    if risks.iter().any(Risk::is_gated_before_the_step) {
        observe_until_admitted(apply, risks).await?;
    }
    Ok(())
}

/// Returns the observation that the gate has accepted, in which no member that will stop is the leader.
pub(super) async fn observe_until_admitted(apply: &Apply<'_>, risks: &[Risk]) -> Result<Observed> {
    let began = Instant::now();
    loop {
        let observed = apply.observer.observe().await?;
        let (error, timeout) = match gate::admit(&observed, risks) {
            Ok(()) => {
                let Some((leader, successor)) = leadership_to_move(&observed, risks) else { return Ok(observed) };
                let moves_back =
                    || Error::failed(ErrorId::Etcd, format!("the leadership keeps returning to {}", leader.host));
                let transfer = transfer_leadership(apply, leader, successor).await;
                (transfer.err().unwrap_or_else(moves_back), REFUSAL_TIMEOUT + REQUEST_TIMEOUT)
            }
            Err(refusal) => {
                tokio::time::sleep(RETRY_INTERVAL).await;
                (refusal.into(), REFUSAL_TIMEOUT)
            }
        };
        if began.elapsed() > timeout {
            return Err(with_diagnosis(apply, error, observed).await);
        }
    }
}

/// Returns the leader and its successor, if the leader is about to leave and another voter can take over.
pub fn leadership_to_move<'a>(observed: &'a Observed, risks: &[Risk]) -> Option<(&'a Member, &'a Member)> {
    let leaving: Vec<&Member> = risks.iter().filter_map(|risk| risk.leaving_member(observed)).collect();
    let leader = observed.leader().filter(|leader| leaving.iter().any(|member| member.id == leader.id))?;
    Some((leader, gate::successor(observed, &leaving).filter(|successor| successor.id.is_some())?))
}

async fn transfer_leadership(apply: &Apply<'_>, leader: &Member, successor: &Member) -> Result<()> {
    let Some(id) = successor.id else { return Ok(()) };
    apply.progress(Some(&leader.host), format!("moving the leadership to {}", successor.host));
    within(REQUEST_TIMEOUT, apply.observer.api(leader)?.move_leader(id))
        .await
        .map_err(|why| Error::failed(ErrorId::Etcd, format!("cannot move the leadership from {}: {why}", leader.host)))
}
