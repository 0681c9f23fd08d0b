//! Plans a Kubernetes that quorate installs.

use std::{collections::BTreeMap, net::IpAddr, rc::Rc};

use semver::Version;

use super::checks;
use crate::{
    error::{Error, ErrorId},
    host::{Address, HostName},
    inventory::{CalicoMode, Host, Role},
    kubernetes::{
        EtcdAccess, KubernetesStep, Node, Observation, Record, layout,
        record::{Defaults, FixedSettings},
        release::ImageArchive,
        spec::{NodeSpec, Spec},
        step::Install,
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
        draft
            .warn(format!("the cluster runs Kubernetes {}, and quorate cannot upgrade it to {wanted}", record.version));
    }
    if kubernetes.record.as_ref() != Some(&record) {
        draft.push(KubernetesStep::Record { record: record.clone(), has_new_keys: kubernetes.record.is_none() })?;
        kubernetes.record = Some(record);
    }
    Ok(())
}

/// Returns the Kubernetes to have, if quorate installs it. `ips` has the address of each node that is known.
pub fn spec(draft: &Draft, kubernetes: &Observation, ips: &BTreeMap<HostName, IpAddr>) -> Option<Rc<Spec>> {
    let (cluster, record) = (draft.cluster, kubernetes.record.as_ref()?);
    let node = |host: &Host| {
        kubernetes.node(&host.name)?;
        let roles = host.roles.iter().copied().filter(|role| *role != Role::Etcd).collect();
        Some(NodeSpec { host: host.name.clone(), ip: *ips.get(&host.name)?, roles })
    };
    let control_planes = || cluster.hosts_with(Role::ControlPlane);
    let names =
        control_planes().flat_map(|host| [host.advertise.clone(), host.target().address.parse::<Address>().ok()]);
    let is_valid = |address: &Address| address.ip().is_some() || !address.to_string().contains('_');
    Some(Rc::new(Spec {
        version: record.version.clone(),
        settings: record.settings.clone(),
        ignore_preflight: cluster.kubernetes.ignore_preflight.clone(),
        sans: names.flatten().chain(cluster.pki.sans.iter().cloned()).filter(is_valid).collect(),
        api_servers: control_planes().filter_map(|host| ips.get(&host.name).copied()).collect(),
        nodes: cluster.node_hosts().filter_map(node).collect(),
    }))
}

/// Installs and joins the nodes that are missing. The control planes are installed while a new etcd finds its quorum, and
/// the workers while the control planes start. New control planes can serve while the old ones follow etcd.
pub fn join_nodes(draft: &mut Draft, kubernetes: &mut Observation, spec: &Rc<Spec>) -> Result<(), Refusal> {
    let first = spec.control_planes().next().filter(|_| kubernetes.lacks_first_control_plane());
    let (mut early, mut middle, mut late) = (Vec::new(), Vec::new(), Vec::new());
    for node in &spec.nodes {
        checks::require_same_node(kubernetes, node)?;
        let Some(present) = kubernetes.node_mut(&node.host) else { continue };
        // A control plane that takes over from a lost first one runs kubeadm again, with the phases that it left out.
        present.has_joined &= first != Some(node);
        let must_join = !present.has_joined;
        let mut install = installation(draft, kubernetes, spec, node, first == Some(node));
        let images = install.as_mut().filter(|_| must_join).map(take_later_images).unwrap_or_default();
        let join = must_join.then(|| KubernetesStep::Join { spec: spec.clone(), node: node.clone(), images });
        draft.require_preflight(join.as_ref().map(|_| node.host.clone()));
        let (installs, joins) =
            if node.is_control_plane() { (&mut early, &mut middle) } else { (&mut middle, &mut late) };
        installs.extend(install.map(KubernetesStep::Install));
        joins.extend(join);
    }
    draft.push_early(early)?;
    draft.push_together(middle)?;
    restart_outdated_api_servers(draft, kubernetes, spec, spec.api_servers.len())?;
    draft.push_together(late)?;
    note_absent_nodes(draft, kubernetes);
    Ok(())
}

