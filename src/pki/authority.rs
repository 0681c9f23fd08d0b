//! A certificate authority (CA) with its key: generates one, loads the user's, and signs certificates.

use std::{collections::BTreeSet, fmt::Display, time::Duration};

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyIdMethod,
    KeyUsagePurpose, SanType,
};
use time::{OffsetDateTime, format_description::well_known::Rfc3339};
use x509_parser::extensions::ParsedExtension;

use super::{Certificate, Identity, issuer_name, key, tls};
use crate::{
    error::{Error, ErrorId, Result},
    host::Address,
    random,
    secret::Secret,
};

const DAY: i64 = 86_400;
const CA_LIFETIME: i64 = 3_653 * DAY;
pub const LEAF_LIFETIME: i64 = 365 * DAY;
/// A new certificate starts this many seconds in the past, so that a host whose clock is behind accepts it.
const BACKDATING: i64 = 3_600;
/// A CA may start this many seconds after `now`. `now` comes from the slowest clock, so a CA that was made a moment ago
/// can seem to start in the future.
const CLOCK_SKEW: i64 = 60;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    Client,
    /// A member needs both usages, because etcd connects to itself and to its peers with its serving certificates.
    ServerAndClient,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Request {
    pub common_name: String,
    pub sans: BTreeSet<Address>,
    pub usage: Usage,
}

/// Whom a client certificate is for. etcd takes the common name for the user, and ignores the organisation.
#[derive(Debug, Clone, Copy)]
pub struct Subject<'a> {
    pub common_name: Option<&'a str>,
    pub organisation: Option<&'a str>,
}

#[derive(Clone)]
pub struct Authority {
    certificate: Certificate,
    /// The intermediate CAs above this one, nearest first. The root is left out, because trusting it would admit every
    /// certificate that the root signs.
    intermediates: Vec<Certificate>,
    key: Secret,
}

impl Authority {
    /// Generates a root CA. Its name gets a random suffix, so that the two CAs of a rotation can be told apart.
    pub fn generate(common_name: &str, now: i64) -> Result<Self> {
        let key = key::generate()?;
        let mut params =
            params(&format!("{common_name} {}", random::hex::<4>()?), now, now.saturating_add(CA_LIFETIME))?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages =
            vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let signed = params.self_signed(&key::pair(&key)?).map_err(cannot_sign)?;
        Self::load(&signed.pem(), &key, now)
    }

    /// Loads a root or an intermediate CA. `cert_pem` may also hold the CA's chain, in any order.
    pub fn load(cert_pem: &str, key_pem: &Secret, now: i64) -> Result<Self> {
        let bundle = Certificate::parse_all(cert_pem);
        if bundle.is_empty() {
            return Err(Error::usage(ErrorId::Ca, "the CA's certificate file holds no certificate in PEM")
                .help("it needs a block that starts with `-----BEGIN CERTIFICATE-----`"));
        }
        key::pair(key_pem).map_err(|error| Error { id: ErrorId::Ca, ..error })?;
        // A CA that was renewed with the same key may be in the bundle twice.
        let matching = bundle.iter().filter(|cert| cert.matches(key_pem));
        let certificate = matching.max_by_key(|cert| (cert.not_before <= now, cert.not_after)).ok_or_else(|| {
            Error::usage(ErrorId::Ca, "the CA's key does not belong to its certificate")
                .help("give the key that the certificate was made for")
        })?;
        check_may_sign(certificate)?;
        check_valid(certificate, now)?;
        Ok(Self {
            certificate: certificate.clone(),
            intermediates: issuers(certificate, &bundle),
            key: key_pem.clone(),
        })
    }

    pub fn certificate(&self) -> &Certificate {
        &self.certificate
    }

    /// Returns the certificates and the key from which `load` can rebuild this CA.
    pub fn identity(&self) -> Identity {
        Identity { cert: self.chain().map(Certificate::pem).collect(), key: self.key.clone() }
    }

