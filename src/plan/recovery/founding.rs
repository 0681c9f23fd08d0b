//! Which restore is meant: a new one, or the one that is half done. Settles its token and its founders.

use std::collections::BTreeMap;

use super::{Data, RecoveryRefusal, Restore};
use crate::{
    etcd::{ClusterGeneration, InitialMember, Restoring, Version},
    host::HostName,
    inventory::Role,
    observe::{Machine, majority},
    plan::{Draft, Refusal},
    report::list,
};

/// Upstream's figure: a week of writes at 1,500 a second.
const BUMP: u64 = 1_000_000_000;

pub type Founders = BTreeMap<HostName, InitialMember>;

impl Draft<'_> {
    /// The restore, and those of its founders that it can go on with.
    pub(super) fn found_anew(&mut self, restore: &Restore, token: &str) -> Result<(Restoring, Founders), Refusal> {
        let earlier = self.expected.restoring().cloned();
        if earlier.is_none() && !restore.again {
            self.require_first_time(restore)?;
        }
        self.require_named_lost(&restore.lost)?;
        let founders = self.founders(&restore.lost)?;
        if let Some(earlier) = &earlier {
            match self.resumable(earlier, restore, &founders) {
                Ok(present) => return Ok((Restoring { arguments: restore.arguments(), ..earlier.clone() }, present)),
                Err(why) if !restore.again => return Err(RecoveryRefusal::Differs(earlier.clone().into(), why).into()),
                Err(_) => {}
            }
        }
        let number = self.expected.last_generation().saturating_add(1);
        let version = self.version;
        let restoring = Restoring {
            generation: ClusterGeneration { number, token: token.into(), restored_from: Some(restore.provenance()) },
            arguments: restore.arguments(),
            version,
            data_dir: self.cluster.etcd.data_dir.clone(),
            initial_members: founders.clone(),
            bump: can_bump(version).then(|| self.bump(number)),
            committed: earlier.is_some_and(|earlier| earlier.committed),
        };
        Ok((restoring, founders))
    }

    fn require_first_time(&self, restore: &Restore) -> Result<(), Refusal> {
        let came_from = self.expected.generation.as_ref().and_then(|generation| generation.restored_from.as_ref());
        let has_data = self.expected.our_machines().any(|(_, machine)| machine.etcd.has_data);
        match restore.data {
            Data::File(_) if has_data && came_from == Some(&restore.provenance()) => {
                Err(RecoveryRefusal::AlreadyRestored.into())
            }
            Data::Member(_) if self.expected.has_quorum() => Err(RecoveryRefusal::HasQuorum.into()),
            _ => Ok(()),
        }
    }

    /// The members whose etcd we cannot stop.
    pub(super) fn silent_members(&self) -> Vec<HostName> {
        let silent = self.expected.members.iter().filter(|member| member.started && !member.host_reachable);
        silent.map(|member| member.host.clone()).collect()
    }

    fn require_named_lost(&self, lost: &[HostName]) -> Result<(), Refusal> {
        let unnamed: Vec<HostName> = self.silent_members().into_iter().filter(|host| !lost.contains(host)).collect();
        if unnamed.is_empty() { Ok(()) } else { Err(RecoveryRefusal::Silent(unnamed).into()) }
    }

    /// The etcd hosts of the inventory, less those that are lost or were removed.
    fn founders(&mut self, lost: &[HostName]) -> Result<Founders, Refusal> {
        let is_out = |host: &HostName| {
            lost.contains(host) && self.expected.machine(host).is_none()
                || self.removed.iter().any(|gone| gone.host == *host)
        };
        let listed = self.cluster.hosts_with(Role::Etcd).map(|host| host.name.clone());
        let hosts: Vec<HostName> = listed.filter(|host| !is_out(host)).collect();
        if hosts.is_empty() {
            return Err(RecoveryRefusal::NoFounders.into());
        }
        let is_new = |machine: &Machine| machine.etcd.generation().is_none() && machine.etcd.staging.is_none();
        // A repair is never locked out: preflight has a say only on hosts that had no etcd.
        let new: Vec<HostName> =
            hosts.iter().filter(|host| self.expected.machine(host).is_none_or(is_new)).cloned().collect();
        self.require_fit(&new)?;
        let mut founders = Founders::new();
        for host in hosts {
            if let Some((id, why)) = self.unfitness(&host) {
                return Err(Refusal::Unfit { installed: [host.clone()].into(), host, id, why });
            }
            if self
                .expected
                .machine(&host)
                .is_some_and(|m| m.etcd.generation().is_some() && !self.is_of_this_cluster(m))
            {
                return Err(Refusal::OtherCluster { host });
            }
            let settings = self.settings_of_fit(&host)?;
            let founder = InitialMember { peer_url: settings.peer_url(), name: settings.name };
            if let Some((by, other)) =
                founders.iter().find(|(_, f)| f.name == founder.name || f.peer_url == founder.peer_url)
            {
                return Err(Refusal::Taken { host, by: by.clone(), peer_url: other.peer_url.clone() });
            }
            founders.insert(host, founder);
        }
        Ok(founders)
    }

    /// In this life of it or an earlier one.
    pub(super) fn is_of_this_cluster(&self, machine: &Machine) -> bool {
        self.expected.is_ours(machine) || self.expected.was_left_behind(machine) || !self.is_under_other_ca(machine)
    }

    /// Whether any host has been given over to it. Then every old member that answers has been stopped.
    pub(super) fn has_switched(&self, restoring: &Restoring) -> bool {
        self.expected.machines().any(|(_, machine)| machine.is_marked(&restoring.generation))
    }

    /// The founders that `earlier` can go on with, or why it cannot.
    fn resumable(&self, earlier: &Restoring, restore: &Restore, founders: &Founders) -> Result<Founders, String> {
        let generation = &earlier.generation;
        if generation.restored_from != Some(restore.provenance()) {
            return Err("it is from other data".into());
        }
        if earlier.data_dir != self.cluster.etcd.data_dir {
            return Err(format!("its data folder is {}", earlier.data_dir));
        }
        if self.cluster.etcd.version.is_some_and(|version| version != earlier.version) {
            return Err(format!("it is onto etcd {}", earlier.version));
        }
        // A member that may have voted must not get its first data a second time.
        let switched = self.has_switched(earlier);
        let has_its_data = |machine: &Machine| {
            machine.staging(generation).is_some_and(|staging| staging.ready.is_some())
                || machine.is_marked(generation) && machine.etcd.has_data
        };
        let (present, absent): (Founders, Founders) =
            earlier.initial_members.clone().into_iter().partition(|(host, founder)| {
                founders.get(host).is_some_and(|now| now.peer_url == founder.peer_url)
                    && (!switched || self.expected.machine(host).is_some_and(has_its_data))
            });
        // Once it may have taken writes, a majority goes on, and the others are replaced like any member.
        if absent.is_empty() || switched && present.len() >= majority(earlier.initial_members.len()) {
            return Ok(present);
        }
        Err(format!("it cannot go on without {} as they were", list(absent.keys())))
    }

    /// Past every revision that a client may have seen, also when the same snapshot was restored before.
    fn bump(&self, generation: u64) -> u64 {
        let revisions =
            self.expected.members.iter().filter_map(|member| member.live()?.status.revision.try_into().ok());
        let seen: u64 = revisions.max().unwrap_or(0);
        seen.saturating_add(BUMP).max(BUMP.saturating_mul(generation - 1))
    }
}

fn can_bump(version: Version) -> bool {
    version >= Version::v3(5, 10) || (Version::v3(4, 27)..Version::v3(5, 0)).contains(&version)
}