/// Returns `None` for a host that lacks nothing.
fn installation(
    draft: &Draft,
    kubernetes: &Observation,
    spec: &Rc<Spec>,
    node: &NodeSpec,
    is_first: bool,
) -> Option<Install> {
    let (present, arch) = (kubernetes.node(&node.host)?, draft.predicted.machine(&node.host)?.facts.arch());
    let marker = present.marker.as_ref();
    let is_needed = |archive: &&ImageArchive| {
        let is_loaded = marker.is_some_and(|marker| marker.images.get(&archive.name) == Some(&archive.bytes));
        !is_loaded && (node.is_control_plane() || !archive.is_only_for_control_planes())
    };
    let archives = arch.and_then(|arch| kubernetes.image_archives.get(&arch));
    let images: Vec<ImageArchive> = archives.into_iter().flatten().filter(is_needed).cloned().collect();
    let (programs, targets) = (lacks_programs(present, &spec.version), spec.proxy_targets(node));
    let is_idle = |unit: &str| present.units.get(unit).is_none_or(|state| state.is_stopped || !state.is_enabled);
    let needs_files = !present.has_joined
        || present.proxy_targets != targets
        || [layout::KUBELET, layout::CONTAINERD].into_iter().chain(targets.map(|_| layout::PROXY_SOCKET)).any(is_idle);
    (programs || needs_files || !images.is_empty()).then(|| Install {
        spec: spec.clone(),
        node: node.clone(),
        is_first,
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

fn lacks_programs(node: &Node, version: &Version) -> bool {
    let Some(marker) = &node.marker else { return true };
    marker.sandbox_image.is_none()
        || marker.version != *version
        || marker.programs().any(|name| node.missing_programs.contains(name))
}

/// `up` never removes a node, and cannot vouch for one whose host does not answer.
fn note_absent_nodes(draft: &mut Draft, kubernetes: &Observation) {
    let is_listed = |host: &HostName| draft.cluster.node_hosts().any(|listed| listed.name == *host);
    let unlisted: Vec<&HostName> =
        kubernetes.installed().map(|(host, _)| host).filter(|host| !is_listed(host)).collect();
    let unreached: Vec<&HostName> =
        kubernetes.nodes.keys().filter(|host| is_listed(host) && kubernetes.node(host).is_none()).collect();
    if !unlisted.is_empty() {
        draft.warn(format!(
            "{} still a Kubernetes node, although the inventory no longer says so",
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

/// Restarts, one at a time, the API servers that were started with other members or CAs than etcd has by now.
pub fn follow_etcd(draft: &mut Draft, kubernetes: &mut Observation, spec: &Rc<Spec>) -> Result<(), Refusal> {
    let unjoined = spec.control_planes().filter(|node| kubernetes.node(&node.host).is_some_and(|it| !it.has_joined));
    let api_servers = spec.api_servers.len().saturating_sub(unjoined.count());
    restart_outdated_api_servers(draft, kubernetes, spec, api_servers)
}

/// `api_servers` is the number that the cluster has at this point of the plan, whether they answer or not.
fn restart_outdated_api_servers(
    draft: &mut Draft,
    kubernetes: &mut Observation,
    spec: &Rc<Spec>,
    api_servers: usize,
) -> Result<(), Refusal> {
    let is_alone = api_servers == 1;
    let etcd = Some(EtcdAccess::current(&draft.predicted));
    let mut nodes: Vec<&NodeSpec> = spec.control_planes().collect();
    nodes.sort_by_key(|node| kubernetes.ready_api_servers.contains(&node.host));
    for node in nodes {
        let present = kubernetes.node_mut(&node.host);
        let joined = present.filter(|present| present.has_joined).and_then(|present| present.marker.as_mut());
        let Some(marker) = joined.filter(|marker| marker.etcd != etcd) else { continue };
        marker.etcd.clone_from(&etcd);
        if is_alone && kubernetes.ready_api_servers.contains(&node.host) {
            draft.warn("the only API server must restart, so Kubernetes' clients must wait until it is back");
            draft.ask_first();
        }
        draft.push(KubernetesStep::RestartApiServer { spec: spec.clone(), node: node.clone(), is_alone })?;
    }
    Ok(())
}

/// Waits for the nodes unless all are known to be ready, and proves the network of those that are new.
pub fn verify_nodes(draft: &mut Draft, kubernetes: &Observation, spec: &Rc<Spec>) -> Result<(), Refusal> {
    let holds = |node: &NodeSpec, test: fn(&Node) -> bool| kubernetes.node(&node.host).is_some_and(test);
    let has_network = draft.cluster.calico.mode != CalicoMode::Off
        || spec.nodes.iter().all(|node| holds(node, |present| present.has_cni_config));
    let is_ready = |node: &NodeSpec| {
        holds(node, |present| present.has_joined)
            && (!has_network || kubernetes.ready_nodes.contains(&node.host.node_name()))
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

/// Uninstalls Kubernetes from every host that has this cluster's.
pub fn uninstall(draft: &mut Draft, kubernetes: &Observation) -> Result<(), Refusal> {
    let ours = kubernetes.ca.as_ref().map(|ca| &ca.0);
    let hosts = kubernetes.installed().filter(|(_, node)| node.marker.as_ref().map(|marker| &marker.ca) == ours);
    draft.push_together(hosts.map(|(host, _)| KubernetesStep::Uninstall { host: host.clone() }))
}
