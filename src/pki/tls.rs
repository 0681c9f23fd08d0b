//! Builds rustls's settings and verifiers from certificates.

use std::{sync::Arc, time::Duration};

use rustls::{ClientConfig, RootCertStore, crypto::CryptoProvider, pki_types::UnixTime, server::WebPkiClientVerifier};

use super::{Certificate, Identity, key};
use crate::error::{Error, ErrorId, Result};

/// Returns the settings of a TLS client that presents `identity` and trusts only the CAs in `trusted`. Each of those
/// may be a root or an intermediate.
pub fn client_config(identity: &Identity, trusted: &[Certificate]) -> Result<ClientConfig> {
    let chain = Certificate::parse_all(&identity.cert).iter().map(|cert| cert.der().clone()).collect();
    let key = key::der(&identity.key)?;
    ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_root_certificates(anchors(trusted)?).with_client_auth_cert(chain, key))
        .map_err(|error| Error::failed(ErrorId::Certificate, format!("cannot use the certificates for TLS: {error}")))
}

/// Checks a client's certificate as a server that trusts `ca` would.
pub(super) fn verify(leaf: &Certificate, ca: &Certificate, now: i64) -> Result<(), Box<dyn std::error::Error>> {
    let anchors = Arc::new(anchors(std::slice::from_ref(ca))?);
    let now = UnixTime::since_unix_epoch(Duration::from_secs(now.try_into()?));
    WebPkiClientVerifier::builder_with_provider(anchors, provider()).build()?.verify_client_cert(
        leaf.der(),
        &[],
        now,
    )?;
    Ok(())
}

/// Returns the crypto provider. It is always passed explicitly, because rustls panics if it must choose between two.
pub(super) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

fn anchors(trusted: &[Certificate]) -> Result<RootCertStore, rustls::Error> {
    let mut store = RootCertStore::empty();
    trusted.iter().try_for_each(|ca| store.add(ca.der().clone()))?;
    Ok(store)
}
