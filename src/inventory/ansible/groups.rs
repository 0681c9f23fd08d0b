//! The hosts and groups of an Ansible inventory, built up while its files are read.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use super::{
    pattern::{self, PatternError},
    vars::Vars,
};
use crate::inventory::{
    file::Place,
    findings::{Findings, closest_match},
    limits,
    node::{Entry, Node, Value},
};

/// An index into `Groups::hosts`. Only `Groups` creates host and group ids, so indexing with one cannot fail.
pub type HostId = usize;
pub type GroupId = usize;

pub const ALL: GroupId = 0;
pub const UNGROUPED: GroupId = 1;

pub struct Host {
    pub name: Arc<str>,
    /// The place where the host is first named.
    pub place: Place,
    pub vars: Vars,
    /// The groups that list the host directly.
    pub listed_in: BTreeSet<GroupId>,
    /// Every group that holds the host, from the lowest precedence of variables to the highest. `Groups::resolve` fills
    /// this list.
    pub groups: Vec<GroupId>,
    /// The value and the place of an `ip=` that stands in the comment on the host's line.
    pub commented_ip: Option<(String, Place)>,
}

pub struct Group {
    pub name: Arc<str>,
    /// The place where the group is first named.
    pub place: Place,
    /// Whether a section declares the group. An INI file can name a group without declaring it.
    pub declared: bool,
    pub vars: Vars,
    pub hosts: Vec<HostId>,
    pub children: Vec<GroupId>,
    pub parents: BTreeSet<GroupId>,
    /// The hosts that the group lists more than once, with the place of each repeat.
    pub repeats: Vec<(HostId, Place)>,
}

#[derive(Default)]
pub struct Groups {
    pub hosts: Vec<Host>,
    pub groups: Vec<Group>,
    host_ids: HashMap<Arc<str>, HostId>,
    group_ids: HashMap<Arc<str>, GroupId>,
    expanded: usize,
}

impl Groups {
    pub fn new(whole: &Place) -> Self {
        let mut groups = Self::default();
        groups.declare("all", whole);
        groups.declare("ungrouped", whole);
        groups
    }

    pub fn host_id(&self, name: &str) -> Option<HostId> {
        self.host_ids.get(name).copied()
    }

    pub fn group_id(&self, name: &str) -> Option<GroupId> {
        self.group_ids.get(name).copied()
    }

    /// Returns the id of the group `name`. A new group is added without being declared.
    pub fn find_or_add_group(&mut self, name: &str, place: &Place) -> GroupId {
        self.group_id(name).unwrap_or_else(|| {
            let (id, name) = (self.groups.len(), Arc::<str>::from(name));
            self.group_ids.insert(Arc::clone(&name), id);
            self.groups.push(Group {
                name,
                place: place.clone(),
                declared: false,
                vars: Vars::default(),
                hosts: Vec::new(),
                children: Vec::new(),
                parents: BTreeSet::new(),
                repeats: Vec::new(),
            });
            id
        })
    }

    pub fn declare(&mut self, name: &str, place: &Place) -> GroupId {
        let id = self.find_or_add_group(name, place);
        self.groups[id].declared = true;
        id
    }

    pub fn add_child(&mut self, parent: GroupId, child: GroupId) {
        if self.groups[child].parents.insert(parent) {
            self.groups[parent].children.push(child);
        }
    }

    /// Adds `host` to `group`. Returns false if the group already lists the host.
    pub fn add_member(&mut self, group: GroupId, host: HostId) -> bool {
        let added = self.hosts[host].listed_in.insert(group);
        if added {
            self.groups[group].hosts.push(host);
        }
        added
    }

    /// Adds the hosts that `pattern` expands to. Returns `None` if a size limit is exceeded, and reading must then
    /// stop.
    pub fn add_hosts(
        &mut self,
        group: GroupId,
        pattern: &str,
        vars: &[Entry],
        place: &Place,
        findings: &Findings,
    ) -> Option<Vec<HostId>> {
        let (names, port) = match pattern::expand(pattern) {
            Ok(expanded) => expanded,
            Err(error) => {
                findings.error(place, error.to_string());
                return match error {
                    PatternError::TooManyHosts => None,
                    PatternError::Malformed(_) => Some(Vec::new()),
                };
            }
        };
        if names.is_empty() {
            findings.warn(place, format!("the range in {pattern} runs backwards, so it names no host"));
        }
        self.count_expansion(names.len() * (1 + vars.len()), place, findings)?;
        let mut ids = Vec::new();
        for name in names {
            let id = self.find_or_add_host(&name, port, place, findings)?;
            self.hosts[id].vars.set_inline(vars);
            if !self.add_member(group, id) {
                self.groups[group].repeats.push((id, place.clone()));
            }
            ids.push(id);
        }
        Some(ids)
    }

    fn find_or_add_host(
        &mut self,
        name: &str,
        port: Option<&str>,
        place: &Place,
        findings: &Findings,
    ) -> Option<HostId> {
        if let Some(id) = self.host_id(name) {
            let first = self.hosts[id].vars.inline.get("ansible_port").and_then(|node| node.text().ok());
            if let Some(port) = port.filter(|&port| first != Some(port)) {
                findings.warn(place, format!("port {port} is ignored: it counts only where {name} is first named"));
            }
            return Some(id);
        }
        if self.hosts.len() == limits::HOSTS {
            findings.error(place, limits::too_many_hosts());
            return None;
        }
        let mut host = Host::new(name, place);
        if let Some(port) = port {
            host.vars
                .inline
                .insert("ansible_port".into(), Node { value: Value::Plain(port.into()), place: place.clone() });
        }
        self.host_ids.insert(Arc::clone(&host.name), self.hosts.len());
        self.hosts.push(host);
        Some(self.hosts.len() - 1)
    }

