//! The course of every command that changes a cluster: lock, observe, plan, preflight, ask, apply, verify.

use std::collections::BTreeSet;

use super::{Options, version};
use crate::{
    apply::Apply,
    error::{Error, ErrorId, Exit, Result},
    host::HostName,
    inventory::Cluster,
    observe::{HostSelection, Observed, Observer, diagnose},
    plan::{self, CertRefusal, Given, Intent, Plan, RecoveryIntent, Refusal, Step},
    preflight, random,
    report::{Report, table},
};

/// Members that were brought back can fail again, but not for ever.
const MOST_ROUNDS: usize = 3;

pub struct Operation<'a> {
    pub options: &'a Options,
    pub report: &'a Report,
    /// As the user typed it, for the lock and the log.
    pub command: &'static str,
    pub intent: Intent,
    pub selection: HostSelection,
    /// Whether preflight mends what it can.
    pub fix: bool,
}

pub struct Outcome<'a> {
    pub observer: Observer<'a>,
    pub steps: Vec<Step>,
    /// By a step, or by `--fix`.
    pub changed: bool,
    /// Whether the state folder knew no cluster before this run.
    pub is_new: bool,
}

impl Outcome<'_> {
    pub fn verdict(&self) -> &'static str {
        if self.changed { "Done" } else { "Nothing to change" }
    }
}

