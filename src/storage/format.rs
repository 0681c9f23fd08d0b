//! The version number on the JSON files that quorate stores, on the controller and on hosts.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::error::{Error, ErrorId, Result};

const FORMAT: u64 = 1;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("it has format {0}, and this quorate knows formats up to {FORMAT}")]
    Newer(u64),
    #[error("it is damaged: {0}")]
    Damaged(String),
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u64,
    #[serde(flatten)]
    content: T,
}

pub fn read<T: DeserializeOwned>(text: &str) -> Result<T, Unreadable> {
    let damaged = |error: serde_json::Error| Unreadable::Damaged(error.to_string());
    let stored: Stored<serde_json::Value> = serde_json::from_str(text).map_err(damaged)?;
    if stored.format > FORMAT {
        return Err(Unreadable::Newer(stored.format));
    }
    serde_json::from_value(stored.content).map_err(damaged)
}

pub fn write(content: &impl Serialize) -> Result<String> {
    serde_json::to_string_pretty(&Stored { format: FORMAT, content })
        .map(|json| json + "\n")
        .map_err(|error| Error::failed(ErrorId::State, format!("cannot write JSON: {error}")))
}
