//! The state folder's `pki/`: which CAs the cluster trusts, which of them signs, and the admin certificate.
//!
//! `ca.crt` and `peer-ca.crt` each list every CA that their door trusts. The one that signs is the one whose key is
//! at hand.

use std::{collections::BTreeSet, path::PathBuf};

use super::Folder;
use crate::{
    error::{Error, Result},
    etcd::{Door, Doors, ROOT},
    pki::{Authority, CaId, Certificate, Identity, Leaf, Request, Usage},
    secret::Secret,
};

const ADMIN: &str = "admin";

#[derive(Clone)]
pub struct Keyring {
    pub folder: Folder,
    /// The certificate and key of the user's own CA for the client door. That key is never copied.
    pub own_ca: Option<(PathBuf, PathBuf)>,
}

/// The keyring as planning sees it: no secrets.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Keys {
    pub trusted: Doors<BTreeSet<CaId>>,
    pub signer: Doors<Option<CaId>>,
    pub admin: Option<Leaf>,
}

fn name(door: Door) -> &'static str {
    door.pick("ca", "peer-ca")
}

impl Keyring {
    pub fn keys(&self) -> Result<Keys> {
        let mut keys = Keys::default();
        for door in Door::BOTH {
            let trusted = self.trusted(door)?;
            *keys.signer.get_mut(door) = self.signing_pair(door, &trusted)?.map(|(ca, _)| CaId::from(&ca));
            *keys.trusted.get_mut(door) = trusted.iter().map(CaId::from).collect();
            if door == Door::Client {
                let leaf = |admin: Identity| {
                    Some(Leaf::new(&Certificate::parse(&admin.cert)?, Some(&admin.key), trusted.iter()))
                };
                keys.admin = self.admin()?.and_then(leaf);
            }
        }
        Ok(keys)
    }

    pub fn trusted(&self, door: Door) -> Result<Vec<Certificate>> {
        Ok(Certificate::parse_all(&self.folder.read(&format!("pki/{}.crt", name(door)))?.unwrap_or_default()))
    }

    /// The file that makes a member or a client trust this door's CAs.
    pub fn bundle(&self, door: Door) -> Result<String> {
        Ok(self.trusted(door)?.iter().map(Certificate::pem).collect())
    }

    /// The trusted CA whose key is at hand, with the text of its certificate and chain, and that key.
    fn signing_pair(&self, door: Door, trusted: &[Certificate]) -> Result<Option<(Certificate, Identity)>> {
        let own = if door == Door::Client { self.own_identity() } else { None };
        let own = own.and_then(|own| Some((Certificate::parse(&own.cert).filter(|ca| trusted.contains(ca))?, own)));
        let stored = self.folder.read(&format!("pki/{}.key", name(door)))?.map(Secret::new).and_then(|key| {
            let ca = trusted.iter().find(|ca| ca.matches(&key))?;
            Some((ca.clone(), Identity { cert: ca.pem(), key }))
        });
        Ok(own.or(stored))
    }

    fn own_identity(&self) -> Option<Identity> {
        let (cert, key) = self.own_ca.as_ref()?;
        Some(Identity {
            cert: std::fs::read_to_string(cert).ok()?,
            key: Secret::new(std::fs::read_to_string(key).ok()?),
        })
    }

    pub fn signer(&self, door: Door, now: i64) -> Result<Authority> {
        let (_, pair) = self.signing_pair(door, &self.trusted(door)?)?.ok_or_else(|| {
            Error::refused(
                "no-ca-key",
                format!("{} is missing", self.folder.path(&format!("pki/{}.key", name(door))).display()),
            )
        })?;
        Authority::load(&pair.cert, &pair.key, now)
    }

    /// Makes this door's first CA, or takes the user's.
    pub fn create(&self, door: Door, cluster: &str, now: i64) -> Result<()> {
        let Some((cert, key)) = self.own_ca.as_ref().filter(|_| door == Door::Client) else {
            let ca = Authority::generate(&format!("{cluster} etcd {}", door.pick("CA", "peer CA")), now)?;
            return self.folder.save_identity(name(door), &ca.identity());
        };
        let named = |error: Error| {
            error.detail("pki.ca_cert", cert.display().to_string()).detail("pki.ca_key", key.display().to_string())
        };
        let own = self.own_identity().ok_or_else(|| named(Error::usage("ca", "cannot read your CA's files")))?;
        let ca = Authority::load(&own.cert, &own.key, now).map_err(named)?;
        self.folder.write("pki/ca.crt", ca.certificate().pem().as_bytes()).map(drop)
    }

    pub fn admin(&self) -> Result<Option<Identity>> {
        self.folder.identity(ADMIN)
    }

    pub fn admin_request() -> Request {
        Request { common_name: ROOT.into(), sans: BTreeSet::new(), usage: Usage::Client }
    }

    /// Keeps the key, so that a client that reads the two files meanwhile never gets halves of two pairs.
    pub fn issue_admin(&self, now: i64) -> Result<()> {
        let key = self.admin()?.map(|admin| admin.key);
        let admin = self.signer(Door::Client, now)?.issue(&Self::admin_request(), key.as_ref(), now)?;
        self.folder.save_identity(ADMIN, &admin)
    }
}
