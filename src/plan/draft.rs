//! A plan that is being written, beside the cluster as it will be once the steps so far have run.

use std::collections::BTreeSet;

use super::{Action, Plan, Refusal, Stage};
use crate::{
    etcd::{Removed, Version},
    gate::{self, Risk},
    host::HostName,
    inventory::Cluster,
    observe::Observed,
};

pub struct Draft<'a> {
    /// What the operator wants.
    pub cluster: &'a Cluster,
    /// The cluster as it will be after the steps so far.
    pub predicted: Observed,
    /// The version that a host without etcd gets.
    pub version: Version,
    /// The members that are on record as removed, or will be after this plan.
    pub removed: BTreeSet<Removed>,
    pub plan: Plan,
    /// The index of the stage in which a new cluster only waits for its first quorum.
    idle_stage: Option<usize>,
}

impl<'a> Draft<'a> {
    pub fn new(cluster: &'a Cluster, observed: &Observed, version: Version) -> Self {
        let (predicted, removed) = (observed.clone(), observed.removed());
        Self { cluster, predicted, version, removed, plan: Plan::default(), idle_stage: None }
    }

    /// Adds a stage of one step.
    pub fn push(&mut self, step: impl Action) -> Result<(), Refusal> {
        self.push_together([step])
    }

    /// Adds a stage of these steps, if there are any.
    pub fn push_together(&mut self, steps: impl IntoIterator<Item: Action>) -> Result<(), Refusal> {
        self.push_stage(Stage::new(steps))
    }

    /// Adds the stage, if it has any steps and the gate admits them.
    pub fn push_stage(&mut self, stage: Stage) -> Result<(), Refusal> {
        if stage.steps.is_empty() {
            return Ok(());
        }
        let risks = stage.risks();
        gate::admit(&self.predicted, &risks)?;
        self.plan.needs_consent |= risks.iter().any(Risk::needs_consent);
        stage.steps.iter().for_each(|step| step.predict(&mut self.predicted));
        self.plan.stages.push(stage);
        Ok(())
    }

    /// Adds a stage of one step that only waits, and that `push_early` may fill with other work.
    pub fn push_idle(&mut self, wait: impl Action) -> Result<(), Refusal> {
        self.idle_stage = Some(self.plan.stages.len());
        self.push(wait)
    }

    /// Adds steps that need nothing of etcd to the idle stage, if the plan has one. Otherwise they get a new stage, and
    /// so do steps with any risk, because the gate judges the cluster only as it is at the end of the draft.
    pub fn push_early(&mut self, steps: impl IntoIterator<Item: Action>) -> Result<(), Refusal> {
        let stage = Stage::new(steps);
        let is_harmless = stage.risks().iter().all(|risk| matches!(risk, Risk::None));
        let Some(idle) = self.idle_stage.filter(|_| is_harmless).and_then(|index| self.plan.stages.get_mut(index))
        else {
            return self.push_stage(stage);
        };
        stage.steps.iter().for_each(|step| step.predict(&mut self.predicted));
        idle.steps.extend(stage.steps);
        Ok(())
    }

    /// Adds a warning, unless the plan has it already.
    pub fn warn(&mut self, warning: impl Into<String>) {
        let warning = warning.into();
        if !self.plan.warnings.contains(&warning) {
            self.plan.warnings.push(warning);
        }
    }

    /// Makes the plan ask for the operator's consent before it runs.
    pub fn ask_first(&mut self) {
        self.plan.needs_consent = true;
    }

    /// Adds a warning, and makes the plan ask for consent where there is a terminal to ask on.
    pub fn warn_and_ask_on_terminal(&mut self, warning: impl Into<String>) {
        self.warn(warning);
        self.plan.asks_on_terminal = true;
    }

    /// Requires these hosts to pass preflight before the plan runs.
    pub fn require_preflight(&mut self, hosts: impl IntoIterator<Item = HostName>) {
        self.plan.preflight_hosts.extend(hosts);
    }

    /// Ends this plan. When it has run, the cluster is observed again and the rest is planned.
    pub fn plan_again_afterwards(&mut self) -> Result<(), Refusal> {
        self.plan.needs_another_plan = true;
        Ok(())
    }
}
