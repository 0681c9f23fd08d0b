//! Carries out a plan: stage after stage, the steps of each at once, and through the gate where it has a say.

mod backup;
mod calico;
mod certs;
mod files;
mod members;
mod process;
mod reset;
mod restore;
mod upkeep;
mod wait;

use std::{
    collections::BTreeMap,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::future::join_all;

use crate::{
    error::{Error, Exit, Result},
    etcd::{Release, Snapshot, Version},
    host::{Arch, HostName},
    observe::Observer,
    plan::{Plan, Programs, Stage, Step},
    report::{Event, Report},
};

pub struct Apply<'a> {
    observer: &'a Observer<'a>,
    report: &'a Report,
    /// How long a wait may see no progress.
    patience: Duration,
    releases: BTreeMap<(Version, Arch), Release>,
    /// What a restore has taken from the member that survived.
    salvaged: OnceLock<Snapshot>,
    /// Held while a founder starts.
    founding: tokio::sync::Mutex<()>,
    changed: AtomicBool,
}

impl<'a> Apply<'a> {
    pub fn new(observer: &'a Observer<'a>, report: &'a Report, patience: Duration) -> Self {
        Self {
            observer,
            report,
            patience,
            releases: BTreeMap::new(),
            salvaged: OnceLock::new(),
            founding: tokio::sync::Mutex::default(),
            changed: AtomicBool::new(false),
        }
    }

    /// Whether any step that changes something has begun.
    pub fn has_changed(&self) -> bool {
        self.changed.load(Ordering::Relaxed)
    }

    /// Gets every etcd that the plan installs, so that a bad download stops it before anything is changed.
    pub async fn prepare(&mut self, plan: &Plan) -> Result<()> {
        let observed = self.observer.last();
        for step in plan.steps() {
            let arch = step.host().and_then(|host| observed.machine(host)?.facts.arch());
            if let Some(key) = step
                .update()
                .and_then(|update| update.programs.map(Programs::version))
                .zip(arch)
                .filter(|key| !self.releases.contains_key(key))
            {
                self.releases.insert(key, self.observer.cluster.etcd.source.obtain(key.0, key.1, self.report).await?);
            }
        }
        Ok(())
    }

    pub async fn run(&self, plan: &Plan) -> Result<()> {
        for stage in &plan.stages {
            self.admit(&stage.steps).await?;
            match self.together(&stage.steps).await {
                Ok(()) => {}
                Err(error) if stage.optional => {
                    self.report.warn(format!("{error}\n  the hand-off is behind: run `quorate calico apply`"))
                }
                Err(error) => return Err(self.undo(stage, error).await),
            }
        }
        Ok(())
    }

    /// Every step runs to its end, even when another fails.
    async fn together(&self, steps: &[Step]) -> Result<()> {
        let mut errors = join_all(steps.iter().map(|step| self.step(step))).await.into_iter().filter_map(Result::err);
        match errors.next() {
            Some(first) => Err(errors.fold(first, |first, other| first.detail("also", other.headline()))),
            None => Ok(()),
        }
    }

    async fn undo(&self, stage: &Stage, mut error: Error) -> Error {
        for step in &stage.undo {
            let place = step.host().map_or("cluster", HostName::as_str);
            let undone = async {
                self.observer.observe().await?;
                self.admit(std::slice::from_ref(step)).await?;
                self.step(step).await
            };
            match undone.await {
                Ok(()) => error = error.detail(place, format!("undone: {step}")),
                Err(failure) => return error.detail(place, format!("could not {step}: {}", failure.headline())),
            }
        }
        Error { exit: Exit::Failed, ..error }
    }

    async fn step(&self, step: &Step) -> Result<()> {
        let (host, text) = (step.host().map(HostName::as_str), step.to_string());
        self.changed.fetch_or(step.changes_anything(), Ordering::Relaxed);
        self.report.event(host, Event::Began, &text);
        let outcome = self.perform(step).await;
        self.report.event(host, if outcome.is_ok() { Event::Done } else { Event::Failed }, &text);
        outcome
    }

    async fn perform(&self, step: &Step) -> Result<()> {
        let keyring = &self.observer.keyring;
        match step {
            Step::MakeCa(domain) => {
                keyring.create(*domain, &self.observer.cluster.name, self.observer.peek(|last| last.now))
            }
            Step::Certs(step) => self.certs(step).await,
            Step::Recovery(step) => self.recover(step).await,
            Step::IssueAdmin => keyring.issue_admin(self.observer.peek(|last| last.now)),
            Step::Snapshot(label) => self.snapshot(label).await,
            Step::Record => self.record().await,
            Step::Write { host, update } => self.write(host, update).await,
            Step::Start { host, update, empty } => self.start(host, update, *empty).await,
            Step::Restart { host, update, .. } => self.restart(step, host, update).await,
            Step::Reissue { host, update, .. } => self.reissue(host, update).await,
            Step::PutBack { host, restart, .. } => self.put_back(host, *restart).await,
            Step::Await(peers) => self.await_members(None, peers).await,
            Step::AddLearner { host, peer_url } => self.add_learner(host, peer_url).await,
            Step::Promote { host, peer_url } => self.promote(step, host, peer_url).await,
            Step::DropLearner { peer_url, .. } | Step::Remove { peer_url, .. } => self.remove(step, peer_url).await,
            Step::Retire { host } => self.retire(host).await,
            Step::Defrag { host, revision, .. } => self.defrag(host, *revision).await,
            Step::ClearNoSpace => self.clear_no_space().await,
            Step::AwaitVersion(version) => self.await_version(*version).await,
            Step::Grant(users) => self.ask_leader(async |api| api.grant(users).await).await,
            Step::Revoke(name) => self.ask_leader(async |api| api.revoke(name).await).await,
            Step::Calico(task) => self.hand_off(task).await,
            Step::SetAuth(on) => self.ask_leader(async |api| api.set_auth(*on).await).await,
        }
    }

    fn progress(&self, host: Option<&HostName>, text: impl AsRef<str>) {
        self.report.event(host.map(HostName::as_str), Event::Progressed, text);
    }
}
