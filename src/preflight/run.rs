//! Runs preflight: surveys the hosts, probes the flows and evaluates the checks. With `--fix` it then shows the fixes,
//! applies them and checks again.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::future::join_all;
use tokio::sync::SetOnce;

use super::{
    CheckId, CheckResult, Evidence, Finding, KubernetesSource, Status, checks, controller, downloads, fix::Fix, flows,
    survey, wording,
};
use crate::{
    error::{Error, Result},
    etcd::Version,
    host::HostName,
    observe::Observer,
    report::{Event, Report, table},
};

/// How many times a wrong clock is checked again after its time service was started, and the pause before each check.
const CLOCK_RECHECKS: (usize, Duration) = (5, Duration::from_secs(3));

pub struct Run<'a> {
    pub observer: &'a Observer<'a>,
    pub report: &'a Report,
    /// The hosts to check and to fix. The other hosts serve only as the far ends of flows.
    pub selected: BTreeSet<HostName>,
    pub version: Version,
    pub kubernetes: Option<KubernetesSource>,
    pub dry_run: bool,
    /// False if the operator has asked for the checks, and not a plan.
    pub is_for_plan: bool,
    /// See `Scope::hosts_are_fit`. This is `None` if no upload can be waiting for it.
    pub hosts_are_fit: Option<&'a SetOnce<()>>,
}

/// The fixes that a run has planned.
#[derive(Default)]
pub struct PlannedFixes {
    /// Each fix, with its host and the check that asked for it.
    planned: Vec<(HostName, CheckId, Fix)>,
}

impl PlannedFixes {
    pub fn steps(&self) -> impl Iterator<Item = (Option<&str>, String)> {
        self.planned.iter().map(|(host, _, fix)| (Some(host.as_str()), fix.to_string()))
    }

    /// Returns whether a fix is planned for the host and the check of `finding`.
    pub(super) fn covers(&self, finding: &Finding) -> bool {
        self.planned.iter().any(|(host, id, _)| Some(host) == finding.host.as_ref() && *id == finding.id)
    }

    fn describe(&self) -> String {
        let mut hosts = BTreeMap::<String, Vec<&HostName>>::new();
        self.planned.iter().for_each(|(host, _, fix)| hosts.entry(fix.to_string()).or_default().push(host));
        let rows: Vec<_> = hosts.into_iter().map(|(fix, on)| vec![String::new(), wording::hosts(&on), fix]).collect();
        if rows.is_empty() { "Nothing to fix.".into() } else { format!("Fixes:\n{}", table(&rows)) }
    }
}

impl Run<'_> {
    /// Runs every check. No file or process stays behind on any host.
    pub async fn check(&self) -> Result<Vec<Finding>> {
        self.report.phase("check the hosts");
        let Observer { cluster, fleet, keyring, .. } = self.observer;
        let observed = self.observer.last();
        let mut evidence = Evidence::new(cluster, &observed, self.version, &self.selected)?;
        evidence.kubernetes.clone_from(&self.kubernetes);
        survey::survey_all(fleet, &mut evidence).await;
        let check = |evidence: &Evidence| {
            let mut findings = checks::run_all(evidence);
            findings.extend(controller::check(keyring.folder.root(), observed.hosts.len()));
            findings.iter_mut().for_each(|finding| finding.apply_ignores(&cluster.preflight.ignore));
            findings
        };
        if let Some(hosts_are_fit) = self.hosts_are_fit
            && check(&evidence).iter().all(|finding| finding.status != Status::Fail)
        {
            // The link can be measured only on an idle shell, so the waiting uploads get their turn before the flows.
            join_all(fleet.connected().map(|host| host.session.await_idle())).await;
            let _ = hosts_are_fit.set(());
            tokio::task::yield_now().await;
        }
        evidence.flows = flows::probe(fleet, &evidence, flows::plan(&evidence)).await?;
        // A plan that is to run makes its downloads next, before its first step.
        if self.dry_run || !self.is_for_plan {
            evidence.downloads = downloads::probe(fleet, &evidence, self.is_for_plan, self.report).await;
        }
        Ok(check(&evidence))
    }

    /// Applies the fixes, and returns the findings of a second round of checks. A dry run only shows the fixes.
    pub async fn fix(&self, fixed: &mut PlannedFixes) -> Result<Vec<Finding>> {
        let findings = self.check().await?;
        let planned = findings.iter().filter_map(|it| Some((it.host.clone()?, it.id, it.fix.clone()?)));
        fixed.planned = planned.filter(|(host, ..)| self.selected.contains(host)).collect();
        self.report.set("checks", &findings);
        self.report.set_steps(fixed.steps());
        if self.dry_run {
            self.report.print(fixed.describe());
        }
        if self.dry_run || fixed.planned.is_empty() {
            return Ok(findings);
        }
        self.report.note(fixed.describe());
        self.report.set_changed();
        let failed: Vec<_> = join_all(self.selected.iter().map(|host| self.apply(host, fixed))).await.concat();

        let mut findings = self.check().await?;
        let is_being_set = |finding: &Finding| {
            let has_started = |host| fixed.planned.iter().any(|(own, id, _)| own == host && *id == CheckId::TimeSync);
            finding.id == CheckId::Clock
                && finding.status == Status::Fail
                && finding.host.as_ref().is_some_and(has_started)
        };
        let (polls, pause) = CLOCK_RECHECKS;
        for _ in 0..polls {
            if findings.iter().any(is_being_set) {
                tokio::time::sleep(pause).await;
                findings = self.check().await?;
            }
        }
        // A failed fix is only a warning. If the problem remains, its check has just reported it again.
        let failure = |(host, id, error): (&HostName, _, Error)| {
            let help = "remove the cause of this error on the host, then run `quorate preflight --fix` again";
            CheckResult::warn(format!("--fix {}", error.message), help).on(host).into_finding(id)
        };
        findings.extend(failed.into_iter().map(failure));
        Ok(findings)
    }

    /// Applies the fixes of one host, and returns those that failed. A failure does not stop the remaining fixes.
    async fn apply<'h>(&self, name: &'h HostName, fixed: &PlannedFixes) -> Vec<(&'h HostName, CheckId, Error)> {
        let mut failed = Vec::new();
        for (_, id, fix) in fixed.planned.iter().filter(|(host, ..)| host == name) {
            let report_event = |event| self.report.event(Some(name.as_str()), event, fix.to_string());
            report_event(Event::Began);
            let outcome = async { fix.apply(self.observer.fleet.host(name)?).await }.await;
            report_event(if outcome.is_ok() { Event::Done } else { Event::Failed });
            failed.extend(outcome.err().map(|error| (name, *id, error)));
        }
        failed
    }
}
