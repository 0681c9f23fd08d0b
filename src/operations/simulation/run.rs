//! Carries out a command on the simulated world, as `operations::run` does on real hosts, with a fault at one step.

use std::{collections::BTreeSet, slice};

use futures::FutureExt;

use super::{
    invariants::Checkpoint,
    perform::{Apply, perform},
    world::{World, index},
};
use crate::{
    apply::gate::leadership_to_move,
    error::{Error, ErrorId},
    etcd::Version,
    gate::{self, Risk},
    host::HostName,
    inventory::Cluster,
    operations::{self, Intent, PlanInputs, Restore, RestoreSource, run::MAX_ROUNDS, version},
    plan::{Plan, Refusal, Step},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// quorate is killed once the step has had its effect.
    KillAfterStep,
    /// quorate is killed after the step's first remote command.
    KillDuringStep,
    /// The step has its effect, but seems to have failed.
    LostReply,
    /// The step fails after its first remote command, as when a wait times out.
    Timeout,
    /// This host loses power just before the gate looks at the step's stage.
    PowerLoss(usize),
    /// The peer port of this host stops taking connections just before the gate looks at the step's stage.
    PeerPortCloses(usize),
}

/// A fault, and the number of the step that it hits. The steps are counted over all plans and their undo steps.
pub type FaultAt = Option<(usize, Fault)>;

#[derive(Debug, PartialEq, Eq)]
pub enum Failure {
    Refused(Refusal),
    Failed,
    Killed,
}

impl Failure {
    pub fn refusal_id(&self) -> Option<ErrorId> {
        match self {
            Self::Refused(refusal) => Some(Error::from(refusal.clone()).id),
            Self::Failed | Self::Killed => None,
        }
    }
}

pub fn run(world: &mut World, inventory: &Cluster, intent: &Intent, fault: FaultAt) -> Result<(), Failure> {
    if let Intent::Restore(Restore { lost, .. }) | Intent::ResetAll { lost } = intent {
        world.given_up.extend(lost.iter().map(index).filter(|&host| world.hosts[host].powered_off));
    }
    let hosts = connect(world, inventory, intent);
    Run { world, inventory, intent, hosts, fault, steps_begun: 0 }.plan_and_apply()
}

/// Returns the first plan of the command, as a dry run does.
pub fn dry_run(world: &World, inventory: &Cluster, intent: &Intent) -> Result<Plan, Refusal> {
    plan(world, inventory, &connect(world, inventory, intent), intent, 0)
}

fn plan(
    world: &World,
    inventory: &Cluster,
    hosts: &BTreeSet<usize>,
    intent: &Intent,
    token: u32,
) -> Result<Plan, Refusal> {
    let observed = world.observe(inventory, hosts);
    // Only where neither the inventory nor the hosts have a version is the source read, and the official one names none.
    let version = match inventory.etcd.version.or(observed.version()) {
        Some(_) => version::for_intent(inventory, &observed, intent).now_or_never().unwrap()?,
        None => Version::DEFAULT,
    };
    let inputs = PlanInputs { version, fresh_token: format!("token-{token}") };
    let handoff = world.observe_handoff(inventory, hosts);
    Ok(operations::draft_plan(inventory, &observed, &handoff, intent, &inputs)?.0.plan)
}

/// Returns the hosts that the inventory, the state folder, the member list or the command line names.
fn connect(world: &World, inventory: &Cluster, intent: &Intent) -> BTreeSet<usize> {
    let named: Vec<&HostName> = match intent {
        Intent::RemoveMembers(hosts) | Intent::RemoveNodes(hosts) | Intent::ResetHosts(hosts) => hosts.iter().collect(),
        Intent::ReplaceMember { old: host, .. }
        | Intent::Restore(Restore { source: RestoreSource::Member(host), .. }) => vec![host],
        Intent::ResetAll { .. } => world.record.iter().flat_map(|r| &r.lost).map(|lost| &lost.member.host).collect(),
        _ => Vec::new(),
    };
    let recorded = world.record.iter().flat_map(|record| &record.members).map(|member| &member.host);
    let listed = inventory.hosts.iter().map(|host| &host.name);
    let members = world.clusters.last().filter(|cluster| !cluster.forgotten).into_iter().flat_map(|c| &c.members);
    listed.chain(recorded).chain(named).map(index).chain(members.map(|member| member.host)).collect()
}

