//! `quorate certs rotate-ca`: trust both CAs, let the new one sign, reissue, and at `--finish` drop the old one.
//!
//! The members' server certificates move last, at `--finish`. Until then a client that knows only the old CA keeps
//! working, and so does one that has both.

mod refusal;
mod take_over;
mod voters;

pub use refusal::RotationRefusal;

use crate::{
    ca::{self, CaStep},
    clients,
    error::Error,
    gate::GateRefusal,
    handoff::{self, Handoff},
    members::{self, Repair},
    pki::TrustDomain,
    plan::{Draft, Refusal},
    state::Keys,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rotation {
    /// True to regain control over SSH alone, because the state folder is lost.
    pub take_over: bool,
    /// True to drop the old CAs.
    pub finish: bool,
}

pub fn rotate(draft: &mut Draft, handoff: &mut Handoff, rotation: Rotation) -> Result<(), Refusal> {
    members::require_bootstrapped(draft)?;
    let imports = rotation.take_over && ca::require_our_ca(draft, &[]).is_err();
    if imports {
        take_over::import_members_cas(draft)?;
    }
    ca::require_our_ca(draft, &[])?;
    ca::require_own_ca_ready(draft)?;
    let import_alone = draft.plan.clone();
    match plan_phases(draft, handoff, rotation, imports).map_err(name_members_in_the_way) {
        // Other commands cure what stands in the way, and those need the state folder to know the CAs.
        Err(refusal) if imports && !matches!(refusal, Refusal::CannotSign(_) | Refusal::OwnCaNotReady(_)) => {
            draft.plan = import_alone;
            draft.warn(format!("the rotation itself cannot begin yet: {}", Error::from(refusal)));
            draft.plan_again_afterwards()?;
        }
        planned => planned?,
    }
    if draft.plan.changes_anything() {
        draft.ask_first();
    }
    Ok(())
}

fn plan_phases(draft: &mut Draft, handoff: &mut Handoff, rotation: Rotation, imports: bool) -> Result<(), Refusal> {
    let (Rotation { take_over, finish }, keys) = (rotation, &draft.predicted.keys);
    let is_unswitched =
        imports || !domains(|domain| keys.next.get(domain).is_some() || keys.differs_from_own_ca(domain)).is_empty();
    let lacks_a_signer = !domains(|domain| keys.signer.get(domain).is_none()).is_empty();
    if !finish || take_over && (is_unswitched || lacks_a_signer) {
        move_to_new_cas(draft, handoff, take_over)?;
    } else if is_unswitched {
        return Err(RotationRefusal::NotSwitched.into());
    }
    if finish && !draft.plan.needs_another_plan { drop_old_cas(draft, handoff, take_over) } else { Ok(()) }
}

fn move_to_new_cas(draft: &mut Draft, handoff: &mut Handoff, take_over: bool) -> Result<(), Refusal> {
    voters::require_all_accounted_for(draft, take_over)?;
    let voters::VoterGroups { restartable, stranded } = voters::group(draft, take_over)?;
    if let Some(restartable) = &restartable
        && voters::ensure_members_healthy(draft, restartable)? == Repair::Planned
    {
        return draft.plan_again_afterwards();
    }
    let to_propose = domains(|domain| needs_new_ca(&draft.predicted.keys, domain));
    draft.push_together(to_propose.into_iter().map(CaStep::Propose))?;
    voters::restart_with_current_cas(draft, &restartable.unwrap_or_default())?;
    let to_switch = domains(|domain| draft.predicted.keys.next.get(domain).is_some());
    // Kubernetes and Calico learn of the new CA before any member can show a certificate from it.
    if to_switch.contains(&TrustDomain::Client)
        && stranded.is_empty()
        && ca::can_sign(&draft.predicted, TrustDomain::Client)
    {
        update_clients(draft, handoff)?;
    }
    voters::stop_stranded(draft, &stranded)?;
    draft.push_together(to_switch.into_iter().map(CaStep::Switch))?;
    clients::renew_admin_certificate(draft)?;
    if !stranded.is_empty() {
        return voters::start_stranded(draft, &stranded);
    }
    voters::reissue_outdated(draft, &[TrustDomain::Peer])?;
    update_clients(draft, handoff)
}

fn drop_old_cas(draft: &mut Draft, handoff: &mut Handoff, take_over: bool) -> Result<(), Refusal> {
    let rotating = domains(|domain| draft.predicted.keys.is_rotating(domain));
    if rotating.is_empty() && voters::all_trust_current_cas(&draft.predicted) {
        return if draft.predicted.has_quorum() { update_clients(draft, handoff) } else { Ok(()) };
    }
    voters::require_all_accounted_for(draft, false)?;
    if voters::ensure_members_healthy(draft, &draft.predicted.voters_in_restart_order())? == Repair::Planned {
        return draft.plan_again_afterwards();
    }
    if !rotating.is_empty() {
        voters::restart_with_current_cas(draft, &draft.predicted.voters_in_restart_order())?;
        rotating.iter().try_for_each(|domain| ca::require_signer(&draft.predicted, *domain))?;
        clients::renew_admin_certificate(draft)?;
        move_clients_for_good(draft, handoff, take_over)?;
        voters::reissue_outdated(draft, &rotating)?;
        draft.push_together(rotating.into_iter().map(CaStep::DropOld))?;
    }
    voters::restart_with_current_cas(draft, &draft.predicted.voters_in_restart_order())?;
    update_clients(draft, handoff)
}

fn update_clients(draft: &mut Draft, handoff: &mut Handoff) -> Result<(), Refusal> {
    members::record_membership(draft)?;
    handoff::update_installed(draft, handoff)
}

/// Makes sure that Kubernetes and Calico no longer need the old CA.
fn move_clients_for_good(draft: &mut Draft, handoff: &mut Handoff, take_over: bool) -> Result<(), Refusal> {
    // With both flags, the operator has asked for no pause in which to restart the API servers.
    if take_over {
        update_clients(draft, handoff)?;
    }
    handoff::require_new_ca(draft, handoff)?;
    if !take_over {
        handoff::require_restarted_api_servers(draft, handoff)?;
    }
    update_clients(draft, handoff)?;
    // The steps that follow would cut off a client that has failed to move, so such a failure must end the plan.
    draft.plan.stages.iter_mut().for_each(|stage| stage.advice_if_optional = None);
    Ok(())
}

/// The operator's own CA is kept for as long as the inventory names it.
fn needs_new_ca(keys: &Keys, domain: TrustDomain) -> bool {
    keys.next.get(domain).is_none()
        && match keys.own_ca(domain) {
            Some(_) => keys.differs_from_own_ca(domain),
            None => keys.signer.get(domain).is_none() || !keys.is_rotating(domain),
        }
}

/// The gate's usual advice for a member that is down is to replace it, which may need the very CA that is lost.
fn name_members_in_the_way(refusal: Refusal) -> Refusal {
    match refusal {
        Refusal::Gate(GateRefusal::WouldLoseQuorum { down, .. }) if !down.is_empty() => {
            RotationRefusal::InTheWay(down).into()
        }
        other => other,
    }
}

fn domains(is_wanted: impl Fn(TrustDomain) -> bool) -> Vec<TrustDomain> {
    TrustDomain::BOTH.into_iter().filter(|domain| is_wanted(*domain)).collect()
}
