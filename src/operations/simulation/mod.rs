//! The planner and the gate against a simulated cluster, over many seeded histories.
//!
//! `run` checks at every step that it costs no quorum, removes nobody who was not named, and sets no member's data
//! aside. This file checks that a rerun converges, and that there is then nothing left to plan.

mod rotation;
mod run;
mod world;

use std::{collections::BTreeSet, sync::LazyLock};

use proptest::{
    prelude::*,
    sample::Index,
    test_runner::{Config, RngSeed},
};
use run::{End, Mishap, Run};
use serde_json::json;
use world::{FATAL_KEY, HOSTS, World, ip, name};

use super::Intent;
use crate::{
    gate::GateRefusal,
    inventory::{self, Cluster, Host, Role},
    plan::Refusal,
};

/// What the operator wants. An index picks among the hosts for which that makes sense.
#[derive(Debug, Clone)]
enum Wish {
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

/// What is wrong before the command starts.
#[derive(Debug, Clone, Copy)]
enum Damage {
    Dead(usize),
    Stopped(usize),
    Jinxed(usize),
    Blocked(usize, usize),
    /// To the member that is to be removed or replaced, and for good.
    TargetDead,
    TargetWiped,
}

#[derive(Debug, Clone)]
struct Episode {
    wish: Wish,
    damage: Vec<Damage>,
    mishap: Option<(usize, Mishap)>,
}

fn episode() -> impl Strategy<Value = Episode> {
    let (host, index) = (|| 0..HOSTS, any::<Index>);
    let wish = prop_oneof![
        3 => (prop::collection::btree_set(host(), 1..5), 0..2_u8, any::<bool>()).prop_map(|(hosts, tuning, auth)| Wish::Up { hosts, tuning, auth }),
        1 => Just(Wish::BadConfig),
        2 => index().prop_map(Wish::Add),
        3 => (index(), any::<bool>()).prop_map(|(member, still_listed)| Wish::Remove { member, still_listed }),
        3 => (index(), prop::option::of(index())).prop_map(|(member, with)| Wish::Replace { member, with }),
    ];
    let damage = prop_oneof![
        host().prop_map(Damage::Dead),
        host().prop_map(Damage::Stopped),
        host().prop_map(Damage::Jinxed),
        (host(), host()).prop_map(|(from, to)| Damage::Blocked(from, to)),
        Just(Damage::TargetDead),
        Just(Damage::TargetWiped),
    ];
    (wish, prop::collection::vec(damage, 0..3), mishap()).prop_map(|(wish, damage, mishap)| Episode {
        wish,
        damage,
        mishap,
    })
}

fn mishap() -> impl Strategy<Value = Option<(usize, Mishap)>> {
    let kind = prop_oneof![
        Just(Mishap::Kill),
        Just(Mishap::LostReply),
        (0..HOSTS).prop_map(Mishap::HostDies),
        (0..HOSTS).prop_map(Mishap::PortCloses),
    ];
    prop::option::weighted(0.9, (prop_oneof![3 => 0..8_usize, 1 => 8..24_usize], kind))
}

fn inventory(hosts: impl IntoIterator<Item = usize>, like: &Cluster) -> Cluster {
    let host = |host| Host {
        name: name(host),
        roles: [Role::Etcd].into(),
        address: Some(ip(host).to_string()),
        ip: None,
        advertise: None,
        member_name: None,
        login: Default::default(),
    };
    Cluster { hosts: hosts.into_iter().map(host).collect(), ..like.clone() }
}

fn first_inventory(size: usize) -> Cluster {
    static DEFAULTS: LazyLock<Cluster> = LazyLock::new(|| {
        let file = tempfile::Builder::new().prefix("simulated").suffix(".yaml").tempfile().unwrap();
        std::fs::write(file.path(), "name: simulated\nhosts: { a: { roles: [etcd] } }").unwrap();
        inventory::load(file.path()).unwrap()
    });
    inventory(0..size, &DEFAULTS)
}

fn run(world: &mut World, cluster: &Cluster, intent: &Intent, mishap: Option<(usize, Mishap)>) -> Result<(), End> {
    Run { world, cluster, intent, mishap, steps_begun: 0 }.complete()
}

fn created(size: usize) -> (World, Cluster) {
    static WORLDS: LazyLock<Vec<World>> = LazyLock::new(|| {
        let create = |size| {
            let mut world = World::default();
            run(&mut world, &first_inventory(size), &Intent::Up, None).unwrap();
            world
        };
        (1..=5).map(create).collect()
    });
    (WORLDS[size - 1].clone(), first_inventory(size))
}

/// Mends all that can be mended from outside.
fn heal(world: &mut World, lost: Option<usize>) {
    world.blocked.clear();
    world.hosts.iter_mut().for_each(|host| host.jinxed = false);
    (0..HOSTS).filter(|&host| Some(host) != lost).for_each(|host| world.power_on(host));
    world.settle();
}

/// One command: its inventory, its intent, the voters that it should leave, and the member that it takes out.
struct Command {
    cluster: Cluster,
    intent: Intent,
    voters: BTreeSet<usize>,
    target: Option<usize>,
}

fn command(wish: &Wish, world: &World, before: &Cluster, removed: &BTreeSet<usize>) -> Command {
    let mut voters = world.voters();
    let members: Vec<usize> = voters.iter().copied().collect();
    let spare: Vec<usize> = (0..HOSTS).filter(|host| !voters.contains(host)).collect();
    let (mut cluster, mut target) = (inventory(members.clone(), before), None);
    let intent = match wish {
        Wish::Up { hosts, tuning, auth } => {
            cluster = inventory(hosts.iter().copied(), before);
            cluster.etcd.config.insert("snapshot-count".into(), json!(tuning));
            cluster.etcd.auth = Some(*auth);
            voters.extend(hosts.difference(removed));
            Intent::Up
        }
        Wish::Add(new) if !spare.is_empty() => {
            voters.insert(*new.get(&spare));
            cluster = inventory(voters.clone(), before);
            Intent::AddMembers(vec![name(*new.get(&spare))])
        }
        Wish::Remove { member, still_listed } if members.len() > 1 => {
            let old = *target.insert(*member.get(&members));
            voters.remove(&old);
            if !still_listed {
                cluster = inventory(voters.clone(), before);
            }
            Intent::RemoveMembers(vec![name(old)])
        }
        Wish::Replace { member, with } if !spare.is_empty() && (members.len() > 1 || with.is_some()) => {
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

/// Returns the host that is lost for good.
fn inflict(damage: &[Damage], world: &mut World, command: &Command) -> Option<usize> {
    // With fewer than three, the loss of one is the loss of the cluster.
    let target = command.target.filter(|_| world.voters().len() >= 3);
    let mut lost = None;
    for damage in damage {
        match (*damage, target) {
            (Damage::Dead(host), _) => world.power_off(host),
            (Damage::Stopped(host), _) => world.stop(host),
            (Damage::Jinxed(host), _) => world.hosts[host].jinxed = true,
            (Damage::Blocked(from, to), _) if from != to => drop(world.blocked.insert((from, to))),
            (Damage::TargetWiped, Some(target)) => world.lose_data(target),
            (Damage::TargetDead, Some(target)) if !command.voters.contains(&target) => {
                world.power_off(*lost.insert(target))
            }
            _ => {}
        }
    }
    world.settle();
    lost
}

fn live_through(size: usize, episodes: &[Episode]) {
    let (mut world, mut cluster) = created(size);
    let mut removed = BTreeSet::new();
    for Episode { wish, damage, mishap } in episodes {
        let command = command(wish, &world, &cluster, &removed);
        let lost = inflict(damage, &mut world, &command);
        cluster = command.cluster;
        let mut first = cluster.clone();
        if matches!(wish, Wish::BadConfig) {
            first.etcd.config.insert(FATAL_KEY.into(), json!(true));
        }
        let finished = run(&mut world, &first, &command.intent, *mishap).is_ok();
        let is_fatal =
            |host: &&world::Host| host.etcd.config.as_ref().is_some_and(|c| c.settings.tuning.contains_key(FATAL_KEY));
        let was_sound = damage.is_empty() && mishap.is_none();
        assert!(!was_sound || world.hosts.iter().filter(is_fatal).count() == 0, "a bad config was left on a member");

        heal(&mut world, lost);
        // A finished replacement in place would be done again, as asked.
        if !(finished && matches!(command.intent, Intent::ReplaceMember { with: None, .. })) {
            assert_eq!(run(&mut world, &cluster, &command.intent, None), Ok(()), "the rerun did not finish");
        }
        assert_eq!(world.voters(), command.voters);
        assert!(
            world.seats.iter().all(|seat| !seat.listed.learner && world.follows(seat.host)),
            "a member is not at work"
        );
        let again = if matches!(command.intent, Intent::ReplaceMember { with: None, .. }) {
            Intent::AddMembers(vec![])
        } else {
            command.intent
        };
        let plan = run::plan(&world, &cluster, &again).unwrap();
        assert!(
            plan.is_empty(),
            "there is more to do: {:?}",
            plan.steps().map(ToString::to_string).collect::<Vec<_>>()
        );

        removed.extend(command.target);
        removed.retain(|host| !command.voters.contains(host));
        heal(&mut world, None);
    }
}

fn config(cases: u32, seed: u64) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() }
}

proptest! {
    #![proptest_config(config(9_000, 1))]

    #[test]
    fn any_command_with_any_mishap_keeps_the_quorum_and_converges(size in 1..=5_usize, episode in episode()) {
        live_through(size, &[episode]);
    }
}

proptest! {
    #![proptest_config(config(1_000, 2))]

    #[test]
    fn so_does_any_sequence_of_commands(size in 1..=5_usize, episodes in prop::collection::vec(episode(), 2..5)) {
        live_through(size, &episodes);
    }

    #[test]
    fn a_creation_with_any_mishap_ends_in_one_cluster(size in 1..=5_usize, auth: bool, mishaps in [mishap(), mishap()]) {
        let (mut world, mut cluster) = (World::default(), first_inventory(size));
        cluster.etcd.auth = Some(auth);
        for mishap in mishaps {
            let _ = run(&mut world, &cluster, &Intent::Up, mishap);
            heal(&mut world, None);
        }
        prop_assert_eq!(run(&mut world, &cluster, &Intent::Up, None), Ok(()));
        prop_assert_eq!((world.voters(), world.auth.enabled), ((0..size).collect(), auth));
        prop_assert!(world.hosts[..size].iter().all(|host| host.etcd.config.as_ref().unwrap().bootstrap.sealed));
        prop_assert!(run::plan(&world, &cluster, &Intent::Up).unwrap().is_empty());
    }
}

#[test]
fn with_one_of_three_down_no_healthy_member_may_go() {
    let (mut world, cluster) = created(3);
    world.power_off(2);
    let refusal = Refusal::Gate(GateRefusal::WouldLoseQuorum { voters: 2, up: 1, down: vec![name(2)] });
    for intent in [Intent::RemoveMembers(vec![name(0)]), Intent::ReplaceMember { old: name(1), with: None }] {
        assert_eq!(run::plan(&world, &cluster, &intent).unwrap_err(), refusal);
    }
}

#[test]
fn a_link_that_works_one_way_does_not_count() {
    let (mut world, mut cluster) = created(3);
    world.blocked.insert((1, 2));
    cluster.etcd.config.insert("snapshot-count".into(), json!(1));
    let refusal = run::plan(&world, &cluster, &Intent::Up).unwrap_err();
    assert!(matches!(refusal, Refusal::Gate(GateRefusal::WouldLoseQuorum { voters: 3, up: 1, .. })), "{refusal:?}");
}

#[test]
fn the_last_voter_stays() {
    let (world, cluster) = created(1);
    assert_eq!(
        run::plan(&world, &cluster, &Intent::RemoveMembers(vec![name(0)])).unwrap_err(),
        GateRefusal::LastVoter.into()
    );
}
