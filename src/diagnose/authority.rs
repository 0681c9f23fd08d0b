//! The state folder's side of the certificates: a rotation that is open or called for, and the admin certificate.

use super::{Claim, Problem, ProblemId};
use crate::{
    observe::Observed,
    pki::{TrustDomain, Usage},
    report::count,
};

pub fn problems(observed: &Observed) -> Vec<Problem> {
    if !observed.is_bootstrapped() {
        return Vec::new();
    }
    let problems = match ca_certificate(observed) {
        Some(damaged) => [Some(damaged), None, None],
        None => [rotation(observed), admin(observed), ca_key(observed)],
    }
    .into_iter()
    .flatten();
    let [client, peer] = TrustDomain::BOTH.map(|domain| state_of_ca(observed, domain));
    problems
        .map(|(id, message, help)| Claim::warning(id, None, message, help).with_evidence(&client).with_evidence(&peer))
        .collect()
}

fn state_of_ca(observed: &Observed, domain: TrustDomain) -> String {
    let keys = &observed.keys;
    let signer = match keys.signer.get(domain) {
        Some(signer) => format!("{} signs", signer.0),
        None if *keys.expired.get(domain) => "the one that should sign has expired".into(),
        None => "there is no key to sign with".into(),
    };
    let file = domain.pick("pki/ca.crt", "pki/peer-ca.crt");
    format!("{file} holds {}, and {signer}", count(keys.trusted.get(domain).len(), "CA"))
}

type Finding = (ProblemId, String, &'static str);

fn rotation(observed: &Observed) -> Option<Finding> {
    let keys = &observed.keys;
    let any = |holds: &dyn Fn(TrustDomain) -> bool| TrustDomain::BOTH.into_iter().any(holds);
    let member_trusts_more = |domain: TrustDomain| {
        let machines = observed.members.iter().filter_map(|member| observed.machine_of(member));
        let (ours, mut theirs) = (keys.trusted.get(domain), machines.map(|machine| machine.etcd.trusted.get(domain)));
        !ours.is_empty() && theirs.any(|theirs| theirs.len() > ours.len() && theirs.is_superset(ours))
    };
    let (id, message, help) = if any(&|domain| keys.next.get(domain).is_some()) {
        (ProblemId::Rotation, "a rotation of the CAs was interrupted", "run `quorate certs rotate-ca`")
    } else if keys.differs_from_own_ca(TrustDomain::Client) && !keys.trusted.client.is_empty() {
        (
            ProblemId::CaChanged,
            "pki.ca_cert is not the CA that the cluster is under",
            "run `quorate certs rotate-ca` to move to the new CA",
        )
    } else if any(&|domain| *keys.expired.get(domain)) {
        (ProblemId::CaExpired, "a CA of the cluster has expired", "run `quorate certs rotate-ca`")
    } else if any(&|domain| keys.is_rotating(domain) || member_trusts_more(domain)) {
        let help = "once every client has the new CA and a certificate from it, run `quorate certs rotate-ca --finish`";
        (ProblemId::Rotation, "a rotation is open, and the old CA is still trusted", help)
    } else {
        return None;
    };
    Some((id, message.into(), help))
}

/// Reports a state folder that knows the cluster, but not its CAs. Every change is refused then.
fn ca_certificate(observed: &Observed) -> Option<Finding> {
    observed.current_record()?;
    let domain = TrustDomain::BOTH.into_iter().find(|domain| observed.keys.trusted.get(*domain).is_empty())?;
    let message = format!("{} in the state folder is missing or damaged", domain.pick("pki/ca.crt", "pki/peer-ca.crt"));
    let help = "copy that file from /etc/etcd/pki on a member, then run `quorate status`";
    Some((ProblemId::CaKey, message, help))
}

/// Reports a CA that can sign nothing, while a good copy of its key may still exist.
fn ca_key(observed: &Observed) -> Option<Finding> {
    let keys = &observed.keys;
    let is_unusable = |domain: &TrustDomain| {
        // The operator's own CA may be kept offline, and has its own errors.
        let is_own = *domain == TrustDomain::Client && keys.own.is_some();
        !keys.trusted.get(*domain).is_empty()
            && keys.signer.get(*domain).is_none()
            && !keys.expired.get(*domain)
            && !is_own
    };
    let files: Vec<&str> = TrustDomain::BOTH
        .into_iter()
        .filter(is_unusable)
        .map(|domain| domain.pick("pki/ca.key", "pki/peer-ca.key"))
        .collect();
    let message = format!(
        "{} in the state folder {} missing or damaged, so no certificate can be renewed and no member added",
        files.join(" and "),
        if files.len() == 1 { "is" } else { "are" }
    );
    let help = "put the key back from a copy of the state folder; if there is no copy, run `quorate certs rotate-ca`";
    (!files.is_empty()).then_some((ProblemId::CaKey, message, help))
}

/// Reports an admin certificate that cannot work. Its expiry is reported together with that of the members'
/// certificates.
fn admin(observed: &Observed) -> Option<Finding> {
    let keys = &observed.keys;
    let flaw = match &keys.admin {
        Some(admin) if admin.not_after < observed.now => None,
        Some(admin) => admin.flaw(Usage::Client, &keys.trusted.client, observed.now),
        None => keys.signer.client.as_ref().map(|_| "is missing, or does not match its key"),
    };
    Some((ProblemId::Certificate, format!("the admin certificate {}", flaw?), "run `quorate certs renew`"))
}
