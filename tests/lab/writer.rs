//! A client that keeps writing while a test changes the cluster, and the proof that no write was lost.
//!
//! It shares no code with the product. etcdctl would cost a process for each write, and etcd's JSON gateway refuses
//! certificates with a name once auth is on.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use etcd_client::{Certificate, Client, ConnectOptions, Identity, TlsOptions};
use tokio::time::{MissedTickBehavior, interval, timeout};

use super::etcd::PKI;
use super::{Lab, eventually};

/// Each writer has a prefix of its own below this one.
const PREFIX: &str = "/writer/";
/// Tests share a few cores, and a faster writer would take those from the hosts. A benchmark needs the finer measure.
const PERIOD: Duration = Duration::from_millis(if cfg!(debug_assertions) { 40 } else { 10 });
/// A write that a dying leader swallows must not look like a pause of the whole cluster.
const REQUEST_TIMEOUT: Duration = Duration::from_millis(250);
/// A pause this long means that the quorum was lost. Two shorter pauses are normal. An election takes one to two
/// seconds. When a leader removes a member whose host is off, etcd can stall for up to ten seconds, until its writes to
/// that host time out. The rest is room for a machine that runs several tests on each core.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(20);

/// Writes a new key in every period through whichever of its hosts answers.
pub struct Writer {
    progress: Arc<Progress>,
    thread: Option<JoinHandle<Written>>,
}

#[derive(Default)]
struct Progress {
    acknowledged: AtomicUsize,
    stop: AtomicBool,
}

#[derive(Default)]
pub struct Written {
    /// The keys that etcd acknowledged.
    pub keys: Vec<String>,
    /// The longest time without an acknowledgement, from the first one until the writer stopped.
    pub longest_gap: Duration,
    prefix: String,
}

impl Writer {
    /// Returns once a write has succeeded. `hosts` may name hosts that are not members yet, or not for long.
    #[track_caller]
    pub fn start(lab: &Lab, hosts: &[&str]) -> Self {
        Self::start_as(lab, hosts.iter().map(|host| lab.endpoint(host)).collect(), PKI)
    }

    /// Works like `start`, with the files `ca.crt`, `admin.crt` and `admin.key` of the folder `pki`. A plain URL needs none.
    #[track_caller]
    pub fn start_as(lab: &Lab, urls: Vec<String>, pki: &str) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let prefix = format!("{PREFIX}{}/", COUNT.fetch_add(1, Ordering::Relaxed));
        let endpoints = urls.into_iter().map(|url| Endpoint { url, client: None }).collect();
        let progress = Arc::new(Progress::default());
        let work = keep_writing(endpoints, lab.path(pki), prefix, progress.clone());
        let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let writer = Self { progress, thread: Some(lab.on_controller(move || runtime().block_on(work))) };
        writer.wait_for_a_write();
        writer
    }

    /// Waits until one more write is acknowledged.
    #[track_caller]
    pub fn wait_for_a_write(&self) {
        let count = || self.progress.acknowledged.load(Ordering::Relaxed);
        let before = count();
        eventually("etcd acknowledges a write", || count() > before);
    }

    pub fn stop(mut self) -> Written {
        let thread = self.thread.take().unwrap();
        drop(self);
        thread.join().unwrap()
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.progress.stop.store(true, Ordering::Relaxed);
    }
}

impl Written {
    /// Adds the keys of another writer, so that one assertion covers them all.
    pub fn absorb(&mut self, other: Self) {
        self.keys.extend(other.keys);
        self.longest_gap = self.longest_gap.max(other.longest_gap);
        PREFIX.clone_into(&mut self.prefix);
    }

    /// Asserts that the cluster never stopped taking writes, and that none of these members has lost one.
    #[track_caller]
    pub fn assert_kept(&self, lab: &Lab, members: &[&str]) {
        eprintln!("{} writes, with a longest pause of {:.2?}", self.keys.len(), self.longest_gap);
        self.assert_kept_despite_outage(lab, members);
        self.assert_never_paused();
    }

    /// Asserts that the cluster never stopped taking writes.
    #[track_caller]
    pub fn assert_never_paused(&self) {
        assert!(self.longest_gap < LONGEST_PAUSE, "the quorum was lost: no write for {:.1?}", self.longest_gap);
    }

    /// For a test that causes or accepts an outage on purpose. Asserts, with etcdctl, that each of these members has
    /// every acknowledged key, and that their hashes agree.
    #[track_caller]
    pub fn assert_kept_despite_outage(&self, lab: &Lab, members: &[&str]) {
        for member in members {
            let listed = lab.etcdctl(&[member], &["get", "--prefix", "--keys-only", &self.prefix]).success();
            let present: HashSet<_> = listed.stdout.lines().collect();
            let lost: Vec<_> = self.keys.iter().filter(|key| !present.contains(key.as_str())).collect();
            assert!(lost.is_empty(), "{member} lost {} of {} writes, first {}", lost.len(), self.keys.len(), lost[0]);
        }
        // A member's hash differs for a moment while it lags or compacts.
        eventually("the members' hashes agree at one revision", || {
            let read = lab.etcdctl(&members[..1], &["get", &self.prefix, "-w", "json"]).success().json();
            let revision = format!("--rev={}", read["header"]["revision"]);
            let run = lab.etcdctl(members, &["endpoint", "hashkv", &revision, "-w", "json"]);
            eprintln!("{run}");
            run.ok() && {
                let answers = run.json();
                let hash = |index: usize| answers[index]["HashKV"]["hash"].as_u64().unwrap();
                (0..members.len()).all(|index| hash(index) == hash(0))
            }
        });
    }
}

struct Endpoint {
    url: String,
    client: Option<Client>,
}

impl Endpoint {
    /// A client is kept only while it succeeds. A new one reads the certificates again, as they may have been renewed.
    async fn put(&mut self, pki: &Path, key: &str) -> Option<()> {
        let mut client = match self.client.take() {
            Some(client) => client,
            None if self.url.starts_with("http://") => Client::connect([&self.url], None).await.ok()?,
            None => {
                let read = |name| fs::read(pki.join(name)).ok();
                let tls = TlsOptions::new()
                    .ca_certificate(Certificate::from_pem(read("ca.crt")?))
                    .identity(Identity::from_pem(read("admin.crt")?, read("admin.key")?));
                Client::connect([&self.url], Some(ConnectOptions::new().with_tls(tls))).await.ok()?
            }
        };
        client.put(key, "written", None).await.ok()?;
        self.client = Some(client);
        Some(())
    }
}

async fn keep_writing(mut endpoints: Vec<Endpoint>, pki: PathBuf, prefix: String, progress: Arc<Progress>) -> Written {
    let mut written = Written { keys: Vec::new(), longest_gap: Duration::ZERO, prefix };
    let mut ticks = interval(PERIOD);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut current, mut attempt, mut last_acknowledged) = (0, 0, None::<Instant>);
    while !progress.stop.load(Ordering::Relaxed) {
        ticks.tick().await;
        attempt += 1;
        let key = format!("{}{attempt:08}", written.prefix);
        let outcome = timeout(REQUEST_TIMEOUT, endpoints[current].put(&pki, &key)).await;
        written.longest_gap = written.longest_gap.max(last_acknowledged.map_or(Duration::ZERO, |at| at.elapsed()));
        if outcome == Ok(Some(())) {
            last_acknowledged = Some(Instant::now());
            written.keys.push(key);
            progress.acknowledged.fetch_add(1, Ordering::Relaxed);
        } else {
            current = (current + 1) % endpoints.len();
        }
    }
    written
}
