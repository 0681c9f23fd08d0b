//! Keeps a plan from cutting off the clients that the hand-off has set up.

use std::collections::BTreeSet;

use super::update_installed;
use crate::{
    error::{Error, ErrorId},
    etcd::Url,
    handoff::{Handoff, part::Part},
    host::HostName,
    inventory::CalicoMode,
    kubernetes::{ApiServer, Node, layout::API_SERVER_POD},
    observe::{Member, Observed},
    pki::TrustDomain,
    plan::{Draft, Refusal},
    report::list,
};

/// Where quorate has installed Kubernetes, moves the API servers and Calico off the members on `hosts` while those
/// still serve. A member that is down is removed first instead, because the quorum matters more.
pub fn update_before_leaving(draft: &mut Draft, handoff: &mut Handoff, hosts: &[HostName]) -> Result<(), Refusal> {
    let (members, earlier_stages) = (draft.predicted.members.clone(), draft.plan.stages.len());
    let is_leaving = |member: &Member| hosts.contains(&member.host);
    let are_all_serving = draft.predicted.voters().all(Member::serves);
    if !handoff.kubernetes.has_begun() || !are_all_serving || members.iter().all(is_leaving) {
        return Ok(());
    }
    draft.predicted.members.retain(|member| !is_leaving(member));
    let staying = draft.predicted.endpoints();
    let cut_off = |handoff: &Handoff| -> Vec<HostName> {
        let is_cut_off = |node: &Node| node.control_plane().is_some_and(|it| !it.etcd.knows_any(&staying));
        handoff.kubernetes.installed().filter(|(_, node)| is_cut_off(node)).map(|(host, _)| host.clone()).collect()
    };
    let depends_on_update = !cut_off(handoff).is_empty();
    update_installed(draft, handoff)?;
    draft.predicted.members = members;
    for stage in draft.plan.stages.iter_mut().skip(earlier_stages) {
        // A broken host must not block the removal of its own member.
        let is_on_leaving_host = stage.steps.iter().all(|step| step.host().is_some_and(|host| hosts.contains(host)));
        let advice = is_on_leaving_host
            .then_some("this host still lists the member that leaves: fix the host, then run `quorate up`");
        stage.advice_if_optional = stage.advice_if_optional.or(advice).filter(|_| !depends_on_update);
    }
    match cut_off(handoff) {
        hosts if hosts.is_empty() => Ok(()),
        hosts => Err(refuse_cutting_off(&hosts, "run `quorate status`, and follow its advice first".into())),
    }
}

/// Refuses a plan that leaves an operator's own API server without a member, and asks before one that may do so to
/// another client. `before` is the cluster without the plan.
pub fn guard_clients(draft: &mut Draft, handoff: &Handoff, before: &Observed) -> Result<(), Refusal> {
    let after = draft.predicted.endpoints();
    if after.is_empty() || before.endpoints().iter().all(|url| after.contains(url)) {
        return Ok(());
    }
    // An API server whose members are all down is cut off already, and must not lock their repair out.
    let serving: Vec<Url> = before.voters().filter(|it| it.serves()).filter_map(|it| it.client_url.clone()).collect();
    let is_cut_off = |server: &ApiServer| server.knows_any(&serving) && !server.knows_any(&after);
    let cut_off: Vec<HostName> =
        handoff.api_servers().filter(|(_, server)| is_cut_off(server)).map(|(host, _)| host.clone()).collect();
    let keeps_members = before.voters().all(|voter| draft.predicted.member_on(&voter.host).is_some());
    let warning = match (cut_off.is_empty(), draft.cluster.kubernetes.install) {
        (false, true) if keeps_members => {
            format!("the API server on {} will reach no member until it restarts at the end", list(cut_off))
        }
        (false, false) if draft.predicted.generation == before.generation => {
            let all = Url::join(
                &serving.iter().chain(&after).cloned().collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>(),
            );
            let help = format!("first set --etcd-servers={all} in {API_SERVER_POD} there, one host at a time");
            return Err(refuse_cutting_off(&cut_off, help));
        }
        (false, false) => format!(
            "the API server on {} will reach no member until you set these endpoints: {}",
            list(cut_off),
            Url::join(&after)
        ),
        (true, false) if draft.cluster.calico.mode == CalicoMode::Off && !handoff.calico.links.hosts.is_empty() => {
            format!(
                "calico.mode is off, so Calico and the API servers that quorate set up may reach no member until you set these endpoints: {}",
                Url::join(&after)
            )
        }
        (true, false) if draft.cluster.is_adopted() => {
            format!(
                "clients that quorate did not set up keep their endpoints, and the members will be at {}",
                Url::join(&after)
            )
        }
        (_, _) => return Ok(()),
    };
    draft.warn(warning);
    draft.ask_first();
    Ok(())
}

