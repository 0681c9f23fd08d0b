//! Keeps a plan from cutting off the clients that the hand-off has set up.

use std::collections::BTreeSet;

use crate::{
    error::{Error, ErrorId},
    etcd::Url,
    handoff::{Handoff, part::Part},
    host::HostName,
    inventory::CalicoMode,
    kubernetes::{ApiServer, EtcdAccess},
    pki::TrustDomain,
    plan::{Draft, Refusal},
    report::list,
};

/// Makes the plan ask if a client that quorate does not update may be left without any of the endpoints `before` it.
pub fn ask_before_cutting_off(draft: &mut Draft, handoff: &Handoff, before: &[Url]) {
    let after = draft.predicted.endpoints();
    // Where quorate has installed Kubernetes, the plan updates the API servers too.
    if draft.cluster.kubernetes.install || after.is_empty() || before.iter().all(|url| after.contains(url)) {
        return;
    }
    let knows_any = |server: &ApiServer, urls: &[Url]| urls.iter().any(|url| server.etcd_endpoints.contains(url));
    let is_cut_off = |host: &&HostName| {
        let server = handoff.host(host).and_then(|present| present.api_server.as_ref());
        server.is_some_and(|server| knows_any(server, before) && !knows_any(server, &after))
    };
    let cut_off: Vec<&HostName> = handoff.hosts.keys().filter(is_cut_off).collect();
    let consequence = if !cut_off.is_empty() {
        format!("the API server on {} will reach no member", list(cut_off))
    } else if draft.cluster.calico.mode == CalicoMode::Off && !handoff.calico.links.hosts.is_empty() {
        "calico.mode is off, so Calico and the API servers that quorate set up may reach no member".into()
    } else {
        return;
    };
    draft.warn(format!("{consequence} until you set these endpoints: {}", Url::join(&after)));
    draft.ask_first();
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
    let is_unaware = |etcd: &EtcdAccess| signer.is_some_and(|signer| !etcd.cas.contains(signer));
    let not_restarted = handoff
        .kubernetes
        .installed()
        .filter(|(_, node)| node.as_control_plane().and_then(|it| it.etcd.as_ref()).is_some_and(is_unaware));
    let hosts_behind = silent.copied().chain(not_restarted.map(|(host, _)| host));
    let behind: BTreeSet<String> = outdated.chain(hosts_behind.map(ToString::to_string)).collect();
    if behind.is_empty() || !keys.is_rotating(TrustDomain::Client) {
        return Ok(());
    }
    let message = format!("{} may still use a certificate from the old CA", list(behind));
    let first = match is_off {
        true => {
            "if those clients are gone, delete handoff/ in the state folder; otherwise set calico.mode as it was, and "
        }
        false => "",
    };
    let help = format!(
        "{first}run `quorate certs rotate-ca` without --finish first; if a host is gone for good, take it out of the inventory"
    );
    Err(Error::refused(ErrorId::RotationUnfinished, message).help(help).into())
}
