//! The steps of the hand-off.

use std::{collections::BTreeSet, fmt, net::IpAddr};

use crate::{
    calico::{Client, Marker, Part, Settings, Sites},
    host::HostName,
    report::list,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Task {
    Install(Box<Install>),
    /// From that host, with each of these certificates, to every member that serves.
    Verify {
        host: HostName,
        clients: Vec<Client>,
        /// Whether to wait for Felix afterwards.
        felix: bool,
        /// Whether this is its last check, and is to be noted there.
        completes: bool,
    },
    /// The last check of mode host: a workload on each of `hosts` pings the one on the next.
    Ping {
        hosts: Vec<HostName>,
        settings: Box<Settings>,
    },
    /// Changes the state folder's `handoff/`.
    Prepare(Box<Prepare>),
    /// Ends when the CRDs are established.
    Apply(Box<Settings>),
    AwaitRollout,
    Uninstall {
        host: HostName,
        parts: BTreeSet<Part>,
        /// What the marker then says, if any part stays.
        rest: Option<Marker>,
        /// Whether there is a cluster in which to delete its node, and so to free its addresses.
        deregister: bool,
    },
}

/// The files of a host that differ from what they should be.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Install {
    pub host: HostName,
    pub ip: IpAddr,
    pub settings: Settings,
    pub marker: Marker,
    pub programs: bool,
    pub configs: BTreeSet<Part>,
    /// Those whose CA file becomes the state folder's.
    pub trust: BTreeSet<Client>,
    pub reissue: BTreeSet<Client>,
    pub start: Option<Start>,
    /// Whether the host is to count as unchecked until the steps that follow have passed.
    pub unchecks: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start {
    Afresh,
    Again,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Prepare {
    pub settings: Settings,
    pub sites: Sites,
    pub kubeadm: bool,
    pub kustomization: bool,
    /// Whether the copy of `calico.source` is made anew, or removed if there is no source.
    pub upstream: bool,
    pub reissue: bool,
}

impl Task {
    pub fn host(&self) -> Option<&HostName> {
        match self {
            Self::Install(install) => Some(&install.host),
            Self::Verify { host, .. } | Self::Uninstall { host, .. } => Some(host),
            _ => None,
        }
    }

    pub fn changes_anything(&self) -> bool {
        !matches!(self, Self::AwaitRollout | Self::Verify { completes: false, .. })
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Install(install) => install.fmt(f),
            Self::Verify { clients, felix, .. } => {
                let wait = if *felix { ", and wait until Calico is ready" } else { "" };
                write!(f, "read from every member as {}{wait}", list(clients.iter().map(|client| client.name())))
            }
            Self::Ping { hosts, .. } if hosts.len() == 1 => write!(f, "start and remove a workload on {}", list(hosts)),
            Self::Ping { hosts, .. } => write!(f, "ping between throwaway workloads on {}", list(hosts)),
            Self::Prepare(prepare) => {
                let with = if prepare.reissue { " with a new certificate" } else { "" };
                let files = [
                    prepare.kubeadm.then(|| "handoff/kubeadm.yaml".to_owned()),
                    prepare.kustomization.then(|| format!("handoff/calico/{with}")),
                ];
                if files.iter().all(Option::is_none) {
                    return f.write_str("record Calico's hosts in the state folder");
                }
                write!(f, "write {} in the state folder", list(files.iter().flatten()))
            }
            Self::Apply(_) => f.write_str("apply Calico with kubectl"),
            Self::AwaitRollout => f.write_str("wait for Calico's rollout"),
            Self::Uninstall { parts, .. } => {
                write!(f, "remove {}", list(parts.iter().rev().map(|part| part.describe())))
            }
        }
    }
}

impl fmt::Display for Install {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let configs = self.configs.iter().map(|part| match part {
            Part::Access => "calicoctl's config".to_owned(),
            Part::ApiServer => "kubeadm's config".into(),
            Part::Node => "Calico's config".into(),
        });
        let trust = (!self.trust.is_subset(&self.reissue)).then(|| "the trusted CAs".into());
        let names = list(self.reissue.iter().map(|client| client.name()));
        let leaves = (!self.reissue.is_empty()).then(|| format!("a new certificate for {names}"));
        let files = list(configs.chain(trust).chain(leaves));
        let start =
            self.start.map(|start| if start == Start::Afresh { "start Calico" } else { "restart Calico" }.into());
        let parts = [
            self.programs.then(|| format!("install Calico {}", self.settings.version)),
            (!files.is_empty()).then(|| format!("write {files}")),
            start,
        ];
        match parts.into_iter().flatten().collect::<Vec<_>>() {
            parts if parts.is_empty() => f.write_str("note the cluster's generation beside its certificates"),
            parts => f.write_str(&parts.join(", ")),
        }
    }
}
