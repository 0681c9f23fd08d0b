//! etcd's version numbers.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
}

impl Version {
    pub fn has_etcdutl(self) -> bool {
        self >= Self::v3(5, 0)
    }

    /// This version is installed when neither the inventory, the cluster nor the source names one.
    pub const DEFAULT: Self = Self::v3(6, 14);

    pub const fn v3(minor: u32, patch: u32) -> Self {
        Self { major: 3, minor, patch }
    }

    /// Reads what `etcd --version` prints. A suffix such as `-rc.0` is dropped.
    pub fn from_version_output(output: &str) -> Option<Self> {
        output
            .lines()
            .find_map(|line| line.strip_prefix("etcd Version:")?.trim().split(['-', '+']).next()?.parse().ok())
    }

    /// Returns true if this is a later minor version than those whose faults and config keys quorate knows.
    pub fn is_newer_than_known(self) -> bool {
        (self.major, self.minor) > (3, 7)
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers: Option<Vec<u32>> =
            text.strip_prefix('v').unwrap_or(text).split('.').map(|part| part.parse().ok()).collect();
        match numbers.as_deref() {
            Some(&[major, minor, patch]) => Ok(Self { major, minor, patch }),
            _ => Err(format!("{text:?} is not a version: write all three numbers, as in {}", Self::DEFAULT)),
        }
    }
}

impl TryFrom<String> for Version {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}
