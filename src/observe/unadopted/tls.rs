//! The certificates with which an etcd that is not adopted yet serves one of its ports.

use std::path::Path;

use crate::{
    error::Result,
    etcd::TlsFiles,
    host::{Files, Host},
    observe::Credentials,
    pki::{Authority, Certificate, Identity, TrustDomain},
    secret::Secret,
};

#[derive(Debug, Clone)]
pub struct OldTls {
    pub certificate: Option<Certificate>,
    /// The CAs in the member's `trusted-ca-file`.
    pub trusted: Vec<Certificate>,
    /// The CA that signed the certificate, if the member trusts that CA or one above it.
    pub issuer: Option<Certificate>,
    /// Where the host has the key of the issuer, or why that CA cannot sign.
    pub issuer_key: Option<Result<String, String>>,
    /// The paths of the certificate and its key.
    pub paths: [String; 2],
}

impl OldTls {
    pub(super) async fn read(
        host: &Host,
        domain: TrustDomain,
        files: &TlsFiles<'_>,
        absolute: impl Fn(&str) -> String,
        own_ca: Option<&Authority>,
    ) -> Result<(Self, Credentials)> {
        let (paths, ca_path) = ([files.cert, files.key].map(&absolute), files.trusted_ca.map(&absolute));
        // The peers get a new CA, so the key of their old one is not needed.
        let key_paths = ca_path.iter().filter(|_| domain == TrustDomain::Client).flat_map(|ca| usual_key_paths(ca));
        let key_paths: Vec<String> = key_paths.collect();
        let read = host.files(paths.iter().chain(&ca_path).chain(&key_paths)).await?;
        let certificates = |path: &String| read.get(path).map(|file| Certificate::parse_all(&file.content));

        let chain = certificates(&paths[0]).unwrap_or_default();
        let trusted = ca_path.as_ref().and_then(certificates).unwrap_or_default();
        let known = own_ca.map(Authority::certificate).into_iter().chain(&trusted).chain(chain.iter().skip(1));
        let mut believed = known.filter(|ca| trusted.iter().any(|above| above == *ca || ca.is_signed_by(above)));
        let issuer = chain.first().and_then(|cert| believed.find(|ca| cert.is_signed_by(ca))).cloned();
        let signer = issuer.as_ref().and_then(|issuer| find_signer(issuer, &key_paths, &read));

        let pair = read.get(&paths[0]).zip(read.get(&paths[1]));
        let credentials = Credentials {
            trusted: issuer.iter().filter(|ca| !trusted.contains(ca)).chain(&trusted).cloned().collect(),
            identity: pair.map(|(cert, key)| Identity { cert: cert.content.clone(), key: Secret::new(&key.content) }),
            etcdctl: None,
            signer: signer.clone().and_then(|signer| Some(signer.ok()?.1)),
        };
        let issuer_key = signer.map(|signer| signer.map(|(path, _)| path));
        Ok((Self { certificate: chain.into_iter().next(), trusted, issuer, issuer_key, paths }, credentials))
    }
}

/// Returns the paths under which openssl's and cfssl's users keep the key of the CA at `ca`.
fn usual_key_paths(ca: &str) -> impl Iterator<Item = String> {
    let stems = [Path::new(ca).with_extension(""), Path::new(ca).with_file_name("ca")];
    let endings = [".key", "-key.pem", ".key.pem", "_key.pem"];
    stems.into_iter().flat_map(move |stem| endings.map(|ending| format!("{}{ending}", stem.display())))
}

fn find_signer(issuer: &Certificate, paths: &[String], files: &Files) -> Option<Result<(String, Authority), String>> {
    let mut keys = paths.iter().filter_map(|path| Some((path, Secret::new(&files.get(path)?.content))));
    let (path, key) = keys.find(|(_, key)| issuer.matches(key))?;
    let now = time::OffsetDateTime::now_utc().unix_timestamp();
    Some(Authority::load(&issuer.pem(), &key, now).map(|ca| (path.clone(), ca)).map_err(|error| error.message))
}
