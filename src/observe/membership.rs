//! Works out, from what hosts and members say, which cluster this is, who its members are and where they run.

use std::collections::BTreeMap;

use super::{LinkFault, Live, Machine, Member, MemberState, Observed};
use crate::{
    etcd::{Auth, ClusterGeneration, ClusterId, Listed, MemberId, Url},
    host::{Activity, HostName},
    inventory::{Cluster, Host, Role},
    ssh::Target,
    state::{KnownLogin, KnownMember},
};

/// What the members said, by the peer URL of the member that was asked.
#[derive(Default)]
pub struct Answers {
    pub live: BTreeMap<Url, Result<Live, String>>,
    pub lists: BTreeMap<Url, Vec<Listed>>,
    /// The failed attempts to dial from one peer URL to another.
    pub dials: BTreeMap<(Url, Url), LinkFault>,
    /// The users and roles, with the peer URL of the member that has listed them.
    pub auth: Option<(Url, Auth)>,
}

/// A member as some source remembers it.
struct Entry {
    id: Option<MemberId>,
    name: String,
    peer_url: Url,
    client_url: Option<Url>,
    learner: bool,
}

impl Observed {
    /// Sets `generation` from the hosts and the state folder.
    pub fn resolve_generation(&mut self) {
        let is_under_our_ca = |machine: &Machine| !machine.etcd.trusted.client.is_disjoint(&self.keys.trusted.client);
        let recorded = self.record.as_ref();
        let mut votes = BTreeMap::<(bool, &ClusterGeneration), usize>::new();
        for (_, machine) in self.machines() {
            let Some(generation) = machine.etcd.generation() else { continue };
            // Only a restore by someone who has our CA can supersede what the state folder knows.
            if recorded.is_none_or(|record| is_under_our_ca(machine) && generation.number > record.generation.number) {
                *votes.entry((is_under_our_ca(machine), generation)).or_default() += 1;
            }
        }
        let newest = votes.into_iter().max_by_key(|((ours, generation), votes)| (*ours, generation.number, *votes));
        let recorded = recorded.filter(|record| record.cluster_id.is_some()).map(|record| &record.generation);
        self.generation = newest.map(|((_, generation), _)| generation).or(recorded).cloned();
    }

    /// Sets `cluster_id` and `members`.
    pub fn resolve_members(&mut self, cluster: &Cluster, answers: &Answers) {
        self.cluster_id = self.agreed_cluster_id(answers);
        let mut members: Vec<Member> =
            self.entries(answers).into_iter().map(|e| self.member(cluster, e, answers)).collect();
        let peers: Vec<(Url, Option<MemberId>)> = members.iter().map(|m| (m.peer_url.clone(), m.id)).collect();
        for member in &mut members {
            for (peer, id) in peers.iter().filter(|(peer, _)| *peer != member.peer_url) {
                let inactive =
                    member.live().is_some_and(|live| !id.is_some_and(|id| live.metrics.active_peers.contains(&id)));
                let dial = answers.dials.get(&(member.peer_url.clone(), peer.clone())).cloned();
                member
                    .link_faults
                    .extend(dial.or(inactive.then_some(LinkFault::Inactive)).map(|fault| (peer.clone(), fault)));
            }
        }
        members.sort_by(|a, b| a.host.cmp(&b.host));
        self.members = members;
    }

    fn known_members(&self) -> &[KnownMember] {
        self.current_record().map_or(&[], |record| &record.members)
    }

    fn agreed_cluster_id(&self, answers: &Answers) -> Option<ClusterId> {
        let ids: Vec<ClusterId> = answers.live.values().flatten().map(|live| live.status.cluster_id).collect();
        let commonest = ids.iter().copied().max_by_key(|id| ids.iter().filter(|other| *other == id).count());
        self.current_record().and_then(|record| record.cluster_id).or(commonest)
    }

    /// Returns the most current member list that can be had.
    fn entries(&self, answers: &Answers) -> Vec<Entry> {
        let rank = |url: &Url| {
            let live = answers.live.get(url)?.as_ref().ok()?;
            (Some(live.status.cluster_id) == self.cluster_id).then_some((live.read.is_ok(), live.status.applied))
        };
        let best =
            answers.lists.iter().filter_map(|(url, list)| Some((rank(url)?, list))).max_by_key(|(rank, _)| *rank);
        if let Some((_, list)) = best {
            let entry = |l: &Listed| Entry {
                id: Some(l.id),
                name: l.name.clone(),
                peer_url: l.peer_url.clone(),
                client_url: l.client_url.clone(),
                learner: l.learner,
            };
            return list.iter().map(entry).collect();
        }
        let known = self.known_members().iter().map(|k| Entry {
            id: Some(k.id),
            name: k.name.clone(),
            peer_url: k.peer_url.clone(),
            client_url: k.client_url.clone(),
            learner: k.learner,
        });
        let mut entries: Vec<Entry> = known.collect();
        // Somebody with another state folder may have added members since.
        let markers = self.our_machines().filter_map(|(_, machine)| machine.etcd.marker.as_ref());
        let removed: Vec<&Url> = markers.flat_map(|marker| &marker.removed).map(|gone| &gone.peer_url).collect();
        let holds_data =
            |url: &Url| self.our_machines().any(|(_, m)| m.etcd.has_data && m.etcd.peer_url().as_ref() == Some(url));
        for config in self.our_machines().filter_map(|(_, machine)| machine.etcd.config.as_ref()) {
            for (url, name) in &config.bootstrap.peers {
                if entries.iter().all(|entry| entry.peer_url != *url) && (!removed.contains(&url) || holds_data(url)) {
                    entries.push(Entry {
                        id: None,
                        name: name.clone(),
                        peer_url: url.clone(),
                        client_url: None,
                        learner: false,
                    });
                }
            }
        }
        entries
    }

