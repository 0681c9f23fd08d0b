//! Warns of kubespray's variables that would shape a cluster, and that quorate does not read.

use std::collections::BTreeMap;

use super::{etcd_tuning, scope::Scope, template::render};
use crate::{
    inventory::{
        findings::Findings,
        node::{Node, Value},
    },
    report::{list, list_is_or_are},
};

/// A variable bears on a part of the cluster if its name begins with one of these.
const OF_ETCD: &str = "etcd_ bin_dir";
const OF_KUBERNETES: &str = "kube_ kubelet_ kubeadm_ kubernetes_ containerd_ container_manager runc_ cni_ coredns_ dns_ \
    cluster_name loadbalancer_apiserver apiserver_loadbalancer_ supplementary_addresses_ enable_nodelocaldns \
    enable_dual_stack_ upstream_dns_servers resolvconf_mode cloud_provider authorization_modes http_proxy https_proxy";
const OF_CALICO: &str = "calico_ typha_ nat_outgoing peer_with_router global_as_num quay_image_repo";

/// These are read elsewhere.
const READ: &str = "etcd_member_name etcd_version etcd_data_dir kube_network_plugin kube_pods_subnet kube_pods_subnet_ipv6 \
    calico_datastore calico_ipip_mode calico_vxlan_mode calico_ipip_mode_ipv6 calico_vxlan_mode_ipv6";
/// These only say where kubespray keeps files of its own.
const PRIVATE: &str = "etcd_cert_dir etcd_config_dir etcd_script_dir etcd_owner etcd_cert_group kube_owner kube_cert_group \
    kube_script_dir kube_token_dir calico_cert_dir";
/// With these values a variable asks for what quorate does anyway. So does any other that is off or empty.
const AS_QUORATE_DOES: &str = "bin_dir=/usr/local/bin etcd_deployment_type=host etcd_secure_client=true \
    etcd_peer_client_auth=true container_manager=containerd cluster_name=cluster.local dns_domain=cluster.local \
    dns_mode=coredns kube_apiserver_port=6443 loadbalancer_apiserver_port=6443 loadbalancer_apiserver_localhost=true \
    kube_config_dir=/etc/kubernetes kube_proxy_mode=iptables kube_encrypt_secret_data=true calico_pool_blocksize=26 \
    calico_vxlan_port=4789 nat_outgoing=true";

/// The keys of quorate's inventory, each with the variables whose place it takes.
const COUNTERPARTS: [(&str, &str); 11] = [
    ("bin_dir", "bin_dir"),
    ("etcd.config", "etcd_extra_vars"),
    ("etcd.metrics_port", "etcd_metrics_port etcd_listen_metrics_urls"),
    ("etcd.source", "etcd_download_url"),
    ("kubernetes.endpoint", "loadbalancer_apiserver apiserver_loadbalancer_domain_name"),
    ("kubernetes.service_cidr", "kube_service_addresses kube_service_addresses_ipv6"),
    ("kubernetes.version", "kube_version"),
    ("kubernetes.registry", "kube_image_repo"),
    ("calico.pod_cidr", "calico_pool_cidr calico_pool_cidr_ipv6"),
    ("calico.version", "calico_version"),
    ("calico.registry", "quay_image_repo"),
];

fn has(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|it| it == word)
}

/// `nodes` are the hosts that are no plain etcd hosts.
pub fn warn(
    members: &[&Scope],
    nodes: &[&Scope],
    uses_calico: bool,
    is_overridden: &dyn Fn(&str) -> bool,
    findings: &Findings,
) {
    let parts = [(members, OF_ETCD), (nodes, OF_KUBERNETES), (nodes, if uses_calico { OF_CALICO } else { "" })];
    let mut unused = BTreeMap::<&str, &Node>::new();
    for (scopes, prefixes) in parts {
        for scope in scopes {
            let bears =
                |name: &&str| prefixes.split_whitespace().any(|prefix| name.starts_with(prefix)) && !is_read(name);
            for name in scope.names().filter(bears) {
                if !unused.contains_key(name) {
                    unused.extend(
                        scope.node(name).filter(|node| asks_for_more(scope, name, node)).map(|node| (name, node)),
                    );
                }
            }
        }
    }
    for (key, variables) in COUNTERPARTS {
        let (names, nodes): (Vec<&str>, Vec<&Node>) = unused.extract_if(.., |name, _| has(variables, name)).unzip();
        if let Some(first) = nodes.first().filter(|_| !is_overridden(key)) {
            let text = format!(
                "{} not used: set {key} in an inventory that names this one in `hosts_from`",
                list_is_or_are(names)
            );
            findings.warn(&first.place, text);
        }
    }
    if let Some(first) = unused.values().next() {
        findings.warn(&first.place, format!("quorate does not use kubespray's {}", list(unused.keys())));
    }
}

fn is_read(name: &str) -> bool {
    has(READ, name)
        || has(PRIVATE, name)
        || etcd_tuning::SANS.contains(&name)
        || etcd_tuning::TUNING.iter().any(|(variable, _)| *variable == name)
}

fn asks_for_more(scope: &Scope, name: &str, node: &Node) -> bool {
    let text = match &node.value {
        Value::List(items) => return !items.is_empty(),
        Value::Map(entries) => return !entries.is_empty(),
        _ => render(scope, node).map(|text| text.trim().to_ascii_lowercase()),
    };
    let usual = AS_QUORATE_DOES.split_whitespace().find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
    !text.is_ok_and(|text| usual.map_or(["", "false", "no"].contains(&text.as_str()), |usual| text == usual))
}
