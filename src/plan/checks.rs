//! What must be true of the cluster and of a new host before anything is planned for them.

use std::collections::BTreeSet;

use super::{Draft, GateRefusal, Refusal};
use crate::{error::ErrorId, etcd::Settings, host::HostName, observe::Machine, pki::TrustDomain};

impl Draft<'_> {
    pub fn is_under_other_ca(&self, machine: &Machine) -> bool {
        TrustDomain::BOTH.into_iter().any(|domain| {
            let (ours, its) = (self.expected.keys.trusted.get(domain), machine.etcd.trusted.get(domain));
            // A leaf from a CA that the host trusts and we do not know: somebody else has rotated.
            let issuer = machine.etcd.leaves.get(domain).as_ref().and_then(|leaf| leaf.issuer.as_ref());
            !its.is_empty() && its.is_disjoint(ours) || issuer.is_some_and(|issuer| !ours.contains(issuer))
        })
    }

    /// The cluster must be under the state folder's CAs, except on hosts that are `leaving` anyway.
    pub fn require_our_ca(&self, leaving: &[HostName]) -> Result<(), Refusal> {
        let machines = || self.expected.our_machines();
        let mut hosts: Vec<HostName> =
            machines().filter(|(_, m)| self.is_under_other_ca(m)).map(|(h, _)| h.clone()).collect();
        if hosts.len() < machines().count() {
            // A host that is no member may have missed a rotation. It gets new certificates if it joins.
            hosts.retain(|host| !leaving.contains(host) && self.expected.member_on(host).is_some());
        }
        if hosts.is_empty() { Ok(()) } else { Err(Refusal::OtherCa { hosts }) }
    }

    /// Only hosts that answer are locked. With half of the live voters or fewer, a second operator could hold the rest.
    pub fn require_lock_majority(&self) -> Result<(), Refusal> {
        let (locked, beyond): (Vec<_>, Vec<_>) =
            self.expected.voters().filter(|voter| voter.live().is_some()).partition(|voter| voter.host_reachable);
        if beyond.is_empty() || locked.len() > beyond.len() {
            return Ok(());
        }
        Err(Refusal::TooFewLocked { beyond: beyond.iter().map(|voter| voter.host.clone()).collect() })
    }

    /// There must be a finished cluster of ours.
    pub fn require_cluster(&self, leaving: &[HostName]) -> Result<(), Refusal> {
        if self.expected.generation.is_none() {
            return Err(Refusal::NoCluster);
        }
        self.require_our_ca(leaving)?;
        if self.expected.is_bootstrapped() { Ok(()) } else { Err(Refusal::Unfinished) }
    }

    /// And it must have a quorum.
    pub fn require_working_cluster(&self, leaving: &[HostName]) -> Result<(), Refusal> {
        self.require_cluster(leaving)?;
        if self.expected.has_quorum() { Ok(()) } else { Err(GateRefusal::NoQuorum.into()) }
    }

    /// Has preflight check `hosts`, and refuses those that no flag can make fit for etcd.
    pub fn require_fit(&mut self, hosts: &[HostName]) -> Result<(), Refusal> {
        let installed: BTreeSet<HostName> = hosts.iter().cloned().collect();
        for host in hosts {
            self.listed(host).ok_or_else(|| Refusal::NotListed { host: host.clone() })?;
        }
        if let Some((host, (id, why))) = hosts.iter().find_map(|host| Some((host.clone(), self.unfitness(host)?))) {
            return Err(Refusal::Unfit { installed, host, id, why });
        }
        let is_taken = |machine: &Machine| machine.etcd.generation().is_some() && !self.expected.is_ours(machine);
        if let Some(host) = hosts.iter().find(|host| self.expected.machine(host).is_some_and(is_taken)) {
            return Err(Refusal::OtherCluster { host: host.clone() });
        }
        self.plan.checked.extend(installed);
        Ok(())
    }

    /// The id of the preflight check that says the same, and why.
    pub fn unfitness(&self, host: &HostName) -> Option<(ErrorId, String)> {
        let machine = match self.expected.hosts.get(host) {
            Some(Ok(machine)) => machine,
            Some(Err(error)) => return Some((error.id, error.message.clone())),
            None => return Some((ErrorId::Ssh, "it is not connected".into())),
        };
        if let Some(foreign) = &machine.etcd.foreign {
            Some((ErrorId::Existing, format!("it has an etcd that quorate did not install: {foreign}")))
        } else if machine.etcd.unit.masked {
            Some((ErrorId::Existing, "etcd.service is masked".into()))
        } else if machine.facts.arch().is_none() {
            Some((ErrorId::Os, format!("there is no etcd for the processor {}", machine.facts.machine)))
        } else {
            machine.addressing.is_none().then(|| (ErrorId::Address, "it has no address but loopback".into()))
        }
    }

    /// The settings of a host that has passed `require_fit`.
    pub fn settings_of_fit(&self, host: &HostName) -> Result<Settings, Refusal> {
        self.settings(host).ok_or_else(|| Refusal::NotListed { host: host.clone() })
    }

    /// No other member may have the name or the peer URL that `host` is to get.
    pub fn require_untaken(&self, host: &HostName, settings: &Settings) -> Result<(), Refusal> {
        let clashes = |m: &&crate::observe::Member| {
            m.host != *host && (m.name == settings.name || m.peer_url == settings.peer_url())
        };
        match self.expected.members.iter().find(clashes) {
            Some(other) => {
                Err(Refusal::Taken { host: host.clone(), by: other.host.clone(), peer_url: other.peer_url.clone() })
            }
            None => Ok(()),
        }
    }
}
