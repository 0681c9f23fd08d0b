//! Plans for certificates: their renewal, a change of CA, and those of outside clients.

mod clients;
mod refusal;
mod renewal;
mod rotation;
mod signing;
mod step;

pub use refusal::CertRefusal;
pub use step::CertStep;

use super::{Draft, Refusal};
use crate::{etcd::User, state::ClientFiles};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CertIntent {
    Renew,
    /// The rest of a renewal, once the members that it has brought back answer.
    RenewHandOff,
    Rotate {
        take_over: bool,
        finish: bool,
    },
    Issue {
        user: User,
        files: ClientFiles,
    },
    Revoke(String),
}

impl Draft<'_> {
    pub fn certs(&mut self, intent: &CertIntent) -> Result<(), Refusal> {
        match intent {
            CertIntent::Renew => self.renew(),
            CertIntent::RenewHandOff => self.renew_hand_off(),
            CertIntent::Rotate { take_over, finish } => self.rotate(*take_over, *finish),
            CertIntent::Issue { user, files } => self.issue(user, files),
            CertIntent::Revoke(name) => self.revoke(name),
        }
    }

    fn cert_steps(&mut self, steps: impl IntoIterator<Item = CertStep>) -> Result<(), Refusal> {
        self.stage(steps.into_iter().map(super::Step::Certs), [])
    }

    /// There must be a finished cluster, with a quorum or without.
    fn require_finished_cluster(&self) -> Result<(), Refusal> {
        match self.expected.generation {
            None => Err(Refusal::NoCluster),
            Some(_) if self.expected.is_bootstrapped() => Ok(()),
            Some(_) => Err(Refusal::Unfinished),
        }
    }
}
