//! `quorate node remove`.

use crate::{
    error::{Error, ErrorId},
    handoff::{self, Handoff},
    host::HostName,
    members::{self, MemberStep},
    plan::{Draft, Refusal},
};

pub fn remove(draft: &mut Draft, handoff: &mut Handoff, hosts: &[HostName]) -> Result<(), Refusal> {
    members::require_working_cluster(draft, &[])?;
    hosts.iter().try_for_each(|host| require_known(draft, handoff, host))?;
    if let Some(host) = hosts.iter().find(|host| handoff.kubernetes.object(host).is_some()) {
        draft.push(MemberStep::SaveSnapshot { label: format!("before-removing-{host}") })?;
    }
    handoff::remove_nodes(draft, handoff, hosts)?;
    if !draft.plan.is_empty() {
        draft.ask_first();
    }
    for host in draft.cluster.node_hosts().map(|host| &host.name).filter(|host| hosts.contains(host)) {
        draft.warn(format!("afterwards, take the roles control-plane and worker from {host} in the inventory, or `quorate up` adds the node again"));
    }
    Ok(())
}

/// Without an API server, nothing is known of the Nodes, and the removal is refused for that reason.
fn require_known(draft: &Draft, handoff: &Handoff, host: &HostName) -> Result<(), Refusal> {
    let kubernetes = &handoff.kubernetes;
    if let Some(listed) =
        draft.cluster.hosts.iter().find(|it| it.name != *host && it.name.node_name() == host.node_name())
    {
        let message = format!("{host} is the Node of the host {}", listed.name);
        return Err(Error::usage(ErrorId::NotANode, message)
            .help(format!("run `quorate node remove {}`", listed.name))
            .into());
    }
    if draft.cluster.host(host).is_some()
        || handoff.is_on_record(host)
        || kubernetes.objects.is_none()
        || kubernetes.object(host).is_some()
    {
        return Ok(());
    }
    Err(Error::usage(ErrorId::NotANode, format!("{host} is neither a Node nor a host of the inventory"))
        .help("run `quorate status` to see the nodes")
        .into())
}
