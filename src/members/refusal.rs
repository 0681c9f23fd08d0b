//! Why members cannot be created or changed, and the error that tells the operator.

use crate::{
    error::{Error, ErrorId},
    etcd::Url,
    host::HostName,
    plan::Refusal,
    report::{list, list_is_or_are},
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum MemberRefusal {
    NoCluster,
    CreationUnfinished,
    /// An interrupted creation had these initial members, and the inventory now lists others.
    OtherInitialMembers(Vec<String>),
    /// These voters run, but their hosts do not answer, so they cannot be locked.
    TooFewLocked(Vec<HostName>),
    /// The command needs these members, and they do not answer or have no data.
    Unavailable(Vec<HostName>),
    /// The host holds another cluster, or an earlier generation of this one.
    OtherCluster(HostName),
    AllDataGone,
    LostData(HostName),
    /// An interrupted creation has put the host's data in this folder, and the inventory now names another.
    CreatedElsewhere {
        host: HostName,
        data_dir: String,
    },
    /// The inventory changes the peer URL, which is part of a member's identity.
    Moved {
        host: HostName,
        from: String,
        to: String,
    },
    /// The inventory changes the peer URL of a member that has no peer from which to get its data again.
    OnlyMemberMoved {
        host: HostName,
        from: String,
        to: String,
        is_up: bool,
    },
    /// The state folder's cluster works on these hosts, and the inventory lists none of them.
    UnlistedCluster(Vec<HostName>),
    /// This member works, but would not start again, for this reason.
    CouldNotStartAgain(HostName, String),
    /// etcd accepts no new member while these are down.
    Degraded {
        down: Vec<HostName>,
        new: HostName,
    },
    LearnerInTheWay(HostName),
    /// `host` would get the name or the peer URL of the member on `by`.
    Taken {
        host: HostName,
        by: HostName,
        peer_url: Url,
    },
    NotListed(HostName),
    NotAMember {
        host: HostName,
        members: Vec<HostName>,
    },
    AlreadyAMember(HostName),
}

impl From<MemberRefusal> for Refusal {
    fn from(refusal: MemberRefusal) -> Self {
        let is_about_health = matches!(refusal, MemberRefusal::Unavailable(_) | MemberRefusal::Degraded { .. });
        let error = Box::new(refusal.into());
        if is_about_health { Self::Unhealthy(error) } else { Self::Other(error) }
    }
}

impl From<MemberRefusal> for Error {
    fn from(refusal: MemberRefusal) -> Self {
        use MemberRefusal::*;
        match refusal {
            NoCluster => Self::refused(ErrorId::NoCluster, "there is no cluster on these hosts").help("run `quorate up`"),
            CreationUnfinished => Self::refused(ErrorId::Unfinished, "the creation of the cluster was interrupted")
                .help("run `quorate up` to finish it"),
            OtherInitialMembers(members) => Self::refused(
                ErrorId::OtherFounders,
                format!("the creation of the cluster was interrupted, and can go on only with the same members: {}", list(members)),
            )
            .help("list exactly these members in the inventory and run `quorate up`, or start over with `quorate reset`"),
            TooFewLocked(hosts) => Self::refused(
                ErrorId::Locked,
                format!("quorate must lock a majority of the running members, and {} not reachable over SSH", list_is_or_are(hosts)),
            )
            .help("run `quorate status` to see why SSH fails"),
            Unavailable(hosts) => Self::refused(
                ErrorId::Degraded,
                format!("{} down, unreachable or without data, so this command cannot run", list_is_or_are(hosts)),
            ),
            OtherCluster(host) => Self::refused(
                ErrorId::OtherCluster,
                format!("{host} belongs to another cluster, or to an earlier generation of this one"),
            )
            .help(format!(
                "if the other cluster is no longer in use, run `quorate reset {host}` to uninstall its etcd; the data is kept"
            )),
            AllDataGone => Self::refused(ErrorId::DataGone, "there was a cluster here, and none of its members has any data left")
                .help("bring the cluster back with `quorate restore FILE`, or give it up with `quorate reset`"),
            LostData(host) => {
                Self::refused(ErrorId::LostData, format!("{host} has lost its data, so it must not rejoin under its old member id"))
                    .help(format!("run `quorate member replace {host}`"))
            }
            CreatedElsewhere { host, data_dir } => {
                Self::refused(ErrorId::Moved, format!("the interrupted creation has put the data of {host} in {data_dir}"))
                    .help(format!("set etcd.data_dir to {data_dir} and run `quorate up`, or start over with `quorate reset`"))
            }
            Moved { host, from, to } => {
                Self::refused(ErrorId::Moved, format!("the peer URL of {host} is {from}, and the inventory makes it {to}"))
                    .help(format!(
                        "change the inventory back; if the new URL is to stay, let {host} join as a new member with `quorate member replace {host}`"
                    ))
            }
            OnlyMemberMoved { host, from, to, is_up } => {
                let again = if is_up { " --again" } else { "" };
                Self::refused(ErrorId::Moved, format!("the peer URL of {host} is {from}, and the inventory makes it {to}"))
                    .help(format!(
                        "change the inventory back; if the new URL is to stay, rebuild the cluster there with `quorate restore --from-member {host}{again}`"
                    ))
            }
            UnlistedCluster(hosts) => Self::refused(
                ErrorId::OtherCluster,
                format!("the state folder belongs to the working cluster on {}, which this inventory does not list as etcd", list(&hosts)),
            )
            .help(format!(
                "for a drill, give the inventory another name or pass another --state-dir; to change that cluster, list its hosts; to end it, give `restore` or `reset` --lost {}",
                hosts.iter().map(HostName::as_str).collect::<Vec<_>>().join(",")
            )),
            CouldNotStartAgain(host, why) => {
                Self::refused(ErrorId::Degraded, format!("etcd on {host} would not start again, because {why}"))
                    .help("cure anything that `quorate status` reports on that host, then run `quorate up`")
            }
            Degraded { down, new } => {
                let help = match down.as_slice() {
                    [dead] => format!("bring {dead} back, or run `quorate member replace {dead} --with {new}`"),
                    _ => "bring those members back, or remove them with `quorate member remove`".into(),
                };
                Self::refused(ErrorId::Degraded, format!("{new} cannot join while {} down", list_is_or_are(down))).help(help)
            }
            LearnerInTheWay(host) => {
                Self::refused(ErrorId::Learner, format!("{host} is still a learner, and must be promoted or removed first"))
                    .help(format!("run `quorate member remove {host}`"))
            }
            Taken { host, by, peer_url } => Self::refused(
                ErrorId::Taken,
                format!("{host} would have the name or the peer URL of the member {by} at {peer_url}"),
            )
            .help(format!("give {host} a name and an address of its own, or run `quorate member replace {by} --with {host}`")),
            NotListed(host) => Self::usage(ErrorId::NotListed, format!("the inventory does not list {host} with the role etcd"))
                .help(format!("add `{host}: {{ address: ..., roles: [etcd] }}` under `hosts` in the inventory")),
            NotAMember { host, members } => Self::usage(ErrorId::NotAMember, format!("{host} is not a member"))
                .help(format!("the members are {}", list(members))),
            AlreadyAMember(host) => Self::usage(ErrorId::AlreadyAMember, format!("{host} is a member already"))
                .help("name a host that is not a member, or use `quorate member remove`"),
        }
    }
}
