//! A host's name in the inventory.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// A name of letters, digits, `.`, `_`, `-` and `:`, which is safe in any file or shell. The colon is allowed because
/// Ansible can name a host by its IPv6 address.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct HostName(String);

impl HostName {
    /// Returns the name in the form that Kubernetes and Calico allow for a node.
    pub fn node_name(&self) -> String {
        self.as_str().to_ascii_lowercase().replace(['_', ':'], "-").trim_matches(['-', '.']).into()
    }

    /// Returns `number` in hex as a name, for a member that is known only by its id.
    pub fn hex(number: u64) -> Self {
        Self(format!("{number:x}"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for HostName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "._-:".contains(c);
        if name.is_empty() || name.len() > 253 || name.starts_with(['-', '.']) || !name.chars().all(allowed) {
            return Err(format!(
                "{name:?} is not a host name: use up to 253 letters, digits, `.`, `_` and `-`, starting with a letter or digit"
            ));
        }
        Ok(Self(name))
    }
}

impl FromStr for HostName {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        name.to_owned().try_into()
    }
}

impl fmt::Display for HostName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
