//! A restore that is half done, and the members that an earlier one had to leave behind.

use super::{Claim, Problem, ProblemId, Severity};
use crate::{etcd::layout, observe::Observed, report::list};

/// Adds the problems of a restore, and corrects those of `problems` that are only its symptoms, whose own cure would be
/// refused or do harm.
pub fn revise(observed: &Observed, problems: &mut Vec<Problem>) {
    if let Some(restoring) = observed.restoring() {
        problems.retain(|problem| {
            ![ProblemId::NoCluster, ProblemId::NotAMember, ProblemId::OldGeneration, ProblemId::Unlisted]
                .contains(&problem.id)
        });
        for problem in problems.iter_mut().filter(|p| {
            [ProblemId::NoQuorum, ProblemId::ClusterMismatch, ProblemId::LostData, ProblemId::Stopped].contains(&p.id)
        }) {
            problem.help = restoring.help();
        }
        let message = format!("the restore to generation {} is not finished", restoring.generation.number);
        // The problem is transient, because the restore itself sees it while it waits for its members.
        let claim = Claim::new(Severity::Transient, ProblemId::Restoring, None, message, restoring.help());
        let hosts = observed.machines().filter(|(_, machine)| machine.staging(&restoring.generation).is_some());
        let evidence = format!("{} is still on {}", layout::RESTORE, list(hosts.map(|(host, _)| host)));
        problems.insert(0, claim.with_evidence(evidence));
        return;
    }
    for lost in observed.lost() {
        let host = &lost.member.host;
        if let Some(Err(error)) = observed.hosts.get(host) {
            problems.retain(|problem| problem.id != ProblemId::NotAMember || problem.host.as_ref() != Some(host));
            let message = format!(
                "this host was a member of generation {} and does not answer, so its etcd may come back",
                lost.generation.number
            );
            let help = format!("when the host is back, or is gone for good, run `quorate reset {host}`");
            problems.push(Claim::warning(ProblemId::Lost, Some(host), message, help).with_evidence(&error.message));
        }
    }
}
