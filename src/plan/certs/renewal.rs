//! New certificates from the same CAs, on whichever members answer. etcd reads them at its next handshake.

use super::{CertIntent, step::could_reconnect};
use crate::{
    host::{Activity, HostName},
    observe::{Machine, Member},
    pki::TrustDomain,
    plan::{Draft, Intent, Refusal, Step, Update},
};

impl Draft<'_> {
    pub(super) fn renew(&mut self) -> Result<(), Refusal> {
        self.require_finished_cluster()?;
        self.require_our_ca(&[])?;
        self.restore_trust()?;
        TrustDomain::BOTH.into_iter().try_for_each(|domain| self.require_signer(domain))?;
        for host in self.absent() {
            self.warn(format!("{host} does not answer and keeps its certificates: run this again when it is back"));
        }
        self.step(Step::IssueAdmin)?;

        let homes = self.homes();
        let flawed: Vec<HostName> = homes.iter().filter(|host| self.is_flawed(host)).cloned().collect();
        let (working, others): (Vec<_>, Vec<_>) =
            homes.iter().partition(|host| self.is_serving(host) && !flawed.contains(host));
        // These have nothing to lose, and may work only once all of them have the new ones.
        let writes: Vec<Step> =
            others.iter().map(|host| Self::write(host, self.renewal(host, &TrustDomain::BOTH))).collect();
        self.stage(writes, [])?;
        working.iter().try_for_each(|host| self.reissue(host, &TrustDomain::BOTH))?;

        if could_reconnect(&self.expected) && self.revive(&homes, &flawed)? {
            self.plan.then = Some(Intent::Certs(CertIntent::RenewHandOff));
            return Ok(());
        }
        self.renew_hand_off()
    }

    pub(super) fn renew_hand_off(&mut self) -> Result<(), Refusal> {
        self.renew_all = true;
        if self.expected.has_quorum() {
            return self.sync();
        }
        if self.expected.handoff.leaves().next().is_some() {
            self.warn("the hand-off keeps its certificates: run this again when there is a quorum");
        }
        Ok(())
    }

    /// No certificate can work on a running member that has lost or missed the CA. `mend` sees to the others.
    fn restore_trust(&mut self) -> Result<(), Refusal> {
        for host in self.homes() {
            let Some(etcd) = self.etcd(&host).filter(|etcd| etcd.unit.activity == Activity::Ready) else { continue };
            let trust: Vec<TrustDomain> =
                TrustDomain::BOTH.into_iter().filter(|domain| self.needs_trust(&host, etcd, *domain)).collect();
            let keys = &self.expected.keys;
            let is_lost = |domain: &TrustDomain| etcd.trusted.get(*domain).is_empty() && !keys.is_rotating(*domain);
            let lacks_signer = |domain: &TrustDomain| {
                keys.signer.get(*domain).as_ref().is_some_and(|ca| !etcd.trusted.get(*domain).contains(ca))
            };
            if trust.iter().all(is_lost) {
                // The process has read the very CA that it gets back.
                self.step(Self::write(&host, Update { trust, ..Update::default() }))?;
            } else if trust.iter().any(lacks_signer) {
                let domains: &[TrustDomain] = if self.is_serving(&host) { &[] } else { &TrustDomain::BOTH };
                domains.iter().try_for_each(|domain| self.require_signer(*domain))?;
                if self.restart(&host, Update { trust, ..self.renewal(&host, domains) }).is_err() {
                    self.warn(format!("{host} must restart to trust the CA: run this again when the others work"));
                }
            }
        }
        Ok(())
    }

    /// The members whose hosts do not answer.
    pub(super) fn absent(&self) -> Vec<HostName> {
        self.expected.members.iter().filter(|member| !member.host_reachable).map(|member| member.host.clone()).collect()
    }

    pub(super) fn is_flawed(&self, host: &HostName) -> bool {
        self.expected.machine(host).is_some_and(Machine::has_certificate_flaw)
    }

    pub(super) fn is_serving(&self, host: &HostName) -> bool {
        self.expected.member_on(host).is_some_and(Member::serves)
    }

    /// Certificates for the member as it is configured. They keep every name, since only `up` checks that one can go.
    pub(super) fn renewal(&self, host: &HostName, domains: &[TrustDomain]) -> Update {
        let leaf = |domain: &TrustDomain| {
            let machine = self.expected.machine(host)?;
            let mut request = self.request(host, machine, &machine.etcd.config.as_ref()?.settings, *domain);
            let current = machine.etcd.leaves.get(*domain).iter().filter(|leaf| leaf.issuer.is_some());
            request.sans.extend(current.flat_map(|leaf| leaf.sans.clone()));
            Some((*domain, request))
        };
        Update { leaves: domains.iter().filter_map(leaf).collect(), ..Update::default() }
    }

    /// On a member that works, and back to the old ones if it then does not.
    pub(super) fn reissue(&mut self, host: &HostName, domains: &[TrustDomain]) -> Result<(), Refusal> {
        let update = self.renewal(host, domains);
        let undo = Step::PutBack { host: host.clone(), restart: false, outage: false };
        self.stage((!update.is_empty()).then(|| Step::Reissue { host: host.clone(), update, guarded: false }), [undo])
    }

    /// Mends `hosts`, and waits for the `awaited`. True if the plan must end there, to go on once they answer.
    pub(super) fn revive(&mut self, hosts: &[HostName], awaited: &[HostName]) -> Result<bool, Refusal> {
        // A member is started with the inventory's settings, which must not make it another.
        let hosts = hosts.iter().filter(|host| self.require_same_identity(host).is_ok()).cloned().collect();
        self.plan.continues = self.mend_among(hosts)?;
        let runs = |member: &&Member| awaited.contains(&member.host) && !member.is_down();
        if !self.plan.continues && self.expected.voters().any(|voter| runs(&voter)) {
            let coming = self.expected.voters().filter(|voter| voter.serves() || runs(voter));
            self.step(Step::Await(coming.map(|voter| voter.peer_url.clone()).collect()))?;
            self.plan.continues = true;
        }
        Ok(self.plan.continues)
    }
}
