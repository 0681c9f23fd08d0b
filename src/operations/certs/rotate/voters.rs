//! What a rotation does to the voters.

use super::{RotationRefusal, domains};
use crate::{
    gate::{self, GateRefusal},
    host::HostName,
    members::{self, MemberStep, Repair, Update, wanted},
    observe::{Member, Observed, majority},
    pki::{Leaf, TrustDomain},
    plan::{Draft, Refusal},
};

pub struct VoterGroups {
    /// The voters that restart one at a time. This is `None` if they are too few for a quorum.
    pub restartable: Option<Vec<HostName>>,
    /// The voters that stop together, and start again once the new CA signs.
    pub stranded: Vec<HostName>,
}

/// Separates the voters that can restart under the present CAs from those that only the new CA can give certificates.
pub fn group(draft: &mut Draft, take_over: bool) -> Result<VoterGroups, Refusal> {
    let cluster = &draft.predicted;
    let is_stranded = |host: &HostName| {
        (cluster.has_certificate_flaw(host) || !cluster.is_serving(host)) && wanted::update(draft, host).is_err()
    };
    let (stranded, restartable): (Vec<_>, Vec<_>) =
        cluster.voters_in_restart_order().into_iter().partition(is_stranded);
    let running_without_ssh = cluster.voters().filter(|voter| !voter.host_reachable && voter.live().is_some()).count();
    if restartable.len() + running_without_ssh >= majority(cluster.voters().count()) {
        return Ok(VoterGroups { restartable: Some(restartable), stranded });
    }
    if !take_over && stranded.is_empty() {
        return Err(GateRefusal::NoQuorum.into());
    }
    draft.warn(
        "too few members can connect for a quorum, so all restart at once, and clients must wait until they are back",
    );
    Ok(VoterGroups { restartable: None, stranded: [stranded, restartable].concat() })
}

/// A member that cannot be restarted never learns of the new CA. Only a take-over may leave a member behind, and only
/// one that no longer takes part in the cluster.
pub fn require_all_accounted_for(draft: &mut Draft, take_over: bool) -> Result<(), Refusal> {
    let cluster = &draft.predicted;
    if let Some(learner) = cluster.learner() {
        return Err(RotationRefusal::InTheWay(vec![learner.host.clone()]).into());
    }
    let takes_part = |member: &Member| {
        let is_reached_by =
            |other: &Member| other.live().is_some() && !other.link_faults.contains_key(&member.peer_url);
        member.live().is_some() || cluster.has_quorum() && cluster.members.iter().any(is_reached_by)
    };
    let unreachable = cluster.unreachable_members();
    let is_needed = !take_over && !unreachable.is_empty();
    if is_needed && !cluster.has_quorum() {
        return Err(RotationRefusal::UnreachableWithoutQuorum(unreachable).into());
    }
    if is_needed || cluster.voters().any(|voter| !voter.host_reachable && takes_part(voter)) {
        return Err(RotationRefusal::InTheWay(unreachable).into());
    }
    for host in unreachable {
        draft.warn(format!("{host} does not answer and is left behind: if it comes back, run the same command again"));
    }
    Ok(())
}

/// Brings back those of `hosts` that do not work, as after a kill during a restart. If all work, requires a quorum.
pub fn ensure_members_healthy(draft: &mut Draft, hosts: &[HostName]) -> Result<Repair, Refusal> {
    let members: Vec<&Member> = hosts.iter().filter_map(|host| draft.predicted.member_on(host)).collect();
    let lags = |member: &Member| {
        !member.serves() || members.iter().any(|other| other.serves() && !member.is_linked_with(other))
    };
    let lagging: Vec<HostName> =
        members.iter().filter(|member| lags(member)).map(|member| member.host.clone()).collect();
    let repair = members::repair_or_await(draft, hosts, &lagging)?;
    if repair == Repair::NotNeeded {
        members::require_quorum(draft)?;
    }
    Ok(repair)
}

pub fn all_trust_current_cas(cluster: &Observed) -> bool {
    cluster.voters_in_restart_order().iter().all(|host| domains_with_other_cas(cluster, host).is_empty())
}

/// Restarts, one at a time, those of `hosts` that trust other CAs than the state folder does.
pub fn restart_with_current_cas(draft: &mut Draft, hosts: &[HostName]) -> Result<(), Refusal> {
    for host in hosts {
        let trust = domains_with_other_cas(&draft.predicted, host);
        if !trust.is_empty() {
            members::restart(draft, host, Update { trust, ..Update::default() })?;
        }
    }
    Ok(())
}

/// Reissues the certificates in `domains` that are from a CA that no longer signs.
pub fn reissue_outdated(draft: &mut Draft, domains: &[TrustDomain]) -> Result<(), Refusal> {
    for host in draft.predicted.voters_in_restart_order() {
        let cluster = &draft.predicted;
        let is_outdated = |domain: &TrustDomain| {
            // A CA that was renewed with the same key counts as the issuer of the old certificates, which only end soon.
            let is_old = |leaf: &Leaf| cluster.keys.is_outdated(*domain, leaf) || leaf.is_due(cluster.now);
            cluster.installation(&host).and_then(|etcd| etcd.leaves.get(*domain).as_ref()).is_some_and(is_old)
        };
        let outdated: Vec<TrustDomain> = domains.iter().copied().filter(is_outdated).collect();
        members::reissue(draft, &host, &outdated)?;
    }
    Ok(())
}

pub fn stop_stranded(draft: &mut Draft, hosts: &[HostName]) -> Result<(), Refusal> {
    let cluster = &draft.predicted;
    let must_stop = |host: &&HostName| {
        let runs = cluster.member_on(host).is_some_and(|member| !member.is_down());
        runs && (cluster.has_certificate_flaw(host) || !domains_with_other_cas(cluster, host).is_empty())
    };
    let stops = hosts.iter().filter(must_stop).map(|host| MemberStep::StopStranded { host: host.clone() });
    draft.push_together(stops.collect::<Vec<_>>())
}

/// Certificates that work are kept for now, because members that were left behind still accept those.
pub fn start_stranded(draft: &mut Draft, hosts: &[HostName]) -> Result<(), Refusal> {
    let cluster = &draft.predicted;
    let is_down = |host: &&HostName| cluster.member_on(host).is_some_and(Member::is_down);
    let start = |host: &HostName| {
        let flawed: &[TrustDomain] = if cluster.has_certificate_flaw(host) { &TrustDomain::BOTH } else { &[] };
        let update = Update { trust: domains_with_other_cas(cluster, host), ..members::renewal(draft, host, flawed) };
        MemberStep::Start { host: host.clone(), update, without_data: false }
    };
    draft.push_together(hosts.iter().filter(is_down).map(start).collect::<Vec<_>>())?;
    if !gate::could_reconnect(&draft.predicted) {
        return Ok(());
    }
    draft.push(members::await_voters(&draft.predicted, |voter| hosts.contains(&voter.host)))?;
    draft.plan_again_afterwards()
}

/// Returns the trust domains in which the host trusts other CAs than the state folder does.
fn domains_with_other_cas(cluster: &Observed, host: &HostName) -> Vec<TrustDomain> {
    domains(|domain| {
        cluster.installation(host).is_some_and(|etcd| etcd.trusted.get(domain) != cluster.keys.trusted.get(domain))
    })
}
