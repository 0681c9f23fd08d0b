//! `up` and the `member` commands: a rerun converges after any fault, and there is then nothing left to plan.

use std::collections::BTreeSet;

use proptest::{prelude::*, sample::Index};
use serde_json::json;

use super::{Damage, NONE_LOST, assert_healthy, assert_nothing_to_plan, config, damage, fault};
use crate::{
    gate::GateRefusal,
    inventory::Cluster,
    operations::{
        Intent,
        simulation::{
            run::{FaultAt, dry_run, run},
            setup::{created, default_inventory, inventory},
            world::{FATAL_KEY, HOSTS, Host, World, name},
        },
    },
    plan::Refusal,
};

/// What the operator wants. An index picks among the hosts for which that makes sense.
#[derive(Debug, Clone)]
enum Request {
    /// Any inventory: these hosts, this value in `etcd.config`, and auth on or off.
    Up {
        hosts: BTreeSet<usize>,
        tuning: u8,
        auth: bool,
    },
    /// A config with which etcd cannot start, followed by the old one.
    BadConfig,
    Add(Index),
    Remove {
        member: Index,
        still_listed: bool,
    },
    Replace {
        member: Index,
        with: Option<Index>,
    },
}

/// What is wrong before the command starts. The target is the member that is to be removed or replaced.
#[derive(Debug, Clone, Copy)]
enum Precondition {
    Damaged(Damage),
    TargetLost,
    TargetWiped,
}

#[derive(Debug, Clone)]
struct Attempt {
    request: Request,
    preconditions: Vec<Precondition>,
    fault: FaultAt,
}

fn attempt() -> impl Strategy<Value = Attempt> {
    let (host, index) = (|| 0..HOSTS, any::<Index>);
    let request = prop_oneof![
        3 => (prop::collection::btree_set(host(), 1..5), 0..2_u8, any::<bool>()).prop_map(|(hosts, tuning, auth)| Request::Up { hosts, tuning, auth }),
        1 => Just(Request::BadConfig),
        2 => index().prop_map(Request::Add),
        3 => (index(), any::<bool>()).prop_map(|(member, still_listed)| Request::Remove { member, still_listed }),
        3 => (index(), prop::option::of(index())).prop_map(|(member, with)| Request::Replace { member, with }),
    ];
    let precondition = prop_oneof![
        4 => damage().prop_map(Precondition::Damaged),
        1 => Just(Precondition::TargetLost),
        1 => Just(Precondition::TargetWiped),
    ];
    (request, prop::collection::vec(precondition, 0..3), fault()).prop_map(|(request, preconditions, fault)| Attempt {
        request,
        preconditions,
        fault,
    })
}

/// One command: its inventory, its intent, the voters that it should leave, and the member that it takes out.
struct Command {
    cluster: Cluster,
    intent: Intent,
    voters: BTreeSet<usize>,
    target: Option<usize>,
}

fn command(request: &Request, world: &World, before: &Cluster, removed: &BTreeSet<usize>) -> Command {
    let mut voters = world.voters();
    let members: Vec<usize> = voters.iter().copied().collect();
    let spare: Vec<usize> = (0..HOSTS).filter(|host| !voters.contains(host)).collect();
    let (mut cluster, mut target) = (inventory(members.clone(), before), None);
    let intent = match request {
        Request::Up { hosts, tuning, auth } => {
            cluster = inventory(hosts.iter().copied(), before);
            cluster.etcd.config.insert("snapshot-count".into(), json!(tuning));
            cluster.etcd.auth = Some(*auth);
            voters.extend(hosts.difference(removed));
            Intent::Up
        }
        Request::Add(new) if !spare.is_empty() => {
            voters.insert(*new.get(&spare));
            cluster = inventory(voters.clone(), before);
            Intent::AddMembers(vec![name(*new.get(&spare))])
        }
        Request::Remove { member, still_listed } if members.len() > 1 => {
            let old = *target.insert(*member.get(&members));
            voters.remove(&old);
            if !still_listed {
                cluster = inventory(voters.clone(), before);
            }
            Intent::RemoveMembers(vec![name(old)])
        }
        Request::Replace { member, with } if !spare.is_empty() && (members.len() > 1 || with.is_some()) => {
            let (old, with) = (*target.insert(*member.get(&members)), with.map(|new| *new.get(&spare)));
            voters.remove(&old);
            voters.insert(with.unwrap_or(old));
            cluster = inventory(voters.clone(), before);
            Intent::ReplaceMember { old: name(old), with: with.map(name) }
        }
        _ => Intent::Up,
    };
    Command { cluster, intent, voters, target }
}

