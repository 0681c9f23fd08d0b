//! etcd's version numbers, and what is known to be wrong with some of them.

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
    /// This version is installed when neither the inventory, the cluster nor the source names one.
    pub const DEFAULT: Self = Self::v3(6, 14);

    pub const fn v3(minor: u32, patch: u32) -> Self {
        Self { major: 3, minor, patch }
    }

    /// Returns the known faults of this release, the gravest first. `auth` adds the faults of access control.
    pub fn faults(self, auth: bool) -> Vec<Fault> {
        let outside = |fatal, text| vec![Fault { fatal, text, fixed_in: None }];
        if self < OLDEST {
            return outside(true, "has no learners, without which members cannot be added safely");
        }
        if (self.major, self.minor) > (NEWEST.major, NEWEST.minor) {
            return outside(false, "is newer than any release that quorate was tested with");
        }
        let fault = |known: &Known| {
            let fixed_in = *known.fixes.iter().find(|fix| fix.minor == self.minor && **fix > self)?;
            Some(Fault { fatal: known.fatal, text: known.text, fixed_in: Some(fixed_in) })
        };
        KNOWN.iter().filter(|known| auth || !known.only_with_auth).filter_map(fault).collect()
    }
}

/// Something wrong with a release.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    /// True if a release with this fault must not be installed.
    pub fatal: bool,
    /// The fault, as the rest of a sentence that starts with the release: "can leave members with different data".
    pub text: &'static str,
    /// The first patch of the same minor version that does not have the fault.
    pub fixed_in: Option<Version>,
}

const OLDEST: Version = Version::v3(4, 0);
const NEWEST: Version = Version::v3(7, 1);

/// A fault of the patches before each of `fixes`. Other minor versions do not have the fault.
struct Known {
    fatal: bool,
    only_with_auth: bool,
    fixes: &'static [Version],
    text: &'static str,
}

const fn warning(fixes: &'static [Version], text: &'static str) -> Known {
    Known { fatal: false, only_with_auth: false, fixes, text }
}

/// These faults are taken from etcd's changelogs and release announcements.
const KNOWN: &[Known] = &[
    Known { fatal: true, ..warning(&[Version::v3(5, 3)], "can leave members with different data after a crash") },
    Known {
        fatal: true,
        only_with_auth: true,
        fixes: &[Version::v3(4, 44), Version::v3(5, 30), Version::v3(6, 11)],
        text: "lets a nested transaction bypass access control",
    },
    warning(
        &[Version::v3(4, 38), Version::v3(5, 23), Version::v3(6, 5)],
        "can corrupt its data when a snapshot arrives during a defragmentation",
    ),
    warning(&[Version::v3(5, 17)], "can apply only a part of a transaction"),
    warning(&[Version::v3(5, 6)], "can be left inconsistent by a crash during a defragmentation"),
    warning(&[Version::v3(5, 20)], "does not fully record a learner's promotion, which breaks an upgrade to 3.6"),
    warning(&[Version::v3(5, 26)], "can bring removed members back at an upgrade to 3.6"),
    warning(&[Version::v3(5, 31), Version::v3(6, 12)], "promotes a learner whose peer URL is updated"),
    Known { only_with_auth: true, ..warning(JULY_2026, "lets a watch see keys beyond a user's permissions") },
    warning(JULY_2026, "can be exhausted by TLS handshakes"),
];
const JULY_2026: &[Version] = &[Version::v3(5, 33), Version::v3(6, 14), Version::v3(7, 1)];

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

#[cfg(test)]
mod tests {
    use super::*;

    fn faults(version: &str, auth: bool) -> Vec<Fault> {
        version.parse::<Version>().unwrap().faults(auth)
    }

    fn is_refused(version: &str, auth: bool) -> bool {
        faults(version, auth).iter().any(|fault| fault.fatal)
    }

    #[test]
    fn releases_without_learners_or_with_data_loss_are_refused() {
        for version in ["2.9.9", "3.3.27", "3.5.0", "3.5.2"] {
            assert!(is_refused(version, false), "{version}");
        }
        for version in ["3.4.0", "3.4.23", "3.5.3", "3.6.0", "3.8.0", "4.0.0"] {
            assert!(!is_refused(version, false) && !faults(version, false).is_empty(), "{version}");
        }
    }

    #[test]
    fn auth_needs_the_patch_that_closes_the_bypass() {
        for (open, closed) in [("3.4.43", "3.4.44"), ("3.5.29", "3.5.30"), ("3.6.10", "3.6.11")] {
            assert!(is_refused(open, true) && !is_refused(open, false) && !is_refused(closed, true), "{open}");
            assert_eq!(faults(open, true)[0].fixed_in, closed.parse().ok());
        }
    }

    #[test]
    fn current_and_later_patches_have_no_faults() {
        for version in ["3.4.45", "3.5.33", &Version::DEFAULT.to_string(), "3.6.99", "3.7.1", "3.7.4"] {
            assert_eq!(faults(version, true), [], "{version}");
        }
    }
}
