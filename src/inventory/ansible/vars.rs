//! The variables of a host or a group, and the folders `group_vars` and `host_vars`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::groups::Groups;
use crate::inventory::{
    file::File,
    findings::Findings,
    node::{Entry, Node},
    yaml,
};

/// The extensions of variable files, in the order in which Ansible tries them. Ansible reads only the first file that
/// exists.
const EXTENSIONS: [&str; 4] = ["", ".yml", ".yaml", ".json"];

#[derive(Default)]
pub struct Vars {
    /// The variables that are written in the inventory file itself.
    pub inline: BTreeMap<Arc<str>, Node>,
    /// The variables from files in `group_vars` or `host_vars`.
    pub from_files: BTreeMap<Arc<str>, Node>,
    /// Whether one of the files in `group_vars` or `host_vars` is encrypted. Such a file may hold any variable.
    pub vaulted: bool,
}

impl Vars {
    pub fn set_inline(&mut self, entries: &[Entry]) {
        self.inline.extend(entries.iter().map(|entry| (Arc::clone(&entry.key), entry.node.clone())));
    }
}

pub fn load(folder: &Path, groups: &mut Groups, findings: &Findings) {
    let group_vars = groups.groups.iter_mut().map(|group| (&*group.name, &mut group.vars));
    load_each(&folder.join("group_vars"), group_vars, findings);
    let host_vars = groups.hosts.iter_mut().map(|host| (&*host.name, &mut host.vars));
    load_each(&folder.join("host_vars"), host_vars, findings);
}

fn load_each<'a>(folder: &Path, owners: impl Iterator<Item = (&'a str, &'a mut Vars)>, findings: &Findings) {
    if !folder.is_dir() {
        return;
    }
    let present = report_unreadable(folder, names_in(folder), findings).unwrap_or_default();
    for (owner, vars) in owners {
        let mut names =
            EXTENSIONS.iter().map(|ending| format!("{owner}{ending}")).filter(|name| present.contains(name));
        let Some(first) = names.next() else { continue };
        load_path(&folder.join(&first), vars, &mut BTreeSet::new(), findings);
        for hidden in names {
            let place = File::new(&folder.join(hidden), "").whole();
            findings.warn(&place, format!("ignored, as in Ansible, because {first} is beside it"));
        }
    }
}

/// Loads a file, or all files below a folder. `visited` holds the folders visited so far, so that a loop of symbolic
/// links ends.
fn load_path(path: &Path, vars: &mut Vars, visited: &mut BTreeSet<PathBuf>, findings: &Findings) {
    if !path.is_dir() {
        return load_file(path, vars, findings);
    }
    if !report_unreadable(path, path.canonicalize(), findings).is_some_and(|real| visited.insert(real)) {
        return;
    }
    for name in report_unreadable(path, names_in(path), findings).unwrap_or_default() {
        let path = path.join(&name);
        let ending = name.rfind('.').and_then(|dot| name.get(dot..)).unwrap_or_default();
        let wanted = if path.is_dir() { ending.is_empty() } else { path.is_file() && EXTENSIONS.contains(&ending) };
        if wanted && !name.starts_with('.') && !name.ends_with('~') {
            load_path(&path, vars, visited, findings);
        }
    }
}

fn load_file(path: &Path, vars: &mut Vars, findings: &Findings) {
    let Some(file) = report_unreadable(path, File::read(path), findings) else { return };
    if file.is_vaulted() {
        vars.vaulted = true;
        let text =
            "quorate cannot read this vault: it asks for a password if it needs one, and ignores the other variables";
        return findings.warn(&file.whole(), text);
    }
    let Some(document) = yaml::parse(&file, findings) else { return };
    document.warn_of_repeats(findings);
    let entries = findings.check(&file.whole(), "variables", document.root.entries()).unwrap_or_default();
    vars.from_files.extend(entries.iter().map(|entry| (Arc::clone(&entry.key), entry.node.clone())));
}

fn names_in(folder: &Path) -> io::Result<BTreeSet<String>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

fn report_unreadable<T>(path: &Path, result: io::Result<T>, findings: &Findings) -> Option<T> {
    result.map_err(|error| findings.error(&File::new(path, "").whole(), format!("cannot read it: {error}"))).ok()
}
