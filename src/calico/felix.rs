//! Calico under systemd on a host: installs its programs, and starts, awaits and stops Felix.

use std::{
    fmt,
    time::{Duration, Instant},
};

use super::{CalicoHost, Purpose, Settings, layout, source};
use crate::{
    apply::Apply,
    artifact::Origin,
    error::{Error, ErrorId, Result},
    host::{BinDir, Change, Host, HostName},
    report::duration,
    ssh::Script,
};

const POLL_INTERVAL: Duration = Duration::from_millis(300);
/// Felix restarts once or twice while the cluster's settings come into being. This many restarts are a crash loop.
const MAX_RESTARTS: u32 = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Launch {
    Start,
    Restart,
}

impl Launch {
    /// Decides whether Felix must start or restart on a host whose files are `current` or are about to change.
    pub fn needed(host: &CalicoHost, current: bool, purpose: Purpose) -> Option<Self> {
        let is_installing = purpose == Purpose::Install;
        if host.unit.is_running() {
            (!current || is_installing && !host.unit.enabled).then_some(Self::Restart)
        } else {
            // If somebody has stopped Felix, only a command that is about Calico starts it again.
            is_installing.then_some(Self::Start)
        }
    }
}

impl fmt::Display for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Start => "start Calico",
            Self::Restart => "restart Calico",
        })
    }
}

/// Extends `change` to install Calico's programs from `calico.source`.
pub async fn add_programs_to_change(
    apply: &Apply<'_>,
    change: &mut Change,
    host: &HostName,
    settings: &Settings,
) -> Result<()> {
    let Some(folder) = &apply.observer.cluster.calico.source else { return Ok(()) };
    source::require_programs(folder)?;
    let bin_dir = apply.observer.bin_dir(host);
    let programs = layout::programs(&bin_dir).map(|(name, to)| (Origin::File(folder.join(name)), to));
    apply.add_programs(change, host, &programs.each_ref().map(|(origin, to)| (origin, to.clone()))).await?;
    change.require_version_by(&bin_dir.join(layout::NODE), "-v", &format!("v{}", settings.version));
    change.link(layout::CNI, layout::IPAM);
    Ok(())
}

pub fn add_launch_to_change(change: &mut Change, launch: Launch) {
    change.reload_units().enable(layout::UNIT);
    if launch == Launch::Restart {
        change.stop(layout::UNIT);
    }
    change.start(layout::UNIT);
}

/// Extends `change` to delete Calico's programs.
pub fn remove_programs(change: &mut Change, bin_dir: &BinDir) {
    for (_, program) in layout::programs(bin_dir) {
        change.remove(&program);
    }
    change.remove(layout::IPAM).forget_bin_dir();
}

pub async fn await_ready(apply: &Apply<'_>, host: &Host) -> Result<()> {
    const IS_READY: &str = r#"if timeout 10 "$1" -felix-ready >/dev/null 2>&1; then echo ready; fi"#;
    let (began, mut first_restarts) = (Instant::now(), None);
    loop {
        let ask =
            host.run(Script::new("ask Felix", IS_READY).arg(apply.observer.bin_dir(&host.name).join(layout::NODE)));
        let (answer, unit) = futures::try_join!(ask, host.unit(layout::UNIT))?;
        if answer.trim() == "ready" && unit.is_running() {
            return Ok(());
        }
        if unit.restarts.saturating_sub(*first_restarts.get_or_insert(unit.restarts)) >= MAX_RESTARTS {
            return Err(explain_failure(host, "keeps exiting").await);
        }
        if began.elapsed() > apply.stall_timeout {
            return Err(explain_failure(host, &format!("is not ready after {}", duration(apply.stall_timeout))).await);
        }
        apply.progress(Some(&host.name), "waiting for Felix");
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

async fn explain_failure(host: &Host, what_happens: &str) -> Error {
    let journal = host.journal(layout::UNIT, 200).await.unwrap_or_default();
    let latest = |marks: &[&str]| journal.iter().rev().find(|line| marks.iter().any(|mark| line.text.contains(mark)));
    let cause = latest(&["[PANIC]", "[FATAL]", "[ERROR]"]).or(latest(&["[WARNING]"])).or(journal.last());
    let error = Error::failed(ErrorId::CalicoFailed, format!("Calico on {} {what_happens}", host.name)).help(format!(
        "read `journalctl -u calico-node` on {}, fix the cause, then run `quorate calico apply`",
        host.name
    ));
    cause.into_iter().fold(error, |error, line| error.detail(&host.name, format!("{:.400}", line.text)))
}

/// Stops Felix for good and removes its links, routes and firewall rules. With `deregister`, the host's node is also
/// deleted from the datastore, which frees its addresses.
pub async fn stop(apply: &Apply<'_>, host: &Host, deregister: bool) -> Result<()> {
    const DELETE: &str =
        r#"[ ! -x "$1" ] || timeout 10 "$1" delete node "$2" --skip-not-exists --allow-version-mismatch"#;
    let mut change = Change::default();
    change.disable(layout::UNIT).stop(layout::UNIT);
    apply.send(&host.name, change).await?;
    let (name, calicoctl) = (host.name.node_name(), apply.observer.bin_dir(&host.name).join(layout::CALICOCTL));
    if deregister && let Err(error) = host.run(Script::new("delete its node", DELETE).args([&calicoctl, &name])).await {
        apply.report.warn(format!("{}; free its addresses with `calicoctl delete node {name}`", error.headline()));
    }
    host.run(Script::new("remove Calico's links, routes and rules", include_str!("clear.sh"))).await.map(drop)
}
