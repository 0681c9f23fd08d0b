//! `restore`, from a file and from a member, with lost hosts that come back sooner or later.

use std::collections::BTreeSet;

use proptest::prelude::*;

use super::{NONE_LOST, assert_healthy, assert_nothing_to_plan, config, fault_at, names, run_and_rerun};
use crate::{
    error::ErrorId,
    inventory::Cluster,
    operations::{
        Intent, Restore, RestoreSource,
        simulation::{
            run::{Failure, Fault, FaultAt, dry_run, run},
            setup::{created, inventory},
            world::{HOSTS, World, name},
        },
    },
};

#[derive(Debug, Clone, Copy)]
enum Source {
    File,
    /// The file is all that is left, because every data folder is wiped.
    FileAfterDataLoss,
    /// The member on the first host, which is never lost.
    RunningMember,
    StoppedMember,
}

#[derive(Debug, Clone)]
struct Disaster {
    size: usize,
    source: Source,
    lost: BTreeSet<usize>,
    /// True if the inventory lists a new host in place of the last one.
    moves: bool,
    fault: FaultAt,
}

fn disaster() -> impl Strategy<Value = Disaster> {
    let sources = &[Source::File, Source::FileAfterDataLoss, Source::RunningMember, Source::StoppedMember][..];
    let lost = prop::collection::btree_set(1..5_usize, 0..4);
    (1..=5_usize, prop::sample::select(sources), lost, prop::bool::weighted(0.3)).prop_flat_map(
        |(size, source, mut lost, moves)| {
            lost.retain(|&host| host < size);
            // A restore takes seven steps for each host, and a few for the cluster.
            let steps = 7 * (size - lost.len()) + 4;
            fault_at(0..steps).prop_map(move |fault| Disaster { size, source, lost: lost.clone(), moves, fault })
        },
    )
}

/// A world in which a restore has been run once, and has perhaps been cut short.
struct Attempt {
    world: World,
    cluster: Cluster,
    restore: Restore,
    /// The writes that the source held when the restore began.
    source_writes: Vec<u32>,
    finished: bool,
}

impl Attempt {
    fn new(disaster: &Disaster) -> Self {
        let Disaster { size, source, ref lost, moves, fault } = *disaster;
        let (mut world, cluster) = created(size);
        let cluster = inventory((0..size - 1).chain([if moves { HOSTS - 1 } else { size - 1 }]), &cluster);
        let (file, in_file) = (world.save_snapshot(0).unwrap(), world.hosts[0].writes().to_vec());
        world.write();
        lost.iter().for_each(|&host| world.power_off(host));
        match source {
            Source::FileAfterDataLoss => {
                (0..size).filter(|host| !lost.contains(host)).for_each(|host| world.wipe_data_folder(host))
            }
            Source::StoppedMember => world.stop(0),
            Source::File | Source::RunningMember => {}
        }
        world.write();
        let (source, source_writes) = match source {
            Source::File | Source::FileAfterDataLoss => (RestoreSource::File(file), in_file),
            Source::RunningMember | Source::StoppedMember => {
                (RestoreSource::Member(name(0)), world.hosts[0].writes().to_vec())
            }
        };
        // A working cluster of which the inventory lists no member ends only if the operator gives its hosts up.
        let given_up = if moves && size == 1 { vec![name(0)] } else { names(lost) };
        let restore = Restore { source, lost: given_up, again: false, allow_stale: false };
        let mut attempt = Self { world, cluster, restore, source_writes, finished: false };
        attempt.finished = attempt.run(fault).is_ok();
        attempt
    }

    /// Adds `--again` only where the restore refuses to take a member's data because the old cluster has a quorum.
    fn run(&mut self, fault: FaultAt) -> Result<(), Failure> {
        let result = run(&mut self.world, &self.cluster, &Intent::Restore(self.restore.clone()), fault);
        if refusal_id(&result) != Some(ErrorId::HasQuorum) || self.is_restored() {
            return result;
        }
        assert!(self.world.clusters[0].leader.is_some());
        run(&mut self.world, &self.cluster, &Intent::Restore(Restore { again: true, ..self.restore.clone() }), fault)
    }

    fn is_restored(&self) -> bool {
        self.world.record.as_ref().is_some_and(|record| record.generation.restored_from.is_some())
    }

    /// Reruns the restore. It may refuse only if it had come as far as deleting its working files.
    fn finish(&mut self) {
        let result = self.run(None);
        let is_done = matches!(refusal_id(&result), Some(ErrorId::AlreadyRestored | ErrorId::HasQuorum));
        assert!(result.is_ok() && !self.finished || is_done && self.is_restored(), "the rerun ended with {result:?}");
    }

    /// Asserts that the newest cluster began with the source's writes, and that only a member can have added to them.
    fn assert_has_the_source(&self) {
        let restored = &self.world.snapshots[self.world.newest().restored_from.as_ref().unwrap()].writes;
        match self.restore.source {
            RestoreSource::File(_) => assert_eq!(*restored, self.source_writes),
            RestoreSource::Member(_) => assert!(restored.starts_with(&self.source_writes)),
        }
        assert!(self.world.hosts[self.world.newest().leader.unwrap()].writes().starts_with(restored));
    }

