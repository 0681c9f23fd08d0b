//! Certificates and etcd users for clients that quorate does not install.

use super::{CertRefusal, CertStep};
use crate::{
    etcd::{Auth, User},
    pki::TrustDomain,
    plan::{Draft, GateRefusal, Refusal, Step},
    state::ClientFiles,
};

impl Draft<'_> {
    pub(super) fn issue(&mut self, user: &User, files: &ClientFiles) -> Result<(), Refusal> {
        let (auth, name) = (self.current_auth()?, user.name.clone());
        if user.prefix.is_some() && !auth.enabled {
            return Err(CertRefusal::AuthOff { needed_by: "--prefix" }.into());
        }
        if let Some(roles) = auth.users.get(&name).filter(|roles| roles.iter().any(|role| role != user.role())) {
            return Err(CertRefusal::OtherAccess { name, roles: roles.iter().cloned().collect() }.into());
        }
        let sharers = auth.users.iter().filter(|(other, roles)| **other != name && roles.contains(&name));
        let users: Vec<String> = sharers.map(|(other, _)| other.clone()).collect();
        if user.prefix.is_some() && !users.is_empty() {
            return Err(CertRefusal::SharedRole { name, users }.into());
        }
        self.require_signer(TrustDomain::Client)?;
        if self.expected.keys.next.client.is_some() {
            self.warn("the old CA still signs: issue this again once `quorate certs rotate-ca` has run to its end");
        }
        // Also with auth off, so that turning it on does not lock this client out. A prefix may have changed.
        if user.prefix.is_some() || !auth.has(user) {
            self.step(Step::Grant(vec![user.clone()]))?;
        }
        self.cert_steps([CertStep::Issue(files.clone())])
    }

    pub(super) fn revoke(&mut self, name: &str) -> Result<(), Refusal> {
        let auth = self.current_auth()?;
        if !auth.enabled {
            return Err(CertRefusal::AuthOff { needed_by: "revoking" }.into());
        }
        self.stage(auth.users.contains_key(name).then(|| Step::Revoke(name.into())), [])
    }

    fn current_auth(&self) -> Result<Auth, Refusal> {
        self.require_working_cluster(&[])?;
        Ok(self.expected.auth.clone().ok_or(GateRefusal::NoQuorum)?)
    }
}
