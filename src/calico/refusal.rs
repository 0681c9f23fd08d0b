//! Why Calico is not installed or changed, and the error that tells the operator.

use super::{Network, rollout::Rollout};
use crate::{
    error::{Error, ErrorId},
    plan::Refusal,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CalicoRefusal {
    /// etcd's auth is off, and the inventory does not say that it should be.
    NoAuth,
    OtherPlugin {
        daemon_set: String,
    },
    OtherNetwork {
        running: Network,
        wanted: Network,
    },
}

/// Requires that Kubernetes has no pod network yet, or the Calico that quorate applied for the `wanted` network.
pub fn require_own_network(rollout: &Rollout, wanted: Network) -> Result<(), CalicoRefusal> {
    match (&rollout.other_plugin, rollout.network) {
        (Some(daemon_set), _) => Err(CalicoRefusal::OtherPlugin { daemon_set: daemon_set.clone() }),
        (None, Some(running)) if running != wanted => Err(CalicoRefusal::OtherNetwork { running, wanted }),
        (None, _) => Ok(()),
    }
}

impl From<CalicoRefusal> for Refusal {
    fn from(refusal: CalicoRefusal) -> Self {
        Error::from(refusal).into()
    }
}

impl From<CalicoRefusal> for Error {
    fn from(refusal: CalicoRefusal) -> Self {
        match refusal {
            CalicoRefusal::NoAuth => {
                Self::refused(ErrorId::NoAuth, "etcd's auth is off, so the key that Calico's hosts get would open all of etcd").help(
                    "give your other clients users with `quorate certs issue` and set `etcd.auth: true`, or accept the risk \
                     with `etcd.auth: false`",
                )
            }
            CalicoRefusal::OtherPlugin { daemon_set } => Self::refused(
                ErrorId::OtherCni,
                format!("Kubernetes has a network that quorate did not set up: the DaemonSet {daemon_set}"),
            )
            .help("remove that network first, or keep it and set `calico.mode: off`"),
            CalicoRefusal::OtherNetwork { running, wanted } => {
                Self::refused(ErrorId::OtherNetwork, format!("Calico runs with {running}, and the inventory asks for {wanted}"))
                    .help("change the inventory back; quorate does not move workloads to another pool or datastore")
            }
        }
    }
}
