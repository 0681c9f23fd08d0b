//! Plans, and the draft in which the components write them. Planning does no I/O and reads no clock.

mod action;
mod draft;
mod refusal;
mod stage;

use std::collections::BTreeSet;

pub use action::{Action, Step};
pub use draft::Draft;
pub use refusal::{Refusal, Unfitness};
pub use stage::Stage;

use crate::{difference::Difference, error::Error, host::HostName};

/// The value that is shown, approved and carried out.
#[derive(Debug, Clone, Default)]
pub struct Plan {
    /// The stages run one after another. A stage that fails ends the plan.
    pub stages: Vec<Stage>,
    pub warnings: Vec<String>,
    /// True if the operator must agree before the plan runs.
    pub needs_consent: bool,
    /// True if the operator is asked too, but only where there is a terminal, so that scripts go on as before.
    pub asks_on_terminal: bool,
    /// The settings and files that the plan changes.
    pub difference: Difference,
    /// True if the plan only brings members up, and the rest can be planned once they answer.
    pub needs_another_plan: bool,
    /// What the plan cannot do. The run ends with this error once it has done the rest.
    pub left_undone: Option<Error>,
    /// The hosts that must pass preflight, because the plan installs or reconfigures them.
    pub preflight_hosts: BTreeSet<HostName>,
}

impl Plan {
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.stages.iter().flat_map(|stage| &stage.steps)
    }

    /// Returns the steps of one component.
    pub fn steps_of<A: Action>(&self) -> impl Iterator<Item = &A> {
        self.steps().filter_map(|step| step.downcast_ref())
    }

    pub fn is_empty(&self) -> bool {
        self.stages.is_empty()
    }

    pub fn changes_anything(&self) -> bool {
        self.steps().any(|step| step.changes_anything())
    }
}
