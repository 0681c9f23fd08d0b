//! `reset`: takes away what quorate installed, everywhere or from hosts that are no longer members.

use super::{RecoveryRefusal, RecoveryStep};
use crate::{
    etcd::ClusterGeneration,
    host::HostName,
    inventory::Role,
    observe::Machine,
    plan::{Draft, Refusal, Step},
    state::{Lost, Record},
};

impl Draft<'_> {
    pub(super) fn reset_all(&mut self, lost: &[HostName]) -> Result<(), Refusal> {
        let hosts: Vec<HostName> = self.expected.machines().map(|(host, _)| host.clone()).collect();
        self.require_own_to_reset()?;
        self.require_answer_or_lost(lost)?;
        let record = self.record_after_reset();
        let knows_a_cluster = record != self.expected.record || !self.expected.keys.trusted.client.is_empty();
        self.uninstall_from(&hosts)?;
        if knows_a_cluster {
            self.step(RecoveryStep::Forget(record).into())?;
        }
        self.plan.asks = !self.plan.is_empty();
        Ok(())
    }

    pub(super) fn reset(&mut self, hosts: &[HostName]) -> Result<(), Refusal> {
        let mut record = self.expected.record.clone();
        let is_lost = |host: &HostName| record.iter().flat_map(|r| &r.lost).any(|lost| lost.member.host == *host);
        let lost: Vec<HostName> = hosts.iter().filter(|host| is_lost(host)).cloned().collect();
        for host in hosts {
            if self.expected.member_on(host).is_some() {
                return Err(RecoveryRefusal::IsMember(host.clone()).into());
            }
            match self.expected.hosts.get(host) {
                Some(Ok(machine)) if self.is_anothers(machine) => {
                    return Err(Refusal::OtherCa { hosts: vec![host.clone()] });
                }
                // Through the gate: only a quorum can vouch that it is no member.
                Some(Ok(machine)) if self.expected.is_ours(machine) => self.step(Step::Retire { host: host.clone() })?,
                Some(Ok(_)) => {}
                _ if lost.contains(host) => self.warn(format!(
                    "{host} does not answer, so its etcd, data and keys stay there, and `status` will no longer look for it"
                )),
                Some(Err(error)) => return Err(RecoveryRefusal::Unreachable(error.clone().into()).into()),
                None => return Err(RecoveryRefusal::Unknown(host.clone()).into()),
            }
        }
        self.uninstall_from(hosts)?;
        if let Some(mut record) = record.take().filter(|_| !lost.is_empty()) {
            record.lost.retain(|gone| !lost.contains(&gone.member.host));
            self.step(RecoveryStep::ForgetLost { hosts: lost, record }.into())?;
        }
        self.plan.asks = !self.plan.is_empty();
        Ok(())
    }

    /// Whether it belongs to whoever has its CA. A creation or restore that was cut short has no clients to protect.
    fn is_anothers(&self, machine: &Machine) -> bool {
        let etcd = &machine.etcd;
        let half_done = self.expected.restoring().filter(|restoring| restoring.committed).map(|r| &r.generation);
        etcd.config.as_ref().is_some_and(|config| config.bootstrap.sealed)
            && etcd.staging.as_ref().is_none_or(|staging| Some(&staging.restoring.generation) != half_done)
            && self.is_under_other_ca(machine)
            && !self.expected.was_left_behind(machine)
    }

    /// With the wrong state folder, that folder must stay as it is too.
    fn require_own_to_reset(&self) -> Result<(), Refusal> {
        let installed = self.expected.machines().filter(|(_, machine)| machine.etcd.marker.is_some());
        let (others, own): (Vec<_>, Vec<_>) = installed.partition(|(_, machine)| self.is_anothers(machine));
        let has_own = own.iter().any(|(_, machine)| machine.etcd.generation().is_some());
        if others.is_empty() || has_own && !others.iter().any(|(_, machine)| self.expected.is_ours(machine)) {
            return Ok(());
        }
        Err(Refusal::OtherCa { hosts: others.into_iter().map(|(host, _)| host.clone()).collect() })
    }

    fn require_answer_or_lost(&mut self, lost: &[HostName]) -> Result<(), Refusal> {
        let mut silent = self.silent_members();
        let unanswered = self.expected.hosts.iter().filter(|(_, machine)| machine.is_err()).map(|(host, _)| host);
        let others: Vec<HostName> = unanswered.filter(|host| !silent.contains(host)).cloned().collect();
        let given_up = self.expected.lost();
        // Where no host tells who the members are, any etcd host may be one.
        let may_be_member = |host: &&HostName| {
            self.expected.members.is_empty()
                && self.cluster.host(host).is_some_and(|host| host.has(Role::Etcd))
                && given_up.iter().all(|gone| gone.member.host != **host)
        };
        let unnamed = silent.iter().chain(others.iter().filter(may_be_member)).filter(|host| !lost.contains(host));
        let unnamed: Vec<HostName> = unnamed.cloned().collect();
        if !unnamed.is_empty() {
            return Err(RecoveryRefusal::Silent(unnamed).into());
        }
        silent.extend(others);
        for host in silent {
            self.warn(format!(
                "{host} does not answer, so what quorate installed stays there; when it is back, run `quorate reset {host}`"
            ));
        }
        Ok(())
    }

    /// No cluster, but its generation, and the members that keep their etcd because they do not answer.
    fn record_after_reset(&self) -> Option<Record> {
        let (observed, record) = (&self.expected, self.expected.record.as_ref());
        let ended = observed.generation.as_ref().or(record.map(|record| &record.generation))?;
        let members = observed.to_record().or(record.cloned()).map_or(vec![], |record| record.members);
        let newly = members.into_iter().map(|member| Lost { member, generation: ended.clone() });
        let is_silent = |lost: &Lost| observed.machine(&lost.member.host).is_none();
        let lost = observed.lost().into_iter().chain(newly).filter(is_silent).collect();
        let number = observed.restoring().map_or(0, |restoring| restoring.generation.number).max(ended.number);
        Some(Record {
            cluster_id: None,
            generation: ClusterGeneration { number, ..ended.clone() },
            members: Vec::new(),
            lost,
        })
    }

    fn uninstall_from(&mut self, hosts: &[HostName]) -> Result<(), Refusal> {
        let is_own = |host: &&HostName| !self.expected.machine(host).is_some_and(|machine| self.is_anothers(machine));
        self.uninstall_calico(&hosts.iter().filter(is_own).cloned().collect::<Vec<_>>())?;
        let mut steps = Vec::new();
        for host in hosts {
            let Some(machine) = self.expected.machine(host) else { continue };
            let (etcd, host) = (&machine.etcd, host.clone());
            if self.is_anothers(machine) {
                self.warn(format!("{host} is left alone: its etcd is under a CA that the state folder does not have"));
            } else if etcd.marker.is_some() {
                steps.push(RecoveryStep::Uninstall { host });
            } else if etcd.staging.is_some() {
                steps.push(RecoveryStep::Clear { host });
            } else if let Some(foreign) = &etcd.foreign {
                self.warn(format!("{host} keeps an etcd that quorate did not install: {foreign}"));
            }
        }
        self.together(steps)
    }
}
