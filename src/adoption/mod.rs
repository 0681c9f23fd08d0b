//! Takes over a running cluster that another tool has installed, one member at a time.

mod apply;
mod findings;
mod obstacles;
mod plan;
mod step;
mod warnings;

pub use findings::Findings;
pub use obstacles::require_adoptable;
pub use plan::*;
use step::AdoptionStep;
pub use warnings::warn_of_consequences;
