//! Makes a cluster that is being adopted look like one of ours, so that the gate and every wait guard it too, and works
//! out what an adopted cluster inherits.

use std::collections::{BTreeMap, BTreeSet};

use super::{Answers, Installation, Machine, Observed, Origin};
use crate::{
    etcd::{
        Adoption, Bootstrap, ClusterGeneration, Config, Inherited, InheritedByMember, Launch, Marker, Settings, Url,
    },
    host::{Address, HostName},
    inventory::Cluster,
    pki::{CaId, Certificate},
};

impl Observed {
    /// Returns the record of an adoption that is not finished.
    pub fn adoption(&self) -> Option<&Adoption> {
        self.our_machines().find_map(|(_, machine)| machine.etcd.adoption.as_ref())
    }

    /// Returns the hosts whose etcd is to be adopted, and has not been converted yet.
    pub fn unadopted(&self) -> impl Iterator<Item = (&HostName, &Machine)> {
        self.our_machines().filter(|(_, machine)| machine.etcd.unadopted.is_some())
    }

    pub fn inherited(&self) -> Option<&Inherited> {
        let marked = self.our_machines().find_map(|(_, machine)| machine.etcd.marker.as_ref()?.inherited.as_ref());
        marked.or(self.record.as_ref().and_then(|record| record.inherited.as_ref()))
    }

    /// Returns what `given` comes to for an adopted cluster. Where the inventory is silent, the plain URLs and the further
    /// CAs stay as the members have them.
    pub(super) fn inheriting(&self, given: &Cluster) -> Option<Cluster> {
        let mut cluster = given.inheriting(self.inherited()?.clone());
        let etcds: Vec<&Installation> = self.members.iter().filter_map(|it| Some(&self.machine_of(it)?.etcd)).collect();
        let mut configured = etcds.iter().filter(|etcd| etcd.config.is_some()).peekable();
        if configured.peek().is_some() && self.adoption().is_none() {
            let is_plain = |settings: &Settings| !settings.plain_client_urls().is_empty();
            cluster.etcd.plain_http.get_or_insert(configured.clone().filter_map(|etcd| etcd.settings()).any(is_plain));
            cluster.pki.further_cas.get_or_insert(configured.any(|etcd| !etcd.further_cas.is_empty()));
        }
        Some(cluster)
    }

    /// Gives each etcd that awaits its conversion the marker that it will get, and a config with the settings that it
    /// has. Only a run with a `fresh_token` begins an adoption, and only where there is no cluster of ours.
    pub(super) fn recognise_unadopted(&mut self, cluster: &Cluster, fresh_token: Option<&String>) {
        let is_installed = |machine: &Machine| machine.etcd.unadopted.is_none() && machine.etcd.generation().is_some();
        let has_none_of_ours = !self.machines().any(|(_, machine)| is_installed(machine));
        let fresh =
            fresh_token.filter(|_| has_none_of_ours && self.machines().any(|(_, it)| it.etcd.unadopted.is_some()));
        let number = self.record.as_ref().map_or(0, |record| record.generation.number) + 1;
        let recorded = self.machines().find_map(|(_, machine)| machine.etcd.adoption.clone());
        let (generation, inherited) = match (recorded, fresh) {
            _ if self.record.as_ref().is_some_and(|record| record.cluster_id.is_some()) => return,
            (Some(adoption), _) => (adoption.generation, Some(adoption.inherited)),
            (None, Some(token)) => (ClusterGeneration { number, token: token.clone(), restored_from: None }, None),
            (None, None) => return,
        };
        for machine in self.hosts.values_mut().flatten().filter(|machine| machine.etcd.unadopted.is_some()) {
            let (generation, inherited) = (generation.clone(), inherited.clone());
            if machine.etcd.config.is_none() {
                let peer_url = machine.etcd.old_launch().and_then(|launch| launch.peer_urls().into_iter().next());
                machine.etcd.config = peer_url.and_then(|url| config_in_force(machine, &url, &generation.token));
            }
            machine.etcd.marker =
                Some(Marker { cluster: cluster.name.clone(), generation, removed: vec![], inherited });
            (machine.etcd.marker_is_inferred, machine.etcd.foreign) = (true, None);
        }
        self.generation = Some(generation);
    }

    /// Takes the peer URLs from the member list, because the setting that once gave them may be years out of date.
    /// Returns true if that has changed any.
    pub(super) fn correct_peer_urls(&mut self, answers: &Answers) -> bool {
        let mut has_changed = false;
        for machine in self.hosts.values_mut().flatten().filter(|machine| machine.etcd.unadopted.is_some()) {
            let id = machine.etcd.metadata.map(|data| data.member_id);
            let listed = answers.lists.values().flatten().find(|listed| Some(listed.id) == id);
            let url = listed.map(|it| &it.peer_url).filter(|url| Some(*url) != machine.etcd.peer_url().as_ref());
            let token = machine.etcd.generation().map(|generation| &generation.token);
            if let Some(config) = url.zip(token).and_then(|(url, token)| config_in_force(machine, url, token)) {
                has_changed |= Some(&config) != machine.etcd.config.as_ref();
                machine.etcd.config = Some(config);
            }
        }
        has_changed
    }

