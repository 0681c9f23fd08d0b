//! A restore: staged on every host, then every old member stopped, and only then the new ones started.
//!
//! Each stage leaves on the hosts what a rerun needs to see that it is done.

use std::collections::BTreeSet;

use super::{Data, RecoveryIntent, RecoveryRefusal, RecoveryStep, Restore, founding::Founders};
use crate::{
    etcd::{Restoring, User},
    host::HostName,
    observe::{Machine, Member, majority},
    pki::TrustDomain,
    plan::{Draft, GateRefusal, Intent, Refusal, Step, Update},
    report::list,
};

impl Draft<'_> {
    pub(super) fn restore(&mut self, restore: &Restore, fresh_token: &str) -> Result<(), Refusal> {
        self.require_our_ca(&[])?;
        let (restoring, founders) = self.found_anew(restore, fresh_token)?;
        self.version = restoring.version;
        self.warn_of_consequences(restore, &restoring, &founders);

        let has_no_ca = |domain: &TrustDomain| self.expected.keys.trusted.get(*domain).is_empty();
        self.stage(TrustDomain::BOTH.into_iter().filter(has_no_ca).map(Step::MakeCa).collect::<Vec<_>>(), [])?;
        self.admin_certificate()?;
        if !self.has_switched(&restoring) {
            self.stage_everywhere(restore, &restoring)?;
        }
        self.stop_old_members(&restoring)?;
        self.start_founders(&restoring, &founders)?;
        self.plan.asks = true;
        self.plan.continues = true;
        self.plan.then = Some(Intent::Recovery(RecoveryIntent::FinishRestore));
        Ok(())
    }

    fn warn_of_consequences(&mut self, restore: &Restore, restoring: &Restoring, founders: &Founders) {
        for host in restoring.initial_members.keys().filter(|host| !founders.contains_key(host)) {
            self.warn(format!("the restore goes on without {host}: run `quorate member replace {host}` afterwards"));
        }
        if self.has_switched(restoring) {
            return;
        }
        let (silent, needed) = (self.silent_members(), majority(self.expected.voters().count()));
        if !silent.is_empty() {
            self.warn(format!(
                "etcd cannot be stopped on {}: if {needed} of the old members come back, they serve their clients as a \
                 second cluster; keep them off the network until `quorate reset HOST` has retired them",
                list(&silent)
            ));
        }
        for host in silent.iter().filter(|host| self.expected.member_on(host).is_some_and(|m| m.live().is_some())) {
            self.plan
                .warnings
                .push(format!("the etcd on {host} is running right now, although its host does not answer"));
        }
        for host in restore.lost.iter().filter(|host| self.expected.member_on(host).is_some_and(|m| m.host_reachable)) {
            self.plan.warnings.push(format!("{host} is not lost: it answers, and is treated like the others"));
        }
        if matches!(restore.data, Data::File(_)) && self.expected.our_machines().any(|(_, m)| m.etcd.has_data) {
            self.warn("the cluster loses every write since that snapshot; its present data is set aside on each host");
        }
        if let Some(running) = self.expected.version().filter(|running| *running != restoring.version) {
            self.warn(format!("the cluster ran etcd {running}, and is restored onto {}", restoring.version));
        }
        if restoring.bump.is_none() {
            self.warn(format!(
                "etcd {} cannot move the revision forward (3.4.27 and 3.5.10 can): restart every client that watches \
                 keys, Kubernetes and Calico above all, or it may miss changes",
                restoring.version
            ));
        }
    }

    /// Nothing is stopped yet, so a failure here leaves the old cluster as it was.
    fn stage_everywhere(&mut self, restore: &Restore, restoring: &Restoring) -> Result<(), Refusal> {
        let ready = |host: &HostName| self.expected.machine(host)?.staging(&restoring.generation)?.ready.clone();
        let digests: BTreeSet<Option<String>> = restoring.initial_members.keys().map(ready).collect();
        let mut hosts: Vec<HostName> = restoring.initial_members.keys().cloned().collect();
        match &restore.data {
            Data::File(snapshot) => {
                hosts.retain(|host| ready(host).as_ref() != Some(&snapshot.digest));
                if self.expected.has_quorum() {
                    self.step(Step::Snapshot("before-restore".into()))?;
                }
            }
            // While the survivor has its data, that may be newer than what an earlier run has staged.
            Data::Member(host) if self.expected.machine(host).is_some_and(|m| self.has_our_data(m)) => {
                self.salvage(host, restore.again)?
            }
            Data::Member(_) if digests.len() == 1 && !digests.contains(&None) => hosts.clear(),
            Data::Member(host) => return Err(RecoveryRefusal::NoSurvivor(host.clone()).into()),
        }
        let stage = |host: HostName| {
            RecoveryStep::Stage { host, restoring: restoring.clone().into(), data: restore.data.clone() }.into()
        };
        let undo = restoring.initial_members.keys().filter(|_| !restoring.committed);
        self.stage(hosts.into_iter().map(stage), undo.map(|host| RecoveryStep::Clear { host: host.clone() }.into()))?;

        let committed = Box::new(Restoring { committed: true, ..restoring.clone() });
        let commit = |host: &HostName| RecoveryStep::Commit { host: host.clone(), restoring: committed.clone() };
        self.together(restoring.initial_members.keys().map(commit))
    }

    fn has_our_data(&self, machine: &Machine) -> bool {
        self.expected.is_ours(machine) && machine.etcd.has_data
    }

    fn salvage(&mut self, host: &HostName, again: bool) -> Result<(), Refusal> {
        if self.expected.has_quorum() && !again {
            return Err(RecoveryRefusal::HasQuorum.into());
        }
        let live = self.expected.member_on(host).is_some_and(|member| member.live().is_some());
        let applied = self.expected.member_on(host).map_or(0, Member::applied);
        if let Some(ahead) = self.expected.members.iter().find(|other| live && other.applied() > applied) {
            self.warn(format!("{} has newer data than {host}, and that would be lost", ahead.host));
        }
        self.warn(match live {
            true => format!("writes that the others took without {host} are lost"),
            false => format!(
                "etcd on {host} does not answer, so a copy of its database is used: its last writes may be lost"
            ),
        });
        self.step(RecoveryStep::Salvage { host: host.clone(), live }.into())
    }

    /// Also those that were named as lost, and have come back since.
    fn stop_old_members(&mut self, restoring: &Restoring) -> Result<(), Refusal> {
        // The state folder may know a founder under another name and address.
        let is_alias = |machine: &Machine| {
            let mut founders = restoring.initial_members.keys().filter_map(|host| self.etcd(host));
            machine.etcd.peer_url().is_some_and(|url| founders.any(|etcd| etcd.peer_url().as_ref() == Some(&url)))
        };
        let stop = |(host, machine): (&HostName, &Machine)| {
            let (etcd, leaves) = (&machine.etcd, !restoring.initial_members.contains_key(host));
            let is_old =
                etcd.needs_retiring() && self.is_of_this_cluster(machine) && !machine.is_marked(&restoring.generation);
            let could_run =
                etcd.data_bytes.is_some() || etcd.unit.is_running() || etcd.unit.enabled || etcd.may_start_empty;
            (is_old && if leaves { !is_alias(machine) } else { could_run })
                .then(|| RecoveryStep::Stop { host: host.clone(), leaves })
        };
        self.together(self.expected.machines().filter_map(stop).collect::<Vec<_>>())
    }

    fn start_founders(&mut self, restoring: &Restoring, founders: &Founders) -> Result<(), Refusal> {
        let switched = self.has_switched(restoring);
        if self.expected.generation.as_ref() != Some(&restoring.generation) {
            self.expected.generation = Some(restoring.generation.clone());
            self.expected.members.clear();
        }
        for (host, founder) in founders {
            if self.expected.member_on(host).is_none() {
                let client_url = self.settings_of_fit(host)?.client_url();
                self.foresee_member(host, founder.name.clone(), founder.peer_url.clone(), client_url, false);
            }
        }
        // A member keeps the name that it had, which the inventory need not say.
        self.expected.members.iter_mut().for_each(|member| member.started = true);

        let (mut writes, mut adoptions, mut starts) = (Vec::new(), Vec::new(), Vec::new());
        for host in founders.keys().filter(|host| !self.expected.member_on(host).is_some_and(Member::serves)) {
            // Sealed from the start: the restored data holds the membership.
            let update = self.update(host, true)?;
            let Some(machine) = self.expected.machine(host) else { continue };
            let start =
                |update| Step::Start { host: host.clone(), update: Update { enable: true, ..update }, empty: false };
            if !switched || machine.staging(&restoring.generation).is_some_and(|staging| staging.ready.is_some()) {
                adoptions.push(RecoveryStep::Adopt { host: host.clone() });
            }
            if !machine.etcd.unit.is_running() {
                writes.push(Self::write(host, update));
                starts.push(start(Update::default()));
            } else if update.needs_restart() {
                starts.push(start(update));
            } else {
                writes.push(Self::write(host, update));
            }
        }
        self.stage(writes, [])?;
        self.together(adoptions)?;
        self.stage(starts, [])?;
        self.step(Step::Await(founders.values().map(|founder| founder.peer_url.clone()).collect()))
    }

    /// The users came back with the data: those of the old members, and none for the new.
    pub(super) fn finish_restore(&mut self) -> Result<(), Refusal> {
        let auth = self.expected.auth.clone().filter(|_| self.expected.has_quorum()).ok_or(GateRefusal::NoQuorum)?;
        self.settle_auth(self.cluster.etcd.auth.unwrap_or(auth.enabled))?;
        let is_current = |name: &String| {
            self.expected.members.iter().any(|member| {
                let leaf = self.etcd(&member.host).and_then(|etcd| etcd.leaves.client.as_ref());
                User::member(&member.host).name == *name || leaf.is_some_and(|leaf| leaf.name == *name)
            })
        };
        let former = auth.users.into_keys().filter(|name| User::is_member_name(name) && !is_current(name));
        self.stage(former.map(Step::Revoke).collect::<Vec<_>>(), [])?;
        self.sync()?;
        self.clear_stagings()
    }

    pub(super) fn abandon_restore(&mut self) -> Result<(), Refusal> {
        match self.expected.restoring() {
            Some(restoring) if restoring.committed => Err(RecoveryRefusal::Committed(restoring.clone().into()).into()),
            _ => self.clear_stagings(),
        }
    }

    fn clear_stagings(&mut self) -> Result<(), Refusal> {
        let staged = self.expected.machines().filter(|(_, machine)| machine.etcd.staging.is_some());
        self.together(staged.map(|(host, _)| RecoveryStep::Clear { host: host.clone() }).collect::<Vec<_>>())
    }
}
