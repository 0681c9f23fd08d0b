//! Reads and issues certificates, and builds TLS settings from them.

mod authority;
mod certificate;
mod issuer_name;
mod key;
mod leaf;
#[cfg(test)]
mod tests;
mod tls;
mod trust_domain;

pub use authority::{Authority, LEAF_LIFETIME, Request, Subject, Usage, date};
pub use certificate::Certificate;
pub use key::generate_key_pair;
pub use leaf::{CaId, Leaf, RENEW_BEFORE};
pub use tls::client_config;
pub use trust_domain::{PerTrustDomain, TrustDomain};

use crate::secret::Secret;

/// A certificate and its private key, both in PEM.
#[derive(Clone)]
pub struct Identity {
    /// The certificate, followed by its issuing chain if the CA is an intermediate.
    pub cert: String,
    pub key: Secret,
}
