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
    /// By its SHA-256, so that it is known under any name.
    Snapshot(String),
    Member(HostName),
}

/// All that must be the same on every host, and therefore on a rerun.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Restoring {
    /// The life of the cluster that it begins.
    #[serde(flatten)]
    pub generation: ClusterGeneration,
    /// The arguments that it was started with, for people.
    pub arguments: String,
    pub version: Version,
    pub data_dir: String,
    #[serde(rename = "founders")]
    pub initial_members: BTreeMap<HostName, InitialMember>,
    /// How far the revision jumps. `None` where etcd is too old for that.
    pub bump: Option<u64>,
    /// From here on the old members may have been stopped, and there is no way back.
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

    /// What to do about it.
    pub fn help(&self) -> String {
        let or = if self.committed { "" } else { ", or call it off with `quorate restore --abandon`" };
        format!("finish it with `quorate restore {}`{or}", self.arguments)
    }
}
