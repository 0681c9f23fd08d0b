//! Ways in which a client can get at keys that auth should keep from it.

use super::{Claim, Problem, ProblemId};
use crate::{
    etcd::{Trigger, Version},
    observe::{Member, Observed},
    report::list_is_or_are,
};

pub fn problems(observed: &Observed) -> Vec<Problem> {
    let of_members = observed.members.iter().filter_map(|member| gateway_rights(observed, member));
    of_members.chain(watch_leak(observed)).collect()
}

fn watch_leak(observed: &Observed) -> Option<Problem> {
    let auth = observed.auth.as_ref().filter(|auth| auth.enabled)?;
    let confined: Vec<&str> = auth.confined_users().collect();
    let running = observed.members.iter().filter_map(|member| Some(member.live()?.status.version));
    let leak = |version: Version| Some((version, version.faults(&[Trigger::ConfinedClient]).pop()?));
    let (version, fault) =
        running.filter_map(leak).min_by_key(|(version, _)| *version).filter(|_| !confined.is_empty())?;
    let message = format!("etcd {version} {}", fault.text);
    let help = format!("set etcd.version to {} or a later patch, then run `quorate upgrade`", fault.fixed_in?);
    let evidence = format!("{} meant to read only some keys", list_is_or_are(confined));
    Some(Claim::warning(ProblemId::WatchLeak, None, message, help).with_evidence(evidence))
}

fn gateway_rights(observed: &Observed, member: &Member) -> Option<Problem> {
    let name = &observed.machine_of(member)?.etcd.leaves.client.as_ref()?.name;
    observed.auth.as_ref().filter(|auth| auth.enabled)?.users.get(name).filter(|roles| !roles.is_empty())?;
    let message =
        "etcd's JSON gateway lends this member's own rights to any certificate of the CA that has no common name";
    let problem = Claim::warning(ProblemId::GatewayRights, Some(&member.host), message, "run `quorate up`");
    Some(problem.with_evidence(format!("its server certificate names {name}, and that user has a role")))
}
