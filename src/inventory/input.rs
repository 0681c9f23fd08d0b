//! Finds the files that a path stands for, and tells their formats apart by content.

use std::{
    fs, io,
    net::IpAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    ansible::{Source, Sources},
    file::{File, absolute},
    findings::Findings,
    node::Node,
    yaml,
};

pub enum Input {
    Native(Node),
    Ansible(Sources),
}

impl Input {
    /// Returns the path of the file that was read, or of the folder if several files were read.
    pub fn path(&self) -> &Path {
        match self {
            Self::Native(root) => &root.place.file.path,
            Self::Ansible(sources) => &sources.whole.file.path,
        }
    }
}

enum Content {
    Native(yaml::Document),
    Ansible(Source),
}

/// Reads the file or folder at `path`. Returns `None` after recording an error that prevents further reading.
pub fn open(path: &Path, findings: &Findings) -> io::Result<Option<Input>> {
    if path.is_dir() {
        return open_folder(path, findings);
    }
    let file = File::read(path)?;
    Ok(detect_format(&file, findings).map(|content| match content {
        Content::Native(document) => native_input(document, findings),
        Content::Ansible(source) => {
            Input::Ansible(Sources { list: vec![source], folder: file.folder(), whole: file.whole() })
        }
    }))
}

fn native_input(document: yaml::Document, findings: &Findings) -> Input {
    document.repeats.iter().for_each(|(place, text)| findings.error(place, text));
    Input::Native(document.root)
}

/// Reads the folder's `inventory.yaml` if that file is in quorate's own format. Otherwise reads all the Ansible
/// inventories in the folder, in the order of their names.
fn open_folder(folder: &Path, findings: &Findings) -> io::Result<Option<Input>> {
    let mut whole = File::new(folder, "").whole();
    if let Ok(file) = File::read(&folder.join("inventory.yaml"))
        && let Some(Content::Native(document)) = detect_format(&file, &Findings::default())
    {
        return Ok(Some(native_input(document, findings)));
    }
    let (configs, others): (Vec<_>, Vec<_>) =
        candidate_files(folder)?.into_iter().partition(|path| path.extension().is_some_and(|ending| ending == "cfg"));
    let mut list: Vec<Source> = others.iter().filter_map(|path| read_folder_entry(path, findings)).collect();
    // Ansible skips `.cfg` files, but old kubespray named its inventory `inventory.cfg`.
    if list.is_empty() {
        list.extend(configs.iter().filter_map(|path| read_folder_entry(path, findings)));
    }
    match list.as_slice() {
        _ if findings.has_errors() => return Ok(None),
        [] => return Err(io::ErrorKind::NotFound.into()),
        // The default cluster name must be the same whether the user names the folder or its only file.
        [only] => whole = only.file().whole(),
        _ => {}
    }
    Ok(Some(Input::Ansible(Sources { list, folder: absolute(folder), whole })))
}

fn candidate_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    const SKIPPED_ENDINGS: [&str; 11] =
        ["~", ".bak", ".md", ".orig", ".pyc", ".pyo", ".retry", ".rpm", ".rst", ".swp", ".txt"];
    const SKIPPED_NAMES: [&str; 7] =
        ["ansible.cfg", "artifacts", "credentials", "group_vars", "host_vars", "patches", "vars_plugins"];
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name();
        let text = name.to_string_lossy();
        if !(text.starts_with('.')
            || SKIPPED_NAMES.contains(&&*text)
            || SKIPPED_ENDINGS.iter().any(|end| text.ends_with(end)))
        {
            paths.push(folder.join(name));
        }
    }
    paths.sort();
    Ok(paths)
}

fn read_folder_entry(path: &Path, findings: &Findings) -> Option<Source> {
    let place = File::new(path, "").whole();
    if !path.is_file() {
        findings.warn(&place, "not read: quorate reads only the files directly in an inventory's folder");
        return None;
    }
    let file = findings.check(&place, "cannot read it", File::read(path).map_err(|error| error.to_string()))?;
    match detect_format(&file, findings)? {
        Content::Ansible(source) => Some(source),
        Content::Native(_) => {
            findings.warn(&place, "not read: it is not an Ansible inventory");
            None
        }
    }
}

fn detect_format(file: &Arc<File>, findings: &Findings) -> Option<Content> {
    let refuse = |what: &str| {
        let advice = "save its hosts with `ansible-inventory --list --yaml` and name that file";
        findings.error(&file.whole(), format!("{what}: {advice}"));
        None
    };
    if file.text.starts_with("#!") {
        return refuse("this is a script, and quorate does not run inventory scripts");
    }
    if file.is_vaulted() {
        return refuse("this file is encrypted with ansible-vault");
    }
    if is_ini(&file.text) {
        return Some(Content::Ansible(Source::Ini(Arc::clone(file))));
    }
    let document = yaml::parse(file, findings)?;
    let has = |key| document.root.get(key).is_some();
    let is_group = |node: &Node| ["hosts", "children", "vars"].iter().any(|key| node.get(key).is_some());
    let has_groups = document.root.entries().is_ok_and(|groups| groups.iter().any(|group| is_group(&group.node)));
    if has("hosts") || has("hosts_from") {
        Some(Content::Native(document))
    } else if has("plugin") {
        refuse("this configures an Ansible plugin, and quorate does not run plugins")
    } else if has("_meta") {
        refuse("this is the JSON of `ansible-inventory --list`, which Ansible cannot read either")
    } else if has_groups || has("all") {
        Some(Content::Ansible(Source::Yaml(document)))
    } else {
        Some(Content::Native(document))
    }
}

/// Tells INI from YAML by the first line that is not a comment. If that line looks like INI but later lines look like
/// YAML and none is a section header, the file is YAML with a broken first line.
fn is_ini(text: &str) -> bool {
    let is_yaml = |line: &str| {
        let word = line.split_whitespace().next().unwrap_or_default();
        let is_key = word.ends_with(':') && !word.contains(['=', '[']) && word.parse::<IpAddr>().is_err();
        is_key || line.starts_with(['{', '%']) || line.starts_with("---") || word == "-"
    };
    let is_header = |line: &str| line.starts_with('[') && !line.contains(',');
    let lines = || text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with(['#', ';']));
    lines().next().is_some_and(|first| !is_yaml(first)) && (lines().any(is_header) || !lines().any(is_yaml))
}
