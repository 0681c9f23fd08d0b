//! The steps of the hand-off on its hosts.
#![deny(clippy::wildcard_enum_match_arm)]

use std::{collections::BTreeSet, fmt, net::IpAddr};

use super::{
    Handoff,
    marker::Marker,
    observe::HandoffHost,
    part::{Part, Settings},
};
use crate::{
    calico::{self, CalicoHost, felix::Launch},
    clients::ClientRole,
    gate::Risk,
    host::{Activity, BinDir, HostName},
    observe::Observed,
    plan::Action,
    report::list,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum HandoffStep {
    Install(Box<Install>),
    /// Reads from every member as each of `clients`. The host's last check is recorded on the host.
    Verify {
        host: HostName,
        clients: Vec<ClientRole>,
        awaits_felix: bool,
        is_last_check: bool,
    },
    /// Pings from a workload on each of `hosts` to the one on the next. In mode host this is the last check.
    Ping {
        hosts: Vec<HostName>,
        settings: Box<calico::Settings>,
    },
    /// Removes `parts`, and leaves the marker `rest` if any part stays. To `deregister` the node needs a quorum.
    Uninstall {
        host: HostName,
        parts: BTreeSet<Part>,
        rest: Option<Marker>,
        deregister: bool,
    },
}

/// The files of a host that differ from what they should be.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Install {
    pub host: HostName,
    pub ip: IpAddr,
    pub bin_dir: BinDir,
    pub settings: Settings,
    pub marker: Marker,
    /// True if Calico's programs are uploaded.
    pub programs: bool,
    /// The parts whose config files are written.
    pub configs: BTreeSet<Part>,
    /// The clients whose CA file is replaced with the state folder's.
    pub trust: BTreeSet<ClientRole>,
    /// The clients that get a new certificate.
    pub reissue: BTreeSet<ClientRole>,
    pub launch: Option<Launch>,
    /// True if the host counts as unchecked until the steps that follow have passed.
    pub needs_checks: bool,
}

impl Action for HandoffStep {
    fn host(&self) -> Option<&HostName> {
        match self {
            Self::Install(install) => Some(&install.host),
            Self::Verify { host, .. } | Self::Uninstall { host, .. } => Some(host),
            Self::Ping { .. } => None,
        }
    }

    fn risk(&self) -> Risk {
        match self {
            Self::Install(_) | Self::Verify { .. } | Self::Ping { .. } | Self::Uninstall { .. } => Risk::None,
        }
    }

    fn changes_anything(&self) -> bool {
        !matches!(self, Self::Verify { is_last_check: false, .. })
    }

    /// These steps change nothing of etcd's members. See `predict_handoff`.
    fn predict(&self, _: &mut Observed) {}
}

impl HandoffStep {
    /// Changes `handoff` to what an observation will find after the step.
    pub fn predict_handoff(&self, handoff: &mut Handoff, cluster: &Observed) {
        let mut on =
            |host: &HostName, change: &dyn Fn(&mut HandoffHost)| handoff.host_mut(host).into_iter().for_each(change);
        match self {
            Self::Install(install) => on(&install.host, &|host| install.predict(host, cluster)),
            Self::Verify { host, awaits_felix, is_last_check, .. } => on(host, &|host| {
                host.calico.is_ready |= awaits_felix;
                host.is_checked |= is_last_check;
            }),
            Self::Ping { hosts, .. } => hosts.iter().for_each(|host| on(host, &|host| host.is_checked = true)),
            Self::Uninstall { host, parts, rest, .. } => on(host, &|host| {
                host.marker.clone_from(rest);
                host.present.retain(|path| !parts.iter().flat_map(|part| part.paths()).any(|removed| removed == *path));
                if parts.contains(&Part::CalicoNode) {
                    host.calico = CalicoHost { mtus: std::mem::take(&mut host.calico.mtus), ..CalicoHost::default() };
                }
            }),
        }
    }
}

impl Install {
    fn predict(&self, host: &mut HandoffHost, cluster: &Observed) {
        host.marker = Some(self.marker.clone());
        host.is_checked &= !self.needs_checks;
        let files = self
            .configs
            .iter()
            .flat_map(|part| part.configs(&self.settings, &self.host, self.ip, &self.bin_dir))
            .flatten();
        host.configs.extend(files.map(|file| (file.path, file.content)));
        for role in &self.trust {
            host.certificates.entry(*role).or_default().predict_current_cas(cluster);
        }
        for role in &self.reissue {
            host.certificates.entry(*role).or_default().predict_reissue(*role, cluster);
        }
        if self.programs {
            host.calico.version = Some(self.settings.calico.version.clone());
        }
        if self.launch.is_some() {
            (host.calico.unit.activity, host.calico.unit.enabled) = (Activity::Ready, true);
        }
    }
}

impl fmt::Display for HandoffStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Install(install) => install.fmt(f),
            Self::Verify { clients, awaits_felix, .. } => {
                let wait = if *awaits_felix { ", and wait until Calico is ready" } else { "" };
                write!(f, "read from every member as {}{wait}", list(clients.iter().map(|client| client.name())))
            }
            Self::Ping { hosts, .. } if hosts.len() == 1 => write!(f, "start and remove a workload on {}", list(hosts)),
            Self::Ping { hosts, .. } => write!(f, "ping between throwaway workloads on {}", list(hosts)),
            Self::Uninstall { parts, .. } => {
                write!(f, "remove {}", list(parts.iter().rev().map(|part| part.describe())))
            }
        }
    }
}

impl fmt::Display for Install {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let configs = self.configs.iter().map(|part| part.describe_configs().to_owned());
        let trust = (!self.trust.is_subset(&self.reissue)).then(|| "the trusted CAs".into());
        let names = list(self.reissue.iter().map(|client| client.name()));
        let certificates = (!self.reissue.is_empty()).then(|| format!("a new certificate for {names}"));
        let files = list(configs.chain(trust).chain(certificates));
        let actions = [
            self.programs.then(|| format!("install Calico {}", self.settings.calico.version)),
            (!files.is_empty()).then(|| format!("write {files}")),
            self.launch.map(|launch| launch.to_string()),
        ];
        match actions.into_iter().flatten().collect::<Vec<_>>() {
            actions if actions.is_empty() => f.write_str("note etcd's members and generation beside its certificates"),
            actions => f.write_str(&actions.join(", ")),
        }
    }
}
