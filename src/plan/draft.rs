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
}

impl<'a> Draft<'a> {
    pub fn new(cluster: &'a Cluster, observed: &Observed, version: Version) -> Self {
        Self { cluster, predicted: observed.clone(), version, removed: observed.removed(), plan: Plan::default() }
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

    /// Adds a warning, unless the plan has it already.
    pub fn warn(&mut self, warning: impl Into<String>) {
        let warning = warning.into();
        if !self.plan.warnings.contains(&warning) {
            self.plan.warnings.push(warning);
        }
    }

    /// Has the operator agree to the plan before it runs.
    pub fn ask_first(&mut self) {
        self.plan.needs_consent = true;
    }

    /// Has these hosts pass preflight before the plan runs.
    pub fn require_preflight(&mut self, hosts: impl IntoIterator<Item = HostName>) {
        self.plan.preflight_hosts.extend(hosts);
    }

    /// Ends this plan. When it has run, the cluster is observed again and the rest is planned.
    pub fn plan_again_afterwards(&mut self) -> Result<(), Refusal> {
        self.plan.continues = true;
        Ok(())
    }
}
