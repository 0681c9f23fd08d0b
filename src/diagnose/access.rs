//! Ways in which a client can get at keys that auth should keep from it.

use super::{Problem, ProblemId};
use crate::observe::{Member, Observed};

pub fn problems(observed: &Observed) -> Vec<Problem> {
    observed.members.iter().filter_map(|member| gateway_rights(observed, member)).collect()
}

fn gateway_rights(observed: &Observed, member: &Member) -> Option<Problem> {
    let name = &observed.machine_of(member)?.etcd.leaves.client.as_ref()?.name;
    observed.auth.as_ref().filter(|auth| auth.enabled)?.users.get(name).filter(|roles| !roles.is_empty())?;
    let message =
        "etcd's JSON gateway lends this member's own rights to any certificate of the CA that has no common name";
    let problem = Problem::warning(ProblemId::GatewayRights, Some(&member.host), message, "run `quorate up`");
    Some(problem.with_evidence(format!("its server certificate names {name}, and that user has a role")))
}
