//! Why the hand-off is refused, and its wording.

use crate::{
    calico::{Network, Rollout},
    error::{Error, ErrorId},
    plan::Refusal,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Obstacle {
    /// The cluster has auth off, and the inventory does not say that it should.
    NoAuth,
    OtherPlugin {
        daemon_set: String,
    },
    OtherNetwork {
        running: Network,
        wanted: Network,
    },
    Source(Box<Error>),
}

impl Obstacle {
    /// Whether Calico may be applied over what Kubernetes has. `apply` asks again right before it does.
    pub fn check(rollout: &Rollout, wanted: Network) -> Result<(), Self> {
        match (&rollout.rival, rollout.network) {
            (Some(rival), _) => Err(Self::OtherPlugin { daemon_set: rival.clone() }),
            (_, Some(running)) if running != wanted => Err(Self::OtherNetwork { running, wanted }),
            _ => Ok(()),
        }
    }
}

impl From<Obstacle> for Refusal {
    fn from(obstacle: Obstacle) -> Self {
        Self::Calico(obstacle)
    }
}

impl From<Obstacle> for Error {
    fn from(obstacle: Obstacle) -> Self {
        match obstacle {
            Obstacle::NoAuth => {
                Self::refused(ErrorId::NoAuth, "etcd's auth is off, so the key that Calico's hosts get would open all of etcd").help(
                    "set `etcd.auth: true`, once other clients have users (`quorate certs issue`); or accept that with `etcd.auth: false`",
                )
            }
            Obstacle::OtherPlugin { daemon_set } => Self::refused(
                ErrorId::OtherCni,
                format!("Kubernetes has a network that quorate did not set up: the DaemonSet {daemon_set}"),
            )
            .help("remove that network first, or keep it and set `calico.mode: off`"),
            Obstacle::OtherNetwork { running, wanted } => {
                Self::refused(ErrorId::OtherNetwork, format!("Calico runs with {running}, and the inventory asks for {wanted}"))
                    .help("change the inventory back: moving workloads to another pool or datastore is done by hand")
            }
            Obstacle::Source(error) => *error,
        }
    }
}
