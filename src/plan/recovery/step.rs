//! The steps of `restore` and `reset`.

use std::fmt;

use super::Data;
use crate::{
    etcd::Restoring,
    host::{Activity, HostName},
    observe::{Backups, Installation, Observed},
    pki::PerTrustDomain,
    plan::Step,
    report::list,
    state::Record,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RecoveryStep {
    /// Saves what a member holds as a snapshot in the state folder: through etcd if it is `live`, else from its disk.
    Salvage {
        host: HostName,
        live: bool,
    },
    /// Builds the new member's data beside the old, which goes on running.
    Stage {
        host: HostName,
        restoring: Box<Restoring>,
        data: Data,
    },
    Commit {
        host: HostName,
        restoring: Box<Restoring>,
    },
    /// Ends an old member. One that `leaves` is no founder of the new cluster, and loses its keys too.
    Stop {
        host: HostName,
        leaves: bool,
    },
    /// Makes the staged data the member's.
    Adopt {
        host: HostName,
    },
    /// Deletes all that a restore has left there.
    Clear {
        host: HostName,
    },
    Uninstall {
        host: HostName,
    },
    /// Moves the state folder's keys and hand-off aside, and saves this.
    Forget(Option<Record>),
    /// Saves a record that no longer has these hosts.
    ForgetLost {
        hosts: Vec<HostName>,
        record: Record,
    },
}

impl From<RecoveryStep> for Step {
    fn from(step: RecoveryStep) -> Self {
        Self::Recovery(step)
    }
}

impl RecoveryStep {
    pub fn host(&self) -> Option<&HostName> {
        match self {
            Self::Salvage { host, .. }
            | Self::Stage { host, .. }
            | Self::Commit { host, .. }
            | Self::Stop { host, .. }
            | Self::Adopt { host }
            | Self::Clear { host }
            | Self::Uninstall { host } => Some(host),
            Self::Forget(_) | Self::ForgetLost { .. } => None,
        }
    }

    /// As much as later steps depend on.
    pub fn foresee(&self, expected: &mut Observed) {
        let Some(Ok(machine)) = self.host().and_then(|host| expected.hosts.get_mut(host)) else { return };
        let etcd = &mut machine.etcd;
        match self {
            Self::Stop { leaves, .. } => {
                (etcd.unit.activity, etcd.unit.enabled, etcd.may_start_empty) = (Activity::Stopped, false, false);
                (etcd.has_data, etcd.data_bytes, etcd.has_previous) = (false, None, false);
                if *leaves {
                    (etcd.trusted, etcd.leaves, etcd.backups) =
                        (PerTrustDomain::default(), PerTrustDomain::default(), Backups::default());
                }
            }
            Self::Adopt { .. } => etcd.has_data = true,
            Self::Clear { .. } => etcd.staging = None,
            Self::Uninstall { .. } => *etcd = Installation::default(),
            _ => {}
        }
    }
}

impl fmt::Display for RecoveryStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Salvage { live: true, .. } => "save a snapshot of it in the state folder",
            Self::Salvage { live: false, .. } => "copy its database to the state folder",
            Self::Stage { restoring, .. } => {
                return write!(f, "stage the data of generation {}", restoring.generation.number);
            }
            Self::Commit { .. } => "note that the restore can no longer be called off",
            Self::Stop { leaves: false, .. } => "stop the old member and set its data aside",
            Self::Stop { leaves: true, .. } => "stop the old member, set its data aside and delete its keys",
            Self::Adopt { .. } => "move the staged data into place",
            Self::Clear { .. } => "delete the restore's working files",
            Self::Uninstall { .. } => "stop etcd, set its data aside, and remove its programs, config and keys",
            Self::Forget(_) => "move the CAs and the hand-off aside in the state folder, and forget the cluster",
            Self::ForgetLost { hosts, .. } => return write!(f, "forget {} in the state folder", list(hosts)),
        })
    }
}
