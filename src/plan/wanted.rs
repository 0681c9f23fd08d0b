//! What a member's files should hold, and how that differs from what they do.

use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, Ipv6Addr},
};

use super::{Draft, Programs, Refusal, Update};
use crate::{
    etcd::{self, Bootstrap, Config, Marker, Settings, User},
    host::{Address, HostName},
    inventory::{Host, Role},
    observe::Machine,
    pki::{Request, TrustDomain, Usage},
};

impl<'a> Draft<'a> {
    /// The host of the inventory, if it has the role etcd there.
    pub fn listed(&self, host: &HostName) -> Option<&'a Host> {
        self.cluster.host(host).filter(|host| host.has(Role::Etcd))
    }

    /// `None` for a host that is not listed, does not answer or has no address.
    pub fn settings(&self, host: &HostName) -> Option<Settings> {
        let (listed, etcd) = (self.listed(host)?, &self.cluster.etcd);
        let addressing = self.expected.machine(host)?.addressing.as_ref()?;
        // A member keeps the name that the cluster knows it by.
        let known = self.expected.member_on(host).filter(|member| member.started).map(|member| member.name.clone());
        Some(Settings {
            name: known.or(listed.member_name.clone()).unwrap_or_else(|| host.to_string()),
            data_dir: etcd.data_dir.clone(),
            ip: addressing.ip,
            advertise: addressing.advertise.clone(),
            client_port: etcd.client_port,
            peer_port: etcd.peer_port,
            metrics_port: etcd.metrics_port,
            tuning: etcd::tuning(&etcd.config),
        })
    }

    /// Only what follows the membership. The host keeps its settings, and needs no restart.
    pub fn lists(&self, host: &HostName, sealed: bool) -> Update {
        let settings = self.etcd(host).and_then(|etcd| Some(etcd.config.clone()?.settings));
        settings.map(|settings| self.lists_with(host, settings, sealed)).unwrap_or_default()
    }

    fn lists_with(&self, host: &HostName, settings: Settings, sealed: bool) -> Update {
        let (Some(etcd), Some(generation)) = (self.etcd(host), &self.expected.generation) else {
            return Update::default();
        };
        // A learner compares this list with the cluster's, and exits unless the two are the same.
        let voters = self.expected.voters().map(|voter| (voter.peer_url.clone(), voter.name.clone()));
        let peers = voters.chain([(settings.peer_url(), settings.name.clone())]).collect();
        let config = Config { settings, bootstrap: Bootstrap { peers, token: generation.token.clone(), sealed } };
        Update {
            marker: self.marker(host),
            config: Some(config).filter(|config| etcd.config.as_ref() != Some(config)),
            endpoints: Some(self.expected.endpoints()).filter(|endpoints| etcd.endpoints.as_ref() != Some(endpoints)),
            ..Update::default()
        }
    }

    /// The marker that the host should have, unless it has it.
    pub fn marker(&self, host: &HostName) -> Option<Marker> {
        let current = self.etcd(host)?.marker.as_ref();
        let generation = self.expected.generation.clone()?;
        // Two operators may call the cluster by different names, which is no reason to write anything.
        let name = current
            .filter(|marker| marker.generation == generation)
            .map_or(&self.cluster.name, |marker| &marker.cluster);
        Some(Marker { cluster: name.clone(), generation, removed: self.removed.iter().cloned().collect() })
            .filter(|m| Some(m) != current)
    }

    /// Everything that differs from the inventory. A member that it does not list keeps its settings.
    pub fn update(&self, host: &HostName, sealed: bool) -> Result<Update, Refusal> {
        let Some(machine) = self.expected.machine(host) else { return Ok(Update::default()) };
        let (etcd, current) = (&machine.etcd, machine.etcd.config.as_ref().map(|config| &config.settings));
        let Some(settings) = self.settings(host).or(current.cloned()) else { return Ok(Update::default()) };
        let mut update = self.lists_with(host, settings.clone(), sealed);
        update.settings_differ = current != Some(&settings) || !etcd.intact;
        if update.settings_differ && update.config.is_none() {
            update.config.clone_from(&etcd.config);
        }
        // A member keeps its version until `upgrade` changes it.
        let keeps_version = sealed && etcd.has_data && etcd.version.is_some();
        update.programs = (!keeps_version && etcd.version != Some(self.version)).then_some(Programs::All(self.version));
        update.access =
            !etcd.accessible || etcd.generation().is_none() || current.is_none_or(|c| c.data_dir != settings.data_dir);
        update.trust = TrustDomain::BOTH.into_iter().filter(|domain| self.needs_trust(host, etcd, *domain)).collect();
        update.timer = self.timer(host);
        update.leaves = self.leaves(host, machine, &settings)?;
        Ok(update)
    }

    fn leaves(
        &self,
        host: &HostName,
        machine: &Machine,
        settings: &Settings,
    ) -> Result<Vec<(TrustDomain, Request)>, Refusal> {
        let (etcd, keys) = (&machine.etcd, &self.expected.keys);
        let mut leaves = Vec::new();
        for domain in TrustDomain::BOTH {
            let request = self.request(host, machine, settings, domain);
            let leaf = etcd.leaves.get(domain).as_ref();
            let fits = leaf.is_some_and(|leaf| {
                // A route may come and go. The source address that it once gave does no harm.
                let names_fit =
                    leaf.sans == request.sans || domain == TrustDomain::Peer && leaf.sans.is_superset(&request.sans);
                let works = leaf.flaw(request.usage, keys.trusted.get(domain), machine.facts.time).is_none();
                names_fit && works && leaf.name == request.common_name
            });
            let can_sign = self.can_sign(domain);
            if !fits && !can_sign {
                return Err(Refusal::NoCaKey(domain));
            }
            // The two are renewed together, so that a name taken out of `pki.sans` leaves both.
            if !fits || can_sign && (!leaves.is_empty() || leaf.is_some_and(|leaf| leaf.is_due(self.expected.now))) {
                leaves.push((domain, request));
            }
        }
        Ok(leaves)
    }

    /// Both usages on both certificates: etcd dials itself with the server's, and its peers with the other.
    pub fn request(&self, host: &HostName, machine: &Machine, settings: &Settings, domain: TrustDomain) -> Request {
        let current = machine.etcd.leaves.get(domain).as_ref();
        let mut sans = BTreeSet::from([settings.ip.into(), settings.advertise.clone()]);
        let Some(listed) = self.listed(host) else {
            sans.extend(current.iter().flat_map(|leaf| leaf.sans.clone()));
            let common_name = current.map_or_else(|| User::member(host).name, |leaf| leaf.name.clone());
            return Request { common_name, sans, usage: Usage::ServerAndClient };
        };
        sans.extend(self.cluster.pki.sans.iter().cloned());
        match domain {
            TrustDomain::Client => {
                sans.extend([Address::Ip(Ipv4Addr::LOCALHOST.into()), Address::Ip(Ipv6Addr::LOCALHOST.into())]);
                let names = ["localhost", host.as_str()].into_iter().chain(listed.address.as_deref());
                sans.extend(names.filter_map(|name| name.parse::<Address>().ok()));
            }
            // A peer checks the source address of a connection against the certificate.
            TrustDomain::Peer => sans.extend(machine.facts.sources.values().map(|source| Address::Ip(*source))),
        }
        Request { common_name: User::member(host).name, sans, usage: Usage::ServerAndClient }
    }
}
