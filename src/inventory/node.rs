//! A value as it was written, in any format, with its place.

use std::sync::Arc;

use super::file::Place;

#[derive(Debug, Clone)]
pub struct Node {
    pub value: Value,
    pub place: Place,
}

/// Scalars stay text until their key says what they are, so `3.10` is never 3.1 and `off` never false.
#[derive(Debug, Clone)]
pub enum Value {
    Null,
    Plain(Arc<str>),
    Quoted(Arc<str>),
    /// Tagged `!unsafe`, so never a template.
    Verbatim(Arc<str>),
    /// Encrypted by ansible-vault.
    Vaulted,
    List(Arc<[Node]>),
    Map(Arc<[Entry]>),
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub key: Arc<str>,
    /// Placed at the key.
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

    /// A key with nothing under it is an empty mapping.
    pub fn entries(&self) -> Result<&[Entry], String> {
        match &self.value {
            Value::Map(entries) => Ok(entries),
            Value::Null => Ok(&[]),
            _ => Err(format!("expected `key: value` pairs, found {}", self.kind())),
        }
    }

    /// A single value is a list of one.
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
