//! Finds the keys and certificates to log in with, in files and in the SSH agent.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use russh::keys::{
    Certificate, HashAlg, PrivateKey, PublicKey,
    agent::{AgentIdentity, AgentSessionBinding, client::AgentClient},
    decode_secret_key, load_openssh_certificate, load_public_key,
    signature::Signer as _,
    ssh_encoding::Encode,
    ssh_key::private::KeypairData,
};
use tokio::{net::UnixStream, sync::OnceCell};
use zeroize::Zeroizing;

use super::{failure::reason, passwords::Passwords, settings::Settings};
use crate::mutex::locked;

type Loaded = Result<Arc<PrivateKey>, String>;

/// The private keys of this run. Each key is decrypted only once.
#[derive(Default)]
pub struct Keyring(Mutex<HashMap<PathBuf, Arc<OnceCell<Loaded>>>>);

impl Keyring {
    pub async fn unlock(&self, path: &Path, passwords: &Passwords) -> Loaded {
        let cell = locked(&self.0).entry(path.into()).or_default().clone();
        let load = || async {
            let (text, name) = (read(path)?, path.display());
            let key = match decode_secret_key(&text, None) {
                Err(error) if is_encrypted(&text, &error) => decrypt(&text, path, passwords).await?,
                key => key.map_err(|_| format!("{name} is not a private key"))?,
            };
            Ok(Arc::new(key))
        };
        cell.get_or_init(load).await.clone()
    }
}

async fn decrypt(text: &str, path: &Path, passwords: &Passwords) -> Result<PrivateKey, String> {
    let name = path.display();
    // russh reads only one kind of old encrypted PEM file: the kind that ssh-keygen made by default.
    if text.contains("DEK-Info:") && !(text.contains("BEGIN RSA") && text.contains("AES-128-CBC")) {
        return Err(format!("{name} has an old format: add it to ssh-agent, or rewrite it with `ssh-keygen -p`"));
    }
    for preface in ["", "That was wrong. ", "That was wrong. "] {
        let passphrase = passwords.ask(&format!("{preface}Passphrase for {name}: ")).await;
        let passphrase = passphrase.ok_or(format!("{name} is encrypted: add it to ssh-agent"))?;
        if let Ok(key) = decode_secret_key(text, Some(passphrase.expose())) {
            return Ok(key);
        }
    }
    Err(format!("wrong passphrase for {name}"))
}

fn read(path: &Path) -> Result<Zeroizing<String>, String> {
    let text = std::fs::read_to_string(path);
    text.map(Zeroizing::new).map_err(|error| format!("cannot read {}: {}", path.display(), reason(&error)))
}

fn is_encrypted(text: &str, error: &russh::keys::Error) -> bool {
    matches!(error, russh::keys::Error::KeyIsEncrypted) || text.contains("ENCRYPTED")
}

/// Where the private half of a key is.
#[derive(Clone)]
pub enum KeySource {
    Agent(Box<AgentIdentity>),
    File(PathBuf),
    /// A key that is already loaded, because its file needs no passphrase.
    Memory(Arc<PrivateKey>),
}

#[derive(Clone)]
pub struct Identity {
    /// The name of the key in messages.
    pub name: String,
    /// The public key. It is `None` for an encrypted PEM file, which does not reveal its public key.
    pub public: Option<PublicKey>,
    pub certificate: Option<Certificate>,
    pub source: KeySource,
}

impl Identity {
    fn from_agent(identity: AgentIdentity) -> Self {
        let certificate = match &identity {
            AgentIdentity::Certificate { certificate, .. } => Some(certificate.clone()),
            AgentIdentity::PublicKey { .. } => None,
        };
        let public = Some(identity.public_key().into_owned());
        Self { name: "the agent's keys".into(), public, certificate, source: KeySource::Agent(identity.into()) }
    }

    /// Reads a key file. The file may hold only the public half of a key that the agent holds.
    fn from_file(path: &Path) -> Result<Self, String> {
        let text = read(path);
        let (public, source) = match text.as_ref().map(|text| (text, decode_secret_key(text, None))) {
            Ok((_, Ok(key))) => (Some(key.public_key().clone()), KeySource::Memory(key.into())),
            Ok((text, Err(_))) => {
                let inside = PrivateKey::from_openssh(text.as_bytes()).map(|key| key.public_key().clone());
                let public = inside.or_else(|_| PublicKey::from_openssh(text.trim())).ok();
                (public.or_else(|| load_public_key(with_suffix(path, ".pub")).ok()), KeySource::File(path.into()))
            }
            Err(unread) => {
                (Some(load_public_key(with_suffix(path, ".pub")).map_err(|_| unread)?), KeySource::File(path.into()))
            }
        };
        Ok(Self { name: path.display().to_string(), public, certificate: None, source })
    }

    fn has_key(&self, key: &russh::keys::ssh_key::public::KeyData) -> bool {
        self.public.as_ref().is_some_and(|public| public.key_data() == key)
    }

    fn same_key(&self, other: &Self) -> bool {
        other.public.as_ref().is_some_and(|public| self.has_key(public.key_data()))
    }
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// The keys that one login can offer to the server.
pub struct Keys<'a> {
    keyring: &'a Keyring,
    passwords: &'a Passwords,
    agent: Option<AgentClient<UnixStream>>,
    /// The reasons why some keys could not be used.
    pub problems: Vec<String>,
}

