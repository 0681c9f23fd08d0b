//! Connects to the hosts, and observes them as often as it is asked to.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::Mutex,
    time::{Duration, Instant, SystemTime},
};

use futures::{FutureExt, future::join_all};

use super::{
    Addressing, Answers, Arrival, Connections, Credentials, HostSelection, Installation, Machine, Member, Observed,
    selection::{first_targets, further_targets},
    unadopted,
};
use crate::{
    error::{Error, ErrorId, Exit, Result},
    etcd::Url,
    host::{self, Address, BinDir, Facts, Fleet, Host, HostName, Locked},
    inventory::{Cluster, Role},
    mutex::locked,
    pki::PerTrustDomain,
    report::duration,
    ssh::{Failure, FailureKind},
    state::{Keyring, Record},
};

/// A host that works reports its state in a fraction of a second.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Observer<'a> {
    /// The inventory, with what an adopted cluster has inherited in the place of each default.
    pub cluster: Cow<'a, Cluster>,
    pub fleet: Fleet,
    pub keyring: Keyring,
    pub selection: HostSelection,
    /// True if an etcd that another installer's unit runs is read too.
    reads_unadopted: bool,
    /// The folder for programs on a host that has none in use, unless each such host is to choose its own.
    new_bin_dir: Option<BinDir>,
    pub(super) connections: Connections,
    credentials: Mutex<BTreeMap<HostName, PerTrustDomain<Credentials>>>,
    /// The hosts whose files have been changed since they were read.
    changed: Mutex<BTreeSet<HostName>>,
    /// The hosts that have used up the time that an impatient selection gives each host.
    stragglers: Mutex<BTreeSet<HostName>>,
    /// The last observation, and when it was made.
    last: Mutex<(Observed, Instant)>,
}

impl<'a> Observer<'a> {
    /// Connects to the hosts and makes the first observation.
    pub async fn start(given: &'a Cluster, fleet: Fleet, keyring: Keyring, selection: &HostSelection) -> Result<Self> {
        let first = Observed { record: Record::load(&keyring.folder)?, ..Observed::default() };
        let inheriting = |observed: &Observed| observed.inheriting(given).map_or(Cow::Borrowed(given), Cow::Owned);
        let cluster = inheriting(&first);
        let mut wanted = first_targets(&cluster, first.record.as_ref(), selection);
        let mut observer = Self {
            cluster,
            new_bin_dir: given.bin_dir.clone(),
            reads_unadopted: selection.adoption_token.is_some(),
            fleet,
            keyring,
            selection: selection.clone(),
            connections: Connections::default(),
            credentials: Mutex::default(),
            changed: Mutex::default(),
            stragglers: Mutex::default(),
            last: Mutex::new((first, Instant::now())),
        };
        // An observation may reveal members that neither the inventory nor the state folder knows.
        loop {
            let new = observer.fleet.connect(wanted).await;
            if new.is_empty() {
                return Ok(observer);
            }
            let (mut observed, data_dir) =
                (observer.lock_and_observe(&new).await?, observer.cluster.etcd.data_dir.clone());
            observer.cluster = inheriting(&observed);
            // The hosts were read without knowing of the adoption, or of the data folder that it has found.
            let has_missed_adoption =
                !observer.reads_unadopted && observed.machines().any(|(_, machine)| machine.etcd.adoption.is_some());
            let has_missed_folder = observer.cluster.etcd.data_dir != data_dir && observed.unadopted().next().is_none();
            if has_missed_adoption || has_missed_folder {
                observer.reads_unadopted |= has_missed_adoption;
                observed.hosts.keys().for_each(|host| observer.mark_changed(host));
                observed = observer.observe().await?;
                observer.cluster = inheriting(&observed);
            }
            if observer.follow_bin_dir_in_use() {
                observed = observer.observe().await?;
            }
            wanted = further_targets(given, &observed, selection);
        }
    }

    /// A host serves its requests in order, so the reading need not wait for the answer about the lock. If that answer
    /// is not a plain yes, all that was read is forgotten.
    async fn lock_and_observe(&mut self, new: &[HostName]) -> Result<Observed> {
        let before = locked(&self.last).clone();
        let (lock, observed) = futures::try_join!(self.fleet.lock(new), self.observe().map(Ok))?;
        if lock == Locked::AtOnce {
            return observed;
        }
        (self.last, self.connections) = (Mutex::new(before), Connections::default());
        self.observe().await
    }

