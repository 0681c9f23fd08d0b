//! Ranks the members from whose data a cluster without a quorum could be restored.

use std::cmp::Reverse;

use super::{Member, Observed};
use crate::etcd::{
    journal::{self, ExitCause},
    wal::LogPosition,
};

pub struct Survivor<'a> {
    pub member: &'a Member,
    /// Where the member's raft log ends, if the log could be read.
    pub position: Option<LogPosition>,
}

impl Observed {
    /// Returns the voters that hold their own, undamaged data, the one with the most recent raft log first. The answer
    /// is complete only after `Observer::gather_evidence`.
    pub fn survivors(&self) -> Vec<Survivor<'_>> {
        // Whatever lies under the mount point of a missing volume is an outdated copy.
        let is_mounted =
            |member: &Member| self.machine_of(member).is_some_and(|machine| machine.etcd.volume.unmounted.is_none());
        let sound = self
            .voters()
            .filter(|voter| self.has_own_data(voter) && !self.has_damaged_data(voter) && is_mounted(voter));
        let position = |member: &Member| self.machine_of(member)?.etcd.log_position;
        let mut survivors: Vec<_> = sound.map(|member| Survivor { member, position: position(member) }).collect();
        survivors.sort_by_key(|survivor| Reverse((survivor.position, survivor.member.applied())));
        survivors
    }

    /// Returns true if the member's etcd exits over its data, and the state of its disk does not explain that.
    pub fn has_damaged_data(&self, member: &Member) -> bool {
        let Some(etcd) = self.machine_of(member).map(|machine| &machine.etcd) else { return false };
        let is_disk_at_fault = etcd.volume.read_only || etcd.volume.space.is_some_and(|space| space.is_exhausted());
        let cause = journal::exit_reason(&etcd.journal).map(|reason| reason.cause);
        let blames_data = matches!(cause, Some(ExitCause::DamagedData | ExitCause::LostLog));
        etcd.unit.has_crashed() && blames_data && !is_disk_at_fault
    }
}
