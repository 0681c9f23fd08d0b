//! What a step can do to the quorum. Every step states its risk, and the gate judges by that alone.

use crate::{
    etcd::{MemberId, Url, Version},
    host::HostName,
    observe::{Member, Observed},
    pki::TrustDomain,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Risk {
    /// The step takes no voter out of service, and changes neither the voters nor what they trust.
    None,
    /// The member on this host stops serving for a while.
    StopsMember(HostName),
    /// The member on this host stops while it does not answer and no voter serves. Silent members may still form a
    /// quorum among themselves, so the operator is asked first. If either has changed since, this counts as `StopsMember`.
    StopsSilentMember(HostName),
    /// The member on this host keeps running, but its peers may refuse its new certificate.
    MayLockOut(HostName),
    /// The member on this host restarts in a cluster of one or two, which has no quorum meanwhile. The operator is
    /// asked first. If the cluster has grown since, this counts as `StopsMember`.
    PausesSmallCluster(HostName),
    /// The member on this host restarts with an older etcd, which refuses to join a cluster that has moved to a later
    /// minor version. In all else this counts as `PausesSmallCluster`.
    Downgrades {
        host: HostName,
        to: Version,
    },
    /// The step ends a cluster on purpose, as `restore` and `reset` do. The operator is asked first.
    AcceptedOutage,
    ChangesMembership(MembershipChange),
    ChangesTrust(TrustChange),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum MembershipChange {
    /// The voters must have a majority with the learner among them.
    Promote { host: HostName, peer_url: Url },
    /// The member at this peer URL must not have become a voter.
    RemoveLearner { host: HostName, peer_url: Url },
    /// The voters that stay must have a majority.
    Remove { host: HostName, id: MemberId, peer_url: Url },
    /// The host's data is set aside, so a quorum must confirm that the host is no member.
    Retire { host: HostName },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TrustChange {
    /// The next CA starts to sign, so every running member must trust it.
    SwitchCa(TrustDomain),
    /// The old CA is no longer trusted, so no member may still have a certificate from it.
    DropOldCa(TrustDomain),
    /// The member on this host stops, and can start again only when the next CA signs.
    StopStranded(HostName),
}

impl Risk {
    /// Returns true if the cluster must be observed again, and the gate asked, before the step begins.
    pub fn is_gated_before_the_step(&self) -> bool {
        match self {
            Self::None | Self::AcceptedOutage => false,
            // A promotion first waits for the learner to catch up, and asks the gate then.
            Self::ChangesMembership(MembershipChange::Promote { .. }) => false,
            Self::StopsMember(_)
            | Self::StopsSilentMember(_)
            | Self::MayLockOut(_)
            | Self::PausesSmallCluster(_)
            | Self::Downgrades { .. }
            | Self::ChangesMembership(_)
            | Self::ChangesTrust(_) => true,
        }
    }

    /// Returns true if the operator's consent takes the place of the gate.
    pub fn needs_consent(&self) -> bool {
        match self {
            Self::PausesSmallCluster(_)
            | Self::StopsSilentMember(_)
            | Self::Downgrades { .. }
            | Self::AcceptedOutage
            | Self::ChangesTrust(TrustChange::StopStranded(_)) => true,
            Self::None
            | Self::StopsMember(_)
            | Self::MayLockOut(_)
            | Self::ChangesMembership(_)
            | Self::ChangesTrust(TrustChange::SwitchCa(_) | TrustChange::DropOldCa(_)) => false,
        }
    }

    /// Returns the member that must not be the leader when the step begins.
    pub fn leaving_member<'a>(&self, observed: &'a Observed) -> Option<&'a Member> {
        match self {
            Self::StopsMember(host)
            | Self::StopsSilentMember(host)
            | Self::PausesSmallCluster(host)
            | Self::Downgrades { host, .. }
            | Self::ChangesTrust(TrustChange::StopStranded(host)) => observed.member_on(host),
            Self::ChangesMembership(MembershipChange::Remove { peer_url, .. }) => observed.member_at(peer_url),
            Self::None
            | Self::MayLockOut(_)
            | Self::AcceptedOutage
            | Self::ChangesMembership(
                MembershipChange::Promote { .. }
                | MembershipChange::RemoveLearner { .. }
                | MembershipChange::Retire { .. },
            )
            | Self::ChangesTrust(TrustChange::SwitchCa(_) | TrustChange::DropOldCa(_)) => None,
        }
    }
}
