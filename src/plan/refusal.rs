//! Why there is no plan. Each component words its own refusals, and the variants here say how the run goes on.

use std::collections::BTreeSet;

use crate::{
    error::{Error, ErrorId},
    gate::GateRefusal,
    host::HostName,
    state::OwnCaError,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Refusal {
    Gate(GateRefusal),
    /// Members are down or cut off. The run adds a diagnosis to the error.
    Unhealthy(Box<Error>),
    /// Nothing can be installed on `host`. The run has preflight report every problem of the hosts `to_install`.
    Unfit {
        to_install: BTreeSet<HostName>,
        host: HostName,
        why: Unfitness,
    },
    /// The operator's own CA is not there or not usable. The run may wait for it.
    OwnCaNotReady(OwnCaError),
    /// A certificate is needed, and no CA that the members trust can sign it.
    CannotSign(Box<Error>),
    Other(Box<Error>),
}

/// Why no flag can make a host fit. The preflight check with the same name as `id` finds the same.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unfitness {
    pub id: ErrorId,
    pub reason: String,
}

impl Unfitness {
    pub fn new(id: ErrorId, reason: impl Into<String>) -> Self {
        Self { id, reason: reason.into() }
    }
}

impl From<&Error> for Unfitness {
    fn from(error: &Error) -> Self {
        Self::new(error.id, &error.message)
    }
}

impl Refusal {
    /// Returns true if the cluster's health is the cause, so that a diagnosis belongs with the error.
    pub fn is_about_health(&self) -> bool {
        matches!(self, Self::Gate(GateRefusal::NoQuorum | GateRefusal::WouldLoseQuorum { .. }) | Self::Unhealthy(_))
    }
}

impl From<GateRefusal> for Refusal {
    fn from(refusal: GateRefusal) -> Self {
        Self::Gate(refusal)
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Other(error.into())
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Gate(refusal) => refusal.into(),
            Refusal::Unfit { host, why, .. } => {
                Self::preflight(why.id, format!("nothing can be installed on {host}: {}", why.reason))
            }
            Refusal::OwnCaNotReady(error) => error.into(),
            Refusal::Unhealthy(error) | Refusal::CannotSign(error) | Refusal::Other(error) => *error,
        }
    }
}
