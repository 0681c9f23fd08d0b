//! `/etc/etcd/restore.json`: a restore that is under way, as each of its hosts remembers it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{ClusterGeneration, Url, Version, layout};
use crate::{
    error::Result,
    host::{File, HostName},
    storage::format,
};

/// Where the data of a restored cluster came from.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Provenance {
    /// A snapshot is identified by its SHA-256, so that it is recognised under any file name.
    Snapshot(String),
    Member(HostName),
}

/// The settings of a restore that must be the same on every host, and therefore in every run that continues the
/// restore.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Restoring {
    /// The generation that the restore begins.
    #[serde(flatten)]
    pub generation: ClusterGeneration,
    /// The command-line arguments with which the restore was started, which are only shown to people.
    pub arguments: String,
    pub version: Version,
    pub data_dir: String,
    #[serde(rename = "founders")]
    pub initial_members: BTreeMap<HostName, InitialMember>,
    /// How far the revision jumps, or `None` if this etcd is too old to move the revision.
    pub bump: Option<u64>,
    /// True once the old members may have been stopped. The restore can then no longer be called off.
    pub committed: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct InitialMember {
    pub name: String,
    pub peer_url: Url,
}

impl Restoring {
    pub fn parse(text: &str) -> Option<Self> {
        format::read(text).ok()
    }

    pub fn file(&self) -> Result<File> {
        Ok(File::public(layout::RESTORE, format::write(self)?))
    }

    /// Returns the advice for an operator who meets this restore half done.
    pub fn help(&self) -> String {
        let or = if self.committed { "" } else { ", or call it off with `quorate restore --abandon`" };
        format!("finish the restore with `quorate restore {}`{or}", self.arguments)
    }
}