    /// Gives new hosts the folder for programs that the cluster has, where the inventory names none. Returns true if a
    /// host has chosen another folder, and must be read again.
    fn follow_bin_dir_in_use(&mut self) -> bool {
        let hosts = &mut locked(&self.last).0.hosts;
        let in_use: BTreeSet<_> =
            hosts.values().flatten().filter_map(|it| it.facts.bin_dir_in_use().cloned()).collect();
        // A host that cannot use the default folder still falls back by itself.
        let shared = in_use.first().filter(|folder| in_use.len() == 1 && !folder.is_default());
        let Some(shared) = shared.filter(|_| self.new_bin_dir.is_none()) else { return false };
        let count = hosts.len();
        hosts.retain(|_, machine| machine.as_ref().map_or(true, |machine| machine.facts.bin_dir == *shared));
        self.new_bin_dir = Some(shared.clone());
        hosts.len() < count
    }

    /// Returns the folder in which the host has, or is to get, its programs.
    pub fn bin_dir(&self, host: &HostName) -> BinDir {
        self.peek(|last| last.bin_dir(host))
    }

    /// Returns a copy of the last observation.
    pub fn last(&self) -> Observed {
        self.peek(Observed::clone)
    }

    /// Reads from the last observation without copying it, which matters for a step that runs on every host at once.
    pub fn peek<T>(&self, read: impl FnOnce(&Observed) -> T) -> T {
        read(&locked(&self.last).0)
    }

    /// Adds to the last observation what is read only on request.
    pub fn amend_last(&self, amend: impl FnOnce(&mut Observed)) {
        amend(&mut locked(&self.last).0);
    }

    /// Notes that a host's files, and with them perhaps its process and certificates, have been changed.
    pub fn mark_changed(&self, host: &HostName) {
        locked(&self.changed).insert(host.clone());
    }

    /// Closes our connection to the etcd on a host, which is about to stop or to show another certificate.
    pub fn disconnect_etcd(&self, host: &HostName) {
        if let Some(url) = locked(&self.last).0.machine(host).and_then(|machine| machine.etcd.peer_url()) {
            self.connections.forget(&url);
        }
    }

    pub fn credentials(&self, host: &HostName) -> Option<PerTrustDomain<Credentials>> {
        locked(&self.credentials).get(host).cloned()
    }

    pub async fn observe(&self) -> Result<Observed> {
        let (last, then) = locked(&self.last).clone();
        let mut observed =
            Observed { record: Record::load(&self.keyring.folder)?, keys: self.keyring.keys()?, ..Observed::default() };
        let since = Duration::from_secs(then.elapsed().as_secs());
        observed.hosts = self.read_hosts(&last, since).await?;
        let is_refusal = |failure: &Failure| !matches!(failure.kind, FailureKind::Connect | FailureKind::Lost);
        let refusing = self.fleet.all().filter(|(_, host)| host.is_err_and(is_refusal));
        observed.refusing = refusing.map(|(name, _)| name.clone()).collect();
        observed.refusing.extend(locked(&self.stragglers).iter().cloned());
        observed.resolve_generation();
        observed.recognise_unadopted(&self.cluster, self.selection.adoption_token.as_ref());
        observed.recognise_data(&self.cluster.name);
        let member_clocks = observed.machines().filter(|(_, m)| !m.etcd.data_dir.is_empty()).map(|(_, m)| m.facts.time);
        observed.now = member_clocks.chain([unix_time()]).min().unwrap_or(0);
        // The hosts' clocks are read once and then advanced by whole seconds, so the fraction is carried over.
        let read_at = if last.hosts.is_empty() { Instant::now() } else { then + since };

        let mut answers = Answers::default();
        observed.resolve_members(&self.cluster, &answers);
        // The members of a moment ago are a better guess at whom to ask than those that the files remember.
        if last.has_quorum() && last.generation == observed.generation {
            observed.members.retain(|member| last.member_at(&member.peer_url).is_some());
        }
        let guessed: BTreeSet<Url> = observed.members.iter().map(|member| member.peer_url.clone()).collect();
        self.probe(&observed, &mut answers).await;
        if observed.correct_peer_urls(&answers) {
            guessed.iter().for_each(|peer_url| self.connections.forget(peer_url));
            answers = Answers::default();
            observed.resolve_members(&self.cluster, &answers);
            self.probe(&observed, &mut answers).await;
        }
        observed.resolve_members(&self.cluster, &answers);
        if observed.members.iter().any(|member| !member.is_down() && !guessed.contains(&member.peer_url)) {
            self.probe(&observed, &mut answers).await;
            observed.resolve_members(&self.cluster, &answers);
        }
        // Metrics are read at the same time as the linearizable read, so they can be from just before the member caught
        // up.
        if observed.members.iter().any(|member| observed.auth_revision_lag(member) > 0) {
            answers.live.retain(|_, live| live.is_err());
            self.probe(&observed, &mut answers).await;
            observed.resolve_members(&self.cluster, &answers);
        }
        observed.complete_adopted(&self.cluster);
        let is_from_voter = |(url, _): &(Url, _)| observed.member_at(url).is_some_and(Member::serves);
        observed.auth = answers.auth.filter(is_from_voter).map(|(_, auth)| auth);
        if observed.auth.is_none() {
            observed.auth = self.read_auth_again(&observed).await;
        }
        *locked(&self.last) = (observed.clone(), read_at);
        Ok(observed)
    }

