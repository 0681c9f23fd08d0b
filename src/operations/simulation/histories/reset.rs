//! `reset`, of the whole cluster and of single hosts, followed by commands that use the hosts again.

use std::collections::BTreeSet;

use proptest::prelude::*;

use super::{NONE_LOST, assert_healthy, config, fault, fault_at, names, run_and_rerun};
use crate::{
    error::ErrorId,
    operations::{
        Intent, Restore, RestoreSource,
        simulation::{
            run::{FaultAt, run},
            setup::{created, default_inventory, inventory},
            world::{Host, World, name},
        },
    },
};

/// The command that has run, and has perhaps been cut short, before the reset.
#[derive(Debug, Clone, Copy)]
enum Before {
    Creation(FaultAt),
    Restore(FaultAt),
}

#[track_caller]
fn assert_uninstalled(host: &Host) {
    assert!(host.process().is_none() && !host.enabled && host.files.is_empty() && host.marker.is_none());
    assert!(host.data.is_none() && host.staged.is_none() && host.restoring.is_none());
}

proptest! {
    #![proptest_config(config(300, 6))]

    #[test]
    fn a_reset_with_any_fault_makes_room_for_a_new_cluster(
        size in 1..=5_usize,
        lost in prop::collection::btree_set(1..5_usize, 0..4),
        faults in [fault_at(0..6_usize), fault_at(0..3_usize)],
    ) {
        let (mut world, cluster) = created(size);
        let (kept, lost): (BTreeSet<usize>, BTreeSet<usize>) = (0..size).partition(|host| !lost.contains(host));
        let old_writes = world.newest().acknowledged.clone();
        lost.iter().for_each(|&host| world.power_off(host));
        if !lost.is_empty() {
            let refused = run(&mut world, &cluster, &Intent::ResetAll { lost: vec![] }, None).unwrap_err();
            prop_assert_eq!(refused.refusal_id(), Some(ErrorId::SilentMembers));
        }
        run_and_rerun(&mut world, &cluster, &Intent::ResetAll { lost: names(&lost) }, faults[0], &lost);
        for &host in &kept {
            assert_uninstalled(&world.hosts[host]);
            prop_assert!(world.hosts[host].set_aside[0].writes.starts_with(&old_writes));
        }

        run_and_rerun(&mut world, &inventory(kept.clone(), &cluster), &Intent::Up, None, &lost);
        prop_assert_eq!(world.clusters.len(), 2);
        world.heal(NONE_LOST);
        assert_healthy(&world, &kept);
        if !lost.is_empty() {
            run_and_rerun(&mut world, &cluster, &Intent::ResetHosts(names(&lost)), faults[1], NONE_LOST);
            lost.iter().for_each(|&host| assert_uninstalled(&world.hosts[host]));
            run_and_rerun(&mut world, &cluster, &Intent::Up, None, NONE_LOST);
            assert_healthy(&world, &(0..size).collect());
        }
    }

    #[test]
    fn a_reset_clears_a_half_done_creation_or_restore(
        size in 1..=4_usize,
        before in prop_oneof![fault().prop_map(Before::Creation), fault_at(0..26_usize).prop_map(Before::Restore)],
        fault in fault_at(0..5_usize),
    ) {
        let (mut world, cluster) = (World::default(), default_inventory(size));
        let _ = match before {
            Before::Creation(fault) => run(&mut world, &cluster, &Intent::Up, fault),
            Before::Restore(fault) => {
                world = created(size).0;
                let source = RestoreSource::File(world.save_snapshot(0).unwrap());
                run(&mut world, &cluster, &Intent::Restore(Restore { source, lost: vec![], again: false, allow_stale: false }), fault)
            }
        };
        world.heal(NONE_LOST);
        run_and_rerun(&mut world, &cluster, &Intent::ResetAll { lost: vec![] }, fault, NONE_LOST);
        world.hosts.iter().for_each(assert_uninstalled);

        let ended = world.clusters.len();
        run_and_rerun(&mut world, &cluster, &Intent::Up, None, NONE_LOST);
        prop_assert_eq!(world.clusters.len(), ended + 1);
        assert_healthy(&world, &(0..size).collect());
    }

    #[test]
    fn only_a_host_that_is_no_member_is_reset_and_it_can_join_again(
        (size, host) in (3..=5_usize).prop_flat_map(|size| (Just(size), 0..size)),
        misses_its_removal: bool,
        fault in fault_at(0..2_usize),
    ) {
        let (mut world, cluster) = created(size);
        let reset = Intent::ResetHosts(vec![name(host)]);
        let refused = run(&mut world, &cluster, &reset, None).unwrap_err();
        prop_assert_eq!(refused.refusal_id(), Some(ErrorId::IsAMember));
        if misses_its_removal {
            world.power_off(host);
        }
        prop_assert_eq!(run(&mut world, &cluster, &Intent::RemoveMembers(vec![name(host)]), None), Ok(()));
        world.heal(NONE_LOST);

        run_and_rerun(&mut world, &cluster, &reset, fault, NONE_LOST);
        assert_uninstalled(&world.hosts[host]);
        prop_assert_eq!(world.hosts[host].set_aside.len(), 1);
        prop_assert_eq!(run(&mut world, &cluster, &Intent::Up, None), Ok(()));
        assert_healthy(&world, &(0..size).filter(|&other| other != host).collect());
        prop_assert_eq!(run(&mut world, &cluster, &Intent::AddMembers(vec![name(host)]), None), Ok(()));
        assert_healthy(&world, &(0..size).collect());
    }
}
