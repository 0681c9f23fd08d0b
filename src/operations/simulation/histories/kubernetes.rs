//! Every command that carries Kubernetes along, in any order, and each with a fault at any step.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use serde_json::json;

use super::{NONE_LOST, assert_healthy, assert_nothing_to_plan, config, fault_at};
use crate::{
    error::ErrorId,
    etcd::Version,
    inventory::{CalicoMode, Cluster, Role},
    kubernetes::{EtcdAccess, KubernetesStep},
    operations::{
        Intent, Restore, RestoreSource, Rotation,
        simulation::{
            run::{Failure, FaultAt, dry_run, run},
            setup::{default_inventory, inventory},
            world::{FATAL_SETTING, FIRST_VERSION, HOSTS, NodeHost, World, index, name},
        },
    },
};

#[derive(Debug, Clone, Copy)]
enum Command {
    ReplaceMember { old: usize, new: usize },
    Renew,
    Rotate,
    AddNode { host: usize, role: Role },
    RemoveNode(usize),
    WipeNode(usize),
    Configure { kind: &'static str, is_fatal: bool },
    Upgrade,
    Restore,
}

fn command() -> impl Strategy<Value = Command> {
    let kind = prop::sample::select(&["ClusterConfiguration", "KubeletConfiguration"][..]);
    prop_oneof![
        3 => (0..HOSTS, 0..HOSTS).prop_map(|(old, new)| Command::ReplaceMember { old, new }),
        1 => Just(Command::Renew),
        2 => Just(Command::Rotate),
        2 => (0..HOSTS, prop::sample::select(&[Role::ControlPlane, Role::Worker][..])).prop_map(|(host, role)| Command::AddNode { host, role }),
        2 => (0..HOSTS).prop_map(Command::RemoveNode),
        1 => (0..HOSTS).prop_map(Command::WipeNode),
        3 => (kind, any::<bool>()).prop_map(|(kind, is_fatal)| Command::Configure { kind, is_fatal }),
        2 => Just(Command::Upgrade),
        2 => Just(Command::Restore),
    ]
}

fn fault() -> impl Strategy<Value = FaultAt> {
    fault_at(prop_oneof![0..10_usize, 0..32_usize])
}

/// A world, and the inventory that its operator keeps.
struct Site {
    world: World,
    members: BTreeSet<usize>,
    nodes: BTreeMap<usize, Role>,
    settings: Cluster,
}

impl Site {
    fn new(members: usize, control_planes: usize) -> Self {
        let mut settings = default_inventory(members);
        (settings.kubernetes.install, settings.calico.mode) = (true, CalicoMode::Off);
        (settings.etcd.version, settings.kubernetes.version) = (Some(Version::DEFAULT), Some(FIRST_VERSION));
        let nodes = (0..control_planes).map(|host| (host, Role::ControlPlane)).chain([(3, Role::Worker)]).collect();
        Self { world: World::default(), members: (0..members).collect(), nodes, settings }
    }

    fn inventory(&self) -> Cluster {
        let mut cluster = inventory(&self.members | &self.nodes.keys().copied().collect(), &self.settings);
        for host in &mut cluster.hosts {
            let as_member = self.members.contains(&index(&host.name)).then_some(Role::Etcd);
            host.roles = as_member.into_iter().chain(self.nodes.get(&index(&host.name)).copied()).collect();
        }
        cluster
    }

    fn control_planes(&self) -> BTreeSet<usize> {
        self.nodes.iter().filter(|(_, role)| **role == Role::ControlPlane).map(|(host, _)| *host).collect()
    }

    /// Runs the command again if the fault has ended it. A command that has only warned of a host leaves that to
    /// `up`, and so does a restore at whose end a node has failed.
    #[track_caller]
    fn finish(&mut self, intent: &Intent, fault: FaultAt) {
        let (inventory, world) = (self.inventory(), &mut self.world);
        let outcome = run(world, &inventory, intent, fault);
        world.heal(NONE_LOST);
        if outcome.is_err() {
            // A restore that was killed after its last step is not repeated.
            let failure = run(world, &inventory, intent, None)
                .err()
                .filter(|it| it.refusal_id() != Some(ErrorId::AlreadyRestored));
            assert_eq!(failure, None, "the rerun of {intent:?} did not finish");
        }
        if fault.is_some()
            && (outcome.is_ok() || outcome == Err(Failure::Failed) && matches!(intent, Intent::Restore(_)))
        {
            assert_eq!(run(world, &inventory, &Intent::Up, None), Ok(()), "`up` did not finish {intent:?}");
        }
    }

    fn play(&mut self, command: Command, fault: FaultAt) {
        match command {
            Command::ReplaceMember { old, new } if self.members.contains(&old) && !self.members.contains(&new) => {
                self.members = &self.members ^ &[old, new].into();
                self.finish(&Intent::ReplaceMember { old: name(old), with: Some(name(new)) }, fault);
            }
            Command::Renew => self.finish(&Intent::RenewCertificates, fault),
            Command::Rotate => {
                for finish in [false, true] {
                    self.finish(&Intent::RotateCa(Rotation { take_over: false, finish }), fault);
                }
            }
            Command::AddNode { host, role } if !self.nodes.contains_key(&host) => {
                self.nodes.insert(host, role);
                self.finish(&Intent::Up, fault);
            }
            Command::RemoveNode(host) if self.nodes.contains_key(&host) && self.control_planes() != [host].into() => {
                self.remove_node(host, fault);
            }
            Command::WipeNode(host) if self.nodes.contains_key(&host) => {
                self.world.kubernetes.nodes[host] = NodeHost::default();
                self.finish(&Intent::Up, fault);
            }
            Command::Configure { kind, is_fatal } => self.configure(kind, is_fatal, fault),
            Command::Upgrade => {
                self.settings.kubernetes.version.iter_mut().for_each(|version| version.minor += 1);
                self.finish(&Intent::Upgrade, fault);
            }
            Command::Restore => self.restore(fault),
            Command::ReplaceMember { .. } | Command::AddNode { .. } | Command::RemoveNode(_) | Command::WipeNode(_) => {
            }
        }
    }

