//! The hosts, their etcd clusters, the network and the state folder, in memory.
//!
//! The model leaves out time, elections in progress, connections that outlive their certificates, and a power loss in
//! the middle of a remote command. A cluster has one member list and one set of users, which all its members share.

mod etcd;
mod host;
mod kubernetes;
mod observe;
mod systemd;

use std::collections::{BTreeMap, BTreeSet};

pub use etcd::{EtcdCluster, Membership, SavedSnapshot};
pub use host::{Certificate, Data, HOSTS, Host, Staged, host_at, index, ip, name};
pub use kubernetes::{FATAL_SETTING, FIRST_VERSION, KUBERNETES_CA, NodeHost, Program, Registration};
pub use systemd::{BROKEN_VERSION, FATAL_KEY};

use crate::{
    etcd::Snapshot,
    state::{Keys, Record},
};

#[derive(Clone, Default)]
pub struct World {
    pub hosts: [Host; HOSTS],
    /// Every cluster that has ever been created or restored, oldest first.
    pub clusters: Vec<EtcdCluster>,
    /// The pairs of hosts of which the first cannot dial the second.
    pub blocked: BTreeSet<(usize, usize)>,
    pub kubernetes: kubernetes::Kubernetes,
    pub keys: Keys,
    pub record: Option<Record>,
    /// The snapshot files on the controller, by their digest.
    pub snapshots: BTreeMap<String, SavedSnapshot>,
    /// The hosts that the operator has named as lost while they did not answer.
    pub given_up: BTreeSet<usize>,
    last_number: u32,
}

impl World {
    /// Returns a number that has not been used yet, for an id, a token or a write.
    pub fn fresh_number(&mut self) -> u32 {
        self.last_number += 1;
        self.last_number
    }

    pub fn newest(&self) -> &EtcdCluster {
        self.clusters.last().unwrap()
    }

    /// Returns the hosts of the newest cluster's voters.
    pub fn voters(&self) -> BTreeSet<usize> {
        self.clusters.last().map(EtcdCluster::voters).unwrap_or_default()
    }

    /// Saves the data on `host` as a snapshot file.
    pub fn save_snapshot(&mut self, host: usize) -> Option<Snapshot> {
        let data = self.hosts[host].data.as_ref()?;
        let saved = SavedSnapshot { writes: data.writes.clone(), auth: self.clusters[data.cluster].auth.clone() };
        let digest = format!("{:064x}", self.fresh_number());
        self.snapshots.insert(digest.clone(), saved);
        Some(Snapshot { path: format!("{digest}.db").into(), bytes: 1, digest })
    }

    pub fn close_peer_port(&mut self, host: usize) {
        self.blocked.extend((0..HOSTS).filter(|&from| from != host).map(|from| (from, host)));
        self.settle();
    }

    pub fn power_off(&mut self, host: usize) {
        self.hosts[host].powered_off = true;
        self.stop(host);
    }

    pub fn wipe_data_folder(&mut self, host: usize) {
        self.stop(host);
        let host = &mut self.hosts[host];
        (host.data, host.staged, host.may_start_empty) = (None, None, false);
    }

    /// Opens all links and ports, and boots every host but the `lost` ones. Clients then write.
    pub fn heal(&mut self, lost: &BTreeSet<usize>) {
        self.blocked.clear();
        self.hosts.iter_mut().for_each(|host| host.port_taken = false);
        (0..HOSTS).filter(|host| !lost.contains(host)).for_each(|host| self.boot(host));
        self.settle();
        self.write();
    }
}
