//! Reads the inventory's `calico` section.

use std::{net::Ipv4Addr, path::Path};

use ipnet::{IpNet, Ipv4Net};

use super::section::Section;
use crate::inventory::{Calico, CalicoMode, Datastore, Encapsulation, Host, Role, values};

const VERSION: &str = "3.32.1";
const POD_CIDR: IpNet = IpNet::V4(Ipv4Net::new_assert(Ipv4Addr::new(10, 244, 0, 0), 16));

impl Default for Calico {
    fn default() -> Self {
        Self {
            mode: CalicoMode::Kubernetes,
            is_asked_for: false,
            version: VERSION.into(),
            datastore: Datastore::Etcd,
            is_datastore_set: false,
            pod_cidr: POD_CIDR,
            encapsulation: Encapsulation::Vxlan,
            kubeconfig: None,
            source: None,
            registry: None,
        }
    }
}

pub fn read(top: &Section, hosts: &[Host], base: &Path) -> Calico {
    let keys = ["mode", "version", "datastore", "pod_cidr", "encapsulation", "kubeconfig", "source", "registry"];
    let section = top.section("calico", &keys);
    let path = |key| section.get(key, |text| values::local_path(text, base));
    let default = Calico::default();
    let mode = section.get("mode", str::parse).unwrap_or(default.mode);
    let has_nodes = hosts.iter().any(|host| host.has(Role::ControlPlane) || host.has(Role::Worker));
    let calico = Calico {
        mode: if has_nodes { mode } else { CalicoMode::Off },
        is_asked_for: false,
        version: section.get("version", values::calico_version).unwrap_or(default.version),
        datastore: section.get("datastore", str::parse).unwrap_or(default.datastore),
        is_datastore_set: section.has("datastore"),
        pod_cidr: section.get("pod_cidr", values::pod_cidr).unwrap_or(default.pod_cidr),
        encapsulation: section.get("encapsulation", str::parse).unwrap_or(default.encapsulation),
        kubeconfig: path("kubeconfig"),
        source: path("source"),
        registry: section.get("registry", values::registry),
    };
    match calico.mode {
        CalicoMode::Host => check_host_mode(&section, &calico),
        CalicoMode::Kubernetes if calico.encapsulation == Encapsulation::Ipip && calico.pod_cidr.addr().is_ipv6() => {
            section.error("encapsulation", "ipip carries only IPv4, and the pod network is IPv6: use vxlan or none");
        }
        CalicoMode::Kubernetes | CalicoMode::Off => {}
    }
    calico
}

fn check_host_mode(section: &Section, calico: &Calico) {
    if calico.datastore != Datastore::Etcd {
        section.error("datastore", "mode host runs without Kubernetes, so its datastore is etcd");
    }
    if calico.encapsulation != Encapsulation::Vxlan {
        section.error("encapsulation", format!("{} needs BGP, which mode host lacks: use vxlan", calico.encapsulation));
    }
    if !section.has("source") {
        section.error("mode", "mode host needs `source`, a folder with Calico's binaries");
    }
    for key in ["kubeconfig", "registry"].into_iter().filter(|key| section.has(key)) {
        section.error(key, "only mode kubernetes uses this: remove it, or change the mode");
    }
}
