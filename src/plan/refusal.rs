//! Why there is no plan, as data; and its wording, in one place.

use std::collections::BTreeSet;

use super::{CertRefusal, GateRefusal, Obstacle, RecoveryRefusal};
use crate::{
    error::{Error, ErrorId},
    etcd::Url,
    host::HostName,
    observe::majority,
    pki::TrustDomain,
    report::list,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Refusal {
    Gate(GateRefusal),
    Calico(Obstacle),
    /// Of the hosts to be `installed`, `host` cannot be. Preflight says why, and what else is wrong with them.
    Unfit {
        installed: BTreeSet<HostName>,
        host: HostName,
        id: ErrorId,
        why: String,
    },
    NoCluster,
    /// These voters run, but their hosts do not answer and so cannot be locked.
    TooFewLocked {
        beyond: Vec<HostName>,
    },
    /// This needs every member, and these do not answer or have no data.
    Absent {
        hosts: Vec<HostName>,
    },
    NoUpgrade(super::upkeep::NoUpgrade),
    /// The cluster's creation was cut short.
    Unfinished,
    OtherFounders {
        founders: Vec<String>,
    },
    /// These hosts are under a CA that the state folder does not have.
    OtherCa {
        hosts: Vec<HostName>,
    },
    /// It holds another cluster, or an older life of this one.
    OtherCluster {
        host: HostName,
    },
    NoCaKey(TrustDomain),
    Certs(CertRefusal),
    Recovery(RecoveryRefusal),
    AllDataGone,
    LostData {
        host: HostName,
    },
    /// The inventory changes something that is part of a member's identity.
    Moved {
        host: HostName,
        what: &'static str,
        from: String,
        to: String,
    },
    /// etcd takes no new member while these are down.
    Degraded {
        down: Vec<HostName>,
        new: HostName,
    },
    LearnerInTheWay {
        learner: HostName,
    },
    Taken {
        host: HostName,
        by: HostName,
        peer_url: Url,
    },
    NotListed {
        host: HostName,
    },
    NotAMember {
        host: HostName,
        members: Vec<HostName>,
    },
    AlreadyAMember {
        host: HostName,
    },
}

impl From<GateRefusal> for Refusal {
    fn from(why: GateRefusal) -> Self {
        Self::Gate(why)
    }
}

impl Refusal {
    /// Whether it comes from the cluster's health, so that a diagnosis belongs with it.
    pub fn is_about_health(&self) -> bool {
        matches!(
            self,
            Self::Gate(GateRefusal::NoQuorum | GateRefusal::WouldLoseQuorum { .. })
                | Self::Degraded { .. }
                | Self::Certs(CertRefusal::InTheWay(_))
                | Self::Absent { .. }
        )
    }
}

fn are(hosts: &[HostName]) -> String {
    format!("{} {}", list(hosts), if hosts.len() == 1 { "is" } else { "are" })
}

impl From<GateRefusal> for Error {
    fn from(why: GateRefusal) -> Self {
        match why {
            GateRefusal::WouldLoseQuorum { voters, up, down } => {
                let needed = majority(voters);
                let since =
                    if down.is_empty() { String::new() } else { format!(", since {} down or cut off", are(&down)) };
                let message = format!(
                    "that would cost the quorum: {up} of {voters} voters would be up and {needed} must be{since}"
                );
                Self::refused(ErrorId::WouldLoseQuorum, message)
            }
            GateRefusal::NoQuorum => Self::refused(ErrorId::NoQuorum, "the cluster has no quorum"),
            GateRefusal::LastVoter => Self::refused(ErrorId::LastVoter, "the last voter cannot be removed")
                .help("add another member first, or end the cluster with `quorate reset`"),
            GateRefusal::WouldLockOut { host } => Self::refused(
                ErrorId::WouldLockOut,
                format!("{host} has not followed the rotation, and would be locked out"),
            )
            .help("run `quorate certs rotate-ca` again"),
            GateRefusal::Outdated { host } => {
                Self::refused(ErrorId::Outdated, format!("the membership of {host} is no longer what the plan assumed"))
                    .help("run this again, to plan afresh")
            }
        }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let refused = |id, message: String, help: String| Self::refused(id, message).help(help);
        match refusal {
            Refusal::Gate(why) => why.into(),
            Refusal::NoUpgrade(why) => why.into(),
            Refusal::TooFewLocked { beyond } => refused(
                ErrorId::Locked,
                format!("a majority of the running members must be locked, and {} out of SSH's reach", are(&beyond)),
                "`quorate status` says why".into(),
            ),
            Refusal::Absent { hosts } => Self::refused(ErrorId::Degraded, format!("{} not in working order", are(&hosts))),
            Refusal::Calico(obstacle) => obstacle.into(),
            Refusal::Unfit { host, id, why, .. } => Self::preflight(id, format!("nothing can be installed on {host}: {why}")),
            Refusal::NoCluster => Self::refused(ErrorId::NoCluster, "there is no cluster on these hosts").help("run `quorate up`"),
            Refusal::Unfinished => Self::refused(ErrorId::Unfinished, "the cluster's creation was cut short").help("run `quorate up` to finish it"),
            Refusal::OtherFounders { founders } => refused(
                ErrorId::OtherFounders,
                format!("a creation was cut short, and can go on only with the same members: {}", list(founders)),
                "list just those and run `quorate up`, or start afresh with `quorate reset`".into(),
            ),
            Refusal::OtherCa { hosts } => refused(
                ErrorId::OtherCa,
                format!("{} under a CA that the state folder does not have", are(&hosts)),
                "bring the cluster's state folder back, or name it with --state-dir; if it is lost, run `quorate certs rotate-ca --take-over`".into(),
            ),
            Refusal::OtherCluster { host } => refused(
                ErrorId::OtherCluster,
                format!("{host} belongs to another cluster, or to an earlier generation of this one"),
                format!("if that is over, run `quorate reset {host}`"),
            ),
            Refusal::NoCaKey(domain) => refused(
                ErrorId::NoCaKey,
                format!("a certificate must be signed, and the key of the {} CA is missing", domain.pick("clients'", "peers'")),
                "bring the key back; if it is lost, run `quorate certs rotate-ca --take-over`".into(),
            ),
            Refusal::Certs(why) => why.into(),
            Refusal::Recovery(why) => why.into(),
            Refusal::AllDataGone => refused(
                ErrorId::DataGone,
                "there was a cluster here, and none of its members has any data left".into(),
                "bring it back with `quorate restore FILE`, or give it up with `quorate reset`".into(),
            ),
            Refusal::LostData { host } => refused(
                ErrorId::LostData,
                format!("{host} has lost its data, and must not rejoin as the member that it was"),
                format!("run `quorate member replace {host}`"),
            ),
            Refusal::Moved { host, what, from, to } => refused(
                ErrorId::Moved,
                format!("the {what} of {host} is {from}, and the inventory makes it {to}"),
                format!("change that back, or have it join anew with `quorate member replace {host}`"),
            ),
            Refusal::Degraded { down, new } => refused(
                ErrorId::Degraded,
                format!("{new} cannot join while {} down", are(&down)),
                match down.as_slice() {
                    [dead] => format!("bring {dead} back, or run `quorate member replace {dead} --with {new}`"),
                    _ => "bring them back, or take them out with `quorate member remove`".into(),
                },
            ),
            Refusal::LearnerInTheWay { learner } => refused(
                ErrorId::Learner,
                format!("{learner} is still a learner, and etcd takes one at a time"),
                format!("run `quorate member remove {learner}`"),
            ),
            Refusal::Taken { host, by, peer_url } => refused(
                ErrorId::Taken,
                format!("{host} would have the name or the peer URL of the member {by} at {peer_url}"),
                format!("give it others, or run `quorate member replace {by} --with {host}`"),
            ),
            Refusal::NotListed { host } => Self::usage(ErrorId::NotListed, format!("the inventory does not list {host} with the role etcd"))
                .help(format!("add `{host}: {{ address: ..., roles: [etcd] }}` to its hosts")),
            Refusal::NotAMember { host, members } => {
                Self::usage(ErrorId::NotAMember, format!("{host} is not a member")).help(format!("the members are {}", list(members)))
            }
            Refusal::AlreadyAMember { host } => Self::usage(ErrorId::AlreadyAMember, format!("{host} is a member already"))
                .help("name a host that is not, or use `quorate member remove`"),
        }
    }
}
