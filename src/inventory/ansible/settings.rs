//! Translates kubespray's variables into the native settings that mean the same.

use std::str::FromStr;

use super::{etcd_tuning, hosts::is_ipv6_only, scope::Scope, unused};
use crate::inventory::{
    CalicoMode, Encapsulation, Role,
    findings::Findings,
    node::{Entry, Node, Value},
};

const CALICO_MODE: &str = "calico.mode";

type Translate = fn(&Scope, &Findings) -> Option<Entry>;

/// The part of the cluster that a setting is for. Only the variables of that part's hosts are read.
#[derive(Clone, Copy, PartialEq)]
enum AppliesTo {
    Etcd,
    Calico,
}

/// Each entry holds a native key, the part that it applies to, and the function that reads its value on one host.
const SETTINGS: [(&str, AppliesTo, Translate); 6] = [
    ("etcd.version", AppliesTo::Etcd, |scope, findings| translate(scope, "etcd_version", verbatim, findings)),
    ("etcd.data_dir", AppliesTo::Etcd, |scope, findings| translate(scope, "etcd_data_dir", verbatim, findings)),
    (CALICO_MODE, AppliesTo::Calico, mode),
    ("calico.datastore", AppliesTo::Calico, |scope, findings| {
        translate(scope, "calico_datastore", datastore, findings)
    }),
    ("calico.pod_cidr", AppliesTo::Calico, pod_cidr),
    ("calico.encapsulation", AppliesTo::Calico, encapsulation),
];

pub fn read(scopes: &[Scope], is_overridden: &dyn Fn(&str) -> bool, findings: &Findings) -> Vec<(&'static str, Entry)> {
    let members: Vec<&Scope> = scopes.iter().filter(|scope| scope.roles().contains(&Role::Etcd)).collect();
    let nodes: Vec<&Scope> = scopes.iter().filter(|scope| scope.roles() != [Role::Etcd].into()).collect();
    let (mut settings, mut calico_is_off) = (etcd_tuning::read(&members, is_overridden, findings), false);
    for (path, applies_to, translate) in SETTINGS.into_iter().filter(|(path, ..)| !is_overridden(path)) {
        let scopes = if applies_to == AppliesTo::Etcd { &members } else { &nodes };
        let Some(entry) = cluster_wide_value(scopes, translate, findings) else { continue };
        calico_is_off = path == CALICO_MODE && parsed(&entry) == Some(CalicoMode::Off);
        settings.push((path, entry));
        // With another network plugin, the remaining variables are unused and may hold anything.
        if calico_is_off {
            break;
        }
    }
    unused::warn(&members, &nodes, !calico_is_off, is_overridden, findings);
    settings
}

/// Returns a setting's value on the first host that sets it, and warns if another host differs. kubespray lets each
/// host have its own value, but quorate has one value for the whole cluster.
fn cluster_wide_value(scopes: &[&Scope], translate: Translate, findings: &Findings) -> Option<Entry> {
    let mut values = scopes.iter().filter_map(|scope| Some((&scope.host().name, translate(scope, findings)?)));
    let (first_host, first) = values.next()?;
    if let Some((host, Entry { key, node })) = values.find(|(_, other)| other.node.text() != first.node.text()) {
        let used = first.node.text().unwrap_or_default();
        let text =
            format!("{key} differs between {host} and {first_host}: {used:?}, from {first_host}, is used on all hosts");
        findings.warn(&node.place, text);
    }
    Some(first)
}

fn translate(
    scope: &Scope,
    name: &'static str,
    word: impl Fn(&str) -> Result<String, String>,
    findings: &Findings,
) -> Option<Entry> {
    let variable = scope.variable(&[name])?;
    let value = Value::Quoted(variable.read(word, findings)?.into());
    Some(Entry { key: name.into(), node: Node { value, place: variable.place.clone() } })
}

fn parsed<T: FromStr>(entry: &Entry) -> Option<T> {
    entry.node.text().ok()?.parse().ok()
}

fn verbatim(text: &str) -> Result<String, String> {
    Ok(text.into())
}

fn mode(scope: &Scope, findings: &Findings) -> Option<Entry> {
    let word = |plugin: &str| verbatim(if plugin.eq_ignore_ascii_case("calico") { "kubernetes" } else { "off" });
    translate(scope, "kube_network_plugin", word, findings)
}

fn datastore(text: &str) -> Result<String, String> {
    verbatim(if text.eq_ignore_ascii_case("kdd") { "kubernetes" } else { text })
}

fn pod_cidr(scope: &Scope, findings: &Findings) -> Option<Entry> {
    let name = if is_ipv6_only(scope, findings) { "kube_pods_subnet_ipv6" } else { "kube_pods_subnet" };
    translate(scope, name, verbatim, findings)
}

/// Reads the encapsulation. kubespray has one variable for IPIP and one for VXLAN, and at most one of them may be on.
fn encapsulation(scope: &Scope, findings: &Findings) -> Option<Entry> {
    let tunnel = |name, word| {
        let on_or_none = |mode: &str| match mode.to_ascii_lowercase().as_str() {
            "always" | "crosssubnet" => verbatim(word),
            "never" => verbatim("none"),
            _ => Err(format!("{mode:?} is not one of Always, CrossSubnet and Never")),
        };
        translate(scope, name, on_or_none, findings)
    };
    let [ipip, vxlan] = match is_ipv6_only(scope, findings) {
        true => ["calico_ipip_mode_ipv6", "calico_vxlan_mode_ipv6"],
        false => ["calico_ipip_mode", "calico_vxlan_mode"],
    };
    let is_on = |entry: &Entry| parsed(entry) != Some(Encapsulation::None);
    let (ipip, vxlan) = (tunnel(ipip, "ipip").filter(is_on), tunnel(vxlan, "vxlan"));
    if let (Some(ipip), Some(vxlan)) = (&ipip, vxlan.as_ref().filter(|vxlan| is_on(vxlan))) {
        findings.error(&ipip.node.place, format!("{} and {} are both on: set one to Never", ipip.key, vxlan.key));
    }
    ipip.or(vxlan)
}
