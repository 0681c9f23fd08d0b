//! Why an outside client cannot be issued or revoked, and the error that tells the operator.

use crate::{
    error::{Error, ErrorId},
    plan::Refusal,
    report::list,
};

pub enum ClientRefusal {
    AuthOff {
        needed_by: &'static str,
    },
    /// A member's server certificate still names a user, whose rights a certificate without a name would get.
    GatewayLendsRights,
    /// The user exists with other roles than it would get.
    UserExists {
        name: String,
        roles: Vec<String>,
    },
    /// Other users hold the role that would be named after this client.
    RoleExists {
        name: String,
        users: Vec<String>,
    },
}

impl From<ClientRefusal> for Refusal {
    fn from(refusal: ClientRefusal) -> Self {
        Self::from(match refusal {
            ClientRefusal::AuthOff { needed_by } => Error::refused(
                ErrorId::AuthOff,
                format!(
                    "{needed_by} needs etcd's auth: while auth is off, every certificate from the CA may do anything"
                ),
            )
            .help("set `etcd.auth: true` in the inventory and run `quorate up`"),
            ClientRefusal::GatewayLendsRights => Error::refused(
                ErrorId::GatewayRights,
                "through etcd's gateway, a certificate without a name would get the rights of a member",
            )
            .help("first run `quorate up`, which takes those rights away"),
            ClientRefusal::UserExists { name, roles } => Error::refused(
                ErrorId::UserExists,
                format!("the etcd user {name} exists, with the roles: {}", list(roles)),
            )
            .help(format!("choose another name, or run `quorate certs revoke {name}` first")),
            ClientRefusal::RoleExists { name, users } => Error::refused(
                ErrorId::RoleExists,
                format!("the etcd role {name} exists, and is held by {}", list(users)),
            )
            .help("choose another name"),
        })
    }
}
