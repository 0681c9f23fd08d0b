//! A client on a node that keeps writing through the Kubernetes API, by the way that the node's kubelet takes.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use ureq::Agent;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

use super::{Lab, eventually};

const URL: &str = "https://127.0.0.1:7445/api/v1/namespaces/default/configmaps";
const PERIOD: Duration = Duration::from_millis(200);
const REQUEST_TIMEOUT: Duration = Duration::from_millis(1500);
/// An API server takes longer than this to restart, so such a pause means that the node had no other. The rest is room
/// for a busy machine: docs/performance.md has the real pauses.
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

/// Creates a new ConfigMap five times a second.
pub struct ApiWriter {
    progress: Arc<Progress>,
    thread: Option<JoinHandle<ApiWrites>>,
}

#[derive(Default)]
struct Progress {
    acknowledged: AtomicUsize,
    stop: AtomicBool,
}

#[derive(Default)]
pub struct ApiWrites {
    pub names: Vec<String>,
    /// The longest time without an acknowledgement, from the first one until the writer stopped.
    pub longest_gap: Duration,
}

impl ApiWriter {
    /// Returns once a write has succeeded. The writer is the user of the controller's `admin.conf`.
    #[track_caller]
    pub fn start(lab: &Lab, host: &str) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let prefix = format!("writer{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let (agent, progress) = (agent(&lab.read("admin.conf")), Arc::new(Progress::default()));
        let shared = progress.clone();
        let thread = lab.on_host(host, move || keep_writing(&agent, &prefix, &shared));
        eventually("the API acknowledges a write", || progress.acknowledged.load(Ordering::Relaxed) > 0);
        Self { progress, thread: Some(thread) }
    }

    pub fn stop(mut self) -> ApiWrites {
        let thread = self.thread.take().unwrap();
        drop(self);
        thread.join().unwrap()
    }
}

impl Drop for ApiWriter {
    fn drop(&mut self) {
        self.progress.stop.store(true, Ordering::Relaxed);
    }
}

impl ApiWrites {
    /// Asserts that the API never went away, and that kubectl finds every write. The writes are then deleted.
    #[track_caller]
    pub fn assert_kept(&self, lab: &Lab) {
        assert!(self.longest_gap < LONGEST_PAUSE, "the API was away: no write for {:.1?}", self.longest_gap);
        let listed = lab.kubectl(&["get", "configmaps", "--selector=writer", "--output=name"]).success().stdout;
        let present: HashSet<&str> = listed.lines().filter_map(|line| line.strip_prefix("configmap/")).collect();
        assert_eq!(self.names.iter().find(|name| !present.contains(name.as_str())), None, "a write is lost");
        lab.kubectl(&["delete", "--raw=/api/v1/namespaces/default/configmaps?labelSelector=writer"]).success();
    }
}

fn agent(kubeconfig: &str) -> Agent {
    let config: Value = serde_yaml::from_str(kubeconfig).unwrap();
    let pem = |pointer: &str| BASE64_STANDARD.decode(config.pointer(pointer).unwrap().as_str().unwrap()).unwrap();
    let [ca, cert] = ["/clusters/0/cluster/certificate-authority-data", "/users/0/user/client-certificate-data"]
        .map(|pointer| Certificate::from_pem(&pem(pointer)).unwrap());
    let key = PrivateKey::from_pem(&pem("/users/0/user/client-key-data")).unwrap();
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::new_with_certs(&[ca]))
        .client_cert(Some(ClientCert::new_with_certs(&[cert], key)));
    Agent::config_builder().proxy(None).timeout_global(Some(REQUEST_TIMEOUT)).tls_config(tls.build()).build().into()
}

fn keep_writing(agent: &Agent, prefix: &str, progress: &Progress) -> ApiWrites {
    let (mut writes, mut last_acknowledged) = (ApiWrites::default(), None::<Instant>);
    for attempt in (0..).take_while(|_| !progress.stop.load(Ordering::Relaxed)) {
        let name = format!("{prefix}-{attempt}");
        let body = json!({ "metadata": { "name": name, "labels": { "writer": prefix } } }).to_string();
        let answer = agent.post(URL).content_type("application/json").send(&body);
        let is_acknowledged = answer.and_then(|mut answer| answer.body_mut().read_to_string()).is_ok();
        writes.longest_gap = writes.longest_gap.max(last_acknowledged.map_or(Duration::ZERO, |at| at.elapsed()));
        if is_acknowledged {
            last_acknowledged = Some(Instant::now());
            writes.names.push(name);
            progress.acknowledged.fetch_add(1, Ordering::Relaxed);
        }
        thread::sleep(PERIOD);
    }
    writes
}
