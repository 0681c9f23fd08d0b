//! Finds likely mistakes that Ansible accepts silently, such as a misspelt group or variable.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    groups::{ALL, Group, Groups, UNGROUPED},
    hosts::{ADDRESS, BASTION, variable_names},
    kubespray::ROLE_GROUPS,
    scope::{Inventory, Scope},
};
use crate::inventory::{Role, file::Place, findings::Findings};

pub fn check(inventory: &Arc<Inventory>, whole: &Place, findings: &Findings) {
    let scopes: Vec<Scope> = inventory.scopes().collect();
    let groups = &inventory.groups;
    for (id, group) in groups.groups.iter().enumerate() {
        if ROLE_GROUPS.iter().any(|(name, _)| **name == *group.name) {
            for (host, place) in &group.repeats {
                let text = format!("{} is listed twice in {}, and counts once", groups.hosts[*host].name, group.name);
                findings.warn(place, text);
            }
        } else if let Some((meant, role)) = similar_role_group(&group.name)
            && groups.members(id).iter().any(|&host| !scopes[host].roles().contains(&role))
        {
            report_misnamed_group(group, meant, role, findings);
        }
    }
    scopes.iter().for_each(|scope| check_host(scope, findings));
    check_variable_names(groups, findings);
    if let Some(group) = groups.group_id(BASTION).map(|id| &groups.groups[id])
        && !group.hosts.is_empty()
        && groups.host_id(BASTION).is_none()
        && scopes.iter().all(|scope| scope.node("ansible_ssh_common_args").is_none())
    {
        findings.warn(&group.place, "this group is not used: as in kubespray, the host itself must be named bastion");
    }
    if !findings.has_errors() && !scopes.iter().any(|scope| scope.roles().contains(&Role::Etcd)) {
        let is_meant = |group: &&Group| similar_role_group(&group.name).is_some_and(|(_, role)| role == Role::Etcd);
        match groups.groups.iter().find(is_meant) {
            Some(group) if *group.name != *"etcd" => findings.error(&group.place, "name this group exactly `etcd`"),
            group => {
                let place = group.map_or(whole, |group| &group.place);
                findings.error(place, "no host is in the group etcd: put one, three, five or seven hosts in it");
            }
        }
    }
}

/// Returns the role group whose name is at most one typo away from `name`, with its role.
fn similar_role_group(name: &str) -> Option<(&'static str, Role)> {
    let plain = |name: &str| name.to_ascii_lowercase().replace('-', "_");
    let is_near = |role: &str| name.len() < 32 && strsim::osa_distance(&plain(name), &plain(role)) <= 1;
    // Names such as `etcd1` and `kube_node2` are deliberate subgroups, not typos.
    ROLE_GROUPS.into_iter().find(|(role, _)| !name.ends_with(|c: char| c.is_ascii_digit()) && is_near(role))
}

fn report_misnamed_group(Group { name, place, .. }: &Group, meant: &str, role: Role, findings: &Findings) {
    let text = format!("the group {name} gives no role: for the role {role}, name it exactly `{meant}`");
    if name.eq_ignore_ascii_case(meant) {
        findings.error(place, text);
    } else {
        findings.warn(place, text);
    }
}

fn check_variable_names(groups: &Groups, findings: &Findings) {
    let valid = variable_names();
    let mut seen: BTreeSet<&str> = valid.iter().copied().collect();
    let all = groups.hosts.iter().map(|host| &host.vars).chain(groups.groups.iter().map(|group| &group.vars));
    for (key, node) in
        all.flat_map(|vars| vars.inline.iter().chain(&vars.from_files)).filter(|(key, _)| seen.insert(key))
    {
        // Without a space after the colon, YAML reads `{ ansible_user:ops }` as one key that includes the value.
        let name = key.split(':').next().unwrap_or_default().to_ascii_lowercase();
        let may_be_typo = name.starts_with("ansible") && name.len() < 32;
        let is_meant = |valid: &&&str| **valid == name || may_be_typo && strsim::osa_distance(valid, &name) == 1;
        if let Some(meant) = valid.iter().find(is_meant) {
            let advice = if key.contains(':') { "put a space after its colon" } else { "check its spelling and case" };
            findings.warn(&node.place, format!("a variable that looks like `{meant}` is ignored: {advice}"));
        }
    }
}

fn check_host(scope: &Scope, findings: &Findings) {
    let host = scope.host();
    let name = &*host.name;
    if host.groups.iter().all(|group| [ALL, UNGROUPED].contains(group)) && ![BASTION, "localhost"].contains(&name) {
        findings.warn(
            &host.place,
            format!("{name} is in no group, so it is left out: check how the groups spell its name"),
        );
    }
    if let Some((ip, place)) = &host.commented_ip
        && scope.node("ip").is_none()
        && !scope.roles().is_empty()
        && !scope.variable(ADDRESS).is_some_and(|address| address.text.is_ok_and(|address| address == *ip))
    {
        findings.warn(place, format!("the ip= of {name} is in a comment, so quorate detects the address on the host"));
    }
}
