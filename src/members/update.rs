//! The files of a member that differ from what they should be.

use std::fmt;

use crate::{
    etcd::{Config, EnvFile, Marker, Timer, Version, layout},
    pki::{Request, TrustDomain},
    report::list,
};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Update {
    pub programs: Option<Programs>,
    pub marker: Option<Marker>,
    pub config: Option<Config>,
    /// True if a running etcd would have to restart for `config`. The unit is then written along with the config.
    pub settings_differ: bool,
    pub env: Option<EnvFile>,
    /// The certificate to issue for etcdctl.
    pub etcdctl: Option<Request>,
    /// The trust domains whose CA file is replaced with the state folder's.
    pub trust: Vec<TrustDomain>,
    /// The certificates to issue.
    pub leaves: Vec<(TrustDomain, Request)>,
    /// True if etcd's user and folders are made, and all owners and modes are corrected.
    pub fix_permissions: bool,
    pub timer: Option<TimerChange>,
    /// True if the unit is enabled, so that it starts at boot.
    pub enable: bool,
    /// True if the files that were kept from before the last change are deleted.
    pub drop_previous: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Programs {
    All(Version),
    /// Only `etcd` is installed. The host counts as having no version until the tools have followed.
    Server(Version),
    /// Only `etcdctl` and `etcdutl` are installed.
    Tools(Version),
}

/// A change to the backup timer, which needs no restart of etcd.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TimerChange {
    Install(Timer),
    Remove,
}

impl Programs {
    pub fn version(self) -> Version {
        let (Self::All(version) | Self::Server(version) | Self::Tools(version)) = self;
        version
    }
}

impl Update {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// etcd reads its config and its CAs only when it starts.
    pub fn needs_restart(&self) -> bool {
        self.settings_differ || !self.trust.is_empty()
    }

    fn describe_files(&self) -> Option<String> {
        let leaves = match self.leaves.as_slice() {
            [] => self.etcdctl.as_ref().map(|_| "a certificate for etcdctl".into()),
            [(domain, _)] => Some(format!("a new {} certificate", domain.leaf_name())),
            _ => Some("new certificates".into()),
        };
        let lists = match (&self.config, &self.env, &self.marker) {
            (Some(_), ..) => Some("the member list into the config".into()),
            (_, Some(_), _) => Some("the member list into etcdctl.env".into()),
            (.., Some(_)) => Some(format!("the membership into {}", layout::MARKER)),
            (None, None, None) => None,
        };
        let files = if self.settings_differ {
            [Some("the config".into()), leaves, None]
        } else {
            [(!self.trust.is_empty()).then(|| "the trusted CAs".into()), leaves, lists]
        };
        files.iter().any(Option::is_some).then(|| list(files.iter().flatten()))
    }
}

impl fmt::Display for Update {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let programs = self.programs.map(|programs| match programs {
            Programs::All(version) | Programs::Server(version) => format!("install etcd {version}"),
            Programs::Tools(_) => "install etcd's tools".into(),
        });
        let mut parts = match (programs, self.describe_files()) {
            (Some(programs), Some(files)) => vec![format!("{programs} with {files}")],
            (programs, files) => [
                programs,
                files.map(|files| format!("write {files}")),
                (self.fix_permissions && !self.settings_differ).then(|| "set owners and modes right".into()),
                (self.enable && !self.settings_differ).then(|| "enable etcd at boot".into()),
                self.drop_previous.then(|| "delete the files kept from before the last change".into()),
            ]
            .into_iter()
            .flatten()
            .collect(),
        };
        parts.extend(self.timer.iter().map(ToString::to_string));
        f.write_str(&parts.join(", "))
    }
}

impl fmt::Display for TimerChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Install(Timer { every, keep, dir, .. }) => {
                write!(f, "set the backup timer (every {}, keep {keep} in {dir})", humantime::format_duration(*every))
            }
            Self::Remove => f.write_str("remove the backup timer"),
        }
    }
}