impl Operation<'_> {
    /// `None` after a dry run.
    pub async fn run<'c>(&self, cluster: &'c Cluster) -> Result<Option<Outcome<'c>>> {
        self.report.set_unchanged();
        preflight::require_known_ignores(cluster)?;
        let holder = (!self.options.dry_run).then(|| holder(self.command)).transpose()?;
        let observer = self.options.observer(cluster, &self.selection, holder.as_deref(), self.report).await?;
        let is_new = observer.last().record.is_none_or(|record| record.cluster_id.is_none());
        let mut apply = Apply::new(&observer, self.report, self.options.timeout);
        let mut steps = Vec::new();
        let mut fixed = preflight::Fixed::default();
        let outcome = self.rounds(&observer, &mut apply, &mut steps, &mut fixed).await;
        let changed = apply.has_changed();
        if changed {
            self.report.set_changed();
        }
        // The other exit codes promise that nothing has changed.
        outcome.map_err(|error| if changed { Error { exit: Exit::Failed, ..error } } else { error })?;
        let changed = changed || fixed.steps().next().is_some();
        Ok((!self.options.dry_run).then_some(Outcome { observer, steps, changed, is_new }))
    }

    async fn rounds(
        &self,
        observer: &Observer<'_>,
        apply: &mut Apply<'_>,
        steps: &mut Vec<Step>,
        fixed: &mut preflight::Fixed,
    ) -> Result<()> {
        let mut intent = self.intent.clone();
        for round in 0..MOST_ROUNDS {
            let plan = self.plan(observer, apply, &intent, self.fix && round == 0, fixed).await?;
            steps.extend(plan.steps().cloned());
            let planned = steps.iter().map(|step| (step.host().map(HostName::as_str), step.to_string()));
            self.report.set_steps(fixed.steps().chain(planned));
            plan.warnings.iter().for_each(|warning| self.report.warn(warning));
            if self.options.dry_run {
                self.report.print(describe(&plan));
                return Ok(());
            }
            self.confirm(&plan)?;
            apply.prepare(&plan).await?;
            if !apply.has_changed() && plan.steps().any(Step::changes_anything) {
                observer.fleet.log_to(observer.keyring.folder.new_log(self.command)?);
            }
            apply.run(&plan).await?;
            if !plan.continues {
                return self.verify(observer, apply).await;
            }
            intent = plan.then.unwrap_or(intent);
            observer.observe().await?;
        }
        Err(apply
            .explained(
                Error::failed(ErrorId::Unhealthy, "members keep failing after they are started"),
                observer.last(),
            )
            .await)
    }

    async fn plan(
        &self,
        observer: &Observer<'_>,
        apply: &Apply<'_>,
        intent: &Intent,
        fix: bool,
        fixed: &mut preflight::Fixed,
    ) -> Result<Plan> {
        let (cluster, mut observed) = (observer.cluster, observer.last());
        let given = Given {
            version: version::for_intent(cluster, &observed, intent).await?,
            fresh_token: random::hex::<16>()?,
        };
        let mut plan = plan::make(cluster, &observed, intent, &given);
        if let Err(Refusal::Certs(CertRefusal::OwnCa(unready))) = &plan
            && !self.options.dry_run
        {
            apply.await_own_ca(unready.clone()).await?;
            observed = observer.last();
            plan = plan::make(cluster, &observed, intent, &given);
        }
        let checked: &BTreeSet<HostName> = match &plan {
            Ok(plan) => &plan.checked,
            // Preflight finds the same, and all else that is wrong with these hosts.
            Err(Refusal::Unfit { installed, .. }) => installed,
            Err(refusal) if refusal.is_about_health() => {
                return Err(apply.explained(refusal.clone().into(), observed).await);
            }
            Err(refusal) => return Err(refusal.clone().into()),
        };
        if !checked.is_empty() || fix {
            let scope = preflight::Scope {
                blocking: checked.clone(),
                version: given.version,
                fix,
                dry_run: self.options.dry_run,
            };
            preflight::require(observer, &scope, self.report, fixed).await?;
        }
        Ok(plan?)
    }

    fn confirm(&self, plan: &Plan) -> Result<()> {
        if !plan.asks {
            return Ok(());
        }
        self.report.note(describe(plan));
        let refused = |message| {
            Err(Error::refused(ErrorId::NotConfirmed, message).help("run it again with --yes to agree to this plan"))
        };
        match self.options.yes.then_some(true).or_else(|| self.report.confirm("Go ahead?")) {
            Some(true) => Ok(()),
            Some(false) => refused("the plan was declined"),
            None => refused("this plan needs your consent, and there is no terminal to ask on"),
        }
    }

    /// `up` answers for the whole cluster. The others have waited for what they changed, and only tell of the rest.
    async fn verify(&self, observer: &Observer<'_>, apply: &Apply<'_>) -> Result<()> {
        match self.intent {
            Intent::Up => apply.await_health().await?,
            // What is left to say of a cluster is said by `status`; after a reset there may be none.
            Intent::Recovery(RecoveryIntent::ResetAll { .. } | RecoveryIntent::Reset(_)) => return Ok(()),
            _ => {}
        }
        let problems = |observed: &Observed| diagnose(observer.cluster, observed);
        let mut left = problems(&observer.last());
        if !left.is_empty() && apply.has_changed() {
            left = problems(&observer.observe().await?);
        }
        for problem in left {
            let place = problem.host.map(|host| format!("{host}: ")).unwrap_or_default();
            self.report.warn(format!("{place}{}; {}", problem.message, problem.help));
        }
        Ok(())
    }
}

/// Tells a second operator who is at work. The random part tells this run from any other.
pub fn holder(command: &str) -> Result<String> {
    let user = std::env::var("USER").unwrap_or_else(|_| "somebody".into());
    let machine = sysinfo::System::host_name().unwrap_or_default();
    Ok(format!("{user}@{machine}, `quorate {command}` (process {}, run {})", std::process::id(), random::hex::<3>()?))
}

fn describe(plan: &Plan) -> String {
    if plan.is_empty() {
        return "Nothing to change.".into();
    }
    let row =
        |step: &Step| vec![String::new(), step.host().map_or("cluster".into(), HostName::to_string), step.to_string()];
    let more = if plan.continues { "\nThe rest is planned once these steps are done." } else { "" };
    format!("Plan:\n{}{more}", table(&plan.steps().map(row).collect::<Vec<_>>()))
}
