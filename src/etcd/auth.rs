//! etcd's users and roles. With auth on, the name in a client's certificate is its user.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use etcd_client::{LeaseGrantResponse, PermissionType, RoleRevokePermissionOptions, UserAddOptions};
use futures::future::try_join_all;

use super::{Api, ApiError, ApiErrorKind, ApiResult, error::tolerate};
use crate::{host::HostName, report::list, secret::Secret};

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
    /// The permissions of each role. Only `certs issue` reads any, and only those of the role that it is about.
    pub roles: BTreeMap<String, Vec<Permission>>,
    /// The users that may have another password than the one that `certs issue` is about to give them.
    pub other_passwords: BTreeSet<String>,
}

/// What a role may do with one range of keys.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Permission {
    pub key: String,
    /// False for a single key, and for a range that is not all the keys with one prefix.
    pub is_prefix: bool,
    pub may_read: bool,
    pub may_write: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct User {
    pub name: String,
    pub access: Access,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// The user has the role root.
    Root,
    /// The user may use the keys under these prefixes, through a role with the user's name.
    Keys { prefixes: BTreeSet<String>, read_only: bool },
}

impl Access {
    /// Returns true if this access includes the key, or any key that starts with it.
    pub fn reaches_into(&self, prefix: &str) -> bool {
        let Self::Keys { prefixes, .. } = self else { return true };
        prefixes.iter().any(|own| own.starts_with(prefix) || prefix.starts_with(own))
    }

    /// Returns true if a role with this access has exactly that permission, among others.
    pub fn has(&self, permission: &Permission) -> bool {
        let Self::Keys { prefixes, read_only } = self else { return false };
        permission.is_prefix
            && prefixes.contains(&permission.key)
            && permission.may_read
            && permission.may_write != *read_only
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => f.write_str("the role root"),
            Self::Keys { prefixes, read_only: false } => write!(f, "the keys under {}", list(prefixes)),
            Self::Keys { prefixes, read_only: true } => write!(f, "read access to the keys under {}", list(prefixes)),
        }
    }
}

impl From<&etcd_client::Permission> for Permission {
    fn from(permission: &etcd_client::Permission) -> Self {
        Self {
            key: String::from_utf8_lossy(permission.key()).into_owned(),
            is_prefix: permission.is_prefix(),
            may_read: permission.get_type() != PermissionType::Write as i32,
            may_write: permission.get_type() != PermissionType::Read as i32,
        }
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verbs = [(self.may_read, "read"), (self.may_write, "write")].into_iter().filter(|(may, _)| *may);
        write!(
            f,
            "{} {} {:?}",
            list(verbs.map(|(_, verb)| verb)),
            if self.is_prefix { "under" } else { "at" },
            self.key
        )
    }
}

impl User {
    pub fn root(name: impl Into<String>) -> Self {
        Self { name: name.into(), access: Access::Root }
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
        if self.access == Access::Root { ROOT } else { &self.name }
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

    /// Returns true while a member's server certificate names a user. Through etcd's gateway, a certificate without a
    /// name then gets the rights of that user.
    pub fn may_lend_rights(&self) -> bool {
        self.enabled && self.users.keys().any(|name| User::is_member_name(name))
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
        Ok(Auth { enabled, users: users.into_iter().collect(), ..Auth::default() })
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

    /// Returns the role's permissions. A role that does not exist has none.
    pub async fn permissions(&self, role: &str) -> ApiResult<Vec<Permission>> {
        match self.client.auth_client().role_get(role).await.map_err(ApiError::from) {
            Err(error) if error.kind == ApiErrorKind::RoleNotFound => Ok(Vec::new()),
            role => Ok(role?.permissions().iter().map(Permission::from).collect()),
        }
    }

    /// Succeeds if the user can log in with this password.
    pub async fn try_password(&self, name: &str, password: &Secret) -> ApiResult<()> {
        Ok(self.client.auth_client().authenticate(name.into(), password.expose().into()).await.map(drop)?)
    }

    pub async fn grant(&self, users: &[User]) -> ApiResult<()> {
        self.grant_with(users, None).await
    }

    /// A user that was made without a password can never get one, so a user with any other password is made anew.
    pub async fn grant_with_password(&self, user: &User, password: &Secret) -> ApiResult<()> {
        use ApiErrorKind::{AuthFailed, AuthNotEnabled, NoPassword};
        match self.try_password(&user.name, password).await {
            Err(error) if matches!(error.kind, AuthFailed | AuthNotEnabled | NoPassword) => {
                self.revoke(&user.name).await?
            }
            outcome => outcome?,
        }
        self.grant_with(std::slice::from_ref(user), Some(password)).await
    }

    /// The roles are granted last, so a user that has its role is complete.
    async fn grant_with(&self, users: &[User], password: Option<&Secret>) -> ApiResult<()> {
        let roles: BTreeMap<&str, &Access> = users.iter().map(|user| (user.role(), &user.access)).collect();
        let roles = try_join_all(roles.into_iter().map(|(role, access)| self.add_role(role, access)));
        futures::try_join!(roles, self.add_users(users, password))?;
        let grant = async |user: &User| self.client.auth_client().user_grant_role(&user.name, user.role()).await;
        Ok(try_join_all(users.iter().map(grant)).await.map(drop)?)
    }

    async fn add_role(&self, role: &str, access: &Access) -> ApiResult<()> {
        let mut auth = self.client.auth_client();
        tolerate(ApiErrorKind::RoleExists, auth.role_add(role).await)?;
        let Access::Keys { prefixes, read_only } = access else { return Ok(()) };
        let kind = if *read_only { PermissionType::Read } else { PermissionType::Readwrite };
        for prefix in prefixes {
            auth.role_grant_permission(role, etcd_client::Permission::new(kind, prefix.as_str()).with_prefix()).await?;
        }
        // The role may have been made for other keys.
        for other in auth.role_get(role).await?.permissions().iter().filter(|it| !access.has(&Permission::from(*it))) {
            let range = RoleRevokePermissionOptions::new().with_range_end(other.range_end());
            auth.role_revoke_permission(role, other.key(), Some(range)).await?;
        }
        Ok(())
    }

    /// Adds the users, and leaves nothing of them in etcd's read buffer.
    ///
    /// etcd 3.5 looks one entry past the end of that buffer, where it can find a user as the user was before it had its
    /// role. A member that applies the log at another pace than its peers then refuses requests that they carry out.
    /// The buffer is dropped at the second commit after its last write, and revoking a lease makes every member commit.
    async fn add_users(&self, users: &[User], password: Option<&Secret>) -> ApiResult<()> {
        let add = async |user: &User| {
            let options = password.is_none().then(|| UserAddOptions::new().with_no_pwd());
            let added =
                self.client.auth_client().user_add(&user.name, password.map_or("", Secret::expose), options).await;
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
