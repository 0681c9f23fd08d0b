//! How settings and files differ before and after a plan. No value of this module holds a secret.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use similar::TextDiff;

use crate::{
    host::HostName,
    report::{list, table},
    secret::{HIDDEN, is_secret, redact},
};

/// Values by the host that has them, which is `None` for the cluster as a whole, and by their name or path.
pub type ByHost<T> = BTreeMap<Option<HostName>, BTreeMap<String, T>>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SettingChange {
    pub name: String,
    /// A value of `None` means that the setting is not set.
    pub old: Option<Value>,
    pub new: Option<Value>,
    /// The hosts on which the setting changes so. A setting of the whole cluster has none.
    pub hosts: Vec<HostName>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct FileChange {
    /// The host that has the file, or `None` for the state folder.
    pub host: Option<HostName>,
    pub path: String,
    /// The change as a unified diff.
    pub diff: String,
}

#[derive(Debug, Clone, Default)]
pub struct Difference {
    pub settings: Vec<SettingChange>,
    pub files: Vec<FileChange>,
}

/// Compares the settings of each host that has some on both sides. A new host has nothing to compare with.
pub fn of_settings(before: &ByHost<Value>, after: &ByHost<Value>) -> Vec<SettingChange> {
    let mut changes: Vec<SettingChange> = Vec::new();
    for (host, before, after) in before.iter().filter_map(|(host, before)| Some((host, before, after.get(host)?))) {
        for (name, old, new) in differing(before, after) {
            let [old, new] = [old, new].map(|value| value.map(|value| without_secret(name, value)));
            match changes.iter_mut().find(|known| (&known.name, &known.old, &known.new) == (name, &old, &new)) {
                Some(known) => known.hosts.extend(host.clone()),
                None => {
                    changes.push(SettingChange { name: name.clone(), old, new, hosts: Vec::from_iter(host.clone()) })
                }
            }
        }
    }
    changes.sort_by(|one, other| one.name.cmp(&other.name));
    changes
}

pub fn of_files(before: &ByHost<String>, after: &ByHost<String>) -> Vec<FileChange> {
    let (mut changes, none) = (Vec::new(), BTreeMap::new());
    for (host, after) in after {
        for (path, old, new) in differing(before.get(host).unwrap_or(&none), after) {
            let [old, new] = [old, new].map(|text| redact(text.map_or("", String::as_str)));
            let name = format!("{}:{path}", host.as_ref().map_or("state folder", HostName::as_str));
            let diff = TextDiff::from_lines(&old, &new).unified_diff().header(&name, &name).to_string();
            changes.extend((!diff.is_empty()).then(|| FileChange { host: host.clone(), path: path.clone(), diff }));
        }
    }
    changes
}

/// Returns each value within nested maps under its dotted name, which starts with `name`.
pub fn flatten(name: String, value: &Value) -> Vec<(String, Value)> {
    match value {
        Value::Object(map) => map.iter().flat_map(|(key, value)| flatten(format!("{name}.{key}"), value)).collect(),
        _ => vec![(name, value.clone())],
    }
}

fn differing<'a, T: PartialEq>(
    before: &'a BTreeMap<String, T>,
    after: &'a BTreeMap<String, T>,
) -> impl Iterator<Item = (&'a String, Option<&'a T>, Option<&'a T>)> {
    let names: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
    names.into_iter().map(|name| (name, before.get(name), after.get(name))).filter(|(_, old, new)| old != new)
}

/// Hides a secret in the value itself, and in a list of arguments or variables with the keys `name` and `value`.
pub fn without_secret(name: &str, value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(|item| without_secret(name, item)).collect(),
        Value::Object(map) => {
            let given = |key: &str| map.get("name").and_then(Value::as_str).filter(|_| key == "value");
            map.iter().map(|(key, value)| (key.clone(), without_secret(given(key).unwrap_or(key), value))).collect()
        }
        _ if is_secret(name, &shown(Some(value))) => HIDDEN.into(),
        _ => value.clone(),
    }
}

fn shown(value: Option<&Value>) -> String {
    value.map_or("(not set)".into(), |value| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
}

impl SettingChange {
    pub fn values(&self) -> String {
        format!("{} -> {}", shown(self.old.as_ref()), shown(self.new.as_ref()))
    }

    /// Two hidden values look the same, whatever they are.
    pub fn has_hidden_value(&self) -> bool {
        self.values().contains(HIDDEN)
    }

    /// Returns the changes as an indented table.
    pub fn table(changes: &[Self]) -> String {
        let row = |change: &Self| {
            let hosts = if change.hosts.is_empty() { String::new() } else { format!(" on {}", list(&change.hosts)) };
            vec![String::new(), change.name.clone(), change.values() + &hosts]
        };
        table(&changes.iter().map(row).collect::<Vec<_>>())
    }
}

impl fmt::Display for SettingChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.values())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn on(hosts: &[&str], settings: Value) -> ByHost<Value> {
        let values = BTreeMap::from_iter(flatten("a".into(), &settings));
        hosts.iter().map(|host| (Some(host.parse().unwrap()), values.clone())).collect()
    }

    #[test]
    fn equal_changes_are_listed_once_and_a_new_host_has_none() {
        let before = on(&["ash", "oak"], json!({"kept": 1, "b": {"changed": 1}, "dropped": true}));
        let after = on(&["ash", "elm", "oak"], json!({"kept": 1, "b": {"changed": "2s"}, "added": 3}));
        let changes = of_settings(&before, &after);
        let lines: Vec<String> = changes.iter().map(ToString::to_string).collect();
        assert_eq!(lines, ["a.added: (not set) -> 3", "a.b.changed: 1 -> 2s", "a.dropped: true -> (not set)"]);
        assert!(changes.iter().all(|change| list(&change.hosts) == "ash and oak"));
    }

    #[test]
    fn a_changed_secret_is_named_and_not_shown() {
        let with = |secret: &str| {
            let arguments = json!([{"name": "oidc-client-secret", "value": secret}, {"name": "v", "value": "2"}]);
            on(&["oak"], json!({"password": secret, "extraArgs": arguments}))
        };
        let changes = of_settings(&with("hunter1"), &with("hunter2"));
        let text = SettingChange::table(&changes);
        assert!(changes.len() == 2 && !text.contains("hunter") && text.contains(r#""value":"2""#), "{text}");

        let file = |text: &str| ByHost::from([(None, [("f".to_owned(), text.to_owned())].into())]);
        let diff = &of_files(&file("a: 1\ntoken: hunter1\n"), &file("a: 2\ntoken: hunter2\n"))[0].diff;
        assert!(diff.contains("-a: 1\n+a: 2\n") && !diff.contains("hunter"), "{diff}");
    }
}
