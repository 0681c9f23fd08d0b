//! The steps that prepare Calico on the controller and roll it out through Kubernetes.
#![deny(clippy::wildcard_enum_match_arm)]

use std::fmt;

use super::{HostLinks, Network, Observation, Settings};
use crate::{clients::ClientRole, gate::Risk, host::HostName, observe::Observed, plan::Action};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CalicoStep {
    WriteFiles(Box<WriteFiles>),
    RecordHosts(HostLinks),
    /// Applies the kustomization for this network, and ends when its CRDs are established.
    Apply(Network),
    AwaitRollout,
}

/// Calico's files in the state folder that differ from what they should be.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WriteFiles {
    pub settings: Settings,
    pub links: HostLinks,
    pub kustomization: bool,
    /// True if the copy of `calico.source` is made again, or is removed because there is no source.
    pub upstream: bool,
    /// True if the Secret gets a new certificate.
    pub reissue: bool,
}

impl Action for CalicoStep {
    fn host(&self) -> Option<&HostName> {
        match self {
            Self::WriteFiles(_) | Self::Apply(_) | Self::AwaitRollout | Self::RecordHosts(_) => None,
        }
    }

    fn risk(&self) -> Risk {
        match self {
            Self::WriteFiles(_) | Self::Apply(_) | Self::AwaitRollout | Self::RecordHosts(_) => Risk::None,
        }
    }

    fn changes_anything(&self) -> bool {
        *self != Self::AwaitRollout
    }

    /// These steps change nothing of etcd's members.
    fn predict(&self, _: &mut Observed) {}
}

impl WriteFiles {
    pub(super) fn predict(&self, calico: &mut Observation, cluster: &Observed) {
        calico.links.clone_from(&self.links);
        if self.upstream {
            calico.inputs.upstream = calico.source.clone().and_then(Result::ok).flatten();
        }
        // The new PEM texts are not known yet. It is enough that the predicted texts differ from the old ones.
        if self.reissue {
            calico.certificate.predict_reissue(ClientRole::Calico, cluster);
            calico.inputs.cert.push('+');
        }
        if self.kustomization && !calico.certificate.has_current_cas(cluster) {
            calico.certificate.predict_current_cas(cluster);
            calico.inputs.ca.push('+');
        }
        if self.kustomization {
            calico.written_version.iter_mut().for_each(|version| version.clone_from(&self.settings.version));
            calico.kustomization = self.settings.kustomization(&calico.inputs).ok();
        }
    }
}

impl fmt::Display for CalicoStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::WriteFiles(files) if files.reissue => {
                "write handoff/calico/ with a new certificate in the state folder"
            }
            Self::WriteFiles(files) if files.kustomization => "write handoff/calico/ in the state folder",
            Self::WriteFiles(_) | Self::RecordHosts(_) => "record Calico's hosts in the state folder",
            Self::Apply(_) => "apply Calico with kubectl",
            Self::AwaitRollout => "wait for Calico's rollout",
        })
    }
}
