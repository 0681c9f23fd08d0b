//! Why a rotation cannot go on, and the error that tells the operator.

use crate::{
    error::{Error, ErrorId},
    host::HostName,
    plan::Refusal,
    report::list,
};

pub enum RotationRefusal {
    /// These members can be neither restarted nor spared.
    InTheWay(Vec<HostName>),
    /// These members do not answer, and there is no quorum with which to remove them.
    UnreachableWithoutQuorum(Vec<HostName>),
    /// `--finish` was given before the new CA signs.
    NotSwitched,
}

impl From<RotationRefusal> for Refusal {
    fn from(refusal: RotationRefusal) -> Self {
        match refusal {
            RotationRefusal::InTheWay(hosts) => {
                let names = hosts.iter().map(HostName::as_str).collect::<Vec<_>>().join(" ");
                let message = format!("a rotation restarts every member, and cannot count on {}", list(&hosts));
                let help =
                    format!("bring {} back, or run `quorate member remove {names}`; then rotate again", list(&hosts));
                Self::Unhealthy(Error::refused(ErrorId::Degraded, message).help(help).into())
            }
            RotationRefusal::UnreachableWithoutQuorum(hosts) => Error::refused(
                ErrorId::NoQuorum,
                format!("the cluster has no quorum, and no answer comes from {}", list(hosts)),
            )
            .help("bring every host back, or run `quorate certs rotate-ca` with --take-over to go on without them")
            .into(),
            RotationRefusal::NotSwitched => {
                Error::refused(ErrorId::RotationUnfinished, "the old CA cannot be dropped before the new one signs")
                    .help("run `quorate certs rotate-ca` without --finish first")
                    .into()
            }
        }
    }
}
