//! What is wrong with the hand-off. Pure, and only warnings: etcd is healthy without it.

use std::collections::BTreeSet;

use super::Node;
use crate::{
    calico::{Part, layout},
    etcd::Url,
    host::HostName,
    inventory::{CalicoMode, Cluster},
    observe::{Observed, Problem, ProblemId, Severity, diagnose::expiry},
    pki::Usage,
};

const APPLY: &str = "run `quorate calico apply`";

fn warning(id: ProblemId, host: Option<&HostName>, message: impl Into<String>, help: impl Into<String>) -> Problem {
    Problem::new(Severity::Warning, id, host, message, help)
}

pub fn calico_problems(cluster: &Cluster, observed: &Observed) -> Vec<Problem> {
    let (handoff, mut problems) = (&observed.handoff, Vec::new());
    if cluster.calico.mode == CalicoMode::Off || !observed.is_bootstrapped() {
        return problems;
    }
    for listed in cluster.calico_hosts() {
        let host = Some(&listed.name);
        match handoff.nodes.get(&listed.name) {
            Some(Ok(node)) if crate::calico::Part::wanted(cluster, listed).iter().all(|part| node.has(*part)) => {
                problems.extend(of_node(observed, &listed.name, node));
                problems.extend(of_api_server(observed, &listed.name, node));
            }
            Some(Err(error)) => {
                let help = error.help.clone().unwrap_or(format!("when it answers again, {APPLY}"));
                let why = &error.message;
                problems.push(warning(
                    ProblemId::CalicoUnknown,
                    host,
                    format!("Calico's state is unknown: {why}"),
                    help,
                ));
            }
            _ => problems.push(warning(ProblemId::CalicoMissing, host, "it has not had the hand-off", APPLY)),
        }
    }
    for (host, name, leaf) in handoff.leaves() {
        let what = format!("the certificate of {name}");
        let flaw = leaf.flaw(Usage::Client, &observed.keys.trusted.client, observed.now);
        let flaw = flaw.map(|flaw| warning(ProblemId::CalicoCertificate, host, format!("{what} {flaw}"), APPLY));
        problems.extend(flaw.or_else(|| expiry(host, &what, leaf, observed.now)));
    }
    problems.extend(match &handoff.kubernetes {
        Some(Ok(rollout)) if !rollout.is_applied() => {
            Some(warning(ProblemId::CalicoMissing, None, "Calico is not applied", APPLY))
        }
        Some(Ok(rollout)) if !rollout.is_done() => {
            let help = format!("{APPLY}: it waits, and names the pods that are stuck");
            Some(warning(ProblemId::CalicoRollout, None, format!("Calico is not rolled out: {rollout}"), help))
        }
        Some(Err(error)) => {
            Some(warning(ProblemId::CalicoUnknown, None, &error.message, error.help.as_deref().unwrap_or(APPLY)))
        }
        _ => None,
    });
    problems
}

fn of_node(observed: &Observed, host: &HostName, node: &Node) -> Option<Problem> {
    let marker = node.marker.as_ref()?;
    let generation = observed.generation.as_ref().map(|generation| generation.number);
    let is_outdated = marker.endpoints != observed.endpoints() || Some(marker.generation) != generation;
    let (id, message) = if node.has(Part::Node) && !node.unit.is_running() {
        (ProblemId::CalicoDown, "Calico does not run")
    } else if is_outdated && observed.has_quorum() {
        (ProblemId::CalicoOutdated, "its hand-off was written for the cluster as it was before")
    } else if node.has(Part::Node) && !node.ready {
        (ProblemId::CalicoDown, "Calico runs, and is not ready")
    } else if !node.checked {
        (ProblemId::CalicoUnchecked, "its hand-off has not been seen to work")
    } else {
        return None;
    };
    Some(warning(id, Some(host), message, APPLY))
}

fn of_api_server(observed: &Observed, host: &HostName, node: &Node) -> Option<Problem> {
    let endpoints = observed.endpoints();
    let used = node.api_server_endpoints.as_ref().filter(|_| node.has(Part::ApiServer) && observed.has_quorum())?;
    (*used != endpoints.iter().cloned().collect::<BTreeSet<_>>()).then(|| {
        let help = format!("set --etcd-servers={} in {}", Url::join(&endpoints), layout::API_SERVER_POD);
        warning(ProblemId::ApiServerOutdated, Some(host), "its API server lists other members than there are", help)
    })
}
