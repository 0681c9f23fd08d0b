//! etcd's users and roles. With auth on, the name in a client's certificate is its user.

use std::collections::{BTreeMap, BTreeSet};

use etcd_client::{LeaseGrantResponse, Permission, RoleRevokePermissionOptions, UserAddOptions};
use futures::future::try_join_all;

use super::{Api, ApiError, ApiErrorKind, ApiResult, error::tolerate};
use crate::host::HostName;

/// This is the name of the admin certificate's user, and of the role that may do anything. etcd needs both to turn auth
/// on.
pub const ROOT: &str = "root";

const MEMBER_PREFIX: &str = "member:";
const ETCDCTL_PREFIX: &str = "etcdctl:";

/// The leases that `add_users` takes last longer than any request.
const LEASE_SECONDS: i64 = 60;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Auth {
    pub enabled: bool,
    /// Each user's roles.
    pub users: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct User {
    pub name: String,
    /// The user may read and write the keys under this prefix, through a role with the user's name. A user without a
    /// prefix gets the role root.
    pub prefix: Option<String>,
}

impl User {
    pub fn root(name: impl Into<String>) -> Self {
        Self { name: name.into(), prefix: None }
    }

    /// Returns the user of the certificate for etcdctl on a member's host.
    pub fn etcdctl(host: &HostName) -> Self {
        Self::root(format!("{ETCDCTL_PREFIX}{host}"))
    }

    /// Returns true if `name` is one that `User::etcdctl` makes.
    pub fn is_etcdctl_name(name: &str) -> bool {
        name.starts_with(ETCDCTL_PREFIX)
    }

    /// Returns the user that a member's server certificate names. It should exist only for as long as etcdctl on that
    /// host has no certificate of its own.
    pub fn member(host: &HostName) -> Self {
        Self::root(format!("{MEMBER_PREFIX}{host}"))
    }

    /// Returns true if `name` is one that `User::member` makes.
    pub fn is_member_name(name: &str) -> bool {
        name.starts_with(MEMBER_PREFIX)
    }

    pub fn role(&self) -> &str {
        if self.prefix.is_some() { &self.name } else { ROOT }
    }
}

impl Auth {
    pub fn has(&self, user: &User) -> bool {
        self.users.get(&user.name).is_some_and(|roles| roles.contains(user.role()))
    }

    /// Returns the users that have a role, but not the role root.
    pub fn confined_users(&self) -> impl Iterator<Item = &str> {
        let confined = self.users.iter().filter(|(_, roles)| !roles.is_empty() && !roles.contains(ROOT));
        confined.map(|(name, _)| name.as_str())
    }

    /// Predicts the effect of `Api::grant`.
    pub fn grant(&mut self, users: &[User]) {
        for user in users {
            self.users.entry(user.name.clone()).or_default().insert(user.role().into());
        }
    }
}

impl Api {
    pub async fn auth(&self) -> ApiResult<Auth> {
        let names = self.client.auth_client().user_list().await?.users().to_vec();
        let roles = |name: String| async {
            let user = self.client.auth_client().user_get(name.clone()).await?;
            Ok::<_, ApiError>((name, user.roles().iter().cloned().collect()))
        };
        let may_be_on = names.iter().any(|name| name == ROOT);
        let enabled = async { if may_be_on { self.auth_is_enabled().await } else { Ok(false) } };
        let (users, enabled) = futures::try_join!(try_join_all(names.into_iter().map(roles)), enabled)?;
        Ok(Auth { enabled, users: users.into_iter().collect() })
    }

    /// etcd 3.4 has no request for the state of auth, but every version reveals it in the answer to an empty login.
    async fn auth_is_enabled(&self) -> ApiResult<bool> {
        let login = self.client.auth_client().authenticate(String::new(), String::new()).await;
        match login.map_err(ApiError::from) {
            Err(error) if error.kind == ApiErrorKind::AuthNotEnabled => Ok(false),
            Err(error) if error.kind != ApiErrorKind::AuthFailed => Err(error),
            _ => Ok(true),
        }
    }

    /// The roles are granted last, so a user that has its role is complete.
    pub async fn grant(&self, users: &[User]) -> ApiResult<()> {
        let roles: BTreeMap<&str, Option<&str>> = users.iter().map(|u| (u.role(), u.prefix.as_deref())).collect();
        let roles = try_join_all(roles.into_iter().map(|(role, prefix)| self.add_role(role, prefix)));
        futures::try_join!(roles, self.add_users(users))?;
        let grant = async |user: &User| self.client.auth_client().user_grant_role(&user.name, user.role()).await;
        Ok(try_join_all(users.iter().map(grant)).await.map(drop)?)
    }

    async fn add_role(&self, role: &str, prefix: Option<&str>) -> ApiResult<()> {
        let mut auth = self.client.auth_client();
        tolerate(ApiErrorKind::RoleExists, auth.role_add(role).await)?;
        let Some(prefix) = prefix else { return Ok(()) };
        auth.role_grant_permission(role, Permission::read_write(prefix).with_prefix()).await?;
        // The role may have been made for another prefix.
        for other in auth.role_get(role).await?.permissions() {
            if other.key() != prefix.as_bytes() {
                let range = RoleRevokePermissionOptions::new().with_range_end(other.range_end());
                auth.role_revoke_permission(role, other.key(), Some(range)).await?;
            }
        }
        Ok(())
    }

    /// Adds the users, and leaves nothing of them in etcd's read buffer.
    ///
    /// etcd 3.5 looks one entry past the end of that buffer, where it can find a user as the user was before it had its
    /// role. A member that applies the log at another pace than its peers then refuses requests that they carry out.
    /// The buffer is dropped at the second commit after its last write, and revoking a lease makes every member commit.
    async fn add_users(&self, users: &[User]) -> ApiResult<()> {
        let add = async |user: &User| {
            let options = Some(UserAddOptions::new().with_no_pwd());
            let added = self.client.auth_client().user_add(&user.name, "", options).await;
            tolerate(ApiErrorKind::UserExists, added)
        };
        let lease = async || self.client.lease_client().grant(LEASE_SECONDS, None).await;
        let (added, leases) = futures::join!(try_join_all(users.iter().map(add)), try_join_all([lease(), lease()]));
        added?;
        let revoke = async |lease: LeaseGrantResponse| self.client.lease_client().revoke(lease.id()).await;
        // A full database grants no lease, and that must not stand in the way of a repair.
        let revoked = async { try_join_all(leases?.into_iter().map(revoke)).await.map(drop) };
        tolerate(ApiErrorKind::NoSpace, revoked.await)
    }

    pub async fn revoke(&self, name: &str) -> ApiResult<()> {
        tolerate(ApiErrorKind::UserNotFound, self.client.auth_client().user_delete(name).await)
    }

    pub async fn set_auth(&self, on: bool) -> ApiResult<()> {
        let mut auth = self.client.auth_client();
        Ok(if on { auth.auth_enable().await.map(drop) } else { auth.auth_disable().await.map(drop) }?)
    }
}
