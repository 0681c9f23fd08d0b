//! Plans who may use the cluster: certificates for clients, and etcd's users.

use super::{
    ClientCertificate, ClientFiles, ClientRole, ClientStep, member_users::etcdctl_user, refusal::ClientRefusal,
};
use crate::{
    ca,
    etcd::{Auth, ROOT, User},
    gate::GateRefusal,
    observe::Observed,
    pki::{TrustDomain, Usage},
    plan::{Draft, Refusal},
};

/// Which working certificates are replaced.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Renewal {
    /// A certificate is replaced only if it expires soon, or if its CA no longer signs.
    WhenDue,
    All,
}

/// Issues the admin certificate if it is missing, flawed or due. Without the CA's key none is issued, and each member
/// is asked with its own certificate.
pub fn renew_admin_certificate(draft: &mut Draft) -> Result<(), Refusal> {
    let Observed { keys, now, .. } = &draft.predicted;
    let works = keys.admin.as_ref().is_some_and(|admin| {
        let is_current = !admin.is_due(*now) && !keys.is_outdated(TrustDomain::Client, admin);
        is_current && admin.flaw(Usage::Client, &keys.trusted.client, *now).is_none()
    });
    if works || !ca::can_sign(&draft.predicted, TrustDomain::Client) {
        Ok(())
    } else {
        draft.push(ClientStep::IssueAdmin)
    }
}

/// Decides whether a client gets a new certificate. It is refused if the client has none that works and no CA can sign.
pub fn needs_certificate(
    cluster: &Observed,
    role: ClientRole,
    current: &ClientCertificate,
    renewal: Renewal,
) -> Result<bool, Refusal> {
    let Observed { keys, now, .. } = cluster;
    let working = (current.leaf.as_ref())
        .filter(|leaf| leaf.name == role.name() && leaf.flaw(Usage::Client, &keys.trusted.client, *now).is_none());
    match (working, &keys.signer.client) {
        (None, None) => Err(ca::why_cannot_sign(cluster, TrustDomain::Client)),
        (None, Some(_)) => Ok(true),
        (Some(_), None) => Ok(false),
        (Some(leaf), signer) => Ok(renewal == Renewal::All || leaf.is_due(*now) || leaf.issuer != *signer),
    }
}

/// Sets auth for a new cluster. Unless the inventory says otherwise, auth is on if Calico keeps its data in etcd.
pub fn set_initial_auth(draft: &mut Draft) -> Result<(), Refusal> {
    draft.predicted.auth.get_or_insert_default();
    set_auth(draft, draft.cluster.etcd.auth.unwrap_or(draft.cluster.calico_uses_etcd()))
}

/// Turns auth on or off as the inventory says. Where the inventory is silent, auth stays as it is.
pub fn reconcile_auth(draft: &mut Draft) -> Result<(), Refusal> {
    set_auth(draft, draft.cluster.etcd.auth.unwrap_or(draft.predicted.is_auth_enabled()))
}

/// The users are added before auth is turned on, so that nobody is locked out for a moment.
fn set_auth(draft: &mut Draft, on: bool) -> Result<(), Refusal> {
    let Some(is_on) = draft.predicted.auth.as_ref().map(|auth| auth.enabled) else { return Ok(()) };
    if on {
        let members = draft.predicted.voters().map(|voter| etcdctl_user(&draft.predicted, &voter.host));
        let users: Vec<User> = members.chain([User::root(ROOT)]).collect();
        grant(draft, users)?;
    }
    if on && !is_on {
        // Preflight knows the releases of etcd in which auth can be bypassed.
        draft.require_preflight(draft.predicted.voters_in_restart_order());
    }
    draft.push_together((on != is_on).then_some(ClientStep::SetAuth(on)))
}

/// Adds those of `users` that etcd does not have yet.
pub fn grant(draft: &mut Draft, users: impl IntoIterator<Item = User>) -> Result<(), Refusal> {
    let is_missing = |user: &User| !draft.predicted.auth.as_ref().is_some_and(|auth| auth.has(user));
    let missing: Vec<User> = users.into_iter().filter(is_missing).collect();
    draft.push_together((!missing.is_empty()).then_some(ClientStep::Grant(missing)))
}

/// Deletes those of the named users that etcd has.
pub fn revoke(draft: &mut Draft, names: impl IntoIterator<Item = String>) -> Result<(), Refusal> {
    let exists = |name: &String| draft.predicted.auth.as_ref().is_some_and(|auth| auth.users.contains_key(name));
    draft.push_together(names.into_iter().filter(exists).map(ClientStep::Revoke).collect::<Vec<_>>())
}

/// Gives an outside client its etcd user and writes its certificate files.
pub fn issue_outside_client(draft: &mut Draft, user: &User, files: &ClientFiles) -> Result<(), Refusal> {
    let auth = current_auth(draft)?;
    require_available(&auth, user)?;
    ca::require_signer(&draft.predicted, TrustDomain::Client)?;
    if draft.predicted.keys.next.client.is_some() {
        draft.warn(
            "the old CA still signs: issue this certificate again once `quorate certs rotate-ca` has run to its end",
        );
    }
    // The user is added even while auth is off, so that turning auth on does not lock this client out. A user with a
    // prefix is always granted again, because the prefix may have changed.
    if user.prefix.is_some() || !auth.has(user) {
        draft.push(ClientStep::Grant(vec![user.clone()]))?;
    }
    draft.push(ClientStep::WriteFiles(files.clone()))
}

pub fn revoke_outside_client(draft: &mut Draft, name: &str) -> Result<(), Refusal> {
    if !current_auth(draft)?.enabled {
        return Err(ClientRefusal::AuthOff { needed_by: "revoking" }.into());
    }
    revoke(draft, [name.into()])
}

fn current_auth(draft: &Draft) -> Result<Auth, Refusal> {
    Ok(draft.predicted.auth.clone().ok_or(GateRefusal::NoQuorum)?)
}

/// Requires that `user` can get just the access that is asked for, and that no other user's access changes with it.
fn require_available(auth: &Auth, user: &User) -> Result<(), ClientRefusal> {
    let name = user.name.clone();
    if user.prefix.is_some() && !auth.enabled {
        return Err(ClientRefusal::AuthOff { needed_by: "--prefix" });
    }
    if let Some(roles) = auth.users.get(&name).filter(|roles| roles.iter().any(|role| role != user.role())) {
        return Err(ClientRefusal::UserExists { name, roles: roles.iter().cloned().collect() });
    }
    let holders = auth.users.iter().filter(|(other, roles)| **other != name && roles.contains(&name));
    let users: Vec<String> = holders.map(|(other, _)| other.clone()).collect();
    if user.prefix.is_some() && !users.is_empty() { Err(ClientRefusal::RoleExists { name, users }) } else { Ok(()) }
}