    fn member(&self, cluster: &Cluster, entry: Entry, answers: &Answers) -> Member {
        let known = self.known_members().iter().find(|known| known.peer_url == entry.peer_url);
        let machine = self.machine_of_entry(cluster, &entry, known.map(|known| &known.host));
        let host = machine.cloned().unwrap_or_else(|| absent_host(cluster, &entry, known));
        let etcd = machine.and_then(|host| self.machine(host)).map(|machine| &machine.etcd);
        let state = match (answers.live.get(&entry.peer_url), etcd.map(|etcd| etcd.unit.activity)) {
            (Some(Ok(live)), _) => {
                let same =
                    Some(live.status.cluster_id) == self.cluster_id && entry.id.is_none_or(|id| id == live.status.id);
                if same {
                    MemberState::Responding(live.clone().into())
                } else {
                    MemberState::WrongIdentity(live.status.cluster_id)
                }
            }
            (_, Some(Activity::Stopped | Activity::Failed)) => MemberState::Down,
            (_, Some(Activity::Starting)) => MemberState::Starting,
            (Some(Err(why)), _) => MemberState::Unknown(why.clone()),
            (None, None) => MemberState::Unobserved,
            (None, Some(_)) => MemberState::Unknown("it could not be asked".into()),
        };
        let configured = etcd.and_then(|etcd| etcd.config.as_ref()).map(|config| &config.settings);
        let ssh = cluster.host(&host).map(known_login);
        Member {
            host_reachable: machine.is_some(),
            started: !entry.name.is_empty(),
            name: Some(entry.name)
                .filter(|name| !name.is_empty())
                .or(configured.map(|s| s.name.clone()))
                .unwrap_or_else(|| host.to_string()),
            host,
            id: entry.id,
            peer_url: entry.peer_url,
            client_url: entry.client_url.or(configured.map(|settings| settings.client_url())),
            learner: entry.learner,
            state,
            link_faults: BTreeMap::new(),
            ssh: ssh.or_else(|| known?.ssh.clone()),
        }
    }

    /// Returns the host whose config has the entry's peer URL, or else the host that owns the URL's address. `recorded` is the
    /// host on which the state folder last saw the member.
    fn machine_of_entry(&self, cluster: &Cluster, entry: &Entry, recorded: Option<&HostName>) -> Option<&HostName> {
        let (peer_url, address) = (&entry.peer_url, entry.peer_url.address()?);
        let fit = |name: &HostName, machine: &Machine| {
            let settings = machine.etcd.settings().filter(|settings| settings.peer_url() == *peer_url);
            let can_listen = settings.is_some_and(|settings| machine.facts.has(settings.ip));
            // A cloned disk brings a member's config to a host that does not have the member's address.
            let is_clone = !can_listen && recorded.is_some_and(|recorded| recorded != name);
            let configured = self.is_ours(machine) && settings.is_some() && !is_clone;
            let was_read = cluster.host(name).is_none_or(|host| host.has(Role::Etcd)) || machine.etcd.marker.is_some();
            let advertises = machine.addressing.as_ref().is_some_and(|own| own.advertise == address);
            let owns =
                was_read && (advertises || address.ip().is_some_and(|ip| !ip.is_loopback() && machine.facts.has(ip)));
            // A host that runs another member, under another peer URL, says nothing about this member.
            let has_its_data = machine.etcd.metadata.is_some_and(|data| Some(data.member_id) == entry.id);
            let other =
                self.is_ours(machine) && machine.etcd.has_data && machine.etcd.peer_url().is_some() && !has_its_data;
            (configured || owns && !other)
                .then(|| (configured, can_listen, recorded == Some(name), cluster.host(name).is_some()))
        };
        let fits = self.machines().filter_map(|(name, machine)| Some((fit(name, machine)?, name)));
        fits.max_by_key(|(fit, _)| *fit).map(|(_, name)| name)
    }
}

/// Returns what the state folder keeps of how to reach a host, which includes no password.
fn known_login(host: &Host) -> KnownLogin {
    let Target { address, login, .. } = host.target();
    KnownLogin { address, user: login.user, port: login.port, key: login.key, bastion: login.bastion }
}

/// Chooses a host name for a member whose machine is not among those that answer.
fn absent_host(cluster: &Cluster, entry: &Entry, known: Option<&KnownMember>) -> HostName {
    let address = entry.peer_url.address();
    let by_address = cluster.hosts.iter().find(|host| {
        let given = host.advertise.clone().or(host.ip.map(Into::into)).or_else(|| host.target().address.parse().ok());
        given.is_some() && given == address
    });
    let by_name = cluster.hosts.iter().find(|host| host.member_name.as_deref() == Some(&entry.name));
    let listed = known.map(|known| &known.host).filter(|host| cluster.host(host).is_some());
    let host =
        listed.or(by_address.map(|host| &host.name)).or(known.map(|known| &known.host)).or(by_name.map(|h| &h.name));
    host.cloned().or_else(|| entry.name.parse().ok()).unwrap_or_else(|| HostName::hex(entry.id.map_or(0, |id| id.0)))
}
