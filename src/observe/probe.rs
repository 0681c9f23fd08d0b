//! Asks the members how they are, and tries the links between them.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::future::{OptionFuture, join_all};
use rustls::CertificateError;
use tokio::sync::OnceCell;

use super::{Addressing, Answers, LinkFault, Live, Machine, Member, Observed, Observer};
use crate::{
    error::{Error, ErrorId, Result},
    etcd::{Api, ApiError, ApiResult, Auth, Dial, Listed, Metrics, Transport, Url, within},
    host::{Activity, Address, Host, HostName},
    mutex::locked,
    pki::{self, Certificate, Identity, Leaf, TrustDomain, Usage},
    secret::Secret,
    state::Keyring,
};

/// A healthy member answers in milliseconds. Together with SSH's own limit, this keeps an observation of near hosts
/// under ten seconds.
const ANSWER_TIME: Duration = Duration::from_secs(3);
const LIST_TIME: Duration = Duration::from_secs(1);
const CONNECT_TIME: Duration = Duration::from_secs(2);

/// This variable holds the password of etcd's user root, which a member with auth on and without TLS asks for.
pub const PASSWORD_VARIABLE: &str = "QUORATE_ETCD_PASSWORD";

/// What is kept from one observation to the next.
#[derive(Default)]
pub struct Connections {
    /// A cell is empty while its connection is being made.
    apis: Mutex<BTreeMap<Url, Arc<OnceCell<Api>>>>,
    /// The members that answer neither over SSH nor through their peers, each with the error. Waiting for them in every observation would
    /// only slow down a repair.
    given_up: Mutex<BTreeMap<Url, String>>,
}

impl Connections {
    /// Returns the connection that exists or is being made, or else makes one.
    async fn get_or_connect(&self, peer_url: &Url, dial: Dial) -> ApiResult<Api> {
        let cell = locked(&self.apis).entry(peer_url.clone()).or_default().clone();
        cell.get_or_try_init(|| Api::connect(dial)).await.cloned()
    }

    pub fn forget(&self, peer_url: &Url) {
        locked(&self.apis).remove(peer_url);
    }
}

