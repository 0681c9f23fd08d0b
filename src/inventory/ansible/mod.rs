//! Reads Ansible inventories the way kubespray reads them.

mod etcd_tuning;
mod groups;
mod hosts;
mod ini;
mod kubespray;
mod literal;
mod mistakes;
mod pattern;
mod scope;
mod settings;
mod template;
#[cfg(test)]
mod tests;
mod unused;
mod vars;
mod yaml_format;

use std::{path::PathBuf, sync::Arc};

use groups::Groups;
use scope::{Inventory, Scope};

use super::{
    file::{File, Place},
    findings::Findings,
    host_list::HostList,
    yaml,
};
use crate::ssh::Login;

pub enum Source {
    Ini(Arc<File>),
    Yaml(yaml::Document),
}

impl Source {
    pub fn file(&self) -> &Arc<File> {
        match self {
            Self::Ini(file) => file,
            Self::Yaml(document) => &document.root.place.file,
        }
    }
}

pub struct Sources {
    pub list: Vec<Source>,
    /// The folder that holds `group_vars` and `host_vars`.
    pub folder: PathBuf,
    /// The place to report an error that belongs to no particular line.
    pub whole: Place,
}

/// Reads the hosts and settings. `shared` supplies the SSH settings that a host's variables leave out. A setting for
/// whose native path `is_overridden` returns true is not read at all.
pub fn read(sources: &Sources, shared: &Login, is_overridden: &dyn Fn(&str) -> bool, findings: &Findings) -> HostList {
    let Some(inventory) = assemble(sources, findings) else { return HostList::default() };
    mistakes::check(&inventory, &sources.whole, findings);
    let scopes: Vec<Scope> = inventory.scopes().filter(|scope| !scope.roles().is_empty()).collect();
    let (hosts, login) = hosts::read(&inventory, &scopes, shared, findings);
    HostList { hosts, login, settings: settings::read(&scopes, is_overridden, findings) }
}

/// Reads all sources and their variables. Returns `None` if a size limit is exceeded or the groups form a cycle.
fn assemble(sources: &Sources, findings: &Findings) -> Option<Arc<Inventory>> {
    let mut groups = Groups::new(&sources.whole);
    for source in &sources.list {
        match source {
            Source::Ini(file) => ini::read(file, &mut groups, findings)?,
            Source::Yaml(document) => yaml_format::read(document, &mut groups, findings)?,
        }
    }
    groups.check_declared(findings);
    kubespray::add_run_time_groups(&mut groups, findings)?;
    vars::load(&sources.folder, &mut groups, findings);
    Some(Arc::new(Inventory::new(groups, sources.folder.clone())))
}
