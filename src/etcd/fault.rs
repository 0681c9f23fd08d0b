//! The known faults of etcd's releases. Every decision about a faulty release rests on this one table.

use super::Version;

/// The table holds what etcd had announced by this day.
pub const FAULTS_AS_OF: &str = "2026-07-23";

/// What sets a fault off.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trigger {
    Always,
    Auth,
    /// A client that may read only some of the keys.
    ConfinedClient,
    Defragmentation,
    /// An upgrade from the faulty release to the next minor version.
    MinorUpgrade,
    /// kubeadm, when it is given the cluster as its external etcd.
    Kubeadm,
}

/// Something wrong with a release.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    pub trigger: Trigger,
    /// True if quorate refuses to set the fault off.
    pub fatal: bool,
    /// The fault, as the rest of a sentence that starts with the release: "can leave members with different data".
    pub text: &'static str,
    /// The first later release that does not have the fault. It is a patch of the same minor version, if there is one.
    pub fixed_in: Option<Version>,
}

impl Version {
    /// Returns the known faults of this release that one of `triggers` sets off, the gravest first.
    pub fn faults(self, triggers: &[Trigger]) -> Vec<Fault> {
        let outside = |fatal, text| vec![Fault { trigger: Trigger::Always, fatal, text, fixed_in: None }];
        let mut faults = if self < OLDEST {
            outside(true, "has no learners, without which members cannot be added safely")
        } else if self.is_newer_than_known() {
            outside(false, "is newer than any release that quorate was tested with")
        } else {
            KNOWN.iter().filter_map(|known| known.in_release(self)).collect()
        };
        faults.retain(|fault| triggers.contains(&fault.trigger));
        faults
    }

    /// Returns the first release from this one on that has every known fix for `triggers`.
    pub fn with_fixes_for(self, triggers: &[Trigger]) -> Self {
        let next = self.faults(triggers).iter().filter_map(|fault| fault.fixed_in).max();
        next.map_or(self, |next| next.with_fixes_for(triggers))
    }
}

const OLDEST: Version = Version::v3(4, 0);

/// A fault of the patches before each of `fixes`.
struct Known {
    trigger: Trigger,
    fatal: bool,
    /// The first patch without the fault in each minor version, the oldest first.
    fixes: &'static [Version],
    /// True if the minor versions before the first of `fixes` have the fault too, and will never get a fix.
    unfixed_in_older: bool,
    text: &'static str,
}

impl Known {
    const fn warning(trigger: Trigger, fixes: &'static [Version], text: &'static str) -> Self {
        Self { trigger, fatal: false, fixes, unfixed_in_older: false, text }
    }

    const fn fatal(trigger: Trigger, fixes: &'static [Version], text: &'static str) -> Self {
        Self { fatal: true, ..Self::warning(trigger, fixes, text) }
    }

    const fn and_older(self) -> Self {
        Self { unfixed_in_older: true, ..self }
    }

    fn in_release(&self, version: Version) -> Option<Fault> {
        let same_minor = self.fixes.iter().find(|fix| (fix.major, fix.minor) == (version.major, version.minor));
        let fix = same_minor.or(self.fixes.first().filter(|_| self.unfixed_in_older)).filter(|fix| **fix > version)?;
        Some(Fault { trigger: self.trigger, fatal: self.fatal, text: self.text, fixed_in: Some(*fix) })
    }
}

