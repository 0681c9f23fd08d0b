//! Which hosts a run connects to, and how it finds those that the inventory does not list.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use super::Observed;
use crate::{
    etcd::Url,
    host::HostName,
    inventory::{Cluster, Host, Role},
    ssh::{Login, Target},
    state::{KnownLogin, Record},
};

/// The hosts that a run connects to. The members are always among them, whether or not the inventory lists them.
#[derive(Debug, Clone, Default)]
pub struct HostSelection {
    /// True if the hosts of the hand-off are included.
    pub handoff: bool,
    /// True if a host that is slow to report its state counts as failed, so that it holds up no other.
    pub impatient: bool,
    /// The token that a cluster gets if the run adopts it. Only with a token is another installer's etcd looked into.
    pub(super) adoption_token: Option<String>,
    everyone: bool,
    /// The hosts that are named on the command line, which may be in no list any more.
    named: Vec<HostName>,
    /// True if the named hosts may hold an etcd of ours, whatever their roles are now.
    leftovers: bool,
    /// The Kubernetes nodes that are named on the command line, each with its address if the state folder has one.
    nodes: BTreeMap<HostName, Option<IpAddr>>,
}

impl HostSelection {
    pub fn members() -> Self {
        Self::default()
    }

    /// Selects the members and the hosts of the hand-off.
    pub fn with_handoff() -> Self {
        Self { handoff: true, ..Self::default() }
    }

    pub fn everyone() -> Self {
        Self { everyone: true, ..Self::with_handoff() }
    }

    /// Selects the members of a cluster that another tool may have installed.
    pub fn for_adoption(fresh_token: String) -> Self {
        Self { adoption_token: Some(fresh_token), ..Self::default() }
    }

    pub fn impatient(self) -> Self {
        Self { impatient: true, ..self }
    }

    pub fn and(self, named: Vec<HostName>) -> Self {
        Self { named, ..self }
    }

    pub fn and_leftovers_on(self, named: Vec<HostName>) -> Self {
        Self { named, leftovers: true, ..self }
    }

    pub fn and_nodes(self, nodes: BTreeMap<HostName, Option<IpAddr>>) -> Self {
        Self { named: nodes.keys().cloned().collect(), nodes, ..self }
    }

    pub fn named_nodes(&self) -> impl Iterator<Item = &HostName> {
        self.nodes.keys()
    }

    pub(super) fn seeks_leftovers_on(&self, host: &HostName) -> bool {
        self.leftovers && self.names(host)
    }

    fn names(&self, host: &HostName) -> bool {
        self.named.contains(host)
    }
}

pub fn first_targets(
    cluster: &Cluster,
    record: Option<&Record>,
    selection: &HostSelection,
) -> BTreeMap<HostName, Target> {
    let known = record.map_or(&[][..], |record| &record.members);
    let nodes: BTreeSet<&HostName> =
        cluster.client_hosts().filter(|_| selection.handoff).map(|host| &host.name).collect();
    let is_wanted = |host: &&Host| {
        let is_member = host.has(Role::Etcd) || known.iter().any(|known| known.host == host.name);
        is_member || selection.everyone || nodes.contains(&host.name) || selection.names(&host.name)
    };
    let mut targets: BTreeMap<_, _> =
        cluster.hosts.iter().filter(is_wanted).map(|h| (h.name.clone(), h.target())).collect();
    let lost = record.iter().flat_map(|record| &record.lost).map(|lost| &lost.member);
    let members = known.iter().chain(lost.filter(|lost| selection.names(&lost.host))).filter_map(|known| {
        Some((&known.host, unlisted_target(cluster, &known.host, known.ssh.as_ref(), &known.peer_url)?))
    });
    let nodes = selection.nodes.iter().filter_map(|(host, ip)| {
        Some((host, Target { name: host.to_string(), address: ip.as_ref()?.to_string(), login: cluster.login.clone() }))
    });
    for (host, target) in members.chain(nodes) {
        // The inventory may list the same machine under a new name.
        if targets.values().all(|other| (&other.address, other.login.port) != (&target.address, target.login.port)) {
            targets.entry(host.clone()).or_insert(target);
        }
    }
    targets
}

/// Returns the members that no connected host accounts for yet, and the named hosts that only the members remember.
pub fn further_targets(
    cluster: &Cluster,
    observed: &Observed,
    selection: &HostSelection,
) -> BTreeMap<HostName, Target> {
    let members = observed.members.iter().filter(|member| !member.host_reachable && member.started);
    let members = members.map(|member| (member.host.clone(), member.peer_url.clone()));
    let removed = observed
        .removed()
        .into_iter()
        .filter(|gone| selection.names(&gone.host))
        .map(|gone| (gone.host, gone.peer_url));
    let target = |(host, url): (HostName, Url)| {
        let target = cluster
            .host(&host)
            .map(|listed| listed.target())
            .or_else(|| unlisted_target(cluster, &host, None, &url))?;
        Some((host, target))
    };
    members.chain(removed).filter_map(target).collect()
}

fn unlisted_target(cluster: &Cluster, host: &HostName, known: Option<&KnownLogin>, peer_url: &Url) -> Option<Target> {
    let (address, login) = match known.cloned() {
        Some(KnownLogin { address, user, port, key, bastion }) => {
            (address, Login { user, port, key, bastion, ..cluster.login.clone() })
        }
        None => (peer_url.address()?.to_string(), cluster.login.clone()),
    };
    Some(Target { name: host.to_string(), address, login })
}
