//! The marker on a host: which parts quorate has put there, and for which state of the cluster.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::part::Part;
use crate::{error::Result, etcd::Url, host::File, storage::format};

pub const MARKER: &str = "/etc/calico/quorate.json";
/// This file exists once the host has passed its checks, so a check that failed or was interrupted is made again.
pub const CHECKED: &str = "/etc/calico/quorate.checked";
/// The folders that are removed when they are empty, the innermost first.
pub const FOLDERS: [&str; 2] = ["/etc/calico/pki", "/etc/calico"];

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    pub parts: BTreeSet<Part>,
    /// A restore begins a new generation, and the clients that saw the last one must restart.
    pub generation: u64,
    pub endpoints: Vec<Url>,
}

impl Marker {
    pub fn file(&self) -> Result<File> {
        Ok(File::public(MARKER, format::write(self)?))
    }
}
