//! The state folder's `pki/`: which CAs the cluster trusts, which of them signs, and the admin certificate.
//!
//! `ca.crt` and `peer-ca.crt` each list every CA that their trust domain trusts, and only the first CA in a list signs.
//! One atomic write therefore moves a trust domain from one CA to the next, wherever the CAs' keys are kept.

use std::collections::BTreeSet;

use super::{Folder, OwnCa, OwnCaError};
use crate::{
    error::{Error, ErrorId, Result},
    etcd::ROOT,
    pki::{Authority, CaId, Certificate, Identity, Leaf, PerTrustDomain, Request, TrustDomain, Usage},
    secret::Secret,
};

const ADMIN: &str = "admin";

#[derive(Clone)]
pub struct Keyring {
    pub folder: Folder,
    /// The user's own CA, which is used only for the client trust domain.
    pub own_ca: Option<OwnCa>,
}

/// The facts that the planner needs about the keyring. They include no secrets.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Keys {
    pub trusted: PerTrustDomain<BTreeSet<CaId>>,
    /// The CA that signs new certificates, or `None` if that CA has expired or its key is not available.
    pub signer: PerTrustDomain<Option<CaId>>,
    pub expired: PerTrustDomain<bool>,
    /// The CA that a rotation has added to `trusted`, and that may sign once every member trusts it.
    pub next: PerTrustDomain<Option<CaId>>,
    /// The CA that the inventory names for the client trust domain.
    pub own: Option<Result<CaId, OwnCaError>>,
    pub admin: Option<Leaf>,
}

impl Keys {
    /// Returns the user's own CA if the inventory names one for this trust domain and it can be loaded.
    pub fn own_ca(&self, domain: TrustDomain) -> Option<&CaId> {
        self.own.as_ref().filter(|_| domain == TrustDomain::Client)?.as_ref().ok()
    }

    /// Returns whether the inventory names a different CA from the one that signs.
    pub fn differs_from_own_ca(&self, domain: TrustDomain) -> bool {
        self.own_ca(domain).is_some_and(|own| self.signer.get(domain).as_ref() != Some(own))
    }

    /// Returns whether a CA rotation has begun and the old CA is still trusted.
    pub fn is_rotating(&self, domain: TrustDomain) -> bool {
        self.trusted.get(domain).len() > 1
    }

    /// Returns whether `leaf` was signed by a different CA from the one that signs now.
    pub fn is_outdated(&self, domain: TrustDomain, leaf: &Leaf) -> bool {
        self.signer.get(domain).is_some() && leaf.issuer != *self.signer.get(domain)
    }
}

/// Returns the path `pki/ca.ENDING` or `pki/peer-ca.ENDING`.
pub(super) fn ca_file(domain: TrustDomain, ending: &str) -> String {
    format!("pki/{}.{ending}", domain.pick("ca", "peer-ca"))
}

impl Keyring {
    pub fn keys(&self) -> Result<Keys> {
        let now = time::OffsetDateTime::now_utc().unix_timestamp();
        let own = self.own_ca.as_ref().map(|own| own.load(now).map(|own| CaId::from(own.certificate())));
        let mut keys = Keys { own, ..Keys::default() };
        for domain in TrustDomain::BOTH {
            let (trusted, own) = (self.trusted(domain)?, keys.own_ca(domain).cloned());
            *keys.trusted.get_mut(domain) = trusted.iter().map(CaId::from).collect();
            let Some((first, others)) = trusted.split_first() else { continue };
            let has_key = own == Some(first.into()) || self.stored_key(domain, first)?.is_some();
            *keys.expired.get_mut(domain) = first.not_after <= now;
            *keys.signer.get_mut(domain) = (has_key && now < first.not_after).then(|| first.into());
            let next = match own {
                Some(own) => others.iter().find(|ca| CaId::from(*ca) == own),
                None => self.key(domain, "next.key")?.and_then(|key| others.iter().find(|ca| ca.matches(&key))),
            };
            *keys.next.get_mut(domain) = next.map(CaId::from);
        }
        if let Some(admin) = self.admin()? {
            let trusted = self.trusted(TrustDomain::Client)?;
            keys.admin = Certificate::parse(&admin.cert).map(|cert| Leaf::new(&cert, Some(&admin.key), trusted.iter()));
        }
        Ok(keys)
    }

