//! Plans the restarts with which the nodes that have joined take on a change, one host at a time.

mod control_planes;
mod kubelets;
mod publish;

use std::rc::Rc;

use control_planes::update_control_planes;
use kubelets::{reissue_expired_kubelets, update_kubelets};
use publish::publish;

use super::Goal;
use crate::{
    kubernetes::{NodeSpec, Observation, Spec},
    plan::{Draft, Refusal},
};

const ADVICE: &str = "Kubernetes did not work before either: run `quorate status` to see why, then run `quorate up`";

pub fn update(draft: &mut Draft, kubernetes: &mut Observation, spec: &Rc<Spec>, goal: Goal) -> Result<(), Refusal> {
    let earlier_stages = draft.plan.stages.len();
    reissue_expired_kubelets(draft, kubernetes, spec)?;
    update_control_planes(draft, kubernetes, spec, goal)?;
    update_kubelets(draft, kubernetes, spec, goal)?;
    let has_restarts = draft.plan.stages.len() > earlier_stages;
    publish(draft, kubernetes, spec, goal, has_restarts)
}

/// A control plane that does not answer counts. One that has not joined counts only if this plan joins it.
fn has_one_api_server(kubernetes: &Observation, spec: &Spec, goal: Goal) -> bool {
    let stays_out =
        |node: &&NodeSpec| goal != Goal::Install && kubernetes.node(&node.host).is_some_and(|it| !it.has_joined);
    spec.api_servers.len().saturating_sub(spec.control_planes().filter(stays_out).count()) == 1
}
