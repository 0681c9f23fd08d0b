//! etcd's own rules: who talks to whom, who leads, what is replicated, and which changes of membership it accepts.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    HOSTS, World,
    host::{Service, host_at},
};
use crate::{
    etcd::{Auth, Listed, MemberId, Url},
    pki::TrustDomain,
};

#[derive(Clone, Default)]
pub struct EtcdCluster {
    /// etcd derives the cluster's id from this token.
    pub token: String,
    pub members: Vec<Membership>,
    pub leader: Option<usize>,
    pub auth: Auth,
    /// The minor version that the cluster works at. It only rises, once every member runs a newer one.
    pub minor: Option<u32>,
    pub has_no_space_alarm: bool,
    /// The digest of the snapshot that it was restored from.
    pub restored_from: Option<String>,
    /// The writes that clients rely on: those of its snapshot, and those that it has acknowledged.
    pub acknowledged: Vec<u32>,
    /// The number of times that it has lost its quorum.
    pub outages: u32,
    /// True once its creation is complete, so that it may have clients.
    pub in_service: bool,
    /// True once a reset has had the state folder forget it.
    pub forgotten: bool,
}

#[derive(Clone)]
pub struct Membership {
    pub host: usize,
    pub listed: Listed,
}

#[derive(Clone)]
pub struct SavedSnapshot {
    pub writes: Vec<u32>,
    pub auth: Auth,
}

fn quorum(voters: usize) -> usize {
    voters / 2 + 1
}

impl EtcdCluster {
    pub fn member_on(&self, host: usize) -> Option<&Membership> {
        self.members.iter().find(|member| member.host == host)
    }

    pub fn voters(&self) -> BTreeSet<usize> {
        self.members.iter().filter(|member| !member.listed.learner).map(|member| member.host).collect()
    }

    pub fn quorum(&self) -> usize {
        quorum(self.voters().len())
    }
}

impl World {
    /// Returns the cluster with this token, and founds it with `peers` as its voters if there is none.
    pub fn cluster_with_token(&mut self, token: &str, peers: &BTreeMap<Url, String>) -> usize {
        self.clusters.iter().position(|cluster| cluster.token == token).unwrap_or_else(|| {
            let members = peers.keys().map(|peer_url| self.new_member(peer_url, false)).collect();
            self.clusters.push(EtcdCluster { token: token.into(), members, ..EtcdCluster::default() });
            self.clusters.len() - 1
        })
    }

    fn new_member(&mut self, peer_url: &Url, learner: bool) -> Membership {
        let id = MemberId(self.fresh_number().into());
        let listed = Listed { id, name: String::new(), peer_url: peer_url.clone(), client_url: None, learner };
        Membership { host: host_at(peer_url), listed }
    }

    /// Returns the cluster of the process on `host`, if that cluster lists the process as a member.
    pub fn cluster_of(&self, host: usize) -> Option<usize> {
        let process = self.hosts[host].process()?;
        (self.clusters[process.cluster].member_on(host)?.listed.id == process.member).then_some(process.cluster)
    }

    /// Returns true if the two exchange raft messages, for which a connection in either direction is enough.
    fn talks(&self, a: usize, b: usize) -> bool {
        let (one, other) = (&self.hosts[a], &self.hosts[b]);
        let is_trusted = || one.accepts(other, TrustDomain::Peer) && other.accepts(one, TrustDomain::Peer);
        self.cluster_of(a).is_some_and(|cluster| a == b || self.cluster_of(b) == Some(cluster) && is_trusted())
            && !(self.blocked.contains(&(a, b)) && self.blocked.contains(&(b, a)))
    }

    /// Returns true if `from` has a connection of its own to `to`, which is what etcd's checks call active.
    pub fn dials(&self, from: usize, to: usize) -> bool {
        self.talks(from, to) && !self.blocked.contains(&(from, to))
    }

    pub fn follows(&self, host: usize) -> bool {
        let leader = self.hosts[host].process().and_then(|process| self.clusters[process.cluster].leader);
        leader.is_some_and(|leader| self.talks(leader, host))
    }

