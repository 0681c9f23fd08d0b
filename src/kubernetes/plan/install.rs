//! Plans the installation of Kubernetes, and of each node that it lacks.

use std::{collections::BTreeSet, rc::Rc};

use super::{Goal, checks, update};
use crate::{
    error::{Error, ErrorId},
    host::HostName,
    inventory::CalicoMode,
    kubernetes::{
        EtcdAccess, KubernetesStep, Node, NodeSpec, Observation, Published, Record, Spec, layout,
        record::{Defaults, FixedSettings},
        release::ImageArchive,
        step::{Install, Programs},
    },
    plan::{Draft, Refusal},
    report::list_is_or_are,
};

/// The images without which a control plane does not start.
const STARTUP_IMAGES: [&str; 4] = ["pause", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];

/// Records that Kubernetes is to be installed. This comes before all else, because etcd's defaults follow from it.
pub fn record_intent(draft: &mut Draft, kubernetes: &mut Observation) -> Result<(), Refusal> {
    let Some(version) = kubernetes.version.clone() else { return Ok(()) };
    let (cluster, settings) = (draft.cluster, FixedSettings::wanted(draft.cluster));
    checks::require_usable_inventory(cluster)?;
    checks::require_own_kubernetes(kubernetes)?;
    checks::require_same_settings(kubernetes, &settings)?;
    let now = Defaults { data_dir: cluster.etcd.data_dir.clone(), datastore: cluster.calico.datastore };
    let defaults = kubernetes.record.as_ref().map_or(now, |record| record.defaults.clone());
    let record = Record { version: version?, defaults, settings };
    if let Some(wanted) = cluster.kubernetes.version.as_ref().filter(|wanted| **wanted != record.version) {
        let running = &record.version;
        draft.warn(format!(
            "the cluster runs Kubernetes {running} and the inventory names {wanted}: run `quorate upgrade`"
        ));
    }
    if kubernetes.record.as_ref() != Some(&record) {
        draft.push(KubernetesStep::Record { record: record.clone(), has_new_keys: kubernetes.record.is_none() })?;
        kubernetes.record = Some(record);
    }
    Ok(())
}

/// Installs and joins the nodes that are missing, and brings the others in line with the inventory. The control planes
/// are installed while a new etcd finds its quorum, and the workers while the control planes start. New control planes
/// can serve while the old ones restart, and the workers join with the config that is published by then.
pub fn install(draft: &mut Draft, kubernetes: &mut Observation, spec: &Rc<Spec>) -> Result<(), Refusal> {
    let first = spec.control_planes().next().filter(|_| kubernetes.lacks_first_control_plane());
    let (mut early, mut middle, mut late, mut joining) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for node in &spec.nodes {
        checks::require_same_node(kubernetes, node)?;
        let Some(present) = kubernetes.node_mut(&node.host) else { continue };
        // A control plane that takes over from a lost first one runs kubeadm again, with the phases that it left out.
        present.has_joined &= first != Some(node);
        let must_join = !present.has_joined;
        let programs = programs_to_install(present, spec).map(|version| (Programs::All, version));
        let mut install = installation(draft, kubernetes, spec, node, programs);
        install.iter_mut().for_each(|install| install.is_first = first == Some(node));
        let images = install.as_mut().filter(|_| must_join).map(take_later_images).unwrap_or_default();
        let (installs, joins) =
            if node.is_control_plane() { (&mut early, &mut middle) } else { (&mut middle, &mut late) };
        installs.extend(install.map(KubernetesStep::Install));
        joins.extend(must_join.then(|| KubernetesStep::Join { spec: spec.clone(), node: node.clone(), images }));
        joining.extend(must_join.then_some(node));
    }
    draft.require_preflight(joining.iter().map(|node| node.host.clone()));
    draft.push_early(early)?;
    draft.push_together(middle)?;
    if first.is_some() {
        let etcd_endpoints = EtcdAccess::current(&draft.predicted).endpoints;
        kubernetes.published = Some(Published { digests: spec.shared_digests(&spec.version), etcd_endpoints });
    }
    update(draft, kubernetes, spec, Goal::Install)?;
    mark_silent_nodes(draft, kubernetes, spec, &joining)?;
    draft.push_together(late)?;
    note_absent_nodes(draft, kubernetes);
    Ok(())
}

/// Returns `None` for a host that lacks nothing.
pub(super) fn installation(
    draft: &Draft,
    kubernetes: &Observation,
    spec: &Rc<Spec>,
    node: &NodeSpec,
    programs: Option<(Programs, semver::Version)>,
) -> Option<Install> {
    let (present, arch) = (kubernetes.node(&node.host)?, draft.predicted.machine(&node.host)?.facts.arch());
    let same_version = present.marker.as_ref().filter(|it| programs.as_ref().is_none_or(|(_, new)| it.version == *new));
    let is_needed = |archive: &&ImageArchive| {
        let is_loaded = same_version.is_some_and(|marker| marker.images.get(&archive.name) == Some(&archive.bytes));
        !is_loaded && (node.is_control_plane() || !archive.is_only_for_control_planes())
    };
    let archives = arch.and_then(|arch| kubernetes.image_archives.get(&arch));
    let images: Vec<ImageArchive> = archives.into_iter().flatten().filter(is_needed).cloned().collect();
    let targets = spec.proxy_targets_file(node);
    let is_idle = |unit: &str| present.units.get(unit).is_none_or(|state| state.is_stopped || !state.is_enabled);
    let needs_files = !present.has_joined
        || present.proxy_targets != targets
        || [layout::KUBELET, layout::CONTAINERD].into_iter().chain(targets.map(|_| layout::PROXY_SOCKET)).any(is_idle);
    (programs.is_some() || needs_files || !images.is_empty()).then(|| Install {
        spec: spec.clone(),
        node: node.clone(),
        is_first: false,
        programs,
        images,
    })
}

