//! Issues the clients' certificates, and changes etcd's users.

use std::io::ErrorKind;

use async_trait::async_trait;

use super::{ClientRole, ClientStep};
use crate::{
    apply::{Apply, Perform, leader::ask_leader},
    error::Result,
    etcd::User,
    host::{Change, File, HostName},
    pki::{Certificate, Identity, TrustDomain},
    secret::Secret,
    storage::cannot,
};

#[async_trait(?Send)]
impl Perform for ClientStep {
    async fn perform(&self, apply: &Apply<'_>) -> Result<()> {
        match self {
            Self::IssueAdmin => apply.observer.keyring.issue_admin(apply.now()),
            Self::WriteFiles(files) => files.issue(&apply.observer.keyring, apply.now()),
            Self::Grant(users) => ask_leader(apply, async |api| api.grant(users).await).await,
            Self::GrantWithPassword(user, files) => {
                let password = files
                    .read_password()?
                    .ok_or_else(|| cannot("read", &files.password(), &ErrorKind::NotFound.into()))?;
                ask_leader(apply, async |api| api.grant_with_password(user, &password).await).await
            }
            Self::Revoke(name) => {
                // Without an admin certificate, our own connections may have been made as this very user.
                if User::is_member_name(name) {
                    apply
                        .observer
                        .last()
                        .members
                        .iter()
                        .for_each(|member| apply.observer.disconnect_etcd(&member.host));
                }
                ask_leader(apply, async |api| api.revoke(name).await).await
            }
            Self::SetAuth(on) => ask_leader(apply, async |api| api.set_auth(*on).await).await,
        }
    }
}

/// Issues a certificate for `role`. `current` is the client's present certificate and key, if it has both.
pub fn issue_certificate(apply: &Apply<'_>, role: ClientRole, current: Option<(&str, &str)>) -> Result<Identity> {
    let current = current.map(|(cert, key)| Identity { cert: cert.into(), key: Secret::new(key) });
    let current = current.filter(|own| Certificate::parse(&own.cert).is_some_and(|cert| cert.matches(&own.key)));
    let now = apply.now();
    apply.observer.keyring.signer(TrustDomain::Client, now)?.renew(&role.request(), current.as_ref(), now)
}

/// Extends `change` to make the client trust the state folder's CAs.
pub fn add_ca_to_change(apply: &Apply<'_>, change: &mut Change, role: ClientRole) -> Result<()> {
    let [ca, ..] = role.paths();
    change.file(File::public(ca, apply.observer.keyring.bundle(TrustDomain::Client)?));
    Ok(())
}

/// Extends `change` to give the client on `host` a new certificate. A key that others could read is not used again.
pub async fn add_certificate_to_change(
    apply: &Apply<'_>,
    change: &mut Change,
    host: &HostName,
    role: ClientRole,
) -> Result<()> {
    let [_, cert, key] = role.paths();
    let files = apply.observer.fleet.host(host)?.files([cert, key]).await?;
    let current = files.get(cert).zip(files.get(key).filter(|key| key.is_private_to_root()));
    let issued = issue_certificate(apply, role, current.map(|(cert, key)| (&*cert.content, &*key.content)))?;
    change.file(File::private(key, "root", issued.key.expose())).file(File::public(cert, issued.cert));
    Ok(())
}
