//! Why there is no restore or reset, and why a restore stands in the way of other commands.

use crate::{
    error::{Error, ErrorId},
    etcd::Restoring,
    host::HostName,
    plan::Refusal,
    report::list,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RecoveryRefusal {
    Restoring(Box<Restoring>),
    /// The restore that is half done cannot go on as asked, for this reason.
    Differs(Box<Restoring>, String),
    Committed(Box<Restoring>),
    AlreadyRestored,
    HasQuorum,
    /// These do not answer, and were not named with `--lost`.
    Silent(Vec<HostName>),
    NoFounders,
    /// It does not answer, or has no data of this cluster.
    NoSurvivor(HostName),
    IsMember(HostName),
    Unknown(HostName),
    Unreachable(Box<Error>),
}

impl From<RecoveryRefusal> for Refusal {
    fn from(why: RecoveryRefusal) -> Self {
        Self::Recovery(why)
    }
}

impl From<RecoveryRefusal> for Error {
    fn from(refusal: RecoveryRefusal) -> Self {
        use RecoveryRefusal::*;
        match refusal {
            Restoring(restoring) => Self::refused(ErrorId::Restoring, "a restore is half done").help(restoring.help()),
            Differs(restoring, why) => Self::refused(
                ErrorId::OtherRestore,
                format!("a restore is half done, and {why}"),
            )
            .help(format!("{}; or add --again to start over, which sets aside what it has restored", restoring.help())),
            Committed(restoring) => Self::refused(
                ErrorId::Restoring,
                "the restore has begun to stop the old members, and cannot be called off",
            )
            .help(restoring.help()),
            AlreadyRestored => {
                Self::refused(ErrorId::AlreadyRestored, "the cluster has been restored from this snapshot already")
                    .help("to do it once more, and discard every write since, add --again")
            }
            HasQuorum => Self::refused(
                ErrorId::HasQuorum,
                "the cluster has a quorum, and a restore would discard its latest writes",
            )
            .help("mend single members with `quorate member replace`; to rebuild it anyway, add --again"),
            Silent(hosts) => {
                let flags: String = hosts.iter().map(|host| format!(" --lost {host}")).collect();
                Self::refused(ErrorId::SilentMembers, format!("etcd cannot be stopped on {}: no answer", list(&hosts)))
                    .help(format!("bring back what can be; for what is lost for good, add{flags}"))
            }
            NoFounders => Self::refused(ErrorId::NoHosts, "every etcd host of the inventory is lost or was removed")
                .help("list the hosts to restore onto"),
            NoSurvivor(host) => Self::refused(
                ErrorId::NoData,
                format!("{host} does not answer, or holds no data of this cluster"),
            )
            .help("`quorate status` names the survivor with the newest data; without one, run `quorate restore FILE`"),
            IsMember(host) => {
                Self::refused(ErrorId::IsAMember, format!("{host} is a member of the cluster")).help(format!(
                    "run `quorate member remove {host}` first; `quorate reset` without a host ends the whole cluster"
                ))
            }
            Unknown(host) => {
                Self::usage(ErrorId::UnknownHost, format!("neither the inventory nor the cluster knows {host}"))
                    .help("list it in the inventory for this run")
            }
            Unreachable(error) => Self { exit: crate::error::Exit::Preflight, ..*error },
        }
    }
}