impl<'a> Keys<'a> {
    pub fn new(keyring: &'a Keyring, passwords: &'a Passwords) -> Self {
        Self { keyring, passwords, agent: None, problems: Vec::new() }
    }

    /// Returns the keys to offer. A server allows few tries, so the named key comes first. The rest follow in OpenSSH's
    /// order: configured keys that the agent holds, the agent's other keys, and then the other files.
    pub async fn identities(&mut self, settings: &Settings, binding: Option<&AgentSessionBinding>) -> Vec<Identity> {
        let in_agent = self.ask_agent(settings, binding).await;
        let paths: Vec<&PathBuf> =
            settings.named_key.iter().chain(&settings.keys).chain(&settings.inherited_key).collect();
        let mut ranked: Vec<(u8, Identity)> = Vec::new();
        for path in &paths {
            let named = settings.named_key.as_ref() == Some(path);
            match Identity::from_file(path) {
                Ok(mut identity) => {
                    let held = in_agent.iter().find(|held| held.certificate.is_none() && held.same_key(&identity));
                    if let Some(held) = held {
                        identity.source = held.source.clone();
                    }
                    let rank = if held.is_some() { 1 } else { 3 };
                    ranked.push((if named { 0 } else { rank }, identity));
                }
                Err(problem) if named => self.problems.push(problem),
                Err(_) => {}
            }
        }
        for held in in_agent {
            if ranked.iter().any(|(_, file)| file.same_key(&held)) {
                ranked.push((1, held));
            } else if !settings.identities_only {
                ranked.push((2, held));
            }
        }
        ranked.sort_by_key(|(rank, _)| *rank);

        let files =
            settings.certificates.iter().cloned().chain(paths.iter().map(|path| with_suffix(path, "-cert.pub")));
        let certificates: Vec<Certificate> = files.filter_map(|file| load_openssh_certificate(file).ok()).collect();
        let mut identities: Vec<Identity> = Vec::new();
        for (_, key) in ranked {
            let own = certificates.iter().filter(|certificate| key.has_key(certificate.public_key()));
            let certified = own.map(|certificate| Identity { certificate: Some(certificate.clone()), ..key.clone() });
            for identity in certified.chain([key.clone()]) {
                if !identities.iter().any(|seen| seen.same_key(&identity) && seen.certificate == identity.certificate) {
                    identities.push(identity);
                }
            }
        }
        identities
    }

    async fn ask_agent(&mut self, settings: &Settings, binding: Option<&AgentSessionBinding>) -> Vec<Identity> {
        let Some(socket) = &settings.agent else { return Vec::new() };
        self.agent = AgentClient::connect_uds(socket).await.ok();
        // Keys that are restricted to certain hosts need the session binding. An agent that does not support the
        // binding may close the connection, so the agent is then connected to again.
        if let (Some(agent), Some(binding)) = (&mut self.agent, binding)
            && agent.bind_session(binding, false).await.is_err()
        {
            self.agent = AgentClient::connect_uds(socket).await.ok();
        }
        let Some(agent) = &mut self.agent else { return Vec::new() };
        agent.request_identities().await.unwrap_or_default().into_iter().map(Identity::from_agent).collect()
    }

    pub async fn unlock(&self, path: &Path) -> Loaded {
        self.keyring.unlock(path, self.passwords).await
    }
}

/// Signs only after the server has said that it would accept the key, so that no passphrase is asked for needlessly.
pub struct Signer<'a, 'b> {
    pub keys: &'a mut Keys<'b>,
    pub identity: &'a Identity,
}

pub struct SignError(pub String);

impl From<russh::SendError> for SignError {
    fn from(_: russh::SendError) -> Self {
        Self("the connection was closed".into())
    }
}

impl russh::Signer for Signer<'_, '_> {
    type Error = SignError;

    /// Returns `data` with the signature appended.
    async fn auth_sign(
        &mut self,
        _: &AgentIdentity,
        hash: Option<HashAlg>,
        data: Vec<u8>,
    ) -> Result<Vec<u8>, SignError> {
        let key = match (&self.identity.source, &mut self.keys.agent) {
            (KeySource::Agent(identity), Some(agent)) => {
                let signed = agent.sign_request(identity, hash, data).await;
                return signed.map_err(|_| SignError("the agent refused to sign".into()));
            }
            (KeySource::Agent(_), None) => return Err(SignError("the agent is gone".into())),
            (KeySource::File(path), _) => self.keys.unlock(path).await.map_err(SignError)?,
            (KeySource::Memory(key), _) => key.clone(),
        };
        sign(&key, hash, data)
            .ok_or_else(|| SignError(format!("cannot sign with {}: add it to ssh-agent", self.identity.name)))
    }
}

fn sign(key: &PrivateKey, hash: Option<HashAlg>, mut data: Vec<u8>) -> Option<Vec<u8>> {
    let signature = match key.key_data() {
        KeypairData::Rsa(pair) => (pair, hash).try_sign(&data),
        pair => pair.try_sign(&data),
    };
    signature.ok()?.encode_prefixed(&mut data).ok()?;
    Some(data)
}
