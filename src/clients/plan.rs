//! Plans who may use the cluster: certificates for clients, and etcd's users.

use super::{ClientCertificate, ClientRole, ClientStep, member_users::etcdctl_user};
use crate::{
    ca,
    etcd::{ROOT, User},
    observe::Observed,
    pki::{TrustDomain, Usage},
    plan::{Draft, Refusal},
    report::list,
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
    let Some(auth) = draft.predicted.auth.clone() else { return Ok(()) };
    let on = draft.cluster.etcd.auth.unwrap_or(auth.enabled);
    if on && !auth.enabled {
        draft.warn(
            "with auth on, a certificate needs an etcd user of its name, and a client of etcd's HTTP gateway, such as \
             Patroni or APISIX, needs a password: first give each such client its files with `quorate certs issue NAME --password`",
        );
    } else if !on && auth.enabled {
        let confined = match list(auth.confined_users()) {
            names if names.is_empty() => names,
            names => format!(", also those of {names}, which can now use only their own keys,"),
        };
        draft.warn_and_ask_on_terminal(format!(
            "with auth off, every certificate from the CA{confined} may read and write every key, and so may every revoked one"
        ));
    }
    set_auth(draft, on)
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