    /// Issues a certificate for `key`, or for a new key. The certificate lasts a year, or until the CA expires.
    pub fn issue(&self, request: &Request, key: Option<&Secret>, now: i64) -> Result<Identity> {
        self.issue_with(request, None, key, LEAF_LIFETIME, now)
    }

    /// Issues a client certificate with a new key. Kubernetes reads the user's group from the organisation.
    pub fn issue_to_user(&self, name: &str, group: Option<&str>, lifetime: Duration, now: i64) -> Result<Identity> {
        self.issue_to_client(Subject { common_name: Some(name), organisation: group }, None, lifetime, now)
    }

    /// Issues a client certificate for `key`, or for a new key.
    pub fn issue_to_client(
        &self,
        subject: Subject,
        key: Option<&Secret>,
        lifetime: Duration,
        now: i64,
    ) -> Result<Identity> {
        let common_name = subject.common_name.unwrap_or_default().into();
        let request = Request { common_name, sans: BTreeSet::new(), usage: Usage::Client };
        self.issue_with(&request, subject.organisation, key, lifetime.as_secs().try_into().unwrap_or(i64::MAX), now)
    }

    fn issue_with(
        &self,
        request: &Request,
        group: Option<&str>,
        key: Option<&Secret>,
        lifetime: i64,
        now: i64,
    ) -> Result<Identity> {
        check_valid(&self.certificate, now)?;
        let key = key.cloned().map_or_else(key::generate, Ok)?;
        let not_after = now.saturating_add(lifetime).min(self.certificate.not_after);
        let mut params = params(&request.common_name, now, not_after)?;
        if let Some(group) = group {
            params.distinguished_name.push(DnType::OrganizationName, group);
        }
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.subject_alt_names = request.sans.iter().map(san).collect::<Result<_>>()?;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyEncipherment];
        params.extended_key_usages = match request.usage {
            Usage::Client => vec![ExtendedKeyUsagePurpose::ClientAuth],
            Usage::ServerAndClient => vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth],
        };
        let leaf = self.sign(&params, &key)?;
        // Without this check, a violation of the CA's name constraints would first show as failed handshakes on the
        // hosts.
        tls::verify(&leaf, &self.certificate, now).map_err(|error| {
            Error::usage(ErrorId::Ca, format!("the CA cannot issue a valid certificate for {:?}", request.common_name))
                .detail("names", request.sans.iter().map(Address::to_string).collect::<Vec<_>>().join(", "))
                .detail("reason", error.to_string())
                .help("use a CA whose constraints allow these names")
        })?;
        let chain = self.chain().filter(|ca| !ca.is_root());
        Ok(Identity { cert: [&leaf].into_iter().chain(chain).map(Certificate::pem).collect(), key })
    }

    /// Issues a replacement for `current`. Under the same CA the key is kept, so that a program that reads the
    /// certificate and the key between the two writes still gets a matching pair. Under a new CA the key is new too,
    /// because a leak of the old key may be the reason for the new CA.
    pub fn renew(&self, request: &Request, current: Option<&Identity>, now: i64) -> Result<Identity> {
        let is_ours =
            |own: &&Identity| Certificate::parse(&own.cert).is_some_and(|c| c.is_signed_by(&self.certificate));
        self.issue(request, current.filter(is_ours).map(|current| &current.key), now)
    }

    fn chain(&self) -> impl Iterator<Item = &Certificate> {
        [&self.certificate].into_iter().chain(&self.intermediates)
    }

    fn sign(&self, params: &CertificateParams, key: &Secret) -> Result<Certificate> {
        let ca = self.certificate.x509().ok_or_else(|| cannot_sign("the CA's certificate does not parse"))?;
        let ca_key = key::pair(&self.key)?;
        let mut issuer = CertificateParams::default();
        for extension in ca.extensions() {
            if let ParsedExtension::SubjectKeyIdentifier(id) = extension.parsed_extension() {
                issuer.key_identifier_method = KeyIdMethod::PreSpecified(id.0.to_vec());
            }
        }
        let draft = params.signed_by(&key::pair(key)?, &Issuer::new(issuer, &ca_key)).map_err(cannot_sign)?;
        issuer_name::replace(draft.der(), ca.subject().as_raw(), &ca_key)
            .and_then(Certificate::from_der)
            .ok_or_else(|| cannot_sign("the CA's name cannot be written as the issuer"))
    }
}

