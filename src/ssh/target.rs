//! What the inventory says about how to log in to one host.

use std::path::PathBuf;

use crate::secret::Secret;

/// A field that is `None` is taken from the command line, then from the user's ssh config, then from OpenSSH's
/// defaults.
#[derive(Clone, Default)]
pub struct Login {
    pub user: Option<String>,
    pub port: Option<u16>,
    pub key: Option<PathBuf>,
    /// The bastion as `[user@]host[:port]`, or several bastions joined by commas, as ProxyJump takes them.
    pub bastion: Option<String>,
    /// Further arguments of OpenSSH's client, from `ansible_ssh_common_args`.
    pub arguments: Vec<String>,
    pub password: Option<Password>,
    pub sudo_password: Option<Password>,
    /// The host is the controller itself, and is reached without SSH.
    pub local: bool,
}

#[derive(Clone)]
pub enum Password {
    Given(Secret),
    /// The inventory holds the password encrypted, so the operator is asked for the password if it is needed.
    Vaulted,
}

#[derive(Clone)]
pub struct Target {
    /// The host's name in the inventory, for messages.
    pub name: String,
    /// An address, a DNS name or an alias of the ssh config.
    pub address: String,
    pub login: Login,
}
