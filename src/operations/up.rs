//! `quorate up`.

use crate::{
    ca, clients,
    error::{Error, ErrorId},
    handoff::{self, Handoff},
    kubernetes,
    members::{self, Repair},
    plan::{Draft, Refusal},
    report::{list, list_is_or_are},
};

/// Plans a new cluster, or the rest of one whose creation was interrupted.
pub fn create(draft: &mut Draft, handoff: &mut Handoff, fresh_token: &str) -> Result<(), Refusal> {
    let hosts = draft.cluster.etcd_host_names();
    ca::require_our_ca(draft, &[])?;
    members::require_fit(draft, &hosts)?;
    kubernetes::record_intent(draft, &mut handoff.kubernetes)?;
    members::check_config_keys(draft)?;
    members::choose_initial_members(draft, &hosts, fresh_token)?;
    ca::create_for_new_cluster(draft)?;
    clients::renew_admin_certificate(draft)?;
    members::bootstrap(draft, &hosts)?;
    clients::set_initial_auth(draft)?;
    members::record_membership(draft)?;
    members::set_backup_timers(draft, &hosts)?;
    handoff::install(draft, handoff)
}

/// Brings a cluster that exists in line with the inventory.
pub fn reconcile(draft: &mut Draft, handoff: &mut Handoff) -> Result<(), Refusal> {
    ca::require_our_ca(draft, &[])?;
    members::require_some_data(draft)?;
    members::require_same_identities(draft)?;
    members::check_config_change(draft)?;
    clients::renew_admin_certificate(draft)?;
    if members::repair(draft)? == Repair::Planned {
        return draft.plan_again_afterwards();
    }
    members::require_quorum(draft)?;
    members::require_no_lost_data(draft)?;
    members::ask_if_cluster_is_unlisted(draft);
    let missing = members::missing_voters(draft);
    members::require_fit(draft, &missing)?;
    kubernetes::record_intent(draft, &mut handoff.kubernetes)?;
    warn_of_other_version(draft);
    warn_of_other_bin_dir(draft);
    members::reconfigure_one_at_a_time(draft)?;
    members::move_data_one_at_a_time(draft)?;
    clients::reconcile_auth(draft)?;
    members::join_one_at_a_time(draft, &missing)?;
    members::record_membership(draft)?;
    members::set_backup_timers(draft, &draft.cluster.etcd_host_names())?;
    draft.plan.left_undone = left_undone(draft);
    handoff::install(draft, handoff)
}

/// Returns the error for what `up` could not look at, and so cannot promise to be as the inventory says.
fn left_undone(draft: &Draft) -> Option<Error> {
    let mut unreached = draft.predicted.unreachable_members();
    unreached.retain(|host| draft.cluster.etcd_host(host).is_some());
    if !unreached.is_empty() {
        let message =
            format!("{} not reachable over SSH, and may differ from the inventory", list_is_or_are(unreached));
        return Some(
            Error::failed(ErrorId::Ssh, message).help("run `quorate status` to see why, then run `quorate up` again"),
        );
    }
    (draft.cluster.etcd.auth.is_some() && draft.predicted.auth.is_none()).then(|| {
        Error::failed(
            ErrorId::Etcd,
            "etcd did not say in time whether auth is on, so auth may differ from the inventory",
        )
        .help("run `quorate up` again")
    })
}

/// `up` never changes a version, so it names the command that does.
fn warn_of_other_version(draft: &mut Draft) {
    if let (Some(wanted), Some(running)) = (draft.cluster.etcd.version, draft.predicted.version())
        && wanted != running
    {
        draft.warn(format!("the cluster runs etcd {running} and the inventory names {wanted}: run `quorate upgrade`"));
    }
}

/// Moving the programs would restart all that runs on a host, so `up` never does.
fn warn_of_other_bin_dir(draft: &mut Draft) {
    let Some(wanted) = &draft.cluster.bin_dir else { return };
    let in_use = draft.predicted.machines().filter_map(|(host, machine)| Some((host, machine.facts.bin_dir_in_use()?)));
    let others: Vec<String> =
        in_use.filter(|(_, folder)| *folder != wanted).map(|(host, folder)| format!("{host} has {folder}")).collect();
    if !others.is_empty() {
        draft.warn(format!("bin_dir {wanted} applies only to hosts without quorate's programs, and {}", list(others)));
    }
}