    /// Adds to the last observation what `gather_evidence` finds, so that a plan can rest on it.
    pub async fn add_evidence_to_last(&self) {
        let mut observed = self.last();
        self.gather_evidence(&mut observed).await;
        locked(&self.last).0 = observed;
    }

    /// Waits for `read`, but under an impatient selection not for long, and never twice for the same slow host.
    pub async fn in_time<T>(&self, host: &HostName, read: impl Future<Output = Result<T>>) -> Result<T> {
        if !self.selection.impatient {
            return read.await;
        }
        if !locked(&self.stragglers).contains(host)
            && let Ok(result) = tokio::time::timeout(PATIENCE, read).await
        {
            return result;
        }
        locked(&self.stragglers).insert(host.clone());
        let message = format!(
            "{} accepted the login, but did not report its state in {}",
            self.fleet.host(host)?.session.address(),
            duration(PATIENCE)
        );
        Err(Error::failed(ErrorId::Ssh, message)
            .on(host)
            .help("check the network to that host, and look there for a disk or a systemd that hangs"))
    }

    async fn read_hosts(&self, last: &Observed, since: Duration) -> Result<BTreeMap<HostName, Result<Machine, Error>>> {
        let changed = std::mem::take(&mut *locked(&self.changed));
        let hints: BTreeSet<Address> =
            self.cluster.hosts_with(Role::Etcd).filter_map(|host| self.likely_address(&host.name)).collect();
        let reads = self.fleet.all().map(async |(name, host)| {
            let read = async {
                match (host, last.hosts.get(name)) {
                    (Err(failure), _) => Err(host::unreachable(name, failure)),
                    (Ok(host), Some(Ok(known))) => {
                        self.read_again(host, known.clone(), changed.contains(name), last, since).await
                    }
                    (Ok(host), _) => self.read_first(host, &hints, last).await,
                }
            };
            (name.clone(), self.in_time(name, read).await)
        });
        let mut hosts: BTreeMap<_, _> = join_all(reads).await.into_iter().collect();
        if let Some(refusal) = hosts.values().filter_map(|host| host.as_ref().err()).find(|e| e.exit == Exit::Refused) {
            return Err(refusal.clone());
        }
        if hosts.len() > last.hosts.len() {
            self.complete_routes(&mut hosts, &hints).await;
        }
        Ok(hosts)
    }

    /// Returns false for a host such as a worker, whose etcd, if it has one, is not our business.
    fn may_hold_etcd(&self, name: &HostName, last: &Observed) -> bool {
        self.cluster.host(name).is_none_or(|host| host.has(Role::Etcd))
            || self.selection.seeks_leftovers_on(name)
            || last.is_recorded_as_lost(name)
            || last.member_on(name).is_some()
            || last.removed().iter().any(|gone| gone.host == *name)
            || last.record.iter().flat_map(|record| &record.members).any(|known| known.host == *name)
    }

