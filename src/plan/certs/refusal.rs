//! Why nothing can be signed, rotated, issued or revoked, as data; and its wording.

use std::collections::BTreeSet;

use crate::{
    error::{Error, ErrorId},
    host::HostName,
    pki::TrustDomain,
    plan::Refusal,
    report::list,
    state::Unready,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CertRefusal {
    OwnCa(Unready),
    /// The inventory names another CA than the cluster's, whose key is not at hand.
    CaChanged,
    CaExpired(TrustDomain),
    /// These members serve, and would turn away what the state folder's CA signs.
    Distrusted(Vec<HostName>),
    /// These members can neither be restarted nor be spared.
    InTheWay(Vec<HostName>),
    /// These do not answer, and there is no quorum to remove them with.
    Absent(Vec<HostName>),
    /// `--finish` before the new CA signs.
    NotSwitched,
    /// `--finish` while these are, or may be, still under the old CA.
    HandOffBehind(BTreeSet<String>),
    AuthOff {
        needed_by: &'static str,
    },
    /// The user exists, with other roles than it is to get.
    OtherAccess {
        name: String,
        roles: Vec<String>,
    },
    /// The role that would be named after this client is other users' too.
    SharedRole {
        name: String,
        users: Vec<String>,
    },
}

impl From<CertRefusal> for Refusal {
    fn from(why: CertRefusal) -> Self {
        Self::Certs(why)
    }
}

impl From<CertRefusal> for Error {
    fn from(why: CertRefusal) -> Self {
        let rotate = "run `quorate certs rotate-ca`";
        match why {
            CertRefusal::OwnCa(unready) => unready.into(),
            CertRefusal::CaChanged => Self::refused(
                ErrorId::CaChanged,
                "a certificate must be signed, and pki.ca_cert is not the cluster's CA",
            )
            .help(format!("name the cluster's CA again, or {rotate} to move to this one")),
            CertRefusal::CaExpired(domain) => {
                let whose = domain.pick("clients'", "peers'");
                Self::refused(
                    ErrorId::CaExpired,
                    format!("a certificate must be signed, and the {whose} CA has expired"),
                )
                .help(rotate)
            }
            CertRefusal::Distrusted(hosts) => {
                let message = format!("a certificate must be signed, and {} would not trust its CA", list(hosts));
                Self::refused(ErrorId::CaDistrusted, message).help(rotate)
            }
            CertRefusal::InTheWay(hosts) => {
                let names = hosts.iter().map(HostName::as_str).collect::<Vec<_>>().join(" ");
                Self::refused(
                    ErrorId::Degraded,
                    format!("a rotation restarts every member, and cannot count on {}", list(hosts)),
                )
                .help(format!("mend that, or run `quorate member remove {names}`; then run this again"))
            }
            CertRefusal::Absent(hosts) => Self::refused(
                ErrorId::NoQuorum,
                format!("the cluster has no quorum, and no answer comes from {}", list(hosts)),
            )
            .help(format!("bring every host back, or {rotate} with --take-over to go on without")),
            CertRefusal::NotSwitched => {
                Self::refused(ErrorId::RotationUnfinished, "the old CA cannot be dropped before the new one signs")
                    .help(format!("{rotate} without --finish first"))
            }
            CertRefusal::HandOffBehind(places) => {
                let message = format!("the hand-off is not known to have left the old CA: {}", list(places));
                Self::refused(ErrorId::RotationUnfinished, message).help(format!(
                    "{rotate} without --finish first; take a host that is gone for good out of the inventory"
                ))
            }
            CertRefusal::AuthOff { needed_by } => Self::refused(
                ErrorId::AuthOff,
                format!("{needed_by} needs etcd's auth: without it, every certificate of the CA may do anything"),
            )
            .help("set `etcd.auth: true` in the inventory and run `quorate up`"),
            CertRefusal::OtherAccess { name, roles } => Self::refused(
                ErrorId::UserExists,
                format!("the etcd user {name} exists, with the roles: {}", list(roles)),
            )
            .help(format!("choose another name, or run `quorate certs revoke {name}` first")),
            CertRefusal::SharedRole { name, users } => Self::refused(
                ErrorId::RoleExists,
                format!("the etcd role {name} exists, and is held by {}", list(users)),
            )
            .help("choose another name"),
        }
    }
}
