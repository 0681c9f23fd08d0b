//! What must hold after every step of every command.

use std::collections::{BTreeMap, BTreeSet};

use super::world::{HOSTS, World, index};
use crate::{
    etcd::MemberId,
    gate::Risk,
    kubernetes::KubernetesStep,
    members::MemberStep,
    operations::Intent,
    pki::TrustDomain,
    plan::{Plan, Step},
};

/// A step that is about to run, and what the world was like before it.
pub struct Checkpoint<'a> {
    intent: &'a Intent,
    plan: &'a Plan,
    step: &'a Step,
    /// The voters of each cluster, and the number of its outages.
    clusters: Vec<(BTreeSet<usize>, u32)>,
    folders: BTreeMap<MemberId, usize>,
    set_aside: [usize; HOSTS],
    api_servers: BTreeSet<usize>,
    kubelet_minors: [Option<u64>; HOSTS],
}

impl<'a> Checkpoint<'a> {
    pub fn new(world: &World, intent: &'a Intent, plan: &'a Plan, step: &'a Step) -> Self {
        let clusters = world.clusters.iter().map(|cluster| (cluster.voters(), cluster.outages)).collect();
        let set_aside = world.hosts.each_ref().map(|host| host.set_aside.len());
        let (api_servers, kubelet_minors) = (world.serving_api_servers(), kubelet_minors(world));
        Self { intent, plan, step, clusters, folders: data_folders(world), set_aside, api_servers, kubelet_minors }
    }

    /// `connected` holds the hosts that the run has connected to.
    pub fn check(&self, world: &World, connected: &BTreeSet<usize>) {
        self.assert_quorum_kept(world);
        self.assert_only_named_voters_removed(world);
        self.assert_data_kept(world);
        self.assert_one_generation(world, connected);
        assert_no_write_lost(world);
        assert_mutual_trust(world);
        self.assert_api_kept(world);
        self.assert_skew_kept(world);
    }

    /// A step may take away only the API server on its own host, and only while another serves. A member that restarts
    /// can leave a server without etcd for a moment, if the others that it knows are down.
    fn assert_api_kept(&self, world: &World) {
        let (step, serving) = (self.step, world.serving_api_servers());
        if self.ends_the_cluster() || world.voters().iter().any(|voter| !world.follows(*voter)) {
            return;
        }
        let own_host = step.downcast_ref::<KubernetesStep>().and(step.host()).map(index);
        assert!(
            self.api_servers.difference(&serving).all(|host| Some(*host) == own_host),
            "`{step}` cut off an API server"
        );
        let control_planes = world.kubernetes.nodes.iter().filter(|node| node.control_plane.running.is_some()).count();
        let may_pause = self.api_servers.is_empty() || control_planes == 1 && self.plan.needs_consent;
        assert!(may_pause || !serving.is_empty(), "`{step}` took the last API server away");
    }

    fn assert_skew_kept(&self, world: &World) {
        let (step, nodes) = (self.step, &world.kubernetes.nodes);
        let oldest = nodes.iter().filter_map(|node| Some(node.control_plane.running.as_ref()?.version.minor)).min();
        let cordoned = world.kubernetes.objects.values().filter(|object| object.is_cordoned).count();
        assert!(cordoned <= 1, "`{step}` cordoned a second node");
        for (host, (before, now)) in self.kubelet_minors.into_iter().zip(kubelet_minors(world)).enumerate() {
            assert!(
                oldest.is_none() || now <= oldest,
                "after `{step}`, the kubelet on n{host} is newer than an API server"
            );
            let is_drained = world.kubernetes.objects.get(&host).is_some_and(|object| object.is_drained);
            assert!(before.is_none() || now <= before || is_drained, "`{step}` upgraded a kubelet that has pods");
        }
    }

    fn ends_the_cluster(&self) -> bool {
        matches!(self.intent, Intent::Restore(_) | Intent::ResetAll { .. })
    }

