//! What the hand-off changes and checks on its hosts.

use std::collections::BTreeSet;

use super::{Install, Obstacle, Start, Task};
use crate::{
    calico::{Client, Marker, Part, Settings},
    host::HostName,
    inventory::{CalicoMode, Host},
    observe::{Handed, Node},
    pki::{TrustDomain, Usage},
    plan::{Draft, Refusal},
};

impl Draft<'_> {
    /// The hosts that the hand-off may touch, each with the parts that it is to have.
    fn fit_nodes(&self) -> impl Iterator<Item = (&Host, &Node, BTreeSet<Part>)> {
        self.cluster.calico_hosts().filter(|host| self.site(host).is_ok()).filter_map(|host| {
            let (node, mut parts) =
                (self.expected.handoff.node(&host.name)?, crate::calico::Part::wanted(self.cluster, host));
            parts.retain(|part| self.leads_handoff || node.has(*part));
            (!parts.is_empty()).then_some((host, node, parts))
        })
    }

    pub(super) fn installs(&self, settings: &Settings) -> Result<Vec<Install>, Refusal> {
        self.fit_nodes()
            .filter_map(|(host, node, parts)| self.install(host, node, parts, settings).transpose())
            .collect()
    }

    fn install(
        &self,
        host: &Host,
        node: &Node,
        parts: BTreeSet<Part>,
        settings: &Settings,
    ) -> Result<Option<Install>, Refusal> {
        let Ok(ip) = self.site(host).map(|site| site.address.addr()) else { return Ok(None) };
        let (mut trust, mut reissue) = (BTreeSet::new(), BTreeSet::new());
        for client in parts.iter().filter_map(|part| part.client()) {
            let handed = node.handed.get(&client).cloned().unwrap_or_default();
            trust.extend((handed.trusted != self.expected.keys.trusted.client).then_some(client));
            reissue.extend(self.needs_certificate(client, &handed)?.then_some(client));
        }
        let differs = |part: &Part| {
            let is_there = |file: &crate::host::File| node.configs.get(&file.path) == Some(&file.content);
            !settings.configs(*part, &host.name, ip).is_ok_and(|files| files.iter().all(is_there))
        };
        let configs: BTreeSet<Part> = parts.iter().copied().filter(differs).collect();
        let runs = parts.contains(&Part::Node);
        let programs = runs && self.leads_handoff && node.version.as_ref() != Some(&settings.version);
        if let Some(Err(unusable)) = self.expected.handoff.source.as_ref().filter(|_| programs) {
            return Err(Obstacle::Source(unusable.clone().into()).into());
        }
        let marker = Marker {
            // An unwanted part stays ours until it has been removed.
            parts: parts.into_iter().chain(node.parts().filter(|_| !self.leads_handoff)).collect(),
            generation: settings.generation,
            endpoints: settings.endpoints.clone(),
        };
        let is_marked = node.marker.as_ref().is_some_and(|its| {
            (its.generation, &its.endpoints) == (marker.generation, &marker.endpoints)
                && its.parts.is_superset(&marker.parts)
        });
        let is_same = is_marked && !programs && configs.is_empty() && trust.is_empty() && reissue.is_empty();
        let start = match node.unit.is_running() {
            true => (runs && !(is_same && (node.unit.enabled || !self.leads_handoff))).then_some(Start::Again),
            // Where somebody has stopped it, only a command that is about Calico starts it.
            false => (runs && self.leads_handoff).then_some(Start::Afresh),
        };
        let (host, settings, unchecks) = (host.name.clone(), settings.clone(), self.leads_handoff);
        let install = Install { host, ip, settings, marker, programs, configs, trust, reissue, start, unchecks };
        Ok((!is_same || start.is_some()).then_some(install))
    }

    pub(super) fn needs_certificate(&self, client: Client, handed: &Handed) -> Result<bool, Refusal> {
        let (keys, now) = (&self.expected.keys, self.expected.now);
        let working = (handed.leaf.as_ref())
            .filter(|leaf| leaf.name == client.name() && leaf.flaw(Usage::Client, &keys.trusted.client, now).is_none());
        match (working, &keys.signer.client) {
            (None, None) => Err(Refusal::NoCaKey(TrustDomain::Client)),
            (None, Some(_)) => Ok(true),
            (Some(_), None) => Ok(false),
            (Some(leaf), signer) => Ok(self.renew_all || leaf.is_due(now) || leaf.issuer != *signer),
        }
    }

    /// The `changed` hosts, and where the hand-off leads also those that are not known to work.
    pub(super) fn check_hosts(&mut self, changed: &[HostName], settings: &Settings) -> Result<(), Refusal> {
        let (leads, pings) = (self.leads_handoff, self.cluster.calico.mode == CalicoMode::Host);
        let (mut checks, mut unchecked, mut working) = (Vec::new(), Vec::new(), Vec::new());
        for (host, node, parts) in self.fit_nodes() {
            let (host, felix) = (host.name.clone(), parts.contains(&Part::Node) && node.unit.is_running());
            let is_unchecked = leads && !node.checked;
            if is_unchecked || changed.contains(&host) || leads && felix && !node.ready {
                let clients = parts.iter().filter_map(|part| part.client()).collect();
                checks.push(Task::Verify { host: host.clone(), clients, felix, completes: is_unchecked && !pings });
            }
            if is_unchecked { &mut unchecked } else { &mut working }.push(host);
        }
        self.tasks(checks)?;
        if !pings || unchecked.is_empty() {
            return Ok(());
        }
        // One host that is known to work ties the new ones to the rest.
        unchecked.extend(working.into_iter().next());
        self.tasks([Task::Ping { hosts: unchecked, settings: settings.clone().into() }])
    }

    /// What hosts still have of a role, mode or datastore that the inventory no longer gives them.
    pub(super) fn remove_unwanted(&mut self) -> Result<(), Refusal> {
        let unwanted = |host: &Host| {
            let wanted = crate::calico::Part::wanted(self.cluster, host);
            let node = self.expected.handoff.node(&host.name).filter(|_| self.leads_handoff)?;
            self.uninstall(&host.name, node.parts().filter(|part| !wanted.contains(part)).collect())
        };
        let tasks: Vec<Task> = self.cluster.hosts.iter().filter_map(unwanted).collect();
        self.plan.asks |= !tasks.is_empty();
        self.tasks(tasks)
    }

    /// Takes away all that the hand-off has put on `hosts`, and what Felix leaves behind.
    pub fn uninstall_calico(&mut self, hosts: &[HostName]) -> Result<(), Refusal> {
        let task = |host| self.uninstall(host, self.expected.handoff.node(host)?.parts().collect());
        self.tasks(hosts.iter().filter_map(task).collect::<Vec<_>>())
    }

    fn uninstall(&self, host: &HostName, parts: BTreeSet<Part>) -> Option<Task> {
        let marker = self.expected.handoff.node(host)?.marker.clone().filter(|_| !parts.is_empty())?;
        let rest = Some(Marker { parts: &marker.parts - &parts, ..marker }).filter(|rest| !rest.parts.is_empty());
        Some(Task::Uninstall { host: host.clone(), parts, rest, deregister: self.expected.has_quorum() })
    }
}
