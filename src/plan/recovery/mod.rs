//! Where one life of a cluster ends: `restore`, which begins the next, and `reset`, which does not.
//!
//! These stop members without the quorum gate, and ask the operator instead.

mod founding;
mod refusal;
mod reset;
mod restore;
mod step;

pub use refusal::RecoveryRefusal;
pub use step::RecoveryStep;

use super::{Draft, Intent, Refusal};
use crate::{
    etcd::{Provenance, Snapshot},
    host::HostName,
    observe::Observed,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RecoveryIntent {
    Restore(Restore),
    /// What can be planned only once the restored members answer: their data says which users there are.
    FinishRestore,
    AbandonRestore,
    ResetAll {
        lost: Vec<HostName>,
    },
    Reset(Vec<HostName>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Restore {
    pub data: Data,
    /// Members that do not answer, and that the operator gives up.
    pub lost: Vec<HostName>,
    pub again: bool,
}

/// What a restore starts from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Data {
    File(Snapshot),
    Member(HostName),
}

impl Restore {
    fn provenance(&self) -> Provenance {
        match &self.data {
            Data::File(snapshot) => Provenance::Snapshot(snapshot.digest.clone()),
            Data::Member(host) => Provenance::Member(host.clone()),
        }
    }

    /// As on the command line.
    fn arguments(&self) -> String {
        let data = match &self.data {
            Data::File(snapshot) => crate::ssh::quote(&snapshot.path.to_string_lossy()),
            Data::Member(host) => format!("--from-member {host}"),
        };
        let lost: String = self.lost.iter().map(|host| format!(" --lost {host}")).collect();
        format!("{data}{lost}{}", if self.again { " --again" } else { "" })
    }
}

/// Half-way through a restore, any other command could start old members beside the new ones.
pub fn require_no_restore(observed: &Observed, intent: &Intent) -> Result<(), Refusal> {
    let may_go_on = matches!(intent, Intent::Recovery(intent) if !matches!(intent, RecoveryIntent::Reset(_)));
    match observed.restoring().filter(|_| !may_go_on) {
        Some(restoring) => Err(RecoveryRefusal::Restoring(restoring.clone().into()).into()),
        None => Ok(()),
    }
}

impl Draft<'_> {
    pub fn recover(&mut self, intent: &RecoveryIntent, fresh_token: &str) -> Result<(), Refusal> {
        match intent {
            RecoveryIntent::Restore(restore) => self.restore(restore, fresh_token),
            RecoveryIntent::FinishRestore => self.finish_restore(),
            RecoveryIntent::AbandonRestore => self.abandon_restore(),
            RecoveryIntent::ResetAll { lost } => self.reset_all(lost),
            RecoveryIntent::Reset(hosts) => self.reset(hosts),
        }
    }

    fn together(&mut self, steps: impl IntoIterator<Item = RecoveryStep>) -> Result<(), Refusal> {
        self.stage(steps.into_iter().map(Into::into), [])
    }
}
