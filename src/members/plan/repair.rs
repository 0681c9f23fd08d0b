//! Brings back voters that are down, or are locked out by their certificates or by the owners of their files.

use super::{require_same_identity, wanted};
use crate::{
    host::HostName,
    members::{MemberStep, Update},
    observe::{LinkFault, Machine, Member, MemberState, Observed, majority},
    plan::{Draft, Refusal, Stage},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Repair {
    NotNeeded,
    /// The plan now ends with a wait for members. What they hold is unknown until they answer, so plan again then.
    Planned,
}

pub fn repair(draft: &mut Draft) -> Result<Repair, Refusal> {
    repair_among(draft, &draft.predicted.voters_in_restart_order())
}

/// Repairs those of `hosts` that need it, and otherwise waits for the `lagging` ones that run. A member whose identity
/// the inventory changes is left alone, because it would be started with the inventory's settings.
pub fn repair_or_await(draft: &mut Draft, hosts: &[HostName], lagging: &[HostName]) -> Result<Repair, Refusal> {
    let hosts: Vec<HostName> =
        hosts.iter().filter(|host| require_same_identity(draft, host).is_ok()).cloned().collect();
    if repair_among(draft, &hosts)? == Repair::Planned {
        return Ok(Repair::Planned);
    }
    let is_lagging = |voter: &Member| lagging.contains(&voter.host) && !voter.is_down();
    if !draft.predicted.voters().any(is_lagging) {
        return Ok(Repair::NotNeeded);
    }
    draft.push(await_voters(&draft.predicted, is_lagging))?;
    Ok(Repair::Planned)
}

/// Makes the step that waits for the voters that serve now, and for those that are `coming`.
pub fn await_voters(cluster: &Observed, is_coming: impl Fn(&Member) -> bool) -> MemberStep {
    MemberStep::AwaitMembers(awaited(cluster, is_coming).map(|voter| voter.peer_url.clone()).collect())
}

fn awaited(cluster: &Observed, is_coming: impl Fn(&Member) -> bool) -> impl Iterator<Item = &Member> {
    cluster.voters().filter(move |voter| voter.serves() || is_coming(voter))
}

fn repair_among(draft: &mut Draft, hosts: &[HostName]) -> Result<Repair, Refusal> {
    let cluster = &draft.predicted;
    let (mut steps, mut undo, mut repaired) = (Vec::new(), Vec::new(), Vec::new());
    for host in hosts {
        let (Some(member), Some(machine)) = (cluster.member_on(host), cluster.machine(host)) else { continue };
        let etcd = &machine.etcd;
        if etcd.unit.masked || member.serves() && !is_locked_out(cluster, member, machine) {
            continue;
        }
        let mut update = wanted::update(draft, host)?;
        update.fix_permissions |= etcd.has_data_of_another_user;
        // A member in a crash loop is seen as starting for a moment, and that start has already met the wrong owners.
        let is_stuck_starting = matches!(member.state, MemberState::Starting)
            && (update.needs_restart() || update.fix_permissions || etcd.unit.restarts > 0 && etcd.has_previous);
        if member.is_down() || is_stuck_starting {
            if etcd.has_previous || update.settings_differ && etcd.config.is_some() {
                undo.push(MemberStep::RollBack { host: host.clone(), outage: false });
            }
            // An observation does not look at the owner of each file in the data, as etcd may just have done.
            let fix_permissions = update.fix_permissions || etcd.unit.has_crashed();
            let update = Update { enable: etcd.unit.needs_enabling(), fix_permissions, ..update };
            steps.push(MemberStep::Start { host: host.clone(), update, without_data: false });
        } else if update.fix_permissions || !update.leaves.is_empty() && update.trust.is_empty() {
            let Update { leaves, fix_permissions, mut trust, .. } = update;
            // Only a CA file that is gone can be written without a restart.
            trust.retain(|domain| etcd.trusted.get(*domain).is_empty());
            steps.extend(MemberStep::write(host, Update { leaves, trust, fix_permissions, ..Update::default() }));
        } else {
            continue;
        }
        repaired.push(host);
    }
    let is_coming = |voter: &Member| {
        let runs = matches!(voter.state, MemberState::Starting | MemberState::Responding(_));
        repaired.contains(&&voter.host) || runs && !cluster.has_quorum()
    };
    let is_electing =
        !cluster.has_quorum() && awaited(cluster, is_coming).count() >= majority(cluster.voters().count());
    if steps.is_empty() && !is_electing {
        return Ok(Repair::NotNeeded);
    }
    let wait = await_voters(cluster, is_coming);
    draft.push_together(steps)?;
    draft.push_stage(Stage::new([wait]).with_undo(undo))?;
    Ok(Repair::Planned)
}

/// A member that all its peers refuse may still serve, over the connections that those peers make to it.
fn is_locked_out(cluster: &Observed, member: &Member, machine: &Machine) -> bool {
    let is_refused_by =
        |peer: &Member| matches!(member.link_faults.get(&peer.peer_url), Some(LinkFault::Tls(_) | LinkFault::Inactive));
    let mut peers = cluster.voters().filter(|peer| peer.host != member.host && peer.live().is_some()).peekable();
    machine.has_certificate_flaw() || peers.peek().is_some() && peers.all(is_refused_by)
}
