//! Verifies a server's host key against the known_hosts files, and records the keys that the operator accepts.
//!
//! russh's own reader is not used, because it does not support wildcards, `@cert-authority` or `@revoked`.

use std::{
    collections::HashMap,
    fs::{DirBuilder, OpenOptions},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use aws_lc_rs::hmac;
use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use russh::{
    Preferred,
    keys::{Algorithm, Certificate, HashAlg, PublicKey, PublicKeyOrCertificate, ssh_key::certificate::CertType},
};

use super::{
    Failure, FailureKind,
    script::quote_all,
    settings::{NewKeys, Settings},
};
use crate::{mutex::locked, random};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Host,
    Authority,
    Revoked,
}

#[derive(Clone)]
struct Line {
    kind: Kind,
    names: String,
    key: Vec<u8>,
    file: Arc<Path>,
    number: usize,
}

impl Line {
    fn parse(text: &str, file: &Arc<Path>, number: usize) -> Option<Self> {
        let mut words = text.split_whitespace();
        let (kind, names) = match words.next()? {
            "@cert-authority" => (Kind::Authority, words.next()?),
            "@revoked" => (Kind::Revoked, words.next()?),
            word if word.starts_with(['#', '@']) => return None,
            names => (Kind::Host, names),
        };
        let key = BASE64.decode(words.nth(1)?).ok()?;
        Some(Self { kind, names: names.into(), key, file: file.clone(), number })
    }

    fn is_for(&self, name: &str) -> bool {
        if let Some((salt, hash)) = self.names.strip_prefix("|1|").and_then(|hashed| hashed.split_once('|')) {
            return BASE64.decode(salt).is_ok_and(|salt| hash_name(&salt, name) == hash);
        }
        let names = self.names.to_lowercase();
        let excluded = names.split(',').filter_map(|pattern| pattern.strip_prefix('!')).any(|not| glob(not, name));
        !excluded && names.split(',').any(|pattern| glob(pattern, name))
    }

    fn holds(&self, key: &PublicKey) -> bool {
        key.to_bytes().is_ok_and(|key| key == self.key)
    }

    fn place(&self) -> String {
        format!("{}:{}", self.file.display(), self.number)
    }
}

fn hash_name(salt: &[u8], name: &str) -> String {
    BASE64.encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt), name.as_bytes()))
}

/// Returns whether `name` matches a pattern with the wildcards `*` and `?`.
fn glob(pattern: &str, name: &str) -> bool {
    let (mut pattern, mut name) = (pattern.as_bytes(), name.as_bytes());
    let mut last_star: Option<(&[u8], &[u8])> = None;
    loop {
        match (pattern, name, last_star) {
            ([], [], _) => return true,
            ([b'*', rest @ ..], ..) => (pattern, last_star) = (rest, Some((rest, name))),
            ([wanted, rest @ ..], [found, more @ ..], _) if wanted == found || *wanted == b'?' => {
                (pattern, name) = (rest, more);
            }
            (.., Some((rest, [_, more @ ..]))) => (pattern, name, last_star) = (rest, more, Some((rest, more))),
            _ => return false,
        }
    }
}

/// A host key that no known_hosts file lists for its host.
#[derive(Clone, PartialEq, Eq)]
pub struct NewKey {
    /// The name of the host, as known_hosts spells it.
    pub name: String,
    key: PublicKey,
    file: Option<PathBuf>,
    hashed: bool,
}

impl NewKey {
    pub fn fingerprint(&self) -> String {
        fingerprint(&self.key)
    }

    pub fn refused(&self) -> Failure {
        Failure::new(
            FailureKind::HostKey,
            format!("the host key of {} is not known: {}", self.name, self.fingerprint()),
        )
        .help("if `ssh-keygen -l` on the host shows the same fingerprint, pass --accept-new-host-keys")
    }
}

fn fingerprint(key: &PublicKey) -> String {
    format!("{} {}", key.algorithm(), key.fingerprint(HashAlg::Sha256))
}

pub enum HostKeyVerdict {
    Known,
    /// The key is new, and the options say to trust new keys.
    Accepted(NewKey),
    /// The key is new, and the operator must decide whether to trust it.
    Unknown(NewKey),
    Refused(Failure),
}