    /// Lets systemd restart what has failed, and lets every cluster elect, replicate and drop its removed members.
    pub fn settle(&mut self) {
        self.restart_failed();
        for cluster in 0..self.clusters.len() {
            self.elect(cluster);
            self.replicate(cluster);
        }
    }

    fn elect(&mut self, cluster: usize) {
        let (voters, before) = (self.clusters[cluster].voters(), self.clusters[cluster].leader);
        // A voter votes only for a candidate whose log is at least as long as its own.
        let wins = |&candidate: &usize| {
            let length = |host: usize| self.hosts[host].writes().len();
            let votes = voters.iter().filter(|&&v| self.talks(candidate, v) && length(v) <= length(candidate));
            voters.contains(&candidate)
                && self.cluster_of(candidate) == Some(cluster)
                && votes.count() >= quorum(voters.len())
        };
        let leader = before.filter(wins).or_else(|| voters.iter().copied().find(wins));
        self.clusters[cluster].leader = leader;
        self.clusters[cluster].outages += u32::from(before.is_some() && leader.is_none());
    }

    fn replicate(&mut self, cluster: usize) {
        let Some(leader) = self.clusters[cluster].leader else { return };
        let (log, mut minors) = (self.hosts[leader].writes().to_vec(), Vec::new());
        for index in 0..HOSTS {
            let (is_member, follows) = (self.cluster_of(index).is_some(), self.talks(leader, index));
            let host = &mut self.hosts[index];
            let Service::Running(process) = &mut host.service else { continue };
            if follows {
                host.data.as_mut().unwrap().writes.clone_from(&log);
                minors.push(process.version.minor);
                if !std::mem::replace(&mut process.ready, true) {
                    let member = self.clusters[cluster].members.iter_mut().find(|member| member.host == index).unwrap();
                    member.listed.name.clone_from(&process.settings.name);
                    member.listed.client_url = Some(process.settings.client_url());
                    host.may_start_empty = false;
                }
            } else if process.cluster == cluster && !is_member {
                // A removed member exits with status 0, so systemd leaves it stopped.
                host.service = Service::Stopped;
            }
        }
        let cluster = &mut self.clusters[cluster];
        if minors.len() == cluster.members.len() {
            cluster.minor = cluster.minor.max(minors.into_iter().min());
        }
    }

    /// Writes as a client to every cluster that can acknowledge a write.
    pub fn write(&mut self) {
        for cluster in 0..self.clusters.len() {
            let EtcdCluster { leader: Some(leader), has_no_space_alarm: false, .. } = self.clusters[cluster] else {
                continue;
            };
            let write = self.fresh_number();
            self.hosts[leader].data.as_mut().unwrap().writes.push(write);
            self.clusters[cluster].acknowledged.push(write);
            self.replicate(cluster);
        }
    }

    /// etcd takes one learner at a time, and only while the leader is connected to a quorum of the larger cluster.
    pub fn add_learner(&mut self, cluster: usize, peer_url: &Url) -> Option<()> {
        let (leader, voters) = (self.clusters[cluster].leader?, self.clusters[cluster].voters());
        let mut listed = self.clusters[cluster].members.iter().map(|member| &member.listed);
        if let Some(other) = listed.find(|other| other.learner || other.peer_url == *peer_url) {
            return (other.learner && other.peer_url == *peer_url).then_some(());
        }
        let connected = voters.iter().filter(|&&voter| self.dials(leader, voter)).count();
        (voters.len() == 1 || connected >= quorum(voters.len() + 1)).then(|| {
            let learner = self.new_member(peer_url, true);
            self.clusters[cluster].members.push(learner);
        })
    }

    /// etcd removes a connected voter only if a quorum of the other voters is connected to the leader.
    pub fn remove_member(&mut self, cluster: usize, host: usize) -> Option<()> {
        let (leader, voters) = (self.clusters[cluster].leader?, self.clusters[cluster].voters());
        let staying = voters.iter().filter(|&&voter| voter != host && self.dials(leader, voter)).count();
        (!voters.contains(&host) || !self.dials(leader, host) || staying >= quorum(voters.len() - 1))
            .then(|| self.clusters[cluster].members.retain(|member| member.host != host))
    }
}
