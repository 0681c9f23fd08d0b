//! The course of every command that changes a cluster: lock, observe, plan, preflight, ask, apply, verify.

use std::ops::ControlFlow::{self, Break, Continue};

use futures::future::{join_all, join3};
use tokio::{sync::SetOnce, task::unconstrained};

use super::{
    Context, Intent, LockHolder, PlanInputs, Restore, RestoreSource, chronicle::Chronicle, execute::Executor, version,
};
use crate::{
    adoption::Findings,
    apply::{Apply, wait},
    background::with_background,
    ca, clients,
    diagnose::{Problem, diagnose},
    difference::SettingChange,
    error::{Error, ErrorId, Exit, Result},
    handoff::{self, Handoff},
    host::HostName,
    monitoring,
    observe::{Observed, Observer},
    plan::{Plan, Refusal, Step},
    preflight, random,
    report::table,
};

/// A run makes at most this many plans. Members that were brought back can fail again, but not for ever.
pub(super) const MAX_ROUNDS: usize = 3;

pub struct Outcome<'a> {
    pub observer: Observer<'a>,
    /// The steps of all of the run's plans.
    pub steps: Vec<Step>,
    /// True if a step or `--fix` has changed anything.
    pub changed: bool,
    /// True if the state folder knew no cluster before this run.
    pub is_new: bool,
    /// The hand-off as it was before the last plan.
    handoff: Handoff,
}

impl Outcome<'_> {
    pub fn verdict(&self) -> &'static str {
        if self.changed { "Done" } else { "Nothing to change" }
    }

    /// Returns the hand-off as the run has left it. The hosts are read again only if it can have changed.
    pub async fn handoff(&self) -> Result<Handoff> {
        if !may_change_handoff(&self.observer, &self.steps) {
            return Ok(self.handoff.clone());
        }
        self.observer.observe().await?;
        handoff::observe(&self.observer).await
    }
}

fn may_change_handoff(observer: &Observer, steps: &[Step]) -> bool {
    !steps.is_empty() && observer.cluster.node_hosts().next().is_some()
}

/// Carries out `intent`. Returns `None` after a dry run.
pub async fn run<'a>(context: &Context<'a>, intent: Intent) -> Result<Option<Outcome<'a>>> {
    context.report.set_unchanged();
    preflight::require_known_ignores(context.cluster)?;
    let holder = (!context.dry_run).then(|| LockHolder::new(intent.command())).transpose()?;
    let hosts = intent.hosts(context)?;
    let observer =
        with_background(version::warm_up(context, &intent), context.connect(&hosts, holder.as_ref())).await?;
    let is_new = observer.peek(|last| last.record.as_ref().is_none_or(|record| record.cluster_id.is_none()));

    if let Some(found) = observer.peek(Findings::new).filter(|_| intent == Intent::Adopt) {
        context.report.set("found", &found);
        if context.dry_run { context.report.print(found.to_string()) } else { context.report.note(found.to_string()) }
    }

    let apply = Apply::new(&observer, context.report, context.stall_timeout);
    let (steps, settings, fixed, handoff) = Default::default();
    let (executor, chronicle) = (Executor::new(&apply), Chronicle::read(&apply).await);
    let mut run = Run { context, apply: &apply, executor, chronicle, steps, settings, fixed, handoff };
    let result = run.plan_and_apply(intent.clone(), holder.as_ref()).await;
    let Run { executor, chronicle, steps, fixed, handoff, .. } = run;
    if !context.dry_run && result.is_ok() && (executor.has_changed() || intent == Intent::Up) {
        monitoring::update_files(&observer, context.report)
            .unwrap_or_else(|error| context.report.warn(error.headline()));
    }
    if !context.dry_run {
        // The history and `close` queue their scripts when first polled, so each host gets them all in one round trip.
        // Without `unconstrained`, tokio could put off one of those scripts until after `leave` has ended the shell.
        let done_hosts = observer.fleet.connected().filter(|_| !may_change_handoff(&observer, &steps));
        let leave = async { done_hosts.for_each(|host| host.session.leave()) };
        unconstrained(join3(chronicle.end(&intent, result.is_ok()), apply.close(), leave)).await;
    }
    let has_changed = executor.has_changed();
    if has_changed {
        context.report.set_changed();
    }
    // The other exit codes promise that nothing has changed.
    result.map_err(|error| if has_changed { Error { exit: Exit::Failed, ..error } } else { error })?;
    let changed = has_changed || fixed.steps().next().is_some();
    Ok((!context.dry_run).then_some(Outcome { observer, steps, changed, is_new, handoff }))
}

struct Run<'a> {
    context: &'a Context<'a>,
    apply: &'a Apply<'a>,
    executor: Executor<'a>,
    chronicle: Chronicle<'a>,
    steps: Vec<Step>,
    settings: Vec<SettingChange>,
    fixed: preflight::PlannedFixes,
    handoff: Handoff,
}

