//! Works out how far a restore has come from what its hosts hold. There is no other record of a restore.

use super::{Machine, Observed};
use crate::{
    error::Result,
    etcd::{ClusterGeneration, Restoring, layout},
    host::{Files, Host, HostName},
    ssh::Script,
    state::{KnownMember, LostMember},
};

/// One host's part in a restore.
#[derive(Debug, Clone)]
pub struct Staging {
    pub restoring: Restoring,
    /// The SHA-256 of the snapshot whose data lies ready there.
    pub ready: Option<String>,
}

impl Staging {
    /// Reads the host's part in a restore. This costs a round trip only on a host that has one.
    pub(super) async fn read(host: &Host, files: &Files) -> Result<Option<Self>> {
        const READY: &str = r#"if [ -d "$1/data/member" ] && [ -f "$1/ready" ]; then cat -- "$1/ready"; fi"#;
        let Some(restoring) = files.get(layout::RESTORE).and_then(|file| Restoring::parse(&file.content)) else {
            return Ok(None);
        };
        let ready =
            host.run(Script::new("look at the restore", READY).arg(layout::staging(&restoring.data_dir))).await?;
        let ready = ready.trim().split_once(' ').filter(|(token, _)| *token == restoring.generation.token);
        Ok(Some(Self { ready: ready.map(|(_, digest)| digest.into()), restoring }))
    }
}

impl Machine {
    /// Returns true if the host's files are those of this generation. A restore writes them once the old data is set
    /// aside.
    pub fn is_marked(&self, generation: &ClusterGeneration) -> bool {
        self.etcd.marker.as_ref().is_some_and(|marker| marker.generation == *generation)
    }

    /// Returns true if the data for this generation lies ready on the host.
    pub fn has_staged(&self, generation: &ClusterGeneration) -> bool {
        self.staging(generation).is_some_and(|staging| staging.ready.is_some())
    }

    pub fn staging(&self, generation: &ClusterGeneration) -> Option<&Staging> {
        self.etcd.staging.as_ref().filter(|staging| staging.restoring.generation == *generation)
    }
}

impl Observed {
    /// Returns the restore that is half done. A restore is not half done merely because one host missed its end.
    pub fn restoring(&self) -> Option<&Restoring> {
        let is_open = |restoring: &&Restoring| match &self.generation {
            // Each initial member learns of the restore before anything else, and forgets it last.
            Some(generation) if *generation == restoring.generation => {
                self.our_machines().all(|(_, machine)| machine.staging(generation).is_some())
            }
            Some(generation) => restoring.generation.number > generation.number,
            None => restoring.generation.number > self.record.as_ref().map_or(0, |record| record.generation.number),
        };
        let known = self.machines().filter_map(|(_, machine)| Some(&machine.etcd.staging.as_ref()?.restoring));
        known.filter(is_open).max_by_key(|restoring| (restoring.generation.number, restoring.committed))
    }

    /// Returns the highest generation that any host or the state folder knows of.
    pub fn last_generation(&self) -> u64 {
        let etcds = || self.machines().map(|(_, machine)| &machine.etcd);
        let staged = etcds().filter_map(|etcd| Some(&etcd.staging.as_ref()?.restoring.generation));
        let generations = etcds().filter_map(|etcd| etcd.generation()).chain(staged);
        generations.chain(self.record.iter().map(|record| &record.generation)).map(|l| l.number).max().unwrap_or(0)
    }

    /// Returns true if the host holds a generation that ended while the host did not answer. That generation may be
    /// under CAs that are gone.
    pub fn was_left_behind(&self, machine: &Machine) -> bool {
        self.record.iter().flat_map(|record| &record.lost).any(|lost| machine.is_marked(&lost.generation))
    }

    pub fn is_recorded_as_lost(&self, host: &HostName) -> bool {
        self.record.iter().flat_map(|record| &record.lost).any(|lost| lost.member.host == *host)
    }

    /// Returns the members of earlier generations that nobody has seen retired, and whose place no member has taken.
    pub fn lost(&self) -> Vec<LostMember> {
        let Some(record) = &self.record else { return Vec::new() };
        let has_ended = self.generation.as_ref() != Some(&record.generation);
        let lost = |member: &KnownMember| LostMember { member: member.clone(), generation: record.generation.clone() };
        let is_at_large = |LostMember { member, generation }: &LostMember| {
            self.member_on(&member.host).or(self.member_at(&member.peer_url)).is_none()
                && self.machine(&member.host).is_none_or(|machine| machine.etcd.generation() == Some(generation))
        };
        let newly = record.members.iter().filter(|_| has_ended).map(lost);
        record.lost.iter().cloned().chain(newly).filter(is_at_large).collect()
    }
}
