//! A value from an inventory of any format, with the place where it was written.

use std::sync::Arc;

use super::file::Place;

#[derive(Debug, Clone)]
pub struct Node {
    pub value: Value,
    pub place: Place,
}

/// A value as it was written. A scalar stays text until its key gives it a type, so `3.10` never becomes 3.1 and `off`
/// never becomes false.
#[derive(Debug, Clone)]
pub enum Value {
    Null,
    Plain(Arc<str>),
    Quoted(Arc<str>),
    /// A scalar tagged `!unsafe`, which Ansible never treats as a template.
    Verbatim(Arc<str>),
    /// A value that is encrypted with ansible-vault.
    Vaulted,
    List(Arc<[Node]>),
    Map(Arc<[Entry]>),
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub key: Arc<str>,
    /// The value. Its place is the line of the key.
    pub node: Node,
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    pub fn text(&self) -> Result<&str, String> {
        match &self.value {
            Value::Plain(text) | Value::Quoted(text) | Value::Verbatim(text) => Ok(text),
            _ => Err(format!("expected a single value, found {}", self.kind())),
        }
    }

    /// Returns the entries of a mapping. A key with nothing under it counts as an empty mapping.
    pub fn entries(&self) -> Result<&[Entry], String> {
        match &self.value {
            Value::Map(entries) => Ok(entries),
            Value::Null => Ok(&[]),
            _ => Err(format!("expected `key: value` pairs, found {}", self.kind())),
        }
    }

    /// Returns the items of a list. A single value counts as a list of one item.
    pub fn items(&self) -> &[Self] {
        match &self.value {
            Value::List(items) => items,
            Value::Null => &[],
            _ => std::slice::from_ref(self),
        }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries().ok()?.iter().find(|entry| *entry.key == *key).map(|entry| &entry.node)
    }

    fn kind(&self) -> &'static str {
        match self.value {
            Value::Null => "nothing",
            Value::Plain(_) | Value::Quoted(_) | Value::Verbatim(_) => "a single value",
            Value::Vaulted => "a vaulted value, which quorate cannot read",
            Value::List(_) => "a list",
            Value::Map(_) => "`key: value` pairs",
        }
    }
}
