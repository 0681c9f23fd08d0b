//! What every kind of step must say about itself.

use std::{
    any::Any,
    fmt::{Debug, Display},
    rc::Rc,
};

use crate::{apply::Perform, gate::Risk, host::HostName, observe::Observed};

/// A step of any component.
pub type Step = Rc<dyn Action>;

/// No method has a default, so a new kind of step does not compile until it states its host and its risk.
///
/// `Display` says what the step does, in the imperative and without its host.
pub trait Action: Perform + Display + Debug + Any {
    /// Returns the host that the step is about, or `None` for the state folder and the cluster as a whole.
    fn host(&self) -> Option<&HostName>;

    fn risk(&self) -> Risk;

    /// Returns false for a step that only waits or checks.
    fn changes_anything(&self) -> bool;

    /// Changes `cluster` to what an observation will find after the step, as far as later steps depend on it.
    fn predict(&self, cluster: &mut Observed);
}

impl dyn Action {
    pub fn downcast_ref<A: Action>(&self) -> Option<&A> {
        (self as &dyn Any).downcast_ref()
    }
}
