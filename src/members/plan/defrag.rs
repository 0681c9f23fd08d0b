//! Compacts and defragments the members.

use std::collections::BTreeSet;

use super::can_spare_a_voter;
use crate::{
    etcd::{AlarmKind, Status, Trigger, Version},
    members::{MemberRefusal, MemberStep},
    observe::{Member, Observed},
    plan::{Draft, Refusal},
};

pub fn defrag_one_at_a_time(draft: &mut Draft) -> Result<(), Refusal> {
    warn_of_faulty_releases(draft);
    let revision = statuses(&draft.predicted).map(|status| status.revision).max().unwrap_or(1);
    let others_serve = can_spare_a_voter(&draft.predicted);
    if !others_serve {
        draft.warn(
            "a member answers no client while it is defragmented, so clients of this small cluster may have to wait",
        );
    }
    for host in draft.predicted.voters_in_restart_order() {
        if !draft.predicted.is_serving(&host) {
            return Err(MemberRefusal::Unavailable(vec![host]).into());
        }
        draft.push(MemberStep::Defrag { host, revision, others_serve })?;
    }
    Ok(())
}

/// Warns of releases that a defragmentation can corrupt. It does not refuse, because a full cluster has no other
/// way to get its space back.
fn warn_of_faulty_releases(draft: &mut Draft) {
    const TRIGGERS: &[Trigger] = &[Trigger::Defragmentation];
    let running: BTreeSet<Version> = statuses(&draft.predicted).map(|status| status.version).collect();
    for version in running {
        let faults: Vec<&str> = version.faults(TRIGGERS).iter().map(|fault| fault.text).collect();
        if !faults.is_empty() {
            draft.warn(format!(
                "etcd {version} {}: keep a snapshot from `quorate backup`, and upgrade to {} or later",
                faults.join(", and "),
                version.with_fixes_for(TRIGGERS)
            ));
        }
    }
}

pub fn clear_no_space_alarm(draft: &mut Draft) -> Result<(), Refusal> {
    let is_raised =
        statuses(&draft.predicted).flat_map(|status| &status.alarms).any(|alarm| alarm.kind == AlarmKind::NoSpace);
    draft.push_together(is_raised.then_some(MemberStep::ClearNoSpace))
}

fn statuses(cluster: &Observed) -> impl Iterator<Item = &Status> {
    cluster.members.iter().filter_map(Member::live).map(|live| &live.status)
}