    /// Completes what is known of an adopted cluster, or of one that is to be adopted, once its members have answered.
    pub(super) fn complete_adopted(&mut self, cluster: &Cluster) {
        if self.inherited().is_none() && self.unadopted().next().is_none() {
            return;
        }
        for (host, machine) in self.hosts.iter_mut().filter_map(|(host, it)| Some((host, it.as_mut().ok()?))) {
            keep_addresses(cluster, host, machine);
            let live = self.members.iter().find(|member| member.host == *host).and_then(|member| member.live());
            if let Some(live) = live.filter(|_| machine.etcd.unadopted.is_some()) {
                machine.etcd.version = Some(live.status.version);
            }
        }
        let Some(inherited) = self.inherited().cloned().or_else(|| self.inheritance()) else { return };
        let further: BTreeSet<CaId> = inherited.further_cas().iter().map(CaId::from).collect();
        let further = &further - &self.keys.trusted.client;
        for etcd in self.hosts.values_mut().flatten().map(|machine| &mut machine.etcd) {
            let all = &etcd.trusted.client | &etcd.further_cas;
            (etcd.trusted.client, etcd.further_cas) = (&all - &further, &all & &further);
            if let Some(marker) = etcd.marker.as_mut().filter(|_| etcd.unadopted.is_some()) {
                marker.inherited = Some(inherited.clone());
            }
        }
    }

    /// Works out what the cluster inherits from its running members. Adoption refuses members that disagree.
    fn inheritance(&self) -> Option<Inherited> {
        let (mut inherited, mut data_dirs, mut further) = (Inherited::default(), BTreeSet::new(), BTreeMap::new());
        for (_, machine) in self.unadopted().filter(|(host, _)| self.member_on(host).is_some()) {
            let (etcd, settings) = (&machine.etcd, machine.etcd.settings()?);
            let tls = etcd.old_process()?.tls.client.as_ref();
            inherited.config.extend(etcd.old_launch()?.config(etcd.version?));
            (inherited.client_port, inherited.peer_port) = (settings.client_port, settings.peer_port);
            data_dirs.insert(&etcd.data_dir);
            let others = tls.iter().flat_map(|tls| tls.trusted.iter().filter(|ca| Some(*ca) != tls.issuer.as_ref()));
            further.extend(others.map(|ca| (CaId::from(ca), Certificate::pem(ca))));
            // A certificate may hold names that are no DNS names, which no client can dial.
            let names = tls.and_then(|tls| tls.certificate.as_ref()).into_iter().flat_map(|cert| &cert.sans);
            let sans = names.filter_map(|name| name.to_string().parse().ok()).collect();
            inherited
                .members
                .insert(machine.addressing.as_ref()?.ip, InheritedByMember { urls: settings.urls(), sans });
        }
        inherited.data_dir = data_dirs.pop_first().filter(|_| data_dirs.is_empty()).cloned();
        inherited.further_cas = further.into_values().collect();
        (!inherited.members.is_empty()).then_some(inherited)
    }
}

/// Returns the name, the addresses and the data folder of an etcd that awaits its conversion, as a config of ours.
fn config_in_force(machine: &Machine, peer_url: &Url, token: &str) -> Option<Config> {
    let (launch, (advertise, peer_port)): (&Launch, _) = (machine.etcd.old_launch()?, peer_url.address_and_port()?);
    let listeners = launch.listen_peer_urls().into_iter().filter_map(|url| url.address()?.ip());
    let listened =
        listeners.filter(|ip| !ip.is_unspecified()).min_by_key(|ip| (Some(*ip) != advertise.ip(), ip.is_loopback()));
    let advertised = advertise.ip().filter(|ip| machine.facts.has(*ip));
    let settings = Settings {
        name: launch.name().into(),
        data_dir: machine.etcd.data_dir.clone(),
        ip: listened.or(advertised).or(machine.addressing.as_ref().map(|own| own.ip))?,
        advertise,
        client_port: 0,
        peer_port,
        metrics_port: None,
        tuning: BTreeMap::new(),
        other_urls: None,
        has_plain_peer_url: peer_url.is_plain(),
    };
    let peers = [(settings.peer_url(), settings.name.clone())].into();
    Some(Config {
        settings: settings.with_urls(launch.urls()),
        bootstrap: Bootstrap { peers, token: token.into(), sealed: true },
    })
}

/// Lets a member of an adopted cluster keep the address and the name that it has, unless the inventory gives others.
fn keep_addresses(cluster: &Cluster, host: &HostName, machine: &mut Machine) {
    let in_use = machine.etcd.settings().filter(|it| machine.etcd.generation().is_some() && machine.facts.has(it.ip));
    let (Some(listed), Some(own), Some(in_use)) = (cluster.host(host), &mut machine.addressing, in_use) else { return };
    if listed.ip.is_none() && !in_use.ip.is_loopback() {
        (own.ip, own.origin) = (in_use.ip, Origin::InUse);
    }
    let kept = Some(&in_use.advertise).filter(|address| own.ip == in_use.ip && !address.is_loopback());
    own.advertise = listed.advertise.as_ref().or(kept).cloned().unwrap_or(Address::Ip(own.ip));
}
