//! The `images` check: each image that the node needs is in the source folder, or the host can connect to its registry.

use std::collections::BTreeMap;

use super::KubernetesSource;
use crate::{
    host::Address,
    inventory::{CalicoMode, Cluster, Role},
    preflight::{CheckResult, Evidence, SurveyedHost, or_pass},
    report::list,
};

const OF_EVERY_NODE: [&str; 3] = ["pause", "kube-proxy", "coredns"];
const OF_CONTROL_PLANES: [&str; 3] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
const OF_CALICO: [&str; 3] = ["cni", "node", "kube-controllers"];
const MANIFEST_SERVER: &str = "raw.githubusercontent.com:443";

/// Returns what the host has to download, by the `host:port` that serves it.
pub fn downloads(cluster: &Cluster, source: &KubernetesSource, host: &SurveyedHost) -> BTreeMap<String, Vec<String>> {
    let (is_control_plane, has_calico) = (host.has(Role::ControlPlane), cluster.calico.mode != CalicoMode::Off);
    let kubernetes = cluster.kubernetes.registry.as_deref().unwrap_or("registry.k8s.io");
    let calico = cluster.calico.registry.as_deref().unwrap_or("quay.io");
    let needs = [(kubernetes, OF_EVERY_NODE, true), (kubernetes, OF_CONTROL_PLANES, is_control_plane)];
    let needs = needs.into_iter().chain([(calico, OF_CALICO, has_calico)]).filter(|(.., is_needed)| *is_needed);

    let mut downloads = BTreeMap::<String, Vec<String>>::new();
    for (registry, names, _) in needs {
        let is_in_source = |name: &str| images_for(source, host).any(|image| image.contains(&format!("/{name}:")));
        for name in names.into_iter().filter(|name| !is_in_source(name)) {
            downloads.entry(server_of(registry)).or_default().push(format!("the image {name}"));
        }
    }
    if is_control_plane && has_calico && cluster.calico.source.is_none() {
        downloads.insert(MANIFEST_SERVER.into(), vec!["Calico's manifest".into()]);
    }
    downloads
}

pub fn check(evidence: &Evidence, host: &SurveyedHost) -> Vec<CheckResult> {
    let Some(source) = &evidence.kubernetes else { return Vec::new() };
    let downloads = downloads(evidence.cluster, source, host);
    let has_proxy = host.survey.text("containerd-unit").to_ascii_lowercase().contains("https_proxy=");
    let unreachable = downloads.iter().filter(|(server, _)| host.survey.lists("unreachable-servers", server));
    let problems = unreachable.map(|(server, needs)| {
        let message = format!("the host cannot connect to {server}, from which it needs {}", list(needs));
        match server.as_str() {
            MANIFEST_SERVER => CheckResult::fail(message, "name a copy of the manifest in calico.source"),
            _ if has_proxy => CheckResult::skip("containerd pulls through a proxy"),
            _ => CheckResult::fail(
                message,
                "name a mirror in kubernetes.registry and calico.registry, or put the images in kubernetes.source; for a proxy that containerd is yet to be given, add --ignore images",
            ),
        }
    });
    let all_is_well = match downloads.is_empty() {
        true => "the images come from kubernetes.source".into(),
        false => format!("the host can connect to {}", list(downloads.keys())),
    };
    or_pass(problems.chain(other_sandbox_image(source, host)), all_is_well)
}

/// The host's own containerd starts every pod from the image that its config names, whichever kubeadm would like.
fn other_sandbox_image(source: &KubernetesSource, host: &SurveyedHost) -> Option<CheckResult> {
    let mut settings = host.survey.lines("containerd-config").filter_map(|line| line.split_once(" = "));
    let (_, own) = settings.find(|(key, _)| ["sandbox", "sandbox_image"].contains(key))?;
    let own = own.trim_matches(['"', '\'']);
    let ours = images_for(source, host).find(|image| image.contains("/pause:"))?;
    let is_foreign = host.survey.get(super::MARKER).is_none();
    (is_foreign && !images_for(source, host).any(|image| image == own)).then(|| {
        CheckResult::warn(
            format!("the host's containerd starts no pod without {own}, which kubernetes.source lacks"),
            format!("unless the host has that image or can pull it, name {ours} in /etc/containerd/config.toml"),
        )
    })
}

fn images_for<'a>(source: &'a KubernetesSource, host: &SurveyedHost) -> impl Iterator<Item = &'a String> + use<'a> {
    host.machine.facts.arch().and_then(|arch| source.images.get(&arch)).into_iter().flatten()
}

/// Returns `host:port` of a registry, whose name may go on with a path.
fn server_of(registry: &str) -> String {
    let host = registry.split('/').next().unwrap_or(registry);
    host.parse::<Address>().map_or_else(|_| host.into(), |address| address.with_port(443))
}