impl Observer<'_> {
    /// Returns the open connection to a member's API. A member that did not answer in the last observation has none.
    pub fn api(&self, member: &Member) -> Result<Api> {
        let api = locked(&self.connections.apis).get(&member.peer_url).and_then(|cell| cell.get().cloned());
        api.ok_or_else(|| Error::failed(ErrorId::Etcd, format!("{} no longer answers", member.host)))
    }

    /// Connects to the API of a member among `peers` that has just been installed, for the next observation to use. The
    /// handshake ends only when that member serves.
    pub async fn connect_to_new_member(&self, host: &Host, peers: &[Url]) -> Option<()> {
        let machine = self.peek(|last| last.machine(&host.name).cloned()).filter(|it| it.etcd.config.is_none())?;
        let (Addressing { ip, advertise, .. }, etcd) = (machine.addressing?, &self.cluster.etcd);
        let tls = pki::client_config(&self.keyring.admin().ok()??, &self.keyring.trusted(TrustDomain::Client).ok()?);
        let peer_url = Some(Url::https(&advertise, etcd.peer_port)).filter(|url| peers.contains(url))?;
        let transport = Transport::Tls(Arc::new(tls.ok()?));
        let dial =
            Dial { from: host.session.clone(), to: ip.into(), port: etcd.client_port, name: advertise, transport };
        self.connections.get_or_connect(&peer_url, dial).await.ok().map(drop)
    }

    /// Returns the whole metrics page of a member whose host answers.
    pub async fn metrics_page(&self, observed: &Observed, member: &Member) -> ApiResult<String> {
        let settings = observed.machine_of(member).and_then(|machine| machine.etcd.settings());
        let dial = settings.and_then(|it| {
            self.client_dial(observed, &member.host, (it.ip.into(), it.client_port), it.advertise.clone())
        });
        let dial = dial.ok_or_else(|| ApiError::other("there is no way to ask it"))?;
        within(dial.from.allowing(ANSWER_TIME, 3), async { dial.get("/metrics").await.map_err(ApiError::other) }).await
    }

    /// Reads auth from a voter that serves, with more patience than `probe` has.
    pub(super) async fn read_auth_again(&self, observed: &Observed) -> Option<Auth> {
        let member = observed.data_source()?;
        let session = self.fleet.host(&member.host).map(|host| &host.session);
        let limit = session.map_or(ANSWER_TIME, |session| session.allowing(ANSWER_TIME, 2));
        within(limit, self.api(member).ok()?.auth()).await.ok()
    }

    /// Asks every running etcd of this cluster, whether or not `observed` lists it as a member.
    pub(super) async fn probe(&self, observed: &Observed, answers: &mut Answers) {
        let mut asks: BTreeMap<Url, Option<Dial>> = BTreeMap::new();
        for (host, machine) in
            observed.our_machines().filter(|(_, machine)| machine.etcd.unit.activity == Activity::Ready)
        {
            let Some(settings) = machine.etcd.config.as_ref().map(|config| &config.settings) else { continue };
            let to = (settings.ip.into(), settings.client_port);
            let dial = match machine.etcd.unadopted {
                Some(_) => self.dial_unadopted(observed, host, machine),
                None => self.client_dial(observed, host, to, settings.advertise.clone()),
            };
            asks.insert(settings.peer_url(), dial);
        }
        // A member whose host does not answer may still be well, so it is asked from a peer's host. A member whose
        // config cannot be read is asked at its listed URL.
        let relay = observed.our_machines().max_by_key(|(_, machine)| machine.etcd.unit.is_running());
        for member in &observed.members {
            let from = match observed.machine_of(member) {
                Some(machine) if observed.is_ours(machine) && machine.etcd.unit.activity == Activity::Ready => {
                    Some(&member.host)
                }
                Some(_) => None,
                None => relay.map(|(host, _)| host),
            };
            let given_up = locked(&self.connections.given_up).get(&member.peer_url).cloned();
            if let Some(why) = given_up.filter(|_| !member.host_reachable && !asks.contains_key(&member.peer_url)) {
                answers.live.insert(member.peer_url.clone(), Err(why));
            } else if let Some((from, to)) = from.zip(member.client_url.as_ref().and_then(Url::address_and_port)) {
                let dial = || self.client_dial(observed, from, to.clone(), to.0.clone());
                asks.entry(member.peer_url.clone()).or_insert_with(dial);
            }
        }
        let (asked, tried) = (&answers.live, &answers.dials);
        let auth = OnceCell::new();
        let asks = asks.into_iter().filter(|(url, _)| !asked.contains_key(url)).map(|(url, dial)| async {
            let answer = self.ask(&url, dial, &auth).await;
            (url, answer)
        });
        let runs = |member: &&Member| {
            observed
                .machine_of(member)
                .is_some_and(|machine| observed.is_ours(machine) && machine.etcd.unit.is_running())
        };
        let running: Vec<&Member> = observed.members.iter().filter(runs).collect();
        let pairs = running.iter().flat_map(|from| running.iter().map(move |to| (*from, *to)));
        let pairs = pairs.map(|(from, to)| (from, (from.peer_url.clone(), to.peer_url.clone())));
        let dials = pairs.filter(|(_, pair)| pair.0 != pair.1 && !tried.contains_key(pair)).map(|(from, pair)| async {
            let fault = self.try_link(from, &pair.1).await?;
            Some((pair, fault))
        });
        let (replies, dials) = futures::join!(join_all(asks), join_all(dials));
        answers.auth = auth.into_inner().flatten().or(answers.auth.take());
        answers.dials.extend(dials.into_iter().flatten());
        for (url, reply) in replies {
            if let Err(error) = &reply {
                self.connections.forget(&url);
                if observed.member_at(&url).is_some_and(|member| !member.host_reachable) {
                    locked(&self.connections.given_up).insert(url.clone(), error.message.clone());
                }
            }
            let live = reply.map_err(|error| error.message).map(|(live, list)| {
                answers.lists.extend(list.map(|list| (url.clone(), list)));
                live
            });
            answers.live.insert(url, live);
        }
    }

    /// The first member that proves a quorum is also asked for its `auth`.
    async fn ask(
        &self,
        peer_url: &Url,
        dial: Option<Dial>,
        auth: &OnceCell<Option<(Url, Auth)>>,
    ) -> ApiResult<(Live, Option<Vec<Listed>>)> {
        let dial = dial.ok_or_else(|| ApiError::other("there is no valid certificate to ask it with"))?;
        let (answer_time, list_time) = (dial.from.allowing(ANSWER_TIME, 4), dial.from.allowing(LIST_TIME, 2));
        let deadline = tokio::time::Instant::now() + answer_time;
        let state = async {
            let (api, status) = within(answer_time, async {
                let api = self.connections.get_or_connect(peer_url, dial.clone()).await?;
                Ok((api.clone(), api.status().await?))
            })
            .await?;
            let read = match (status.learner, status.leader) {
                (true, _) => Err("it is a learner".into()),
                (_, None) => Err("it has no leader".into()),
                _ => match tokio::time::timeout_at(deadline, api.linearizable_read()).await {
                    Ok(read) => read.map_err(|error| error.message),
                    Err(_) => Err("a linearizable read got no answer".into()),
                },
            };
            let list = (!status.learner).then(|| within(list_time, api.members()));
            let read_auth = async || Some((peer_url.clone(), within(list_time, api.auth()).await.ok()?));
            let auth = read.is_ok().then(|| auth.get_or_init(read_auth));
            let list = futures::join!(OptionFuture::from(list), OptionFuture::from(auth)).0.and_then(Result::ok);
            // A read proves a quorum, but only the list that follows it says who that quorum is.
            let read = read.and_then(|()| list.as_ref().map(drop).ok_or("it did not list the members".into()));
            Ok((status, read, list))
        };
        let ((status, read, list), metrics) = futures::try_join!(state, within(answer_time, Metrics::read(&dial)))?;
        Ok((Live { status, read, metrics }, list))
    }

    /// Dials a peer just as `from` does, from its host and with its certificate. This is needed because etcd's own
    /// gauge can stay up after a link has failed, and gives no cause. `None` does not prove health, because the host
    /// may forbid forwarding.
    async fn try_link(&self, from: &Member, to: &Url) -> Option<LinkFault> {
        let (address, port) = to.address_and_port()?;
        let session = self.fleet.host(&from.host).ok()?.session.clone();
        let own = self.credentials(&from.host)?.peer;
        let transport = match to.is_plain() {
            true => Transport::Plain { root_password: None },
            false => Transport::Tls(Arc::new(pki::client_config(&own.identity?, &own.trusted).ok()?)),
        };
        let connect_time = session.allowing(CONNECT_TIME, 2);
        let stream = match tokio::time::timeout(connect_time, session.forward(&address.to_string(), port)).await {
            Ok(Ok(stream)) => stream,
            Err(_) => return Some(LinkFault::Dropped),
            Ok(Err(error)) => {
                return match error.kind() {
                    io::ErrorKind::ConnectionRefused => Some(LinkFault::Refused),
                    io::ErrorKind::HostUnreachable | io::ErrorKind::NetworkUnreachable => Some(LinkFault::NoRoute),
                    _ => None,
                };
            }
        };
        let dial = Dial { from: session, to: address.clone(), port, name: address, transport };
        // A member that is still loading its data accepts connections and leaves them waiting.
        let error = tokio::time::timeout(connect_time, dial.check_responds(stream)).await.ok()?.err()?;
        // The controller's clock judged the validity period here, and that clock does not matter between members.
        (!is_outside_validity_period(&error)).then(|| match error.kind() {
            io::ErrorKind::InvalidData => LinkFault::Tls(error.to_string()),
            _ => LinkFault::Tls("it hangs up after the handshake".into()),
        })
    }

    /// Prepares a connection from `host` with the admin certificate, or with the host's own if it would refuse the
    /// admin's.
    fn client_dial(
        &self,
        observed: &Observed,
        host: &HostName,
        (to, port): (Address, u16),
        name: Address,
    ) -> Option<Dial> {
        let own = self.credentials(host)?.client;
        let machine = observed.machine(host)?;
        // A process whose CA file is gone still trusts what it read at its start.
        let on_host = Some(&machine.etcd.trusted.client).filter(|cas| !cas.is_empty());
        let cas = on_host.unwrap_or(&observed.keys.trusted.client);
        let works = |leaf: &Leaf| leaf.flaw(Usage::Client, cas, machine.facts.time).is_none();
        let etcdctl = own.etcdctl.filter(|_| machine.etcd.etcdctl_leaf.as_ref().is_some_and(works));
        let admin = observed.keys.admin.as_ref().filter(|leaf| works(leaf)).and_then(|_| self.keyring.admin().ok()?);
        let identity = admin.or(etcdctl).or(own.identity).or_else(|| self.provisional_admin(observed))?;
        let mut trusted: Vec<Certificate> = own.trusted;
        trusted.extend(self.keyring.trusted(TrustDomain::Client).unwrap_or_default());
        let tls = Arc::new(pki::client_config(&identity, &trusted).ok()?);
        Some(Dial { from: self.fleet.host(host).ok()?.session.clone(), to, port, name, transport: Transport::Tls(tls) })
    }

    /// Prepares a connection to a member that is not adopted yet, which serves only where and as its old settings say.
    fn dial_unadopted(&self, observed: &Observed, host: &HostName, machine: &Machine) -> Option<Dial> {
        let urls = machine.etcd.settings()?.urls();
        let url = urls.listen_client.iter().filter(|url| url.address().is_some()).min_by_key(|url| url.is_plain())?;
        let (address, port) = url.address_and_port()?;
        let to = if address.is_unspecified() { machine.etcd.settings()?.ip.into() } else { address };
        if url.is_plain() {
            let transport = Transport::Plain { root_password: std::env::var(PASSWORD_VARIABLE).ok().map(Secret::new) };
            return Some(Dial {
                from: self.fleet.host(host).ok()?.session.clone(),
                name: to.clone(),
                to,
                port,
                transport,
            });
        }
        let sans = &machine.etcd.leaves.client.as_ref()?.sans;
        let name =
            sans.iter().find(|name| name.ip().is_some()).cloned().or(urls.advertise_client.first()?.address())?;
        self.client_dial(observed, host, (to, port), name)
    }

    /// Issues an admin certificate that is never stored, so that a cluster can be looked into before it is adopted.
    fn provisional_admin(&self, observed: &Observed) -> Option<Identity> {
        observed.unadopted().next()?;
        let own = self.keyring.own_ca.as_ref().and_then(|own| own.load(observed.now).ok());
        let signer =
            own.or_else(|| observed.unadopted().find_map(|(host, _)| self.credentials(host)?.client.signer))?;
        signer.issue(&Keyring::admin_request(), None, observed.now).ok()
    }
}

fn is_outside_validity_period(error: &io::Error) -> bool {
    matches!(
        error.get_ref().and_then(|inner| inner.downcast_ref()),
        Some(rustls::Error::InvalidCertificate(
            CertificateError::ExpiredContext { .. } | CertificateError::NotValidYetContext { .. }
        ))
    )
}
