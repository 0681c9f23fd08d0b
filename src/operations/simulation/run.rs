//! Carries out plans on the simulated world as `apply` does on the real one, and checks every step as it goes.

use super::{
    rotation,
    world::{NOW, VERSION, World, index},
};
use crate::{
    ca::CaStep,
    clients::ClientStep,
    etcd::Url,
    gate::{self, Risk},
    handoff::Handoff,
    host::HostName,
    inventory::Cluster,
    members::{MemberStep, Update},
    observe::{Observed, majority},
    operations::{self, Intent, PlanInputs, run::MAX_ROUNDS},
    pki::{Leaf, PerTrustDomain},
    plan::{Action, Plan, Refusal, Step},
    state::Keyring,
};

/// What goes wrong at one step.
#[derive(Debug, Clone, Copy)]
pub enum Mishap {
    /// quorate is killed once the step has had its effect.
    Kill,
    /// The step has its effect, but seems to have failed.
    LostReply,
    /// This host loses power just before the gate looks.
    HostDies(usize),
    /// The peer port of this host stops taking connections.
    PortCloses(usize),
}

#[derive(Debug, PartialEq, Eq)]
pub enum End {
    Refused(Refusal),
    Failed,
    Killed,
}

pub struct Run<'a> {
    pub world: &'a mut World,
    pub cluster: &'a Cluster,
    pub intent: &'a Intent,
    /// At the step of this number, counted over the plan and its undoing.
    pub mishap: Option<(usize, Mishap)>,
    pub steps_begun: usize,
}

pub fn plan(world: &World, cluster: &Cluster, intent: &Intent) -> Result<Plan, Refusal> {
    let given = PlanInputs {
        version: VERSION,
        fresh_token: format!("token-{}", world.hosts.iter().filter(|h| h.etcd.marker.is_some()).count()),
    };
    operations::plan(cluster, &world.observe(cluster), &Handoff::default(), intent, &given)
}

