//! Ends every plan that may have changed the membership: all that lists the members gets the new list.

use super::wanted;
use crate::{
    clients,
    etcd::User,
    host::HostName,
    members::{MemberStep, Update},
    plan::{Action, Draft, Refusal, Stage},
};

/// Brings etcd's users, the state folder and the members' own files in line with the membership.
pub fn record_membership(draft: &mut Draft) -> Result<(), Refusal> {
    let members = &draft.predicted.members;
    draft
        .removed
        .retain(|gone| members.iter().all(|member| member.host != gone.host && member.peer_url != gone.peer_url));
    let users: Vec<String> = draft.removed.iter().map(|gone| User::etcdctl(&gone.host).name).collect();
    clients::revoke(draft, users)?;
    clients::grant_etcdctl_users(draft)?;

    let record = draft.predicted.to_record();
    if record.is_none() || record != draft.predicted.record {
        draft.push(MemberStep::Record)?;
    }

    let mut hosts = draft.predicted.voters_in_restart_order();
    hosts.sort();
    let writes = hosts.iter().filter_map(|host| write_member_lists(draft, host));
    let (optional, needed): (Vec<_>, Vec<_>) =
        writes.partition(|step| step.host().is_some_and(|host| draft.predicted.may_be_unwritable(host)));
    draft.push_together(needed)?;
    let advice_if_optional = Some("that member keeps its old member list: run `quorate up` once the member works");
    draft.push_stage(Stage { advice_if_optional, ..Stage::new(optional) })?;
    clients::revoke_server_users(draft)
}

/// Sets the backup timers of `hosts` as the inventory says. A new timer fires at once, so this follows the quorum.
pub fn set_backup_timers(draft: &mut Draft, hosts: &[HostName]) -> Result<(), Refusal> {
    let voters = draft.predicted.voters_in_restart_order();
    let write =
        |host: &HostName| MemberStep::write(host, Update { timer: wanted::timer(draft, host), ..Update::default() });
    draft.push_together(hosts.iter().filter(|host| voters.contains(host)).filter_map(write).collect::<Vec<_>>())
}

/// A member that works is also enabled at boot, and loses the files that an interrupted run has kept for a rollback.
fn write_member_lists(draft: &Draft, host: &HostName) -> Option<MemberStep> {
    let working = draft.predicted.installation(host).filter(|_| draft.predicted.is_serving(host));
    let enable = working.is_some_and(|etcd| etcd.unit.needs_enabling());
    let drop_previous = working.is_some_and(|etcd| etcd.has_previous);
    MemberStep::write(host, Update { enable, drop_previous, ..wanted::member_lists(draft, host) })
}

/// Warns if the plan leaves an even number of voters. The inventory already warns of an even number that it lists.
pub fn warn_of_even_size(draft: &mut Draft) {
    let voters = draft.predicted.voters().count();
    if voters.is_multiple_of(2) && !draft.plan.is_empty() && voters != draft.cluster.etcd_host_names().len() {
        draft.warn(format!(
            "{voters} members survive no more failures than {}: that is fine for a while, but aim for an odd number",
            voters - 1
        ));
    }
}