    /// Brings every host back, resets those that still hold an old generation, and has `up` complete the cluster.
    fn assert_converges_with_all_hosts(&mut self) {
        let (world, voters) = (&mut self.world, self.cluster.hosts.len());
        let (restored, newest) = (world.voters(), world.clusters.len() - 1);
        world.heal(NONE_LOST);
        assert_healthy(world, &restored);
        let is_old = |&host: &usize| world.hosts[host].data.as_ref().is_some_and(|data| data.cluster != newest);
        let old: BTreeSet<usize> = (0..HOSTS).filter(is_old).collect();
        assert!(old.is_subset(&world.given_up), "an old member that answered has kept its data: {old:?}");
        if !old.is_empty() {
            assert_eq!(run(world, &self.cluster, &Intent::ResetHosts(names(&old)), None), Ok(()));
        }
        run_and_rerun(world, &self.cluster, &Intent::Up, None, NONE_LOST);
        assert_healthy(world, &(0..HOSTS).filter(|&host| world.hosts[host].process().is_some()).collect());
        assert_eq!((world.voters().len(), world.clusters.len() - 1), (voters, newest));
        self.assert_has_the_source();
    }
}

fn refusal_id(result: &Result<(), Failure>) -> Option<ErrorId> {
    result.as_ref().err()?.refusal_id()
}

proptest! {
    #![proptest_config(config(600, 7))]

    #[test]
    fn a_restore_with_any_fault_is_finished_by_a_rerun(disaster in disaster(), lost_hosts_return_first: bool) {
        let mut attempt = Attempt::new(&disaster);
        attempt.world.heal(if lost_hosts_return_first { NONE_LOST } else { &disaster.lost });
        attempt.finish();
        prop_assert_eq!(attempt.world.clusters.len(), 2);
        attempt.assert_converges_with_all_hosts();
    }
}

proptest! {
    #![proptest_config(config(200, 8))]

    #[test]
    fn a_restore_can_be_abandoned_only_while_the_old_members_are_untouched(disaster in disaster()) {
        let mut attempt = Attempt::new(&disaster);
        let Attempt { world, cluster, .. } = &mut attempt;
        world.heal(&disaster.lost);
        let is_committed = world.hosts.iter().flat_map(|host| &host.restoring).any(|restoring| restoring.committed);
        let result = run(world, cluster, &Intent::AbandonRestore, None);
        if result.is_ok() {
            prop_assert!(world.hosts.iter().all(|host| host.staged.is_none() && host.restoring.is_none()));
            assert_nothing_to_plan(world, cluster, &Intent::AbandonRestore);
        } else {
            prop_assert_eq!((refusal_id(&result), is_committed), (Some(ErrorId::Restoring), true));
            prop_assert_eq!(refusal_id(&run(world, cluster, &Intent::Up, None)), Some(ErrorId::Restoring));
            attempt.finish();
        }
        if attempt.is_restored() {
            attempt.assert_converges_with_all_hosts();
        } else {
            let world = &mut attempt.world;
            prop_assert!(world.clusters.len() == 1 && world.hosts.iter().all(|host| host.set_aside.is_empty()));
            if !matches!(disaster.source, Source::FileAfterDataLoss) {
                world.heal(NONE_LOST);
                assert_healthy(world, &(0..disaster.size).collect());
            }
        }
    }

    #[test]
    fn again_starts_over_from_another_snapshot(disaster in disaster(), fault in fault_at(0..24_usize)) {
        let mut attempt = Attempt::new(&disaster);
        let (mut other, _) = created(1);
        // After this many writes, the file differs in content and digest from any that the first restore has used.
        (0..500).for_each(|_| other.write());
        let file = other.save_snapshot(0).unwrap();
        attempt.world.snapshots.insert(file.digest.clone(), other.snapshots[&file.digest].clone());
        attempt.source_writes = other.hosts[0].writes().to_vec();
        attempt.restore = Restore { source: RestoreSource::File(file), again: true, ..attempt.restore };
        for fault in [fault, None] {
            attempt.world.heal(&disaster.lost);
            let result = attempt.run(fault);
            prop_assert!(fault.is_some() || result.is_ok(), "the rerun ended with {:?}", result);
        }
        attempt.assert_converges_with_all_hosts();
    }
}

#[test]
fn a_restore_refuses_until_every_member_that_does_not_answer_is_named() {
    let (mut world, cluster) = created(3);
    let source = RestoreSource::File(world.save_snapshot(0).unwrap());
    (1..3).for_each(|host| world.power_off(host));
    let restore = |lost| Intent::Restore(Restore { source: source.clone(), lost, again: false, allow_stale: false });
    assert_eq!(refusal_id(&run(&mut world, &cluster, &restore(vec![name(1)]), None)), Some(ErrorId::SilentMembers));
    assert!(dry_run(&world, &cluster, &restore(vec![name(1), name(2)])).unwrap().needs_consent);
}

#[test]
fn a_host_that_is_lost_at_any_step_of_a_restore_can_be_given_up() {
    for step in 0.. {
        let fault = Some((step, Fault::PowerLoss(2)));
        let mut attempt =
            Attempt::new(&Disaster { size: 3, source: Source::File, lost: BTreeSet::new(), moves: false, fault });
        if attempt.finished {
            assert!(step > 20, "the fault at step {step} had no effect");
            break;
        }
        attempt.restore.lost = vec![name(2)];
        if refusal_id(&attempt.run(None)) == Some(ErrorId::OtherRestore) {
            attempt.restore.again = true;
            assert_eq!(attempt.run(None), Ok(()), "step {step}");
        }
        assert!(attempt.is_restored() && attempt.world.follows(0) && attempt.world.follows(1), "step {step}");
        attempt.assert_has_the_source();
    }
}