    async fn read_first(&self, host: &Host, hints: &BTreeSet<Address>, last: &Observed) -> Result<Machine> {
        let facts = host.facts(hints, self.new_bin_dir.as_ref()).shared();
        let etcd = async {
            if self.may_hold_etcd(&host.name, last) {
                self.read_etcd(host, facts.clone(), &Installation::default()).await
            } else {
                Ok(Installation::default())
            }
        };
        let wanted = self.cluster.host(&host.name);
        let dialled = async {
            if wanted.is_some_and(|w| w.ip.is_none()) { resolve(host.session.address()).await } else { vec![] }
        };
        let (facts, etcd, dialled) = futures::join!(facts.clone(), etcd, dialled);
        let (facts, etcd) = (facts?, etcd?);
        let arrival = Arrival { dialled, server_address: host.session.server_address() };
        let in_use = etcd.config.as_ref().filter(|_| etcd.generation().is_some()).map(|config| &config.settings);
        let addressing = wanted.and_then(|wanted| Addressing::choose(wanted, &facts, &arrival, in_use));
        Ok(Machine { facts, addressing, etcd })
    }

    async fn read_again(
        &self,
        host: &Host,
        mut machine: Machine,
        changed: bool,
        last: &Observed,
        since: Duration,
    ) -> Result<Machine> {
        machine.facts.time = machine.facts.time.saturating_add_unsigned(since.as_secs());
        let unread = machine.etcd.data_dir.is_empty();
        let needs_reading = (changed || unread) && self.may_hold_etcd(&host.name, last);
        if !needs_reading && !unread {
            machine.etcd.refresh(host).await?;
        }
        if needs_reading || machine.etcd.has_outdated_process() {
            machine.etcd = self.read_etcd(host, std::future::ready(Ok(machine.facts.clone())), &machine.etcd).await?;
        }
        Ok(machine)
    }

    async fn read_etcd(
        &self,
        host: &Host,
        facts: impl Future<Output = Result<Facts>> + Clone,
        earlier: &Installation,
    ) -> Result<Installation> {
        let etcd = &self.cluster.etcd;
        let mut read =
            Installation::read(host, facts.clone(), &etcd.data_dir, self.new_bin_dir.as_ref(), earlier).await?;
        if self.reads_unadopted && read.0.awaits_conversion() {
            let own_ca = self.keyring.own_ca.as_ref().and_then(|own| own.load(unix_time()).ok());
            read = unadopted::read(host, &read.0, &facts.await?.bin_dir, etcd.client_port, own_ca.as_ref())
                .await?
                .unwrap_or(read);
        }
        let (etcd, credentials) = read;
        locked(&self.credentials).insert(host.name.clone(), credentials);
        Ok(etcd)
    }

    /// Guesses the address that a host will advertise, so that the routes to it can be read in the first round trip.
    fn likely_address(&self, name: &HostName) -> Option<Address> {
        let (wanted, session) = (self.cluster.host(name)?, self.fleet.host(name).ok().map(|host| &host.session));
        let dialled =
            session.map_or(wanted.target().address, |session| session.address().into()).parse::<IpAddr>().ok();
        let guesses =
            [wanted.ip, dialled.filter(|ip| !ip.is_loopback()), session.and_then(|session| session.server_address())];
        wanted.advertise.clone().or(guesses.into_iter().flatten().next().map(Address::from))
    }

    /// Reads the routes to those peers that the hints missed.
    async fn complete_routes(&self, hosts: &mut BTreeMap<HostName, Result<Machine, Error>>, hints: &BTreeSet<Address>) {
        let mut peers = BTreeSet::new();
        // A reset reads etcd's files on the workers too, but a worker is nobody's peer.
        let members = hosts.iter().filter_map(|(name, machine)| {
            machine.as_ref().ok().filter(|it| self.cluster.etcd_host(name).is_some() || it.etcd.config.is_some())
        });
        for machine in members {
            peers.extend(machine.addressing.as_ref().map(|own| own.advertise.clone()));
            peers.extend(machine.etcd.config.iter().flat_map(|c| c.bootstrap.peers.keys()).filter_map(Url::address));
        }
        if peers.is_subset(hints) {
            return;
        }
        let reads = hosts.iter_mut().filter_map(|(name, machine)| {
            let (host, facts, peers) = (self.fleet.host(name).ok()?, &mut machine.as_mut().ok()?.facts, &peers);
            Some(async move {
                facts.sources.extend(host.facts(peers, None).await.map(|read| read.sources).unwrap_or_default())
            })
        });
        join_all(reads).await;
    }
}

async fn resolve(address: &str) -> Vec<IpAddr> {
    let found = tokio::time::timeout(Duration::from_secs(2), tokio::net::lookup_host((address, 0))).await;
    found.into_iter().flatten().flatten().map(|socket| socket.ip()).collect()
}

fn unix_time() -> i64 {
    let since = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH);
    since.map_or(0, |since| since.as_secs().try_into().unwrap_or(i64::MAX))
}
