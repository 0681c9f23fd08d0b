//! `quorate certs renew`: new certificates from the same CAs, on whichever members answer.

use crate::{
    ca,
    clients::ClientStep,
    gate,
    handoff::{self, Handoff},
    host::HostName,
    members::{self, Repair},
    pki::TrustDomain,
    plan::{Draft, Refusal},
};

pub fn renew(draft: &mut Draft, handoff: &mut Handoff) -> Result<(), Refusal> {
    members::require_bootstrapped(draft)?;
    ca::require_our_ca(draft, &[])?;
    members::restore_trust(draft)?;
    TrustDomain::BOTH.into_iter().try_for_each(|domain| ca::require_signer(&draft.predicted, domain))?;
    for host in draft.predicted.unreachable_members() {
        draft.warn(format!(
            "{host} does not answer and keeps its certificates: run `quorate certs renew` again when it is back"
        ));
    }
    draft.push(ClientStep::IssueAdmin)?;
    let hosts = draft.predicted.voters_in_restart_order();
    let locked_out: Vec<HostName> =
        hosts.iter().filter(|host| draft.predicted.has_certificate_flaw(host)).cloned().collect();
    members::reissue_all(draft)?;
    if gate::could_reconnect(&draft.predicted)
        && members::repair_or_await(draft, &hosts, &locked_out)? == Repair::Planned
    {
        return draft.plan_again_afterwards();
    }
    finish_renewal(draft, handoff)
}

pub fn finish_renewal(draft: &mut Draft, handoff: &mut Handoff) -> Result<(), Refusal> {
    if draft.predicted.has_quorum() {
        members::record_membership(draft)?;
        return handoff::renew(draft, handoff);
    }
    if handoff.certificates().next().is_some() {
        draft.warn("Calico and the API servers keep their certificates: run `quorate certs renew` again when there is a quorum");
    }
    Ok(())
}
