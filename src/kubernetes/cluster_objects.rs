//! What the API shows of the Nodes, and of what kubeadm keeps in the cluster.

use std::{collections::BTreeMap, net::IpAddr};

use serde_json::Value;

use super::{
    Shared,
    object::{self, annotation, text},
};
use crate::etcd::Url;

/// A Node has this annotation while quorate, and not the operator, has cordoned it.
pub const CORDONED: &str = "quorate/cordoned";
const ETCD_ENDPOINTS: &str = "/etcd/external/endpoints";

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct NodeObject {
    /// What the Node says of itself, unless it is Ready.
    pub why_not_ready: Option<String>,
    pub ip: Option<IpAddr>,
    pub kubelet_version: Option<String>,
    pub is_cordoned: bool,
    pub is_cordoned_by_quorate: bool,
}

/// The ConfigMap `kubeadm-config`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Published {
    pub digests: BTreeMap<Shared, String>,
    pub etcd_endpoints: Vec<Url>,
}

impl NodeObject {
    pub fn parse_all(nodes: &[Value]) -> BTreeMap<String, Self> {
        nodes.iter().map(|node| (object::name(node).into(), Self::parse(node))).collect()
    }

    pub fn parse(node: &Value) -> Self {
        let mut addresses = node.pointer("/status/addresses").and_then(Value::as_array).into_iter().flatten();
        let ip = addresses.find(|address| text(address, "/type") == Some("InternalIP"));
        Self {
            why_not_ready: (!object::is_ready(node)).then(|| object::why_node_is_not_ready(node).into()),
            ip: ip.and_then(|address| text(address, "/address")?.parse().ok()),
            kubelet_version: text(node, "/status/nodeInfo/kubeletVersion").map(|it| it.trim_start_matches('v').into()),
            is_cordoned: node.pointer("/spec/unschedulable") == Some(&true.into()),
            is_cordoned_by_quorate: annotation(node, CORDONED).is_some(),
        }
    }

    pub fn is_ready(&self) -> bool {
        self.why_not_ready.is_none()
    }
}

impl Published {
    pub fn parse(config_map: &Value) -> Self {
        let digest = |part: Shared| Some((part, annotation(config_map, part.annotation())?.into()));
        let endpoints =
            cluster_configuration(config_map).and_then(|mut it| Some(it.pointer_mut(ETCD_ENDPOINTS)?.take()));
        Self {
            digests: Shared::ALL.into_iter().filter_map(digest).collect(),
            etcd_endpoints: endpoints.and_then(|list| serde_json::from_value(list).ok()).unwrap_or_default(),
        }
    }
}

/// Returns the ClusterConfiguration of the ConfigMap `kubeadm-config` with other endpoints of etcd.
pub fn with_etcd_endpoints(config_map: &Value, endpoints: &[Url]) -> Option<Value> {
    let mut configuration = cluster_configuration(config_map)?;
    *configuration.pointer_mut(ETCD_ENDPOINTS)? = serde_json::json!(endpoints);
    Some(configuration)
}

fn cluster_configuration(config_map: &Value) -> Option<Value> {
    serde_yaml::from_str(text(config_map, "/data/ClusterConfiguration")?).ok()
}
