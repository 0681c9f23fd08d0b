//! An etcd that another installer's unit runs. All that is known of it comes from its process, whatever installed it.

mod read;
mod tls;

use std::{collections::BTreeMap, net::IpAddr};

pub(super) use read::read;
use tls::OldTls;

use super::Installation;
use crate::{etcd::Launch, pki::PerTrustDomain};

#[derive(Debug, Clone)]
pub struct Unadopted {
    pub unit_name: String,
    /// This is `None` only during an adoption, which knows of the member from its record.
    pub process: Option<Process>,
}

#[derive(Debug, Clone)]
pub struct Process {
    pub pid: u32,
    /// The path from which the program was started.
    pub program: String,
    pub start: Start,
    /// The unit's main process when this one was read. It differs from `pid` where a script starts etcd.
    main_pid: Option<u32>,
    /// What etcd was started with, or the path of its config file if that cannot be read.
    pub launch: Result<Launch, String>,
    pub is_config_file_newer: bool,
    /// The owner of the data, as `UID:GID`.
    pub data_owner: String,
    /// The certificates of each port that speaks TLS.
    pub tls: PerTrustDomain<Option<OldTls>>,
    /// The number of connections to the client port from each address.
    pub clients: BTreeMap<IpAddr, usize>,
    /// The programs that must be copied to quorate's folder, each with its path there.
    pub programs_to_copy: Vec<(String, String)>,
    /// True if the host has an etcdctl, in whichever folder.
    pub has_etcdctl: bool,
    /// The units that systemd stops whenever it stops this etcd.
    pub dependents: Vec<String>,
    /// The drop-ins that would change the user or the command of quorate's unit.
    pub overriding_drop_ins: Vec<String>,
    /// The private keys that only the mode of a folder of quorate's protects.
    pub unprotected_keys: Vec<String>,
    /// The keys for tokens that etcd could not read under quorate's unit.
    pub closed_jwt_keys: Vec<String>,
    /// What else is in the data folder, if other users can get at it today.
    pub strangers_in_data_dir: Vec<String>,
    /// The units, or else the cgroups, of the host's other etcd processes.
    pub other_etcds: Vec<String>,
}

/// What has started an etcd.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start {
    /// A systemd service of its own, which has a unit file.
    Service,
    StaticPod,
    Container,
    /// A shell, a supervisor, or a unit that vanishes when it stops.
    Other,
}

impl Installation {
    /// Returns the process of a member that is not adopted yet.
    pub fn old_process(&self) -> Option<&Process> {
        self.unadopted.as_ref()?.process.as_ref()
    }

    pub fn old_launch(&self) -> Option<&Launch> {
        self.old_process()?.launch.as_ref().ok()
    }

    /// Returns true if what was read of a member that is not adopted yet may be of an earlier process.
    pub(super) fn has_outdated_process(&self) -> bool {
        self.unadopted.is_some() && self.old_process().is_none_or(|process| process.main_pid != self.unit.pid)
    }

    /// Returns true if the host's etcd is still the old installer's. A conversion replaces the unit last of all files.
    pub(super) fn awaits_conversion(&self) -> bool {
        match &self.adoption {
            Some(adoption) => !(adoption.is_converted || self.is_conversion_begun && self.unit_has_our_header),
            None => self.generation().is_none(),
        }
    }
}
