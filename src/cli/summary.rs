//! The cluster in one line, with which most commands end.

use crate::{observe::Observed, report::count};

pub fn summary(observed: &Observed) -> String {
    let (voters, up) = (observed.voters().count(), observed.voters().filter(|voter| voter.serves()).count());
    let version = observed.version().map(|version| format!(" of etcd {version}")).unwrap_or_default();
    let members = if up == voters { count(voters, "member") } else { format!("{up} of {}", count(voters, "member")) };
    match observed.can_lose() {
        _ if !observed.has_quorum() => format!("{}{version}, no quorum", count(voters, "member")),
        0 => format!("{members}{version} in quorum, none may fail"),
        spare => format!("{members}{version} in quorum, {spare} may fail"),
    }
}
