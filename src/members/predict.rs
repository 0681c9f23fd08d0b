//! What the next observation will find after a step on a member.
#![deny(clippy::wildcard_enum_match_arm)]

use std::collections::BTreeMap;

use super::{MemberStep, Programs, TimerChange, Update};
use crate::{
    etcd::Url,
    host::{Activity, HostName},
    observe::{Installation, Member, MemberState, Observed},
    pki::{Leaf, PerTrustDomain},
};

pub(super) fn step(step: &MemberStep, cluster: &mut Observed) {
    match step {
        MemberStep::Record => cluster.record = cluster.to_record(),
        MemberStep::Write { host, update } => files_written(cluster, host, update),
        MemberStep::Bootstrap { host, update, afterwards, .. } => {
            running_with(cluster, host, update);
            files_written(cluster, host, afterwards);
        }
        MemberStep::Start { host, update, .. } => running_with(cluster, host, update),
        MemberStep::Reissue { host, update, .. } => working_with(cluster, host, update),
        MemberStep::Restart { host, update, .. } | MemberStep::MoveData { host, update, .. } => {
            working_with(cluster, host, update);
            if let Some(peer_url) = cluster.installation(host).and_then(Installation::peer_url) {
                predict_member_up(cluster, &peer_url);
            }
        }
        MemberStep::StopStranded { host } | MemberStep::StopSilent { host } => {
            cluster.members.iter_mut().filter(|member| member.host == *host).for_each(|m| m.state = MemberState::Down);
            cluster.installation_mut(host).into_iter().for_each(|etcd| etcd.unit.activity = Activity::Stopped);
        }
        MemberStep::AwaitMembers(peers) => peers.iter().for_each(|peer_url| predict_member_up(cluster, peer_url)),
        MemberStep::AddLearner { host, peer_url } => {
            if let Some(settings) = cluster.installation(host).and_then(Installation::settings).cloned() {
                predict_member(cluster, host, &settings.name, peer_url.clone(), settings.client_url()).learner = true;
            }
        }
        MemberStep::Promote { peer_url, .. } => {
            cluster.members.iter_mut().filter(|member| member.peer_url == *peer_url).for_each(|m| m.learner = false)
        }
        MemberStep::RemoveLearner { peer_url, .. } | MemberStep::Remove { peer_url, .. } => {
            cluster.members.retain(|member| member.peer_url != *peer_url)
        }
        MemberStep::Retire { host } => cluster.installation_mut(host).into_iter().for_each(predict_retired),
        MemberStep::SaveSnapshot { .. }
        | MemberStep::RollBack { .. }
        | MemberStep::RollBackUpgrade { .. }
        | MemberStep::RollBackReissue { .. }
        | MemberStep::Defrag { .. }
        | MemberStep::MoveLeader { .. }
        | MemberStep::ClearNoSpace
        | MemberStep::AwaitVersion(_) => {}
    }
}

/// Counts `host` among the voters although it does not run yet, and returns the new member.
pub fn predict_member<'a>(
    cluster: &'a mut Observed,
    host: &HostName,
    name: &str,
    peer_url: Url,
    client_url: Url,
) -> &'a mut Member {
    let member = Member {
        host: host.clone(),
        host_reachable: true,
        name: name.into(),
        id: None,
        peer_url,
        client_url: Some(client_url),
        learner: false,
        started: false,
        state: MemberState::Down,
        link_faults: BTreeMap::new(),
        ssh: None,
    };
    let position = cluster.members.partition_point(|other| other.host <= *host);
    cluster.members.insert_mut(position, member)
}

/// Makes the member at `peer_url` like one that serves, with all its links working.
pub fn predict_member_up(cluster: &mut Observed, peer_url: &Url) {
    if cluster.member_at(peer_url).is_some_and(Member::serves) {
        return;
    }
    let serving = cluster.members.iter().find(|member| member.serves()).map(|member| member.state.clone());
    for member in cluster.members.iter_mut().filter(|member| member.peer_url == *peer_url) {
        (member.started, member.state) = (true, serving.clone().unwrap_or(MemberState::Starting));
    }
    predict_links_restored(cluster, peer_url);
}

