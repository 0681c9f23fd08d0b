//! How to log in to one host, as far as the inventory says.

use std::path::PathBuf;

use crate::secret::Secret;

/// What is `None` here comes from the command line, then the user's ssh config, then OpenSSH's defaults.
#[derive(Clone, Default)]
pub struct Login {
    pub user: Option<String>,
    pub port: Option<u16>,
    pub key: Option<PathBuf>,
    /// `[user@]host[:port]`, or several joined by commas, as ProxyJump takes them.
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
    /// The inventory holds it encrypted, so it is asked for if it turns out to be needed.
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