    /// The host stays listed until the removal has finished, so that a rerun knows its name.
    fn remove_node(&mut self, host: usize, fault: FaultAt) {
        let (inventory, intent) = (self.inventory(), Intent::RemoveNodes(vec![name(host)]));
        let _ = run(&mut self.world, &inventory, &intent, fault);
        self.world.heal(NONE_LOST);
        assert_eq!(run(&mut self.world, &inventory, &intent, None), Ok(()));
        assert_nothing_to_plan(&self.world, &inventory, &intent);
        assert!(self.world.kubernetes.nodes[host].marker.is_none());
        self.nodes.remove(&host);
    }

    fn configure(&mut self, kind: &str, is_fatal: bool, fault: FaultAt) {
        let working = self.settings.clone();
        let value = if is_fatal { json!(FATAL_SETTING) } else { json!(self.world.fresh_number()) };
        self.settings.kubernetes.config.insert(kind.into(), json!({"setting": value}));
        if is_fatal {
            let inventory = self.inventory();
            assert!(run(&mut self.world, &inventory, &Intent::Up, fault).is_err());
            self.world.heal(NONE_LOST);
            let is_broken = |host: &&usize| {
                !self.world.kubelet_works(**host)
                    || self.control_planes().contains(host) && !self.world.api_serves(**host)
            };
            assert!(self.nodes.keys().filter(is_broken).count() <= usize::from(fault.is_some()));
            self.settings = working;
        }
        self.finish(&Intent::Up, fault.filter(|_| !is_fatal));
    }

    fn restore_of_now(&mut self) -> Intent {
        let snapshot = self.world.save_snapshot(*self.members.first().unwrap()).unwrap();
        Intent::Restore(Restore {
            source: RestoreSource::File(snapshot),
            lost: Vec::new(),
            again: false,
            allow_stale: false,
        })
    }

    fn restore(&mut self, fault: FaultAt) {
        let restore = self.restore_of_now();
        let plan = dry_run(&self.world, &self.inventory(), &restore).unwrap();
        let stops = plan.steps_of().filter(|step| matches!(step, KubernetesStep::StopControlPlane { .. }));
        assert_eq!(stops.count(), self.control_planes().len());
        self.finish(&restore, fault);
    }

    /// Asserts that every program runs with what the inventory and etcd have now, and that `up` has nothing to do.
    #[track_caller]
    fn assert_settled(&self) {
        let (inventory, world) = (self.inventory(), &self.world);
        assert_healthy(world, &self.members);
        assert_eq!(world.serving_api_servers(), self.control_planes());
        assert!(world.kubernetes.objects.keys().eq(self.nodes.keys()));
        let etcd = EtcdAccess::current(&world.observe(&inventory, &self.members));
        assert_eq!(world.kubernetes.published.as_ref().unwrap().etcd_endpoints, etcd.endpoints);
        for host in self.nodes.keys().copied() {
            let node = &world.kubernetes.nodes[host];
            let kubelet = node.kubelet.running.as_ref().unwrap();
            assert!(world.kubelet_works(host) && !world.kubernetes.objects[&host].is_cordoned);
            assert_eq!(
                (Some(&kubelet.version), kubelet.generation),
                (inventory.kubernetes.version.as_ref(), etcd.generation)
            );
            assert!(node.control_plane.running.iter().all(|it| it.etcd == etcd && it.version == kubelet.version));
        }
        assert_nothing_to_plan(world, &inventory, &Intent::Up);
    }
}

#[test]
fn a_node_that_fails_after_a_restore_does_not_lock_the_repair_out() {
    let mut site = Site::new(3, 2);
    site.finish(&Intent::Up, None);
    let (inventory, restore) = (site.inventory(), site.restore_of_now());
    let kubelet = site.world.kubernetes.nodes[3].marker.as_mut().unwrap().kubelet.as_mut().unwrap();
    kubelet.overrides.insert("KubeletConfiguration".into(), json!(FATAL_SETTING));
    assert!(run(&mut site.world, &inventory, &restore, None).is_err());
    site.finish(&Intent::Up, None);
    site.assert_settled();
}

proptest! {
    #![proptest_config(config(300, 16))]

    #[test]
    fn any_history_with_any_faults_keeps_an_api_server_and_converges(
        members in prop::sample::select(&[1, 3, 3][..]),
        control_planes in 1..=3_usize,
        first_fault in fault(),
        commands in prop::collection::vec((command(), fault()), 1..5),
    ) {
        let mut site = Site::new(members, control_planes);
        site.finish(&Intent::Up, first_fault);
        site.assert_settled();
        for (command, fault) in commands {
            site.play(command, fault);
            site.assert_settled();
        }
    }
}
