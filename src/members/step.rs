//! The steps that change members, each with its host and its risk to the quorum.
#![deny(clippy::wildcard_enum_match_arm)]

use std::fmt;

use super::{Update, predict};
use crate::{
    etcd::{MemberId, Url, Version},
    gate::{MembershipChange, Risk, TrustChange},
    host::HostName,
    observe::Observed,
    plan::Action,
};

#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(test, derive(strum::EnumCount))]
pub enum MemberStep {
    /// Saves a snapshot in the state folder's `backups/`, with this label in its name.
    SaveSnapshot {
        label: String,
    },
    /// Writes the members, as they are at that moment, to the state folder.
    Record,
    /// Changes files, and touches no process.
    Write {
        host: HostName,
        update: Update,
    },
    /// Starts an initial member of a new cluster. What etcd can start without is written `afterwards`.
    Bootstrap {
        host: HostName,
        update: Update,
        without_data: bool,
        afterwards: Box<Update>,
    },
    /// Starts a learner, or a voter that does not work. A process that runs is stopped first.
    Start {
        host: HostName,
        update: Update,
        without_data: bool,
    },
    /// Restarts a member, and ends when it is back. With `outage`, the cluster is too small to keep its quorum.
    Restart {
        host: HostName,
        update: Update,
        outage: bool,
    },
    /// Restarts a member on a copy of its data in the folder that `update` names, and sets the old data aside.
    MoveData {
        host: HostName,
        from: String,
        update: Update,
        outage: bool,
    },
    /// Replaces certificates without a restart, and ends when the member works with them.
    Reissue {
        host: HostName,
        update: Update,
        may_lock_out: bool,
    },
    /// Restarts a member with the files from before its last `Start` or `Restart`.
    RollBack {
        host: HostName,
        outage: bool,
    },
    /// Does what `RollBack` does, for a change that has replaced etcd of version `to`.
    RollBackUpgrade {
        host: HostName,
        to: Version,
    },
    /// Returns to the files from before the member's last `Reissue`.
    RollBackReissue {
        host: HostName,
    },
    /// Stops a member that could not come back from a restart before the next CA signs.
    StopStranded {
        host: HostName,
    },
    /// Stops a member that does not answer, in a cluster in which no voter serves.
    StopSilent {
        host: HostName,
    },
    /// Waits until the members at these peer URLs are up and linked with each other.
    AwaitMembers(Vec<Url>),
    AddLearner {
        host: HostName,
        peer_url: Url,
    },
    /// Waits until the learner has caught up and its links work in both directions, and then makes it a voter.
    Promote {
        host: HostName,
        peer_url: Url,
    },
    /// Removes the learner if it exists. It never removes a voter.
    RemoveLearner {
        host: HostName,
        peer_url: Url,
    },
    Remove {
        host: HostName,
        id: MemberId,
        peer_url: Url,
    },
    /// Stops and disables etcd on a host that is no member, sets its data aside and deletes its keys.
    Retire {
        host: HostName,
    },
    /// Compacts to `revision` and defragments. With `others_serve`, a majority must serve clients meanwhile.
    Defrag {
        host: HostName,
        revision: i64,
        others_serve: bool,
    },
    /// Makes the voter on this host the leader.
    MoveLeader {
        host: HostName,
    },
    ClearNoSpace,
    /// Waits until the cluster as a whole works at this minor version.
    AwaitVersion(Version),
}

impl MemberStep {
    /// Makes the step that writes `update`, unless there is nothing to write.
    pub fn write(host: &HostName, update: Update) -> Option<Self> {
        (!update.is_empty()).then(|| Self::Write { host: host.clone(), update })
    }

    /// Returns the files that the step writes.
    pub fn update(&self) -> Option<&Update> {
        let (Self::Write { update, .. }
        | Self::Bootstrap { update, .. }
        | Self::Start { update, .. }
        | Self::Restart { update, .. }
        | Self::MoveData { update, .. }
        | Self::Reissue { update, .. }) = self
        else {
            return None;
        };
        Some(update)
    }
}

impl Action for MemberStep {
    fn host(&self) -> Option<&HostName> {
        match self {
            Self::Write { host, .. }
            | Self::Bootstrap { host, .. }
            | Self::Start { host, .. }
            | Self::Restart { host, .. }
            | Self::MoveData { host, .. }
            | Self::Reissue { host, .. }
            | Self::RollBack { host, .. }
            | Self::RollBackUpgrade { host, .. }
            | Self::RollBackReissue { host }
            | Self::StopStranded { host }
            | Self::StopSilent { host }
            | Self::AddLearner { host, .. }
            | Self::Promote { host, .. }
            | Self::RemoveLearner { host, .. }
            | Self::Remove { host, .. }
            | Self::Retire { host }
            | Self::MoveLeader { host }
            | Self::Defrag { host, .. } => Some(host),
            Self::SaveSnapshot { .. }
            | Self::Record
            | Self::AwaitMembers(_)
            | Self::ClearNoSpace
            | Self::AwaitVersion(_) => None,
        }
    }

