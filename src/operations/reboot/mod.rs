//! `quorate reboot`: one host at a time, with the gate for its member and a drain for its node.

mod step;

use std::{rc::Rc, time::Duration};

pub use step::RebootStep;

use crate::{
    error::{Error, ErrorId},
    etcd::layout,
    handoff::Handoff,
    host::HostName,
    inventory::Role,
    kubernetes,
    members::{self, MemberRefusal, Update},
    plan::{Draft, Refusal},
    report::list,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reboot {
    pub hosts: Vec<HostName>,
    /// How long a host may take until it accepts logins again.
    pub boot_timeout: Duration,
}

pub fn plan(draft: &mut Draft, handoff: &Handoff, Reboot { hosts, boot_timeout }: &Reboot) -> Result<(), Refusal> {
    members::require_working_cluster(draft, &[])?;
    hosts.iter().try_for_each(|host| require_able_to_return(draft, host))?;
    draft.ask_first();
    let spec = kubernetes::spec(draft.cluster, &handoff.kubernetes, &handoff.calico.links.addresses()).map(Rc::new);
    if spec.is_none() {
        require_at_most_one_control_plane(draft, hosts)?;
    }
    let voters = draft.predicted.voters_in_restart_order();
    let others = hosts.iter().enumerate().filter(|(at, host)| !voters.contains(host) && !hosts[..*at].contains(host));
    for host in voters.iter().filter(|voter| hosts.contains(voter)).chain(others.map(|(_, host)| host)) {
        let outage = draft.predicted.is_serving(host) && members::needs_outage(draft);
        let step = RebootStep { host: host.clone(), outage, boot_timeout: *boot_timeout };
        match &spec {
            Some(spec) => kubernetes::drain_around(draft, &handoff.kubernetes, spec, host, step)?,
            None => {
                warn_of_own_node(draft, host);
                draft.push(step)?;
            }
        }
    }
    Ok(())
}

fn require_able_to_return(draft: &Draft, host: &HostName) -> Result<(), Refusal> {
    let machine = draft.predicted.hosts.get(host).ok_or_else(|| {
        Error::usage(ErrorId::UnknownHost, format!("{host} is neither a member nor a host of the inventory"))
            .help("run `quorate inventory` to see the hosts")
    })?;
    let etcd = &machine.as_ref().map_err(Error::clone)?.etcd;
    if draft.cluster.host(host).is_some_and(|listed| listed.login.local) {
        let error =
            Error::refused(ErrorId::Reboot, format!("{host} is this machine, so nothing would wait for its return"));
        return Err(error.help("run `quorate reboot` from another machine").into());
    }
    match draft.predicted.member_on(host) {
        Some(member) if member.learner => Err(MemberRefusal::LearnerInTheWay(host.clone()).into()),
        Some(member) if draft.predicted.has_lost_data(member) => Err(MemberRefusal::LostData(host.clone()).into()),
        Some(_) if !etcd.unit.enabled => {
            let error = Error::refused(ErrorId::Reboot, format!("{} on {host} would not start at boot", layout::UNIT));
            Err(error.help("run `quorate up`, which enables that unit").into())
        }
        Some(_) => members::require_able_to_start(draft, host, &Update::default()),
        None => Ok(()),
    }
}

/// quorate has no key to the operator's own Kubernetes, so it cannot tell when an API server is ready again.
fn require_at_most_one_control_plane(draft: &Draft, hosts: &[HostName]) -> Result<(), Refusal> {
    let named: Vec<&HostName> =
        draft.cluster.api_server_hosts().map(|host| &host.name).filter(|host| hosts.contains(host)).collect();
    if named.len() < 2 {
        return Ok(());
    }
    let message = format!("{} are control planes of a Kubernetes that quorate has not installed", list(named));
    let help = "name one of them at a time, and check between two runs that its API server is ready";
    Err(Error::refused(ErrorId::ApiServer, message).help(help).into())
}

fn warn_of_own_node(draft: &mut Draft, host: &HostName) {
    if draft.cluster.host(host).is_some_and(|listed| listed.has(Role::ControlPlane) || listed.has(Role::Worker)) {
        draft.warn(format!(
            "quorate has not installed Kubernetes on {host}, so first drain any node there with kubectl"
        ));
    }
}
