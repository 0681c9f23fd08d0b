//! `quorate calico apply`.

use crate::{
    clients,
    handoff::{self, Handoff},
    kubernetes, members,
    plan::{Draft, Refusal},
};

pub fn apply(draft: &mut Draft, handoff: &mut Handoff) -> Result<(), Refusal> {
    members::require_working_cluster(draft, &[])?;
    // Only `up` turns auth off.
    if draft.cluster.etcd.auth == Some(true) {
        clients::reconcile_auth(draft)?;
    }
    kubernetes::record_intent(draft, &mut handoff.kubernetes)?;
    handoff::install(draft, handoff)
}
