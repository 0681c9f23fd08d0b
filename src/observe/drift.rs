//! What somebody has put beside the files of a member, or in the place of its program.

use futures::future::join_all;

use super::Observer;
use crate::{
    error::Result,
    etcd::layout,
    host::{BinDir, Host, HostName, with_sha256},
    ssh::Script,
};

#[derive(Debug, Clone, Default)]
pub struct Drift {
    /// The paths of the unit's drop-ins, except for those that hold the line `INTENDED`.
    pub drop_ins: Vec<String>,
    /// The SHA-256 of etcd's program, if that is not the one that quorate has installed.
    pub other_program: Option<String>,
}

impl Drift {
    pub const INTENDED: &str = "# quorate: intended";

    async fn read(host: &Host, bin_dir: &BinDir) -> Result<Self> {
        let script = Script::new("look for drop-ins and a replaced program", with_sha256(include_str!("drift.sh")));
        let output =
            host.run(script.args([layout::UNIT, Self::INTENDED, &bin_dir.join("etcd"), layout::ETCD_CHECKSUM])).await?;
        let values =
            |key: &'static str| output.lines().filter_map(move |line| Some(line.strip_prefix(key)?.to_owned()));
        Ok(Self { drop_ins: values("drop-in ").collect(), other_program: values("replaced ").next() })
    }
}

impl Observer<'_> {
    /// Adds the members' drift to the last observation. A host that fails to answer shows none.
    pub async fn add_drift_to_last(&self) {
        let hosts: Vec<HostName> = self.peek(|last| last.our_machines().map(|(host, _)| host.clone()).collect());
        let read =
            async |host: &HostName| self.in_time(host, Drift::read(self.fleet.host(host)?, &self.bin_dir(host))).await;
        let found = join_all(hosts.iter().map(read)).await;
        self.amend_last(|last| {
            for (host, drift) in hosts.iter().zip(found) {
                if let Some(etcd) = last.installation_mut(host) {
                    etcd.drift = drift.unwrap_or_default();
                }
            }
        });
    }
}
