//! The steps on Kubernetes, and those of the hand-off that a Kubernetes without Calico needs.

use std::collections::BTreeSet;

use super::Apply;
use crate::{
    calico::CalicoStep,
    handoff::{HandoffHost, HandoffStep},
    kubernetes::{
        Component, ControlPlane, EtcdAccess, KubernetesStep, Marker, NodeSpec, Published, Spec,
        step::{ControlPlaneUpdate, Install, KubeletUpdate},
    },
    operations::simulation::world::{Certificate, KUBERNETES_CA, NodeHost, Program, Registration, World, index},
    plan::Action,
};

pub fn perform_handoff_step(apply: &mut Apply, step: &HandoffStep) -> Option<()> {
    let host = apply.reach(step.host()?)?;
    let World { kubernetes, keys, .. } = &mut *apply.world;
    let node = &mut kubernetes.nodes[host];
    match step {
        HandoffStep::Install(install) => {
            node.handoff.marker = Some(install.marker.clone());
            node.handoff.is_checked &= !install.needs_checks;
            if !install.trust.is_empty() {
                node.etcd_cas.clone_from(&keys.trusted.client);
            }
            for role in &install.reissue {
                node.etcd_certificate =
                    Some(Certificate { request: role.request(), issuer: keys.signer.client.clone()? });
            }
        }
        HandoffStep::Verify { is_last_check, .. } => node.handoff.is_checked |= is_last_check,
        HandoffStep::Uninstall { .. } => (node.handoff, node.etcd_certificate) = (HandoffHost::default(), None),
        HandoffStep::Ping { .. } => panic!("Calico is not simulated"),
    }
    Some(())
}

pub fn perform_calico_step(world: &mut World, step: &CalicoStep) {
    match step {
        CalicoStep::WriteFiles(files) => world.kubernetes.links = files.links.clone(),
        CalicoStep::RecordHosts(links) => world.kubernetes.links = links.clone(),
        CalicoStep::Apply(_) | CalicoStep::AwaitRollout => panic!("Calico is not simulated"),
    }
}

pub fn perform(apply: &mut Apply, step: &KubernetesStep) -> Option<()> {
    match step {
        KubernetesStep::WriteKubeadmConfigs(_) => panic!("an operator's own kubeadm is not simulated"),
        KubernetesStep::Record { record, .. } => apply.world.kubernetes.record = Some(record.clone()),
        KubernetesStep::Install(step) => install(apply, step)?,
        KubernetesStep::Join { spec, node, .. } => join(apply, spec, node)?,
        KubernetesStep::UpdateControlPlane(step) => update_control_plane(apply, step)?,
        KubernetesStep::UpdateKubelet(step) => update_kubelet(apply, step)?,
        KubernetesStep::Publish(step) => {
            apply.reach(&step.node.host).and(ask_api(apply, &step.spec))?;
            apply.world.kubernetes.published.as_mut()?.digests.extend(step.digests.clone());
            apply.continue_unless_interrupted()?;
            apply.world.kubernetes.published.as_mut()?.etcd_endpoints.clone_from(&step.etcd_endpoints);
        }
        KubernetesStep::StopControlPlane { host } => {
            apply.world.kubernetes.nodes[apply.reach(host)?].control_plane = Program::default();
        }
        KubernetesStep::Drain { spec, host, .. } => {
            ask_api(apply, spec)?;
            let is_drained = !apply.is_interrupted;
            apply
                .world
                .kubernetes
                .objects
                .entry(index(host))
                .and_modify(|it| *it = Registration { is_cordoned: true, is_drained });
            apply.continue_unless_interrupted()?;
        }
        KubernetesStep::Uncordon { spec, host } => {
            ask_api(apply, spec)?;
            apply.world.kubernetes.objects.entry(index(host)).and_modify(|it| *it = Registration::default());
        }
        KubernetesStep::LeaveApiServer { spec, node } => require_another_api_server(apply, spec, node)?,
        KubernetesStep::DeleteNode { spec, host } => {
            ask_api(apply, spec)?;
            apply.world.kubernetes.objects.remove(&index(host));
        }
        KubernetesStep::MarkSilentNodes { spec, .. } => ask_api(apply, spec)?,
        KubernetesStep::AwaitRebootedNode { node, .. } => apply.world.kubelet_works(index(&node.host)).then_some(())?,
        KubernetesStep::AwaitNodes { spec, .. } => {
            let works = |node: &NodeSpec| {
                apply.world.kubelet_works(index(&node.host))
                    && (!node.is_control_plane() || apply.world.api_serves(index(&node.host)))
            };
            spec.nodes.iter().all(works).then_some(())?;
        }
        KubernetesStep::Prove { nodes, .. } => {
            for node in nodes {
                apply.world.kubernetes.nodes[apply.reach(&node.host)?].is_proven = true;
            }
        }
        KubernetesStep::Uninstall { host, .. } => {
            let node = &mut apply.world.kubernetes.nodes[apply.reach(host)?];
            let marker = node.marker.take().filter(|_| apply.is_interrupted);
            *node = NodeHost { handoff: node.handoff.clone(), marker, ..NodeHost::default() };
            apply.continue_unless_interrupted()?;
        }
    }
    Some(())
}

