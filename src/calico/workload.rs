//! Proves the pod network with throwaway workloads: network namespaces that the CNI plugin has joined to it.

use std::{
    net::IpAddr,
    time::{Duration, Instant},
};

use futures::future::join_all;
use serde_json::Value;

use super::{Settings, layout};
use crate::{
    apply::Apply,
    error::{Error, ErrorId, Result},
    host::{Host, HostName},
    report::duration,
    ssh::Script,
};

/// An IPv6 header and an ICMP header take this many bytes of a packet.
const HEADER_BYTES: u32 = 48;
const RETRY_INTERVAL: Duration = Duration::from_millis(300);

/// Starts a workload on each of `hosts`, and has it ping the one on the next host. The workloads are always removed.
pub async fn ping_between(apply: &Apply<'_>, hosts: &[HostName], settings: &Settings) -> Result<()> {
    let workload = |name| Ok(Workload { host: apply.observer.fleet.host(name)?, settings });
    let workloads = hosts.iter().map(workload).collect::<Result<Vec<_>>>()?;
    let pinged = ping_in_a_ring(apply, &workloads).await;
    let removed: Result<()> = join_all(workloads.iter().map(Workload::remove)).await.into_iter().collect();
    pinged.and(removed)
}

async fn ping_in_a_ring(apply: &Apply<'_>, workloads: &[Workload<'_>]) -> Result<()> {
    let Some((first, others)) = workloads.split_first() else { return Ok(()) };
    // The network's first workload makes its profile, and the plugin fails if two workloads do that at once.
    let mut addresses = vec![first.start().await?];
    for address in join_all(others.iter().map(Workload::start)).await {
        addresses.push(address?);
    }
    let pairs = workloads.iter().zip(workloads.iter().zip(addresses).cycle().skip(1));
    let pings = pairs.map(async |(from, (to, address))| (from, to, address, await_answer(apply, from, address).await));
    let message = format!("workloads do not reach each other within {}", duration(apply.stall_timeout));
    let mut error = Error::failed(ErrorId::CalicoCheck, message)
        .help("let 4789/udp through between these hosts, at the MTU of their links, and run `quorate calico apply`");
    for (from, to, address, is_answered) in join_all(pings).await {
        if !is_answered? {
            error = error.detail(&from.host.name, format!("no answer from {address} on {}", to.host.name));
        }
    }
    if error.details.is_empty() { Ok(()) } else { Err(error) }
}

/// Returns false if no ping is answered in time. A host without `ping` passes with a warning.
async fn await_answer(apply: &Apply<'_>, from: &Workload<'_>, address: IpAddr) -> Result<bool> {
    let began = Instant::now();
    loop {
        match from.ping(address).await? {
            Some(true) => return Ok(true),
            Some(false) if began.elapsed() > apply.stall_timeout => return Ok(false),
            Some(false) => tokio::time::sleep(RETRY_INTERVAL).await,
            None => {
                let host = &from.host.name;
                apply
                    .report
                    .warn(format!("{host} has no ping, so quorate could not check that its workloads reach others"));
                return Ok(true);
            }
        }
    }
}

struct Workload<'a> {
    host: &'a Host,
    settings: &'a Settings,
}

impl Workload<'_> {
    fn script(&self, name: &'static str, verb: &str) -> Script {
        let config = self.settings.plugin_config(&self.host.name);
        Script::new(name, include_str!("workload.sh")).args([verb, layout::CNI]).arg(config)
    }

    /// Returns the workload's address. A workload that a killed run has left is removed first.
    async fn start(&self) -> Result<IpAddr> {
        let output = self.host.run(self.script("start a workload", "start")).await?;
        let result = serde_json::from_str::<Value>(&output).ok();
        let address =
            result.and_then(|result| result.pointer("/ips/0/address")?.as_str()?.split('/').next()?.parse().ok());
        address.ok_or_else(|| Error::failed(ErrorId::CalicoCheck, "the CNI plugin gave no address").on(&self.host.name))
    }

    /// Returns whether a packet of the full MTU is answered, or `None` on a host without `ping`.
    async fn ping(&self, peer: IpAddr) -> Result<Option<bool>> {
        let script =
            self.script("ping from a workload", "ping").arg(peer).arg(self.settings.mtu.saturating_sub(HEADER_BYTES));
        Ok(self.host.run(script).await?.trim().parse().ok())
    }

    async fn remove(&self) -> Result<()> {
        self.host.run(self.script("remove the workload", "remove")).await.map(drop)
    }
}