/// Predicts that every link to and from the member at `peer_url` works.
pub fn predict_links_restored(cluster: &mut Observed, peer_url: &Url) {
    for member in &mut cluster.members {
        member.link_faults.retain(|to, _| to != peer_url && member.peer_url != *peer_url);
    }
}

/// Predicts `stop_and_set_data_aside`.
pub fn predict_data_set_aside(etcd: &mut Installation) {
    (etcd.unit.activity, etcd.unit.enabled, etcd.may_start_empty) = (Activity::Stopped, false, false);
    (etcd.has_data, etcd.data_bytes, etcd.has_previous) = (false, None, false);
    (etcd.has_database, etcd.metadata) = (false, None);
}

/// Predicts `retirement`.
pub fn predict_retired(etcd: &mut Installation) {
    predict_data_set_aside(etcd);
    (etcd.trusted, etcd.leaves, etcd.etcdctl_leaf) = (PerTrustDomain::default(), PerTrustDomain::default(), None);
    timer_changed(etcd, &TimerChange::Remove);
}

fn running_with(cluster: &mut Observed, host: &HostName, update: &Update) {
    files_written(cluster, host, update);
    let Some(etcd) = cluster.installation_mut(host) else { return };
    (etcd.unit.activity, etcd.has_data, etcd.has_database) = (Activity::Ready, true, true);
    let Some(client_url) = etcd.settings().map(|settings| settings.client_url()) else { return };
    for member in cluster.members.iter_mut().filter(|member| member.host == *host) {
        member.client_url = Some(client_url.clone());
    }
}

/// A step that ends only when the member works also deletes the files that it has kept.
fn working_with(cluster: &mut Observed, host: &HostName, update: &Update) {
    running_with(cluster, host, update);
    cluster.installation_mut(host).into_iter().for_each(|etcd| etcd.has_previous = false);
}

fn files_written(cluster: &mut Observed, host: &HostName, update: &Update) {
    let Observed { hosts, keys, now, .. } = cluster;
    let Some(Ok(machine)) = hosts.get_mut(host) else { return };
    let etcd = &mut machine.etcd;
    match update.programs {
        Some(Programs::Server(_)) => etcd.version = None,
        Some(Programs::All(version) | Programs::Tools(version)) => etcd.version = Some(version),
        None => {}
    }
    etcd.marker_is_inferred &= update.marker.is_none();
    etcd.marker = update.marker.clone().or(etcd.marker.take());
    etcd.config = update.config.clone().or(etcd.config.take());
    if let Some(config) = &update.config {
        etcd.data_dir.clone_from(&config.settings.data_dir);
    }
    etcd.env = update.env.clone().or(etcd.env.take());
    etcd.intact |= update.settings_differ;
    if update.fix_permissions {
        etcd.wrong_permissions.clear();
    }
    etcd.unit.enabled |= update.enable;
    etcd.unit.awaits_reload &= !update.enable;
    etcd.has_previous &= !update.drop_previous;
    update.timer.iter().for_each(|change| timer_changed(etcd, change));
    for &domain in &update.trust {
        etcd.trusted.get_mut(domain).clone_from(keys.trusted.get(domain));
    }
    if let Some(request) = &update.etcdctl {
        etcd.etcdctl_leaf = Some(Leaf::predicted(request, keys.signer.client.clone(), *now));
    }
    for (domain, request) in &update.leaves {
        *etcd.leaves.get_mut(*domain) = Some(Leaf::predicted(request, keys.signer.get(*domain).clone(), *now));
    }
}

fn timer_changed(etcd: &mut Installation, change: &TimerChange) {
    (etcd.backups.installed, etcd.backups.timer) = match change {
        TimerChange::Install(timer) => (true, Some(timer.clone())),
        TimerChange::Remove => (false, None),
    };
}
