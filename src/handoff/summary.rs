//! The state of the hand-off for people and for JSON, and the commands that are left to the operator.

use serde::Serialize;

use super::{Handoff, part::Part, problems};
use crate::{
    calico::Network,
    host::{Fleet, HostName},
    inventory::{CalicoMode, Cluster, Role},
    kubernetes,
    observe::Observed,
    report::count,
    ssh::quote,
};

/// The JSON key `calico`.
#[derive(Serialize)]
pub struct Summary {
    mode: CalicoMode,
    state: State,
    hosts: Vec<HostSummary>,
    /// The same in one line, for people.
    #[serde(skip)]
    pub line: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Skipped,
    /// No host has had the hand-off.
    Missing,
    /// The files are ready, but there is no kubeconfig with which to apply them or to ask about them.
    Prepared,
    Ready,
    /// The hand-off has a problem, which a warning describes.
    Degraded,
}

#[derive(Serialize)]
struct HostSummary {
    name: HostName,
    ok: bool,
}

impl Summary {
    pub fn new(cluster: &Cluster, observed: &Observed, handoff: &Handoff) -> Self {
        let problems = problems(cluster, observed, handoff);
        let names = || cluster.node_hosts().map(|host| &host.name);
        let has_any = |name| handoff.is_on_record(name) || handoff.host(name).is_some_and(|host| host.marker.is_some());
        let is_fine =
            |name| handoff.host(name).is_some() && problems.iter().all(|problem| problem.host.as_ref() != Some(name));
        let state = match cluster.calico.mode {
            CalicoMode::Off => State::Skipped,
            _ if !names().any(has_any) => State::Missing,
            _ if !problems.is_empty() => State::Degraded,
            CalicoMode::Kubernetes if handoff.calico.rollout.is_none() => State::Prepared,
            CalicoMode::Kubernetes | CalicoMode::Host => State::Ready,
        };
        let hosts =
            names().map(|name| HostSummary { name: name.clone(), ok: has_any(name) && is_fine(name) }).collect();
        Self { mode: cluster.calico.mode, state, hosts, line: describe(cluster, handoff, state) }
    }
}

fn describe(cluster: &Cluster, handoff: &Handoff, state: State) -> String {
    let has_nodes = [Role::ControlPlane, Role::Worker].iter().any(|role| cluster.hosts_with(*role).next().is_some());
    let all = count(cluster.node_hosts().count(), "host");
    let progress = match (state, &handoff.calico.rollout) {
        (State::Skipped, _) if has_nodes => return "Calico: skipped, since `calico.mode` is off".into(),
        (State::Skipped, _) => return "Calico: skipped, since no host has the role control-plane or worker".into(),
        (State::Missing, _) => return "Calico: not handed off yet".into(),
        _ if cluster.calico.mode == CalicoMode::Host => {
            let hosts = cluster.node_hosts().filter_map(|host| handoff.host(&host.name));
            format!(
                "ready on {} of {all}",
                hosts.filter(|host| host.has(Part::CalicoNode) && host.calico.is_ready).count()
            )
        }
        (_, Some(Ok(rollout))) if rollout.is_applied() => format!("applied, {rollout}"),
        _ => format!("prepared for {all}"),
    };
    format!("Calico {}: {progress}, with {}", cluster.calico.version, Network::wanted(cluster))
}

/// Returns the commands that take the operator from here to a running Calico, each with its purpose. `program` is
/// `quorate` with the options that name this cluster.
pub fn next_commands(
    cluster: &Cluster,
    fleet: &Fleet,
    handoff: &Handoff,
    program: &str,
) -> Vec<(&'static str, String)> {
    if cluster.calico.mode != CalicoMode::Kubernetes || handoff.calico.has_kubeconfig {
        return Vec::new();
    }
    let kubeconfig =
        cluster.calico.kubeconfig.as_ref().map_or("admin.conf".into(), |path| quote(&path.to_string_lossy()));
    let control_planes = || cluster.api_server_hosts().map(|host| &host.name);
    let running = control_planes().find(|name| handoff.host(name).is_some_and(|host| host.api_server.is_some()));
    let host = running.or(control_planes().next()).and_then(|name| fleet.host(name).ok());
    let mut commands = host.map_or(Vec::new(), |host| kubernetes::setup_commands(host, running.is_some(), &kubeconfig));
    commands.push(("apply Calico, and wait for it", format!("{program} calico apply --kubeconfig {kubeconfig}")));
    commands
}
