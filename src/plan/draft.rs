//! A plan being written, beside the cluster as it will be once the steps so far have run.

use std::collections::{BTreeMap, BTreeSet};

use super::{Plan, Refusal, Stage, Step, TimerChange, Update, gate};
use crate::{
    etcd::{Removed, Url, Version},
    host::{Activity, HostName},
    inventory::Cluster,
    observe::{Installation, Member, MemberState, Observed},
    pki::{CaId, Leaf, PerTrustDomain},
    state::Keyring,
};

pub struct Draft<'a> {
    pub cluster: &'a Cluster,
    pub expected: Observed,
    /// What a host without etcd gets.
    pub version: Version,
    /// Who is, or is about to be, on record as removed.
    pub removed: BTreeSet<Removed>,
    /// Whether the hand-off is what the command is for, and not only in its wake.
    pub leads_handoff: bool,
    /// Whether the hand-off's certificates are reissued even where they are not due.
    pub renew_all: bool,
    pub plan: Plan,
}

impl<'a> Draft<'a> {
    pub fn new(cluster: &'a Cluster, observed: &Observed, version: Version) -> Self {
        Self {
            cluster,
            expected: observed.clone(),
            version,
            removed: observed.removed(),
            leads_handoff: false,
            renew_all: false,
            plan: Plan::default(),
        }
    }

    pub fn step(&mut self, step: Step) -> Result<(), Refusal> {
        self.stage([step], [])
    }

    /// Adds a stage, if it has any steps and the gate admits it.
    pub fn stage(
        &mut self,
        steps: impl IntoIterator<Item = Step>,
        undo: impl IntoIterator<Item = Step>,
    ) -> Result<(), Refusal> {
        let is_idle = |step: &Step| matches!(step, Step::Write { update, .. } if update.is_empty());
        let steps: Vec<Step> = steps.into_iter().filter(|step| !is_idle(step)).collect();
        if steps.is_empty() {
            return Ok(());
        }
        // `apply` waits until a learner works before it promotes, so the gate is asked about one that does.
        if let [Step::Promote { peer_url, .. }] = steps.as_slice() {
            self.foresee_up(peer_url);
        }
        gate::admit(&self.expected, &steps)?;
        steps.iter().for_each(|step| self.foresee(step));
        self.plan.stages.push(Stage { steps, undo: undo.into_iter().collect(), optional: false });
        Ok(())
    }

    pub fn warn(&mut self, warning: impl Into<String>) {
        self.plan.warnings.push(warning.into());
    }

    /// What is installed on a host that answers.
    pub fn etcd(&self, host: &HostName) -> Option<&Installation> {
        self.expected.machine(host).map(|machine| &machine.etcd)
    }

    fn etcd_mut(&mut self, host: &HostName) -> Option<&mut Installation> {
        self.expected.hosts.get_mut(host)?.as_mut().ok().map(|machine| &mut machine.etcd)
    }

    /// Counts `host` among the members, though it does not run yet.
    pub fn foresee_member(&mut self, host: &HostName, name: String, peer_url: Url, client_url: Url, learner: bool) {
        self.expected.members.push(Member {
            host: host.clone(),
            host_reachable: true,
            name,
            id: None,
            peer_url,
            client_url: Some(client_url),
            learner,
            started: false,
            state: MemberState::Down,
            link_faults: BTreeMap::new(),
            ssh: self.cluster.host(host).map(crate::observe::known_login),
        });
        self.expected.members.sort_by(|a, b| a.host.cmp(&b.host));
    }