/// Returns the hosts that are lost for good.
fn establish(preconditions: &[Precondition], world: &mut World, command: &Command) -> BTreeSet<usize> {
    // With fewer than three voters, the loss of one is the loss of the cluster.
    let target = command.target.filter(|_| world.voters().len() >= 3);
    let mut lost = BTreeSet::new();
    for precondition in preconditions {
        match (*precondition, target) {
            (Precondition::Damaged(damage), _) => damage.inflict(world),
            (Precondition::TargetWiped, Some(target)) => world.wipe_data_folder(target),
            (Precondition::TargetLost, Some(target)) if !command.voters.contains(&target) => {
                world.power_off(target);
                lost.insert(target);
            }
            _ => {}
        }
    }
    lost
}

fn check_history(size: usize, attempts: &[Attempt]) {
    let (mut world, mut cluster) = created(size);
    let mut removed = BTreeSet::new();
    for Attempt { request, preconditions, fault } in attempts {
        let command = command(request, &world, &cluster, &removed);
        let lost = establish(preconditions, &mut world, &command);
        cluster = command.cluster;
        let mut first = cluster.clone();
        if matches!(request, Request::BadConfig) {
            first.etcd.config.insert(FATAL_KEY.into(), json!(true));
        }
        let finished = run(&mut world, &first, &command.intent, *fault).is_ok();
        let is_fatal = |host: &&Host| {
            host.files.config.current.as_ref().is_some_and(|c| c.settings.tuning.contains_key(FATAL_KEY))
        };
        let was_sound = preconditions.is_empty() && fault.is_none();
        assert!(!was_sound || world.hosts.iter().filter(is_fatal).count() == 0, "a bad config was left on a member");

        world.heal(&lost);
        // A finished replacement in place would be done again, as asked.
        if !(finished && matches!(command.intent, Intent::ReplaceMember { with: None, .. })) {
            assert_eq!(run(&mut world, &cluster, &command.intent, None), Ok(()), "the rerun did not finish");
        }
        assert_healthy(&world, &command.voters);
        let again = if matches!(command.intent, Intent::ReplaceMember { with: None, .. }) {
            Intent::AddMembers(vec![])
        } else {
            command.intent
        };
        assert_nothing_to_plan(&world, &cluster, &again);

        removed.extend(command.target);
        removed.retain(|host| !command.voters.contains(host));
        world.heal(NONE_LOST);
    }
}

proptest! {
    #![proptest_config(config(9_000, 1))]

    #[test]
    fn any_command_with_any_fault_keeps_the_quorum_and_converges(size in 1..=5_usize, attempt in attempt()) {
        check_history(size, &[attempt]);
    }
}

proptest! {
    #![proptest_config(config(1_000, 2))]

    #[test]
    fn any_sequence_of_commands_keeps_the_quorum_and_converges(size in 1..=5_usize, attempts in prop::collection::vec(attempt(), 2..5)) {
        check_history(size, &attempts);
    }

    #[test]
    fn a_creation_with_any_fault_ends_in_one_cluster(size in 1..=5_usize, auth: bool, faults in [fault(), fault()]) {
        let (mut world, mut cluster) = (World::default(), default_inventory(size));
        cluster.etcd.auth = Some(auth);
        for fault in faults {
            let _ = run(&mut world, &cluster, &Intent::Up, fault);
            world.heal(NONE_LOST);
        }
        prop_assert_eq!(run(&mut world, &cluster, &Intent::Up, None), Ok(()));
        prop_assert_eq!((world.voters(), world.newest().auth.enabled), ((0..size).collect(), auth));
        prop_assert!(world.hosts[..size].iter().all(|host| host.files.config.current.as_ref().unwrap().bootstrap.sealed));
        prop_assert!(dry_run(&world, &cluster, &Intent::Up).unwrap().is_empty());
    }
}

#[test]
fn with_one_of_three_down_no_healthy_member_may_go() {
    let (mut world, cluster) = created(3);
    world.power_off(2);
    let refusal = Refusal::Gate(GateRefusal::WouldLoseQuorum { voters: 2, up: 1, down: vec![name(2)] });
    for intent in [Intent::RemoveMembers(vec![name(0)]), Intent::ReplaceMember { old: name(1), with: None }] {
        assert_eq!(dry_run(&world, &cluster, &intent).unwrap_err(), refusal);
    }
}

#[test]
fn a_link_that_works_one_way_does_not_count() {
    let (mut world, mut cluster) = created(3);
    world.blocked.insert((1, 2));
    cluster.etcd.config.insert("snapshot-count".into(), json!(1));
    let refusal = dry_run(&world, &cluster, &Intent::Up).unwrap_err();
    assert!(matches!(refusal, Refusal::Gate(GateRefusal::WouldLoseQuorum { voters: 3, up: 1, .. })), "{refusal:?}");
}

#[test]
fn the_last_voter_stays() {
    let (world, cluster) = created(1);
    assert_eq!(
        dry_run(&world, &cluster, &Intent::RemoveMembers(vec![name(0)])).unwrap_err(),
        GateRefusal::LastVoter.into()
    );
}
