//! The parts that a host can get, and the component that supplies the files of each.

use std::{collections::BTreeSet, net::IpAddr};

use serde::{Deserialize, Serialize};

use crate::{
    calico,
    clients::ClientRole,
    error::Result,
    host::{BinDir, File, HostName},
    inventory::{CalicoMode, Cluster, Host, Role},
    kubernetes,
};

/// The names that serde gives to the parts are stored in the hosts' markers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Part {
    /// Calico's certificate, and the config that points calicoctl at etcd.
    #[serde(rename = "access")]
    CalicoAccess,
    /// The API server's certificate, and kubeadm's config.
    #[serde(rename = "api-server")]
    ApiServer,
    /// Calico itself, under systemd.
    #[serde(rename = "node")]
    CalicoNode,
}

/// The settings from which the config files of all parts are made.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Settings {
    pub kubernetes: kubernetes::Settings,
    pub calico: calico::Settings,
}

impl Part {
    pub const ALL: [Self; 3] = [Self::CalicoAccess, Self::ApiServer, Self::CalicoNode];

    /// Returns the parts that the inventory gives to `host`.
    pub fn wanted(cluster: &Cluster, host: &Host) -> BTreeSet<Self> {
        let (mode, is_node) = (cluster.calico.mode, host.has(Role::ControlPlane) || host.has(Role::Worker));
        let is_wanted = |part: &Self| match part {
            Self::CalicoAccess => is_node && cluster.calico_uses_etcd(),
            Self::ApiServer => {
                host.has(Role::ControlPlane) && (mode == CalicoMode::Kubernetes || cluster.kubernetes.install)
            }
            Self::CalicoNode => is_node && mode == CalicoMode::Host,
        };
        Self::ALL.into_iter().filter(is_wanted).collect()
    }

    /// Returns the client whose certificate comes with this part.
    pub fn client(self) -> Option<ClientRole> {
        match self {
            Self::CalicoAccess => Some(ClientRole::Calico),
            Self::ApiServer => Some(ClientRole::ApiServer),
            Self::CalicoNode => None,
        }
    }

    /// Returns the part's config files for the host at `ip`.
    pub fn configs(self, settings: &Settings, host: &HostName, ip: IpAddr, bin_dir: &BinDir) -> Result<Vec<File>> {
        match self {
            Self::CalicoAccess => Ok(vec![settings.calico.calicoctl_config()?]),
            Self::ApiServer if settings.kubernetes.api_endpoint.is_none() => Ok(Vec::new()),
            Self::ApiServer => Ok(vec![settings.kubernetes.kubeadm_config(host)?]),
            Self::CalicoNode => settings.calico.node_configs(host, ip, bin_dir),
        }
    }

    pub fn config_paths(self) -> &'static [&'static str] {
        match self {
            Self::CalicoAccess => &[calico::layout::CALICOCTL_CONFIG],
            Self::ApiServer => &[kubernetes::layout::KUBEADM_CONFIG],
            Self::CalicoNode => &calico::layout::NODE_CONFIGS,
        }
    }

    /// Returns the paths of the part's configs and certificates.
    pub fn paths(self) -> impl Iterator<Item = &'static str> {
        self.config_paths().iter().copied().chain(self.client().into_iter().flat_map(ClientRole::paths))
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::CalicoAccess => "Calico's access to etcd",
            Self::ApiServer => "the API server's access to etcd",
            Self::CalicoNode => "Calico",
        }
    }

    pub fn describe_configs(self) -> &'static str {
        match self {
            Self::CalicoAccess => "calicoctl's config",
            Self::ApiServer => "kubeadm's config",
            Self::CalicoNode => "Calico's config",
        }
    }
}
