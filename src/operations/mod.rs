//! One module for each command that changes a cluster. Each puts the components' steps in order, and `run` carries the
//! result out.

mod adopt;
mod calico;
mod certs;
mod chronicle;
mod compare;
mod context;
mod defrag;
mod drift;
mod execute;
mod intent;
mod member;
mod node;
mod reboot;
mod reset;
mod restart;
mod restore;
mod run;
#[cfg(test)]
mod simulation;
pub mod source_folder;
mod status;
mod up;
mod upgrade;
pub mod version;

pub use certs::Rotation;
pub use context::{Context, LockHolder};
pub use intent::Intent;
pub use reboot::Reboot;
pub use restore::{Restore, RestoreSource};
pub use run::{Outcome, run};
pub use status::Status;

use crate::{
    adoption, ca,
    etcd::Version,
    handoff::{self, Handoff},
    inventory::Cluster,
    members,
    observe::Observed,
    plan::{Draft, Plan, Refusal},
};

/// The values that planning needs, and cannot work out without I/O.
#[derive(Debug, Clone)]
pub struct PlanInputs {
    /// The version that a new host gets, or that an upgrade leads to.
    pub version: Version,
    /// A random token, which is used only if a new generation of the cluster begins.
    pub fresh_token: String,
}

/// Plans `intent` for the cluster as it was observed. This is a pure function.
pub fn plan(
    cluster: &Cluster,
    observed: &Observed,
    handoff: &Handoff,
    intent: &Intent,
    inputs: &PlanInputs,
) -> Result<Plan, Refusal> {
    let (draft, after) = draft_plan(cluster, observed, handoff, intent, inputs)?;
    let after = compare::State { etcd: &draft.predicted, handoff: &after };
    Ok(Plan { difference: compare::compare(compare::State { etcd: observed, handoff }, after), ..draft.plan })
}

/// Returns the finished draft, and the hand-off as it will be after the plan.
fn draft_plan<'a>(
    cluster: &'a Cluster,
    observed: &Observed,
    handoff: &Handoff,
    intent: &Intent,
    inputs: &PlanInputs,
) -> Result<(Draft<'a>, Handoff), Refusal> {
    let mut draft = Draft::new(cluster, observed, inputs.version);
    if !intent.may_run_during_a_restore() {
        restore::require_none_in_progress(&draft)?;
    }
    if *intent != Intent::Adopt {
        adoption::require_none_in_progress(&draft, intent.may_run_during_a_restore())?;
    }
    if intent.needs_lock_majority() {
        members::require_lock_majority(&draft)?;
    }
    if intent.needs_a_listed_member() {
        members::require_listed_cluster(&draft, &[])?;
    }
    let mut after = handoff.clone();
    let mut planned = plan_steps(&mut draft, &mut after, intent, &inputs.fresh_token);
    // Preflight then reports the problems of all new hosts at once, and not only those of the etcd hosts.
    if let (Err(Refusal::Unfit { to_install, .. }), Intent::Up) = (&mut planned, intent) {
        to_install.extend(handoff::new_hosts(cluster, handoff));
    }
    planned?;
    ca::require_own_ca_if_created(&draft)?;
    members::warn_of_new_server_ca(&mut draft);
    handoff::guard_clients(&mut draft, handoff, observed)?;
    Ok((draft, after))
}

fn plan_steps(draft: &mut Draft, handoff: &mut Handoff, intent: &Intent, fresh_token: &str) -> Result<(), Refusal> {
    match intent {
        Intent::Up if draft.predicted.is_bootstrapped() => up::reconcile(draft, handoff),
        Intent::Up => up::create(draft, handoff, fresh_token),
        Intent::Adopt => adopt::plan(draft),
        Intent::ApplyCalico => calico::apply(draft, handoff),
        Intent::AddMembers(hosts) => member::add(draft, handoff, hosts),
        Intent::RemoveMembers(names) => member::remove(draft, handoff, names),
        Intent::ReplaceMember { old, with } => member::replace(draft, handoff, old, with.as_ref()),
        Intent::RemoveNodes(hosts) => node::remove(draft, handoff, hosts),
        Intent::Restart(hosts) => restart::plan(draft, hosts),
        Intent::Reboot(reboot) => reboot::plan(draft, handoff, reboot),
        Intent::MoveLeader(host) => member::move_leader(draft, host),
        Intent::Defrag => defrag::plan(draft),
        Intent::Upgrade => upgrade::plan(draft, handoff),
        Intent::RenewCertificates => certs::renew(draft, handoff),
        Intent::FinishRenewal => certs::finish_renewal(draft, handoff),
        Intent::RotateCa(rotation) => certs::rotate(draft, handoff, *rotation),
        Intent::IssueClient { user, files } => certs::issue(draft, user, files),
        Intent::RevokeClient(name) => certs::revoke(draft, name),
        Intent::Restore(restore) => restore::plan(draft, handoff, restore, fresh_token),
        Intent::FinishRestore => restore::finish(draft, handoff),
        Intent::AbandonRestore => restore::abandon(draft),
        Intent::ResetAll { lost } => reset::all(draft, handoff, lost),
        Intent::ResetHosts(hosts) => reset::hosts(draft, handoff, hosts),
    }
}
