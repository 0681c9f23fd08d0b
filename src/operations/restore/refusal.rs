//! Why there is no restore, or why a restore stands in the way of another command.

use super::lost_flags;
use crate::{
    error::{Error, ErrorId},
    etcd::{Restoring, wal::LogPosition},
    host::HostName,
    plan::Refusal,
    report::list,
};

pub enum RestoreRefusal<'a> {
    InProgress(&'a Restoring),
    /// The restore that is half done cannot go on as the operator now asks, for this reason.
    Differs(&'a Restoring, String),
    Committed(&'a Restoring),
    AlreadyRestored,
    HasQuorum,
    /// The raft log of the chosen member ends before that of another survivor.
    Stale {
        chosen: (&'a HostName, LogPosition),
        newest: (&'a HostName, LogPosition),
    },
    /// These members do not answer, and were not named with `--lost`.
    Unreachable(Vec<HostName>),
    NoHosts,
    /// This host does not answer, or has no data of this cluster.
    NoSurvivor(HostName),
}

impl From<RestoreRefusal<'_>> for Refusal {
    fn from(refusal: RestoreRefusal) -> Self {
        use RestoreRefusal::*;
        Self::from(match refusal {
            InProgress(restoring) => Error::refused(ErrorId::Restoring, "a restore is half done").help(restoring.help()),
            Differs(restoring, why) => Error::refused(ErrorId::OtherRestore, format!("another restore is half done, and {why}"))
                .help(format!("{}; or add --again to start over, which sets aside what was restored so far", restoring.help())),
            Committed(restoring) => {
                Error::refused(ErrorId::Restoring, "the restore has begun to stop the old members, and cannot be called off")
                    .help(restoring.help())
            }
            AlreadyRestored => Error::refused(ErrorId::AlreadyRestored, "the cluster has been restored from this snapshot already")
                .help("to restore it once more, and discard every write since, add --again"),
            HasQuorum => Error::refused(ErrorId::HasQuorum, "the cluster has a quorum, and a restore would discard its latest writes")
                .help("repair single members with `quorate member replace`; to rebuild the cluster anyway, add --again"),
            Stale { chosen: (chosen, behind), newest: (newest, ahead) } => Error::refused(
                ErrorId::StaleMember,
                format!("{chosen} may lack acknowledged writes: its raft log ends at {behind}, and that of {newest} at {ahead}"),
            )
            .help(format!("restore with --from-member {newest}; to lose those writes on purpose, add --allow-stale")),
            Unreachable(hosts) => {
                Error::refused(ErrorId::SilentMembers, format!("etcd cannot be stopped on {}: no answer", list(&hosts)))
                    .help(format!("bring back every host that you can; for those that are lost for good, add{}", lost_flags(&hosts)))
            }
            NoHosts => Error::refused(ErrorId::NoHosts, "every etcd host of the inventory is lost or was removed")
                .help("list the hosts to restore onto in the inventory"),
            NoSurvivor(host) => Error::refused(ErrorId::NoData, format!("{host} does not answer, or holds no data of this cluster"))
                .help("`quorate status` names the survivor with the newest data; if there is none, run `quorate restore FILE`"),
        })
    }
}
