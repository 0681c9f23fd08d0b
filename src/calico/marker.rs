//! `/etc/calico/quorate.json`: which of the hand-off's files on a host are ours, and what they were written for.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Part, layout};
use crate::{error::Result, etcd::Url, host::File, storage::format};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    pub parts: BTreeSet<Part>,
    /// A restore begins another, and clients that saw the last one must restart.
    pub generation: u64,
    pub endpoints: Vec<Url>,
}

impl Marker {
    pub fn file(&self) -> Result<File> {
        Ok(File::public(layout::MARKER, format::write(self)?))
    }
}
