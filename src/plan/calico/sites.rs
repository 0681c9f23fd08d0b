//! Which hosts take part in the hand-off, and where each is on the network.

use std::collections::BTreeSet;

use ipnet::IpNet;

use crate::{
    calico::{Part, Site, Sites, layout},
    error::ErrorId,
    host::{HostName, Interface},
    inventory::Host,
    observe::Node,
    plan::{Draft, Refusal},
};

/// Ethernet's, for a link that does not tell its own.
const USUAL_MTU: u32 = 1500;

/// The id of the preflight check that says the same, and why.
pub(super) type Unfitness = (ErrorId, String);

impl Draft<'_> {
    /// The hosts that are about to get something that they have not had.
    pub fn calico_newcomers(&self) -> BTreeSet<HostName> {
        let is_new = |host: &&Host| self.leads_handoff && self.is_newcomer(host);
        self.cluster.calico_hosts().filter(is_new).map(|host| host.name.clone()).collect()
    }

    fn is_newcomer(&self, host: &Host) -> bool {
        let (handoff, parts) = (&self.expected.handoff, crate::calico::Part::wanted(self.cluster, host));
        match handoff.node(&host.name) {
            Some(node) if !parts.is_empty() => !parts.iter().all(|part| node.has(*part)),
            _ => !handoff.prepared.sites.hosts.contains_key(&host.name),
        }
    }

    /// A host that is out of reach keeps the place that it had.
    pub(super) fn sites(&mut self) -> Result<Sites, Refusal> {
        let (known, newcomers) = (self.expected.handoff.prepared.sites.clone(), self.calico_newcomers());
        let mut sites = Sites::default();
        for host in self.cluster.calico_hosts() {
            let (name, had) = (&host.name, known.hosts.get(&host.name).copied());
            let has_files = self.expected.handoff.node(name).is_some_and(|node| node.marker.is_some());
            let site = match self.site(host) {
                Err((id, why)) if newcomers.contains(name) => {
                    let installed = newcomers.union(&self.plan.checked).cloned().collect();
                    return Err(Refusal::Unfit { installed, host: name.clone(), id, why });
                }
                Err((_, why)) => {
                    self.warn_once(format!(
                        "the hand-off passes over {name}: {why}; mend that, and run `quorate calico apply`"
                    ));
                    had
                }
                Ok(site) if !self.leads_handoff && self.is_newcomer(host) => {
                    self.warn_once(format!("{name} has not had the hand-off: run `quorate calico apply`"));
                    had.or(has_files.then_some(site))
                }
                Ok(site) => Some(site),
            };
            sites.hosts.extend(site.map(|site| (name.clone(), site)));
        }
        for (name, site) in known.hosts {
            if self.cluster.calico_hosts().any(|host| host.name == name) {
                continue;
            } else if !self.leads_handoff {
                sites.hosts.insert(name, site);
            } else if self.cluster.calico_uses_etcd() && self.expected.handoff.node(&name).is_none() {
                self.warn_once(format!(
                    "{name} is no longer a Calico host; if it still has Calico's key, list it again and run `quorate reset {name}`"
                ));
            }
        }
        self.plan.checked.extend(newcomers);
        Ok(sites)
    }

    /// Where a host is, if the hand-off may touch it.
    pub(super) fn site(&self, host: &Host) -> Result<Site, Unfitness> {
        let (name, expected) = (&host.name, &self.expected);
        let failure = [
            expected.hosts.get(name).and_then(|it| it.as_ref().err()),
            expected.handoff.nodes.get(name).and_then(|it| it.as_ref().err()),
        ];
        if let Some(error) = failure.into_iter().flatten().next() {
            return Err((error.id, error.message.clone()));
        }
        let (machine, node) = expected
            .machine(name)
            .zip(expected.handoff.node(name))
            .ok_or((ErrorId::Ssh, "it is not connected".into()))?;
        if let Some(why) = self.foreign(host, node) {
            return Err((ErrorId::Existing, why));
        }
        let ip = machine.addressing.as_ref().ok_or((ErrorId::Address, "it has no address but loopback".into()))?.ip;
        let interfaces = || machine.facts.interfaces.iter();
        let own = interfaces()
            .find(|it| it.net.addr() == ip)
            .ok_or((ErrorId::Address, format!("it does not have the address {ip}")))?;
        let pool = self.cluster.calico.pod_cidr;
        let fits =
            |it: &&Interface| it.global && it.name == own.name && it.net.addr().is_ipv4() == pool.addr().is_ipv4();
        let own = [own].into_iter().chain(interfaces()).find(fits);
        let own =
            own.ok_or((ErrorId::Address, format!("the link with {ip} has no address of the same family as {pool}")))?;
        // Calico takes the first address that it finds in a subnet, and has its own order of links.
        let is_first = interfaces().find(|it| own.net.contains(&it.net.addr())) == Some(own)
            && interfaces().all(|it| it.name == own.name || !own.net.contains(&it.net.addr()));
        Ok(Site {
            address: if is_first { own.net } else { IpNet::from(own.net.addr()) },
            mtu: node.mtus.get(&own.name).copied().unwrap_or(USUAL_MTU),
        })
    }

    /// What shows that files in our places are somebody else's, such as those of the etcd that kubeadm runs itself.
    fn foreign(&self, host: &Host, node: &Node) -> Option<String> {
        let is_under_our_ca = |part: Part| {
            let handed = part.client().and_then(|client| node.handed.get(&client));
            handed.is_some_and(|handed| !handed.trusted.is_disjoint(&self.expected.keys.trusted.client))
        };
        let endpoints = self.expected.endpoints();
        let has_files = node.parts().flat_map(Part::texts).any(|path| node.present.contains(path));
        if let Some(marker) = node.marker.as_ref().filter(|_| has_files && !node.parts().any(is_under_our_ca))
            && !marker.endpoints.iter().any(|url| endpoints.contains(url))
        {
            return Some(format!(
                "it was handed off to another cluster; if that is over, `quorate reset {}` frees it",
                host.name
            ));
        }
        let parts = crate::calico::Part::wanted(self.cluster, host);
        if parts.contains(&Part::Node) && node.unit.masked {
            return Some(format!("{} is masked", layout::UNIT));
        }
        // kubeadm copies the API server's files to a control plane that joins.
        let mut unmarked = parts.into_iter().filter(|part| !node.has(*part) && !is_under_our_ca(*part));
        let path = unmarked.find_map(|part| {
            let mut paths = part.texts().chain((part == Part::Node).then_some(layout::NODE));
            paths.find(|path| node.present.contains(path)).or(node.unit.path.as_deref().filter(|_| part == Part::Node))
        });
        path.map(|path| format!("it has {path}, which quorate did not write"))
    }
}
