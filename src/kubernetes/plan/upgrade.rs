//! Plans the move to another version of Kubernetes or of its container runtime, along the paths that upstream supports.

use std::rc::Rc;

use semver::Version;

use super::{Goal, checks, install::installation, update};
use crate::{
    error::{Error, ErrorId},
    host::HostName,
    kubernetes::{
        KubernetesStep, Marker, Node, Observation, Record, Spec, record::FixedSettings, release::Target, step::Programs,
    },
    plan::{Draft, Refusal},
    report::{list, list_is_or_are},
};

/// Returns true if the cluster or one of its nodes is not at the versions that the inventory names.
pub fn has_upgrade(kubernetes: &Observation) -> bool {
    let Some(Target { version, runtime }) = &kubernetes.upgrade_target else { return false };
    let differs = |node: &Node| {
        node.joined().is_some_and(|marker| marker.running_versions().chain([&marker.version]).any(|it| it != version))
            || node.runtime.as_ref().zip(runtime.as_ref()).is_some_and(|(present, wanted)| present != wanted)
    };
    kubernetes.record.as_ref().is_some_and(|record| record.version != *version)
        || kubernetes.installed().any(|(_, node)| differs(node))
}

/// Requires that upstream supports the move, and that every node can take part in it.
pub fn require_upgrade_path(draft: &Draft, kubernetes: &Observation) -> Result<(), Refusal> {
    let Some(target) = kubernetes.upgrade_target.as_ref().filter(|_| has_upgrade(kubernetes)) else { return Ok(()) };
    checks::require_own_kubernetes(kubernetes)?;
    checks::require_same_settings(kubernetes, &FixedSettings::wanted(draft.cluster))?;
    let running = kubernetes.installed().filter_map(|(_, node)| node.joined()).flat_map(Marker::running_versions);
    for from in running {
        require_next_minor(from, &target.version)?;
    }
    for from in kubernetes.installed().filter_map(|(_, node)| node.runtime.as_ref()).map(|it| &it.containerd) {
        let to = target.runtime.as_ref().map_or(from, |runtime| &runtime.containerd);
        if (to.major, to.minor) < (from.major, from.minor) {
            let help =
                format!("name a source with containerd {}.{} or later in kubernetes.source", from.major, from.minor);
            return Err(no_upgrade(format!("containerd cannot go back from {from} to {to}"), help));
        }
    }
    require_every_node(draft, kubernetes)
}

fn require_next_minor(from: &Version, to: &Version) -> Result<(), Refusal> {
    if to.minor < from.minor {
        let help = format!(
            "name 1.{} in kubernetes.version and kubernetes.source; the only way back is to restore an earlier snapshot on reinstalled hosts",
            from.minor
        );
        return Err(no_upgrade(format!("Kubernetes cannot go back from {from} to {to}"), help));
    }
    if to.minor > from.minor + 1 {
        let way = list((from.minor + 1..to.minor).map(|minor| format!("1.{minor}")));
        let message = format!("Kubernetes cannot go from {from} to {to}, because that skips a minor version");
        return Err(no_upgrade(message, format!("first upgrade to {way}, one minor version at a time")));
    }
    Ok(())
}

fn no_upgrade(message: String, help: String) -> Refusal {
    Error::refused(ErrorId::NoUpgrade, message).help(help).into()
}

/// A node that is left behind could fall out of the skew that upstream allows, and would hold up kube-proxy's rollout.
fn require_every_node(draft: &Draft, kubernetes: &Observation) -> Result<(), Refusal> {
    let listed = draft.cluster.node_hosts().map(|host| &host.name);
    let absent =
        listed.filter(|host| kubernetes.node(host).is_none_or(|node| !node.has_joined)).map(HostName::to_string);
    let absent: Vec<String> =
        absent.chain(kubernetes.unlisted_nodes(draft.cluster).map(|(name, _)| name.clone())).collect();
    if absent.is_empty() {
        return Ok(());
    }
    let message = format!("an upgrade needs every node, and {} not a listed node that answers", list_is_or_are(absent));
    let help = "bring such a host back; or take its node's roles out of the inventory and run `quorate node remove HOST`, and add it again after the upgrade";
    Err(Error::refused(ErrorId::NodeNotReady, message).help(help).into())
}

/// Loads the new images everywhere, and then moves the control planes, the kubelets and the addons, in that order.
pub fn upgrade(draft: &mut Draft, kubernetes: &mut Observation, spec: &Rc<Spec>) -> Result<(), Refusal> {
    let mut installs = Vec::new();
    for node in &spec.nodes {
        checks::require_same_node(kubernetes, node)?;
        let Some(marker) = kubernetes.node(&node.host).and_then(Node::joined) else { continue };
        let tools = (marker.version != spec.version).then(|| (Programs::Tools, spec.version.clone()));
        installs.extend(installation(draft, kubernetes, spec, node, tools).map(KubernetesStep::Install));
    }
    let has_own_runtime = kubernetes.installed().any(|(_, node)| node.runtime.is_some());
    if has_own_runtime && kubernetes.upgrade_target.as_ref().is_some_and(|target| target.runtime.is_none()) {
        draft.warn("containerd and runc stay as they are, because this machine cannot run those in kubernetes.source to learn their versions");
    }
    draft.require_preflight(spec.nodes.iter().map(|node| node.host.clone()));
    draft.push_together(installs)?;
    update(draft, kubernetes, spec, Goal::Upgrade)
}

/// Makes the version of `spec` the one that new nodes get.
pub fn record_upgrade(draft: &mut Draft, kubernetes: &Observation, spec: &Spec) -> Result<(), Refusal> {
    let outdated = kubernetes.record.clone().filter(|record| record.version != spec.version);
    let record = outdated.map(|record| Record { version: spec.version.clone(), ..record });
    draft.push_together(record.map(|record| KubernetesStep::Record { record, has_new_keys: false }))
}
