//! `up` on a cluster that exists: mend, reconfigure, add, and bring the lists up to date.

use super::{Draft, GateRefusal, Refusal, Step, Update};
use crate::{
    host::HostName,
    inventory::Role,
    observe::{LinkFault, Member, MemberState, majority},
    pki::TrustDomain,
};

impl Draft<'_> {
    pub fn converge(&mut self) -> Result<(), Refusal> {
        self.require_our_ca(&[])?;
        self.require_some_data()?;
        for host in self.homes() {
            self.require_same_identity(&host)?;
        }
        self.admin_certificate()?;
        if self.mend()? {
            self.plan.continues = true;
            return Ok(());
        }
        if !self.expected.has_quorum() {
            return Err(GateRefusal::NoQuorum.into());
        }
        if let Some(lost) = self.expected.voters().find(|voter| self.expected.has_lost_data(voter)) {
            return Err(Refusal::LostData { host: lost.host.clone() });
        }
        let newcomers = self.newcomers();
        self.require_fit(&newcomers)?;
        self.note_version();
        self.reconfigure()?;
        if let Some(on) = self.cluster.etcd.auth.or(self.expected.auth.as_ref().map(|auth| auth.enabled)) {
            self.settle_auth(on)?;
        }
        newcomers.iter().try_for_each(|host| self.join(host))?;
        self.sync()
    }

    /// The hosts of the voters that still have their data, in the order in which to restart them: those that do not
    /// work first, since they cost nothing, and the leader last, so that leadership moves once.
    pub fn homes(&self) -> Vec<HostName> {
        let has_data = |voter: &&Member| {
            self.expected.machine_of(voter).is_some_and(|home| self.expected.is_ours(home) && home.etcd.has_data)
        };
        let mut voters: Vec<&Member> = self.expected.voters().filter(has_data).collect();
        let leader = self.expected.leader().map(|leader| &leader.host);
        voters.sort_by_key(|voter| (voter.serves(), Some(&voter.host) == leader));
        voters.into_iter().map(|voter| voter.host.clone()).collect()
    }

    /// The listed hosts that are not voters yet, a learner first. Those that were removed stay out.
    fn newcomers(&self) -> Vec<HostName> {
        let was_removed = |host: &HostName| {
            let peer_url = self.settings(host).map(|settings| settings.peer_url());
            self.removed.iter().any(|gone| gone.host == *host || Some(&gone.peer_url) == peer_url.as_ref())
        };
        let is_new =
            |host: &HostName| self.expected.member_on(host).map_or_else(|| !was_removed(host), |member| member.learner);
        let mut hosts: Vec<HostName> =
            self.cluster.hosts_with(Role::Etcd).map(|host| host.name.clone()).filter(is_new).collect();
        hosts.sort_by_key(|host| self.expected.member_on(host).is_none());
        hosts
    }

    fn require_some_data(&self) -> Result<(), Refusal> {
        let may_have_data =
            |member: &Member| !self.expected.has_lost_data(member) && member.host_reachable || member.is_up();
        let all_answer = self.expected.members.iter().all(|member| self.expected.machine(&member.host).is_some());
        if all_answer && !self.expected.members.iter().any(may_have_data) { Err(Refusal::AllDataGone) } else { Ok(()) }
    }

    pub fn require_same_data_dir(&self, host: &HostName) -> Result<(), Refusal> {
        match self.etcd(host).filter(|etcd| etcd.has_data).zip(self.settings(host)) {
            Some((etcd, wanted)) if etcd.data_dir != wanted.data_dir => Err(Refusal::Moved {
                host: host.clone(),
                what: "data folder",
                from: etcd.data_dir.clone(),
                to: wanted.data_dir,
            }),
            _ => Ok(()),
        }
    }

    pub fn require_same_identity(&self, host: &HostName) -> Result<(), Refusal> {
        self.require_same_data_dir(host)?;
        match self.expected.member_on(host).zip(self.settings(host)) {
            Some((member, wanted)) if member.peer_url != wanted.peer_url() => Err(Refusal::Moved {
                host: host.clone(),
                what: "peer URL",
                from: member.peer_url.to_string(),
                to: wanted.peer_url().to_string(),
            }),
            _ => Ok(()),
        }
    }

    fn note_version(&mut self) {
        if let Some((wanted, running)) = self.cluster.etcd.version.zip(self.expected.version()).filter(|(a, b)| a != b)
        {
            self.warn(format!(
                "the cluster runs etcd {running} and the inventory names {wanted}: run `quorate upgrade`"
            ));
        }
    }

    /// Brings back the voters that are down or locked out by their certificates. True if there is any to wait for.
    pub fn mend(&mut self) -> Result<bool, Refusal> {
        self.mend_among(self.homes())
    }

    pub fn mend_among(&mut self, hosts: Vec<HostName>) -> Result<bool, Refusal> {
        let (mut steps, mut undo) = (Vec::new(), Vec::new());
        for host in hosts {
            let (Some(member), Some(machine)) = (self.expected.member_on(&host), self.expected.machine(&host)) else {
                continue;
            };
            let (etcd, starting) = (&machine.etcd, matches!(member.state, MemberState::Starting));
            // One that all its peers turn away still serves, over the connections that they make to it.
            let is_turned_away = |peer: &Member| {
                matches!(member.link_faults.get(&peer.peer_url), Some(LinkFault::Tls(_) | LinkFault::Inactive))
            };
            let mut peers = self.expected.voters().filter(|peer| peer.host != host && peer.live().is_some()).peekable();
            let is_locked_out = machine.has_certificate_flaw() || peers.peek().is_some() && peers.all(is_turned_away);
            if etcd.unit.masked || member.serves() && !is_locked_out {
                continue;
            }
            let update = self.update(&host, true)?;
            if member.is_down() || starting && (update.needs_restart() || etcd.unit.restarts > 0 && etcd.has_previous) {
                if etcd.has_previous || update.settings_differ && etcd.config.is_some() {
                    undo.push(Step::PutBack { host: host.clone(), restart: true, outage: false });
                }
                steps.push(Step::Start { update: Update { enable: !etcd.unit.enabled, ..update }, host, empty: false });
            } else if update.access || !update.leaves.is_empty() && update.trust.is_empty() {
                steps.push(Self::write(
                    &host,
                    Update { leaves: update.leaves, access: update.access, ..Update::default() },
                ));
            }
        }
        let is_coming = |voter: &&Member| {
            let mended = steps.iter().any(|step| step.host() == Some(&voter.host));
            mended
                || voter.serves()
                || !self.expected.has_quorum()
                    && matches!(voter.state, MemberState::Starting | MemberState::Responding(_))
        };
        let coming: Vec<_> = self.expected.voters().filter(is_coming).map(|voter| voter.peer_url.clone()).collect();
        let electing = !self.expected.has_quorum() && coming.len() >= majority(self.expected.voters().count());
        if steps.is_empty() && !electing {
            return Ok(false);
        }
        self.stage(steps, [])?;
        self.stage([Step::Await(coming)], undo)?;
        Ok(true)
    }

    /// One member at a time, so that a change that breaks one never reaches the next.
    fn reconfigure(&mut self) -> Result<(), Refusal> {
        let outage = self.expected.voters().count() <= 2;
        for host in self.homes() {
            let update = self.update(&host, true)?;
            if update.needs_restart() {
                self.plan.checked.insert(host.clone());
                self.restart(&host, update)?;
            } else if !update.leaves.is_empty() {
                // A renewal only puts off an expiry, so it is never refused. New names could lock the member out.
                let renames = |(domain, request): &(TrustDomain, crate::pki::Request)| {
                    self.etcd(&host)
                        .and_then(|etcd| etcd.leaves.get(*domain).as_ref())
                        .is_none_or(|leaf| leaf.sans != request.sans)
                };
                let guarded = !outage && update.leaves.iter().any(renames);
                let undo = Step::PutBack { host: host.clone(), restart: false, outage };
                self.stage([Step::Reissue { host, update, guarded }], [undo])?;
            } else if update.programs.is_some() || update.access || update.timer.is_some() {
                self.step(Self::write(&host, update))?;
            }
        }
        Ok(())
    }

    /// Through the gate, and back to its old files if it does not return.
    pub fn restart(&mut self, host: &HostName, update: Update) -> Result<(), Refusal> {
        let voters = self.expected.voters().count();
        let outage = voters <= 2;
        if outage && !self.plan.steps().any(|step| matches!(step, Step::Restart { .. })) {
            self.plan.asks = true;
            self.warn(format!(
                "a cluster of {voters} has no quorum while a member restarts: clients must wait that out"
            ));
        }
        let undo = (!update.is_empty()).then(|| Step::PutBack { host: host.clone(), restart: true, outage });
        self.stage([Step::Restart { host: host.clone(), update, outage }], undo)
    }
}
