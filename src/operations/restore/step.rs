//! The steps that only a restore takes.
#![deny(clippy::wildcard_enum_match_arm)]

use std::{cell::OnceCell, fmt, rc::Rc};

use crate::{
    etcd::{Restoring, Snapshot},
    gate::Risk,
    host::HostName,
    members,
    observe::Observed,
    plan::Action,
};

/// The snapshot to restore. One that is taken from a member exists only once `Salvage` has run.
pub type SharedSnapshot = Rc<OnceCell<Snapshot>>;

#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(test, derive(strum::EnumCount))]
pub enum RestoreStep {
    /// Saves a member's data as a snapshot in the state folder: through etcd if it `is_live`, and else from its disk.
    Salvage {
        host: HostName,
        is_live: bool,
        snapshot: SharedSnapshot,
    },
    /// Builds the new member's data beside the old member, which keeps running.
    StageData {
        host: HostName,
        restoring: Box<Restoring>,
        snapshot: SharedSnapshot,
    },
    Commit {
        host: HostName,
        restoring: Box<Restoring>,
    },
    /// Stops an old member whose host will run a new one.
    StopOld {
        host: HostName,
    },
    /// Stops an old member whose host leaves the cluster, and deletes its keys. If the host `is_lost`, only the stop must
    /// succeed, so that a dead disk there does not hold up the restore.
    RetireOld {
        host: HostName,
        is_lost: bool,
    },
    /// Moves the staged data to where etcd starts from.
    ActivateRestoredData {
        host: HostName,
    },
    ClearWorkingFiles {
        host: HostName,
    },
}

impl Action for RestoreStep {
    fn host(&self) -> Option<&HostName> {
        match self {
            Self::Salvage { host, .. }
            | Self::StageData { host, .. }
            | Self::Commit { host, .. }
            | Self::StopOld { host }
            | Self::RetireOld { host, .. }
            | Self::ActivateRestoredData { host }
            | Self::ClearWorkingFiles { host } => Some(host),
        }
    }

    fn risk(&self) -> Risk {
        match self {
            Self::StopOld { .. } | Self::RetireOld { .. } | Self::ActivateRestoredData { .. } => Risk::AcceptedOutage,
            Self::Salvage { .. } | Self::StageData { .. } | Self::Commit { .. } | Self::ClearWorkingFiles { .. } => {
                Risk::None
            }
        }
    }

    fn changes_anything(&self) -> bool {
        true
    }

    fn predict(&self, cluster: &mut Observed) {
        let Some(etcd) = self.host().and_then(|host| cluster.installation_mut(host)) else { return };
        match self {
            Self::StopOld { .. } => members::predict_data_set_aside(etcd),
            Self::RetireOld { .. } => members::predict_retired(etcd),
            Self::ActivateRestoredData { .. } => etcd.has_data = true,
            Self::ClearWorkingFiles { .. } => etcd.staging = None,
            Self::Salvage { .. } | Self::StageData { .. } | Self::Commit { .. } => {}
        }
    }
}

impl fmt::Display for RestoreStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Salvage { is_live: true, .. } => f.write_str("save a snapshot of it in the state folder"),
            Self::Salvage { is_live: false, .. } => f.write_str("copy its database to the state folder"),
            Self::StageData { restoring, .. } => {
                write!(
                    f,
                    "build the restored data (generation {}) beside the present data",
                    restoring.generation.number
                )
            }
            Self::Commit { .. } => f.write_str("mark the restore as final, so that --abandon no longer applies"),
            Self::StopOld { .. } => f.write_str("stop the old member and set its data aside"),
            Self::RetireOld { .. } => {
                f.write_str("stop the old member, set its data aside and delete its private keys")
            }
            Self::ActivateRestoredData { .. } => f.write_str("move the restored data into place"),
            Self::ClearWorkingFiles { .. } => f.write_str("delete the restore's working files"),
        }
    }
}
