//! What a step works with while it runs: the hosts, etcd's leader, the gate, and waits that end.

pub mod gate;
pub mod leader;
mod programs;
mod progress;
pub mod wait;

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use async_trait::async_trait;
use futures::future::{join, join_all};
use tokio::{
    sync::{Mutex, SetOnce},
    time::timeout,
};

use crate::{
    error::{Error, ErrorId, Result},
    etcd::{Release, Version},
    host::{Arch, Change, HostName},
    observe::{Machine, Observer},
    report::{Event, Report, Transfer},
    transfer::Transfers,
};

/// An upload shows its progress from this size on.
const LARGE_UPLOAD: u64 = 1_000_000;
/// A host that hangs must not hold up the end of a run.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// The side of a step that does I/O.
#[async_trait(?Send)]
pub trait Perform {
    /// Runs in the background from the start of preflight, and may put programs in the host's spool once `hosts_are_fit`
    /// is set. The step itself does whatever this leaves undone, and reports any failure.
    async fn upload_ahead(&self, _apply: &Apply<'_>, _hosts_are_fit: &SetOnce<()>) {}

    /// Fetches and tries what the step will need. Every step of a plan is prepared before the first one runs, so a bad
    /// download or config stops the plan before anything has changed.
    async fn prepare(&self, _apply: &Apply<'_>) -> Result<()> {
        Ok(())
    }

    async fn perform(&self, apply: &Apply<'_>) -> Result<()>;
}

pub struct Apply<'a> {
    pub observer: &'a Observer<'a>,
    pub report: &'a Report,
    /// How long a wait may see no progress.
    pub stall_timeout: Duration,
    pub transfers: Transfers<'a>,
    releases: Mutex<BTreeMap<(Version, Arch), Release>>,
    trials: RefCell<BTreeSet<(Version, String)>>,
    /// The hosts whose systemd is to reload its units when the run ends.
    to_reload: RefCell<BTreeSet<HostName>>,
}

impl<'a> Apply<'a> {
    pub fn new(observer: &'a Observer<'a>, report: &'a Report, stall_timeout: Duration) -> Self {
        let transfers = Transfers::new(observer, report);
        let (releases, trials, to_reload) = Default::default();
        Self { observer, report, stall_timeout, transfers, releases, trials, to_reload }
    }

    /// Notes a reload that no step depends on.
    pub fn reload_units_at_close(&self, host: &HostName) {
        self.to_reload.borrow_mut().insert(host.clone());
    }

    /// Ends the run's work on the hosts. A host that misses its reload gets it from the next `up`.
    pub async fn close(&self) {
        let reload = async |host: HostName| self.observer.fleet.host(&host)?.reload_units_in_background().await;
        let reloads = join_all(self.to_reload.take().into_iter().map(reload));
        let _ = timeout(CLOSE_TIMEOUT, join(self.transfers.close(), reloads)).await;
    }

    /// Makes the change on the host, and has the next observation read that host's files again.
    pub async fn send(&self, host: &HostName, change: Change) -> Result<()> {
        let (report, name) = (self.report.clone(), host.clone());
        let progress = move |sent, total| {
            if total > LARGE_UPLOAD {
                report.transfer(Some(name.as_str()), Transfer { what: "upload", done: sent, total: Some(total) });
            }
        };
        let sent = self.observer.fleet.host(host)?.change(change, progress).await;
        self.observer.mark_changed(host);
        sent
    }

    /// Returns the host as it was last observed.
    pub fn machine(&self, host: &HostName) -> Result<Machine> {
        let missing = || Error::failed(ErrorId::Ssh, format!("{host} is not connected"));
        self.observer.peek(|last| last.hosts.get(host).cloned()).ok_or_else(missing)?
    }

    /// Returns the time with which certificates are issued. See `Observed::now`.
    pub fn now(&self) -> i64 {
        self.observer.peek(|last| last.now)
    }

    pub fn arch(&self, host: &HostName) -> Result<Arch> {
        let facts = self.machine(host)?.facts;
        let unsupported =
            || Error::failed(ErrorId::Os, format!("there is no release for the processor {}", facts.machine));
        facts.arch().ok_or_else(|| unsupported().on(host))
    }

    /// Returns true only the first time that it is asked about this config and version, because one trial is enough.
    pub fn is_first_trial(&self, version: Version, config: &str) -> bool {
        self.trials.borrow_mut().insert((version, config.into()))
    }

    /// Shows a passing detail of the step that runs on `host`, or on the cluster as a whole.
    pub fn progress(&self, host: Option<&HostName>, text: impl AsRef<str>) {
        self.report.event(host.map(HostName::as_str), Event::Progressed, text);
    }
}
