//! The hosts, the members and the state folder at one moment. This is plain data, and holds no secrets.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use super::{Addressing, Installation};
use crate::{
    error::Error,
    etcd::{Auth, ClusterGeneration, ClusterId, MemberId, Metrics, Removed, Settings, Status, Url, Version},
    host::{BinDir, Facts, HostName},
    pki::TrustDomain,
    state::{Keys, KnownLogin, KnownMember, Record},
};

#[derive(Debug, Clone, Default)]
pub struct Observed {
    /// The time in Unix seconds by the slowest clock among the controller and the members. A certificate that is issued
    /// with this time is valid everywhere.
    pub now: i64,
    pub record: Option<Record>,
    pub keys: Keys,
    /// Every host that was tried, with what it showed or why it could not be read.
    pub hosts: BTreeMap<HostName, Result<Machine, Error>>,
    /// The hosts that are up, but do not let us in: the login, the host key or sudo failed, or the host is too slow.
    pub refusing: BTreeSet<HostName>,
    /// The cluster's generation, or `None` where no cluster is or was.
    pub generation: Option<ClusterGeneration>,
    pub cluster_id: Option<ClusterId>,
    /// The members, sorted by host. The list is certain only while there is a quorum. Otherwise it is what the hosts
    /// remember.
    pub members: Vec<Member>,
    /// etcd's users, which can be read only with a quorum.
    pub auth: Option<Auth>,
}

/// This is what was observed on a host that answered.
#[derive(Debug, Clone, Default)]
pub struct Machine {
    pub facts: Facts,
    /// The addresses that etcd uses or would use, or `None` if the host has none that can serve.
    pub addressing: Option<Addressing>,
    /// The host's etcd. It is read only on hosts that are, were or are to be members.
    pub etcd: Installation,
}

#[derive(Debug, Clone)]
pub struct Member {
    /// The host that the member runs on. If no known host does, this is the member's name or id.
    pub host: HostName,
    /// True if that host answers over SSH, and is the machine at the member's peer URL.
    pub host_reachable: bool,
    pub name: String,
    /// The id is unknown until a member or the state folder has given it.
    pub id: Option<MemberId>,
    pub peer_url: Url,
    pub client_url: Option<Url>,
    pub learner: bool,
    /// True if the member has ever joined. A learner that was only added to the list has not.
    pub started: bool,
    pub state: MemberState,
    /// The faults of the links that this member dials, by the peer URL at the other end.
    pub link_faults: BTreeMap<Url, LinkFault>,
    pub ssh: Option<KnownLogin>,
}

#[derive(Debug, Clone)]
pub enum MemberState {
    Responding(Box<Live>),
    /// The etcd at the member's address has another cluster id or another member id. This is its cluster id.
    WrongIdentity(ClusterId),
    /// The unit runs, but etcd has not joined since it started.
    Starting,
    /// The member is proven to be down, because its host says that the unit does not run.
    Down,
    /// The member may or may not run. The text says why that cannot be told.
    Unknown(String),
    /// Nobody could ask the member, because neither its host nor that of any peer lets us in.
    Unobserved,
}

/// This is what a running member has said about itself.
#[derive(Debug, Clone)]
pub struct Live {
    pub status: Status,
    /// The result of a linearizable read through the member. A learner serves no such read.
    pub read: Result<(), String>,
    pub metrics: Metrics,
}

/// What is wrong with the link from one member to another.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LinkFault {
    /// A TCP connection gets no answer.
    Dropped,
    /// The peer or a firewall rejects the TCP connection.
    Refused,
    /// A router or a firewall says that the peer cannot be reached.
    NoRoute,
    /// The TCP connection is made, but TLS fails with this error.
    Tls(String),
    /// The peer's name resolves to these addresses, none of which the peer has.
    WrongAddress(Vec<IpAddr>),
    /// Small packets arrive, and full-size ones do not.
    LargePacketsLost,
    /// etcd has no connection, for a cause that we do not see.
    Inactive,
}

impl Machine {
    /// Returns false if the host has lost the address on which its etcd is configured to listen.
    pub fn has_its_address(&self) -> bool {
        // A host that lacks `ip` shows no addresses at all, which proves nothing.
        self.facts.interfaces.is_empty() || self.etcd.settings().is_none_or(|settings| self.facts.has(settings.ip))
    }

    /// Returns true if the host has its address, or advertises a name that can lead to its new one.
    pub fn can_keep_its_peer_url(&self) -> bool {
        let keeps_name = |(own, settings): (&Addressing, &Settings)| {
            own.advertise == settings.advertise && own.advertise.ip().is_none() && self.facts.has(own.ip)
        };
        self.has_its_address() || self.addressing.as_ref().zip(self.etcd.settings()).is_some_and(keeps_name)
    }