/// Takes the archives that a control plane can start without, if their names tell which those are. The first pods
/// after the control plane's own are kube-proxy's, so that archive comes first.
fn take_later_images(install: &mut Install) -> Vec<ImageArchive> {
    if !STARTUP_IMAGES.iter().all(|image| install.images.iter().any(|archive| archive.name.contains(image))) {
        return Vec::new();
    }
    let is_later = |archive: &mut ImageArchive| !STARTUP_IMAGES.iter().any(|image| archive.name.contains(image));
    let mut later: Vec<ImageArchive> = install.images.extract_if(.., is_later).collect();
    later.sort_by_key(|archive| !archive.name.contains("kube-proxy"));
    later
}

/// Returns the version to install, if the host lacks programs. A node that has joined keeps the version of its kubelet.
fn programs_to_install(node: &Node, spec: &Spec) -> Option<semver::Version> {
    let Some(marker) = &node.marker else { return Some(spec.version.clone()) };
    let is_complete =
        marker.sandbox_image.is_some() && !marker.programs().any(|name| node.missing_programs.contains(name));
    match marker.kubelet.as_ref().filter(|_| node.has_joined) {
        Some(kubelet) => (!is_complete).then(|| kubelet.version.clone()),
        None => (!is_complete || marker.version != spec.version).then(|| spec.version.clone()),
    }
}

/// Nodes can be left over from hosts that were wiped, or from those on which a restored snapshot was taken.
fn mark_silent_nodes(
    draft: &mut Draft,
    kubernetes: &Observation,
    spec: &Rc<Spec>,
    joining: &[&NodeSpec],
) -> Result<(), Refusal> {
    let workers: Vec<NodeSpec> = joining.iter().copied().filter(|node| !node.is_control_plane()).cloned().collect();
    let may_have_leftovers = match kubernetes.objects {
        Some(_) => workers.iter().any(|node| kubernetes.is_ready(&node.host)),
        None => kubernetes.is_set_up == Some(true) && !joining.is_empty(),
    };
    draft.push_together(
        may_have_leftovers.then(|| KubernetesStep::MarkSilentNodes { spec: spec.clone(), joining: workers }),
    )
}

/// `up` never removes a node, and cannot vouch for one whose host does not answer.
fn note_absent_nodes(draft: &mut Draft, kubernetes: &Observation) {
    let is_listed = |host: &HostName| draft.cluster.node_hosts().any(|listed| listed.name == *host);
    let installed = kubernetes.installed().map(|(host, _)| host).filter(|host| !is_listed(host));
    let registered = kubernetes.unlisted_nodes(draft.cluster).map(|(name, _)| name.clone());
    let unlisted = Vec::from_iter(installed.map(HostName::node_name).chain(registered).collect::<BTreeSet<_>>());
    let unreached: Vec<&HostName> =
        kubernetes.nodes.keys().filter(|host| is_listed(host) && kubernetes.node(host).is_none()).collect();
    if !unlisted.is_empty() {
        let names = unlisted.join(" ");
        draft.warn(format!(
            "{} still a Kubernetes node, although the inventory no longer says so: run `quorate node remove {names}`",
            list_is_or_are(unlisted)
        ));
    }
    if !unreached.is_empty() {
        let message = format!("{} not reachable over SSH, and may not be a working node", list_is_or_are(unreached));
        let error = Error::failed(ErrorId::Ssh, message)
            .help("run `quorate preflight` to see why, then run `quorate up` again");
        draft.plan.left_undone.get_or_insert(error);
    }
}

/// Waits for the nodes unless all are known to be ready, and proves the network of those that are new.
pub fn verify_nodes(draft: &mut Draft, kubernetes: &Observation, spec: &Rc<Spec>) -> Result<(), Refusal> {
    let holds = |node: &NodeSpec, test: fn(&Node) -> bool| kubernetes.node(&node.host).is_some_and(test);
    let has_network = draft.cluster.calico.mode != CalicoMode::Off
        || spec.nodes.iter().all(|node| holds(node, |present| present.has_cni_config));
    let is_ready = |node: &NodeSpec| {
        holds(node, |present| present.has_joined)
            && (!has_network || kubernetes.is_ready(&node.host))
            && (!node.is_control_plane() || kubernetes.ready_api_servers.contains(&node.host))
    };
    if !draft.plan.is_empty() || !spec.nodes.iter().all(is_ready) {
        draft.push(KubernetesStep::AwaitNodes { spec: spec.clone(), has_network })?;
    }
    if !has_network {
        draft.warn(
            "calico.mode is off and a node has no CNI config, so its pods cannot start until you install a network",
        );
        return Ok(());
    }
    let (proven, mut nodes): (Vec<NodeSpec>, Vec<NodeSpec>) =
        spec.nodes.iter().cloned().partition(|node| holds(node, |it| it.is_proven));
    if nodes.is_empty() {
        return Ok(());
    }
    // One node that is known to work ties the new nodes to the rest.
    nodes.extend(proven.into_iter().next());
    draft.push(KubernetesStep::Prove { spec: spec.clone(), nodes })
}
