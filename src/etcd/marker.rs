//! `/etc/etcd/quorate.json`: the mark that quorate installed this etcd, and for which cluster.

use serde::{Deserialize, Serialize};

use super::{Inherited, MemberId, Provenance, Url, layout};
use crate::{
    error::Result,
    host::{File, HostName},
    storage::format,
};

/// One generation of a cluster. Each creation and each restore begins a new one.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ClusterGeneration {
    #[serde(rename = "generation")]
    pub number: u64,
    /// etcd derives its ids from this token. A token is never used twice, or an old member could join the new cluster.
    pub token: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restored_from: Option<Provenance>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    /// The cluster's name, which is only shown to people.
    pub cluster: String,
    #[serde(flatten)]
    pub generation: ClusterGeneration,
    /// The members that were removed. An inventory that still lists them must not let them in again.
    pub removed: Vec<Removed>,
    /// Only a cluster that was adopted has this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inherited: Option<Inherited>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Removed {
    pub host: HostName,
    pub id: MemberId,
    pub peer_url: Url,
}

impl Marker {
    pub fn parse(text: &str) -> Result<Self, format::Unreadable> {
        format::read(text)
    }

    pub fn file(&self) -> Result<File> {
        Ok(File::public(layout::MARKER, format::write(self)?))
    }
}
