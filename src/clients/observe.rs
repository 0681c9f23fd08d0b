//! The certificate files that a client has.

use std::collections::BTreeSet;

use super::ClientRole;
use crate::{
    host::Files,
    observe::Observed,
    pki::{CaId, Certificate, Leaf},
    secret::Secret,
};

/// What planning needs to know of a client's three PEM files. The key itself is left out.
#[derive(Debug, Clone, Default)]
pub struct ClientCertificate {
    pub leaf: Option<Leaf>,
    pub trusted: BTreeSet<CaId>,
}

impl ClientCertificate {
    /// Reads the texts of the three files. `our_cas` are the state folder's.
    pub fn parse(ca: &str, cert: &str, key: Option<&str>, our_cas: &[Certificate]) -> Self {
        let (trusted, key) = (Certificate::parse_all(ca), key.map(Secret::new));
        let leaf = Certificate::parse(cert).map(|cert| Leaf::new(&cert, key.as_ref(), our_cas.iter().chain(&trusted)));
        Self { leaf, trusted: trusted.iter().map(CaId::from).collect() }
    }

    /// Reads the client's files among those of a host. A key that others can read counts as missing.
    pub fn on_host(role: ClientRole, files: &Files, our_cas: &[Certificate]) -> Self {
        let [ca, cert, key] = role.paths();
        let text = |path: &str| files.get(path).map_or("", |file| &file.content);
        let key = files.get(key).filter(|key| key.is_private_to_root()).map(|key| key.content.as_str());
        Self::parse(text(ca), text(cert), key, our_cas)
    }

    /// Returns true if the client trusts exactly the CAs that the state folder does.
    pub fn has_current_cas(&self, cluster: &Observed) -> bool {
        self.trusted == cluster.keys.trusted.client
    }

    pub fn predict_current_cas(&mut self, cluster: &Observed) {
        self.trusted.clone_from(&cluster.keys.trusted.client);
    }

    pub fn predict_reissue(&mut self, role: ClientRole, cluster: &Observed) {
        self.leaf = Some(Leaf::predicted(&role.request(), cluster.keys.signer.client.clone(), cluster.now));
    }
}
