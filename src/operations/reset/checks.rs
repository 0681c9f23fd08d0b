//! What a reset may touch.

use crate::{
    ca,
    error::{Error, ErrorId, Exit},
    host::HostName,
    observe::{Machine, Observed},
    operations::restore::{RestoreRefusal, unreachable_members},
    plan::{Draft, Refusal},
};

/// Returns true if the host's etcd belongs to whoever has its CA. A creation or a restore that was interrupted has no
/// clients to protect, so it does not count.
pub fn belongs_to_other_ca(cluster: &Observed, machine: &Machine) -> bool {
    let etcd = &machine.etcd;
    let half_done = cluster.restoring().filter(|restoring| restoring.committed).map(|restoring| &restoring.generation);
    etcd.config.as_ref().is_some_and(|config| config.bootstrap.sealed)
        && etcd.staging.as_ref().is_none_or(|staging| Some(&staging.restoring.generation) != half_done)
        && ca::is_under_other_ca(cluster, machine)
        && !cluster.was_left_behind(machine)
}

/// Refuses a state folder that belongs to another cluster than these hosts do, so that neither is touched.
pub fn require_own_cluster(cluster: &Observed) -> Result<(), Refusal> {
    let installed = cluster.machines().filter(|(_, machine)| machine.etcd.marker.is_some());
    let (others, own): (Vec<_>, Vec<_>) = installed.partition(|(_, machine)| belongs_to_other_ca(cluster, machine));
    let has_own = own.iter().any(|(_, machine)| machine.etcd.generation().is_some());
    if others.is_empty() || has_own && !others.iter().any(|(_, machine)| cluster.is_ours(machine)) {
        return Ok(());
    }
    Err(ca::under_other_ca(others.into_iter().map(|(host, _)| host.clone()).collect()))
}

/// Requires that every host that may be a member answers, or is among the `lost`.
pub fn require_reachable_or_lost(draft: &mut Draft, lost: &[HostName]) -> Result<(), Refusal> {
    let cluster = &draft.predicted;
    let members = unreachable_members(cluster);
    let unreachable = cluster.hosts.iter().filter(|(_, machine)| machine.is_err()).map(|(host, _)| host);
    let others: Vec<HostName> = unreachable.filter(|host| !members.contains(host)).cloned().collect();
    let given_up = cluster.lost();
    // If no host can say who the members are, any etcd host may be one.
    let may_be_member = |host: &&HostName| {
        cluster.members.is_empty()
            && draft.cluster.etcd_host(host).is_some()
            && given_up.iter().all(|gone| gone.member.host != **host)
    };
    let unnamed = members.iter().chain(others.iter().filter(may_be_member)).filter(|host| !lost.contains(host));
    let unnamed: Vec<HostName> = unnamed.cloned().collect();
    if !unnamed.is_empty() {
        return Err(RestoreRefusal::Unreachable(unnamed).into());
    }
    for host in members.into_iter().chain(others) {
        draft.warn(format!(
            "{host} does not answer, so what quorate installed stays there; when it is back, run `quorate reset {host}`"
        ));
    }
    Ok(())
}

/// Requires that `host` is no member, is not another operator's, and either answers or is on record as lost.
pub fn require_resettable(draft: &mut Draft, host: &HostName) -> Result<(), Refusal> {
    let cluster = &draft.predicted;
    if cluster.member_on(host).is_some() {
        let help =
            format!("run `quorate member remove {host}` first; `quorate reset` without a host ends the whole cluster");
        return Err(Error::refused(ErrorId::IsAMember, format!("{host} is a member of the cluster")).help(help).into());
    }
    match cluster.hosts.get(host) {
        Some(Ok(machine)) if belongs_to_other_ca(cluster, machine) => Err(ca::under_other_ca(vec![host.clone()])),
        Some(Ok(_)) => Ok(()),
        Some(Err(_)) | None if cluster.is_recorded_as_lost(host) => {
            draft.warn(format!(
                "{host} does not answer, so its etcd, data and keys stay there, and `status` will no longer look for it"
            ));
            Ok(())
        }
        Some(Err(error)) => Err(Error { exit: Exit::Preflight, ..error.clone() }.into()),
        None => Err(Error::usage(ErrorId::UnknownHost, format!("neither the inventory nor the cluster knows {host}"))
            .help(format!("list {host} in the inventory for this run"))
            .into()),
    }
}
