//! `quorate upgrade`: etcd first, because a newer Kubernetes may need a newer etcd, and never the other way round.

use crate::{
    handoff::{self, Handoff},
    kubernetes,
    members::{self, MemberStep},
    plan::{Draft, Refusal},
};

pub fn plan(draft: &mut Draft, handoff: &mut Handoff) -> Result<(), Refusal> {
    members::require_working_cluster(draft, &[])?;
    members::require_every_member_available(draft)?;
    let (from, to) = (draft.predicted.version().unwrap_or(draft.version), draft.version);
    let hosts = members::voters_to_upgrade(draft);
    kubernetes::require_upgrade_path(draft, &handoff.kubernetes)?;
    if !hosts.is_empty() {
        members::require_upgrade_path(draft, from, to)?;
        members::check_config_keys(draft)?;
        draft.ask_first();
        draft.require_preflight(hosts.clone());
        members::await_cluster_version(draft, from)?;
        draft.push(MemberStep::SaveSnapshot { label: format!("before-upgrading-to-{to}") })?;
        members::upgrade_one_at_a_time(draft, &hosts)?;
    } else if handoff::has_upgrade(draft, handoff) {
        draft.ask_first();
        draft.push(MemberStep::SaveSnapshot { label: "before-upgrading-kubernetes".into() })?;
    }
    members::await_cluster_version(draft, to)?;
    members::record_membership(draft)?;
    handoff::upgrade(draft, handoff)
}