    fn risk(&self) -> Risk {
        match self.clone() {
            Self::Bootstrap { host, without_data: false, .. }
            | Self::Start { host, without_data: false, .. }
            | Self::Restart { host, outage: false, .. }
            | Self::MoveData { host, outage: false, .. }
            | Self::RollBack { host, outage: false }
            | Self::Defrag { host, others_serve: true, .. } => Risk::StopsMember(host),
            Self::Restart { host, outage: true, .. }
            | Self::MoveData { host, outage: true, .. }
            | Self::RollBack { host, outage: true } => Risk::PausesSmallCluster(host),
            Self::RollBackUpgrade { host, to } => Risk::Downgrades { host, to },
            Self::Reissue { host, may_lock_out: true, .. } => Risk::MayLockOut(host),
            Self::StopStranded { host } => Risk::ChangesTrust(TrustChange::StopStranded(host)),
            Self::StopSilent { host } => Risk::StopsSilentMember(host),
            Self::Promote { host, peer_url } => Risk::ChangesMembership(MembershipChange::Promote { host, peer_url }),
            Self::RemoveLearner { host, peer_url } => {
                Risk::ChangesMembership(MembershipChange::RemoveLearner { host, peer_url })
            }
            Self::Remove { host, id, peer_url } => {
                Risk::ChangesMembership(MembershipChange::Remove { host, id, peer_url })
            }
            Self::Retire { host } => Risk::ChangesMembership(MembershipChange::Retire { host }),
            // A member without data has never voted, and a learner does not count towards the quorum.
            Self::Bootstrap { without_data: true, .. }
            | Self::Start { without_data: true, .. }
            | Self::AddLearner { .. } => Risk::None,
            // The member's process keeps running and voting.
            Self::Write { .. }
            | Self::Reissue { may_lock_out: false, .. }
            | Self::RollBackReissue { .. }
            | Self::MoveLeader { .. }
            | Self::Defrag { others_serve: false, .. } => Risk::None,
            Self::SaveSnapshot { .. }
            | Self::Record
            | Self::AwaitMembers(_)
            | Self::ClearNoSpace
            | Self::AwaitVersion(_) => Risk::None,
        }
    }

    fn changes_anything(&self) -> bool {
        !matches!(self, Self::AwaitMembers(_) | Self::AwaitVersion(_))
    }

    fn predict(&self, cluster: &mut Observed) {
        predict::step(self, cluster);
    }
}

impl fmt::Display for MemberStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first = |update: &Update| if update.is_empty() { String::new() } else { format!("{update}, and ") };
        match self {
            Self::SaveSnapshot { .. } => f.write_str("save a snapshot in the state folder"),
            Self::Record => f.write_str("record the members in the state folder"),
            Self::Write { update, .. } | Self::Reissue { update, .. } => update.fmt(f),
            Self::Bootstrap { update, afterwards, .. } if !afterwards.is_empty() => {
                write!(f, "{}start etcd; then {afterwards}", first(update))
            }
            Self::Bootstrap { update, .. } | Self::Start { update, .. } => {
                write!(f, "{}start etcd", first(update))
            }
            Self::Restart { update, .. } => write!(f, "{}restart etcd", first(update)),
            Self::MoveData { from, .. } => {
                write!(f, "stop etcd, copy its data from {from} to etcd.data_dir, and start etcd there")
            }
            Self::RollBack { .. } | Self::RollBackUpgrade { .. } | Self::RollBackReissue { .. } => {
                f.write_str("put the old files back")
            }
            Self::StopStranded { .. } | Self::StopSilent { .. } => f.write_str("stop etcd"),
            Self::AwaitMembers(_) => f.write_str("wait for quorum and for every peer link"),
            Self::AddLearner { peer_url, .. } => write!(f, "add as a learner at {peer_url}"),
            Self::Promote { .. } => f.write_str("catch up, and promote to a voter"),
            Self::RemoveLearner { peer_url, .. } => write!(f, "remove the learner at {peer_url}"),
            Self::Remove { id, peer_url, .. } => write!(f, "remove member {id} at {peer_url}"),
            Self::Retire { .. } => f.write_str("stop and disable etcd, set its data aside and delete its private keys"),
            Self::Defrag { revision, .. } => write!(f, "drop the history before revision {revision}, and defragment"),
            Self::MoveLeader { .. } => f.write_str("take over the leadership"),
            Self::ClearNoSpace => f.write_str("clear the NOSPACE alarm"),
            Self::AwaitVersion(to) => write!(f, "wait until the cluster works at version {}.{}", to.major, to.minor),
        }
    }
}