    /// Counts `values` toward `limits::EXPANSION`. Returns `None` if that limit is exceeded.
    fn count_expansion(&mut self, values: usize, place: &Place, findings: &Findings) -> Option<()> {
        self.expanded += values;
        if self.expanded > limits::EXPANSION {
            findings.error(place, format!("ranges and groups expand past the limit of {} values", limits::EXPANSION));
            return None;
        }
        Some(())
    }

    pub fn check_declared(&self, findings: &Findings) {
        let declared = || self.groups.iter().take(200).filter(|group| group.declared).map(|group| &*group.name);
        for (index, Group { name, place, .. }) in self.groups.iter().enumerate().filter(|(_, group)| !group.declared) {
            let advice = match (index < 200).then(|| closest_match(name, declared())).flatten() {
                Some(other) => format!("did you mean `{other}`?"),
                None => format!("add a section [{name}], which may be empty"),
            };
            findings.error(place, format!("there is no group {name}: {advice}"));
        }
    }

    /// Works out every group of each host, in the order in which their variables apply.
    pub fn resolve(&mut self, findings: &Findings) -> Option<()> {
        let depths = self.depths(findings)?;
        let priority =
            |group: &Group| group.vars.inline.get("ansible_group_priority")?.text().ok()?.parse::<i64>().ok();
        let ranks: Vec<_> = (self.groups.iter().zip(depths))
            .map(|(group, depth)| (depth, priority(group).unwrap_or(1), Arc::clone(&group.name)))
            .collect();
        for id in 0..self.hosts.len() {
            let (mut groups, steps) = self.with_ancestors(&self.hosts[id].listed_in);
            self.count_expansion(steps, &self.hosts[id].place.clone(), findings)?;
            groups.sort_by_key(|&group| &ranks[group]);
            self.hosts[id].groups = groups;
        }
        Some(())
    }

    /// Returns `groups` with all their ancestors, and the number of links that were followed to find them.
    fn with_ancestors(&self, groups: &BTreeSet<GroupId>) -> (Vec<GroupId>, usize) {
        let (mut found, mut steps) = (BTreeSet::from([ALL]), 0);
        let mut next: Vec<GroupId> = groups.iter().copied().collect();
        while let Some(group) = next.pop() {
            steps += 1;
            if found.insert(group) {
                next.extend(&self.groups[group].parents);
            }
        }
        (found.into_iter().collect(), steps)
    }

    /// Returns each group's longest distance from `all`, or `None` if the groups form a cycle or nest too deeply.
    fn depths(&self, findings: &Findings) -> Option<Vec<usize>> {
        if let Some(&parent) = self.groups[ALL].parents.first() {
            findings.error(
                &self.groups[parent].place,
                "the group `all` holds every other group, so it cannot be a child of one",
            );
            return None;
        }
        let mut depths: Vec<usize> = (0..self.groups.len()).map(|id| usize::from(id != ALL)).collect();
        let mut waiting: Vec<usize> = self.groups.iter().map(|group| group.parents.len()).collect();
        let mut ready: Vec<GroupId> = (0..waiting.len()).filter(|&id| waiting[id] == 0).collect();
        while let Some(id) = ready.pop() {
            if depths[id] > limits::NESTING {
                let text = format!("groups are nested deeper than the limit of {}", limits::NESTING);
                findings.error(&self.groups[id].place, text);
                return None;
            }
            for &child in &self.groups[id].children {
                depths[child] = depths[child].max(depths[id] + 1);
                waiting[child] -= 1;
                if waiting[child] == 0 {
                    ready.push(child);
                }
            }
        }
        let Some(mut id) = waiting.iter().position(|&parents| parents > 0) else { return Some(depths) };
        // A group that still waits is in a cycle or below one, so following its parents leads into the cycle.
        let mut seen = BTreeSet::new();
        while seen.insert(id) {
            id = self.groups[id].parents.iter().copied().find(|&parent| waiting[parent] > 0).unwrap_or(id);
        }
        let Group { name, place, .. } = &self.groups[id];
        findings.error(place, format!("the group {name} is among its own children"));
        None
    }

    /// Returns the hosts of a group as Ansible's `groups[name]` does: its own hosts, then those of its children.
    pub fn members(&self, group: GroupId) -> Vec<HostId> {
        if group == ALL {
            return (0..self.hosts.len()).collect();
        }
        let (mut queue, mut queued, mut next) = (vec![group], BTreeSet::from([group]), 0);
        while let Some(&id) = queue.get(next) {
            queue.extend(self.groups[id].children.iter().filter(|&&child| queued.insert(child)));
            next += 1;
        }
        let mut seen = BTreeSet::new();
        queue.iter().flat_map(|&id| &self.groups[id].hosts).copied().filter(|&host| seen.insert(host)).collect()
    }
}

impl Host {
    pub fn new(name: &str, place: &Place) -> Self {
        Self {
            name: name.into(),
            place: place.clone(),
            vars: Vars::default(),
            listed_in: BTreeSet::new(),
            groups: Vec::new(),
            commented_ip: None,
        }
    }
}