/// The known_hosts files, each of which is read once, and the keys that this run has accepted.
#[derive(Default)]
pub struct KnownHosts {
    files: Mutex<HashMap<PathBuf, Arc<Vec<Line>>>>,
    accepted: Mutex<Vec<Line>>,
}

impl KnownHosts {
    pub fn expected(&self, settings: &Settings, accept_new: bool) -> Result<ExpectedHostKeys, Failure> {
        let host = settings.host_key_alias.as_ref().unwrap_or(&settings.host).to_lowercase();
        let plain = settings.port == 22 || settings.host_key_alias.is_some();
        let name = if plain { host.clone() } else { format!("[{host}]:{}", settings.port) };
        let files = settings.user_known_hosts.iter().chain(&settings.global_known_hosts);
        let mut files = files.map(|file| self.read(file)).collect::<Result<Vec<_>, _>>()?;
        files.push(Arc::new(locked(&self.accepted).clone()));
        let lines_for = |name: &str| -> Vec<Line> {
            files.iter().flat_map(|lines| lines.iter()).filter(|line| line.is_for(name)).cloned().collect()
        };
        Ok(ExpectedHostKeys {
            lines: lines_for(&name),
            portless: if plain { Vec::new() } else { lines_for(&host) },
            new_keys: if accept_new { NewKeys::Accept } else { settings.new_keys },
            file: settings.user_known_hosts.first().cloned(),
            hashed: settings.hash_known_hosts,
            host,
            name,
        })
    }

    /// An unreadable file is an error and does not count as empty, because it may hold a different key for the host.
    fn read(&self, path: &Path) -> Result<Arc<Vec<Line>>, Failure> {
        let mut files = locked(&self.files);
        if let Some(lines) = files.get(path) {
            return Ok(lines.clone());
        }
        let text = match std::fs::read(path) {
            Ok(text) => text,
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Vec::new(),
            Err(error) => {
                let message = format!("cannot read {}: {}", path.display(), super::failure::reason(&error));
                return Err(Failure::new(FailureKind::HostKey, message));
            }
        };
        let (file, text) = (Arc::from(path), String::from_utf8_lossy(&text));
        let lines = text.lines().zip(1..).filter_map(|(text, number)| Line::parse(text, &file, number));
        Ok(files.entry(path.into()).or_insert(Arc::new(lines.collect())).clone())
    }

    /// Trusts the key for the rest of this run, and appends it to known_hosts. Returns false if this run had already
    /// accepted the key. After an error the key is still trusted in this run, but is not saved for later runs.
    pub fn accept(&self, new: &NewKey) -> io::Result<bool> {
        let mut accepted = locked(&self.accepted);
        if accepted.iter().any(|line| line.names == new.name && line.holds(&new.key)) {
            return Ok(false);
        }
        let key = PublicKey::from(new.key.key_data().clone()).to_openssh().map_err(io::Error::other)?;
        let path = new.file.as_deref().unwrap_or(Path::new("/dev/null"));
        let before = std::fs::read(path).unwrap_or_default();
        let number = before.split_inclusive(|byte| *byte == b'\n').count() + 1;
        accepted.extend(Line::parse(&format!("{} {key}", new.name), &path.into(), number));

        let salt = random::bytes::<20>().map_err(io::Error::other)?;
        let hashed = format!("|1|{}|{}", BASE64.encode(salt), hash_name(&salt, &new.name));
        let newline = if before.last().is_some_and(|byte| *byte != b'\n') { "\n" } else { "" };
        let line = format!("{newline}{} {key}\n", if new.hashed { &hashed } else { &new.name });
        path.parent().map_or(Ok(()), |folder| DirBuilder::new().recursive(true).mode(0o700).create(folder))?;
        OpenOptions::new().append(true).create(true).open(path)?.write_all(line.as_bytes())?;
        Ok(true)
    }
}

/// What the known_hosts files say about one server.
pub struct ExpectedHostKeys {
    host: String,
    name: String,
    lines: Vec<Line>,
    /// The lines that name the host without its port. OpenSSH accepts these if no line names the port.
    portless: Vec<Line>,
    new_keys: NewKeys,
    file: Option<PathBuf>,
    hashed: bool,
}

impl ExpectedHostKeys {
    fn all(&self, kind: Kind) -> impl Iterator<Item = &Line> {
        self.lines.iter().chain(&self.portless).filter(move |line| line.kind == kind)
    }