    /// Returns true if a handshake with the host's server or peer certificate must fail.
    pub fn has_certificate_flaw(&self) -> bool {
        TrustDomain::BOTH.into_iter().any(|domain| self.etcd.flaw(domain, self.facts.time).is_some())
    }
}

impl Member {
    pub fn live(&self) -> Option<&Live> {
        match &self.state {
            MemberState::Responding(live) => Some(live),
            _ => None,
        }
    }

    /// Returns true for a voter that has just served a linearizable read, which proves that there is a quorum.
    pub fn serves(&self) -> bool {
        !self.learner && self.live().is_some_and(|live| live.read.is_ok())
    }

    pub fn why_not_serving(&self) -> Option<String> {
        match &self.state {
            MemberState::Responding(live) => live.read.clone().err(),
            MemberState::Unknown(why) => Some(why.clone()),
            MemberState::WrongIdentity(_) => Some("it has other ids than the member list says".into()),
            MemberState::Starting => Some("it is starting".into()),
            MemberState::Down => Some("it is down".into()),
            MemberState::Unobserved => Some("it could not be asked".into()),
        }
    }

    /// Returns true for a voter that serves, and for a learner that follows a leader.
    pub fn is_up(&self) -> bool {
        self.serves() || self.learner && self.live().is_some_and(|live| live.status.leader.is_some())
    }

    pub fn is_down(&self) -> bool {
        matches!(self.state, MemberState::Down)
    }

    pub fn is_silent(&self) -> bool {
        matches!(self.state, MemberState::Unknown(_))
    }

    /// Returns true if both members answer, and each can dial the other.
    pub fn is_linked_with(&self, other: &Self) -> bool {
        let reaches = |from: &Self, to: &Self| from.live().is_some() && !from.link_faults.contains_key(&to.peer_url);
        self.peer_url == other.peer_url || reaches(self, other) && reaches(other, self)
    }

    /// Returns the auth revision of a member that is up. A member that is cut off lags for that reason alone.
    fn auth_revision(&self) -> Option<u64> {
        self.live().filter(|_| self.is_up())?.metrics.auth_revision
    }

    pub fn applied(&self) -> u64 {
        self.live().map_or(0, |live| live.status.applied)
    }
}

pub fn majority(voters: usize) -> usize {
    voters / 2 + 1
}

impl Observed {
    pub fn machine(&self, host: &HostName) -> Option<&Machine> {
        self.hosts.get(host)?.as_ref().ok()
    }

    pub fn machines(&self) -> impl Iterator<Item = (&HostName, &Machine)> {
        self.hosts.iter().filter_map(|(name, machine)| Some((name, machine.as_ref().ok()?)))
    }

    /// Returns the etcd on a host that answers.
    pub fn installation(&self, host: &HostName) -> Option<&Installation> {
        self.machine(host).map(|machine| &machine.etcd)
    }

    pub fn installation_mut(&mut self, host: &HostName) -> Option<&mut Installation> {
        self.hosts.get_mut(host)?.as_mut().ok().map(|machine| &mut machine.etcd)
    }

    pub fn has_certificate_flaw(&self, host: &HostName) -> bool {
        self.machine(host).is_some_and(Machine::has_certificate_flaw)
    }

    /// Returns the state folder's record, unless that is of another generation than the one in use.
    pub fn current_record(&self) -> Option<&Record> {
        self.record.as_ref().filter(|record| Some(&record.generation) == self.generation.as_ref())
    }

    /// Returns true if quorate installed the host's etcd for this generation of this cluster.
    pub fn is_ours(&self, machine: &Machine) -> bool {
        self.generation.is_some() && machine.etcd.generation() == self.generation.as_ref()
    }

    pub fn our_machines(&self) -> impl Iterator<Item = (&HostName, &Machine)> {
        self.machines().filter(|(_, machine)| self.is_ours(machine))
    }

    /// Returns the folder in which the host has, or is to get, its programs.
    pub fn bin_dir(&self, host: &HostName) -> BinDir {
        self.machine(host).map(|machine| machine.facts.bin_dir.clone()).unwrap_or_default()
    }

    /// Returns the machine that a member runs on, if that machine answers.
    pub fn machine_of(&self, member: &Member) -> Option<&Machine> {
        self.machine(&member.host).filter(|_| member.host_reachable)
    }

    pub fn member_on(&self, host: &HostName) -> Option<&Member> {
        self.members.iter().find(|member| member.host == *host)
    }

    pub fn member_at(&self, peer_url: &Url) -> Option<&Member> {
        self.members.iter().find(|member| member.peer_url == *peer_url)
    }

