//! Ansible's inventories, read as kubespray reads them.

mod groups;
mod hosts;
mod ini;
mod kubespray;
mod literal;
mod nested;
mod pattern;
mod scope;
mod settings;
mod slips;
mod template;
#[cfg(test)]
mod tests;
mod vars;

use std::{path::PathBuf, sync::Arc};

use groups::Groups;
use scope::{Inventory, Scope};

use super::{
    file::{File, Place},
    findings::Findings,
    roster::Roster,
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
    /// Where `group_vars` and `host_vars` are.
    pub folder: PathBuf,
    /// For what is wrong with no line in particular.
    pub whole: Place,
}

/// `shared` fills what the hosts' variables leave open. A setting that `is_overridden` is not even looked at.
pub fn read(sources: &Sources, shared: &Login, is_overridden: &dyn Fn(&str) -> bool, findings: &Findings) -> Roster {
    let Some(inventory) = assemble(sources, findings) else { return Roster::default() };
    slips::check(&inventory, &sources.whole, findings);
    let scopes: Vec<Scope> = inventory.scopes().filter(|scope| !scope.roles().is_empty()).collect();
    let (hosts, login) = hosts::read(&inventory, &scopes, shared, findings);
    Roster { hosts, login, settings: settings::read(&scopes, is_overridden, findings) }
}

/// `None` when a limit or a cycle leaves the groups without meaning.
fn assemble(sources: &Sources, findings: &Findings) -> Option<Arc<Inventory>> {
    let mut groups = Groups::new(&sources.whole);
    for source in &sources.list {
        match source {
            Source::Ini(file) => ini::read(file, &mut groups, findings)?,
            Source::Yaml(document) => nested::read(document, &mut groups, findings)?,
        }
    }
    groups.check_declared(findings);
    kubespray::add_run_time_groups(&mut groups, findings)?;
    vars::load(&sources.folder, &mut groups, findings);
    Some(Arc::new(Inventory::new(groups, sources.folder.clone())))
}
