//! Changes of CA, cut short anywhere and mixed with other commands: no member is ever shut out by another.

use proptest::prelude::*;

use super::{NONE_LOST, config, fault};
use crate::{
    operations::{
        Intent, Rotation,
        certs::RotationRefusal,
        simulation::{
            invariants::assert_mutual_trust,
            run::{Failure, dry_run, run},
            setup::{created, inventory},
            world::name,
        },
    },
    pki::TrustDomain,
    state::Keys,
};

#[derive(Debug, Clone, Copy)]
enum Event {
    Rotate { take_over: bool, finish: bool },
    Renew,
    Up,
    Add,
    LoseStateFolder,
}

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        6 => any::<(bool, bool)>().prop_map(|(take_over, finish)| Event::Rotate { take_over, finish }),
        1 => Just(Event::Renew),
        1 => Just(Event::Up),
        1 => Just(Event::Add),
        1 => Just(Event::LoseStateFolder),
    ]
}

fn rotate(take_over: bool, finish: bool) -> Intent {
    Intent::RotateCa(Rotation { take_over, finish })
}

proptest! {
    #![proptest_config(config(500, 3))]

    #[test]
    fn a_rotation_shuts_no_member_out_whatever_is_run_in_between(
        size in 1..=4_usize,
        events in prop::collection::vec((event(), fault()), 1..5),
    ) {
        let (mut world, mut cluster) = created(size);
        let first = world.keys.signer.clone();
        for (event, fault) in events {
            let intent = match event {
                Event::Rotate { take_over, finish } => rotate(take_over, finish),
                Event::Renew => Intent::RenewCertificates,
                Event::Up => Intent::Up,
                Event::Add => {
                    cluster = inventory(0..=size, &cluster);
                    Intent::AddMembers(vec![name(size)])
                }
                Event::LoseStateFolder => {
                    (world.keys, world.record) = (Keys::default(), None);
                    continue;
                }
            };
            let _ = run(&mut world, &cluster, &intent, fault);
            world.heal(NONE_LOST);
            assert_mutual_trust(&world);
        }
        if world.newest().members.iter().any(|member| member.listed.learner) {
            let refusal = run(&mut world, &cluster, &rotate(true, false), None);
            prop_assert_eq!(refusal, Err(Failure::Refused(RotationRefusal::InTheWay(vec![name(size)]).into())));
            prop_assert_eq!(run(&mut world, &cluster, &Intent::RemoveMembers(vec![name(size)]), None), Ok(()));
        }
        for intent in [rotate(true, false), rotate(false, true), Intent::Up] {
            prop_assert_eq!(run(&mut world, &cluster, &intent, None), Ok(()), "{:?}", intent);
        }
        for (member, domain) in world.newest().members.iter().flat_map(|member| TrustDomain::BOTH.map(|domain| (member, domain))) {
            let trusted = Vec::from_iter(world.hosts[member.host].process().unwrap().trusted.get(domain).iter().cloned().map(Some));
            let on_disk = world.hosts[member.host].files.trusted.get(domain).current.iter().flatten();
            prop_assert_eq!(&trusted, &Vec::from_iter(on_disk.cloned().map(Some)));
            prop_assert_eq!(trusted, [world.keys.signer.get(domain).clone()]);
            prop_assert_ne!(world.keys.signer.get(domain), first.get(domain));
        }
    }
}

#[test]
fn a_take_over_with_a_dead_host_gets_far_enough_to_remove_it() {
    let (mut world, cluster) = created(3);
    (world.keys, world.record) = (Keys::default(), None);
    world.power_off(2);
    let in_the_way = Failure::Refused(RotationRefusal::InTheWay(vec![name(2)]).into());
    assert_eq!(run(&mut world, &cluster, &rotate(true, false), None), Err(in_the_way));
    for intent in [Intent::RemoveMembers(vec![name(2)]), rotate(true, true)] {
        assert_eq!(run(&mut world, &cluster, &intent, None), Ok(()));
    }
    assert!(world.keys.signer.peer.is_some() && !world.keys.is_rotating(TrustDomain::Peer));
}

#[test]
fn a_state_folder_from_the_middle_of_a_rotation_does_not_bring_the_old_ca_back() {
    let (mut world, cluster) = created(3);
    run(&mut world, &cluster, &rotate(false, false), None).unwrap();
    let copy = world.keys.clone();
    run(&mut world, &cluster, &rotate(false, true), None).unwrap();
    world.keys = copy;
    assert!(dry_run(&world, &cluster, &Intent::Up).unwrap().is_empty());
}
