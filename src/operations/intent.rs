//! What the operator asks for.
#![deny(clippy::wildcard_enum_match_arm)]

use super::{Context, Reboot, Restore, RestoreSource, Rotation};
use crate::{
    calico::HostLinks, clients::ClientFiles, error::Result, etcd::User, host::HostName, observe::HostSelection, random,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Intent {
    Up,
    Adopt,
    ApplyCalico,
    AddMembers(Vec<HostName>),
    RemoveMembers(Vec<HostName>),
    ReplaceMember {
        old: HostName,
        with: Option<HostName>,
    },
    RemoveNodes(Vec<HostName>),
    /// Restarts these members, or all members if none is named.
    Restart(Vec<HostName>),
    Reboot(Reboot),
    MoveLeader(HostName),
    Defrag,
    Upgrade,
    RenewCertificates,
    /// The rest of a renewal, which is planned once the members that it has brought back answer.
    FinishRenewal,
    RotateCa(Rotation),
    IssueClient {
        user: User,
        files: ClientFiles,
    },
    RevokeClient(String),
    Restore(Restore),
    /// The rest of a restore, which is planned once the restored members answer and can say which users they have.
    FinishRestore,
    AbandonRestore,
    /// Ends the cluster. The operator gives up the `lost` members, which do not answer.
    ResetAll {
        lost: Vec<HostName>,
    },
    ResetHosts(Vec<HostName>),
}

impl Intent {
    /// Returns the command as the operator types it, for the lock and the log.
    pub fn command(&self) -> &'static str {
        match self {
            Self::Up => "up",
            Self::Adopt => "adopt",
            Self::ApplyCalico => "calico apply",
            Self::AddMembers(_) => "member add",
            Self::RemoveMembers(_) => "member remove",
            Self::ReplaceMember { .. } => "member replace",
            Self::RemoveNodes(_) => "node remove",
            Self::Restart(_) => "restart",
            Self::Reboot(_) => "reboot",
            Self::MoveLeader(_) => "member move-leader",
            Self::Defrag => "defrag",
            Self::Upgrade => "upgrade",
            Self::RenewCertificates | Self::FinishRenewal => "certs renew",
            Self::RotateCa(_) => "certs rotate-ca",
            Self::IssueClient { .. } => "certs issue",
            Self::RevokeClient(_) => "certs revoke",
            Self::Restore(_) | Self::FinishRestore | Self::AbandonRestore => "restore",
            Self::ResetAll { .. } | Self::ResetHosts(_) => "reset",
        }
    }

    /// Returns the hosts that the run connects to and locks.
    pub(super) fn hosts(&self, context: &Context) -> Result<HostSelection> {
        let with_handoff = HostSelection::with_handoff();
        Ok(match self {
            Self::Restart(_) | Self::MoveLeader(_) | Self::Defrag => HostSelection::members(),
            Self::Reboot(reboot) => with_handoff.and(reboot.hosts.clone()),
            Self::Adopt => HostSelection::for_adoption(random::hex::<16>()?),
            Self::Up | Self::RenewCertificates | Self::FinishRenewal | Self::RotateCa(_) => HostSelection::everyone(),
            Self::RemoveMembers(names) => with_handoff.and(names.clone()),
            Self::ReplaceMember { old: host, .. }
            | Self::Restore(Restore { source: RestoreSource::Member(host), .. }) => {
                with_handoff.and(vec![host.clone()])
            }
            Self::RemoveNodes(hosts) => {
                let addresses = HostLinks::load(&context.keyring.folder)?.addresses();
                with_handoff.and_nodes(hosts.iter().map(|host| (host.clone(), addresses.get(host).copied())).collect())
            }
            Self::ResetHosts(hosts) => with_handoff.and_leftovers_on(hosts.clone()),
            Self::ResetAll { .. } => {
                let listed = context.cluster.hosts.iter().map(|host| host.name.clone());
                with_handoff.and_leftovers_on(listed.chain(context.lost_hosts()?).collect())
            }
            Self::ApplyCalico
            | Self::AddMembers(_)
            | Self::Upgrade
            | Self::IssueClient { .. }
            | Self::RevokeClient(_)
            | Self::Restore(_)
            | Self::FinishRestore
            | Self::AbandonRestore => with_handoff,
        })
    }

    /// Returns what to plan after a plan that continues. A renewal and a restore would start over if planned again.
    pub(super) fn next_round(self) -> Self {
        if self == Self::RenewCertificates {
            Self::FinishRenewal
        } else if matches!(self, Self::Restore(_)) {
            Self::FinishRestore
        } else {
            self
        }
    }

    /// Half-way through a restore, any other command could start old members beside the new ones.
    pub(super) fn may_run_during_a_restore(&self) -> bool {
        matches!(self, Self::Restore(_) | Self::FinishRestore | Self::AbandonRestore | Self::ResetAll { .. })
    }

    /// Returns true if the command stops members without naming any, and so means those of the inventory. `restore` and `reset` check
    /// this themselves, because `--lost` can name the members.
    pub(super) fn needs_a_listed_member(&self) -> bool {
        matches!(self, Self::Upgrade | Self::RotateCa(_)) || *self == Self::Restart(Vec::new())
    }

    /// `certs`, `restore` and `reset` are the ways back from a disaster, so they must work with whichever hosts are left.
    pub(super) fn needs_lock_majority(&self) -> bool {
        match self {
            Self::Up
            | Self::ApplyCalico
            | Self::AddMembers(_)
            | Self::RemoveMembers(_)
            | Self::ReplaceMember { .. }
            | Self::RemoveNodes(_)
            | Self::Restart(_)
            | Self::Reboot(_)
            | Self::MoveLeader(_)
            | Self::Defrag
            | Self::Upgrade => true,
            // An adoption needs every host, and says so itself.
            Self::Adopt => false,
            Self::RenewCertificates
            | Self::FinishRenewal
            | Self::RotateCa(_)
            | Self::IssueClient { .. }
            | Self::RevokeClient(_)
            | Self::Restore(_)
            | Self::FinishRestore
            | Self::AbandonRestore
            | Self::ResetAll { .. }
            | Self::ResetHosts(_) => false,
        }
    }
}
