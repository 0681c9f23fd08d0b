//! The facts that the planner needs about a certificate in use. They do not include its private key.

use std::collections::BTreeSet;

use super::{Certificate, Request, Usage};
use crate::{host::Address, secret::Secret};

/// A certificate with fewer seconds than this left is due for renewal.
pub const RENEW_BEFORE: i64 = 30 * 86_400;

/// A CA's fingerprint.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct CaId(pub String);

impl From<&Certificate> for CaId {
    fn from(ca: &Certificate) -> Self {
        Self(ca.fingerprint())
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Leaf {
    pub name: String,
    pub sans: BTreeSet<Address>,
    pub not_before: i64,
    pub not_after: i64,
    /// The known CA that signed the certificate. If that CA was renewed with the same key, this is the newest renewal.
    pub issuer: Option<CaId>,
    /// Whether a renewed certificate would expire later than this one. A certificate cannot outlast its CA.
    pub extendable: bool,
    /// The certificate's usage, or `None` if it does not allow client authentication.
    pub usage: Option<Usage>,
    pub has_key: bool,
}

impl Leaf {
    pub fn new<'a>(cert: &Certificate, key: Option<&Secret>, cas: impl Iterator<Item = &'a Certificate>) -> Self {
        let issuer = cas.filter(|ca| cert.is_signed_by(ca)).max_by_key(|ca| ca.recency());
        Self {
            name: cert.common_name.clone(),
            sans: cert.sans.clone(),
            not_before: cert.not_before,
            not_after: cert.not_after,
            issuer: issuer.map(CaId::from),
            extendable: issuer.is_none_or(|ca| ca.not_after > cert.not_after),
            usage: cert.client_auth.then_some(if cert.server_auth { Usage::ServerAndClient } else { Usage::Client }),
            has_key: key.is_some_and(|key| cert.matches(key)),
        }
    }

    /// Predicts the certificate that would be issued now for `request`.
    pub fn predicted(request: &Request, issuer: Option<CaId>, now: i64) -> Self {
        Self {
            name: request.common_name.clone(),
            sans: request.sans.clone(),
            not_before: now,
            not_after: now + 12 * RENEW_BEFORE,
            issuer,
            extendable: true,
            usage: Some(request.usage),
            has_key: true,
        }
    }

    /// Returns why a handshake with this certificate would fail at a port that trusts the CAs in `trusted`. The text
    /// completes the sentence "the certificate ...".
    pub fn flaw(&self, usage: Usage, trusted: &BTreeSet<CaId>, now: i64) -> Option<&'static str> {
        let flaws = [
            (!self.has_key, "does not match its key"),
            (!self.issuer.as_ref().is_some_and(|issuer| trusted.contains(issuer)), "is from another CA"),
            (self.not_after < now, "has expired"),
            (self.not_before > now, "is not yet valid"),
            (![Some(usage), Some(Usage::ServerAndClient)].contains(&self.usage), "has the wrong key usage"),
        ];
        flaws.into_iter().find_map(|(holds, flaw)| holds.then_some(flaw))
    }

    pub fn expires_soon(&self, now: i64) -> bool {
        self.not_after - now < RENEW_BEFORE
    }

    pub fn is_due(&self, now: i64) -> bool {
        self.expires_soon(now) && self.extendable
    }
}
