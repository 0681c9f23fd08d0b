//! Plans the steps around the reboot of a node.

use std::rc::Rc;

use crate::{
    error::{Error, ErrorId},
    host::HostName,
    kubernetes::{KubernetesStep, Observation, Spec},
    plan::{Action, Draft, Refusal, Stage},
};

/// Takes the pods and the API's clients off the node on `host` before `reboot`, and lets them return after it.
pub fn drain_around(
    draft: &mut Draft,
    kubernetes: &Observation,
    spec: &Rc<Spec>,
    host: &HostName,
    reboot: impl Action,
) -> Result<(), Refusal> {
    let has_joined = kubernetes.node(host).is_some_and(|node| node.has_joined);
    let Some(node) = spec.nodes.iter().find(|node| node.host == *host && has_joined) else { return draft.push(reboot) };
    if kubernetes.objects.is_none() {
        let error = Error::refused(ErrorId::ApiServer, format!("no API server is ready, so {host} cannot be drained"));
        return Err(error.help("run `quorate status` to see what is wrong with the control planes").into());
    }
    let uncordon = || KubernetesStep::Uncordon { spec: spec.clone(), host: host.clone() };
    // The pods of the only node have nowhere to go.
    let drains = spec.nodes.len() > 1;
    let mut before = Vec::new();
    if drains {
        before.push(KubernetesStep::Drain { spec: spec.clone(), host: host.clone(), for_good: false });
    }
    if node.is_control_plane() && spec.api_servers.len() > 1 {
        before.push(KubernetesStep::LeaveApiServer { spec: spec.clone(), node: node.clone() });
    } else if node.is_control_plane() {
        draft.warn(format!("{host} has the only API server, so Kubernetes' API is away until that host is back"));
    }
    before.into_iter().try_for_each(|step| draft.push_stage(Stage::new([step]).with_undo([uncordon()])))?;
    draft.push_stage(Stage::new([reboot]).with_undo_if_refused(drains.then(uncordon)))?;
    draft.push(KubernetesStep::AwaitRebootedNode { spec: spec.clone(), node: node.clone() })?;
    draft.push_together(drains.then(uncordon))
}
