//! Hosts whose etcd is not what their files, or the inventory, make it seem.

use super::{Claim, Problem, ProblemId};
use crate::{etcd::layout, inventory::Cluster, observe::Observed};

pub fn problems(cluster: &Cluster, observed: &Observed) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (host, original) in observed.clones() {
        let message = format!("this host holds a copy of the data of the member {}", original.host);
        let help = match cluster.etcd_host(host) {
            Some(_) => "run `quorate up`, which sets the copy aside and adds the host as a new member".into(),
            None => format!("run `quorate reset {host}`"),
        };
        let id = original.id.map(String::from).unwrap_or_default();
        let evidence = format!("its raft log has the member id {id}, which the cluster lists at {}", original.peer_url);
        problems.push(Claim::warning(ProblemId::Clone, Some(host), message, help).with_evidence(evidence));
    }
    for (host, machine) in observed.machines() {
        let is_member = observed.member_on(host).is_some();
        if machine.etcd.marker_is_inferred && is_member {
            let message = format!("{} is missing, damaged or outdated", layout::MARKER);
            let problem = Claim::warning(ProblemId::Marker, Some(host), message, "run `quorate up`");
            problems.push(problem.with_evidence("the host's raft log has this cluster's id"));
        }
        let is_wanted = cluster.etcd_host(host).is_some() && !observed.members.is_empty();
        if let Some(traces) = machine.etcd.foreign.as_ref().filter(|_| is_wanted && !is_member) {
            let message = "this host has an etcd that quorate did not install, which quorate leaves alone";
            let help = format!(
                "take {host} out of the inventory, or remove that etcd yourself and run `quorate member add {host}`"
            );
            problems.push(Claim::warning(ProblemId::ForeignEtcd, Some(host), message, help).with_evidence(traces));
        }
    }
    problems
}
