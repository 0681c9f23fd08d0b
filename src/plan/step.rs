//! A plan: the very value that is shown, approved and carried out.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use super::{CertStep, Intent, RecoveryStep, Task, Update};
use crate::{
    etcd::{MemberId, Url, User, Version},
    host::HostName,
    pki::TrustDomain,
    report::list,
};

#[derive(Debug, Clone, Default)]
pub struct Plan {
    /// One after another. A stage that fails ends the plan.
    pub stages: Vec<Stage>,
    pub warnings: Vec<String>,
    /// Whether the operator must agree first.
    pub asks: bool,
    /// Whether this only brings members back, and the rest can be planned once they answer.
    pub continues: bool,
    /// What is left to do then, where the same intent would start over.
    pub then: Option<Intent>,
    /// The hosts that must pass preflight: those being installed or reconfigured.
    pub checked: BTreeSet<HostName>,
}

#[derive(Debug, Clone)]
pub struct Stage {
    /// All at once.
    pub steps: Vec<Step>,
    /// If one of them fails: these, one after another.
    pub undo: Vec<Step>,
    /// Whether a failure is only warned of: the hand-off must not fail a command that it follows.
    pub optional: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    MakeCa(TrustDomain),
    IssueAdmin,
    Certs(CertStep),
    Recovery(RecoveryStep),
    /// Into the state folder's `backups/`, under this label.
    Snapshot(String),
    /// Writes the members, as they then are, to the state folder.
    Record,
    /// Changes files, and no process.
    Write {
        host: HostName,
        update: Update,
    },
    /// For a member that does not work. `empty` permits it to start without data.
    Start {
        host: HostName,
        update: Update,
        empty: bool,
    },
    /// Ends when the member is back. With `outage`, the operator has agreed that the quorum goes meanwhile.
    Restart {
        host: HostName,
        update: Update,
        outage: bool,
    },
    /// Replaces certificates, which etcd reads at each handshake. Ends when the member works with them.
    Reissue {
        host: HostName,
        update: Update,
        guarded: bool,
    },
    /// Returns to the files from before the last `Start`, `Restart` or `Reissue`.
    PutBack {
        host: HostName,
        restart: bool,
        outage: bool,
    },
    /// Until these members are up, and linked with each other.
    Await(Vec<Url>),
    AddLearner {
        host: HostName,
        peer_url: Url,
    },
    /// Once it has caught up and its links are up in both directions.
    Promote {
        host: HostName,
        peer_url: Url,
    },
    /// Does nothing where there is no such learner, and never removes a voter.
    DropLearner {
        host: HostName,
        peer_url: Url,
    },
    Remove {
        host: HostName,
        id: MemberId,
        peer_url: Url,
    },
    /// On a host that is no member: stops and disables etcd, sets its data aside and deletes its keys.
    Retire {
        host: HostName,
    },
    /// Compacts to `revision` first. The member goes on voting meanwhile, but serves nobody.
    Defrag {
        host: HostName,
        revision: i64,
        guarded: bool,
    },
    ClearNoSpace,
    /// Until the cluster as a whole works at this minor version.
    AwaitVersion(Version),
    /// All in one step: etcd must know each of them before any gets its role.
    Grant(Vec<User>),
    Revoke(String),
    SetAuth(bool),
    Calico(Task),
}

impl Plan {
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.stages.iter().flat_map(|stage| &stage.steps)
    }

    pub fn is_empty(&self) -> bool {
        self.stages.is_empty()
    }
}

impl Step {
    pub fn host(&self) -> Option<&HostName> {
        match self {
            Self::Write { host, .. }
            | Self::Start { host, .. }
            | Self::Restart { host, .. }
            | Self::Reissue { host, .. }
            | Self::PutBack { host, .. }
            | Self::AddLearner { host, .. }
            | Self::Promote { host, .. }
            | Self::DropLearner { host, .. }
            | Self::Remove { host, .. }
            | Self::Defrag { host, .. }
            | Self::Retire { host } => Some(host),
            Self::Certs(step) => step.host(),
            Self::Recovery(step) => step.host(),
            Self::Calico(task) => task.host(),
            _ => None,
        }
    }

    pub fn update(&self) -> Option<&Update> {
        match self {
            Self::Write { update, .. }
            | Self::Start { update, .. }
            | Self::Restart { update, .. }
            | Self::Reissue { update, .. } => Some(update),
            _ => None,
        }
    }

    pub fn changes_anything(&self) -> bool {
        match self {
            Self::Await(_) | Self::AwaitVersion(_) => false,
            Self::Calico(task) => task.changes_anything(),
            _ => true,
        }
    }
}

/// What it does, in the imperative, without its host.
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let and = |update: &Update| if update.is_empty() { String::new() } else { format!("{update}, and ") };
        match self {
            Self::MakeCa(domain) => write!(f, "set up the CA for {}", domain.pick("clients", "peers")),
            Self::IssueAdmin => f.write_str("issue the admin certificate"),
            Self::Certs(step) => step.fmt(f),
            Self::Recovery(step) => step.fmt(f),
            Self::Snapshot(_) => f.write_str("save a snapshot in the state folder"),
            Self::Record => f.write_str("record the members in the state folder"),
            Self::Write { update, .. } | Self::Reissue { update, .. } => update.fmt(f),
            Self::Start { update, .. } => {
                let (before, after) = update.split_at_start();
                write!(f, "{}start etcd{}{after}", and(&before), if after.is_empty() { "" } else { "; then " })
            }
            Self::Restart { update, .. } => write!(f, "{}restart etcd", and(update)),
            Self::PutBack { .. } => f.write_str("put the old files back"),
            Self::Await(_) => f.write_str("wait for quorum and for every peer link"),
            Self::AddLearner { peer_url, .. } => write!(f, "add as a learner at {peer_url}"),
            Self::Promote { .. } => f.write_str("catch up, and promote to a voter"),
            Self::DropLearner { peer_url, .. } => write!(f, "remove the learner at {peer_url}"),
            Self::Remove { id, peer_url, .. } => write!(f, "remove member {id} at {peer_url}"),
            Self::Retire { .. } => f.write_str("stop and disable etcd, set its data aside and delete its keys"),
            Self::Grant(users) => write!(f, "give {}", grants(users)),
            Self::Defrag { revision, .. } => write!(f, "drop the history before revision {revision}, and defragment"),
            Self::ClearNoSpace => f.write_str("clear the NOSPACE alarm"),
            Self::AwaitVersion(to) => write!(f, "wait until the cluster works at version {}.{}", to.major, to.minor),
            Self::Revoke(name) => write!(f, "delete the etcd user {name}"),
            Self::Calico(task) => task.fmt(f),
            Self::SetAuth(on) => write!(f, "turn etcd's auth {}", if *on { "on" } else { "off" }),
        }
    }
}

fn grants(users: &[User]) -> String {
    let mut names: BTreeMap<Option<&str>, Vec<&str>> = BTreeMap::new();
    users.iter().for_each(|user| names.entry(user.prefix.as_deref()).or_default().push(&user.name));
    list(names.iter().map(|(prefix, names)| {
        let access = prefix.map_or("the role root".into(), |prefix| format!("the keys under {prefix}"));
        format!("the etcd {} {} {access}", if names.len() == 1 { "user" } else { "users" }, list(names))
    }))
}
