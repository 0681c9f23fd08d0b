//! Probes, and pure checks over their results.

use std::collections::BTreeSet;

use crate::{
    error::{Error, Result},
    etcd::Version,
    host::HostName,
    observe::Observer,
    report::Report,
};

/// What a plan asks of preflight.
pub struct Scope {
    /// The hosts being installed or changed. A failure elsewhere does not stop the plan.
    pub blocking: BTreeSet<HostName>,
    /// The etcd that they get.
    pub version: Version,
    pub fix: bool,
    pub dry_run: bool,
}

/// Fails with every problem of the blocking hosts at once.
pub async fn require(observer: &Observer<'_>, scope: &Scope, _report: &Report) -> Result<()> {
    let observed = observer.last();
    let unreachable = scope.blocking.iter().filter_map(|host| observed.hosts.get(host)?.as_ref().err());
    match unreachable
        .map(|error| error.to_string() + &error.help.as_ref().map(|help| format!(" ({help})")).unwrap_or_default())
        .collect::<Vec<_>>()
    {
        problems if problems.is_empty() => Ok(()),
        problems => Err(Error::preflight("preflight", problems.join("\n"))),
    }
}