impl Run<'_> {
    /// Only a run with a `holder` has locked the hosts. Without one, this is a dry run.
    async fn plan_and_apply(&mut self, mut intent: Intent, holder: Option<&LockHolder>) -> Result<()> {
        for round in 0..MAX_ROUNDS {
            let (plan, scope) = self.plan_with_scope(&intent, self.context.fix && round == 0).await?;
            let runs_unasked = |plan: &&Plan| holder.is_some() && !plan.needs_consent && !plan.asks_on_terminal;
            let steps: Vec<Step> = plan.iter().filter(runs_unasked).flat_map(Plan::steps).cloned().collect();
            let uploads = join_all(steps.iter().map(|step| step.upload_ahead(self.apply, &scope.hosts_are_fit)));
            if with_background(uploads, self.check_and_apply(plan, &scope, &intent, holder)).await?.is_break() {
                return Ok(());
            }
            intent = intent.next_round();
            self.apply.observer.observe().await?;
        }
        let error = Error::failed(ErrorId::Unhealthy, "members keep failing after they are started");
        Err(wait::with_diagnosis(self.apply, error, self.apply.observer.last()).await)
    }

    /// Has the hosts pass preflight, and carries out the plan. `Continue` means that the run needs another plan.
    async fn check_and_apply(
        &mut self,
        plan: Result<Plan, Refusal>,
        scope: &preflight::Scope,
        intent: &Intent,
        holder: Option<&LockHolder>,
    ) -> Result<ControlFlow<()>> {
        let observer = self.apply.observer;
        if !scope.is_empty() {
            preflight::require(observer, scope, self.context.report, &mut self.fixed).await?;
        }
        // Preflight may have had no host to check, or may have passed although a host that the plan leaves alone failed.
        let _ = scope.hosts_are_fit.set(());
        let mut plan = plan?;
        self.chronicle.guard_settings_of_others(&mut plan);
        self.announce(&plan);
        let Some(holder) = holder else { return self.end_dry_run(plan).map(Break) };
        self.ask_for_consent(&plan)?;
        self.executor.prepare(&plan).await?;
        if !self.executor.has_changed() && plan.changes_anything() {
            observer.fleet.log_to(observer.keyring.folder.new_log(intent.command())?);
        }
        if plan.changes_anything() {
            self.chronicle.begin(holder, &plan.difference.settings).await;
        }
        self.executor.execute(&plan).await?;
        if plan.needs_another_plan {
            return Ok(Continue(()));
        }
        self.verify(intent).await?;
        plan.left_undone.map_or(Ok(Break(())), Err)
    }

    /// Makes a plan, and says what preflight is to check for it. A refusal is returned only if preflight can add to it.
    async fn plan_with_scope(
        &mut self,
        intent: &Intent,
        fix: bool,
    ) -> Result<(Result<Plan, Refusal>, preflight::Scope)> {
        let (observer, dry_run) = (self.apply.observer, self.context.dry_run);
        let version = version::for_intent(&observer.cluster, &observer.last(), intent).await?;
        let inputs = PlanInputs { version, fresh_token: random::hex::<16>()? };
        let mut plan = self.plan(intent, &inputs).await?;
        if let (Err(Refusal::OwnCaNotReady(error)), false) = (&plan, dry_run) {
            ca::await_own_ca(self.apply, error.clone()).await?;
            plan = self.plan(intent, &inputs).await?;
        }
        let blocking = match &plan {
            Ok(plan) => plan.preflight_hosts.clone(),
            // Preflight finds the same fault, and all others that these hosts have.
            Err(Refusal::Unfit { to_install, .. }) => to_install.clone(),
            Err(refusal) if refusal.is_about_health() => {
                return Err(wait::with_diagnosis(self.apply, refusal.clone().into(), observer.last()).await);
            }
            Err(refusal) => return Err(refusal.clone().into()),
        };
        let mut scope =
            preflight::Scope { blocking, version, kubernetes: None, fix, dry_run, hosts_are_fit: SetOnce::new() };
        if !scope.is_empty() {
            scope.kubernetes = self.handoff.kubernetes.source_for_preflight(observer);
        }
        Ok((plan, scope))
    }

    /// The outer error is a failure to observe the hand-off.
    async fn plan(&mut self, intent: &Intent, inputs: &PlanInputs) -> Result<Result<Plan, Refusal>> {
        let observer = self.apply.observer;
        self.handoff = handoff::observe(observer).await?;
        match intent {
            Intent::Restore(Restore { source: RestoreSource::Member(_), .. }) => observer.add_evidence_to_last().await,
            Intent::Upgrade => {
                observer.add_drift_to_last().await;
                self.handoff.kubernetes.read_upgrade_target(&observer.cluster)?;
            }
            Intent::IssueClient { user, files } => clients::add_access_to_last(observer, user, files).await?,
            Intent::RemoveNodes(hosts) => self.handoff.kubernetes.read_unmanaged_pods(observer, hosts).await?,
            _ => {}
        }
        Ok(observer.peek(|observed| super::plan(&observer.cluster, observed, &self.handoff, intent, inputs)))
    }

    /// Puts the steps in the JSON result, and shows the warnings.
    fn announce(&mut self, plan: &Plan) {
        self.steps.extend(plan.steps().cloned());
        let planned = self.steps.iter().map(|step| (step.host().map(HostName::as_str), step.to_string()));
        self.context.report.set_steps(self.fixed.steps().chain(planned));
        self.settings.extend(plan.difference.settings.clone());
        self.context.report.set("settings", &self.settings);
        if self.context.report.is_verbose() {
            self.context.report.set("files", &plan.difference.files);
        }
        plan.warnings.iter().for_each(|warning| self.context.report.warn(warning));
    }

    fn end_dry_run(&self, plan: Plan) -> Result<()> {
        let Context { report, detailed_exit_code, .. } = *self.context;
        plan.left_undone.iter().for_each(|error| report.warn(error.headline()));
        report.print(describe(&plan));
        if report.is_verbose() && !plan.difference.files.is_empty() {
            report.print_verbatim(diffs(&plan));
        }
        if plan.changes_anything() || self.fixed.steps().next().is_some() {
            return Ok(());
        }
        report.set_nothing_would_change();
        // Exit code 0 would promise that the cluster is as the inventory says.
        plan.left_undone.filter(|_| detailed_exit_code).map_or(Ok(()), Err)
    }

    fn ask_for_consent(&self, plan: &Plan) -> Result<()> {
        let report = self.context.report;
        let asks = plan.needs_consent || plan.asks_on_terminal && report.can_ask();
        let shown = if asks { Some(describe(plan)) } else { describe_settings(plan) };
        shown.into_iter().for_each(|text| report.note(text));
        if !plan.difference.files.is_empty() {
            report.debug(diffs(plan));
        }
        if !asks {
            return Ok(());
        }
        let details = plan.difference.settings.iter().map(|change| (change.name.clone(), change.values())).collect();
        report.require_consent(self.context.yes).map_err(|error| Error { details, ..error })
    }

    /// `up` and `adopt` succeed only if the whole cluster is healthy. The other commands have waited for what they changed, and
    /// only warn of the problems that are left.
    async fn verify(&self, intent: &Intent) -> Result<()> {
        // After a reset there may be no cluster to report on.
        if matches!(intent, Intent::ResetAll { .. } | Intent::ResetHosts(_)) {
            return Ok(());
        }
        if matches!(intent, Intent::Up | Intent::Adopt) {
            self.await_health().await?;
        }
        let observed = self.observe_again_if(|problems| !problems.is_empty()).await?;
        for problem in diagnose(&self.apply.observer.cluster, &observed) {
            let place = problem.host.map(|host| format!("{host}: ")).unwrap_or_default();
            self.context.report.warn(format!("{place}{}; {}", problem.message, problem.help));
        }
        Ok(())
    }

    async fn await_health(&self) -> Result<()> {
        let are_warnings = |problems: &[Problem]| problems.iter().all(Problem::is_warning);
        let observed = self.observe_again_if(|problems| !are_warnings(problems)).await?;
        let failure = Error::failed(ErrorId::Unhealthy, "the cluster is not healthy");
        // Waiting is of no use, because nobody is going to promote a learner that the plan has left alone.
        if observed.learner().is_some() {
            return Err(wait::with_diagnosis(self.apply, failure, observed).await);
        }
        let is_healthy = |observed: &Observed| are_warnings(&diagnose(&self.apply.observer.cluster, observed));
        wait::until(self.apply, None, failure, observed, is_healthy, |_, _| true).await
    }

    /// Returns the last observation, or a new one if the last shows problems that the steps since may have cured.
    async fn observe_again_if(&self, are_serious: impl Fn(&[Problem]) -> bool) -> Result<Observed> {
        let last = self.apply.observer.last();
        let is_in_doubt = self.executor.has_changed() && are_serious(&diagnose(&self.apply.observer.cluster, &last));
        if is_in_doubt { self.apply.observer.observe().await } else { Ok(last) }
    }
}

fn describe(plan: &Plan) -> String {
    if plan.is_empty() {
        return "Nothing to change.".into();
    }
    let row =
        |step: &Step| vec![String::new(), step.host().map_or("cluster".into(), HostName::to_string), step.to_string()];
    let more = if plan.needs_another_plan { "\nThe rest is planned once these steps are done." } else { "" };
    let settings = describe_settings(plan).map(|settings| settings + "\n").unwrap_or_default();
    format!("{settings}Plan:\n{}{more}", table(&plan.steps().map(row).collect::<Vec<_>>()))
}

fn describe_settings(plan: &Plan) -> Option<String> {
    let settings = &plan.difference.settings;
    (!settings.is_empty()).then(|| format!("Settings:\n{}", SettingChange::table(settings)))
}

fn diffs(plan: &Plan) -> String {
    plan.difference.files.iter().map(|file| format!("\n{}", file.diff)).collect()
}
