//! From one CA to the next: trust both, let the new one sign, reissue, and at `--finish` drop the old.
//!
//! The members' server certificates move last, at `--finish`. Until then a client that knows only the old CA goes on
//! working, and so does one that has both.

use std::{cmp::Reverse, collections::BTreeSet};

use super::{CertRefusal, CertStep, step::could_reconnect};
use crate::{
    error::Error,
    host::HostName,
    inventory::Host,
    observe::{Member, majority},
    pki::{CaId, TrustDomain},
    plan::{Draft, GateRefusal, Refusal, Step, Update},
};

impl Draft<'_> {
    pub(super) fn rotate(&mut self, take_over: bool, finish: bool) -> Result<(), Refusal> {
        self.require_finished_cluster()?;
        let adopts = take_over && self.require_our_ca(&[]).is_err();
        if adopts {
            self.cert_steps(
                TrustDomain::BOTH.map(|domain| CertStep::Adopt { domain, cas: self.cas_of_members(domain) }),
            )?;
        }
        self.require_our_ca(&[])?;
        self.require_own_ca()?;
        let adoption = self.plan.clone();
        match self.rotate_as_asked(take_over, adopts, finish).map_err(|refusal| self.blame(refusal)) {
            // What stands in the way is mended with other commands, and those need the state folder to know the CAs.
            Err(refusal) if adopts && !matches!(refusal, Refusal::NoCaKey(_)) => {
                self.plan = adoption;
                self.plan.continues = true;
                self.warn(format!("the rotation itself cannot begin yet: {}", Error::from(refusal)));
            }
            planned => planned?,
        }
        let changes = self.plan.steps().any(Step::changes_anything);
        self.plan.asks = changes;
        Ok(())
    }

    fn rotate_as_asked(&mut self, take_over: bool, adopts: bool, finish: bool) -> Result<(), Refusal> {
        let keys = &self.expected.keys;
        let is_early = |domain| keys.next.get(domain).is_some() || keys.is_superseded(domain);
        let is_unsigned = TrustDomain::BOTH.into_iter().any(|domain| keys.signer.get(domain).is_none());
        let unswitched = adopts || TrustDomain::BOTH.into_iter().any(is_early);
        if !finish || take_over && (unswitched || is_unsigned) {
            self.move_to_new_cas(take_over)?;
        } else if unswitched {
            return Err(CertRefusal::NotSwitched.into());
        }
        if finish && !self.plan.continues { self.drop_old_cas(take_over) } else { Ok(()) }
    }

    /// First what most members trust, since the first may sign. Of those, first one whose key is lost: that must not
    /// pass for the old CA of a rotation that is nearly done.
    fn cas_of_members(&self, domain: TrustDomain) -> Vec<CaId> {
        let homes = self.homes();
        let lists: Vec<&BTreeSet<CaId>> =
            homes.iter().filter_map(|h| Some(self.etcd(h)?.trusted.get(domain))).collect();
        let keys = &self.expected.keys;
        let at_hand = [keys.wanted(domain), keys.signer.get(domain).as_ref(), keys.next.get(domain).as_ref()];
        let mut cas = Vec::from_iter(lists.iter().copied().flatten().cloned().collect::<BTreeSet<_>>());
        cas.sort_by_key(|ca| (Reverse(lists.iter().filter(|l| l.contains(ca)).count()), at_hand.contains(&Some(ca))));
        cas
    }

    fn move_to_new_cas(&mut self, take_over: bool) -> Result<(), Refusal> {
        self.require_accounted_for(take_over)?;
        // Only the new CA can give these the certificates that they need.
        let is_stranded =
            |host: &HostName| (self.is_flawed(host) || !self.is_serving(host)) && self.update(host, true).is_err();
        let (mut stranded, mut sound): (Vec<_>, Vec<_>) = self.homes().into_iter().partition(is_stranded);
        let answering = self.expected.voters().filter(|voter| !voter.host_reachable && voter.live().is_some()).count();
        if sound.len() + answering >= majority(self.expected.voters().count()) {
            if !self.settle(&sound)? {
                return Ok(());
            }
        } else if take_over || !stranded.is_empty() {
            stranded.append(&mut sound);
            self.warn("too few members can connect for a quorum, so all restart at once: clients must wait that out");
        } else {
            return Err(GateRefusal::NoQuorum.into());
        }

        let proposed: Vec<TrustDomain> =
            TrustDomain::BOTH.into_iter().filter(|domain| self.needs_new_ca(*domain)).collect();
        self.cert_steps(proposed.into_iter().map(CertStep::Propose))?;
        self.align_trust(&sound)?;
        let switched: Vec<TrustDomain> =
            TrustDomain::BOTH.into_iter().filter(|d| self.expected.keys.next.get(*d).is_some()).collect();
        // The clients of the hand-off learn of the new CA before any member can show a certificate from it.
        if switched.contains(&TrustDomain::Client) && stranded.is_empty() && self.can_sign(TrustDomain::Client) {
            self.sync()?;
        }
        let must_stop = |host: &&HostName| {
            let runs = self.expected.member_on(host).is_some_and(|member| !member.is_down());
            runs && (self.is_flawed(host) || !self.misaligned(host).is_empty())
        };
        let stops: Vec<_> =
            stranded.iter().filter(must_stop).map(|host| CertStep::Stop { host: host.clone() }).collect();
        self.cert_steps(stops)?;
        self.cert_steps(switched.into_iter().map(CertStep::Switch))?;
        self.admin_certificate()?;
        if !stranded.is_empty() {
            return self.start_stranded(&stranded);
        }
        self.reissue_outdated(&[TrustDomain::Peer])?;
        self.sync()
    }

    fn drop_old_cas(&mut self, take_over: bool) -> Result<(), Refusal> {
        let rotating: Vec<TrustDomain> =
            TrustDomain::BOTH.into_iter().filter(|domain| self.expected.keys.is_rotating(*domain)).collect();
        if rotating.is_empty() && self.homes().iter().all(|host| self.misaligned(host).is_empty()) {
            return if self.expected.has_quorum() { self.sync() } else { Ok(()) };
        }
        self.require_accounted_for(false)?;
        if !self.settle(&self.homes())? {
            return Ok(());
        }
        if !rotating.is_empty() {
            self.align_trust(&self.homes())?;
            rotating.iter().try_for_each(|domain| self.require_signer(*domain))?;
            self.admin_certificate()?;
            // With both flags, the operator has asked for no pause in which to restart an API server.
            if take_over {
                self.sync()?;
            }
            self.require_hand_off_moved()?;
            self.sync()?;
            // What follows would cut off a part of the hand-off that has failed to move.
            self.plan.stages.iter_mut().for_each(|stage| stage.optional = false);
            self.reissue_outdated(&rotating)?;
            self.cert_steps(rotating.into_iter().map(CertStep::DropOld))?;
        }
        self.align_trust(&self.homes())?;
        self.sync()
    }

    /// Every client of the hand-off must be known to have a certificate from the new CA, which comes with that CA.
    fn require_hand_off_moved(&self) -> Result<(), Refusal> {
        let (keys, handoff) = (&self.expected.keys, &self.expected.handoff);
        let has_client =
            |host: &&Host| crate::calico::Part::wanted(self.cluster, host).iter().any(|part| part.client().is_some());
        let hosts: Vec<&HostName> = self.cluster.calico_hosts().filter(has_client).map(|host| &host.name).collect();
        let outdated = handoff.leaves().filter(|(_, _, leaf)| keys.is_outdated(TrustDomain::Client, leaf));
        let outdated = outdated.filter_map(|(host, ..)| match host {
            Some(host) => hosts.contains(&host).then(|| host.to_string()),
            None => self.cluster.calico_uses_etcd().then(|| "Calico's Secret".into()),
        });
        let is_silent =
            |host: &&&HostName| handoff.node(host).is_none() && handoff.prepared.sites.hosts.contains_key(host);
        let behind: BTreeSet<String> =
            outdated.chain(hosts.iter().filter(is_silent).map(ToString::to_string)).collect();
        if behind.is_empty() || !keys.is_rotating(TrustDomain::Client) {
            return Ok(());
        }
        Err(CertRefusal::HandOffBehind(behind).into())
    }

    /// A member that cannot be restarted never learns of the new CA. To regain control, one that has no part in the
    /// cluster any more may be left behind.
    fn require_accounted_for(&mut self, take_over: bool) -> Result<(), Refusal> {
        let takes_part = |member: &Member| {
            let is_heard = |other: &Member| other.live().is_some() && !other.link_faults.contains_key(&member.peer_url);
            member.live().is_some() || self.expected.has_quorum() && self.expected.members.iter().any(is_heard)
        };
        if let Some(learner) = self.expected.members.iter().find(|member| member.learner) {
            return Err(CertRefusal::InTheWay(vec![learner.host.clone()]).into());
        }
        let absent = self.absent();
        if !take_over && !absent.is_empty() && !self.expected.has_quorum() {
            return Err(CertRefusal::Absent(absent).into());
        }
        if !take_over && !absent.is_empty()
            || self.expected.voters().any(|voter| !voter.host_reachable && takes_part(voter))
        {
            return Err(CertRefusal::InTheWay(absent).into());
        }
        for host in absent {
            self.warn(format!("{host} does not answer and is left behind: if it comes back, run this again"));
        }
        Ok(())
    }

    /// True if `hosts` all work. Otherwise the plan ends with bringing them back, as after a kill during a restart.
    fn settle(&mut self, hosts: &[HostName]) -> Result<bool, Refusal> {
        let members: Vec<&Member> = hosts.iter().filter_map(|host| self.expected.member_on(host)).collect();
        let lags = |member: &&&Member| {
            !member.serves() || members.iter().any(|other| other.serves() && !member.is_linked_with(other))
        };
        let lagging: Vec<HostName> = members.iter().filter(lags).map(|member| member.host.clone()).collect();
        if self.revive(hosts, &lagging)? {
            return Ok(false);
        }
        if self.expected.has_quorum() { Ok(true) } else { Err(GateRefusal::NoQuorum.into()) }
    }

    /// The user's CA stays for as long as the inventory names it.
    fn needs_new_ca(&self, domain: TrustDomain) -> bool {
        let keys = &self.expected.keys;
        keys.next.get(domain).is_none()
            && match keys.wanted(domain) {
                Some(_) => keys.is_superseded(domain),
                None => keys.signer.get(domain).is_none() || !keys.is_rotating(domain),
            }
    }

    /// The trust domains at which the host trusts other CAs than the state folder.
    fn misaligned(&self, host: &HostName) -> Vec<TrustDomain> {
        let ours = &self.expected.keys.trusted;
        let differs =
            |domain: &TrustDomain| self.etcd(host).is_some_and(|etcd| etcd.trusted.get(*domain) != ours.get(*domain));
        TrustDomain::BOTH.into_iter().filter(differs).collect()
    }

    fn align_trust(&mut self, hosts: &[HostName]) -> Result<(), Refusal> {
        for host in hosts {
            let trust = self.misaligned(host);
            if !trust.is_empty() {
                self.restart(host, Update { trust, ..Update::default() })?;
            }
        }
        Ok(())
    }

    fn reissue_outdated(&mut self, domains: &[TrustDomain]) -> Result<(), Refusal> {
        for host in self.homes() {
            let is_outdated = |domain: &TrustDomain| {
                let leaf = self.etcd(&host).and_then(|etcd| etcd.leaves.get(*domain).as_ref());
                // A new issue of the same CA passes for the issuer of what the old one signed.
                leaf.is_some_and(|leaf| self.expected.keys.is_outdated(*domain, leaf) || leaf.is_due(self.expected.now))
            };
            self.reissue(&host, &domains.iter().copied().filter(is_outdated).collect::<Vec<_>>())?;
        }
        Ok(())
    }

    /// Certificates that work stay for now: members that were left behind still accept those.
    fn start_stranded(&mut self, hosts: &[HostName]) -> Result<(), Refusal> {
        let is_down = |host: &&HostName| self.expected.member_on(host).is_some_and(Member::is_down);
        let start = |host: &HostName| {
            let domains: &[TrustDomain] = if self.is_flawed(host) { &TrustDomain::BOTH } else { &[] };
            let update = Update { trust: self.misaligned(host), ..self.renewal(host, domains) };
            Step::Start { host: host.clone(), update, empty: false }
        };
        self.stage(hosts.iter().filter(is_down).map(start).collect::<Vec<_>>(), [])?;
        self.plan.continues = could_reconnect(&self.expected);
        let coming = self.expected.voters().filter(|voter| voter.serves() || hosts.contains(&voter.host));
        let coming = Step::Await(coming.map(|voter| voter.peer_url.clone()).collect());
        self.stage(self.plan.continues.then_some(coming), [])
    }

    /// The usual cure for a member that the gate misses is to replace it, which may need the very CA that is lost.
    fn blame(&self, refusal: Refusal) -> Refusal {
        match refusal {
            Refusal::Gate(GateRefusal::WouldLoseQuorum { down, .. }) if !down.is_empty() => {
                CertRefusal::InTheWay(down).into()
            }
            other => other,
        }
    }
}