struct Run<'a> {
    world: &'a mut World,
    inventory: &'a Cluster,
    intent: &'a Intent,
    hosts: BTreeSet<usize>,
    fault: FaultAt,
    steps_begun: usize,
}

impl Run<'_> {
    fn plan_and_apply(&mut self) -> Result<(), Failure> {
        let mut intent = self.intent.clone();
        for _ in 0..MAX_ROUNDS {
            let token = self.world.fresh_number();
            let plan = plan(self.world, self.inventory, &self.hosts, &intent, token).map_err(Failure::Refused)?;
            self.execute(&plan)?;
            if !plan.needs_another_plan {
                return Ok(());
            }
            intent = intent.next_round();
        }
        Err(Failure::Failed)
    }

    fn execute(&mut self, plan: &Plan) -> Result<(), Failure> {
        for stage in &plan.stages {
            self.admit(&stage.steps)?;
            let outcome = self.perform_together(plan, &stage.steps);
            if outcome == Err(Failure::Failed) {
                // With Kubernetes, what follows a warning matters. Without it, the operator simply runs the command again.
                if stage.advice_if_optional.is_some() && self.inventory.kubernetes.install {
                    continue;
                }
                for step in &stage.undo {
                    self.admit(slice::from_ref(step))?;
                    self.perform(plan, step)?;
                }
            }
            outcome?;
        }
        Ok(())
    }

    /// Every step of a stage runs even when another one fails. Only a kill leaves some of them undone.
    fn perform_together(&mut self, plan: &Plan, steps: &[Step]) -> Result<(), Failure> {
        let mut outcome = Ok(());
        for step in steps {
            match self.perform(plan, step) {
                Err(Failure::Killed) => return Err(Failure::Killed),
                result => outcome = outcome.and(result),
            }
        }
        outcome
    }

    fn fault_within(&self, steps: usize) -> Option<Fault> {
        self.fault.filter(|(at, _)| (self.steps_begun..self.steps_begun + steps).contains(at)).map(|(_, fault)| fault)
    }

    fn admit(&mut self, steps: &[Step]) -> Result<(), Failure> {
        match self.fault_within(steps.len()) {
            Some(Fault::PowerLoss(host)) => self.world.power_off(host),
            Some(Fault::PeerPortCloses(host)) => self.world.close_peer_port(host),
            _ => {}
        }
        let risks: Vec<Risk> = steps.iter().map(|step| step.risk()).collect();
        if !risks.iter().any(Risk::is_gated_before_the_step) {
            return Ok(());
        }
        let observed = self.world.observe(self.inventory, &self.hosts);
        gate::admit(&observed, &risks).map_err(|_| Failure::Failed)?;
        if let Some((leader, successor)) = leadership_to_move(&observed, &risks) {
            let cluster = self.world.cluster_of(index(&leader.host)).unwrap();
            self.world.clusters[cluster].leader = Some(index(&successor.host));
            self.world.settle();
        }
        Ok(())
    }

    fn perform(&mut self, plan: &Plan, step: &Step) -> Result<(), Failure> {
        let fault = self.fault_within(1);
        self.steps_begun += 1;
        let is_interrupted = matches!(fault, Some(Fault::KillDuringStep | Fault::Timeout));
        let before = Checkpoint::new(self.world, self.intent, plan, step);
        let mut apply = Apply { world: self.world, inventory: self.inventory, hosts: &self.hosts, is_interrupted };
        let result = perform(&mut apply, step);
        self.world.settle();
        before.check(self.world, &self.hosts);
        self.world.write();
        match fault {
            Some(Fault::KillAfterStep | Fault::KillDuringStep) => Err(Failure::Killed),
            Some(Fault::LostReply | Fault::Timeout) => Err(Failure::Failed),
            Some(Fault::PowerLoss(_) | Fault::PeerPortCloses(_)) | None => result.ok_or(Failure::Failed),
        }
    }
}
