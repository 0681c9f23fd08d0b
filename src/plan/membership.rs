//! Members that join, leave or are replaced, one at a time.

use super::{Draft, Refusal, Step, Update};
use crate::{
    etcd::{Removed, User, Version},
    host::HostName,
    inventory::Role,
    observe::{Member, majority},
};

impl Draft<'_> {
    pub fn add(&mut self, hosts: &[HostName]) -> Result<(), Refusal> {
        let mut new: Vec<HostName> = Vec::new();
        for host in hosts {
            self.listed(host).ok_or_else(|| Refusal::NotListed { host: host.clone() })?;
        }
        self.require_working_cluster(&[])?;
        for host in hosts {
            match self.expected.member_on(host).filter(|member| !member.learner) {
                Some(voter) if self.expected.has_lost_data(voter) => {
                    return Err(Refusal::LostData { host: host.clone() });
                }
                Some(_) => self.warn(format!("{host} is a member already")),
                None if new.contains(host) => {}
                None => new.push(host.clone()),
            }
        }
        new.sort_by_key(|host| self.expected.member_on(host).is_none());
        self.require_fit(&new)?;
        new.iter().try_for_each(|host| self.join(host))?;
        self.finish_resizing()
    }

    pub fn remove(&mut self, hosts: &[HostName]) -> Result<(), Refusal> {
        let mut hosts: Vec<HostName> = hosts.iter().map(|name| self.host_called(name)).collect();
        self.require_working_cluster(&hosts)?;
        hosts.iter().try_for_each(|host| self.require_known(host))?;
        // With the dead gone first, the gate has the most to work with.
        hosts.sort_by_key(|host| self.expected.member_on(host).is_some_and(Member::serves));
        hosts.iter().try_for_each(|host| self.leave(host))?;
        self.finish_resizing()
    }

    pub fn replace(&mut self, old: &HostName, with: Option<&HostName>) -> Result<(), Refusal> {
        let old = &self.host_called(old);
        let new = with.unwrap_or(old);
        self.require_working_cluster(std::slice::from_ref(old))?;
        self.require_known(old)?;
        let leaving = self.expected.member_on(old).cloned();
        let joined = self.expected.member_on(new).is_some_and(|member| member.serves());
        if joined && (leaving.is_none() || self.stands_in_for(new, old)) {
            // An earlier run got as far as the promotion.
            if new != old {
                self.leave(old)?;
            }
            return self.finish_resizing();
        }
        let was_joining = self.expected.member_on(new).map(|member| member.learner);
        if new != old && was_joining == Some(false) {
            return Err(Refusal::AlreadyAMember { host: new.clone() });
        }
        self.require_fit(std::slice::from_ref(new))?;
        let all_serve = self.expected.voters().all(Member::serves);
        let same_place = |member: &Member| {
            self.settings(new).is_some_and(|s| s.peer_url() == member.peer_url || s.name == member.name)
        };
        match leaving {
            // A healthy cluster grows first, so that it is never weaker than it was.
            Some(leaving) if new != old && all_serve && !leaving.learner && !same_place(&leaving) => {
                self.mark_removed(&leaving);
                self.join(new)?;
                self.leave(old)?;
            }
            Some(leaving) if new == old && leaving.learner => self.join(new)?,
            _ => {
                self.leave(old)?;
                self.join(new)?;
            }
        }
        self.finish_resizing()
    }

    /// A successor's marker names the member that it replaces until the replacement is complete.
    fn stands_in_for(&self, new: &HostName, old: &HostName) -> bool {
        let own_id = self.expected.member_on(new).and_then(|member| member.id);
        let marker = self.etcd(new).and_then(|etcd| etcd.marker.as_ref());
        marker.is_some_and(|marker| marker.removed.iter().any(|gone| gone.host == *old && Some(gone.id) != own_id))
    }

    /// A member may be named by its host, or else by its name or id in etcd.
    fn host_called(&self, name: &HostName) -> HostName {
        let is_called = |member: &&Member| {
            member.name == name.as_str() || member.id.is_some_and(|id| id.to_string() == name.as_str())
        };
        let is_host = self.expected.member_on(name).is_some() || self.cluster.host(name).is_some();
        self.expected.members.iter().find(is_called).filter(|_| !is_host).map_or(name, |member| &member.host).clone()
    }

    fn require_known(&self, host: &HostName) -> Result<(), Refusal> {
        let was_removed = self.removed.iter().any(|gone| gone.host == *host || gone.id.to_string() == host.as_str());
        let has_leftovers = self.expected.machine(host).is_some_and(|machine| self.expected.is_ours(machine));
        if self.expected.member_on(host).is_some() || was_removed || has_leftovers {
            return Ok(());
        }
        Err(Refusal::NotAMember {
            host: host.clone(),
            members: self.expected.members.iter().map(|m| m.host.clone()).collect(),
        })
    }

    fn finish_resizing(&mut self) -> Result<(), Refusal> {
        let voters = self.expected.voters().count();
        // The inventory warns of its own count.
        let is_news = !self.plan.is_empty() && voters != self.cluster.hosts_with(Role::Etcd).count();
        if voters.is_multiple_of(2) && is_news {
            self.warn(format!(
                "{voters} members survive no more failures than {}: fine in passing, but aim for an odd number",
                voters - 1
            ));
        }
        self.sync()
    }

    /// As a learner first: until it is promoted, it can fail in any way without costing the quorum.
    pub fn join(&mut self, host: &HostName) -> Result<(), Refusal> {
        let settings = self.settings_of_fit(host)?;
        let peer_url = settings.peer_url();
        self.require_room_for(host)?;
        self.require_untaken(host, &settings)?;
        let can_go_on = |learner: &Member| {
            let has_data = self
                .expected
                .machine_of(learner)
                .is_some_and(|home| home.etcd.has_data && home.etcd.data_dir == settings.data_dir);
            learner.peer_url == peer_url
                && (has_data || !learner.started)
                && !matches!(learner.state, crate::observe::MemberState::WrongIdentity(_))
        };
        if let Some(learner) = self.expected.member_on(host).filter(|learner| !can_go_on(learner)) {
            self.step(Step::DropLearner { host: host.clone(), peer_url: learner.peer_url.clone() })?;
        }
        let is_learner = self.expected.member_on(host).is_some();
        if !is_learner
            && self
                .etcd(host)
                .is_some_and(|etcd| etcd.data_bytes.is_some() || etcd.unit.is_running() || etcd.may_start_empty)
        {
            self.step(Step::Retire { host: host.clone() })?;
        }

        let undo =
            [Step::DropLearner { host: host.clone(), peer_url: peer_url.clone() }, Step::Retire { host: host.clone() }];
        let mut update = self.update(host, true)?;
        if !is_learner {
            self.step(Self::write(host, std::mem::take(&mut update)))?;
        }
        if self.expected.auth.as_ref().is_some_and(|auth| auth.enabled) {
            self.grant([User::member(host)])?;
        }
        if !is_learner {
            self.stage([Step::AddLearner { host: host.clone(), peer_url: peer_url.clone() }], undo.clone())?;
        }
        if let Some(etcd) =
            self.etcd(host).filter(|etcd| !(etcd.unit.is_running() && etcd.unit.restarts == 0 && update.is_empty()))
        {
            let start =
                Step::Start { host: host.clone(), update: Update { enable: true, ..update }, empty: !etcd.has_data };
            self.stage([start], undo.clone())?;
        }
        self.stage([Step::Promote { host: host.clone(), peer_url }], undo)
    }

    /// etcd's own conditions, so that they are known before anything is changed.
    fn require_room_for(&self, host: &HostName) -> Result<(), Refusal> {
        if let Some(learner) = self.expected.members.iter().find(|member| member.learner && member.host != *host) {
            return Err(Refusal::LearnerInTheWay { learner: learner.host.clone() });
        }
        let voters = self.expected.voters().count();
        let down: Vec<HostName> =
            self.expected.voters().filter(|voter| !voter.serves()).map(|voter| voter.host.clone()).collect();
        // Older patches take a new member only while every voter is connected.
        let lenient =
            self.version >= Version::v3(6, 11) || (Version::v3(5, 30)..Version::v3(6, 0)).contains(&self.version);
        if down.is_empty() || lenient && voters - down.len() >= majority(voters + 1) {
            return Ok(());
        }
        Err(Refusal::Degraded { down, new: host.clone() })
    }

    fn mark_removed(&mut self, member: &Member) {
        self.removed.retain(|gone| gone.host != member.host);
        self.removed.extend(member.id.map(|id| Removed {
            host: member.host.clone(),
            id,
            peer_url: member.peer_url.clone(),
        }));
    }

    /// Also finishes for a host that has left already.
    fn leave(&mut self, host: &HostName) -> Result<(), Refusal> {
        let member = self.expected.member_on(host).cloned();
        if let Some((member, id)) = member.as_ref().and_then(|member| Some((member, member.id?))) {
            self.plan.asks = true;
            if !member.learner && !self.plan.steps().any(|step| matches!(step, Step::Snapshot(_))) {
                self.step(Step::Snapshot(format!("before-removing-{host}")))?;
            }
            // Before the removal: were we killed right after it, the next `up` would otherwise add the host again.
            self.mark_removed(member);
            let mark = |host: &HostName| Self::write(host, Update { marker: self.marker(host), ..Update::default() });
            self.stage(self.homes().iter().map(mark).collect::<Vec<_>>(), [])?;
            self.step(Step::Remove { host: host.clone(), id, peer_url: member.peer_url.clone() })?;
        }
        match self.expected.machine(host) {
            Some(machine) if machine.etcd.generation().is_some() && !self.expected.is_ours(machine) => {}
            Some(machine) if machine.etcd.needs_retiring() => self.step(Step::Retire { host: host.clone() })?,
            None if member.is_some_and(|member| member.started) => self.warn(format!(
                "{host} does not answer, so its data and keys stay there; if it comes back, run `quorate member remove {host}` again"
            )),
            _ => {}
        }
        Ok(())
    }
}
