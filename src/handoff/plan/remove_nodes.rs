//! Takes hosts out of a Kubernetes that quorate has installed, and out of the hand-off.

use std::rc::Rc;

use super::uninstall;
use crate::{
    calico::{self, CalicoStep},
    error::{Error, ErrorId},
    handoff::Handoff,
    host::HostName,
    kubernetes,
    plan::{Draft, Refusal},
};

/// The state folder forgets the hosts last, because its addresses are how a later run reaches those that are unlisted.
pub fn remove_nodes(draft: &mut Draft, handoff: &mut Handoff, hosts: &[HostName]) -> Result<(), Refusal> {
    for host in hosts {
        disown_other_node(draft, handoff, host)?;
    }
    let mut links = handoff.calico.links.clone();
    links.hosts.retain(|host, _| !hosts.contains(host));
    let staying = kubernetes::spec(draft.cluster, &handoff.kubernetes, &links.addresses()).ok_or_else(|| {
        Error::usage(ErrorId::NotANode, "quorate has not installed Kubernetes on this cluster")
            .help("remove a node of your own Kubernetes with kubectl and kubeadm, and then run `quorate reset HOST`")
    })?;
    kubernetes::remove_nodes(draft, &mut handoff.kubernetes, &Rc::new(staying), hosts, calico::NODE_CLEANUP)?;
    uninstall(draft, handoff, hosts)?;
    draft.push_together((links != handoff.calico.links).then_some(CalicoStep::RecordHosts(links)))
}

/// The last address of a host that is no longer listed may belong to another node by now. That node is left alone.
fn disown_other_node(draft: &Draft, handoff: &mut Handoff, host: &HostName) -> Result<(), Refusal> {
    let Some(other) = handoff.kubernetes.other_name_of(host) else { return Ok(()) };
    let error = Error::refused(ErrorId::NotANode, format!("the host at the address of {host} is the node {other}"));
    if draft.cluster.host(host).is_some() {
        return Err(error.help(format!("correct the address of {host} in the inventory, or take {host} out")).into());
    }
    handoff.kubernetes.nodes.insert(host.clone(), Err(error.clone()));
    handoff.hosts.insert(host.clone(), Err(error));
    Ok(())
}
