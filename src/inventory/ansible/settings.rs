//! Translates kubespray's variables into the native settings that mean the same.

use super::{hosts::is_ipv6_only, scope::Scope};
use crate::inventory::{
    Role,
    findings::Findings,
    node::{Entry, Node, Value},
};

type Translate = fn(&Scope, &Findings) -> Option<Entry>;

/// Each entry holds a native key, the role of the hosts whose variables decide it, and the function that reads its
/// value on one host.
const SETTINGS: [(&str, bool, Translate); 6] = [
    ("etcd.version", true, |scope, findings| translate(scope, "etcd_version", same, findings)),
    ("etcd.data_dir", true, |scope, findings| translate(scope, "etcd_data_dir", same, findings)),
    ("calico.mode", false, mode),
    ("calico.datastore", false, |scope, findings| translate(scope, "calico_datastore", datastore, findings)),
    ("calico.pod_cidr", false, pod_cidr),
    ("calico.encapsulation", false, encapsulation),
];

pub fn read(scopes: &[Scope], is_overridden: &dyn Fn(&str) -> bool, findings: &Findings) -> Vec<(&'static str, Entry)> {
    let members: Vec<&Scope> = scopes.iter().filter(|scope| scope.roles().contains(&Role::Etcd)).collect();
    let nodes: Vec<&Scope> = scopes.iter().filter(|scope| scope.roles() != [Role::Etcd].into()).collect();
    let mut settings = Vec::new();
    for (path, for_etcd, translate) in SETTINGS.into_iter().filter(|(path, ..)| !is_overridden(path)) {
        let Some(entry) = agreed(if for_etcd { &members } else { &nodes }, translate, findings) else { continue };
        let other_plugin = path == "calico.mode" && entry.node.text() == Ok("off");
        settings.push((path, entry));
        if other_plugin {
            break;
        }
    }
    settings
}

/// Returns a setting's value on the first host that sets it, and warns if another host differs. kubespray lets each
/// host have its own value, but quorate has one value for the whole cluster.
fn agreed(scopes: &[&Scope], translate: Translate, findings: &Findings) -> Option<Entry> {
    let mut values = scopes.iter().filter_map(|scope| Some((&scope.host().name, translate(scope, findings)?)));
    let (first_host, first) = values.next()?;
    if let Some((host, Entry { key, node })) = values.find(|(_, other)| other.node.text() != first.node.text()) {
        let used = first.node.text().unwrap_or_default();
        let text =
            format!("{key} differs between {host} and {first_host}: {used:?}, from {first_host}, is used on all");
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

fn same(text: &str) -> Result<String, String> {
    Ok(text.into())
}

fn mode(scope: &Scope, findings: &Findings) -> Option<Entry> {
    let word = |plugin: &str| same(if plugin.eq_ignore_ascii_case("calico") { "kubernetes" } else { "off" });
    translate(scope, "kube_network_plugin", word, findings)
}

fn datastore(text: &str) -> Result<String, String> {
    same(if text.eq_ignore_ascii_case("kdd") { "kubernetes" } else { text })
}

fn pod_cidr(scope: &Scope, findings: &Findings) -> Option<Entry> {
    let name = if is_ipv6_only(scope, findings) { "kube_pods_subnet_ipv6" } else { "kube_pods_subnet" };
    translate(scope, name, same, findings)
}

/// Reads the encapsulation. kubespray has one variable for IPIP and one for VXLAN, and at most one of them may be on.
fn encapsulation(scope: &Scope, findings: &Findings) -> Option<Entry> {
    let tunnel = |name, word| {
        let on_or_none = |mode: &str| match mode.to_ascii_lowercase().as_str() {
            "always" | "crosssubnet" => same(word),
            "never" => same("none"),
            _ => Err(format!("{mode:?} is not one of Always, CrossSubnet and Never")),
        };
        translate(scope, name, on_or_none, findings)
    };
    let [ipip, vxlan] = match is_ipv6_only(scope, findings) {
        true => ["calico_ipip_mode_ipv6", "calico_vxlan_mode_ipv6"],
        false => ["calico_ipip_mode", "calico_vxlan_mode"],
    };
    let is_on = |entry: &Entry| entry.node.text() != Ok("none");
    let (ipip, vxlan) = (tunnel(ipip, "ipip").filter(is_on), tunnel(vxlan, "vxlan"));
    if let (Some(ipip), Some(vxlan)) = (&ipip, vxlan.as_ref().filter(|vxlan| is_on(vxlan))) {
        findings.error(&ipip.node.place, format!("{} and {} are both on: set one to Never", ipip.key, vxlan.key));
    }
    ipip.or(vxlan)
}