/// These faults are taken from etcd's changelogs, upgrade guides and release announcements, and from kubeadm's source.
const KNOWN: &[Known] = &[
    Known::fatal(Trigger::Always, &[Version::v3(5, 3)], "can leave members with different data after a crash"),
    Known::fatal(
        Trigger::Auth,
        &[Version::v3(4, 44), Version::v3(5, 30), Version::v3(6, 11)],
        "lets a nested transaction bypass access control",
    ),
    Known::fatal(
        Trigger::MinorUpgrade,
        &[Version::v3(5, 32), Version::v3(6, 11)],
        "is too old a patch to go on to the next minor version",
    ),
    Known::warning(Trigger::Always, &[Version::v3(5, 0)], "is out of support, and gets no more fixes").and_older(),
    Known::warning(
        Trigger::Defragmentation,
        &[Version::v3(4, 38), Version::v3(5, 23), Version::v3(6, 5)],
        "can corrupt its data when a snapshot arrives during a defragmentation",
    ),
    Known::warning(Trigger::Always, &[Version::v3(5, 17)], "can apply only a part of a transaction"),
    Known::warning(
        Trigger::Defragmentation,
        &[Version::v3(5, 6)],
        "can be left inconsistent by a crash during a defragmentation",
    ),
    Known::warning(
        Trigger::MinorUpgrade,
        &[Version::v3(5, 20)],
        "does not fully record a learner's promotion, which breaks an upgrade to 3.6",
    ),
    Known::warning(Trigger::MinorUpgrade, &[Version::v3(5, 26)], "can bring removed members back at an upgrade to 3.6"),
    Known::warning(
        Trigger::Always,
        &[Version::v3(5, 31), Version::v3(6, 12)],
        "promotes a learner whose peer URL is updated",
    ),
    Known::warning(Trigger::ConfinedClient, JULY_2026, "lets a watch see keys beyond a user's permissions").and_older(),
    Known::warning(Trigger::Always, JULY_2026, "can be exhausted by TLS handshakes"),
    Known::warning(
        Trigger::Kubeadm,
        &[Version::v3(5, 24)],
        "is refused by current kubeadm, which needs 3.5.24 or later",
    )
    .and_older(),
];
const JULY_2026: &[Version] = &[Version::v3(5, 33), Version::v3(6, 14), Version::v3(7, 1)];

#[cfg(test)]
mod tests {
    use super::{Trigger::*, *};

    const ALL: &[Trigger] = &[Always, Auth, ConfinedClient, Defragmentation, MinorUpgrade, Kubeadm];

    fn faults(version: &str, triggers: &[Trigger]) -> Vec<Fault> {
        version.parse::<Version>().unwrap().faults(triggers)
    }

    fn is_refused(version: &str, trigger: Trigger) -> bool {
        faults(version, &[trigger]).iter().any(|fault| fault.fatal)
    }

    #[test]
    fn releases_without_learners_or_with_data_loss_are_refused() {
        for version in ["2.9.9", "3.3.27", "3.5.0", "3.5.2"] {
            assert!(is_refused(version, Always), "{version}");
        }
        for version in ["3.4.0", "3.4.23", "3.4.45", "3.5.3", "3.6.0", "3.8.0", "4.0.0"] {
            assert!(!is_refused(version, Always) && !faults(version, &[Always]).is_empty(), "{version}");
        }
    }

    #[test]
    fn auth_needs_the_patch_that_closes_the_bypass() {
        for (open, closed) in [("3.4.43", "3.4.44"), ("3.5.29", "3.5.30"), ("3.6.10", "3.6.11")] {
            assert!(is_refused(open, Auth) && !is_refused(open, Always) && !is_refused(closed, Auth), "{open}");
            assert_eq!(faults(open, &[Auth])[0].fixed_in, closed.parse().ok());
        }
    }

    #[test]
    fn a_minor_upgrade_starts_from_a_recent_patch() {
        for (old, recent) in [("3.5.31", "3.5.32"), ("3.6.10", "3.6.11")] {
            assert!(is_refused(old, MinorUpgrade) && !is_refused(recent, MinorUpgrade), "{old}");
        }
        assert!(!is_refused("3.4.0", MinorUpgrade));
    }

    #[test]
    fn every_3_4_has_the_watch_leak_and_its_cure_is_3_5() {
        let fixed_in = |version: &str| faults(version, &[ConfinedClient]).pop()?.fixed_in;
        for (leaks, fixed) in [("3.4.45", "3.5.33"), ("3.5.32", "3.5.33"), ("3.6.13", "3.6.14"), ("3.7.0", "3.7.1")] {
            assert_eq!((fixed_in(leaks), fixed_in(fixed)), (fixed.parse().ok(), None), "{leaks}");
        }
        assert_eq!(fixed_in("3.8.0"), None);
        assert_eq!(Version::v3(4, 45).with_fixes_for(&[Always]), Version::v3(5, 33));
    }

    #[test]
    fn current_and_later_patches_have_no_faults() {
        for version in ["3.5.33", &Version::DEFAULT.to_string(), "3.6.99", "3.7.1", "3.7.4"] {
            assert_eq!(faults(version, ALL), [], "{version}");
        }
    }
}