    fn assert_quorum_kept(&self, world: &World) {
        let (step, risk) = (self.step, self.step.risk());
        let pauses = matches!(step.downcast_ref(), Some(MemberStep::Restart { outage: true, .. }));
        assert!(self.plan.needs_consent || !pauses, "an outage was planned without asking");
        for (position, ((voters, outages), cluster)) in self.clusters.iter().zip(&world.clusters).enumerate() {
            let is_within_consent = match risk {
                Risk::PausesSmallCluster(_) => voters.len() <= 2,
                // `reset HOST` may end what is left of an earlier generation, but never the present one.
                Risk::AcceptedOutage => self.ends_the_cluster() || position + 1 < world.clusters.len(),
                _ => risk.needs_consent(),
            };
            let may_lose = !cluster.in_service || self.plan.needs_consent && is_within_consent;
            assert!(may_lose || cluster.outages == *outages, "`{step}` cost the quorum");
        }
    }

    fn assert_only_named_voters_removed(&self, world: &World) {
        for ((voters, _), cluster) in self.clusters.iter().zip(&world.clusters) {
            for gone in voters.difference(&cluster.voters()) {
                let is_named = match self.intent {
                    Intent::RemoveMembers(hosts) => hosts.iter().any(|host| index(host) == *gone),
                    Intent::ReplaceMember { old, .. } => index(old) == *gone,
                    _ => false,
                };
                assert!(is_named, "`{}` removed n{gone}, which nobody named", self.step);
            }
        }
    }

    fn assert_data_kept(&self, world: &World) {
        let (step, folders) = (self.step, data_folders(world));
        for (member, writes) in &self.folders {
            assert!(folders.get(member) >= Some(writes), "`{step}` deleted data of member {member}");
        }
        for (index, (host, before)) in world.hosts.iter().zip(self.set_aside).enumerate() {
            if host.set_aside.len() > before && world.newest().member_on(index).is_some() {
                let is_agreed = self.ends_the_cluster() && self.plan.needs_consent;
                assert!(is_agreed, "`{step}` set aside the data of the member n{index}");
            }
        }
    }

    /// A host that was given up may come back with its old member. A restore that can reach such a host must still stop
    /// it before any new member starts.
    fn assert_one_generation(&self, world: &World, connected: &BTreeSet<usize>) {
        let starts_restored_member = matches!(self.intent, Intent::Restore(_))
            && matches!(self.step.downcast_ref(), Some(MemberStep::Start { .. }));
        let counts =
            |host: &usize| !world.given_up.contains(host) || starts_restored_member && connected.contains(host);
        let running: BTreeSet<usize> = (0..HOSTS).filter(counts).filter_map(|host| world.cluster_of(host)).collect();
        assert!(running.len() <= 1, "two generations run together after `{}`", self.step);
    }
}

fn kubelet_minors(world: &World) -> [Option<u64>; HOSTS] {
    world.kubernetes.nodes.each_ref().map(|node| Some(node.kubelet.running.as_ref()?.version.minor))
}

/// Returns the number of writes in each member's data, whether that is in use or set aside.
fn data_folders(world: &World) -> BTreeMap<MemberId, usize> {
    let folders = world.hosts.iter().flat_map(|host| host.set_aside.iter().chain(&host.data));
    folders.map(|data| (data.member, data.writes.len())).collect()
}

/// Every leader must have every write that its cluster has acknowledged.
pub fn assert_no_write_lost(world: &World) {
    for cluster in &world.clusters {
        if let Some(leader) = cluster.leader {
            assert_eq!(world.hosts[leader].writes(), cluster.acknowledged, "n{leader} leads without some writes");
        }
    }
}

/// Every running member must accept the certificates of every member that runs in the same cluster.
pub fn assert_mutual_trust(world: &World) {
    let running: Vec<(usize, usize)> = (0..HOSTS).filter_map(|host| Some((host, world.cluster_of(host)?))).collect();
    for &(host, cluster) in &running {
        for &(peer, _) in running.iter().filter(|(_, other)| *other == cluster) {
            for domain in TrustDomain::BOTH {
                assert!(world.hosts[host].accepts(&world.hosts[peer], domain), "n{host} refuses n{peer} at {domain:?}");
            }
        }
    }
}