impl Run<'_> {
    pub fn complete(&mut self) -> Result<(), End> {
        let mut intent = self.intent.clone();
        for _ in 0..MAX_ROUNDS {
            let plan = plan(self.world, self.cluster, &intent).map_err(End::Refused)?;
            let has_outage = plan.steps_of().any(|step| matches!(step, MemberStep::Restart { outage: true, .. }));
            assert!(plan.needs_consent || !has_outage, "an outage was planned without asking");
            for stage in &plan.stages {
                self.admit(&stage.steps)?;
                let outcome = stage.steps.iter().try_for_each(|step| self.step(step));
                if outcome == Err(End::Failed) {
                    stage
                        .undo
                        .iter()
                        .try_for_each(|step| self.admit(std::slice::from_ref(step)).and_then(|()| self.step(step)))?;
                }
                outcome?;
            }
            if !plan.continues {
                return Ok(());
            }
            intent = intent.next_round();
        }
        Err(End::Failed)
    }

    fn admit(&mut self, steps: &[Step]) -> Result<(), End> {
        match self.mishap.filter(|(at, _)| (self.steps_begun..self.steps_begun + steps.len()).contains(at)) {
            Some((_, Mishap::HostDies(host))) => self.world.power_off(host),
            Some((_, Mishap::PortCloses(host))) => {
                self.world
                    .blocked
                    .extend((0..self.world.hosts.len()).filter(|&from| from != host).map(|from| (from, host)));
                self.world.settle();
            }
            _ => {}
        }
        let risks: Vec<Risk> = steps.iter().map(|step| step.risk()).collect();
        if !risks.iter().any(Risk::is_gated_before_the_step) {
            return Ok(());
        }
        let observed = self.world.observe(self.cluster);
        gate::admit(&observed, &risks).map_err(|_| End::Failed)?;
        let stopping: Vec<_> = risks.iter().filter_map(|risk| risk.leaving_member(&observed)).collect();
        if stopping.iter().any(|member| Some(index(&member.host)) == self.world.leader) {
            self.world.leader =
                gate::successor(&observed, &stopping).map(|member| index(&member.host)).or(self.world.leader);
            self.world.settle();
        }
        Ok(())
    }

    fn step(&mut self, step: &Step) -> Result<(), End> {
        let mishap = self.mishap.filter(|(at, _)| *at == self.steps_begun).map(|(_, mishap)| mishap);
        self.steps_begun += 1;
        let (had_quorum, voters) = (self.world.leader.is_some(), self.world.voters());
        let may_pause = matches!(
            step.downcast_ref(),
            Some(MemberStep::Restart { outage: true, .. } | MemberStep::RollBack { outage: true, .. })
        ) && voters.len() <= 2;
        let must_hold = had_quorum && !may_pause && self.world.record.is_some();
        let worked = self.perform(step, must_hold, matches!(mishap, Some(Mishap::Kill)));
        self.world.settle();
        assert!(!must_hold || self.world.leader.is_some(), "`{step}` cost the quorum");
        if self.world.cas_made > 0 {
            rotation::assert_mutual_trust(self.world);
        }
        for gone in voters.difference(&self.world.voters()) {
            let named = match self.intent {
                Intent::RemoveMembers(hosts) => hosts.iter().any(|host| index(host) == *gone),
                Intent::ReplaceMember { old, .. } => index(old) == *gone,
                _ => false,
            };
            assert!(named, "`{step}` removed n{gone}, which nobody named");
        }
        match mishap {
            Some(Mishap::Kill) => Err(End::Killed),
            Some(Mishap::LostReply) => Err(End::Failed),
            _ => worked.then_some(()).ok_or(End::Failed),
        }
    }

    fn perform(&mut self, step: &Step, must_hold: bool, killed: bool) -> bool {
        let world = &mut *self.world;
        if let Some(step) = step.downcast_ref::<CaStep>() {
            rotation::perform(world, step);
            return true;
        }
        if let Some(step) = step.downcast_ref::<ClientStep>() {
            match step {
                ClientStep::IssueAdmin => {
                    world.keys.admin =
                        Some(Leaf::predicted(&Keyring::admin_request(), world.keys.signer.client.clone(), NOW))
                }
                ClientStep::WriteFiles(_) => {}
                _ if world.leader.is_none() => return false,
                ClientStep::Grant(users) => world.auth.grant(users),
                ClientStep::Revoke(name) => drop(world.auth.users.remove(name)),
                ClientStep::SetAuth(on) => world.auth.enabled = *on,
            }
            return true;
        }
        let step: &MemberStep = step.downcast_ref().unwrap();
        let on_host = !matches!(
            step,
            MemberStep::Remove { .. }
                | MemberStep::RemoveLearner { .. }
                | MemberStep::AddLearner { .. }
                | MemberStep::Promote { .. }
        );
        if on_host && step.host().is_some_and(|host| world.hosts[index(host)].dead) {
            return false;
        }
        match step {
            MemberStep::StopStranded { host } => world.stop(index(host)),
            MemberStep::SaveSnapshot { .. } => return world.leader.is_some(),
            MemberStep::Record if world.leader.is_none() => return false,
            MemberStep::Record => world.record = world.observe(self.cluster).to_record(),
            MemberStep::Write { host, update } => write(world, host, update, false),
            MemberStep::Start { host, update, without_data: empty }
            | MemberStep::Bootstrap { host, update, without_data: empty, .. } => {
                if let MemberStep::Bootstrap { tools: Some(version), .. } = step {
                    write(world, host, &Update::tools(*version), false);
                }
                write(world, host, update, !empty && update.settings_differ);
                world.hosts[index(host)].etcd.may_start_empty |= *empty;
                bounce(world, index(host), must_hold);
            }
            MemberStep::Restart { host, update, .. } | MemberStep::Reissue { host, update, .. } => {
                if world.follows(index(host)) {
                    drop_previous(world, index(host));
                }
                write(world, host, update, true);
                if matches!(step, MemberStep::Restart { .. }) {
                    bounce(world, index(host), must_hold);
                }
                if killed || !world.follows(index(host)) {
                    return false;
                }
                drop_previous(world, index(host));
            }
            MemberStep::RollBack { host, .. } | MemberStep::RollBackReissue { host } => {
                let host = index(host);
                if let Some(previous) = world.hosts[host].previous.clone() {
                    world.hosts[host].etcd.config = Some(previous);
                    drop_previous(world, host);
                    if matches!(step, MemberStep::RollBack { .. }) {
                        bounce(world, host, must_hold);
                    }
                }
            }
            MemberStep::AwaitMembers(peers) => return world.leader.is_some() && all_linked(world, peers),
            MemberStep::AddLearner { peer_url, .. } => return add_learner(world, peer_url),
            MemberStep::Promote { host, peer_url } => {
                let voters = world.seats.iter().filter(|seat| world.follows(seat.host));
                let is_linked =
                    |voter: &super::world::Seat| all_linked(world, &[voter.listed.peer_url.clone(), peer_url.clone()]);
                let caught_up = world.follows(index(host)) && voters.clone().all(is_linked);
                if !caught_up || gate::admit(&world.observe(self.cluster), &[step.risk()]).is_err() {
                    return false;
                }
                world
                    .seats
                    .iter_mut()
                    .filter(|seat| seat.listed.peer_url == *peer_url)
                    .for_each(|seat| seat.listed.learner = false);
            }
            MemberStep::RemoveLearner { peer_url, .. } | MemberStep::Remove { peer_url, .. } => {
                return remove(world, peer_url);
            }
            MemberStep::Retire { host } => {
                assert!(world.seat(index(host)).is_none(), "the data of the member {host} was set aside");
                world.lose_data(index(host));
                drop_previous(world, index(host));
                let etcd = &mut world.hosts[index(host)].etcd;
                (etcd.trusted, etcd.leaves, etcd.unit.enabled) =
                    (PerTrustDomain::default(), PerTrustDomain::default(), false);
            }
            other => panic!("`{other}` has no place in a plan for members"),
        }
        true
    }
}