    pub fn voters(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| !member.learner)
    }

    pub fn learner(&self) -> Option<&Member> {
        self.members.iter().find(|member| member.learner)
    }

    /// Returns the hosts of the voters that answer and have their data. Those that do not serve come first, because
    /// restarting them costs nothing. The leader comes last, so that the leadership moves only once.
    pub fn voters_in_restart_order(&self) -> Vec<HostName> {
        let mut voters: Vec<&Member> = self.voters().filter(|voter| self.has_own_data(voter)).collect();
        let leader = self.leader().map(|leader| &leader.host);
        voters.sort_by_key(|voter| (voter.serves(), Some(&voter.host) == leader));
        voters.into_iter().map(|voter| voter.host.clone()).collect()
    }

    /// Returns the hosts of the members that cannot be reached over SSH.
    pub fn unreachable_members(&self) -> Vec<HostName> {
        self.members.iter().filter(|member| !member.host_reachable).map(|member| member.host.clone()).collect()
    }

    /// Returns true if the host runs a voter that serves.
    pub fn is_serving(&self, host: &HostName) -> bool {
        self.member_on(host).is_some_and(Member::serves)
    }

    /// Returns true if the host's disk is read-only, or if a dead disk may be why its member is down.
    pub fn may_be_unwritable(&self, host: &HostName) -> bool {
        self.member_on(host).is_some_and(Member::is_down)
            || self.installation(host).is_some_and(|etcd| etcd.volume.read_only)
    }

    pub fn is_auth_enabled(&self) -> bool {
        self.auth.as_ref().is_some_and(|auth| auth.enabled)
    }

    pub fn has_quorum(&self) -> bool {
        self.members.iter().any(Member::serves)
    }

    pub fn leader(&self) -> Option<&Member> {
        let leads =
            |member: &&Member| member.serves() && member.live().is_some_and(|live| live.status.leader == member.id);
        self.members.iter().filter(leads).max_by_key(|member| member.live().map(|live| live.status.term))
    }

    /// Returns how many changes to users and roles the member has refused that another member has carried out. Such a
    /// member never catches up, and the others refuse the writes that it acknowledges.
    pub fn auth_revision_lag(&self, member: &Member) -> u64 {
        let newest = self.members.iter().filter_map(Member::auth_revision).max();
        newest.zip(member.auth_revision()).map_or(0, |(newest, own)| newest.saturating_sub(own))
    }

    /// Chooses the member to ask for the cluster's data. A sound follower is preferred, because the leader has enough
    /// to do.
    pub fn data_source(&self) -> Option<&Member> {
        let leader = self.leader().map(|leader| &leader.host);
        self.voters()
            .filter(|voter| voter.serves())
            .min_by_key(|voter| (self.auth_revision_lag(voter), Some(&voter.host) == leader))
    }

    /// Returns how many more voters may fail without costing the quorum.
    pub fn can_lose(&self) -> usize {
        self.voters().filter(|voter| voter.serves()).count().saturating_sub(majority(self.voters().count()))
    }

    /// Returns the voters' client URLs. A learner serves no clients.
    pub fn endpoints(&self) -> Vec<Url> {
        self.voters().filter_map(|voter| voter.client_url.clone()).collect()
    }

    /// Returns true if the cluster's creation was completed. Until then no client has been told of the cluster.
    pub fn is_bootstrapped(&self) -> bool {
        self.current_record().is_some_and(|record| record.cluster_id.is_some())
            || self.our_machines().any(|(_, machine)| machine.etcd.config.as_ref().is_some_and(|c| c.bootstrap.sealed))
    }

    /// Returns the oldest version that a member runs or, if none runs, has installed.
    pub fn version(&self) -> Option<Version> {
        let running = self.members.iter().filter_map(|member| Some(member.live()?.status.version)).min();
        running.or_else(|| self.members.iter().filter_map(|member| self.machine_of(member)?.etcd.version).min())
    }

    /// Returns the minor version at which the cluster as a whole works, as far as a member that answers knows it.
    pub fn cluster_minor(&self) -> Option<u32> {
        self.members.iter().filter_map(|member| member.live()?.metrics.cluster_minor).max()
    }

    /// Returns the members that any host's marker lists as removed, and that have not been let in again.
    pub fn removed(&self) -> BTreeSet<Removed> {
        let markers = self.our_machines().filter_map(|(_, machine)| machine.etcd.marker.as_ref());
        let is_back = |gone: &Removed| self.members.iter().any(|m| m.host == gone.host || m.peer_url == gone.peer_url);
        markers.flat_map(|marker| &marker.removed).filter(|gone| !is_back(gone)).cloned().collect()
    }

    /// Returns what the state folder should record, or `None` while an id is unknown.
    pub fn to_record(&self) -> Option<Record> {
        let known = |member: &Member| {
            let Member { host, name, id, peer_url, client_url, learner, ssh, .. } = member.clone();
            Some(KnownMember { host, name, id: id?, peer_url, client_url, learner, ssh })
        };
        let members = self.members.iter().map(known).collect::<Option<_>>()?;
        Some(Record {
            cluster_id: Some(self.cluster_id?),
            generation: self.generation.clone()?,
            members,
            lost: self.lost(),
            inherited: self.inherited().cloned(),
        })
    }
}