    /// Returns the CAs that the trust domain trusts. The CA that signs comes first.
    pub fn trusted(&self, domain: TrustDomain) -> Result<Vec<Certificate>> {
        Ok(Certificate::parse_all(&self.folder.read(&ca_file(domain, "crt"))?.unwrap_or_default()))
    }

    /// Replaces the trust domain's list of CAs.
    pub fn trust(&self, domain: TrustDomain, cas: &[Certificate]) -> Result<()> {
        self.folder
            .write(&ca_file(domain, "crt"), cas.iter().map(Certificate::pem).collect::<String>().as_bytes())
            .map(drop)
    }

    /// Returns the trust domain's CAs as the PEM bundle that members and clients are given.
    pub fn bundle(&self, domain: TrustDomain) -> Result<String> {
        Ok(self.trusted(domain)?.iter().map(Certificate::pem).collect())
    }

    pub(super) fn key(&self, domain: TrustDomain, ending: &str) -> Result<Option<Secret>> {
        Ok(self.folder.read(&ca_file(domain, ending))?.map(Secret::new))
    }

    /// Returns the stored key of `ca`. A run that was killed during a rotation may have left the signing key in
    /// `next.key`, so both key files are tried.
    fn stored_key(&self, domain: TrustDomain, ca: &Certificate) -> Result<Option<Secret>> {
        Ok([self.key(domain, "key")?, self.key(domain, "next.key")?].into_iter().flatten().find(|key| ca.matches(key)))
    }

    pub(super) fn load_own_ca(&self, domain: TrustDomain, now: i64) -> Option<Result<Authority>> {
        Some(self.own_ca.as_ref().filter(|_| domain == TrustDomain::Client)?.load(now).map_err(Error::from))
    }

    pub fn signer(&self, domain: TrustDomain, now: i64) -> Result<Authority> {
        let missing = || {
            Error::refused(
                ErrorId::NoCaKey,
                format!("{} is missing", self.folder.path(&ca_file(domain, "key")).display()),
            )
        };
        let ca = self.trusted(domain)?.into_iter().next().ok_or_else(missing)?;
        match (self.load_own_ca(domain, now), self.stored_key(domain, &ca)?) {
            (Some(Ok(own)), _) if *own.certificate() == ca => Ok(own),
            (_, Some(key)) => Authority::load(&ca.pem(), &key, now),
            (Some(Err(error)), None) => Err(error),
            (_, None) => Err(missing()),
        }
    }

    /// Sets up the trust domain's first CA, which is the user's own or a generated one.
    pub fn create(&self, domain: TrustDomain, cluster: &str, now: i64) -> Result<()> {
        self.trust(domain, &[self.new_ca(domain, "key", cluster, now)?])
    }

    /// Makes a CA that exists the trust domain's only one, and saves its key.
    pub fn import(&self, domain: TrustDomain, ca: &Authority) -> Result<()> {
        self.folder.write(&ca_file(domain, "key"), ca.identity().key.expose().as_bytes())?;
        self.trust(domain, std::slice::from_ref(ca.certificate()))
    }

    /// Returns the user's own CA, or else generates a CA and saves its key in the file with the extension `ending`.
    pub(super) fn new_ca(&self, domain: TrustDomain, ending: &str, cluster: &str, now: i64) -> Result<Certificate> {
        if let Some(own) = self.load_own_ca(domain, now) {
            return Ok(own?.certificate().clone());
        }
        let ca = Authority::generate(&format!("{cluster} etcd {}", domain.pick("CA", "peer CA")), now)?;
        self.folder.write(&ca_file(domain, ending), ca.identity().key.expose().as_bytes())?;
        Ok(ca.certificate().clone())
    }

    pub fn admin(&self) -> Result<Option<Identity>> {
        self.folder.identity(ADMIN)
    }

    pub fn admin_request() -> Request {
        Request { common_name: ROOT.into(), sans: BTreeSet::new(), usage: Usage::Client }
    }

    pub fn issue_admin(&self, now: i64) -> Result<()> {
        let admin =
            self.signer(TrustDomain::Client, now)?.renew(&Self::admin_request(), self.admin()?.as_ref(), now)?;
        self.folder.save_identity(ADMIN, &admin)
    }
}