fn write(world: &mut World, host: &HostName, update: &Update, revertible: bool) {
    let (name, host) = (host, &mut world.hosts[index(host)]);
    if update.drop_previous {
        host.previous = None;
    }
    if revertible && host.previous.is_none() {
        host.previous.clone_from(&host.etcd.config);
    }
    let machine = crate::observe::Machine { etcd: host.etcd.clone(), ..Default::default() };
    let hosts = [(name.clone(), Ok(machine))].into();
    let mut observed = Observed { hosts, keys: world.keys.clone(), now: NOW, ..Observed::default() };
    MemberStep::Write { host: name.clone(), update: update.clone() }.predict(&mut observed);
    host.etcd = observed.installation(name).unwrap().clone();
    host.etcd.has_previous = host.previous.is_some();
    host.etcd.data_dir = host.etcd.config.as_ref().map(|config| config.settings.data_dir.clone()).unwrap_or_default();
}

fn drop_previous(world: &mut World, host: usize) {
    (world.hosts[host].previous, world.hosts[host].etcd.has_previous) = (None, false);
}

fn bounce(world: &mut World, host: usize, must_hold: bool) {
    world.stop(host);
    world.settle();
    assert!(!must_hold || world.leader.is_some(), "stopping n{host} cost the quorum");
    world.start(host);
}

fn all_linked(world: &World, peers: &[Url]) -> bool {
    let hosts: Vec<usize> =
        world.seats.iter().filter(|seat| peers.contains(&seat.listed.peer_url)).map(|seat| seat.host).collect();
    hosts.iter().all(|&a| world.follows(a) && hosts.iter().all(|&b| world.dials(a, b)))
}

/// One learner at a time, and only while the leader is connected to a quorum of the cluster that would result.
fn add_learner(world: &mut World, peer_url: &Url) -> bool {
    let (Some(leader), voters) = (world.leader, world.voters()) else { return false };
    if let Some(seat) = world.seats.iter().find(|seat| seat.listed.learner || seat.listed.peer_url == *peer_url) {
        return seat.listed.learner && seat.listed.peer_url == *peer_url;
    }
    let connected = voters.iter().filter(|&&voter| world.dials(leader, voter)).count();
    let allowed = voters.len() == 1 || connected >= majority(voters.len() + 1);
    if allowed {
        world.add_seat(peer_url, true);
    }
    allowed
}

/// A connected voter may go only if a quorum of the rest is connected to the leader.
fn remove(world: &mut World, peer_url: &Url) -> bool {
    let (Some(leader), voters) = (world.leader, world.voters()) else { return false };
    let Some(host) = world.seats.iter().find(|seat| seat.listed.peer_url == *peer_url).map(|seat| seat.host) else {
        return true;
    };
    let staying = voters.iter().filter(|&&voter| voter != host && world.dials(leader, voter)).count();
    let allowed = !voters.contains(&host) || !world.dials(leader, host) || staying >= majority(voters.len() - 1);
    world.seats.retain(|seat| !allowed || seat.host != host);
    allowed
}
