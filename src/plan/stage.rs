//! Steps that run at the same time.

use std::rc::Rc;

use super::{Action, Step};
use crate::gate::Risk;

#[derive(Debug, Clone, Default)]
pub struct Stage {
    pub steps: Vec<Step>,
    /// If one of `steps` fails, these run one after another.
    pub undo: Vec<Step>,
    /// If the gate refuses `steps` when their turn has come, these take back what earlier stages have done for them.
    pub undo_if_refused: Vec<Step>,
    /// If this is set, a failure of the stage does not end the plan. It becomes a warning with this advice.
    pub advice_if_optional: Option<&'static str>,
}

impl Stage {
    pub fn new(steps: impl IntoIterator<Item: Action>) -> Self {
        Self::default().and(steps)
    }

    /// Adds steps, which may be another component's.
    #[must_use]
    pub fn and(mut self, steps: impl IntoIterator<Item: Action>) -> Self {
        self.steps.extend(steps.into_iter().map(|step| Rc::new(step) as Step));
        self
    }

    #[must_use]
    pub fn with_undo(self, undo: impl IntoIterator<Item: Action>) -> Self {
        Self { undo: Self::new(undo).steps, ..self }
    }

    #[must_use]
    pub fn with_undo_if_refused(self, undo: impl IntoIterator<Item: Action>) -> Self {
        Self { undo_if_refused: Self::new(undo).steps, ..self }
    }

    pub fn risks(&self) -> Vec<Risk> {
        self.steps.iter().map(|step| step.risk()).collect()
    }
}