fn serving(apply: &Apply, spec: &Spec) -> BTreeSet<usize> {
    spec.control_planes()
        .filter_map(|node| apply.reach(&node.host))
        .filter(|host| apply.world.api_serves(*host))
        .collect()
}

fn ask_api(apply: &Apply, spec: &Spec) -> Option<()> {
    serving(apply, spec).first().map(drop)
}

fn require_another_api_server(apply: &Apply, spec: &Spec, node: &NodeSpec) -> Option<()> {
    serving(apply, spec).iter().find(|host| **host != index(&node.host)).map(drop)
}

fn install(apply: &mut Apply, Install { spec, node, is_first, programs, .. }: &Install) -> Option<()> {
    let present = &mut apply.world.kubernetes.nodes[apply.reach(&node.host)?];
    let marker = present.marker.get_or_insert_with(|| Marker {
        ca: KUBERNETES_CA.into(),
        version: spec.version.clone(),
        name: node.host.node_name(),
        roles: node.roles.clone(),
        ip: node.ip,
        is_first: false,
        owns_containerd: true,
        cni_plugins: BTreeSet::new(),
        sandbox_image: None,
        images: [].into(),
        control_plane: None,
        kubelet: None,
    });
    marker.is_first |= is_first;
    present.has_joined &= !is_first;
    marker.version = programs.as_ref().map_or(&marker.version, |(_, version)| version).clone();
    (!apply.is_interrupted).then_some(())?;
    marker.sandbox_image = Some("pause".into());
    present.proxy_targets = spec.proxy_targets_file(node);
    Some(())
}

fn join(apply: &mut Apply, spec: &Spec, node: &NodeSpec) -> Option<()> {
    let (host, observed) = (apply.reach(&node.host)?, apply.observe());
    let (etcd, present) = (EtcdAccess::current(&observed), &mut apply.world.kubernetes.nodes[host]);
    let marker = present.marker.as_mut()?;
    marker.kubelet = Some(spec.kubelet(node, etcd.generation));
    marker.control_plane = node.is_control_plane().then(|| spec.control_plane(node, etcd.clone(), observed.now));
    (!apply.is_interrupted).then_some(())?;
    (present.kubelet.running, present.control_plane.running) = (marker.kubelet.clone(), marker.control_plane.clone());
    let is_first = marker.is_first;
    ask_api(apply, spec)?;
    let kubernetes = &mut apply.world.kubernetes;
    if is_first {
        kubernetes.published =
            Some(Published { digests: spec.shared_digests(&spec.version), etcd_endpoints: etcd.endpoints });
    }
    kubernetes.published.as_ref().map(drop).or(node.is_control_plane().then_some(()))?;
    kubernetes.objects.entry(host).or_default();
    kubernetes.nodes[host].has_joined = true;
    Some(())
}

fn update_control_plane(apply: &mut Apply, step: &ControlPlaneUpdate) -> Option<()> {
    let (host, cas) = (apply.reach(&step.node.host)?, EtcdAccess::current(&apply.observe()).cas);
    let to = ControlPlane { etcd: EtcdAccess { cas, ..step.to.etcd.clone() }, ..step.to.clone() };
    let is_serving = apply.world.api_serves(host);
    if is_serving && !step.is_alone && step.restarts(Component::ApiServer) {
        require_another_api_server(apply, &step.spec, &step.node)?;
    }
    apply.world.kubernetes.nodes[host].etcd_cas = apply.world.keys.trusted.client.clone();
    let program = &mut apply.world.kubernetes.nodes[host].control_plane;
    let earlier = program.running.replace(to.clone()).filter(|_| is_serving);
    program.previous.get_or_insert(earlier);
    apply.continue_unless_interrupted()?;
    let works = apply.world.api_serves(host);
    let node = &mut apply.world.kubernetes.nodes[host];
    if works {
        (node.marker.as_mut()?.control_plane, node.control_plane.previous) = (Some(to), None);
    } else if let Some(Some(earlier)) = node.control_plane.previous.take_if(|earlier| earlier.is_some()) {
        node.control_plane.running = Some(earlier);
    }
    works.then_some(())
}

fn update_kubelet(apply: &mut Apply, step: &KubeletUpdate) -> Option<()> {
    let host = apply.reach(&step.node.host)?;
    if step.awaits_node {
        ask_api(apply, &step.spec)?;
    }
    let program = &mut apply.world.kubernetes.nodes[host].kubelet;
    let earlier = program.running.replace(step.to.clone());
    program.previous.get_or_insert(earlier);
    apply.continue_unless_interrupted()?;
    let works = apply.world.kubelet_works(host);
    let node = &mut apply.world.kubernetes.nodes[host];
    let earlier = node.kubelet.previous.take().flatten();
    if works {
        node.marker.as_mut()?.kubelet = Some(step.to.clone());
    } else {
        node.kubelet.running = earlier;
    }
    works.then_some(())
}
