//! `upgrade`, `restart` and `defrag`, which take one member at a time out of service.

use std::collections::BTreeSet;

use proptest::prelude::*;

use super::{Damage, NONE_LOST, assert_healthy, assert_nothing_to_plan, config, damage, fault_at, run_and_rerun};
use crate::{
    etcd::Version,
    operations::{
        Intent,
        simulation::{
            run::{FaultAt, run},
            setup::created,
            world::{BROKEN_VERSION, World, name},
        },
    },
};

const NEXT_PATCH: Version = Version { patch: Version::DEFAULT.patch + 1, ..Version::DEFAULT };
const NEXT_MINOR: Version = Version::v3(Version::DEFAULT.minor + 1, 1);

fn damages() -> impl Strategy<Value = Vec<Damage>> {
    prop::collection::vec(damage(), 0..3)
}

fn fault() -> impl Strategy<Value = FaultAt> {
    fault_at(prop_oneof![3 => 0..5_usize, 1 => 5..12_usize])
}

/// Asserts that the first `size` hosts form a healthy cluster, and that each runs and has installed only `version`.
#[track_caller]
fn assert_runs_version(world: &World, size: usize, version: Version) {
    assert_healthy(world, &(0..size).collect());
    assert_eq!(world.newest().minor, Some(version.minor));
    for host in &world.hosts[..size] {
        let running = host.process().map(|process| process.version);
        assert_eq!([running, host.files.etcd.current, host.files.etcdctl.current], [Some(version); 3]);
    }
}

proptest! {
    #![proptest_config(config(600, 4))]

    #[test]
    fn an_upgrade_with_any_fault_converges(
        size in 1..=5_usize,
        version in prop::sample::select(&[NEXT_PATCH, NEXT_MINOR][..]),
        damages in damages(),
        fault in fault(),
    ) {
        let (mut world, mut cluster) = created(size);
        let settings = world.hosts[0].process().unwrap().settings.clone();
        cluster.etcd.version = Some(version);
        damages.iter().for_each(|damage| damage.inflict(&mut world));
        run_and_rerun(&mut world, &cluster, &Intent::Upgrade, fault, NONE_LOST);
        assert_runs_version(&world, size, version);
        prop_assert_eq!(&world.hosts[0].process().unwrap().settings, &settings);
        assert_nothing_to_plan(&world, &cluster, &Intent::Up);
    }
}

proptest! {
    #![proptest_config(config(300, 5))]

    #[test]
    fn a_version_that_does_not_start_reaches_one_member_at_most(
        size in 1..=5_usize,
        damages in damages(),
        fault in fault_at(0..3_usize),
    ) {
        let (mut world, cluster) = created(size);
        let mut broken = cluster.clone();
        broken.etcd.version = Some(BROKEN_VERSION);
        damages.iter().for_each(|damage| damage.inflict(&mut world));
        prop_assert!(run(&mut world, &broken, &Intent::Upgrade, fault).is_err());
        let affected = world.hosts.iter().filter(|host| host.files.etcd.current == Some(BROKEN_VERSION)).count();
        prop_assert!(affected <= usize::from(fault.is_some() || !damages.is_empty()));

        world.heal(NONE_LOST);
        // If the rollback did not run, `up` fails to start that member, and then rolls it back.
        prop_assert_eq!(run(&mut world, &cluster, &Intent::Up, None).is_ok(), affected == 0);
        run_and_rerun(&mut world, &cluster, &Intent::Up, None, NONE_LOST);
        assert_runs_version(&world, size, Version::DEFAULT);
    }

    #[test]
    fn a_restart_with_any_fault_restarts_only_the_named_members(
        size in 1..=5_usize,
        named in prop::collection::btree_set(0..5_usize, 0..3),
        damages in damages(),
        fault in fault(),
    ) {
        let (mut world, cluster) = created(size);
        let named: BTreeSet<usize> = named.into_iter().map(|host| host % size).collect();
        let intent = Intent::Restart(named.iter().copied().map(name).collect());
        damages.iter().for_each(|damage| damage.inflict(&mut world));
        let _ = run(&mut world, &cluster, &intent, fault);
        world.heal(NONE_LOST);

        // A start on request sets systemd's count of restarts to zero.
        world.hosts.iter_mut().for_each(|host| host.restarts = 1);
        prop_assert_eq!(run(&mut world, &cluster, &intent, None), Ok(()));
        for host in 0..size {
            prop_assert_eq!(world.hosts[host].restarts == 0, named.is_empty() || named.contains(&host));
        }
        assert_runs_version(&world, size, Version::DEFAULT);
        assert_nothing_to_plan(&world, &cluster, &Intent::Up);
    }

    #[test]
    fn a_defrag_with_any_fault_frees_every_member_and_clears_the_alarm(
        size in 1..=5_usize,
        has_alarm: bool,
        damages in damages(),
        fault in fault(),
    ) {
        let (mut world, cluster) = created(size);
        world.hosts.iter_mut().flat_map(|host| &mut host.data).for_each(|data| data.is_full = true);
        world.clusters[0].has_no_space_alarm = has_alarm;
        damages.iter().for_each(|damage| damage.inflict(&mut world));
        let _ = run(&mut world, &cluster, &Intent::Defrag, fault);
        world.heal(NONE_LOST);
        prop_assert_eq!(run(&mut world, &cluster, &Intent::Defrag, None), Ok(()));
        prop_assert!(world.hosts.iter().flat_map(|host| &host.data).all(|data| !data.is_full));
        prop_assert!(!world.newest().has_no_space_alarm);
        assert_healthy(&world, &(0..size).collect());
        assert_nothing_to_plan(&world, &cluster, &Intent::Up);
    }
}
