//! The files of a member that differ from what they should be.

use std::fmt;

use super::TimerChange;
use crate::{
    etcd::{Config, Marker, Url, Version},
    observe::Installation,
    pki::{Leaf, Request, TrustDomain},
    report::list,
    state::Keys,
};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Update {
    pub programs: Option<Programs>,
    pub marker: Option<Marker>,
    pub config: Option<Config>,
    /// Whether a running etcd would have to restart for `config`. The unit is then written along with it.
    pub settings_differ: bool,
    /// For `etcdctl.env`.
    pub endpoints: Option<Vec<Url>>,
    /// The trust domains whose CA file becomes the state folder's.
    pub trust: Vec<TrustDomain>,
    pub leaves: Vec<(TrustDomain, Request)>,
    /// Makes the user and the folders, and sets owners and modes right.
    pub access: bool,
    pub timer: Option<TimerChange>,
    pub enable: bool,
    pub drop_previous: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Programs {
    All(Version),
    /// etcd alone. The host counts as having no version until the tools have followed.
    Server(Version),
    /// etcdctl and etcdutl.
    Tools(Version),
}

impl Programs {
    pub fn version(self) -> Version {
        let (Self::All(version) | Self::Server(version) | Self::Tools(version)) = self;
        version
    }
}

impl Update {
    /// What etcd needs to start, and what can follow while it does.
    pub fn split_at_start(&self) -> (Self, Self) {
        let tools = self.programs.filter(|programs| matches!(programs, Programs::Tools(_)));
        let before = Self { programs: self.programs.filter(|_| tools.is_none()), ..self.clone() };
        (before, Self { programs: tools, ..Self::default() })
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// etcd reads its config and its CAs only when it starts.
    pub fn needs_restart(&self) -> bool {
        self.settings_differ || !self.trust.is_empty()
    }

    /// Makes `etcd` what the next look will find, once this has been written.
    pub fn foresee(&self, etcd: &mut Installation, keys: &Keys, now: i64) {
        etcd.version = match self.programs {
            Some(Programs::Server(_)) => None,
            programs => programs.map(Programs::version).or(etcd.version),
        };
        etcd.marker = self.marker.clone().or(etcd.marker.take());
        etcd.config = self.config.clone().or(etcd.config.take());
        etcd.endpoints = self.endpoints.clone().or(etcd.endpoints.take());
        etcd.intact |= self.settings_differ;
        etcd.accessible |= self.access;
        etcd.unit.enabled |= self.enable;
        etcd.has_previous &= !self.drop_previous;
        self.timer.iter().for_each(|timer| timer.foresee(&mut etcd.backups));
        for &domain in &self.trust {
            etcd.trusted.get_mut(domain).clone_from(keys.trusted.get(domain));
        }
        for (domain, request) in &self.leaves {
            *etcd.leaves.get_mut(*domain) = Some(Leaf::expected(request, keys.signer.get(*domain).clone(), now));
        }
    }
}

impl fmt::Display for Update {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lists =
            !self.settings_differ && (self.config.is_some() || self.endpoints.is_some() || self.marker.is_some());
        let leaves = match self.leaves.as_slice() {
            [] => None,
            [(domain, _)] => Some(format!("a new {} certificate", domain.leaf_name())),
            _ => Some("new certificates".into()),
        };
        let files = [
            self.settings_differ.then(|| "the config".into()),
            (!self.trust.is_empty() && !self.settings_differ).then(|| "the trusted CAs".into()),
            leaves,
            lists.then(|| match (&self.config, &self.endpoints) {
                (Some(_), _) => "the member list and sealed config".into(),
                (None, Some(_)) => "the member list".into(),
                (None, None) => "the list of removed members".into(),
            }),
        ];
        let files = files.iter().any(Option::is_some).then(|| list(files.iter().flatten()));
        let programs = self.programs.map(|programs| match programs {
            Programs::All(version) | Programs::Server(version) => format!("install etcd {version}"),
            Programs::Tools(_) => "install etcd's tools".into(),
        });
        let mut parts = match (programs, files) {
            (Some(programs), Some(files)) => vec![format!("{programs} with {files}")],
            (programs, files) => [
                programs,
                files.map(|files| format!("write {files}")),
                (self.access && !self.settings_differ).then(|| "set owners and modes right".into()),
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
