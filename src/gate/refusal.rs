//! Why the gate refuses a step, and the error that tells the operator.

use crate::{
    error::{Error, ErrorId},
    etcd::Version,
    host::HostName,
    observe::majority,
    report::list_is_or_are,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum GateRefusal {
    /// Only `up` of the `voters` would stay up and connected. `down` includes those whose health is unknown.
    WouldLoseQuorum {
        voters: usize,
        up: usize,
        down: Vec<HostName>,
    },
    NoQuorum,
    LastVoter,
    /// The cluster works at a later minor version than this one.
    ClusterIsNewer(Version),
    /// This member does not trust the CA that is about to sign, or has a certificate from one that is about to go.
    WouldLockOut {
        host: HostName,
    },
    /// The membership of this host has changed since the plan was made.
    Outdated {
        host: HostName,
    },
}

impl From<GateRefusal> for Error {
    fn from(refusal: GateRefusal) -> Self {
        match refusal {
            GateRefusal::WouldLoseQuorum { voters, up, down } => {
                let needed = majority(voters);
                let because = if down.is_empty() {
                    String::new()
                } else {
                    format!(", since {} down or cut off", list_is_or_are(down))
                };
                Self::refused(
                    ErrorId::WouldLoseQuorum,
                    format!(
                        "this change would cost the quorum: only {up} of {voters} voters would stay up{because}, and a quorum needs {needed}"
                    ),
                )
            }
            GateRefusal::NoQuorum => Self::refused(ErrorId::NoQuorum, "the cluster has no quorum"),
            GateRefusal::ClusterIsNewer(old) => Self::refused(
                ErrorId::NoUpgrade,
                format!("etcd {old} cannot rejoin, because the cluster already works at a later minor version"),
            )
            .help("run `quorate upgrade` again"),
            GateRefusal::LastVoter => Self::refused(ErrorId::LastVoter, "the last voter cannot be removed")
                .help("add another member first, or end the cluster with `quorate reset`"),
            GateRefusal::WouldLockOut { host } => {
                let message = format!("{host} has not moved to the new CA yet, so the next step would lock it out");
                Self::refused(ErrorId::WouldLockOut, message).help("run `quorate certs rotate-ca` again")
            }
            GateRefusal::Outdated { host } => Self::refused(
                ErrorId::Outdated,
                format!("the membership of {host} has changed since the plan was made"),
            )
            .help("run the same command again to make a new plan"),
        }
    }
}