fn refuse_cutting_off(hosts: &[HostName], help: String) -> Refusal {
    Error::refused(ErrorId::ApiServer, format!("the API server on {} would reach no member", list(hosts)))
        .help(help)
        .into()
}

/// Requires, during a rotation, that every client of the hand-off is known to have a certificate from the new CA.
pub fn require_new_ca(draft: &Draft, handoff: &Handoff) -> Result<(), Refusal> {
    let (cluster, keys) = (draft.cluster, &draft.predicted.keys);
    // With the hand-off switched off, its earlier clients still run, and nothing would give them new certificates.
    let is_off = cluster.node_hosts().next().is_none();
    let with_client =
        cluster.node_hosts().filter(|host| Part::wanted(cluster, host).iter().any(|part| part.client().is_some()));
    let hosts: Vec<&HostName> =
        with_client.chain(cluster.hosts.iter().filter(|_| is_off)).map(|host| &host.name).collect();
    let outdated = handoff.certificates().filter(|(.., leaf)| keys.is_outdated(TrustDomain::Client, leaf));
    let outdated = outdated.filter_map(|(host, ..)| match host {
        Some(host) => hosts.contains(&host).then(|| host.to_string()),
        None => (cluster.calico_uses_etcd() || is_off).then(|| "Calico's Secret".into()),
    });
    let silent = hosts.iter().filter(|host| handoff.host(host).is_none() && handoff.is_on_record(host));
    let signer = keys.signer.client.as_ref().map(|ca| &ca.0);
    let is_unaware = |node: &Node| node.control_plane().zip(signer).is_some_and(|(own, ca)| !own.etcd.cas.contains(ca));
    let not_restarted = handoff.kubernetes.installed().filter(|(_, node)| is_unaware(node));
    let hosts_behind = silent.copied().chain(not_restarted.map(|(host, _)| host));
    let has_old_pods = cluster.kubernetes.install && cluster.calico_uses_etcd() && handoff.calico.is_rolling_out();
    let pods = has_old_pods.then(|| "Calico's pods, whose rollout is not finished,".into());
    let behind: BTreeSet<String> = outdated.chain(hosts_behind.map(ToString::to_string)).chain(pods).collect();
    if behind.is_empty() || !keys.is_rotating(TrustDomain::Client) {
        return Ok(());
    }
    let message = format!("{} may still use a certificate from the old CA", list(behind));
    let first = match is_off {
        true => {
            "if those clients are gone, delete handoff/ in the state folder; otherwise set calico.mode as it was, and "
        }
        false if has_old_pods => "run `quorate calico apply`, which waits for those pods, and ",
        false => "",
    };
    let help = format!(
        "{first}run `quorate certs rotate-ca` without --finish first; if a host is gone for good, take it out of the inventory"
    );
    Err(Error::refused(ErrorId::RotationUnfinished, message).help(help).into())
}

/// Requires, during a rotation, that the API servers which the operator runs have been restarted with the new CA.
pub fn require_restarted_api_servers(draft: &Draft, handoff: &Handoff) -> Result<(), Refusal> {
    let keys = &draft.predicted.keys;
    let is_ours = |server: &ApiServer| {
        server.knows_any(&draft.predicted.endpoints()) && !server.cas.is_disjoint(&keys.trusted.client)
    };
    let is_unaware = |server: &ApiServer| keys.signer.client.as_ref().is_some_and(|ca| !server.trusts(ca));
    let unaware = list(handoff.api_servers().filter(|(_, it)| is_ours(it) && is_unaware(it)).map(|(host, _)| host));
    if unaware.is_empty() || draft.cluster.kubernetes.install || !keys.is_rotating(TrustDomain::Client) {
        return Ok(());
    }
    let help = "restart kube-apiserver there with the CAs that quorate has written, one host at a time; then run the same command again";
    Err(Error::refused(
        ErrorId::RotationUnfinished,
        format!("the API server on {unaware} does not know the new CA yet"),
    )
    .help(help)
    .into())
}
