//! `quorate adopt`.

use crate::{
    adoption, clients,
    members::{self, Repair},
    plan::{Draft, Refusal},
};

pub fn plan(draft: &mut Draft) -> Result<(), Refusal> {
    if adoption::is_finished(&draft.predicted) {
        return members::require_cluster(draft, &[]);
    }
    draft.ask_first();
    if adoption::recover(draft)? == Repair::Planned {
        return draft.plan_again_afterwards();
    }
    adoption::require_adoptable(draft)?;
    members::check_config_change(draft)?;
    adoption::warn_of_consequences(draft);
    adoption::set_up_cas(draft)?;
    clients::renew_admin_certificate(draft)?;
    adoption::record_old_settings(draft)?;
    adoption::convert_one_at_a_time(draft)?;
    adoption::replace_peer_ca(draft)?;
    adoption::secure_peers_one_at_a_time(draft)?;
    members::record_membership(draft)?;
    members::set_backup_timers(draft, &draft.cluster.etcd_host_names())?;
    adoption::finish(draft)
}
