//! Plans the users with which root runs etcdctl on the members' hosts.
//!
//! etcd's JSON gateway calls etcd with the member's server certificate, and lends that name to a request that has none.
//! So each host has a separate certificate for etcdctl, and the server certificate names no user.

use super::{grant, revoke};
use crate::{
    ca,
    etcd::User,
    host::HostName,
    observe::{Member, Observed},
    pki::TrustDomain,
    plan::{Draft, Refusal},
};

/// Returns the user that etcdctl on the host is, or is about to be. Without a CA that signs, it stays the server's.
pub(super) fn etcdctl_user(cluster: &Observed, host: &HostName) -> User {
    let is_stuck = cluster.installation(host).is_some_and(|etcd| etcd.etcdctl_leaf.is_none())
        && !ca::can_sign(cluster, TrustDomain::Client);
    if is_stuck { server_user(cluster, host) } else { User::etcdctl(host) }
}

/// Returns the user that the member's server certificate names, which differs from the host's after a host was renamed.
fn server_user(cluster: &Observed, host: &HostName) -> User {
    let leaf = cluster.installation(host).and_then(|etcd| etcd.leaves.client.as_ref());
    leaf.filter(|leaf| User::is_member_name(&leaf.name))
        .map_or_else(|| User::member(host), |leaf| User::root(&leaf.name))
}

/// Adds the voters' users while auth is on, and while it is off wherever they take over from a server's user.
pub fn grant_etcdctl_users(draft: &mut Draft) -> Result<(), Refusal> {
    let cluster = &draft.predicted;
    let Some(auth) = &cluster.auth else { return Ok(()) };
    let voters = cluster.voters().filter(|voter| auth.enabled || auth.has(&server_user(cluster, &voter.host)));
    let users: Vec<User> = voters.map(|voter| etcdctl_user(cluster, &voter.host)).collect();
    grant(draft, users)
}

/// Deletes the users of server certificates, except where etcdctl and the backup timer may still depend on one.
pub fn revoke_server_users(draft: &mut Draft) -> Result<(), Refusal> {
    let cluster = &draft.predicted;
    let may_depend =
        |member: &&Member| cluster.machine_of(member).is_none_or(|machine| !machine.etcd.has_etcdctl_certificate());
    let needed = cluster.members.iter().filter(may_depend).map(|member| server_user(cluster, &member.host)).collect();
    revoke_all_but(draft, User::is_member_name, needed)
}

/// Deletes the etcdctl users of hosts that are not members. Restored data brings such users back.
pub fn revoke_former_members(draft: &mut Draft) -> Result<(), Refusal> {
    let current = draft.predicted.members.iter().map(|member| User::etcdctl(&member.host)).collect();
    revoke_all_but(draft, User::is_etcdctl_name, current)
}

fn revoke_all_but(draft: &mut Draft, is_of_kind: fn(&str) -> bool, kept: Vec<User>) -> Result<(), Refusal> {
    let names = draft.predicted.auth.iter().flat_map(|auth| auth.users.keys());
    let others = names.filter(|name| is_of_kind(name) && kept.iter().all(|user| user.name != **name));
    revoke(draft, others.cloned().collect::<Vec<_>>())
}
