//! Parses and generates private keys.

use rcgen::KeyPair;
use rustls::pki_types::{PrivateKeyDer, pem::PemObject};

use crate::{
    error::{Error, ErrorId, Result},
    secret::Secret,
};

/// Returns the first private key in the text, which may be PKCS#8, PKCS#1 or SEC1. Other blocks, such as `EC
/// PARAMETERS`, are skipped.
pub fn der(pem: &Secret) -> Result<PrivateKeyDer<'static>> {
    let text = pem.expose();
    if text.contains("BEGIN ENCRYPTED PRIVATE KEY") || text.contains("Proc-Type: 4,ENCRYPTED") {
        return Err(Error::usage(ErrorId::Key, "the private key is encrypted")
            .help("give a copy without its passphrase: `openssl pkey -in KEY -out COPY`"));
    }
    // The parser's own error is dropped, because it may quote the key.
    PrivateKeyDer::from_pem_slice(text.as_bytes()).map_err(|_| {
        Error::usage(ErrorId::Key, "the key file holds no private key in PEM")
            .help("it needs a block that starts with `-----BEGIN` and names a `PRIVATE KEY`")
    })
}

pub fn pair(pem: &Secret) -> Result<KeyPair> {
    KeyPair::try_from(&der(pem)?).map_err(|_| {
        Error::usage(ErrorId::Key, "the private key is damaged, or of a kind that quorate cannot use")
            .help("use RSA of 2048 to 8192 bits, or ECDSA on P-256, P-384 or P-521")
    })
}

/// Generates a P-256 key.
pub fn generate() -> Result<Secret> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
        .map(|pair| Secret::new(pair.serialize_pem()))
        .map_err(|error| Error::failed(ErrorId::Key, format!("cannot generate a key: {error}")))
}

/// Generates a P-256 key, and returns it with its public half.
pub fn generate_key_pair() -> Result<(Secret, String)> {
    let private = generate()?;
    let public = pair(&private)?.public_key_pem();
    Ok((private, public))
}
