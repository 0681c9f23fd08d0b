//! The cluster's certificate authorities: whether they can sign, and the steps that create and change them.

mod apply;
mod plan;
mod refusal;
mod step;

pub use apply::await_own_ca;
pub use plan::*;
pub use step::CaStep;
