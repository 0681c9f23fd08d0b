//! `quorate upgrade`.

use crate::{
    handoff::{self, Handoff},
    members::{self, MemberStep},
    plan::{Draft, Refusal},
};

pub fn plan(draft: &mut Draft, handoff: &mut Handoff) -> Result<(), Refusal> {
    members::require_working_cluster(draft, &[])?;
    members::require_every_member_available(draft)?;
    let (from, to) = (draft.predicted.version().unwrap_or(draft.version), draft.version);
    let hosts = members::voters_to_upgrade(draft);
    if !hosts.is_empty() {
        members::require_upgrade_path(draft, from, to)?;
        members::check_config_keys(draft)?;
        draft.ask_first();
        draft.require_preflight(hosts.clone());
        members::await_cluster_version(draft, from)?;
        draft.push(MemberStep::SaveSnapshot { label: format!("before-upgrading-to-{to}") })?;
        members::upgrade_one_at_a_time(draft, &hosts)?;
    }
    members::await_cluster_version(draft, to)?;
    members::record_membership(draft)?;
    handoff::update_installed(draft, handoff)
}
