//! Gathers what explains a problem, and costs too much to read in every observation.

use std::{
    io::{BufReader, Read},
    net::IpAddr,
    time::Duration,
};

use flate2::read::GzDecoder;
use futures::{FutureExt, future::join_all};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::timeout,
};

use super::{LinkFault, Member, MemberState, Observed, Observer};
use crate::{
    etcd::{layout, wal},
    host::{Address, Host},
    ssh::Script,
};

/// This many lines reach past a Go stack trace, and past a flood of rejected connections.
const JOURNAL_LINES: usize = 400;
const PROBE_TIME: Duration = Duration::from_millis(1500);
/// A TLS record of this size fills several packets on any network, also with jumbo frames.
const LARGE_RECORD: u16 = 16_000;
const SMALL_RECORD: u16 = 16;
/// A segment of the log grows past 64 MB by one batch of writes at most.
const SEGMENT_SIZE_LIMIT: u64 = 256 << 20;

impl Observer<'_> {
    /// Adds to `observed` the journals, the causes of faulty links and, without a quorum, where each raft log ends.
    pub async fn gather_evidence(&self, observed: &mut Observed) {
        let needs_positions = !observed.has_quorum() && observed.is_bootstrapped();
        self.gather(observed, needs_positions).await;
    }

    /// Works like `gather_evidence` but spares the raft logs, which are too large to read again and again in a wait.
    pub async fn gather_evidence_while_waiting(&self, observed: &mut Observed) {
        self.gather(observed, false).await;
    }

    async fn gather(&self, observed: &mut Observed, needs_positions: bool) {
        let snapshot = observed.clone();
        let hosts = observed.hosts.iter_mut().filter_map(|(name, machine)| {
            let etcd = &mut machine.as_mut().ok().filter(|machine| machine.etcd.marker.is_some())?.etcd;
            let host = self.fleet.host(name).ok()?;
            Some(async move {
                let position = async { log_position(host, needs_positions.then_some(&etcd.data_dir)?).await };
                let (journal, position) = futures::join!(
                    self.in_time(name, host.journal(etcd.unit_name(), JOURNAL_LINES)),
                    self.in_time(name, position.map(Ok))
                );
                (etcd.journal, etcd.log_position) = (journal.unwrap_or_default(), position.unwrap_or_default());
            })
        });
        let links = observed.members.iter_mut().map(async |from| {
            let peers = snapshot.members.iter().filter(|to| to.peer_url != from.peer_url);
            let faults =
                peers.map(async |to| Some((to.peer_url.clone(), self.examine_link(&snapshot, from, to).await?)));
            let faults = join_all(faults).await;
            from.link_faults.extend(faults.into_iter().flatten());
        });
        futures::join!(join_all(hosts), join_all(links));
    }

    /// Looks for the two faults that a plain connection does not show: a wrong name, and a wrong MTU.
    async fn examine_link(&self, observed: &Observed, from: &Member, to: &Member) -> Option<LinkFault> {
        let is_faulty = from.link_faults.contains_key(&to.peer_url);
        if !is_faulty && from.is_up() && to.is_up() {
            return None;
        }
        let host = self.fleet.host(&from.host).ok().filter(|_| from.host_reachable)?;
        let (peer, (address, port)) = (observed.machine_of(to)?, to.peer_url.address_and_port()?);
        if address.ip().is_none() {
            let found = resolve(host, &address).await?;
            // With address translation a name rightly leads elsewhere, so only a link that fails is blamed on it.
            if (is_faulty || found.is_empty()) && !found.iter().any(|ip| !ip.is_loopback() && peer.facts.has(*ip)) {
                return Some(LinkFault::WrongAddress(found));
            }
        }
        if !matches!(to.state, MemberState::Responding(_) | MemberState::Starting) {
            return None;
        }
        let (small, large) = futures::join!(
            answers_record(host, &address, port, SMALL_RECORD),
            answers_record(host, &address, port, LARGE_RECORD)
        );
        // The large record is sent again, because one late answer may only mean that a host is busy.
        (small? && !large? && !answers_record(host, &address, port, LARGE_RECORD).await?)
            .then_some(LinkFault::LargePacketsLost)
    }
}

/// Returns the addresses that a host finds for a name, or `None` if the host could not be asked.
async fn resolve(host: &Host, name: &Address) -> Option<Vec<IpAddr>> {
    // getent exits with 2 if the name is unknown.
    const RESOLVE: &str = r#"timeout 2 getent ahosts "$1" || [ $? = 2 ]"#;
    let output = host.run(Script::new("resolve a peer's name", RESOLVE).arg(name)).await.ok()?;
    let mut found: Vec<IpAddr> = output.lines().filter_map(|line| line.split(' ').next()?.parse().ok()).collect();
    found.dedup();
    Some(found)
}

/// Sends a meaningless TLS record from `host`, and says whether the other side reacts in time. A TLS server rejects a
/// record only once all of it has arrived. Returns `None` if there is no connection to try.
async fn answers_record(host: &Host, address: &Address, port: u16, size: u16) -> Option<bool> {
    const HANDSHAKE_RECORD: [u8; 3] = [0x16, 0x03, 0x01];
    let mut stream = timeout(PROBE_TIME, host.session.forward(&address.to_string(), port)).await.ok()?.ok()?;
    let record = [&HANDSHAKE_RECORD[..], &size.to_be_bytes(), &vec![0; size.into()]].concat();
    stream.write_all(&record).await.ok()?;
    stream.flush().await.ok()?;
    Some(timeout(PROBE_TIME, stream.read_u8()).await.is_ok())
}

async fn log_position(host: &Host, data_dir: &str) -> Option<wal::LogPosition> {
    let script = Script::new("read the raft log", include_str!("last_segment.sh")).arg(layout::data(data_dir));
    let output = host.session.run(script).await.ok()?;
    let segment = BufReader::new(GzDecoder::new(output.stdout.as_slice()).take(SEGMENT_SIZE_LIMIT));
    // A copy that was cut short would make the member look staler than it is.
    (output.status == 0).then(|| wal::last_position(segment))?
}
