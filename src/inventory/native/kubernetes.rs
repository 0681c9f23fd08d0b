//! Reads the inventory's `kubernetes` section.

use std::{collections::BTreeMap, path::Path};

use ipnet::IpNet;
use semver::Version;
use serde_json::Value as Json;

use super::section::Section;
use crate::inventory::{
    Kubernetes,
    node::{Node, Value},
    values,
};

const KINDS: [&str; 5] = [
    "ClusterConfiguration",
    "InitConfiguration",
    "JoinConfiguration",
    "KubeletConfiguration",
    "KubeProxyConfiguration",
];
/// quorate depends on what it writes at these places of kubeadm's config.
const RESERVED: [&str; 12] = [
    "/apiVersion",
    "/kind",
    "/bootstrapTokens",
    "/certificatesDir",
    "/controlPlaneEndpoint",
    "/discovery",
    "/etcd",
    "/imageRepository",
    "/kubernetesVersion",
    "/localAPIEndpoint",
    "/networking/podSubnet",
    "/networking/serviceSubnet",
];

pub fn read(top: &Section, base: &Path) -> Kubernetes {
    let keys = ["install", "version", "source", "registry", "endpoint", "service_cidr", "ignore_preflight", "config"];
    let section = top.section("kubernetes", &keys);
    let install = section.get("install", values::boolean);
    Kubernetes {
        install: install == Some(true),
        is_declined: install == Some(false),
        version: section.get("version", version),
        source: section.get("source", |text| values::source(text, base)).unwrap_or_default(),
        registry: section.get("registry", values::registry),
        endpoint: section.get("endpoint", values::endpoint),
        service_cidr: section.get("service_cidr", service_cidr),
        ignore_preflight: section.list("ignore_preflight", |text| values::single_line(text).map(str::to_owned)),
        config: config(&section.section("config", &KINDS)),
    }
}

fn version(text: &str) -> Result<Version, String> {
    let version = text.trim_start_matches('v').parse::<Version>().ok().filter(|version| version.major == 1);
    version.ok_or_else(|| format!("{text:?} is not a version of Kubernetes: write it like 1.36.4"))
}

fn service_cidr(text: &str) -> Result<IpNet, String> {
    let net: IpNet = text.parse().map_err(|_| format!("{text:?} is not one network: write it like 10.96.0.0/12"))?;
    match net.max_prefix_len() - net.prefix_len() {
        _ if net != net.trunc() => Err(format!("{net} is an address within a network: did you mean {}?", net.trunc())),
        4..=20 => Ok(net),
        _ => Err(format!("kubeadm takes from 16 to 1,048,576 addresses for Services, which {net} does not have")),
    }
}

fn config(section: &Section) -> BTreeMap<String, Json> {
    let document = |kind: &str| {
        let node = section.node(kind)?;
        let document = node.entries().and_then(|_| json(node)).map_err(|why| section.error(kind, why)).ok()?;
        for pointer in RESERVED.into_iter().filter(|pointer| document.pointer(pointer).is_some()) {
            section.error(kind, format!("quorate sets {} itself", pointer.trim_start_matches('/').replace('/', ".")));
        }
        Some((kind.to_owned(), document))
    };
    KINDS.into_iter().filter_map(document).collect()
}

/// Converts a value as YAML's core schema does. kubeadm wants text as the `value` of an argument, whatever it looks like.
fn json(node: &Node) -> Result<Json, String> {
    match &node.value {
        Value::Null => Ok(Json::Null),
        Value::List(items) => items.iter().map(json).collect(),
        Value::Map(entries) => {
            let value = |key: &str, node: &Node| if key == "value" { node.text().map(Json::from) } else { json(node) };
            entries.iter().map(|entry| Ok((entry.key.to_string(), value(&entry.key, &entry.node)?))).collect()
        }
        Value::Plain(text) => Ok(serde_yaml::from_str(text)
            .ok()
            .filter(|it: &Json| it.is_boolean() || it.is_number())
            .unwrap_or_else(|| (**text).into())),
        Value::Quoted(_) | Value::Verbatim(_) | Value::Vaulted => node.text().map(Json::from),
    }
}
