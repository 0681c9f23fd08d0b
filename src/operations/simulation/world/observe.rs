//! Derives what the observer would see of the world. The product's own code then works out who is who.
#![allow(clippy::needless_update, reason = "a field that is added to an observation starts out with its default")]

use std::collections::BTreeSet;

use super::{
    Certificate, Host, World,
    host::{Process, Service},
    index, ip, name,
};
use crate::{
    error::{Error, ErrorId},
    etcd::{Alarm, AlarmKind, ClusterId, Metrics, Status, layout, wal::Metadata},
    host::{Activity, Facts, Interface, Unit},
    inventory::Cluster,
    observe::{Addressing, Answers, Backups, Installation, LinkFault, Live, Machine, Observed, Origin, Staging},
    pki::{Leaf, PerTrustDomain, TrustDomain},
};

const NOW: i64 = 1_000_000_000;
const YEAR: i64 = 365 * 86_400;
const QUOTA_BYTES: u64 = 2 << 30;

impl Certificate {
    pub fn to_leaf(&self) -> Leaf {
        Leaf {
            name: self.request.common_name.clone(),
            sans: self.request.sans.clone(),
            not_before: NOW,
            not_after: NOW + YEAR,
            issuer: Some(self.issuer.clone()),
            extendable: true,
            usage: Some(self.request.usage),
            has_key: true,
        }
    }
}

impl World {
    /// Observes the `hosts` that a run has connected to.
    pub fn observe(&self, inventory: &Cluster, hosts: &BTreeSet<usize>) -> Observed {
        let mut observed = Observed {
            now: NOW,
            record: self.record.clone(),
            keys: self.keys.clone(),
            hosts: hosts.iter().map(|&host| (name(host), self.machine(inventory, host))).collect(),
            ..Observed::default()
        };
        observed.resolve_generation();
        let asked: Vec<usize> = observed.our_machines().map(|(host, _)| index(host)).collect();
        observed.resolve_members(inventory, &self.answers(&asked));
        let source = observed.data_source().and_then(|member| self.cluster_of(index(&member.host)));
        observed.auth = source.map(|cluster| self.clusters[cluster].auth.clone());
        observed
    }

    fn machine(&self, inventory: &Cluster, host: usize) -> Result<Machine, Error> {
        if self.hosts[host].powered_off {
            return Err(Error::failed(ErrorId::Ssh, "no answer"));
        }
        let interfaces =
            vec![Interface { name: "eth0".into(), net: ipnet::IpNet::new(ip(host), 24).unwrap(), global: true }];
        Ok(Machine {
            facts: Facts { machine: "x86_64".into(), time: NOW, interfaces, ..Facts::default() },
            addressing: Some(Addressing { ip: ip(host), advertise: ip(host).into(), origin: Origin::Given }),
            etcd: installation(&self.hosts[host], &inventory.etcd.data_dir),
            ..Machine::default()
        })
    }

    fn answers(&self, asked: &[usize]) -> Answers {
        let mut answers = Answers::default();
        let running: Vec<_> = asked.iter().filter_map(|&host| Some((host, self.hosts[host].process()?))).collect();
        for &(host, process) in &running {
            let peer_url = process.settings.peer_url();
            for &(other, peer) in running.iter().filter(|(other, _)| *other != host) {
                if let Some(fault) = self.link_fault(host, other) {
                    answers.dials.insert((peer_url.clone(), peer.settings.peer_url()), fault);
                }
            }
            if !process.ready {
                continue;
            }
            let (cluster, live) = (&self.clusters[process.cluster], self.live(host, process));
            // All members share one list, so the leader's copy is enough.
            if !live.status.learner && cluster.leader.is_none_or(|leader| leader == host || !asked.contains(&leader)) {
                answers.lists.insert(peer_url.clone(), cluster.members.iter().map(|m| m.listed.clone()).collect());
            }
            answers.live.insert(peer_url, Ok(live));
        }
        answers
    }

    fn link_fault(&self, from: usize, to: usize) -> Option<LinkFault> {
        if self.blocked.contains(&(from, to)) {
            return Some(LinkFault::Dropped);
        }
        let is_accepted = self.hosts[to].accepts(&self.hosts[from], TrustDomain::Peer);
        (!is_accepted).then(|| LinkFault::Tls("unknown CA".into()))
    }

