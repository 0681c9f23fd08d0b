//! `--take-over`: teaches a new state folder the CAs that the members trust.

use std::{cmp::Reverse, collections::BTreeSet};

use crate::{
    ca::CaStep,
    observe::Observed,
    pki::{CaId, TrustDomain},
    plan::{Draft, Refusal},
};

pub fn import_members_cas(draft: &mut Draft) -> Result<(), Refusal> {
    draft.push_together(
        TrustDomain::BOTH.map(|domain| CaStep::Import { domain, cas: members_cas(&draft.predicted, domain) }),
    )
}

/// The first CA of a list may sign, so the CA that most members trust comes first. Among equals, a CA whose key is lost
/// comes first, so that it is not mistaken for the old CA of a rotation that is nearly done.
fn members_cas(cluster: &Observed, domain: TrustDomain) -> Vec<CaId> {
    let (hosts, keys) = (cluster.voters_in_restart_order(), &cluster.keys);
    let lists: Vec<&BTreeSet<CaId>> =
        hosts.iter().filter_map(|host| Some(cluster.installation(host)?.trusted.get(domain))).collect();
    let at_hand = [keys.own_ca(domain), keys.signer.get(domain).as_ref(), keys.next.get(domain).as_ref()];
    let mut cas = Vec::from_iter(lists.iter().copied().flatten().cloned().collect::<BTreeSet<_>>());
    cas.sort_by_key(|ca| (Reverse(lists.iter().filter(|list| list.contains(ca)).count()), at_hand.contains(&Some(ca))));
    cas
}
