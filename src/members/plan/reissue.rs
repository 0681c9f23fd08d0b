//! New certificates for members as they are configured. etcd reads a certificate at each handshake.

use super::{restart, wanted};
use crate::{
    ca,
    clients::Renewal,
    host::{Activity, HostName},
    members::{MemberStep, Update},
    observe::Installation,
    pki::TrustDomain,
    plan::{Draft, Refusal, Stage},
};

/// Returns the update that renews the member's certificates in `domains`. They keep every name that they have, because
/// only `up` checks whether a name can go.
pub fn renewal(draft: &Draft, host: &HostName, domains: &[TrustDomain]) -> Update {
    let leaf = |domain: &TrustDomain| {
        let machine = draft.predicted.machine(host)?;
        let mut request = wanted::certificate_request(draft, host, machine, machine.etcd.settings()?, *domain);
        let current = machine.etcd.leaves.get(*domain).iter().filter(|leaf| leaf.issuer.is_some());
        request.sans.extend(current.flat_map(|leaf| leaf.sans.clone()));
        Some((*domain, request))
    };
    let has_etcdctl = draft.predicted.installation(host).is_some_and(Installation::has_etcdctl_certificate);
    let etcdctl = wanted::etcdctl_certificate(draft, host, Renewal::All)
        .filter(|_| has_etcdctl && domains.contains(&TrustDomain::Client));
    Update { leaves: domains.iter().filter_map(leaf).collect(), etcdctl, ..Update::default() }
}

/// Renews the certificates of a member that works. If it stops working, it gets the old ones again.
pub fn reissue(draft: &mut Draft, host: &HostName, domains: &[TrustDomain]) -> Result<(), Refusal> {
    let update = renewal(draft, host, domains);
    let step = (!update.is_empty()).then(|| MemberStep::Reissue { host: host.clone(), update, may_lock_out: false });
    draft.push_stage(Stage::new(step).with_undo([MemberStep::RollBackReissue { host: host.clone() }]))
}

/// Renews both certificates of every voter whose host answers.
pub fn reissue_all(draft: &mut Draft) -> Result<(), Refusal> {
    let cluster = &draft.predicted;
    let works = |host: &HostName| cluster.is_serving(host) && !cluster.has_certificate_flaw(host);
    let (working, broken): (Vec<_>, Vec<_>) = cluster.voters_in_restart_order().into_iter().partition(works);
    // The broken members have nothing to lose, and may work only once all of them have new certificates.
    let writes = broken.iter().filter_map(|host| MemberStep::write(host, renewal(draft, host, &TrustDomain::BOTH)));
    draft.push_together(writes.collect::<Vec<_>>())?;
    working.iter().try_for_each(|host| reissue(draft, host, &TrustDomain::BOTH))
}

/// Gives the CAs back to running members that have lost or missed them, where no new certificate could work. Members
/// that do not run get the CAs when they are repaired.
pub fn restore_trust(draft: &mut Draft) -> Result<(), Refusal> {
    for host in draft.predicted.voters_in_restart_order() {
        let (cluster, keys) = (&draft.predicted, &draft.predicted.keys);
        let Some(etcd) = cluster.installation(&host).filter(|etcd| etcd.unit.activity == Activity::Ready) else {
            continue;
        };
        let trust = wanted::domains_lacking_trust(cluster, &host, etcd);
        let is_file_lost = |domain: &TrustDomain| etcd.trusted.get(*domain).is_empty() && !keys.is_rotating(*domain);
        let lacks_signer = |domain: &TrustDomain| {
            keys.signer.get(*domain).as_ref().is_some_and(|ca| !etcd.trusted.get(*domain).contains(ca))
        };
        if trust.iter().all(is_file_lost) {
            // The process read this very CA at its start, so it needs no restart.
            draft.push_together(MemberStep::write(&host, Update { trust, ..Update::default() }))?;
        } else if trust.iter().any(lacks_signer) {
            let domains: &[TrustDomain] = if cluster.is_serving(&host) { &[] } else { &TrustDomain::BOTH };
            domains.iter().try_for_each(|domain| ca::require_signer(cluster, *domain))?;
            let update = Update { trust, ..renewal(draft, &host, domains) };
            if restart(draft, &host, update).is_err() {
                draft.warn(format!(
                    "{host} must restart to trust the CA: run `quorate certs renew` again when the other members work"
                ));
            }
        }
    }
    Ok(())
}

/// Warns if the plan gives members server certificates from a new CA while a rotation is still open.
pub fn warn_of_new_server_ca(draft: &mut Draft) {
    let keys = &draft.predicted.keys;
    let has_switched = keys.is_rotating(TrustDomain::Client) && keys.next.client.is_none();
    let has_server_leaf = |update: &Update| update.leaves.iter().any(|(domain, _)| *domain == TrustDomain::Client);
    if has_switched && draft.plan.steps_of().filter_map(MemberStep::update).any(has_server_leaf) {
        draft.warn(
            "the new server certificates are from the new CA: clients that trust only the old one will refuse them",
        );
    }
}