/// Returns the certificate fields that CAs and leaves have in common.
fn params(common_name: &str, now: i64, not_after: i64) -> Result<CertificateParams> {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    if !common_name.is_empty() {
        params.distinguished_name.push(DnType::CommonName, common_name);
    }
    // By default rcgen derives the serial number from the key, so a renewal would repeat the number.
    params.serial_number = Some(random::bytes::<16>()?.to_vec().into());
    params.not_before = OffsetDateTime::from_unix_timestamp(now.saturating_sub(BACKDATING)).map_err(cannot_sign)?;
    params.not_after = OffsetDateTime::from_unix_timestamp(not_after).map_err(cannot_sign)?;
    Ok(params)
}

fn san(address: &Address) -> Result<SanType> {
    match address {
        Address::Ip(ip) => Ok(SanType::IpAddress(*ip)),
        Address::Name(name) => name.as_str().try_into().map(SanType::DnsName).map_err(cannot_sign),
    }
}

/// Returns the intermediate CAs in `bundle` that lead from `certificate` toward its root.
fn issuers(certificate: &Certificate, bundle: &[Certificate]) -> Vec<Certificate> {
    let mut unused: Vec<_> = bundle.iter().filter(|ca| *ca != certificate && !ca.is_root()).collect();
    let mut found = Vec::new();
    while let Some(index) = unused.iter().position(|ca| found.last().unwrap_or(certificate).is_signed_by(ca)) {
        found.push(unused.remove(index).clone());
    }
    found
}

fn check_may_sign(ca: &Certificate) -> Result<()> {
    let may_sign = ca
        .x509()
        .is_some_and(|x509| x509.key_usage().is_ok_and(|usage| usage.is_none_or(|usage| usage.value.key_cert_sign())));
    let (problem, needed) = if !ca.is_ca {
        ("is not a CA", "basicConstraints CA:TRUE")
    } else if !may_sign {
        ("may not sign certificates", "keyCertSign in its keyUsage")
    } else if !(ca.server_auth && ca.client_auth) {
        // Go accepts a leaf only for the extended key usages that every CA in its chain allows.
        ("may not sign for both servers and clients", "serverAuth and clientAuth, or no extendedKeyUsage")
    } else {
        return Ok(());
    };
    Err(Error::usage(ErrorId::Ca, format!("the certificate {:?} {problem}", ca.common_name))
        .help(format!("use a CA certificate with {needed}")))
}

fn check_valid(ca: &Certificate, now: i64) -> Result<()> {
    let (problem, help) = if now.saturating_add(CLOCK_SKEW) < ca.not_before {
        (format!("is not valid until {}", date(ca.not_before)), "check this machine's clock")
    } else if now >= ca.not_after {
        (format!("expired at {}", date(ca.not_after)), "move to a new CA with `quorate certs rotate-ca`")
    } else {
        return Ok(());
    };
    Err(Error::usage(ErrorId::Ca, format!("the CA {:?} {problem}", ca.common_name)).help(help))
}

/// Formats Unix seconds as an RFC 3339 date in UTC.
pub fn date(seconds: i64) -> String {
    let time = OffsetDateTime::from_unix_timestamp(seconds).ok();
    time.and_then(|time| time.format(&Rfc3339).ok()).unwrap_or_else(|| format!("unix time {seconds}"))
}

fn cannot_sign(reason: impl Display) -> Error {
    Error::failed(ErrorId::Certificate, format!("cannot sign a certificate: {reason}"))
}
