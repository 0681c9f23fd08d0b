//! Reads inventory files into a validated `Cluster`, which describes what the user wants.

mod ansible;
mod cluster;
mod file;
mod findings;
#[cfg(test)]
mod fuzz;
mod host_list;
mod input;
mod keywords;
mod limits;
mod native;
mod node;
mod values;
mod yaml;

use std::{io, path::Path};

pub use cluster::*;
use findings::Findings;
pub use findings::advice;
use input::Input;
pub use values::host_folder;

use crate::error::{Error, ErrorId, Result};

/// Reads an inventory. If the inventory has mistakes, the error lists all of them.
pub fn load(path: &Path) -> Result<Cluster> {
    let findings = Findings::default();
    let cluster = input::open(path, &findings).map_err(|error| unreadable(path, &error))?.map(|input| {
        let name = default_name(input.path());
        match input {
            Input::Native(root) => native::read(&root, name, &findings),
            Input::Ansible(sources) => native::read_ansible_only(&sources, name, &findings),
        }
    });
    match cluster {
        Some(cluster) if !findings.has_errors() => Ok(Cluster { warnings: findings.into_warnings(), ..cluster }),
        _ => Err(findings.into_error(path)),
    }
}

fn unreadable(path: &Path, error: &io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::NotFound => {
            Error::usage(ErrorId::Inventory, format!("there is no inventory at {}", path.display()))
                .help("write one with `quorate init`, or name yours with -i PATH")
        }
        _ => Error::usage(ErrorId::Inventory, format!("cannot read {}: {error}", path.display()))
            .help("name a readable inventory with -i PATH"),
    }
}

/// Returns the default cluster name: the file's name without its extension, or the folder's name. Characters that are
/// unsafe in a folder name are replaced.
fn default_name(path: &Path) -> String {
    let folder = path.canonicalize().ok().filter(|real| real.is_dir());
    let stem = folder.as_deref().map_or(path.file_stem(), Path::file_name).unwrap_or_default().to_string_lossy();
    let safe = stem.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "-");
    let name: String = safe.trim_start_matches(['.', '-']).chars().take(63).collect();
    if name.is_empty() { "inventory".into() } else { name }
}
