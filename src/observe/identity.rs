//! Tells which member a host's etcd is, by the ids in its data rather than by its files or its name.

use super::{Installation, Machine, Member, Observed};
use crate::{
    etcd::{ClusterId, Marker, wal::Metadata},
    host::{Activity, HostName},
};

impl Observed {
    /// Counts a host whose data has this cluster's id as ours, even if its marker is lost, damaged or outdated. A
    /// host on which somebody else has set up an etcd is not ours, even if our marker and our keys are still there.
    pub(super) fn recognise_data(&mut self, cluster_name: &str) {
        // During a restore, a host may rightly hold the marker of one generation and the data of another.
        let cluster_id = self.cluster_id_of_data().filter(|_| self.restoring().is_none());
        let (Some(cluster_id), Some(generation)) = (cluster_id, self.generation.clone()) else { return };
        let peer_marker = self.our_machines().find_map(|(_, machine)| machine.etcd.marker.clone());
        let (removed, inherited) = (Vec::new(), self.inherited().cloned());
        let marker = peer_marker.unwrap_or(Marker { cluster: cluster_name.into(), generation, removed, inherited });
        for etcd in self.hosts.values_mut().flatten().map(|machine| &mut machine.etcd) {
            let holds_our_data = etcd.metadata.is_some_and(|data| data.cluster_id == cluster_id);
            if holds_our_data && !etcd.has_foreign_unit() && etcd.generation() != Some(&marker.generation) {
                (etcd.marker, etcd.marker_is_inferred, etcd.foreign) = (Some(marker.clone()), true, None);
            } else if let Some(data) = etcd.metadata.filter(|_| !holds_our_data && is_set_up_by_others(etcd, &marker)) {
                let traces = format!("a unit or a config of its own, and the data of the cluster {}", data.cluster_id);
                (etcd.marker, etcd.foreign) = (None, Some(traces));
            }
        }
    }

    /// Returns the cluster's id from the state folder, or else from the data of the members that run, if they agree.
    fn cluster_id_of_data(&self) -> Option<ClusterId> {
        let running = self.our_machines().filter(|(_, machine)| machine.etcd.unit.activity == Activity::Ready);
        let mut ids = running.filter_map(|(_, machine)| Some(machine.etcd.metadata?.cluster_id));
        self.current_record()
            .and_then(|record| record.cluster_id)
            .or_else(|| ids.next().filter(|first| ids.all(|id| id == *first)))
    }

    /// Returns the ids in the data on the member's host, if they are those of another cluster or another member.
    pub fn data_of_another_member(&self, member: &Member) -> Option<Metadata> {
        let data = self.machine_of(member)?.etcd.metadata?;
        let is_other_cluster = self.cluster_id.is_some_and(|id| id != data.cluster_id);
        // Without a quorum the list is only remembered, and the member may have been replaced since.
        let is_other_member = member.id.is_some_and(|id| id != data.member_id)
            && (self.has_quorum() || self.members.iter().any(|other| other.id == Some(data.member_id)));
        (is_other_cluster || is_other_member).then_some(data)
    }

    /// Returns the member whose data the machine holds, wherever that member runs.
    pub fn owner_of_data(&self, machine: &Machine) -> Option<&Member> {
        let data = machine.etcd.metadata.filter(|data| Some(data.cluster_id) == self.cluster_id)?;
        self.members.iter().find(|member| member.id == Some(data.member_id))
    }

    /// Returns the hosts that are no members but hold a member's data, each with that member.
    pub fn clones(&self) -> impl Iterator<Item = (&HostName, &Member)> {
        let outsiders = self.machines().filter(|(host, _)| self.member_on(host).is_none());
        outsiders.filter_map(|(host, machine)| Some((host, self.owner_of_data(machine)?)))
    }

    /// Returns true if a member that has been part of the cluster no longer has its data. Data on a volume that is not
    /// mounted is not lost.
    pub fn has_lost_data(&self, member: &Member) -> bool {
        let is_lost = |machine: &Machine| !self.has_own_data(member) && machine.etcd.volume.unmounted.is_none();
        member.started && !member.is_up() && self.is_bootstrapped() && self.machine_of(member).is_some_and(is_lost)
    }

    /// Returns true if the member's host answers, and holds the member's own raft log.
    pub fn has_own_data(&self, member: &Member) -> bool {
        self.machine_of(member).is_some_and(|machine| self.is_ours(machine) && machine.etcd.has_data)
            && self.data_of_another_member(member).is_none()
    }
}

/// Returns true if the host has this generation's `marker`, but starts etcd with a unit or a config from elsewhere.
fn is_set_up_by_others(etcd: &Installation, marker: &Marker) -> bool {
    let has_our_token = etcd.config.as_ref().is_some_and(|config| config.bootstrap.token == marker.generation.token);
    let has_our_config = has_our_token || etcd.config_has_our_header;
    etcd.generation() == Some(&marker.generation) && (etcd.has_foreign_unit() || !has_our_config)
}
