//! The choices about the pod network that cannot be changed once Calico has started.

use std::fmt;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::inventory::{Calico, Cluster, Datastore, Encapsulation};

/// Calico keeps its IP pools under this prefix in etcd.
pub const POOLS: &str = "/calico/resources/v3/projectcalico.org/ippools/";

/// Calico 3.32 reads `CALICO_IPV6POOL_VXLAN` only if it is also to make an IPv4 pool. So it gets one from the range
/// that is set aside for benchmarks, for no node.
const UNUSED_POOL: &str = "198.19.255.192/26";
const NO_NODE: &str = "!all()";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Network {
    pub datastore: Datastore,
    pub pool: IpNet,
    pub encapsulation: Encapsulation,
}

impl Network {
    /// Returns the network that the inventory asks for.
    pub fn wanted(cluster: &Cluster) -> Self {
        let Calico { datastore, pod_cidr, encapsulation, .. } = cluster.calico;
        Self { datastore, pool: pod_cidr, encapsulation }
    }

    /// Reads one of the values under `POOLS`. Returns `None` for a pool that no node uses.
    pub fn of_pool(stored: &[u8]) -> Option<Self> {
        let pool: Value = serde_json::from_slice(stored).ok()?;
        let spec = |key: &str| pool.get("spec")?.get(key)?.as_str();
        if spec("nodeSelector") == Some(NO_NODE) {
            return None;
        }
        let is_on = |mode: &str| spec(mode).is_some_and(|mode| !matches!(mode, "" | "Never"));
        let encapsulation = match (is_on("vxlanMode"), is_on("ipipMode")) {
            (true, _) => Encapsulation::Vxlan,
            (_, true) => Encapsulation::Ipip,
            _ => Encapsulation::None,
        };
        Some(Self { datastore: Datastore::Etcd, pool: spec("cidr")?.parse().ok()?, encapsulation })
    }

    pub fn is_ipv6(&self) -> bool {
        self.pool.addr().is_ipv6()
    }

    /// Returns the MTU that the encapsulation leaves for a workload, on a link with this MTU.
    pub fn mtu_over(&self, link: u32) -> u32 {
        link.saturating_sub(match self.encapsulation {
            Encapsulation::Vxlan if self.is_ipv6() => 70,
            Encapsulation::Vxlan => 50,
            Encapsulation::Ipip => 20,
            Encapsulation::None => 0,
        })
    }

    /// Returns the variables of calico-node that both modes share. Calico reads the pool's only while it has no pool.
    pub(super) fn variables(&self) -> Vec<(String, String)> {
        let (own, other) = if self.is_ipv6() { ("IPV6", "IPV4") } else { ("IPV4", "IPV6") };
        let mode = |kind| if self.encapsulation == kind { "Always" } else { "Never" }.to_owned();
        let needs_unused_pool = self.is_ipv6() && self.encapsulation == Encapsulation::Vxlan;
        let mut variables = vec![
            (format!("CALICO_{own}POOL_CIDR"), self.pool.to_string()),
            (format!("CALICO_{own}POOL_NAT_OUTGOING"), "true".into()),
            (format!("CALICO_{own}POOL_VXLAN"), mode(Encapsulation::Vxlan)),
            // Unless told so, Calico makes up a pool for the other family.
            (format!("CALICO_{other}POOL_CIDR"), if needs_unused_pool { UNUSED_POOL } else { "none" }.into()),
            (format!("CALICO_{other}POOL_VXLAN"), "Never".into()),
            ("CALICO_IPV4POOL_IPIP".into(), mode(Encapsulation::Ipip)),
            ("FELIX_IPV6SUPPORT".into(), self.is_ipv6().to_string()),
            ("FELIX_USAGEREPORTINGENABLED".into(), "false".into()),
        ];
        variables.extend(needs_unused_pool.then(|| ("CALICO_IPV4POOL_NODE_SELECTOR".into(), NO_NODE.into())));
        variables
    }

    /// Returns the name of the variable for a node's address, and the name of the one for the other address family.
    pub(super) fn address_variables(&self) -> (&'static str, &'static str) {
        if self.is_ipv6() { ("IP6", "IP") } else { ("IP", "IP6") }
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let over = match self.encapsulation {
            Encapsulation::Vxlan => "over VXLAN",
            Encapsulation::Ipip => "over IPIP",
            Encapsulation::None => "without encapsulation",
        };
        let store = if self.datastore == Datastore::Etcd { "etcd" } else { "Kubernetes" };
        write!(f, "the pool {} {over} and its data in {store}", self.pool)
    }
}
