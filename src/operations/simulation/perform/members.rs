//! The steps on members.

use super::{Apply, files};
use crate::{
    etcd::Url,
    gate::{self, Risk},
    members::{MemberStep, Update},
    operations::simulation::world::{HOSTS, Membership, World, host_at, index},
    plan::Action,
};

pub fn perform(apply: &mut Apply, step: &MemberStep) -> Option<()> {
    match step {
        MemberStep::SaveSnapshot { .. } => apply.world.save_snapshot(apply.world.clusters.last()?.leader?).map(drop),
        MemberStep::Record => record(apply),
        MemberStep::Write { host, update } => files::write(apply.world, apply.reach(host)?, update, false),
        MemberStep::Bootstrap { host, update, without_data, afterwards } => {
            let host = apply.reach(host)?;
            start(apply.world, host, update, *without_data)?;
            apply.continue_unless_interrupted()?;
            files::write(apply.world, host, afterwards, false)
        }
        MemberStep::Start { host, update, without_data } => {
            start(apply.world, apply.reach(host)?, update, *without_data)
        }
        MemberStep::Restart { host, update, .. } => change_and_confirm(apply, apply.reach(host)?, update, restart),
        MemberStep::MoveData { host, update, .. } => {
            let host = apply.reach(host)?;
            let peers = linked_peers(apply.world, host);
            apply.world.hosts[host].files.drop_previous();
            files::write(apply.world, host, update, false)?;
            restart(apply.world, host);
            await_member(apply.world, host, &peers)
        }
        MemberStep::Reissue { host, update, .. } => change_and_confirm(apply, apply.reach(host)?, update, keep_running),
        MemberStep::RollBack { host, .. } | MemberStep::RollBackUpgrade { host, .. } => {
            roll_back(apply.world, apply.reach(host)?, restart)
        }
        MemberStep::RollBackReissue { host } => roll_back(apply.world, apply.reach(host)?, keep_running),
        MemberStep::StopStranded { host } | MemberStep::StopSilent { host } => {
            apply.reach(host).map(|host| apply.world.stop(host))
        }
        MemberStep::AwaitMembers(peers) => {
            let hosts: Vec<usize> = peers.iter().map(host_at).collect();
            apply.cluster()?;
            hosts.iter().try_for_each(|&host| await_member(apply.world, host, &hosts))
        }
        MemberStep::AddLearner { peer_url, .. } => apply.world.add_learner(apply.cluster()?, peer_url),
        MemberStep::Promote { peer_url, .. } => promote(apply, peer_url, step.risk()),
        MemberStep::RemoveLearner { peer_url, .. } | MemberStep::Remove { peer_url, .. } => {
            apply.world.remove_member(apply.cluster()?, host_at(peer_url))
        }
        MemberStep::Retire { host } => apply.reach(host).map(|host| files::retire(apply.world, host)),
        MemberStep::Defrag { host, .. } => defrag(apply.world, apply.reach(host)?),
        MemberStep::MoveLeader { host } => {
            let (cluster, host) = (apply.cluster()?, index(host));
            apply.world.follows(host).then(|| apply.world.clusters[cluster].leader = Some(host))
        }
        MemberStep::ClearNoSpace => {
            let (cluster, world) = (apply.cluster()?, &mut *apply.world);
            let is_full = |host: usize| world.follows(host) && world.hosts[host].data.as_ref().unwrap().is_full;
            (!(0..HOSTS).any(is_full)).then(|| world.clusters[cluster].has_no_space_alarm = false)
        }
        MemberStep::AwaitVersion(version) => {
            (apply.world.clusters[apply.cluster()?].minor >= Some(version.minor)).then_some(())
        }
    }
}

fn record(apply: &mut Apply) -> Option<()> {
    let cluster = apply.cluster()?;
    apply.world.record = Some(apply.observe().to_record()?);
    apply.world.clusters[cluster].in_service = true;
    Some(())
}

fn start(world: &mut World, host: usize, update: &Update, without_data: bool) -> Option<()> {
    world.stop(host);
    world.hosts[host].may_start_empty |= without_data;
    files::write(world, host, update, !without_data && update.settings_differ)?;
    world.start(host);
    Some(())
}

fn restart(world: &mut World, host: usize) {
    world.stop(host);
    world.start(host);
}

fn keep_running(world: &mut World, _host: usize) {
    world.settle();
}

fn change_and_confirm(apply: &mut Apply, host: usize, update: &Update, then: fn(&mut World, usize)) -> Option<()> {
    let peers = linked_peers(apply.world, host);
    if apply.world.follows(host) {
        apply.world.hosts[host].files.drop_previous();
    }
    files::write(apply.world, host, update, true)?;
    then(apply.world, host);
    apply.continue_unless_interrupted()?;
    await_member(apply.world, host, &peers)?;
    apply.world.hosts[host].files.drop_previous();
    Some(())
}

fn roll_back(world: &mut World, host: usize, then: fn(&mut World, usize)) -> Option<()> {
    if !world.hosts[host].files.has_previous() {
        return Some(());
    }
    let peers = linked_peers(world, host);
    world.hosts[host].files.put_previous_back();
    then(world, host);
    await_member(world, host, &peers)
}

fn is_linked(world: &World, a: usize, b: usize) -> bool {
    world.dials(a, b) && world.dials(b, a)
}

fn linked_peers(world: &World, host: usize) -> Vec<usize> {
    world.voters().into_iter().filter(|&peer| world.follows(peer) && is_linked(world, host, peer)).collect()
}

fn await_member(world: &World, host: usize, peers: &[usize]) -> Option<()> {
    (world.follows(host) && peers.iter().all(|&peer| is_linked(world, host, peer))).then_some(())
}

fn promote(apply: &mut Apply, peer_url: &Url, risk: Risk) -> Option<()> {
    let (cluster, host) = (apply.cluster()?, host_at(peer_url));
    let serving: Vec<usize> = apply.world.voters().into_iter().filter(|&voter| apply.world.follows(voter)).collect();
    await_member(apply.world, host, &serving)?;
    gate::admit(&apply.observe(), &[risk]).ok()?;
    let Membership { listed, .. } = apply.world.clusters[cluster].members.iter_mut().find(|m| m.host == host)?;
    listed.learner = false;
    Some(())
}

/// A member keeps voting while it is defragmented, but it answers no client.
fn defrag(world: &mut World, host: usize) -> Option<()> {
    await_member(world, host, &[])?;
    let voters = world.voters();
    let others = voters.iter().filter(|&&voter| voter != host && world.follows(voter)).count();
    assert!(
        voters.len() <= 2 || others >= world.newest().quorum(),
        "no majority served while n{host} was defragmented"
    );
    world.hosts[host].data.as_mut()?.is_full = false;
    Some(())
}
