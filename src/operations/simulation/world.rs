//! Hosts and an etcd cluster in memory, under etcd's own rules.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use crate::{
    error::{Error, ErrorId},
    etcd::{Auth, ClusterId, Config, Listed, MemberId, Metrics, Status, Url, Version},
    host::{Activity, Facts, HostName},
    inventory::Cluster,
    observe::{Addressing, Answers, Installation, LinkFault, Live, Machine, Observed, Origin, majority},
    state::{Keys, Record},
};

pub const HOSTS: usize = 7;
pub const NOW: i64 = 1_000_000_000;
pub const VERSION: Version = Version::DEFAULT;
/// With this key in its config, etcd exits at once.
pub const FATAL_KEY: &str = "fatal";

/// Chosen so that some addresses are prefixes of others.
pub fn ip(host: usize) -> IpAddr {
    IpAddr::from([192, 0, 2, [2, 21, 22, 3, 31, 211, 4][host]])
}

pub fn name(host: usize) -> HostName {
    format!("n{host}").parse().unwrap()
}

pub fn index(host: &HostName) -> usize {
    host.as_str()[1..].parse().unwrap()
}

#[derive(Clone, Default)]
pub struct Host {
    pub dead: bool,
    /// etcd cannot start there, as when its port is taken.
    pub jinxed: bool,
    pub etcd: Installation,
    /// Whose raft log its data folder holds.
    pub identity: Option<MemberId>,
    pub previous: Option<Config>,
}

#[derive(Clone)]
pub struct Seat {
    pub host: usize,
    pub listed: Listed,
}

#[derive(Clone, Default)]
pub struct World {
    pub hosts: [Host; HOSTS],
    /// The committed membership.
    pub seats: Vec<Seat>,
    pub leader: Option<usize>,
    /// From and to.
    pub blocked: BTreeSet<(usize, usize)>,
    pub auth: Auth,
    pub keys: Keys,
    pub cas_made: usize,
    pub record: Option<Record>,
    pub token: Option<String>,
    last_id: u64,
}

impl World {
    pub fn seat(&self, host: usize) -> Option<&Seat> {
        self.seats.iter().find(|seat| seat.host == host)
    }

    pub fn voters(&self) -> BTreeSet<usize> {
        self.seats.iter().filter(|seat| !seat.listed.learner).map(|seat| seat.host).collect()
    }

    /// Whether it runs as the member that the cluster has there.
    pub fn takes_part(&self, host: usize) -> bool {
        let Host { dead, etcd, identity, .. } = &self.hosts[host];
        !dead && etcd.unit.is_running() && self.seat(host).is_some_and(|seat| Some(seat.listed.id) == *identity)
    }

    /// Raft gets by with a connection in either direction.
    fn hears(&self, a: usize, b: usize) -> bool {
        self.takes_part(a) && self.takes_part(b) && !(self.blocked.contains(&(a, b)) && self.blocked.contains(&(b, a)))
    }

    /// What etcd's own checks call connected.
    pub fn dials(&self, from: usize, to: usize) -> bool {
        self.hears(from, to) && !self.blocked.contains(&(from, to))
    }

    pub fn follows(&self, host: usize) -> bool {
        self.leader.is_some_and(|leader| self.hears(leader, host))
    }

    /// Lets elections happen, members join, and removed ones exit.
    pub fn settle(&mut self) {
        let voters = self.voters();
        let can_lead = |&a: &usize| {
            voters.contains(&a) && voters.iter().filter(|&&b| self.hears(a, b)).count() >= majority(voters.len())
        };
        self.leader = self.leader.filter(can_lead).or_else(|| (0..HOSTS).find(can_lead));
        for host in (0..HOSTS).filter(|&host| self.hosts[host].etcd.unit.is_running()).collect::<Vec<_>>() {
            if self.follows(host) {
                let settings = &self.hosts[host].etcd.config.as_ref().unwrap().settings;
                let seat = self.seats.iter_mut().find(|seat| seat.host == host).unwrap();
                (seat.listed.name, seat.listed.client_url) = (settings.name.clone(), Some(settings.client_url()));
                (self.hosts[host].etcd.unit.activity, self.hosts[host].etcd.may_start_empty) = (Activity::Ready, false);
            } else if !self.takes_part(host) && self.leader.is_some() {
                self.stop(host);
            }
        }
    }

    pub fn stop(&mut self, host: usize) {
        self.hosts[host].etcd.unit.activity = Activity::Stopped;
    }

    pub fn add_seat(&mut self, peer_url: &Url, learner: bool) {
        self.last_id += 1;
        let host = (0..HOSTS).find(|&host| peer_url.address() == Some(ip(host).into())).unwrap();
        let listed = Listed {
            id: MemberId(self.last_id),
            name: String::new(),
            peer_url: peer_url.clone(),
            client_url: None,
            learner,
        };
        self.seats.push(Seat { host, listed });
    }

