//! How far the hand-off has come, on each host and in each component.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;

use super::{
    marker::{CHECKED, MARKER, Marker},
    part::Part,
};
use crate::{
    calico::{self, CalicoHost, HostLinks},
    clients::{ClientCertificate, ClientRole},
    error::{Error, ErrorId, Result},
    host::{self, BinDir, Host, HostName},
    kubernetes::{self, ApiServer},
    observe::Observer,
    pki::{Certificate, Leaf, TrustDomain},
    storage::format,
};

/// The planner keeps this beside its draft, and changes it as it adds steps.
#[derive(Debug, Clone, Default)]
pub struct Handoff {
    /// The hosts that are to have the hand-off or have had it, or why they could not be read.
    pub hosts: BTreeMap<HostName, Result<HandoffHost>>,
    pub kubernetes: kubernetes::Observation,
    pub calico: calico::Observation,
}

#[derive(Debug, Clone, Default)]
pub struct HandoffHost {
    pub marker: Option<Marker>,
    /// True if the host has passed its checks since its last installation.
    pub is_checked: bool,
    /// The paths of the parts that exist, whoever wrote them.
    pub present: BTreeSet<&'static str>,
    /// The text of each config file that exists, by its path.
    pub configs: BTreeMap<String, String>,
    pub certificates: BTreeMap<ClientRole, ClientCertificate>,
    pub api_server: Option<ApiServer>,
    pub calico: CalicoHost,
}

/// Reads the hand-off through the hosts that `observer` has connected to. etcd's own waits never need this.
pub async fn observe(observer: &Observer<'_>) -> Result<Handoff> {
    if !observer.selection.handoff {
        return Ok(Handoff::default());
    }
    let folder = &observer.keyring.folder;
    let links = HostLinks::load(folder)?;
    let listed = observer.cluster.client_hosts().map(|host| &host.name);
    let names: BTreeSet<HostName> =
        listed.chain(links.hosts.keys()).chain(observer.selection.named_nodes()).cloned().collect();
    if names.is_empty() && !observer.cluster.kubernetes.install {
        return Ok(Handoff::default());
    }
    let our_cas = observer.keyring.trusted(TrustDomain::Client)?;
    let reads = observer.fleet.all().filter(|(name, _)| names.contains(name)).map(async |(name, host)| match host {
        Ok(host) => {
            (name.clone(), observer.in_time(name, HandoffHost::read(host, &observer.bin_dir(name), &our_cas)).await)
        }
        Err(failure) => (name.clone(), Err(host::unreachable(name, failure))),
    });
    let (hosts, kubernetes) = futures::join!(join_all(reads), kubernetes::Observation::read(observer, &names));
    let kubernetes = kubernetes?;
    let calico = calico::Observation::read(observer, links, &our_cas, &kubernetes).await?;
    Ok(Handoff { hosts: hosts.into_iter().collect(), kubernetes, calico })
}

impl Handoff {
    pub fn host(&self, name: &HostName) -> Option<&HandoffHost> {
        self.hosts.get(name)?.as_ref().ok()
    }

    pub(super) fn host_mut(&mut self, name: &HostName) -> Option<&mut HandoffHost> {
        self.hosts.get_mut(name)?.as_mut().ok()
    }

    /// Returns the API server of each host that has a manifest for one.
    pub(super) fn api_servers(&self) -> impl Iterator<Item = (&HostName, &ApiServer)> {
        self.hosts.iter().filter_map(|(name, host)| Some((name, host.as_ref().ok()?.api_server.as_ref()?)))
    }

    /// Returns true if the state folder lists the host as one that has had the hand-off.
    pub fn is_on_record(&self, name: &HostName) -> bool {
        self.calico.links.hosts.contains_key(name)
    }

    /// Returns every certificate that was handed off, with its host and its client. The one without a host is in the
    /// state folder, for Calico's Secret.
    pub fn certificates(&self) -> impl Iterator<Item = (Option<&HostName>, ClientRole, &Leaf)> {
        let hosts = self.hosts.iter().filter_map(|(name, host)| Some((name, host.as_ref().ok()?)));
        let on_hosts = hosts.flat_map(|(name, host)| {
            let roles = host.parts().filter_map(Part::client);
            roles.filter_map(move |role| Some((Some(name), role, host.certificates.get(&role)?.leaf.as_ref()?)))
        });
        on_hosts.chain(self.calico.certificate.leaf.iter().map(|leaf| (None, ClientRole::Calico, leaf)))
    }
}

impl HandoffHost {
    /// Returns the parts that the marker lists.
    pub fn parts(&self) -> impl Iterator<Item = Part> {
        self.marker.iter().flat_map(|marker| &marker.parts).copied()
    }

    pub fn has(&self, part: Part) -> bool {
        self.parts().any(|own| own == part)
    }

    async fn read(host: &Host, bin_dir: &BinDir, our_cas: &[Certificate]) -> Result<Self> {
        let paths = || Part::ALL.into_iter().flat_map(Part::paths);
        let files = host.files(paths().chain([MARKER, CHECKED]));
        let (files, calico, api_server) =
            futures::try_join!(files, CalicoHost::read(host, MARKER, bin_dir), ApiServer::read(host))?;
        let marker = files.get(MARKER).map(|file| format::read(&file.content)).transpose();
        let configs = Part::ALL.into_iter().flat_map(Part::config_paths).filter_map(|path| files.get(*path));
        let roles = Part::ALL.into_iter().filter_map(Part::client);
        Ok(Self {
            marker: marker.map_err(|why| {
                Error::failed(ErrorId::Existing, format!("cannot use {MARKER}: {why}")).on(&host.name)
            })?,
            is_checked: files.contains_key(CHECKED),
            present: paths().filter(|path| files.contains_key(*path)).collect(),
            configs: configs.map(|file| (file.path.clone(), file.content.clone())).collect(),
            certificates: roles.map(|role| (role, ClientCertificate::on_host(role, &files, our_cas))).collect(),
            api_server,
            calico,
        })
    }
}