    pub fn has_authority(&self) -> bool {
        self.all(Kind::Authority).next().is_some()
    }

    /// Returns the host key algorithms to ask for. Those of the known keys come first, so that the server presents a
    /// known key.
    pub fn algorithms(&self) -> Vec<Algorithm> {
        let known = self.all(Kind::Host).filter_map(|line| PublicKey::from_bytes(&line.key).ok());
        let known: Vec<Algorithm> = known.map(|key| key.algorithm()).collect();
        let mut algorithms = Preferred::DEFAULT.key.to_vec();
        algorithms.sort_by_key(|algorithm| {
            let plain = if algorithm.clone().is_rsa() { &Algorithm::Rsa { hash: None } } else { algorithm };
            known.iter().position(|known| known == plain).unwrap_or(usize::MAX)
        });
        algorithms
    }

    pub fn verify(&self, shown: &PublicKeyOrCertificate) -> HostKeyVerdict {
        let (key, name) = (shown.public_key(), &self.name);
        let refuse = |message: String, help: String| {
            HostKeyVerdict::Refused(Failure::new(FailureKind::HostKey, message).help(help))
        };
        let signer = shown.certificate().map(|certificate| PublicKey::from(certificate.signature_key().clone()));
        let signed_by = |line: &Line| signer.as_ref().is_some_and(|signer| line.holds(signer));
        if let Some(line) = self.all(Kind::Revoked).find(|line| line.holds(&key) || signed_by(line)) {
            let message = format!("the host key of {name} is revoked by {}: {}", line.place(), fingerprint(&key));
            return refuse(message, "give the host a new key".into());
        }
        let certificate = shown.certificate().filter(|_| self.all(Kind::Authority).any(signed_by));
        let problem = certificate.map(|certificate| self.certificate_problem(certificate));
        let recorded: Vec<&Line> = self.lines.iter().filter(|line| line.kind == Kind::Host).collect();
        let known = if recorded.is_empty() {
            self.all(Kind::Host).any(|line| line.holds(&key))
        } else {
            recorded.iter().any(|line| line.holds(&key))
        };
        if known || problem == Some(None) {
            return HostKeyVerdict::Known;
        }
        if let Some(line) = recorded.first() {
            let remove = quote_all(["ssh-keygen", "-f", &line.file.to_string_lossy(), "-R", name]);
            return refuse(
                format!("the host key of {name} has changed: {} is not the one in {}", fingerprint(&key), line.place()),
                format!(
                    "someone may be intercepting the connection; if the host was reinstalled, forget its old key with `{remove}`"
                ),
            );
        }
        if let Some(Some(problem)) = problem {
            return refuse(
                format!("the host certificate of {name} {problem}"),
                "have the host's key signed again".into(),
            );
        }
        let new = NewKey { name: name.clone(), key, file: self.file.clone(), hashed: self.hashed };
        match self.new_keys {
            NewKeys::Accept => HostKeyVerdict::Accepted(new),
            NewKeys::Ask => HostKeyVerdict::Unknown(new),
            NewKeys::Refuse => HostKeyVerdict::Refused(new.refused()),
        }
    }

    /// Returns what is wrong with a certificate that names a trusted authority, or `None` if the certificate is valid.
    fn certificate_problem(&self, certificate: &Certificate) -> Option<&'static str> {
        if certificate.cert_type() != CertType::Host || !certificate.critical_options().is_empty() {
            Some("is not a plain host certificate")
        } else if !certificate.valid_principals().iter().any(|principal| glob(&principal.to_lowercase(), &self.host)) {
            Some("is for other names")
        } else if certificate.validate([&certificate.signature_key().fingerprint(HashAlg::Sha256)]).is_err() {
            Some("has expired, is not yet valid, or is badly signed")
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_as_in_openssh() {
        let line = Line::parse("10.0.*.1?,!10.0.3.*,[Node*]:22?? ssh-ed25519 AAAA", &Path::new("").into(), 1).unwrap();
        for name in ["10.0.1.12", "10.0.1.1.1.15", "[node]:2222", "[node1]:2200"] {
            assert!(line.is_for(name), "{name}");
        }
        for name in ["10.0.3.12", "10.0.1.1", "10.0.1.123", "110.0.1.12", "node1", "[node1]:22", ""] {
            assert!(!line.is_for(name), "{name}");
        }
    }
}
