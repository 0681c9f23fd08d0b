//! `quorate restore`: ends one generation of the cluster, and begins the next from a snapshot or a member's data.
//!
//! A restore stops members without the quorum gate, and asks the operator instead. Each stage leaves on the hosts what
//! a later run needs in order to see that the stage is done.

mod apply;
mod generation;
mod refusal;
mod stages;
mod step;
mod warnings;

pub use generation::unreachable_members;
pub use refusal::RestoreRefusal;
pub use step::RestoreStep;

use crate::{
    ca, clients,
    etcd::{Provenance, Snapshot},
    gate::GateRefusal,
    handoff::{self, Handoff},
    host::HostName,
    kubernetes, members,
    plan::{Draft, Refusal, Stage},
    ssh::quote,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Restore {
    pub source: RestoreSource,
    /// The members that do not answer, and that the operator gives up.
    pub lost: Vec<HostName>,
    /// True to repeat a finished restore, or to start a half-done one over.
    pub again: bool,
    /// True to restore from a member although another survivor has a more recent raft log.
    pub allow_stale: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RestoreSource {
    File(Snapshot),
    Member(HostName),
}

pub fn plan(draft: &mut Draft, handoff: &Handoff, restore: &Restore, fresh_token: &str) -> Result<(), Refusal> {
    ca::require_our_ca(draft, &[])?;
    let (restoring, members) = generation::begin_or_resume(draft, restore, fresh_token)?;
    draft.version = restoring.version;
    draft.ask_first();
    warnings::warn_of_consequences(draft, restore, &restoring, &members);
    ca::create_missing(draft)?;
    clients::renew_admin_certificate(draft)?;
    if !generation::has_switched(&draft.predicted, &restoring) {
        let data_bytes = match &restore.source {
            RestoreSource::File(snapshot) => Some(snapshot.bytes),
            RestoreSource::Member(host) => members::database_bytes_on(&draft.predicted, host),
        };
        members::check_config_for_restore(draft, data_bytes)?;
        stages::stage_data_everywhere(draft, restore, &restoring)?;
        stages::commit(draft, &restoring)?;
    }
    kubernetes::stop_control_planes(draft, &handoff.kubernetes, restoring.generation.number)?;
    stages::stop_old_members(draft, restore, &restoring)?;
    stages::start_new_members(draft, &restoring, &members)?;
    draft.plan_again_afterwards()
}

/// etcd's users have come back with the data, so there are users for the old members and none for the new.
pub fn finish(draft: &mut Draft, handoff: &mut Handoff) -> Result<(), Refusal> {
    members::require_quorum(draft)?;
    draft.predicted.auth.as_ref().ok_or(GateRefusal::NoQuorum)?;
    clients::reconcile_auth(draft)?;
    clients::revoke_former_members(draft)?;
    members::record_membership(draft)?;
    members::set_backup_timers(draft, &draft.cluster.etcd_host_names())?;
    let earlier_stages = draft.plan.stages.len();
    handoff::update_installed(draft, handoff)?;
    // etcd is restored by now. A node that fails must not keep the restore open, because that locks `up` out.
    let clear = Stage::new(stages::steps_to_clear_working_files(draft)).steps;
    draft.plan.stages.iter_mut().skip(earlier_stages).for_each(|stage| stage.undo.extend(clear.clone()));
    stages::clear_working_files(draft)
}

pub fn abandon(draft: &mut Draft) -> Result<(), Refusal> {
    match draft.predicted.restoring() {
        Some(restoring) if restoring.committed => Err(RestoreRefusal::Committed(restoring).into()),
        Some(_) | None => stages::clear_working_files(draft),
    }
}

pub fn require_none_in_progress(draft: &Draft) -> Result<(), Refusal> {
    draft.predicted.restoring().map_or(Ok(()), |restoring| Err(RestoreRefusal::InProgress(restoring).into()))
}

impl Restore {
    fn provenance(&self) -> Provenance {
        match &self.source {
            RestoreSource::File(snapshot) => Provenance::Snapshot(snapshot.digest.clone()),
            RestoreSource::Member(host) => Provenance::Member(host.clone()),
        }
    }

    /// Returns the arguments with which the operator can run this restore again.
    fn arguments(&self) -> String {
        let source = match &self.source {
            RestoreSource::File(snapshot) => quote(&snapshot.path.to_string_lossy()),
            RestoreSource::Member(host) => format!("--from-member {host}"),
        };
        let flag = |is_set: bool, flag: &'static str| if is_set { flag } else { "" };
        let flags = [flag(self.again, " --again"), flag(self.allow_stale, " --allow-stale")].concat();
        format!("{source}{}{flags}", lost_flags(&self.lost))
    }
}

fn lost_flags(hosts: &[HostName]) -> String {
    hosts.iter().map(|host| format!(" --lost {host}")).collect()
}
