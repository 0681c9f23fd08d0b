//! The steps that issue certificates on the controller and change etcd's users.
#![deny(clippy::wildcard_enum_match_arm)]

use std::{collections::BTreeMap, fmt, slice};

use super::ClientFiles;
use crate::{
    etcd::{Access, User},
    gate::Risk,
    host::HostName,
    observe::Observed,
    pki::Leaf,
    plan::Action,
    report::list,
    state::Keyring,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ClientStep {
    IssueAdmin,
    /// Writes an outside client's certificate, key and CA file.
    WriteFiles(ClientFiles),
    /// Adds these users in one step, because etcd must know all of them before any gets its role.
    Grant(Vec<User>),
    /// Adds this user with the password that `WriteFiles` has written.
    GrantWithPassword(User, ClientFiles),
    /// Deletes the user of this name.
    Revoke(String),
    SetAuth(bool),
}

impl Action for ClientStep {
    fn host(&self) -> Option<&HostName> {
        match self {
            Self::IssueAdmin
            | Self::WriteFiles(_)
            | Self::Grant(_)
            | Self::GrantWithPassword(..)
            | Self::Revoke(_)
            | Self::SetAuth(_) => None,
        }
    }

    /// Members talk to each other through the peer port, where etcd's users play no part.
    fn risk(&self) -> Risk {
        match self {
            Self::IssueAdmin
            | Self::WriteFiles(_)
            | Self::Grant(_)
            | Self::GrantWithPassword(..)
            | Self::Revoke(_)
            | Self::SetAuth(_) => Risk::None,
        }
    }

    fn changes_anything(&self) -> bool {
        true
    }

    fn predict(&self, cluster: &mut Observed) {
        match self {
            Self::IssueAdmin => {
                let issuer = cluster.keys.signer.client.clone();
                cluster.keys.admin = Some(Leaf::predicted(&Keyring::admin_request(), issuer, cluster.now));
            }
            Self::WriteFiles(_) => {}
            Self::Grant(users) => cluster.auth.get_or_insert_default().grant(users),
            Self::GrantWithPassword(user, _) => cluster.auth.get_or_insert_default().grant(slice::from_ref(user)),
            Self::Revoke(name) => drop(cluster.auth.get_or_insert_default().users.remove(name)),
            Self::SetAuth(on) => cluster.auth.get_or_insert_default().enabled = *on,
        }
    }
}

impl fmt::Display for ClientStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::IssueAdmin => f.write_str("issue the admin certificate"),
            Self::WriteFiles(files) => {
                let password = if files.has_password { format!(", {}.password", files.name) } else { String::new() };
                write!(f, "write {0}.crt, {0}.key{password} and ca.crt in {1}", files.name, files.folder.display())
            }
            Self::Grant(users) => write!(f, "give {}", describe_grants(users)),
            Self::GrantWithPassword(user, _) => {
                write!(f, "give {}, with that password", describe_grants(slice::from_ref(user)))
            }
            Self::Revoke(name) => write!(f, "delete the etcd user {name}"),
            Self::SetAuth(on) => write!(f, "turn etcd's auth {}", if *on { "on" } else { "off" }),
        }
    }
}

fn describe_grants(users: &[User]) -> String {
    let mut names_by_access: BTreeMap<&Access, Vec<&str>> = BTreeMap::new();
    users.iter().for_each(|user| names_by_access.entry(&user.access).or_default().push(&user.name));
    list(names_by_access.iter().map(|(access, names)| {
        format!("the etcd {} {} {access}", if names.len() == 1 { "user" } else { "users" }, list(names))
    }))
}
