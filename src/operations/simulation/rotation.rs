//! Changes of CA, cut short anywhere and mixed with other commands: no member is ever shut out by another.

use proptest::prelude::*;

use super::{
    config, created, heal, inventory, mishap, run,
    run::End,
    world::{HOSTS, World, name},
};
use crate::{
    ca::CaStep,
    operations::{Intent, Rotation, certs::RotationRefusal},
    pki::{CaId, TrustDomain},
    state::Keys,
};

/// What the keyring and the hosts do with a step. The inventory names no CA here.
pub fn perform(world: &mut World, step: &CaStep) {
    let keys = &mut world.keys;
    match step {
        CaStep::Import { domain, cas } => {
            *keys.trusted.get_mut(*domain) = cas.iter().cloned().collect();
            keys.signer.get_mut(*domain).take_if(|signer| cas.first() != Some(signer));
        }
        CaStep::Propose(domain) => {
            world.cas_made += 1;
            let ca = CaId(format!("ca-{}", world.cas_made));
            keys.trusted.get_mut(*domain).insert(ca.clone());
            *keys.next.get_mut(*domain) = Some(ca);
        }
        CaStep::Switch(domain) => *keys.signer.get_mut(*domain) = Some(keys.next.get_mut(*domain).take().unwrap()),
        CaStep::DropOld(domain) => *keys.trusted.get_mut(*domain) = [keys.signer.get(*domain).clone().unwrap()].into(),
        CaStep::Create(domain) => {
            let ca = CaId(domain.leaf_name().into());
            keys.trusted.get_mut(*domain).insert(ca.clone());
            *keys.signer.get_mut(*domain) = Some(ca);
        }
    }
}

/// Every running member must accept the certificates of every other.
pub fn assert_mutual_trust(world: &World) {
    let running = || (0..HOSTS).filter(|&host| world.takes_part(host)).map(|host| (host, &world.hosts[host].etcd));
    for (domain, (shower, shown)) in
        TrustDomain::BOTH.into_iter().flat_map(|domain| running().map(move |host| (domain, host)))
    {
        let issuer = shown.leaves.get(domain).as_ref().and_then(|leaf| leaf.issuer.as_ref()).unwrap();
        for (judge, etcd) in running() {
            assert!(etcd.trusted.get(domain).contains(issuer), "n{judge} refuses n{shower} at {domain:?}");
        }
    }
}

#[derive(Debug, Clone, Copy)]
enum Deed {
    Rotate { take_over: bool, finish: bool },
    Renew,
    Up,
    Add,
    LoseStateFolder,
}

fn deed() -> impl Strategy<Value = Deed> {
    prop_oneof![
        6 => any::<(bool, bool)>().prop_map(|(take_over, finish)| Deed::Rotate { take_over, finish }),
        1 => Just(Deed::Renew),
        1 => Just(Deed::Up),
        1 => Just(Deed::Add),
        1 => Just(Deed::LoseStateFolder),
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
        deeds in prop::collection::vec((deed(), mishap()), 1..5),
    ) {
        let (mut world, mut cluster) = created(size);
        let first = world.keys.signer.clone();
        for (deed, mishap) in deeds {
            let intent = match deed {
                Deed::Rotate { take_over, finish } => rotate(take_over, finish),
                Deed::Renew => Intent::RenewCertificates,
                Deed::Up => Intent::Up,
                Deed::Add => {
                    cluster = inventory(0..=size, &cluster);
                    Intent::AddMembers(vec![name(size)])
                }
                Deed::LoseStateFolder => {
                    (world.keys, world.record) = (Keys::default(), None);
                    continue;
                }
            };
            let _ = run(&mut world, &cluster, &intent, mishap);
            heal(&mut world, None);
            assert_mutual_trust(&world);
        }
        if world.seats.iter().any(|seat| seat.listed.learner) {
            let refusal = run(&mut world, &cluster, &rotate(true, false), None);
            prop_assert_eq!(refusal, Err(End::Refused(RotationRefusal::InTheWay(vec![name(size)]).into())));
            prop_assert_eq!(run(&mut world, &cluster, &Intent::RemoveMembers(vec![name(size)]), None), Ok(()));
        }
        for intent in [rotate(true, false), rotate(false, true), Intent::Up] {
            prop_assert_eq!(run(&mut world, &cluster, &intent, None), Ok(()), "{:?}", intent);
        }
        for (seat, domain) in world.seats.iter().flat_map(|seat| TrustDomain::BOTH.map(|domain| (seat, domain))) {
            let trusted = Vec::from_iter(world.hosts[seat.host].etcd.trusted.get(domain).iter().cloned().map(Some));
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
    let in_the_way = End::Refused(RotationRefusal::InTheWay(vec![name(2)]).into());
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
    assert!(run::plan(&world, &cluster, &Intent::Up).unwrap().is_empty());
}
