//! Reads Ansible's YAML and JSON format, in which each group has `hosts`, `vars` and `children`.

use std::borrow::Cow;

use super::groups::{GroupId, Groups};
use crate::inventory::{
    findings::{Findings, closest_match},
    node::{Entry, Node, Value},
    yaml::Document,
};

const KEYS: [&str; 3] = ["hosts", "vars", "children"];

/// Adds the document's hosts and groups to `groups`. Returns `None` if a size limit is exceeded.
pub fn read(document: &Document, groups: &mut Groups, findings: &Findings) -> Option<()> {
    document.warn_of_repeats(findings);
    document.root.entries().unwrap_or_default().iter().try_for_each(|entry| group(entry, groups, findings).map(drop))
}

fn group(Entry { key: name, node }: &Entry, groups: &mut Groups, findings: &Findings) -> Option<GroupId> {
    let id = groups.declare(name, &node.place);
    for Entry { key, node } in findings.check(&node.place, name, node.entries()).unwrap_or_default() {
        match &**key {
            "hosts" => {
                for Entry { key: pattern, node } in &*names(key, node, findings) {
                    let vars = findings.check(&node.place, pattern, node.entries()).unwrap_or_default();
                    groups.add_hosts(id, pattern, vars, &node.place, findings)?;
                }
            }
            "children" => {
                for child in &*names(key, node, findings) {
                    let child = group(child, groups, findings)?;
                    groups.add_child(id, child);
                }
            }
            "vars" => {
                let vars = findings.check(&node.place, key, node.entries()).unwrap_or_default();
                groups.groups[id].vars.set_inline(vars);
            }
            _ => {
                let advice = match closest_match(key, KEYS) {
                    Some(valid) => format!("did you mean `{valid}`?"),
                    None => "a group holds only hosts, vars and children; check the indentation".into(),
                };
                findings.warn(&node.place, format!("{key:?} in the group {name} is ignored, as in Ansible: {advice}"));
            }
        }
    }
    Some(id)
}

/// Returns the entries under `hosts` or `children`. Ansible also accepts a single name in place of the mapping.
fn names<'a>(label: &str, node: &'a Node, findings: &Findings) -> Cow<'a, [Entry]> {
    match node.text() {
        Ok(name) if !name.contains(' ') => {
            vec![Entry { key: name.into(), node: Node { value: Value::Null, place: node.place.clone() } }].into()
        }
        _ => {
            let entries = node.entries().map_err(|why| format!("{why}; write each as `name:` on a line of its own"));
            findings.check(&node.place, label, entries).unwrap_or_default().into()
        }
    }
}
