//! Takes hosts out of a Kubernetes that quorate has installed, and out of the hand-off.

use std::rc::Rc;

use super::uninstall;
use crate::{
    calico::CalicoStep,
    error::{Error, ErrorId},
    handoff::Handoff,
    host::HostName,
    kubernetes,
    plan::{Draft, Refusal},
};

/// The state folder forgets the hosts last, because its addresses are how a later run reaches those that are unlisted.
pub fn remove_nodes(draft: &mut Draft, handoff: &mut Handoff, hosts: &[HostName]) -> Result<(), Refusal> {
    let mut links = handoff.calico.links.clone();
    links.hosts.retain(|host, _| !hosts.contains(host));
    let staying = kubernetes::spec(draft.cluster, &handoff.kubernetes, &links.addresses()).ok_or_else(|| {
        Error::usage(ErrorId::NotANode, "quorate has not installed Kubernetes on this cluster")
            .help("remove a node of your own Kubernetes with kubectl and kubeadm, and then run `quorate reset HOST`")
    })?;
    kubernetes::remove_nodes(draft, &mut handoff.kubernetes, &Rc::new(staying), hosts)?;
    uninstall(draft, handoff, hosts)?;
    draft.push_together((links != handoff.calico.links).then_some(CalicoStep::RecordHosts(links)))
}
