//! Looks up variables as one host sees them, with Ansible's precedence.

use std::{
    collections::BTreeSet,
    fmt,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use super::{
    groups::{ALL, Groups, Host, HostId},
    kubespray::ROLE_GROUPS,
    template::{RenderError, render},
    vars::Vars,
};
use crate::inventory::{Role, file::Place, findings::Findings, node::Node};

pub struct Inventory {
    pub groups: Groups,
    pub folder: PathBuf,
    /// Each group's list of hosts as a template value. A list is built when a template first uses it.
    pub member_lists: Vec<OnceLock<minijinja::Value>>,
    /// A stand-in for an etcd member that is no longer listed. It has no name, and only the variables of the groups
    /// `all` and `etcd`.
    unlisted: Host,
}

impl Inventory {
    pub fn new(groups: Groups, folder: PathBuf) -> Self {
        let mut unlisted = Host::new("", &groups.groups[ALL].place);
        unlisted.groups = std::iter::once(ALL).chain(groups.group_id("etcd")).collect();
        Self { member_lists: vec![OnceLock::new(); groups.groups.len()], groups, folder, unlisted }
    }

    pub fn scopes(self: &Arc<Self>) -> impl Iterator<Item = Scope> {
        (0..self.groups.hosts.len()).map(|host| Scope { inventory: Arc::clone(self), host: Some(host) })
    }

    pub fn scope(self: &Arc<Self>, name: &str) -> Option<Scope> {
        Some(Scope { inventory: Arc::clone(self), host: Some(self.groups.host_id(name)?) })
    }

    pub fn unlisted(self: &Arc<Self>) -> Scope {
        Scope { inventory: Arc::clone(self), host: None }
    }
}

/// The variables that are visible to one host.
#[derive(Clone)]
pub struct Scope {
    pub inventory: Arc<Inventory>,
    host: Option<HostId>,
}

/// A variable that is set, with its templates rendered.
pub struct Variable<'a> {
    pub name: &'static str,
    pub place: &'a Place,
    pub text: Result<String, RenderError>,
}

impl Scope {
    pub fn host(&self) -> &Host {
        self.host.map_or(&self.inventory.unlisted, |id| &self.inventory.groups.hosts[id])
    }

    pub fn group_names(&self) -> impl Iterator<Item = &str> {
        self.host().groups.iter().map(|&id| &*self.inventory.groups.groups[id].name)
    }

    pub fn roles(&self) -> BTreeSet<Role> {
        let role = |name| ROLE_GROUPS.iter().find(|(group, _)| *group == name).map(|(_, role)| *role);
        self.group_names().filter_map(role).collect()
    }

    /// Returns the variables of the host's groups, highest precedence first.
    fn group_vars(&self) -> impl Iterator<Item = &Vars> {
        self.host().groups.iter().rev().map(|&id| &self.inventory.groups.groups[id].vars)
    }

    /// Returns a variable's value before rendering. The host's own variables come first, and every file in `group_vars`
    /// overrides every group's variables in the inventory file.
    pub fn node(&self, name: &str) -> Option<&Node> {
        let own = &self.host().vars;
        (own.from_files.get(name).or_else(|| own.inline.get(name)))
            .or_else(|| self.group_vars().find_map(|vars| vars.from_files.get(name)))
            .or_else(|| self.group_vars().find_map(|vars| vars.inline.get(name)))
    }

    /// Returns the names of the host's variables. A name that is set in several places comes several times.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let all = self.group_vars().chain([&self.host().vars]);
        all.flat_map(|vars| vars.from_files.keys().chain(vars.inline.keys())).map(|name| &**name)
    }

    /// Returns whether an encrypted file applies to this host. Such a file may define a variable that seems undefined.
    pub fn has_vault(&self) -> bool {
        self.host().vars.vaulted || self.group_vars().any(|vars| vars.vaulted)
    }

    /// Returns the first of `names` that is set to a value that is not empty.
    pub fn variable(&self, names: &[&'static str]) -> Option<Variable<'_>> {
        names.iter().find_map(|&name| {
            let node = self.node(name)?;
            let text = render(self, node);
            (!text.as_ref().is_ok_and(String::is_empty)).then_some(Variable { name, place: &node.place, text })
        })
    }

    pub fn get<T>(
        &self,
        names: &[&'static str],
        parse: impl Fn(&str) -> Result<T, String>,
        findings: &Findings,
    ) -> Option<T> {
        self.variable(names)?.read(parse, findings)
    }
}

impl Variable<'_> {
    pub fn read<T>(&self, parse: impl Fn(&str) -> Result<T, String>, findings: &Findings) -> Option<T> {
        let text = self.text.as_ref().map_err(ToString::to_string);
        let explained = |text: &str, why| match text.contains(" #") || text.contains(" ;") {
            true => "to Ansible this comment is part of the value: move it to a line of its own".into(),
            false => why,
        };
        let value = text.and_then(|text| parse(text.trim()).map_err(|why| explained(text, why)));
        findings.check(self.place, self.name, value)
    }
}

/// Shows only the host's name, because any variable may be a password.
impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.host().name)
    }
}
