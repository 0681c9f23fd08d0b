//! Pure: what the user wants, what is and an intent, to a plan or a refusal. No I/O and no clock.

mod access;
mod calico;
mod certs;
mod checks;
mod converge;
mod create;
mod draft;
pub mod gate;
mod membership;
mod recovery;
mod refusal;
#[cfg(test)]
mod simulation;
mod step;
mod sync;
mod timer;
mod update;
mod upkeep;
mod wanted;

pub use calico::{Install, Obstacle, Prepare, Start, Task};
pub use certs::{CertIntent, CertRefusal, CertStep};
use draft::Draft;
pub use gate::GateRefusal;
pub use recovery::{Data, RecoveryIntent, RecoveryRefusal, RecoveryStep, Restore};
pub use refusal::Refusal;
pub use step::{Plan, Stage, Step};
pub use timer::TimerChange;
pub use update::{Programs, Update};

use crate::{etcd::Version, host::HostName, inventory::Cluster, observe::Observed};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Intent {
    /// Converge on the inventory.
    Up,
    Certs(CertIntent),
    /// The hand-off alone.
    Calico,
    Recovery(RecoveryIntent),
    Add(Vec<HostName>),
    Remove(Vec<HostName>),
    /// These members, or all.
    Restart(Vec<HostName>),
    Defrag,
    /// To the given version.
    Upgrade,
    Replace {
        old: HostName,
        with: Option<HostName>,
    },
}

/// What planning cannot work out without I/O.
#[derive(Debug, Clone)]
pub struct Given {
    /// The etcd that a new host gets: the cluster's, or for a new cluster the inventory's or the source's.
    pub version: Version,
    /// Random, and used only if a new life of the cluster begins.
    pub fresh_token: String,
}

pub fn make(cluster: &Cluster, observed: &Observed, intent: &Intent, given: &Given) -> Result<Plan, Refusal> {
    recovery::require_no_restore(observed, intent)?;
    let mut draft = Draft::new(cluster, observed, given.version);
    // These are the ways back from a disaster, and must work with whichever hosts are left.
    if !matches!(intent, Intent::Certs(_) | Intent::Recovery(_)) {
        draft.require_lock_majority()?;
    }
    draft.leads_handoff = matches!(intent, Intent::Up | Intent::Calico);
    let mut planned = match intent {
        Intent::Up if observed.is_bootstrapped() => draft.converge(),
        Intent::Up => draft.create(&given.fresh_token),
        Intent::Certs(intent) => draft.certs(intent),
        Intent::Restart(hosts) => draft.restart_members(hosts),
        Intent::Defrag => draft.defrag(),
        Intent::Upgrade => draft.upgrade(),
        Intent::Calico => draft.apply_calico(),
        Intent::Recovery(intent) => draft.recover(intent, &given.fresh_token),
        Intent::Add(hosts) => draft.add(hosts),
        Intent::Remove(hosts) => draft.remove(hosts),
        Intent::Replace { old, with } => draft.replace(old, with.as_ref()),
    };
    if let Err(Refusal::Unfit { installed, .. }) = &mut planned {
        installed.extend(draft.calico_newcomers());
    }
    draft.review_signing(planned)?;
    Ok(draft.plan)
}
