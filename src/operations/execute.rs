//! Carries out a plan: stage after stage, each through the gate, and the steps of a stage all at once.

use std::cell::Cell;

use futures::future::join_all;

use crate::{
    apply::{Apply, gate},
    error::{Error, Exit, Result},
    host::HostName,
    plan::{Plan, Step},
    report::Event,
};

pub struct Executor<'a> {
    apply: &'a Apply<'a>,
    has_changed: Cell<bool>,
}

impl<'a> Executor<'a> {
    pub fn new(apply: &'a Apply<'a>) -> Self {
        Self { apply, has_changed: Cell::new(false) }
    }

    /// Returns true once any step that changes something has begun.
    pub fn has_changed(&self) -> bool {
        self.has_changed.get()
    }

    /// Fetches all that the plan's steps will need, and changes nothing.
    pub async fn prepare(&self, plan: &Plan) -> Result<()> {
        for step in plan.steps() {
            step.prepare(self.apply).await?;
        }
        self.apply.transfers.download_expected().await
    }

    pub async fn execute(&self, plan: &Plan) -> Result<()> {
        for stage in &plan.stages {
            if let Err(refusal) = gate::admit(self.apply, &stage.risks()).await {
                return Err(self.undo(&stage.undo_if_refused, refusal).await);
            }
            match (self.perform_together(&stage.steps).await, stage.advice_if_optional) {
                (Ok(()), _) => {}
                (Err(error), Some(advice)) => self.apply.report.warn(format!("{error}\n  {advice}")),
                (Err(error), None) => return Err(Error { exit: Exit::Failed, ..self.undo(&stage.undo, error).await }),
            }
        }
        Ok(())
    }

    /// Every step runs to its end, even when another one fails.
    async fn perform_together(&self, steps: &[Step]) -> Result<()> {
        let results = join_all(steps.iter().map(|step| self.perform(step))).await;
        let errors = results.into_iter().filter_map(Result::err);
        errors.reduce(|first, other| first.detail("also", other.headline())).map_or(Ok(()), Err)
    }

    /// Runs undo steps, each through the gate, and adds to `error` what became of them.
    async fn undo(&self, steps: &[Step], mut error: Error) -> Error {
        for step in steps {
            let place = step.host().map_or("cluster", HostName::as_str);
            let undone = async {
                self.apply.observer.observe().await?;
                gate::admit(self.apply, &[step.risk()]).await?;
                self.perform(step).await
            };
            match undone.await {
                Ok(()) => error = error.detail(place, format!("undone: {step}")),
                Err(failure) => return error.detail(place, format!("could not {step}: {}", failure.headline())),
            }
        }
        error
    }

    async fn perform(&self, step: &Step) -> Result<()> {
        let (report, host, text) = (self.apply.report, step.host().map(HostName::as_str), step.to_string());
        self.has_changed.set(self.has_changed() || step.changes_anything());
        report.event(host, Event::Began, &text);
        let result = step.perform(self.apply).await;
        report.event(host, if result.is_ok() { Event::Done } else { Event::Failed }, &text);
        // An error that names a host in its own words needs no second name before it.
        let lacks_host = |error: &Error, host: &str| error.host.is_none() && !error.message.contains(host);
        result.map_err(|error| match host.filter(|host| lacks_host(&error, host)) {
            Some(host) => error.on(host),
            None => error,
        })
    }
}
