//! `state.json`: the cluster that this folder belongs to, and its last known members.

use serde::{Deserialize, Serialize};

use super::Folder;
use crate::{
    error::{Error, ErrorId, Result},
    etcd::{ClusterGeneration, ClusterId, Inherited, MemberId, Url},
    host::HostName,
    storage::format,
};

pub(super) const FILE: &str = "state.json";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// The cluster's id, or `None` after a reset. The record is then kept only for its generation.
    pub cluster_id: Option<ClusterId>,
    #[serde(flatten)]
    pub generation: ClusterGeneration,
    pub members: Vec<KnownMember>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lost: Vec<LostMember>,
    /// A copy of what the members of an adopted cluster record, for a restore that finds no member left.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inherited: Option<Inherited>,
}

/// A member that did not answer while a restore or a reset ended its generation of the cluster. The member may still
/// come back with its old data.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LostMember {
    pub member: KnownMember,
    #[serde(rename = "lineage")]
    pub generation: ClusterGeneration,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct KnownMember {
    pub host: HostName,
    pub name: String,
    pub id: MemberId,
    pub peer_url: Url,
    pub client_url: Option<Url>,
    pub learner: bool,
    /// The SSH settings that reach the member's host after the inventory stops listing it.
    pub ssh: Option<KnownLogin>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct KnownLogin {
    pub address: String,
    pub user: Option<String>,
    pub port: Option<u16>,
    pub key: Option<std::path::PathBuf>,
    pub bastion: Option<String>,
}

impl Record {
    pub fn load(folder: &Folder) -> Result<Option<Self>> {
        let Some(text) = folder.read(FILE)? else { return Ok(None) };
        format::read(&text).map(Some).map_err(|unreadable| {
            let help = match unreadable {
                format::Unreadable::Newer(_) => "use the newer quorate that wrote it",
                format::Unreadable::Damaged(_) => {
                    "restore it from your backup, or move it away: `quorate up` writes a new one"
                }
            };
            Error::refused(ErrorId::State, format!("cannot use {}: {unreadable}", folder.path(FILE).display()))
                .help(help)
        })
    }

    pub fn save(&self, folder: &Folder) -> Result<()> {
        folder.write(FILE, format::write(self)?.as_bytes()).map(drop)
    }

    /// Returns the voters' client URLs. Learners are left out, because they do not serve clients.
    pub fn endpoints(&self) -> Vec<Url> {
        self.members.iter().filter(|member| !member.learner).filter_map(|member| member.client_url.clone()).collect()
    }
}
