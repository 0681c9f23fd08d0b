//! The steps of a CA rotation in the state folder. Each step takes effect with one atomic write of the trust domain's
//! list of CAs.

use super::{Keyring, keyring::ca_file};
use crate::{
    error::{Error, ErrorId, Result},
    pki::{CaId, Certificate, TrustDomain},
};

impl Keyring {
    /// Adds the user's CA, or a generated one, to the trusted CAs. The added CA does not sign yet.
    pub fn propose(&self, domain: TrustDomain, cluster: &str, now: i64) -> Result<()> {
        self.promote_next_key(domain)?;
        let (mut trusted, next) = (self.trusted(domain)?, self.new_ca(domain, "next.key", cluster, now)?);
        if trusted.contains(&next) {
            return Ok(());
        }
        // With the same name and key, the new CA's certificates would be attributed to the newer twin, which is the CA
        // that the rotation drops.
        if let Some(twin) = trusted.iter().find(|ca| ca.has_name_and_key_of(&next) && ca.recency() >= next.recency()) {
            let message =
                format!("your CA has the same name and key as the trusted CA {:?}, and is no newer", twin.common_name);
            return Err(
                Error::usage(ErrorId::Ca, message).help("give a CA that was issued later, or one with a new key")
            );
        }
        trusted.push(next);
        self.trust(domain, &trusted)
    }

    /// Makes the CA that `propose` added the one that signs.
    pub fn switch(&self, domain: TrustDomain) -> Result<()> {
        let next = self.keys()?.next.get(domain).clone().ok_or_else(|| {
            Error::failed(ErrorId::NoCaKey, "the key of the new CA is gone").help("run `quorate certs rotate-ca` again")
        })?;
        let mut trusted = self.trusted(domain)?;
        trusted.sort_by_key(|ca| CaId::from(ca) != next);
        self.trust(domain, &trusted)?;
        self.promote_next_key(domain)
    }

    /// Stops trusting every CA but the one that signs, and removes the other CAs' keys.
    pub fn drop_old(&self, domain: TrustDomain) -> Result<()> {
        self.promote_next_key(domain)?;
        let signer: Vec<Certificate> = self.trusted(domain)?.into_iter().take(1).collect();
        for ending in ["key", "next.key"] {
            if self.key(domain, ending)?.is_some_and(|key| !signer.iter().any(|ca| ca.matches(&key))) {
                self.folder.remove(&ca_file(domain, ending))?;
            }
        }
        self.trust(domain, &signer)
    }

    /// Renames `next.key` to `key` once the CA that it belongs to is the one that signs.
    fn promote_next_key(&self, domain: TrustDomain) -> Result<()> {
        let trusted = self.trusted(domain)?;
        let Some(key) = self.key(domain, "next.key")?.filter(|key| trusted.first().is_some_and(|ca| ca.matches(key)))
        else {
            return Ok(());
        };
        self.folder.write(&ca_file(domain, "key"), key.expose().as_bytes())?;
        self.folder.remove(&ca_file(domain, "next.key"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        pki::Authority,
        state::{Folder, OwnCa, OwnCaError},
    };

    const DOMAIN: TrustDomain = TrustDomain::Client;

    fn now() -> i64 {
        time::OffsetDateTime::now_utc().unix_timestamp()
    }

    fn created() -> (tempfile::TempDir, Keyring, CaId) {
        let dir = tempfile::tempdir().unwrap();
        let keyring = Keyring { folder: Folder::new(dir.path().join("state")), own_ca: None };
        keyring.create(DOMAIN, "prod", now()).unwrap();
        let first = signer(&keyring);
        (dir, keyring, first)
    }

    fn signer(keyring: &Keyring) -> CaId {
        let id = CaId::from(keyring.signer(DOMAIN, now()).unwrap().certificate());
        assert_eq!(keyring.keys().unwrap().signer.client.as_ref(), Some(&id));
        id
    }

    #[test]
    fn the_users_ca_signs_only_after_the_switch_and_its_key_is_never_copied() {
        let (dir, mut keyring, old) = created();
        let own = OwnCa { cert: dir.path().join("own.crt"), key: dir.path().join("own.key") };
        keyring.own_ca = Some(own.clone());
        let ca = Authority::generate("own", now()).unwrap();
        std::fs::write(&own.cert, ca.identity().cert).unwrap();
        std::fs::write(&own.key, "").unwrap();
        assert_eq!(keyring.keys().unwrap().own, Some(Err(OwnCaError::Missing(vec![own.key.clone()]))));
        std::fs::write(&own.key, ca.identity().key.expose()).unwrap();

        keyring.propose(DOMAIN, "prod", now()).unwrap();
        assert_eq!((signer(&keyring), keyring.keys().unwrap().next.client), (old, Some(ca.certificate().into())));
        keyring.switch(DOMAIN).unwrap();
        assert_eq!((signer(&keyring), keyring.keys().unwrap().next.client), (ca.certificate().into(), None));
        keyring.drop_old(DOMAIN).unwrap();
        let files: Vec<_> = keyring.folder.path("pki").read_dir().unwrap().map(|f| f.unwrap().file_name()).collect();
        assert_eq!(files, ["ca.crt"]);
        assert_eq!(keyring.bundle(DOMAIN).unwrap(), ca.certificate().pem());
    }

    #[test]
    fn a_kill_within_the_switch_loses_no_key() {
        let (_dir, keyring, old) = created();
        keyring.propose(DOMAIN, "prod", now()).unwrap();
        assert_eq!(signer(&keyring), old);
        let new = keyring.keys().unwrap().next.client.unwrap();
        // This is the state after the list is written and before the key is renamed.
        keyring.trust(DOMAIN, &keyring.trusted(DOMAIN).unwrap().into_iter().rev().collect::<Vec<_>>()).unwrap();
        assert_eq!((signer(&keyring), keyring.keys().unwrap().next.client), (new.clone(), None));
        keyring.propose(DOMAIN, "prod", now()).unwrap();
        assert_eq!(signer(&keyring), new);
    }

    #[test]
    fn an_expired_ca_does_not_count_as_a_signer() {
        let (_dir, keyring, _) = created();
        keyring.create(DOMAIN, "prod", now() - 4_000 * 86_400).unwrap();
        let keys = keyring.keys().unwrap();
        assert_eq!((keys.signer.client, keys.expired.client), (None, true));
    }
}