    /// What systemd and etcd do with the files that are there.
    pub fn start(&mut self, host: usize) {
        let Host { etcd, jinxed, identity, .. } = self.hosts[host].clone();
        let has_keys = etcd.leaves.peer.is_some() && etcd.version.is_some();
        let config =
            etcd.config.filter(|config| has_keys && !jinxed && !config.settings.tuning.contains_key(FATAL_KEY));
        let identity =
            config.and_then(|config| identity.or_else(|| self.bootstrap(host, &config, etcd.may_start_empty)));
        let host = &mut self.hosts[host];
        host.etcd.unit.activity = if identity.is_some() { Activity::Starting } else { Activity::Failed };
        if identity.is_some() {
            (host.identity, host.etcd.has_data, host.etcd.data_bytes) = (identity, true, Some(1));
        }
        self.settle();
    }

    fn bootstrap(&mut self, host: usize, config: &Config, permitted: bool) -> Option<MemberId> {
        let peers = &config.bootstrap.peers;
        if !permitted {
            return None;
        }
        if !config.bootstrap.sealed {
            let token = self.token.get_or_insert(config.bootstrap.token.clone());
            assert_eq!(*token, config.bootstrap.token, "a second cluster was founded");
            if self.seats.is_empty() {
                peers.keys().for_each(|peer_url| self.add_seat(peer_url, false));
            }
        } else if self.leader.is_none()
            || peers.len() != self.seats.len()
            || self.seats.iter().any(|s| !peers.contains_key(&s.listed.peer_url))
        {
            return None;
        }
        let seat = self.seat(host)?;
        assert!(seat.listed.name.is_empty(), "n{host} rejoined without its data");
        Some(seat.listed.id)
    }

    pub fn power_off(&mut self, host: usize) {
        self.hosts[host].dead = true;
        self.stop(host);
        self.settle();
    }

    pub fn power_on(&mut self, host: usize) {
        self.hosts[host].dead = false;
        if self.hosts[host].etcd.unit.enabled && !self.hosts[host].etcd.unit.is_running() {
            self.start(host);
        }
    }

    pub fn lose_data(&mut self, host: usize) {
        self.stop(host);
        let host = &mut self.hosts[host];
        (host.identity, host.etcd.has_data, host.etcd.data_bytes, host.etcd.may_start_empty) =
            (None, false, None, false);
        self.settle();
    }

    /// Through the product's own reading of who is who.
    pub fn observe(&self, cluster: &Cluster) -> Observed {
        let is_known = |host: usize| {
            let recorded =
                self.record.iter().flat_map(|record| &record.members).any(|known| index(&known.host) == host);
            recorded
                || self.hosts[host].etcd.marker.is_some()
                || cluster.hosts.iter().any(|listed| index(&listed.name) == host)
        };
        let machine = |host: usize| match &self.hosts[host] {
            Host { dead: true, .. } => Err(Error::failed(ErrorId::Ssh, "no answer")),
            Host { etcd, .. } => Ok(Machine {
                facts: Facts { machine: "x86_64".into(), time: NOW, ..Facts::default() },
                addressing: Some(Addressing { ip: ip(host), advertise: ip(host).into(), origin: Origin::Given }),
                etcd: etcd.clone(),
            }),
        };
        let mut observed = Observed {
            now: NOW,
            record: self.record.clone(),
            keys: self.keys.clone(),
            hosts: (0..HOSTS)
                .filter(|&host| is_known(host))
                .map(|host| (name(host), machine(host)))
                .collect::<BTreeMap<_, _>>(),
            auth: self.leader.map(|_| self.auth.clone()),
            ..Observed::default()
        };
        observed.resolve_generation();
        observed.resolve_members(cluster, &self.answers());
        observed
    }

    fn answers(&self) -> Answers {
        let mut answers = Answers::default();
        for Seat { host, listed } in self.seats.iter().filter(|seat| self.takes_part(seat.host)) {
            for to in self.seats.iter().filter(|to| self.blocked.contains(&(*host, to.host))) {
                answers.dials.insert((listed.peer_url.clone(), to.listed.peer_url.clone()), LinkFault::Dropped);
            }
            if self.hosts[*host].etcd.unit.activity != Activity::Ready {
                continue;
            }
            let leader = self.leader.filter(|_| self.follows(*host)).map(|leader| self.seat(leader).unwrap().listed.id);
            let status = Status {
                cluster_id: ClusterId(1),
                id: listed.id,
                leader,
                learner: listed.learner,
                version: VERSION,
                term: 1,
                applied: 1,
                revision: 1,
                db_bytes: 1,
                alarms: vec![],
            };
            let read = if leader.is_some() && !listed.learner { Ok(()) } else { Err(String::new()) };
            let active_peers =
                self.seats.iter().filter(|to| self.dials(*host, to.host)).map(|to| to.listed.id).collect();
            // One list is enough, and the leader's is the one that counts.
            if !listed.learner && self.leader.is_none_or(|leader| leader == *host) {
                answers
                    .lists
                    .insert(listed.peer_url.clone(), self.seats.iter().map(|seat| seat.listed.clone()).collect());
            }
            answers.live.insert(
                listed.peer_url.clone(),
                Ok(Live { status, read, metrics: Metrics { active_peers, ..Metrics::default() } }),
            );
        }
        answers
    }
}
