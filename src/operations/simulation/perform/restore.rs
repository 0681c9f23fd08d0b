//! The steps of a restore.

use super::{Apply, files};
use crate::{
    etcd::{Restoring, Snapshot},
    operations::{
        restore::RestoreStep,
        simulation::world::{Data, Staged, World, name},
    },
};

pub fn perform(apply: &mut Apply, step: &RestoreStep) -> Option<()> {
    match step {
        RestoreStep::Salvage { host, is_live, snapshot } => {
            let host = apply.reach(host)?;
            if *is_live {
                apply.world.hosts[host].process().filter(|process| process.ready)?;
            }
            snapshot.set(apply.world.save_snapshot(host)?).ok()
        }
        RestoreStep::StageData { host, restoring, snapshot } => {
            stage_data(apply, apply.reach(host)?, restoring, snapshot.get()?)
        }
        RestoreStep::Commit { host, restoring } => {
            apply.reach(host).map(|host| apply.world.hosts[host].restoring = Some(*restoring.clone()))
        }
        RestoreStep::StopOld { host } => {
            apply.reach(host).map(|host| files::stop_and_set_data_aside(apply.world, host))
        }
        RestoreStep::RetireOld { host, .. } => apply.reach(host).map(|host| files::retire(apply.world, host)),
        RestoreStep::ActivateRestoredData { host } => activate(apply.world, apply.reach(host)?),
        RestoreStep::ClearWorkingFiles { host } => {
            apply.reach(host).map(|host| files::clear_restore_files(&mut apply.world.hosts[host]))
        }
    }
}

fn stage_data(apply: &mut Apply, host: usize, restoring: &Restoring, snapshot: &Snapshot) -> Option<()> {
    restoring.initial_members.get(&name(host))?;
    (apply.world.hosts[host].staged, apply.world.hosts[host].restoring) = (None, Some(restoring.clone()));
    apply.continue_unless_interrupted()?;
    apply.world.hosts[host].staged = Some(Staged { built_for: restoring.clone(), digest: snapshot.digest.clone() });
    Some(())
}

/// The restored data holds the new cluster's id and members, and the snapshot's writes and users.
fn activate(world: &mut World, index: usize) -> Option<()> {
    assert!(world.hosts[index].process().is_none(), "the data of n{index} was replaced under a running etcd");
    let Staged { built_for, digest } = world.hosts[index].staged.take()?;
    let peers = built_for.initial_members.into_values().map(|member| (member.peer_url, member.name)).collect();
    let position = world.cluster_with_token(&built_for.generation.token, &peers);
    let (cluster, snapshot) = (&mut world.clusters[position], &world.snapshots[&digest]);
    if cluster.restored_from.is_none() {
        (cluster.auth, cluster.acknowledged) = (snapshot.auth.clone(), snapshot.writes.clone());
        (cluster.restored_from, cluster.in_service) = (Some(digest.clone()), true);
        cluster.members.iter_mut().for_each(|member| member.listed.name.clone_from(&peers[&member.listed.peer_url]));
    }
    assert_eq!(cluster.restored_from, Some(digest), "the members of one cluster got different snapshots");
    let (member, host) = (cluster.member_on(index)?.listed.id, &mut world.hosts[index]);
    let data = Data { cluster: position, member, writes: snapshot.writes.clone(), is_full: false };
    host.set_aside.extend(host.data.replace(data));
    Some(())
}
