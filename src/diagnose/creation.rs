//! A cluster whose creation has failed or was interrupted.

use super::{Problem, ProblemId};
use crate::observe::Observed;

/// Such a cluster has no data to restore, and a restart is refused. Only `up` finishes the creation.
pub fn revise(observed: &Observed, problems: &mut [Problem]) {
    // Without the state folder, only a member's config can show that the cluster was never sealed.
    let is_known =
        observed.current_record().is_some() || observed.our_machines().any(|(_, it)| it.etcd.config.is_some());
    if !is_known || observed.is_bootstrapped() || observed.restoring().is_some() {
        return;
    }
    for problem in problems {
        match (problem.id, &problem.host) {
            (ProblemId::NoQuorum, _) => {
                problem.help =
                    "the cluster's creation is not finished: fix any cause that is named here, then run `quorate up`"
                        .into();
            }
            (ProblemId::Starting | ProblemId::Silent, Some(host)) => {
                problem.help = format!("run `quorate up`; if that does not help, read `journalctl -u etcd` on {host}");
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::Claim;

    #[test]
    fn without_a_record_or_a_config_nothing_shows_that_the_creation_is_unfinished() {
        let mut problems = [Claim::transient(ProblemId::NoQuorum, None, "no quorum", "restore").with_evidence("none")];
        revise(&Observed::default(), &mut problems);
        assert_eq!(problems[0].help, "restore");
    }
}