    fn foresee(&mut self, step: &Step) {
        let (keys, now) = (self.expected.keys.clone(), self.expected.now);
        if let Some((update, etcd)) = step.update().zip(step.host().and_then(|host| self.etcd_mut(host))) {
            update.foresee(etcd, &keys, now);
        }
        let expected = &mut self.expected;
        match step {
            Step::MakeCa(domain) => {
                *expected.keys.signer.get_mut(*domain) = Some(CaId::default());
                *expected.keys.trusted.get_mut(*domain) = [CaId::default()].into();
            }
            Step::IssueAdmin => {
                expected.keys.admin = Some(Leaf::expected(&Keyring::admin_request(), keys.signer.client, now))
            }
            Step::Certs(step) => step.foresee(expected),
            Step::Recovery(step) => step.foresee(expected),
            Step::Record => expected.record = expected.to_record(),
            Step::Start { host, .. } | Step::Restart { host, .. } | Step::Reissue { host, .. } => {
                self.foresee_running(host, step)
            }
            Step::Await(peers) => peers.iter().for_each(|peer_url| self.foresee_up(peer_url)),
            Step::AddLearner { host, peer_url } => {
                if let Some(settings) = self.etcd(host).and_then(|etcd| Some(etcd.config.clone()?.settings)) {
                    self.foresee_member(host, settings.name.clone(), peer_url.clone(), settings.client_url(), true);
                }
            }
            Step::Promote { peer_url, .. } => {
                expected
                    .members
                    .iter_mut()
                    .filter(|member| member.peer_url == *peer_url)
                    .for_each(|member| member.learner = false);
            }
            Step::DropLearner { peer_url, .. } | Step::Remove { peer_url, .. } => {
                expected.members.retain(|m| m.peer_url != *peer_url)
            }
            Step::Retire { host } => {
                if let Some(etcd) = self.etcd_mut(host) {
                    (etcd.trusted, etcd.leaves) = (PerTrustDomain::default(), PerTrustDomain::default());
                    (etcd.unit.activity, etcd.unit.enabled, etcd.may_start_empty) = (Activity::Stopped, false, false);
                    (etcd.has_data, etcd.data_bytes, etcd.has_previous) = (false, None, false);
                    TimerChange::Remove.foresee(&mut etcd.backups);
                }
            }
            Step::Grant(users) => expected.auth.get_or_insert_default().grant(users),
            Step::Revoke(name) => drop(expected.auth.get_or_insert_default().users.remove(name)),
            Step::SetAuth(on) => expected.auth.get_or_insert_default().enabled = *on,
            Step::Defrag { .. }
            | Step::ClearNoSpace
            | Step::AwaitVersion(_)
            | Step::Snapshot(_)
            | Step::Write { .. }
            | Step::PutBack { .. } => {}
            Step::Calico(task) => task.foresee(expected),
        }
    }

    fn foresee_running(&mut self, host: &HostName, step: &Step) {
        let Some(etcd) = self.etcd_mut(host) else { return };
        // The other two end only when the member works, and then delete what they kept.
        let is_start = matches!(step, Step::Start { .. });
        etcd.has_previous &= is_start;
        (etcd.unit.activity, etcd.has_data) = (Activity::Ready, true);
        let Some(settings) = etcd.config.as_ref().map(|config| config.settings.clone()) else { return };
        for member in self.expected.members.iter_mut().filter(|member| member.host == *host) {
            member.client_url = Some(settings.client_url());
        }
        if matches!(step, Step::Restart { .. }) {
            self.foresee_up(&settings.peer_url());
        }
    }

    fn foresee_up(&mut self, peer_url: &Url) {
        let like = self.expected.members.iter().find(|member| member.serves()).map(|member| member.state.clone());
        if self.expected.member_at(peer_url).is_some_and(|member| member.is_up() && !member.learner) {
            return;
        }
        for member in &mut self.expected.members {
            member.link_faults.remove(peer_url);
            if member.peer_url == *peer_url {
                member.link_faults.clear();
                member.started = true;
                member.state = like.clone().unwrap_or(MemberState::Starting);
            }
        }
    }

    /// Adds the step that brings the state folder up to date, if it is not.
    pub fn record(&mut self) -> Result<(), Refusal> {
        let current = self.expected.to_record();
        if current.is_some() && current == self.expected.record { Ok(()) } else { self.step(Step::Record) }
    }

    /// The same `update` as a step that touches no process.
    pub fn write(host: &HostName, update: Update) -> Step {
        Step::Write { host: host.clone(), update }
    }
}
