//! What every plan that signs a certificate must know of the CAs.

use super::{CaStep, refusal::CaRefusal};
use crate::{
    host::HostName,
    observe::{Machine, Observed},
    pki::TrustDomain,
    plan::{Draft, Refusal},
};

/// Creates the CAs that the state folder lacks.
pub fn create_missing(draft: &mut Draft) -> Result<(), Refusal> {
    let keys = &draft.predicted.keys;
    let missing = TrustDomain::BOTH.into_iter().filter(|domain| keys.trusted.get(*domain).is_empty());
    draft.push_together(missing.map(CaStep::Create).collect::<Vec<_>>())
}

/// Creates the CAs of a new cluster. While no host uses the state folder's CA, the operator's own simply replaces it.
pub fn create_for_new_cluster(draft: &mut Draft) -> Result<(), Refusal> {
    let (keys, is_unused) = (&draft.predicted.keys, draft.predicted.our_machines().next().is_none());
    let is_needed =
        |domain: &TrustDomain| keys.trusted.get(*domain).is_empty() || is_unused && keys.differs_from_own_ca(*domain);
    draft.push_together(TrustDomain::BOTH.into_iter().filter(is_needed).map(CaStep::Create).collect::<Vec<_>>())
}

/// Returns true if a CA is at hand whose certificates every serving member would accept.
pub fn can_sign(observed: &Observed, domain: TrustDomain) -> bool {
    observed.keys.signer.get(domain).is_some() && distrusting_members(observed, domain).is_empty()
}

pub fn require_signer(observed: &Observed, domain: TrustDomain) -> Result<(), Refusal> {
    if can_sign(observed, domain) { Ok(()) } else { Err(why_cannot_sign(observed, domain)) }
}

/// Explains why no CA can sign in `domain`. A missing key is only one of the reasons.
pub fn why_cannot_sign(observed: &Observed, domain: TrustDomain) -> Refusal {
    let (keys, distrusting) = (&observed.keys, distrusting_members(observed, domain));
    if !distrusting.is_empty() {
        CaRefusal::Distrusted(distrusting).into()
    } else if *keys.expired.get(domain) {
        CaRefusal::Expired(domain).into()
    } else if let (TrustDomain::Client, Some(Err(error))) = (domain, &keys.own) {
        Refusal::OwnCaNotReady(error.clone())
    } else if keys.differs_from_own_ca(domain) {
        CaRefusal::Changed.into()
    } else {
        CaRefusal::NoKey(domain).into()
    }
}

/// Returns the serving members that do not trust the CA that signs. A member whose CA file is gone does not count,
/// because its process still trusts what it read at its start.
fn distrusting_members(observed: &Observed, domain: TrustDomain) -> Vec<HostName> {
    let Some(signer) = observed.keys.signer.get(domain) else { return Vec::new() };
    let distrusts = |host: &HostName| {
        let trusted = observed.installation(host).map(|etcd| etcd.trusted.get(domain));
        trusted.is_some_and(|trusted| !trusted.is_empty() && !trusted.contains(signer))
    };
    let serving = observed.members.iter().filter(|member| member.serves());
    serving.map(|member| member.host.clone()).filter(distrusts).collect()
}

/// Requires that the operator's own CA can be used, if the inventory names one.
pub fn require_own_ca_ready(draft: &Draft) -> Result<(), Refusal> {
    match &draft.predicted.keys.own {
        Some(Err(error)) => Err(Refusal::OwnCaNotReady(error.clone())),
        Some(Ok(_)) | None => Ok(()),
    }
}

/// Requires the operator's own CA if the plan sets it up. This is checked last, so that the run does not wait for that
/// CA only to be refused for another reason.
pub fn require_own_ca_if_created(draft: &Draft) -> Result<(), Refusal> {
    let creates = draft.plan.steps_of().any(|step: &CaStep| *step == CaStep::Create(TrustDomain::Client));
    if creates { require_own_ca_ready(draft) } else { Ok(()) }
}

/// Returns true if the host is under a CA that the state folder does not have.
pub fn is_under_other_ca(observed: &Observed, machine: &Machine) -> bool {
    TrustDomain::BOTH.into_iter().any(|domain| {
        let (ours, theirs) = (observed.keys.trusted.get(domain), machine.etcd.trusted.get(domain));
        // If the host's certificate is from a CA that we do not know, somebody else has rotated the CAs.
        let issuer = machine.etcd.leaves.get(domain).as_ref().and_then(|leaf| leaf.issuer.as_ref());
        !theirs.is_empty() && theirs.is_disjoint(ours) || issuer.is_some_and(|issuer| !ours.contains(issuer))
    })
}

/// Requires that the cluster is under the state folder's CAs, except on hosts that are `leaving` anyway.
pub fn require_our_ca(draft: &Draft, leaving: &[HostName]) -> Result<(), Refusal> {
    let observed = &draft.predicted;
    let others = observed.our_machines().filter(|(_, machine)| is_under_other_ca(observed, machine));
    let mut hosts: Vec<HostName> = others.map(|(host, _)| host.clone()).collect();
    if hosts.len() < observed.our_machines().count() {
        // A host that is no member may have missed a rotation. It gets new certificates if it joins.
        hosts.retain(|host| !leaving.contains(host) && observed.member_on(host).is_some());
    }
    if hosts.is_empty() { Ok(()) } else { Err(under_other_ca(hosts)) }
}

/// Makes the refusal for hosts that are under a CA that the state folder does not have.
pub fn under_other_ca(hosts: Vec<HostName>) -> Refusal {
    CaRefusal::OtherCa(hosts).into()
}
