//! Checks whether hosts are fit for their roles, before anything is installed on them.
//!
//! `run` gathers `evidence` with `survey` (facts about each host) and `flows` (traffic between hosts). The pure
//! functions in `checks`, `kubernetes` and `calico` compare that evidence with the `needs` of each role, and return findings.
//! `wording` and `grid` print the findings, and `fix` repairs what `--fix` can repair.

mod calico;
mod check_result;
mod checks;
mod controller;
mod downloads;
mod evidence;
mod finding;
mod fix;
mod flows;
mod grid;
mod id;
mod kubernetes;
pub mod local;
mod message;
mod needs;
mod run;
mod survey;
mod wording;

use std::collections::BTreeSet;

use check_result::{CheckResult, or_pass};
use evidence::{Evidence, SurveyedHost, UnreachableHost};
use finding::{Blockage, FlowEnd};
pub use finding::{Finding, Status};
pub use id::CheckId;
pub use kubernetes::KubernetesSource;
use message::Message;
pub use run::{PlannedFixes, Run};
use tokio::sync::SetOnce;
pub use wording::report as describe;

use crate::{
    error::{Error, ErrorId, Result},
    etcd::Version,
    host::HostName,
    inventory::{Cluster, advice},
    observe::{Observed, Observer, Origin},
    report::Report,
};

/// The hosts that a plan wants checked, and the options of the run.
pub struct Scope {
    /// The hosts that the plan installs or changes. A failure on any other host does not stop the plan.
    pub blocking: BTreeSet<HostName>,
    /// The version of etcd that the plan installs.
    pub version: Version,
    pub kubernetes: Option<KubernetesSource>,
    pub fix: bool,
    pub dry_run: bool,
    /// Preflight sets this as soon as nothing but the flows between the hosts can still fail.
    pub hosts_are_fit: SetOnce<()>,
}

impl Scope {
    pub fn is_empty(&self) -> bool {
        self.blocking.is_empty() && !self.fix
    }
}

/// Runs the checks for a plan, and fails with every problem of the blocking hosts at once. The fixes are recorded in
/// `fixed`, even when this function fails.
pub async fn require(observer: &Observer<'_>, scope: &Scope, report: &Report, fixed: &mut PlannedFixes) -> Result<()> {
    let mut selected = scope.blocking.clone();
    selected.extend(observer.cluster.hosts.iter().filter(|_| scope.fix).map(|host| host.name.clone()));
    // Only a new cluster has an early upload. With `--fix` the disks are tested again, which an upload would disturb.
    let may_upload = !scope.fix && !scope.dry_run && !observer.peek(Observed::is_bootstrapped);
    let run = Run {
        observer,
        report,
        selected,
        version: scope.version,
        kubernetes: scope.kubernetes.clone(),
        dry_run: scope.dry_run,
        is_for_plan: true,
        hosts_are_fit: may_upload.then_some(&scope.hosts_are_fit),
    };
    let mut findings = if scope.fix { run.fix(fixed).await? } else { run.check().await? };
    let observed = observer.last();
    findings.iter_mut().for_each(|finding| skip_flow_of_down_member(finding, &observed, &scope.blocking));
    report.set("checks", &findings);

    for (host, addressing) in
        scope.blocking.iter().filter_map(|host| Some((host, observed.machine(host)?.addressing.as_ref()?)))
    {
        if !matches!(addressing.origin, Origin::Given | Origin::InUse | Origin::SshAddress) {
            report.note(format!("{host}: uses {}, {}", addressing.ip, addressing.origin));
        }
    }
    for finding in findings.iter_mut().filter(|finding| finding.status == Status::Fail) {
        let would_be_fixed = scope.dry_run && fixed.covers(finding);
        if would_be_fixed || !finding.involves(&scope.blocking) {
            finding.status = Status::Warn;
        }
    }
    wording::warnings(&findings).iter().for_each(|warning| report.warn(warning));
    grid::grids(findings.iter().filter(|it| it.status == Status::Fail)).iter().for_each(|grid| report.note(grid));
    require_no_failures(&findings)
}

/// Turns a failed flow to or from a member that is down into a skip. The plan may be about to repair that very member,
/// so its flows must not stop the plan. A wiped host that the plan installs anew needs its flows like any new host.
fn skip_flow_of_down_member(finding: &mut Finding, observed: &Observed, blocking: &BTreeSet<HostName>) {
    let is_new = |host| blocking.contains(host) && observed.installation(host).is_some_and(|etcd| etcd.is_wiped());
    let is_down =
        |host| observed.member_on(host).is_some_and(|member| member.started && !member.is_up()) && !is_new(host);
    if finding.flow.is_some()
        && finding.status == Status::Fail
        && observed.is_bootstrapped()
        && finding.hosts().any(is_down)
    {
        finding.status = Status::Skip;
        finding.message.push_str(" (one end is a member that is not up)");
    }
}

/// Fails with an error that names every failed check, if any check failed.
pub fn require_no_failures(findings: &[Finding]) -> Result<()> {
    let failures: Vec<&Finding> = findings.iter().filter(|finding| finding.status == Status::Fail).collect();
    if failures.is_empty() { Ok(()) } else { Err(wording::error(&failures)) }
}

/// Rejects an unknown check or host in `--ignore` or `preflight.ignore`, so that a typo does not go unnoticed.
pub fn require_known_ignores(cluster: &Cluster) -> Result<()> {
    let ids: Vec<String> = checks::ids().map(|id| id.to_string()).collect();
    let ids: Vec<&str> = ids.iter().map(String::as_str).collect();
    let hosts: Vec<&str> = cluster.hosts.iter().map(|host| host.name.as_str()).collect();
    for ignore in &cluster.preflight.ignore {
        let unknown = |what, word: &str, valid: &[&str]| {
            let error = Error::usage(ErrorId::Usage, format!("cannot ignore {ignore}: there is no {what} {word}"));
            if valid.contains(&word) { Ok(()) } else { Err(error.help(advice(word, valid))) }
        };
        unknown("check", &ignore.check, &ids)?;
        ignore.host.iter().try_for_each(|host| unknown("host", host.as_str(), &hosts))?;
    }
    Ok(())
}
