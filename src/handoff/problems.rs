//! What is wrong with the hand-off. All of these problems are warnings, because etcd is healthy without it.

use super::{
    Handoff,
    marker::{CHECKED, MARKER},
    observe::HandoffHost,
    part::Part,
};
use crate::{
    calico,
    diagnose::{Claim, Problem, ProblemId, expiry_warning, leaf_evidence},
    error::{Error, ErrorId, Result},
    etcd::Url,
    host::HostName,
    inventory::Cluster,
    kubernetes,
    observe::Observed,
    pki::Usage,
};

const APPLY: &str = "run `quorate calico apply`";

pub fn problems(cluster: &Cluster, observed: &Observed, handoff: &Handoff) -> Vec<Problem> {
    let mut problems = Vec::new();
    if cluster.node_hosts().next().is_none() || !observed.is_bootstrapped() {
        return problems;
    }
    for listed in cluster.node_hosts() {
        let name = &listed.name;
        match handoff.hosts.get(name) {
            Some(Ok(host)) if Part::wanted(cluster, listed).iter().all(|part| host.has(*part)) => {
                problems.extend(host_problem(observed, name, host));
                let api_server = host.api_server.as_ref().filter(|_| host.has(Part::ApiServer));
                problems.extend(
                    api_server
                        .into_iter()
                        .flat_map(|server| kubernetes::api_server_problems(cluster, observed, name, server)),
                );
            }
            Some(Err(error)) => {
                let help = error.help.clone().unwrap_or(format!("when {name} answers again, {APPLY}"));
                let message = format!("Calico's state is unknown: {}", error.message);
                let evidence = format!("{MARKER} could not be read");
                problems
                    .push(Claim::warning(ProblemId::CalicoUnknown, Some(name), message, help).with_evidence(evidence));
            }
            Some(Ok(_)) | None => {
                let message = "this host has not had the hand-off to Calico";
                let evidence = format!("{MARKER} is missing, or lacks a part that the host's roles need");
                problems.push(
                    Claim::warning(
                        ProblemId::CalicoMissing,
                        Some(name),
                        message,
                        if cluster.kubernetes.install { "run `quorate up`" } else { APPLY },
                    )
                    .with_evidence(evidence),
                );
            }
        }
    }
    for (host, role, leaf) in handoff.certificates() {
        let what = format!("the certificate of {}", role.name());
        let flaw = leaf.flaw(Usage::Client, &observed.keys.trusted.client, observed.now);
        let flaw = flaw.map(|flaw| {
            Claim::warning(ProblemId::CalicoCertificate, host, format!("{what} {flaw}"), APPLY)
                .with_evidence(leaf_evidence(leaf))
        });
        problems.extend(flaw.or_else(|| expiry_warning(host, &what, leaf, observed.now)));
    }
    problems.extend(calico::rollout_problem(&handoff.calico));
    problems
}

fn host_problem(observed: &Observed, name: &HostName, host: &HandoffHost) -> Option<Problem> {
    let (marker, runs_felix) = (host.marker.as_ref()?, host.has(Part::CalicoNode));
    let generation = observed.generation.as_ref().map(|generation| generation.number);
    let is_outdated = marker.endpoints != observed.endpoints() || Some(marker.generation) != generation;
    let (id, message, evidence) = if runs_felix && !host.calico.unit.is_running() {
        (ProblemId::CalicoDown, "Calico does not run", "its unit is not active".into())
    } else if is_outdated && observed.has_quorum() {
        let evidence = format!("they list {} of generation {}", Url::join(&marker.endpoints), marker.generation);
        (
            ProblemId::CalicoOutdated,
            "the etcd settings on this host are from before a change of members or a restore",
            evidence,
        )
    } else if runs_felix && !host.calico.is_ready {
        (ProblemId::CalicoDown, "Calico runs, but is not ready", "Felix does not pass its readiness check".into())
    } else if !host.is_checked {
        (
            ProblemId::CalicoUnchecked,
            "the last check of Calico on this host failed or was interrupted",
            format!("there is no {CHECKED}"),
        )
    } else {
        return None;
    };
    Some(Claim::warning(id, Some(name), message, APPLY).with_evidence(evidence))
}

/// Fails if a host has not had the hand-off, has an outdated one, or does not answer.
pub fn require_complete(cluster: &Cluster, observed: &Observed, handoff: &Handoff) -> Result<()> {
    let is_incomplete = |problem: &Problem| {
        matches!(problem.id, ProblemId::CalicoUnknown | ProblemId::CalicoMissing | ProblemId::CalicoOutdated)
    };
    let problems = problems(cluster, observed, handoff).into_iter().filter(is_incomplete);
    let mut error = Error::failed(ErrorId::CalicoIncomplete, "the hand-off has not reached every host")
        .help("fix the hosts listed above, then run `quorate calico apply` again");
    error.details.extend(problems.filter_map(|problem| Some((problem.host?.to_string(), problem.message))));
    if error.details.is_empty() { Ok(()) } else { Err(error) }
}
