//! The steps of an adoption, each with its host and its risk to the quorum.
#![deny(clippy::wildcard_enum_match_arm)]

use std::fmt;

use crate::{
    etcd::{Adoption, MemberId, Url, layout},
    gate::Risk,
    host::HostName,
    members::{MemberStep, Update},
    observe::Observed,
    pki::{CaId, TrustDomain},
    plan::Action,
};

/// With `outage`, the cluster is too small to keep its quorum while a member restarts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum AdoptionStep {
    /// Makes the CA that signed the server certificates the state folder's, with the key that this host has.
    TakeClientCa { from: HostName, ca: CaId },
    /// Adds the CAs of the old peer certificates to the state folder's list, behind the new CA.
    TrustOldPeerCas(Vec<CaId>),
    /// Writes the record of the adoption.
    Record { host: HostName, adoption: Box<Adoption> },
    /// Restarts a member under quorate's unit, and ends when it is back.
    Convert { host: HostName, update: Box<Update>, outage: bool },
    /// Gives a member its old files again, and starts its old unit.
    PutBack { host: HostName, outage: bool },
    /// Changes the member list. The member's peers cannot dial it until it listens there.
    SetPeerUrl { host: HostName, id: MemberId, to: Url, outage: bool },
    /// Deletes the record of the adoption.
    Finish { host: HostName },
}

impl Action for AdoptionStep {
    fn host(&self) -> Option<&HostName> {
        match self {
            Self::TakeClientCa { .. } | Self::TrustOldPeerCas(_) => None,
            Self::Record { host, .. }
            | Self::Convert { host, .. }
            | Self::PutBack { host, .. }
            | Self::SetPeerUrl { host, .. }
            | Self::Finish { host } => Some(host),
        }
    }

    fn risk(&self) -> Risk {
        match self {
            Self::Convert { host, outage, .. }
            | Self::PutBack { host, outage }
            | Self::SetPeerUrl { host, outage, .. } => {
                if *outage {
                    Risk::PausesSmallCluster(host.clone())
                } else {
                    Risk::StopsMember(host.clone())
                }
            }
            Self::TakeClientCa { .. } | Self::TrustOldPeerCas(_) | Self::Record { .. } | Self::Finish { .. } => {
                Risk::None
            }
        }
    }

    fn changes_anything(&self) -> bool {
        true
    }

    fn predict(&self, cluster: &mut Observed) {
        match self {
            Self::TakeClientCa { ca, .. } => take_client_ca(cluster, ca),
            Self::TrustOldPeerCas(cas) => cluster.keys.trusted.peer.extend(cas.iter().cloned()),
            Self::Record { host, adoption } => {
                cluster.installation_mut(host).into_iter().for_each(|etcd| etcd.adoption = Some(*adoption.clone()));
            }
            Self::Convert { host, update, outage } => {
                MemberStep::Restart { host: host.clone(), update: *update.clone(), outage: *outage }.predict(cluster);
                if let Some(etcd) = cluster.installation_mut(host) {
                    (etcd.unadopted, etcd.unit.command, etcd.unit.masked) = (None, None, false);
                }
            }
            Self::SetPeerUrl { host, to, .. } => {
                cluster.members.iter_mut().filter(|it| it.host == *host).for_each(|it| it.peer_url = to.clone());
            }
            Self::Finish { host } => cluster.installation_mut(host).into_iter().for_each(|etcd| etcd.adoption = None),
            // A plan ends with the wait that follows this step.
            Self::PutBack { .. } => {}
        }
    }
}

pub(super) fn take_client_ca(cluster: &mut Observed, ca: &CaId) {
    *cluster.keys.signer.get_mut(TrustDomain::Client) = Some(ca.clone());
    *cluster.keys.trusted.get_mut(TrustDomain::Client) = [ca.clone()].into();
}

impl fmt::Display for AdoptionStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TakeClientCa { from, .. } => {
                write!(f, "copy the CA for clients and its key from {from} to the state folder")
            }
            Self::TrustOldPeerCas(_) => {
                f.write_str("keep trusting the old CA for peers, until each has a new certificate")
            }
            Self::Record { adoption, .. } if adoption.is_converted => {
                f.write_str("record that the member works under its new unit")
            }
            Self::Record { .. } => write!(f, "record the old settings in {}", layout::ADOPTION),
            Self::Convert { .. } => {
                write!(f, "keep the old files in {}, and restart etcd under quorate's unit", layout::BEFORE_ADOPTION)
            }
            Self::PutBack { .. } => f.write_str("put the old unit and files back, and start that unit"),
            Self::SetPeerUrl { to, .. } => write!(f, "change the peer URL to {to}"),
            Self::Finish { .. } => f.write_str("mark the adoption as finished"),
        }
    }
}
