//! Changes the member list and the leader through etcd's API, and records the list in the state folder.

use super::wait::await_members;
use crate::{
    apply::{Apply, leader::retry_on_leader},
    error::Result,
    etcd::{Api, Url},
    gate::{self, GateRefusal, Risk},
    host::HostName,
    observe::{Member, Observed},
};

/// Ends only when the members list the learner, because the learner will ask any one of them for that list.
pub async fn add_learner(apply: &Apply<'_>, host: &HostName, peer_url: &Url) -> Result<()> {
    let is_listed = |observed: &Observed, _| observed.has_quorum() && observed.member_at(peer_url).is_some();
    retry_on_leader(apply, None, Risk::None, is_listed, async |api, _| api.add_learner(peer_url).await).await?;
    let is_learner = apply.observer.peek(|last| last.member_at(peer_url).is_some_and(|member| member.learner));
    if is_learner { Ok(()) } else { Err(GateRefusal::Outdated { host: host.clone() }.into()) }
}

pub async fn promote(apply: &Apply<'_>, host: &HostName, peer_url: &Url, risk: Risk) -> Result<()> {
    let before = apply.observer.last();
    let voters = before.voters().filter(|voter| voter.serves()).map(|voter| voter.peer_url.clone());
    await_members(apply, Some(host), &voters.chain([peer_url.clone()]).collect::<Vec<_>>()).await?;
    gate::admit(&apply.observer.last(), std::slice::from_ref(&risk))?;

    let is_voter = |observed: &Observed, _| observed.member_at(peer_url).is_some_and(|member| !member.learner);
    let request = async |api: &Api, observed: &Observed| match observed.member_at(peer_url).and_then(|member| member.id)
    {
        Some(id) => api.promote(id).await,
        None => Ok(()),
    };
    retry_on_leader(apply, Some(host), risk, is_voter, request).await?;
    if apply.observer.peek(|last| last.member_at(peer_url).is_some_and(Member::serves)) {
        return Ok(());
    }
    await_members(apply, Some(host), std::slice::from_ref(peer_url)).await
}

/// The gate has checked that the member at `peer_url` is the one that the plan means.
pub async fn remove(apply: &Apply<'_>, host: &HostName, peer_url: &Url, risk: Risk) -> Result<()> {
    let is_gone = |observed: &Observed, _| observed.has_quorum() && observed.member_at(peer_url).is_none();
    let request = async |api: &Api, observed: &Observed| match observed.member_at(peer_url).and_then(|member| member.id)
    {
        Some(id) => api.remove(id).await,
        None => Ok(()),
    };
    retry_on_leader(apply, Some(host), risk, is_gone, request).await
}

pub async fn move_leader(apply: &Apply<'_>, host: &HostName) -> Result<()> {
    let leads = |observed: &Observed, _| observed.leader().is_some_and(|leader| leader.host == *host);
    let request = async |api: &Api, observed: &Observed| match observed.member_on(host).and_then(|member| member.id) {
        Some(id) => api.move_leader(id).await,
        None => Ok(()),
    };
    retry_on_leader(apply, Some(host), Risk::None, leads, request).await
}

pub fn record(apply: &Apply<'_>) -> Result<()> {
    let record = apply.observer.peek(|last| last.to_record().filter(|_| last.has_quorum()));
    record.ok_or(GateRefusal::NoQuorum)?.save(&apply.observer.keyring.folder)
}
