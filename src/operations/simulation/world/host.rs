//! What one simulated host has on its disk and in its memory.

use std::{collections::BTreeSet, net::IpAddr};

use crate::{
    etcd::{Config, EnvFile, Marker, MemberId, Restoring, Settings, Timer, Url, Version},
    host::HostName,
    pki::{CaId, PerTrustDomain, Request, TrustDomain},
};

pub const HOSTS: usize = 7;

/// Some of the addresses are prefixes of others.
pub fn ip(host: usize) -> IpAddr {
    IpAddr::from([192, 0, 2, [2, 21, 22, 3, 31, 211, 4][host]])
}

pub fn name(host: usize) -> HostName {
    format!("n{host}").parse().unwrap()
}

pub fn index(host: &HostName) -> usize {
    host.as_str()[1..].parse().unwrap()
}

pub fn host_at(url: &Url) -> usize {
    let address = url.address();
    (0..HOSTS).find(|&host| address == Some(ip(host).into())).unwrap()
}

#[derive(Clone, Default)]
pub struct Host {
    pub powered_off: bool,
    /// True if another program holds etcd's port, so that etcd cannot start.
    pub port_taken: bool,
    pub has_etcd_user: bool,
    pub files: Files,
    pub marker: Option<Marker>,
    pub env: Option<EnvFile>,
    pub etcdctl: Option<Certificate>,
    pub timer: Option<Timer>,
    pub enabled: bool,
    pub service: Service,
    /// The number of times that systemd has restarted the service by itself.
    pub restarts: u32,
    pub may_start_empty: bool,
    pub data: Option<Data>,
    pub set_aside: Vec<Data>,
    /// The content of `restore.json`.
    pub restoring: Option<Restoring>,
    pub staged: Option<Staged>,
}

/// The files that a rollback can put back.
#[derive(Clone, Default)]
pub struct Files {
    pub etcd: File<Version>,
    pub etcdctl: File<Version>,
    pub config: File<Config>,
    /// The unit file, as the data folder that it lets etcd write to.
    pub unit: File<String>,
    pub trusted: PerTrustDomain<File<BTreeSet<CaId>>>,
    pub certificates: PerTrustDomain<File<Certificate>>,
}

#[derive(Clone)]
pub struct File<T> {
    pub current: Option<T>,
    previous: Option<T>,
}

#[derive(Clone)]
pub struct Certificate {
    pub request: Request,
    pub issuer: CaId,
}

#[derive(Clone, Default)]
pub enum Service {
    #[default]
    Stopped,
    /// etcd has exited with an error, and systemd keeps starting it again.
    Failed,
    Running(Box<Process>),
}

/// What a running etcd has read at its start. It reads its own certificates again at each handshake.
#[derive(Clone)]
pub struct Process {
    pub version: Version,
    pub settings: Settings,
    pub trusted: PerTrustDomain<BTreeSet<CaId>>,
    pub cluster: usize,
    pub member: MemberId,
    /// True once it has joined a leader and has notified systemd.
    pub ready: bool,
}

/// etcd's `member/` folder.
#[derive(Clone)]
pub struct Data {
    /// The position of its cluster in `World::clusters`.
    pub cluster: usize,
    pub member: MemberId,
    /// The clients' writes. Each has a number that no other write in the world has.
    pub writes: Vec<u32>,
    /// True if old revisions fill the database up to its quota.
    pub is_full: bool,
}

/// The data that `etcdutl snapshot restore` has built.
#[derive(Clone)]
pub struct Staged {
    pub built_for: Restoring,
    pub digest: String,
}

impl Host {
    pub fn process(&self) -> Option<&Process> {
        match &self.service {
            Service::Running(process) => Some(process),
            Service::Stopped | Service::Failed => None,
        }
    }

    pub fn writes(&self) -> &[u32] {
        self.data.as_ref().map_or(&[], |data| &data.writes)
    }

    /// Returns true if this host's process accepts the certificate that `peer` has on its disk.
    pub fn accepts(&self, peer: &Self, domain: TrustDomain) -> bool {
        let shown = self.process().zip(peer.files.certificates.get(domain).current.as_ref());
        shown.is_some_and(|(process, certificate)| process.trusted.get(domain).contains(&certificate.issuer))
    }
}

impl<T> Default for File<T> {
    fn default() -> Self {
        Self { current: None, previous: None }
    }
}

impl<T> File<T> {
    /// A copy that is kept already is the last one known to work, so `keep` does not replace it.
    pub fn write(&mut self, content: T, keep: bool) {
        let old = self.current.replace(content);
        if keep && self.previous.is_none() {
            self.previous = old;
        }
    }
}

/// Evaluates `$body` for each of the files, whose contents differ in type, and returns the results.
macro_rules! for_each_file {
    ($files:expr, $file:ident => $body:expr) => {{
        let Files { etcd, etcdctl, config, unit, trusted, certificates } = $files;
        let (PerTrustDomain { client: ca, peer: peer_ca }, PerTrustDomain { client, peer }) = (trusted, certificates);
        for_each_file!(@ $file => $body, etcd, etcdctl, config, unit, ca, peer_ca, client, peer)
    }};
    (@ $file:ident => $body:expr, $($each:ident),*) => { [$({ let $file = $each; $body }),*] };
}

impl Files {
    pub fn is_empty(&self) -> bool {
        !for_each_file!(self, file => file.current.is_some()).contains(&true) && !self.has_previous()
    }

    pub fn has_previous(&self) -> bool {
        for_each_file!(self, file => file.previous.is_some()).contains(&true)
    }

    pub fn drop_previous(&mut self) {
        for_each_file!(self, file => file.previous = None);
    }

    pub fn put_previous_back(&mut self) {
        for_each_file!(self, file => file.current = file.previous.take().or(file.current.take()));
    }
}
