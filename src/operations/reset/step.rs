//! The steps that only a reset takes.
#![deny(clippy::wildcard_enum_match_arm)]

use std::fmt;

use crate::{
    gate::Risk,
    host::HostName,
    observe::{Installation, Observed},
    plan::Action,
    report::list,
    state::Record,
};

#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(test, derive(strum::EnumCount))]
pub enum ResetStep {
    Uninstall {
        host: HostName,
    },
    /// Moves the state folder's keys and hand-off aside, and saves this record.
    ForgetCluster(Option<Record>),
    /// Saves `record`, which no longer lists `hosts` as lost.
    ForgetLost {
        hosts: Vec<HostName>,
        record: Record,
    },
}

impl Action for ResetStep {
    fn host(&self) -> Option<&HostName> {
        match self {
            Self::Uninstall { host } => Some(host),
            Self::ForgetCluster(_) | Self::ForgetLost { .. } => None,
        }
    }

    fn risk(&self) -> Risk {
        match self {
            Self::Uninstall { .. } => Risk::AcceptedOutage,
            Self::ForgetCluster(_) | Self::ForgetLost { .. } => Risk::None,
        }
    }

    fn changes_anything(&self) -> bool {
        true
    }

    fn predict(&self, cluster: &mut Observed) {
        match self {
            Self::Uninstall { host } => {
                cluster.installation_mut(host).into_iter().for_each(|etcd| *etcd = Installation::default())
            }
            Self::ForgetCluster(_) | Self::ForgetLost { .. } => {}
        }
    }
}

impl fmt::Display for ResetStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Uninstall { .. } => {
                f.write_str("stop etcd, set its data aside, and remove its programs, config and keys")
            }
            Self::ForgetCluster(_) => {
                f.write_str("move the CAs and the hand-off aside in the state folder, and forget the cluster")
            }
            Self::ForgetLost { hosts, .. } => write!(f, "forget {} in the state folder", list(hosts)),
        }
    }
}
