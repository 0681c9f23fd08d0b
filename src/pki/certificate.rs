//! Parses certificates, and checks which CA signed them.

use std::{collections::BTreeSet, net::IpAddr};

use aws_lc_rs::digest::{SHA256, digest};
use rustls::pki_types::CertificateDer;
use x509_parser::{certificate::X509Certificate, extensions::GeneralName, parse_x509_certificate};

use super::{key, tls};
use crate::{host::Address, secret::Secret};

const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";

/// A parsed X.509 certificate. Its times are Unix seconds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Certificate {
    pub common_name: String,
    pub organisation: String,
    pub sans: BTreeSet<Address>,
    pub not_before: i64,
    pub not_after: i64,
    pub is_ca: bool,
    /// Whether a server may use the certificate. Without an extended key usage, both servers and clients may.
    pub server_auth: bool,
    pub client_auth: bool,
    der: CertificateDer<'static>,
}

impl Certificate {
    /// Parses a bundle or a chain. Blocks that do not parse are skipped.
    pub fn parse_all(pem: &str) -> Vec<Self> {
        pem.split_inclusive(END)
            .filter_map(|text| pem::parse(text.get(text.rfind(BEGIN)?..)?).ok())
            .filter_map(|block| Self::from_der(block.into_contents()))
            .collect()
    }

    /// Parses the first certificate in the text.
    pub fn parse(pem: &str) -> Option<Self> {
        Self::parse_all(pem).into_iter().next()
    }

    pub(super) fn from_der(der: Vec<u8>) -> Option<Self> {
        let (_, x509) = parse_x509_certificate(&der).ok()?;
        let names = x509.subject_alternative_name().ok()?.map(|extension| &extension.value.general_names);
        let usage = x509.extended_key_usage().ok()?.map(|extension| extension.value);
        // If there are several common names, Go takes the last, so the last one is the etcd user.
        let common_name = x509.subject().iter_common_name().last().and_then(|name| name.as_str().ok());
        let organisation = x509.subject().iter_organization().last().and_then(|name| name.as_str().ok());
        Some(Self {
            organisation: organisation.unwrap_or_default().to_owned(),
            common_name: common_name.unwrap_or_default().to_owned(),
            sans: names.into_iter().flatten().filter_map(address).collect(),
            not_before: x509.validity().not_before.timestamp(),
            not_after: x509.validity().not_after.timestamp(),
            is_ca: x509.is_ca(),
            server_auth: usage.is_none_or(|usage| usage.any || usage.server_auth),
            client_auth: usage.is_none_or(|usage| usage.any || usage.client_auth),
            der: der.clone().into(),
        })
    }

    pub fn pem(&self) -> String {
        let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        pem::encode_config(&pem::Pem::new("CERTIFICATE", self.der.to_vec()), config)
    }

    /// Returns the certificate's SHA-256 in hex.
    pub fn fingerprint(&self) -> String {
        hex::encode(digest(&SHA256, &self.der))
    }

    /// Returns whether the certificate names `ca` as its issuer and carries a signature by the key of `ca`.
    pub fn is_signed_by(&self, ca: &Self) -> bool {
        let (Some(x509), Some(ca)) = (self.x509(), ca.x509()) else { return false };
        let key = &ca.public_key().subject_public_key.data;
        // The check uses rustls's algorithms, because x509-parser does not support P-521.
        x509.issuer().as_raw() == ca.subject().as_raw()
            && tls::provider().signature_verification_algorithms.all.iter().any(|algorithm| {
                algorithm.verify_signature(key, x509.tbs_certificate.as_ref(), &x509.signature_value.data).is_ok()
            })
    }

    /// Returns whether the certificate belongs to the private key `key`.
    pub fn matches(&self, key: &Secret) -> bool {
        let (Some(x509), Ok(pair)) = (self.x509(), key::pair(key)) else { return false };
        *x509.public_key().subject_public_key.data == *pair.public_key_raw()
    }

    /// Returns whether both certificates have the same subject and public key, as a CA and its renewal may. A leaf that
    /// one of them signed then also verifies under the other.
    pub fn has_name_and_key_of(&self, other: &Self) -> bool {
        let (Some(one), Some(other)) = (self.x509(), other.x509()) else { return false };
        one.subject().as_raw() == other.subject().as_raw() && one.public_key().raw == other.public_key().raw
    }

    /// Returns a sort key that orders the certificates of one CA from oldest to newest.
    pub fn recency(&self) -> (i64, i64) {
        (self.not_before, self.not_after)
    }

    /// Returns whether the certificate names itself as its issuer.
    pub(super) fn is_root(&self) -> bool {
        self.x509().is_some_and(|x509| x509.issuer().as_raw() == x509.subject().as_raw())
    }

    pub(super) fn der(&self) -> &CertificateDer<'static> {
        &self.der
    }

    pub(super) fn x509(&self) -> Option<X509Certificate<'_>> {
        parse_x509_certificate(&self.der).ok().map(|(_, x509)| x509)
    }
}

fn address(name: &GeneralName<'_>) -> Option<Address> {
    match *name {
        GeneralName::DNSName(name) => Some(Address::Name(name.to_ascii_lowercase())),
        GeneralName::IPAddress(bytes) => <[u8; 4]>::try_from(bytes)
            .map(IpAddr::from)
            .or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from))
            .ok()
            .map(Address::Ip),
        _ => None,
    }
}