    fn live(&self, host: usize, process: &Process) -> Live {
        let (cluster, data) = (&self.clusters[process.cluster], self.hosts[host].data.as_ref().unwrap());
        let leader = cluster.leader.filter(|_| self.follows(host)).and_then(|leader| cluster.member_on(leader));
        let alarm = cluster.has_no_space_alarm.then_some(Alarm { kind: AlarmKind::NoSpace, member: None });
        let status = Status {
            cluster_id: ClusterId(process.cluster as u64 + 1),
            id: process.member,
            leader: leader.map(|leader| leader.listed.id),
            learner: cluster.member_on(host).is_some_and(|member| member.listed.learner),
            version: process.version,
            term: 1,
            applied: data.writes.len() as u64,
            revision: data.writes.len() as i64 + 1,
            db_bytes: if data.is_full { QUOTA_BYTES } else { 1 },
            alarms: alarm.into_iter().collect(),
        };
        let metrics = Metrics {
            active_peers: cluster.members.iter().filter(|m| self.dials(host, m.host)).map(|m| m.listed.id).collect(),
            quota_bytes: Some(QUOTA_BYTES),
            cluster_minor: cluster.minor,
            ..Metrics::default()
        };
        let read = if leader.is_some() && !status.learner { Ok(()) } else { Err(String::new()) };
        Live { status, read, metrics }
    }
}

fn installation(host: &Host, default_data_dir: &str) -> Installation {
    let (files, config) = (&host.files, host.files.config.current.as_ref());
    let trusted = PerTrustDomain::from_fn(|domain| files.trusted.get(domain).current.clone().unwrap_or_default());
    // The observer can name a certificate's issuer only among the CAs on the same host.
    let leaves = PerTrustDomain::from_fn(|domain| {
        let leaf = files.certificates.get(domain).current.as_ref()?.to_leaf();
        Some(Leaf { issuer: leaf.issuer.filter(|issuer| trusted.get(domain).contains(issuer)), ..leaf })
    });
    let staging = host.restoring.clone().map(|restoring| {
        let staged = host.staged.as_ref().filter(|s| s.built_for.generation.token == restoring.generation.token);
        Staging { ready: staged.map(|staged| staged.digest.clone()), restoring }
    });
    let is_foreign = host.marker.is_none() && (host.data.is_some() || !files.is_empty());
    Installation {
        marker: host.marker.clone(),
        foreign: is_foreign.then(|| "files without a marker".into()),
        config: config.cloned(),
        intact: config.is_some_and(|config| files.unit.current.as_ref() == Some(&config.settings.data_dir)),
        env: host.env.clone(),
        etcdctl_leaf: host.etcdctl.as_ref().map(|certificate| certificate.to_leaf()),
        version: files.etcd.current.filter(|_| files.etcdctl.current.is_some()),
        trusted,
        leaves,
        has_previous: files.has_previous(),
        unit: unit(host),
        data_dir: config.map_or(default_data_dir, |config| &config.settings.data_dir).into(),
        has_data: host.data.is_some(),
        has_database: host.data.is_some(),
        data_bytes: host.data.as_ref().map(|_| 1),
        metadata: (host.data.as_ref())
            .map(|data| Metadata { cluster_id: ClusterId(data.cluster as u64 + 1), member_id: data.member }),
        may_start_empty: host.may_start_empty,
        backups: Backups { installed: host.timer.is_some(), timer: host.timer.clone(), ..Backups::default() },
        staging,
        ..Installation::default()
    }
}

fn unit(host: &Host) -> Unit {
    let activity = match &host.service {
        Service::Stopped => Activity::Stopped,
        Service::Failed => Activity::Failed,
        Service::Running(process) if process.ready => Activity::Ready,
        Service::Running(_) => Activity::Starting,
    };
    let path = host.files.unit.current.as_ref().map(|_| layout::UNIT_FILE.into());
    Unit { path, enabled: host.enabled, activity, restarts: host.restarts, ..Unit::default() }
}
