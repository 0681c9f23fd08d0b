//! `quorate reset`: uninstalls everywhere, or from hosts that are no longer members. No data is deleted.

mod apply;
mod checks;
mod step;

pub use step::ResetStep;

use super::restore::RestoreStep;
use crate::{
    calico,
    etcd::ClusterGeneration,
    handoff::{self, Handoff},
    host::HostName,
    kubernetes,
    members::{self, MemberStep},
    observe::Observed,
    plan::{Draft, Refusal, Stage},
    state::{LostMember, Record},
};

/// Ends the cluster. The operator gives up the `lost` members, which do not answer.
pub fn all(draft: &mut Draft, handoff: &mut Handoff, lost: &[HostName]) -> Result<(), Refusal> {
    checks::require_own_cluster(&draft.predicted)?;
    members::require_listed_cluster(draft, lost)?;
    checks::require_reachable_or_lost(draft, lost)?;
    let forget = forget_cluster(&draft.predicted, handoff.kubernetes.record.is_some());
    let hosts: Vec<HostName> = draft.predicted.machines().map(|(host, _)| host.clone()).collect();
    kubernetes::uninstall(draft, &handoff.kubernetes, calico::NODE_CLEANUP)?;
    handoff.kubernetes.nodes.clear();
    uninstall(draft, handoff, &hosts)?;
    draft.push_together(forget)?;
    ask_unless_empty(draft);
    Ok(())
}

/// Uninstalls from `hosts`, which must not be members.
pub fn hosts(draft: &mut Draft, handoff: &mut Handoff, hosts: &[HostName]) -> Result<(), Refusal> {
    for host in hosts {
        checks::require_resettable(draft, host)?;
        // This step passes the gate, because only a quorum can confirm that a host of this generation is no member.
        if draft.predicted.machine(host).is_some_and(|machine| draft.predicted.is_ours(machine)) {
            draft.push(MemberStep::Retire { host: host.clone() })?;
        }
    }
    uninstall(draft, handoff, hosts)?;
    draft.push_together(forget_lost(&draft.predicted, hosts))?;
    ask_unless_empty(draft);
    Ok(())
}

fn ask_unless_empty(draft: &mut Draft) {
    if !draft.plan.is_empty() {
        draft.ask_first();
    }
}

fn uninstall(draft: &mut Draft, handoff: &mut Handoff, hosts: &[HostName]) -> Result<(), Refusal> {
    let (others, own): (Vec<HostName>, Vec<HostName>) = hosts.iter().cloned().partition(|host| {
        draft.predicted.machine(host).is_some_and(|machine| checks::belongs_to_other_ca(&draft.predicted, machine))
    });
    for host in others {
        draft.warn(format!("{host} is left alone: its etcd is under a CA that the state folder does not have"));
    }
    let (nodes, no_nodes): (Vec<HostName>, Vec<HostName>) =
        own.iter().cloned().partition(|host| handoff.kubernetes.is_installed_on(host));
    nodes
        .iter()
        .for_each(|host| draft.warn(format!("{host} stays a Kubernetes node, and only its etcd is uninstalled: `quorate node remove {host}` removes the node")));
    handoff::uninstall(draft, handoff, &no_nodes)?;
    let (mut installed, mut staged) = (Vec::new(), Vec::new());
    for host in own {
        let Some(etcd) = draft.predicted.installation(&host) else { continue };
        if etcd.marker.is_some() {
            installed.push(ResetStep::Uninstall { host });
        } else if etcd.staging.is_some() {
            staged.push(RestoreStep::ClearWorkingFiles { host });
        } else if let Some(foreign) = &etcd.foreign {
            draft.warn(format!("{host} keeps an etcd that quorate did not install: {foreign}"));
        }
    }
    draft.push_stage(Stage::new(installed).and(staged))
}

/// Returns no step if the state folder knows no cluster anyway.
fn forget_cluster(cluster: &Observed, has_kubernetes: bool) -> Option<ResetStep> {
    let record = record_after_reset(cluster);
    (has_kubernetes || record != cluster.record || !cluster.keys.trusted.client.is_empty())
        .then_some(ResetStep::ForgetCluster(record))
}

/// The record keeps only the cluster's generation, and the members that keep their etcd because they do not answer.
fn record_after_reset(cluster: &Observed) -> Option<Record> {
    let record = cluster.record.as_ref();
    let ended = cluster.generation.as_ref().or(record.map(|record| &record.generation))?;
    let members = cluster.to_record().or(record.cloned()).map_or(vec![], |record| record.members);
    let members = members.into_iter().map(|member| LostMember { member, generation: ended.clone() });
    let lost =
        cluster.lost().into_iter().chain(members).filter(|lost| cluster.machine(&lost.member.host).is_none()).collect();
    let number = cluster.restoring().map_or(0, |restoring| restoring.generation.number).max(ended.number);
    Some(Record {
        cluster_id: None,
        generation: ClusterGeneration { number, ..ended.clone() },
        members: Vec::new(),
        lost,
        inherited: None,
    })
}

/// Returns the step that takes those of `hosts` off the state folder's list of lost members that are on it.
fn forget_lost(cluster: &Observed, hosts: &[HostName]) -> Option<ResetStep> {
    let mut record = cluster.record.clone()?;
    let hosts: Vec<HostName> = hosts.iter().filter(|host| cluster.is_recorded_as_lost(host)).cloned().collect();
    record.lost.retain(|lost| !hosts.contains(&lost.member.host));
    (!hosts.is_empty()).then_some(ResetStep::ForgetLost { hosts, record })
}
