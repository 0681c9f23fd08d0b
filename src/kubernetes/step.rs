//! The steps that concern Kubernetes.
#![deny(clippy::wildcard_enum_match_arm)]

use std::fmt;

use super::{Settings, layout};
use crate::{gate::Risk, host::HostName, observe::Observed, plan::Action};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum KubernetesStep {
    /// Writes the state folder's copy of kubeadm's config.
    WriteKubeadmConfig(Settings),
}

impl Action for KubernetesStep {
    fn host(&self) -> Option<&HostName> {
        match self {
            Self::WriteKubeadmConfig(_) => None,
        }
    }

    fn risk(&self) -> Risk {
        match self {
            Self::WriteKubeadmConfig(_) => Risk::None,
        }
    }

    fn changes_anything(&self) -> bool {
        true
    }

    /// These steps change nothing of etcd.
    fn predict(&self, _: &mut Observed) {}
}

impl fmt::Display for KubernetesStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WriteKubeadmConfig(_) => write!(f, "write {} in the state folder", layout::KUBEADM_CONFIG_COPY),
        }
    }
}
