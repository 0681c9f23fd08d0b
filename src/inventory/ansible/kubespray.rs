//! The roles that kubespray's groups stand for, and the groups that kubespray adds while it runs.

use super::groups::Groups;
use crate::inventory::{Role, findings::Findings};

pub const ROLE_GROUPS: [(&str, Role); 7] = [
    ("etcd", Role::Etcd),
    ("kube_control_plane", Role::ControlPlane),
    ("kube-master", Role::ControlPlane),
    ("kube_node", Role::Worker),
    ("kube-node", Role::Worker),
    ("calico_rr", Role::Worker),
    ("calico-rr", Role::Worker),
];

/// Each group that kubespray adds, with the groups whose hosts it takes in.
const RUN_TIME_GROUPS: [(&str, &[&str]); 5] = [
    ("kube_control_plane", &["kube-master"]),
    ("kube_node", &["kube-node"]),
    ("calico_rr", &["calico-rr"]),
    ("no_floating", &["no-floating"]),
    ("k8s_cluster", &["kube_control_plane", "kube_node", "calico_rr"]),
];

/// Adds the groups that kubespray adds while it runs. Without them, Calico's settings in `group_vars/k8s_cluster` would
/// often apply to no host.
pub fn add_run_time_groups(groups: &mut Groups, findings: &Findings) -> Option<()> {
    for (name, others) in RUN_TIME_GROUPS {
        for other in others {
            let Some(other) = groups.group_id(other) else { continue };
            let place = groups.groups[other].place.clone();
            let group = groups.declare(name, &place);
            for host in groups.members(other) {
                groups.add_member(group, host);
            }
        }
    }
    groups.resolve(findings)
}
