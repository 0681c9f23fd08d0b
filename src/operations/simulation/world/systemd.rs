//! Starts and stops `etcd.service`, with the checks that the unit and etcd make at a start.

use super::{
    Data, EtcdCluster, HOSTS, World,
    host::{Process, Service},
};
use crate::{
    etcd::{Bootstrap, Version},
    pki::PerTrustDomain,
};

/// With this key in its config, etcd exits at once.
pub const FATAL_KEY: &str = "fatal";
/// This release prints its version, but exits at once when it is started.
pub const BROKEN_VERSION: Version = Version::v3(6, 99);

impl World {
    pub fn stop(&mut self, host: usize) {
        self.hosts[host].service = Service::Stopped;
        self.settle();
    }

    /// Starting a service that runs does nothing.
    pub fn start(&mut self, host: usize) {
        if self.hosts[host].process().is_none() {
            self.hosts[host].restarts = 0;
            self.execute(host);
            self.settle();
        }
    }

    pub(super) fn boot(&mut self, host: usize) {
        self.hosts[host].powered_off = false;
        if self.hosts[host].enabled {
            self.start(host);
        }
    }

    pub(super) fn restart_failed(&mut self) {
        for host in 0..HOSTS {
            if matches!(self.hosts[host].service, Service::Failed) {
                self.hosts[host].restarts += 1;
                self.execute(host);
            }
        }
    }

    fn execute(&mut self, host: usize) {
        self.hosts[host].service = self.spawn(host).map_or(Service::Failed, |etcd| Service::Running(etcd.into()));
    }

    /// Returns `None` if the unit or etcd exits with an error.
    fn spawn(&mut self, index: usize) -> Option<Process> {
        let host = &self.hosts[index];
        let (files, version) = (&host.files, host.files.etcd.current?);
        let config = files.config.current.as_ref()?;
        let can_run = host.has_etcd_user
            && !host.port_taken
            && version != BROKEN_VERSION
            && !config.settings.tuning.contains_key(FATAL_KEY)
            && files.unit.current.as_ref() == Some(&config.settings.data_dir)
            && files.certificates.client.current.is_some()
            && files.certificates.peer.current.is_some()
            && (host.data.is_some() || host.may_start_empty);
        let config = can_run.then(|| config.clone())?;
        let trusted =
            PerTrustDomain { client: files.trusted.client.current.clone()?, peer: files.trusted.peer.current.clone()? };
        if host.data.is_none() {
            self.hosts[index].data = Some(self.initialize_data(index, &config.bootstrap)?);
        }
        let Data { cluster, member, .. } = *self.hosts[index].data.as_ref()?;
        // etcd runs only in a cluster of its own minor version, or of the one before.
        let fits = self.clusters[cluster].minor.is_none_or(|minor| (minor..=minor + 1).contains(&version.minor));
        fits.then_some(Process { version, settings: config.settings, trusted, cluster, member, ready: false })
    }

    /// A cluster that no state folder has recorded ends as soon as its last data is set aside.
    fn has_ended(&self, cluster: usize) -> bool {
        let has_data = self.hosts.iter().flat_map(|host| &host.data).any(|data| data.cluster == cluster);
        self.clusters[cluster].forgotten || !self.clusters[cluster].in_service && !has_data
    }

    /// Founds a cluster, or joins one whose member list is exactly the one in the config.
    fn initialize_data(&mut self, host: usize, bootstrap: &Bootstrap) -> Option<Data> {
        let Bootstrap { peers, token, sealed } = bootstrap;
        let cluster = if *sealed {
            let lists_the_peers = |cluster: &EtcdCluster| {
                cluster.members.len() == peers.len()
                    && cluster.members.iter().all(|member| peers.contains_key(&member.listed.peer_url))
            };
            self.clusters.iter().position(|cluster| cluster.leader.is_some() && lists_the_peers(cluster))?
        } else {
            let mut clusters = self.clusters.iter().enumerate();
            let is_only_one = clusters.all(|(position, cluster)| self.has_ended(position) != (cluster.token == *token));
            assert!(is_only_one, "n{host} founded a second cluster, or one that was reset");
            self.cluster_with_token(token, peers)
        };
        let listed = &self.clusters[cluster].member_on(host)?.listed;
        assert!(listed.name.is_empty(), "n{host} rejoined without its data");
        Some(Data { cluster, member: listed.id, writes: Vec::new(), is_full: false })
    }
}
