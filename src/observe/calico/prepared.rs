//! The hand-off's files in the state folder.

use super::Handed;
use crate::{
    calico::{Inputs, Sites, fingerprint, layout::handoff},
    error::Result,
    pki::Certificate,
    state::Folder,
    storage::format,
};

#[derive(Debug, Clone, Default)]
pub struct Prepared {
    /// The hosts that have been handed to.
    pub sites: Sites,
    pub kubeadm: Option<String>,
    pub kustomization: Option<String>,
    pub inputs: Inputs,
    /// What goes into Calico's Secret.
    pub handed: Handed,
}

impl Prepared {
    /// A list that cannot be read is made anew from the hosts.
    pub(super) fn sites(folder: &Folder) -> Result<Sites> {
        Ok(folder.read(handoff::SITES)?.and_then(|text| format::read(&text).ok()).unwrap_or_default())
    }

    pub(super) fn read(folder: &Folder, sites: Sites, ours: &[Certificate]) -> Result<Self> {
        let inputs = Self::inputs(folder)?;
        Ok(Self {
            sites,
            kubeadm: folder.read(handoff::KUBEADM)?,
            kustomization: folder.read(handoff::KUSTOMIZATION)?,
            handed: Handed::new(&inputs.ca, &inputs.cert, folder.read(handoff::KEY)?.as_deref(), ours),
            inputs,
        })
    }

    pub fn inputs(folder: &Folder) -> Result<Inputs> {
        Ok(Inputs {
            upstream: folder.read(handoff::UPSTREAM)?.map(|text| fingerprint(&text)),
            ca: folder.read(handoff::CA)?.unwrap_or_default(),
            cert: folder.read(handoff::CERT)?.unwrap_or_default(),
        })
    }
}
