//! What each step does to the simulated world, after the step's real `Perform`.
//!
//! Every match on a step is exhaustive, so a new kind of step does not compile until it is simulated. A function
//! returns `None` where the real step returns an error.
#![deny(clippy::wildcard_enum_match_arm)]

mod files;
mod keys;
mod kubernetes;
mod members;
mod reset;
mod restore;

use std::collections::BTreeSet;

use super::world::{World, index};
use crate::{host::HostName, inventory::Cluster, observe::Observed, plan::Step};

/// What a step works with while it runs.
pub struct Apply<'a> {
    pub world: &'a mut World,
    pub inventory: &'a Cluster,
    /// The hosts that the run has connected to.
    pub hosts: &'a BTreeSet<usize>,
    /// True if a step of several remote commands ends after the first.
    pub is_interrupted: bool,
}

pub fn perform(apply: &mut Apply, step: &Step) -> Option<()> {
    if let Some(step) = step.downcast_ref() {
        members::perform(apply, step)
    } else if let Some(step) = step.downcast_ref() {
        keys::perform_ca_step(apply.world, step)
    } else if let Some(step) = step.downcast_ref() {
        keys::perform_client_step(apply, step)
    } else if let Some(step) = step.downcast_ref() {
        restore::perform(apply, step)
    } else if let Some(step) = step.downcast_ref() {
        reset::perform(apply, step)
    } else if let Some(step) = step.downcast_ref() {
        kubernetes::perform(apply, step)
    } else if let Some(step) = step.downcast_ref() {
        kubernetes::perform_handoff_step(apply, step)
    } else if let Some(step) = step.downcast_ref() {
        kubernetes::perform_calico_step(apply.world, step);
        Some(())
    } else {
        panic!("the component of `{step}` is not simulated")
    }
}

impl Apply<'_> {
    fn observe(&self) -> Observed {
        self.world.observe(self.inventory, self.hosts)
    }

    /// Returns the host's index if it answers over SSH.
    fn reach(&self, host: &HostName) -> Option<usize> {
        Some(index(host)).filter(|host| self.hosts.contains(host) && !self.world.hosts[*host].powered_off)
    }

    /// Returns the cluster that takes the run's requests, if it has a leader.
    fn cluster(&self) -> Option<usize> {
        self.world.clusters.last()?.leader.map(|_| self.world.clusters.len() - 1)
    }

    /// Marks the point between two remote commands at which an interrupted step ends.
    fn continue_unless_interrupted(&self) -> Option<()> {
        (!self.is_interrupted).then_some(())
    }
}
