//! A throwaway workload: a network namespace that the CNI plugin has joined to the pod network.

use std::net::IpAddr;

use serde_json::Value;

use super::{Settings, layout};
use crate::{
    error::{Error, ErrorId, Result},
    host::Host,
    ssh::Script,
};

/// What an IPv6 header and ICMP's take of a packet.
const HEADERS: u32 = 48;

pub struct Workload<'a> {
    pub host: &'a Host,
    pub settings: &'a Settings,
}

impl Workload<'_> {
    fn script(&self, name: &'static str, verb: &str) -> Script {
        Script::new(name, include_str!("workload.sh"))
            .args([verb, layout::CNI])
            .arg(self.settings.plugin(&self.host.name))
    }

    /// Returns its address. One that a killed run has left is removed first.
    pub async fn start(&self) -> Result<IpAddr> {
        let output = self.host.run(self.script("start a workload", "start")).await?;
        let result = serde_json::from_str::<Value>(&output).ok();
        let address =
            result.and_then(|result| result.pointer("/ips/0/address")?.as_str()?.split('/').next()?.parse().ok());
        address.ok_or_else(|| {
            Error::failed(ErrorId::CalicoCheck, format!("{}: the CNI plugin gave no address", self.host.name))
        })
    }

    /// Whether a packet of the full MTU is answered. `None` on a host without ping.
    pub async fn reaches(&self, peer: IpAddr) -> Result<Option<bool>> {
        let script =
            self.script("ping from a workload", "ping").arg(peer).arg(self.settings.mtu.saturating_sub(HEADERS));
        Ok(self.host.run(script).await?.trim().parse().ok())
    }

    pub async fn remove(&self) -> Result<()> {
        self.host.run(self.script("remove the workload", "remove")).await.map(drop)
    }
}
