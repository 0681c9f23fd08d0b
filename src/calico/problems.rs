//! What is wrong with Calico in Kubernetes.

use super::Observation;
use crate::diagnose::{Problem, ProblemId};

pub fn rollout_problem(calico: &Observation) -> Option<Problem> {
    let apply = "run `quorate calico apply`";
    Some(match calico.rollout.as_ref()? {
        Ok(rollout) if !rollout.is_applied() => {
            Problem::warning(ProblemId::CalicoMissing, None, "Calico is not applied", apply)
        }
        Ok(rollout) if !rollout.is_done() => {
            let help = format!("{apply}, which waits for the rollout and names the pods that are stuck");
            Problem::warning(ProblemId::CalicoRollout, None, format!("Calico is not rolled out: {rollout}"), help)
        }
        Ok(_) => return None,
        Err(error) => {
            Problem::warning(ProblemId::CalicoUnknown, None, &error.message, error.help.as_deref().unwrap_or(apply))
        }
    })
}
