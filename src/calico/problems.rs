//! What is wrong with Calico in Kubernetes.

use super::Observation;
use crate::diagnose::{Claim, Problem, ProblemId};

pub fn rollout_problem(calico: &Observation) -> Option<Problem> {
    let apply = "run `quorate calico apply`";
    Some(match calico.rollout.as_ref()? {
        Ok(rollout) if !rollout.is_applied() => {
            Claim::warning(ProblemId::CalicoMissing, None, "Calico is not applied", apply)
                .with_evidence("kube-system has no DaemonSet calico-node from quorate")
        }
        Ok(rollout) if !rollout.is_done() => {
            let help = format!("{apply}, which waits for the rollout and names the pods that are stuck");
            Claim::warning(ProblemId::CalicoRollout, None, "Calico is not rolled out", help)
                .with_evidence(format!("Kubernetes reports {rollout}"))
        }
        Ok(_) => return None,
        Err(error) => {
            Claim::warning(ProblemId::CalicoUnknown, None, &error.message, error.help.as_deref().unwrap_or(apply))
                .with_evidence("kubectl could not list the DaemonSets and Deployments")
        }
    })
}
