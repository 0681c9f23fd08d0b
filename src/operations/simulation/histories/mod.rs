//! Seeded histories of commands and faults, one file for each family of commands, and what those files share.

mod kubernetes;
mod membership;
mod reset;
mod restore;
mod rolling;
mod rotation;

use std::collections::BTreeSet;

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::{
    invariants::assert_no_write_lost,
    run::{Fault, FaultAt, dry_run, run},
    world::{HOSTS, World, name},
};
use crate::{host::HostName, inventory::Cluster, operations::Intent};

/// The argument of `World::heal` with which every host comes back.
const NONE_LOST: &BTreeSet<usize> = &BTreeSet::new();

fn config(cases: u32, seed: u64) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() }
}

/// Most plans are short, so most faults hit one of the first steps.
fn fault() -> impl Strategy<Value = FaultAt> {
    fault_at(prop_oneof![3 => 0..8_usize, 1 => 8..24_usize])
}

fn fault_at(step: impl Strategy<Value = usize>) -> impl Strategy<Value = FaultAt> {
    let kind = prop_oneof![
        1 => Just(Fault::KillAfterStep),
        2 => Just(Fault::KillDuringStep),
        1 => Just(Fault::LostReply),
        1 => Just(Fault::Timeout),
        2 => (0..HOSTS).prop_map(Fault::PowerLoss),
        2 => (0..HOSTS).prop_map(Fault::PeerPortCloses),
    ];
    prop::option::weighted(0.9, (step, kind))
}

/// What is wrong before a command starts.
#[derive(Debug, Clone, Copy)]
enum Damage {
    PoweredOff(usize),
    Stopped(usize),
    PortTaken(usize),
    Blocked(usize, usize),
}

fn damage() -> impl Strategy<Value = Damage> {
    prop_oneof![
        (0..HOSTS).prop_map(Damage::PoweredOff),
        (0..HOSTS).prop_map(Damage::Stopped),
        (0..HOSTS).prop_map(Damage::PortTaken),
        (0..HOSTS, 0..HOSTS).prop_map(|(from, to)| Damage::Blocked(from, to)),
    ]
}

impl Damage {
    fn inflict(self, world: &mut World) {
        match self {
            Self::PoweredOff(host) => world.power_off(host),
            Self::Stopped(host) => world.stop(host),
            Self::PortTaken(host) => world.hosts[host].port_taken = true,
            Self::Blocked(from, to) => world.blocked.extend((from != to).then_some((from, to))),
        }
        world.settle();
        world.write();
    }
}

fn names(hosts: &BTreeSet<usize>) -> Vec<HostName> {
    hosts.iter().copied().map(name).collect()
}

/// Runs the command with the fault, heals all but the `lost` hosts, and requires that the same command then finishes.
#[track_caller]
fn run_and_rerun(world: &mut World, inventory: &Cluster, intent: &Intent, fault: FaultAt, lost: &BTreeSet<usize>) {
    let _ = run(world, inventory, intent, fault);
    world.heal(lost);
    assert_eq!(run(world, inventory, intent, None), Ok(()), "the rerun of {intent:?} did not finish");
    assert_nothing_to_plan(world, inventory, intent);
}

/// Asserts that the newest cluster has exactly these members, and that each votes, follows and has every write.
#[track_caller]
fn assert_healthy(world: &World, voters: &BTreeSet<usize>) {
    assert_eq!(world.voters(), *voters);
    for member in &world.newest().members {
        let host = member.host;
        assert!(!member.listed.learner && world.follows(host), "n{host} is not a working voter");
        assert_eq!(world.hosts[host].writes(), world.newest().acknowledged, "n{host} lacks some writes");
    }
    assert_no_write_lost(world);
}

#[track_caller]
fn assert_nothing_to_plan(world: &World, inventory: &Cluster, intent: &Intent) {
    let steps: Vec<String> = dry_run(world, inventory, intent).unwrap().steps().map(ToString::to_string).collect();
    assert!(steps.is_empty(), "{intent:?} has more to do: {steps:?}");
}
