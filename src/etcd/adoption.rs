//! `/etc/etcd/adoption.json`, which is on every member from before the first stop until an adoption is finished.

use serde::{Deserialize, Serialize};

use super::{ClusterGeneration, Inherited, layout};
use crate::{error::Result, host::File, storage::format};

/// All that a later run needs, because a process that has stopped no longer shows its settings.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Adoption {
    #[serde(flatten)]
    pub generation: ClusterGeneration,
    pub inherited: Inherited,
    /// The name of the unit that ran the member.
    pub old_unit: String,
    pub was_enabled: bool,
    /// The owner of the data, as `UID:GID`.
    pub old_owner: String,
    /// The member's name, addresses and data folder, in the form of quorate's config file.
    pub old_config: String,
    /// True once the member has been seen to work under quorate's unit. From then on there is no way back.
    pub is_converted: bool,
}

impl Adoption {
    pub fn parse(text: &str) -> Result<Self, format::Unreadable> {
        format::read(text)
    }

    pub fn file(&self) -> Result<File> {
        Ok(File::public(layout::ADOPTION, format::write(self)?))
    }
}
