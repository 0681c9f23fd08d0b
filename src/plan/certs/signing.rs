//! What holds for every plan that signs, whichever command it is for.

use super::CertRefusal;
use crate::{
    host::HostName,
    observe::Installation,
    pki::TrustDomain,
    plan::{Draft, Refusal, Step, Update},
};

impl Draft<'_> {
    /// Whether a CA is at hand whose certificates every member that serves would accept.
    pub fn can_sign(&self, domain: TrustDomain) -> bool {
        self.expected.keys.signer.get(domain).is_some() && self.distrusting(domain).is_empty()
    }

    pub(super) fn require_signer(&self, domain: TrustDomain) -> Result<(), Refusal> {
        if self.can_sign(domain) { Ok(()) } else { Err(Refusal::NoCaKey(domain)) }
    }

    /// Where the file of CAs is gone, the process still trusts what it read when it started.
    fn distrusting(&self, domain: TrustDomain) -> Vec<HostName> {
        let Some(signer) = self.expected.keys.signer.get(domain) else { return Vec::new() };
        let distrusts = |host: &HostName| {
            let trusted = self.etcd(host).map(|etcd| etcd.trusted.get(domain));
            trusted.is_some_and(|trusted| !trusted.is_empty() && !trusted.contains(signer))
        };
        let serving = self.expected.members.iter().filter(|member| member.serves());
        serving.map(|member| member.host.clone()).filter(distrusts).collect()
    }

    /// Whether the host must get the state folder's list of CAs. A member must only if it lacks one that is in use:
    /// dropping a CA is for a rotation, and a copy of the state folder from the middle of one must not undo that.
    pub fn needs_trust(&self, host: &HostName, etcd: &Installation, domain: TrustDomain) -> bool {
        let (keys, its) = (&self.expected.keys, etcd.trusted.get(domain));
        if self.expected.member_on(host).is_none() || its.is_empty() {
            return its != keys.trusted.get(domain);
        }
        let homes = self.expected.members.iter().filter_map(|member| self.expected.machine_of(member));
        let issuers = homes.filter_map(|home| home.etcd.leaves.get(domain).as_ref()?.issuer.as_ref());
        let mut in_use = issuers.chain(keys.signer.get(domain)).chain(keys.next.get(domain));
        in_use.any(|ca| keys.trusted.get(domain).contains(ca) && !its.contains(ca))
    }

    pub(super) fn require_own_ca(&self) -> Result<(), Refusal> {
        match &self.expected.keys.own {
            Some(Err(unready)) => Err(CertRefusal::OwnCa(unready.clone()).into()),
            _ => Ok(()),
        }
    }

    /// The last word on a plan. A missing key is only one of the reasons why a trust domain has no signer.
    pub fn review_signing(&mut self, planned: Result<(), Refusal>) -> Result<(), Refusal> {
        if let Err(Refusal::NoCaKey(domain)) = planned {
            return Err(self.why_unsigned(domain));
        }
        planned?;
        if self.plan.steps().any(|step| *step == Step::MakeCa(TrustDomain::Client)) {
            self.require_own_ca()?;
        }
        let keys = &self.expected.keys;
        let serves_anew = |update: &Update| update.leaves.iter().any(|(domain, _)| *domain == TrustDomain::Client);
        let has_switched = keys.is_rotating(TrustDomain::Client) && keys.next.client.is_none();
        if has_switched && self.plan.steps().filter_map(Step::update).any(serves_anew) {
            self.warn(
                "the new server certificates are from the new CA: clients that trust only the old one will refuse them",
            );
        }
        Ok(())
    }

    fn why_unsigned(&self, domain: TrustDomain) -> Refusal {
        let (keys, distrusting) = (&self.expected.keys, self.distrusting(domain));
        match &keys.own {
            _ if !distrusting.is_empty() => CertRefusal::Distrusted(distrusting).into(),
            _ if *keys.expired.get(domain) => CertRefusal::CaExpired(domain).into(),
            Some(Err(unready)) if domain == TrustDomain::Client => CertRefusal::OwnCa(unready.clone()).into(),
            _ if keys.is_superseded(domain) => CertRefusal::CaChanged.into(),
            _ => Refusal::NoCaKey(domain),
        }
    }
}
