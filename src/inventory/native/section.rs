//! One mapping of the inventory, read key by key.

use crate::inventory::{
    file::Place,
    findings::{Findings, advice},
    node::{Entry, Node},
};

/// One mapping of the inventory. Each getter records a bad value as an error and returns `None`, so that reading
/// continues and finds the other mistakes.
pub struct Section<'a> {
    /// The path of the mapping, such as `etcd.backup`. It is empty at the top level.
    path: String,
    entries: &'a [Entry],
    /// Values from Ansible variables, by native path. They apply to keys that the native file does not set.
    inherited: &'a [(&'static str, Entry)],
    place: &'a Place,
    pub findings: &'a Findings,
}

impl<'a> Section<'a> {
    pub fn open(node: &'a Node, path: String, keys: &[&str], findings: &'a Findings) -> Self {
        let label = if path.is_empty() { "the inventory" } else { &path };
        let entries = findings.check(&node.place, label, node.entries()).unwrap_or_default();
        for Entry { key, node } in entries.iter().filter(|entry| !keys.contains(&&*entry.key)) {
            let text = match key.split_once(':') {
                Some((key, _)) => format!("put a space after the colon of {key:?}"),
                None => format!("unknown key {key:?} in {label}: {}", advice(key, keys)),
            };
            findings.error(&node.place, text);
        }
        Self { path, entries, inherited: &[], place: &node.place, findings }
    }

    pub fn inheriting(self, inherited: &'a [(&'static str, Entry)]) -> Self {
        Self { inherited, ..self }
    }

    pub fn section(&self, key: &str, keys: &[&str]) -> Self {
        let section = match self.node(key) {
            Some(node) => Self::open(node, self.path_of(key), keys, self.findings),
            None => Self { path: self.path_of(key), entries: &[], ..*self },
        };
        section.inheriting(self.inherited)
    }

    fn path_of(&self, key: &str) -> String {
        if self.path.is_empty() { key.into() } else { format!("{}.{key}", self.path) }
    }

    fn own(&self, key: &str) -> Option<&'a Entry> {
        self.entries.iter().find(|entry| *entry.key == *key && !entry.node.is_null())
    }

    pub fn inherited(&self, key: &str) -> Option<&'a Entry> {
        self.inherited.iter().find(|(path, _)| *path == self.path_of(key)).map(|(_, entry)| entry)
    }

    /// Returns the value of `key`. A key with no value counts as absent.
    pub fn node(&self, key: &str) -> Option<&'a Node> {
        self.own(key).or_else(|| self.inherited(key)).map(|entry| &entry.node)
    }

    /// Returns the name under which the user wrote this value, which may be that of an Ansible variable.
    fn label(&self, key: &str) -> String {
        match (self.own(key), self.inherited(key)) {
            (None, Some(entry)) => entry.key.to_string(),
            _ => self.path_of(key),
        }
    }

    pub fn has(&self, key: &str) -> bool {
        self.node(key).is_some()
    }

    /// Returns the place of the key, or that of the section if the key is absent.
    pub fn place(&self, key: &str) -> &'a Place {
        self.node(key).map_or(self.place, |node| &node.place)
    }

    pub fn error(&self, key: &str, text: impl AsRef<str>) {
        self.findings.error(self.place(key), format!("{}: {}", self.label(key), text.as_ref()));
    }

    pub fn get<T>(&self, key: &str, parse: impl Fn(&str) -> Result<T, String>) -> Option<T> {
        self.read(key, self.node(key)?, parse)
    }

    pub fn require<T>(&self, key: &str, parse: impl Fn(&str) -> Result<T, String>) -> Option<T> {
        if !self.has(key) {
            self.error(key, "this key is required");
        }
        self.get(key, parse)
    }

    pub fn items(&self, key: &str) -> &'a [Node] {
        self.node(key).map(Node::items).unwrap_or_default()
    }

    pub fn list<T>(&self, key: &str, parse: impl Fn(&str) -> Result<T, String>) -> Vec<T> {
        self.items(key).iter().filter_map(|item| self.read(key, item, &parse)).collect()
    }

    fn read<T>(&self, key: &str, node: &Node, parse: impl Fn(&str) -> Result<T, String>) -> Option<T> {
        let value = node.text().and_then(|text| parse(text.trim()));
        value.map_err(|why| self.findings.error(&node.place, format!("{}: {why}", self.label(key)))).ok()
    }
}
