//! What the hosts and the state folder show of Kubernetes.

use std::collections::BTreeSet;

use super::layout;
use crate::{error::Result, etcd::Url, host::Files, state::Folder};

#[derive(Debug, Clone, Default)]
pub struct Observation {
    /// The text of kubeadm's config in the state folder.
    pub kubeadm_config: Option<String>,
}

impl Observation {
    pub fn read(folder: &Folder) -> Result<Self> {
        Ok(Self { kubeadm_config: folder.read(layout::KUBEADM_CONFIG_COPY)? })
    }
}

/// The API server that kubeadm has set up on a host.
#[derive(Debug, Clone)]
pub struct ApiServer {
    pub etcd_endpoints: BTreeSet<Url>,
}

impl ApiServer {
    /// Finds the API server's manifest among a host's `files`.
    pub fn parse(files: &Files) -> Option<Self> {
        let pod = &files.get(layout::API_SERVER_POD)?.content;
        let (_, servers) = pod.lines().find_map(|line| line.split_once("--etcd-servers="))?;
        Some(Self {
            etcd_endpoints: servers.trim().trim_end_matches(['"', '\'']).split(',').map(Url::verbatim).collect(),
        })
    }
}
