//! Tells the operator what a restore costs, before they agree to it.

use super::{
    Restore, RestoreSource,
    generation::{InitialMembers, has_switched, unreachable_members},
};
use crate::{
    etcd::Restoring,
    observe::{Observed, majority},
    plan::Draft,
    report::list,
};

pub fn warn_of_consequences(draft: &mut Draft, restore: &Restore, restoring: &Restoring, members: &InitialMembers) {
    for host in restoring.initial_members.keys().filter(|host| !members.contains_key(host)) {
        draft.warn(format!("the restore goes on without {host}: run `quorate member replace {host}` afterwards"));
    }
    if !has_switched(&draft.predicted, restoring) {
        let warnings =
            [about_old_members(&draft.predicted, restore, members), about_data(&draft.predicted, restore, restoring)];
        warnings.into_iter().flatten().for_each(|warning| draft.warn(warning));
    }
}

fn about_old_members(cluster: &Observed, restore: &Restore, members: &InitialMembers) -> Vec<String> {
    let (unreachable, mut warnings) = (unreachable_members(cluster), Vec::new());
    if !unreachable.is_empty() {
        warnings.push(format!(
            "etcd cannot be stopped on {}: if {} of the old members come back, they serve their clients as a second \
             cluster; keep them off the network until `quorate reset HOST` has retired them",
            list(&unreachable),
            majority(cluster.voters().count())
        ));
    }
    for host in unreachable.iter().filter(|host| cluster.member_on(host).is_some_and(|member| member.live().is_some()))
    {
        warnings.push(format!("the etcd on {host} is running right now, although its host does not answer"));
    }
    for host in restore.lost.iter().filter(|host| members.contains_key(host)) {
        warnings.push(format!("{host} is not lost: it answers, and is treated like the others"));
    }
    warnings
}

fn about_data(cluster: &Observed, restore: &Restore, restoring: &Restoring) -> Vec<String> {
    let mut warnings = Vec::new();
    if matches!(restore.source, RestoreSource::File(_))
        && cluster.our_machines().any(|(_, machine)| machine.etcd.has_data)
    {
        warnings.push(
            "the cluster loses every write made since the snapshot was taken; each host's present data is set aside"
                .into(),
        );
    }
    if let Some(running) = cluster.version().filter(|running| *running != restoring.version) {
        warnings.push(format!("the cluster ran etcd {running}, and is restored onto {}", restoring.version));
    }
    if restoring.bump.is_none() {
        warnings.push(format!(
            "etcd {} cannot move the revision forward (3.4.27 and 3.5.10 can): restart every client that watches keys, \
             Kubernetes and Calico above all, or it may miss changes",
            restoring.version
        ));
    }
    warnings
}
