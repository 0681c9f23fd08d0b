//! What `up`, `status` and `calico apply` say of the hand-off.

use serde::Serialize;
use serde_json::json;

use super::{Options, Outcome};
use crate::{
    calico::{Part, layout},
    error::Result,
    inventory::{CalicoMode, Cluster, Role},
    observe::{Observed, Observer, calico_problems},
    plan::Step,
    report::{Report, count},
    ssh::quote,
};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Skipped,
    /// No host has had the hand-off.
    Missing,
    /// The files are ready, and there is no kubeconfig to apply them with or to ask.
    Prepared,
    Ready,
    /// A warning says how.
    Degraded,
}

/// After a command that leads the hand-off: its state in one line, and the commands that are left to the user.
pub async fn conclude(outcome: &Outcome<'_>, options: &Options, report: &Report) -> Result<(String, String)> {
    let observer = &outcome.observer;
    let has_run = outcome.steps.iter().any(|step| matches!(step, Step::Calico(_)));
    let observed = if has_run { observer.observe().await? } else { observer.last() };
    let is_left = observer.cluster.calico.mode == CalicoMode::Kubernetes && !observed.handoff.has_kubeconfig;
    let next = if is_left { next_commands(observer, &observed, options) } else { Vec::new() };
    report.set("next", next.iter().map(|(_, command)| command).collect::<Vec<_>>());
    let next: Vec<String> = next.iter().map(|(why, command)| format!("  # {why}\n  {command}")).collect();
    Ok((describe(observer.cluster, &observed, report), next.join("\n")))
}

/// Each with what it is for.
fn next_commands(observer: &Observer<'_>, observed: &Observed, options: &Options) -> Vec<(&'static str, String)> {
    let (cluster, mut commands) = (observer.cluster, Vec::new());
    let named = cluster.calico.kubeconfig.as_ref();
    let kubeconfig = named.map_or("admin.conf".into(), |path| quote(&path.to_string_lossy()));
    let planes = || cluster.hosts_with(Role::ControlPlane).map(|host| &host.name);
    let running =
        planes().find(|host| observed.handoff.node(host).is_some_and(|node| node.api_server_endpoints.is_some()));
    if let Some(host) = running.or(planes().next()).and_then(|host| observer.fleet.host(host).ok()) {
        if running.is_none() {
            let init =
                host.session.command_line(&["kubeadm", "init", "--config", layout::KUBEADM_CONFIG, "--upload-certs"]);
            commands.push(("start Kubernetes on this etcd, and join the other hosts as kubeadm then says", init));
        }
        let fetch = host.session.command_line(&["cat", "/etc/kubernetes/admin.conf"]);
        commands.push(("get its kubeconfig", format!("(umask 077; {fetch} > {kubeconfig})")));
    }
    commands.push((
        "apply Calico, and wait for it",
        format!("{} calico apply --kubeconfig {kubeconfig}", options.program()),
    ));
    commands
}

/// Sets the JSON's `calico`, and returns the same as a line.
pub fn describe(cluster: &Cluster, observed: &Observed, report: &Report) -> String {
    let (calico, handoff, problems) = (&cluster.calico, &observed.handoff, calico_problems(cluster, observed));
    let hosts: Vec<_> = cluster.calico_hosts().map(|host| &host.name).collect();
    let is_fine =
        |host| handoff.node(host).is_some() && problems.iter().all(|problem| problem.host.as_ref() != Some(host));
    let has_any = |host| {
        handoff.prepared.sites.hosts.contains_key(host) || handoff.node(host).is_some_and(|node| node.marker.is_some())
    };
    let state = match calico.mode {
        CalicoMode::Off => State::Skipped,
        _ if !hosts.iter().any(|host| has_any(host)) => State::Missing,
        _ if !problems.is_empty() => State::Degraded,
        CalicoMode::Kubernetes if handoff.kubernetes.is_none() => State::Prepared,
        _ => State::Ready,
    };
    let as_json: Vec<_> =
        hosts.iter().map(|host| json!({"name": host, "ok": has_any(host) && is_fine(host)})).collect();
    report.set("calico", json!({"mode": calico.mode, "state": state, "hosts": as_json}));

    let has_nodes = [Role::ControlPlane, Role::Worker].iter().any(|role| cluster.hosts_with(*role).next().is_some());
    let all = count(hosts.len(), "host");
    let said = match (state, &handoff.kubernetes) {
        (State::Skipped, _) if has_nodes => return "Calico: skipped, since `calico.mode` is off".into(),
        (State::Skipped, _) => return "Calico: skipped, since no host has the role control-plane or worker".into(),
        (State::Missing, _) => return "Calico: not handed off yet".into(),
        _ if calico.mode == CalicoMode::Host => {
            let is_ready = |host| handoff.node(host).is_some_and(|node| node.has(Part::Node) && node.ready);
            format!("ready on {} of {all}", hosts.iter().filter(|host| is_ready(host)).count())
        }
        (_, Some(Ok(rollout))) if rollout.is_applied() => format!("applied, {rollout}"),
        _ => format!("prepared for {all}"),
    };
    format!("Calico {}: {said}, with {}", calico.version, crate::calico::Network::wanted(cluster))
}
