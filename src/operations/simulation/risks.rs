//! A table of every kind of step, with what its risk makes of it in a cluster of three.

use std::{collections::HashSet, mem::discriminant};

use strum::EnumCount;

use super::{
    run::dry_run,
    setup::created,
    world::{World, name},
};
use crate::{
    apply::gate::leadership_to_move,
    ca::CaStep,
    etcd::{MemberId, Url, Version},
    gate,
    members::{MemberStep, Update},
    observe::Observed,
    operations::{Intent, Restore, RestoreSource, reboot::RebootStep, reset::ResetStep, restore::RestoreStep},
    pki::{CaId, TrustDomain},
    plan::Action,
};

const LEADER: usize = 0;
const FOLLOWER: usize = 1;
/// This member is stopped in the degraded cluster.
const DOWN: usize = 2;
const OUTSIDER: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Refused,
    Admitted,
    /// The gate admits the step, and the leadership moves before it.
    MovesLeader,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Consent {
    Asks,
    Silent,
}

use Consent::{Asks, Silent};
use Verdict::{Admitted, MovesLeader, Refused};

/// A step, its verdict in the healthy cluster, its verdict with one member down, and whether it needs consent.
type Row<S> = (S, Verdict, Verdict, Consent);

/// Observes the healthy and the degraded cluster, after `prepare` has changed the world.
fn observations(prepare: impl Fn(&mut World)) -> [Observed; 2] {
    let (mut world, cluster) = created(3);
    prepare(&mut world);
    assert_eq!(world.newest().leader, Some(LEADER));
    let hosts = (0..=OUTSIDER).collect();
    let healthy = world.observe(&cluster, &hosts);
    world.stop(DOWN);
    [healthy, world.observe(&cluster, &hosts)]
}

fn check_rows<S: Action>(observations: &[Observed; 2], rows: &[Row<S>]) {
    for (step, healthy, degraded, consent) in rows {
        let risks = [step.risk()];
        let verdict = |observed: &Observed| match gate::admit(observed, &risks) {
            Err(_) => Refused,
            Ok(()) if leadership_to_move(observed, &risks).is_some() => MovesLeader,
            Ok(()) => Admitted,
        };
        let verdicts = observations.each_ref().map(verdict);
        assert_eq!((verdicts, risks[0].needs_consent()), ([*healthy, *degraded], *consent == Asks), "{step:?}");
        assert!(risks[0].is_gated_before_the_step() || !verdicts.contains(&MovesLeader), "{step:?}");
    }
}

fn check_table<S: Action + EnumCount>(rows: &[Row<S>]) {
    let kinds: HashSet<_> = rows.iter().map(|(step, ..)| discriminant(step)).collect();
    assert_eq!(kinds.len(), S::COUNT, "a kind of step has no row");
    check_rows(&observations(|_| {}), rows);
}

#[test]
fn member_steps() {
    use MemberStep::*;
    let (world, _) = created(4);
    let url = |host| -> Url { world.newest().member_on(host).unwrap().listed.peer_url.clone() };
    let id = |host| -> MemberId { created(3).0.newest().member_on(host).unwrap().listed.id };
    let (host, update) = (|| name(LEADER), Update::default);
    let bootstrap =
        |without_data| Bootstrap { host: host(), update: update(), without_data, afterwards: Box::default() };
    let start = |host, without_data| Start { host: name(host), update: update(), without_data };
    let restart = |host, outage| Restart { host: name(host), update: update(), outage };
    let remove = |host, id| Remove { host: name(host), id, peer_url: url(host) };
    check_table(&[
        (SaveSnapshot { label: "label".into() }, Admitted, Admitted, Silent),
        (Record, Admitted, Admitted, Silent),
        (Write { host: host(), update: update() }, Admitted, Admitted, Silent),
        (bootstrap(true), Admitted, Admitted, Silent),
        (bootstrap(false), MovesLeader, Refused, Silent),
        (start(OUTSIDER, true), Admitted, Admitted, Silent),
        (start(LEADER, false), MovesLeader, Refused, Silent),
        (start(DOWN, false), Admitted, Admitted, Silent),
        (restart(LEADER, false), MovesLeader, Refused, Silent),
        (restart(FOLLOWER, false), Admitted, Refused, Silent),
        (restart(DOWN, false), Admitted, Admitted, Silent),
        (restart(LEADER, true), MovesLeader, Refused, Asks),
        (Reissue { host: host(), update: update(), may_lock_out: false }, Admitted, Admitted, Silent),
        (Reissue { host: host(), update: update(), may_lock_out: true }, Admitted, Refused, Silent),
        (RollBack { host: host(), outage: false }, MovesLeader, Refused, Silent),
        (RollBack { host: host(), outage: true }, MovesLeader, Refused, Asks),
        (RollBackUpgrade { host: host(), to: Version::v3(9, 0) }, MovesLeader, Refused, Asks),
        (RollBackUpgrade { host: host(), to: Version::v3(4, 0) }, Refused, Refused, Asks),
        (
            MoveData { host: host(), from: String::new(), update: Update::default(), outage: false },
            MovesLeader,
            Refused,
            Silent,
        ),
        (
            MoveData { host: host(), from: String::new(), update: Update::default(), outage: true },
            MovesLeader,
            Refused,
            Asks,
        ),
        (RollBackReissue { host: host() }, Admitted, Admitted, Silent),
        (StopSilent { host: host() }, MovesLeader, Refused, Asks),
        (StopStranded { host: host() }, MovesLeader, Refused, Asks),
        (AwaitMembers(vec![url(LEADER)]), Admitted, Admitted, Silent),
        (AddLearner { host: name(OUTSIDER), peer_url: url(OUTSIDER) }, Admitted, Admitted, Silent),
        (Promote { host: name(OUTSIDER), peer_url: url(OUTSIDER) }, Refused, Refused, Silent),
        (RemoveLearner { host: name(OUTSIDER), peer_url: url(OUTSIDER) }, Admitted, Admitted, Silent),
        (RemoveLearner { host: host(), peer_url: url(LEADER) }, Refused, Refused, Silent),
        (remove(LEADER, id(LEADER)), MovesLeader, Refused, Silent),
        (remove(DOWN, id(DOWN)), Admitted, Admitted, Silent),
        (remove(DOWN, id(FOLLOWER)), Refused, Refused, Silent),
        (Retire { host: name(OUTSIDER) }, Admitted, Admitted, Silent),
        (Retire { host: name(DOWN) }, Refused, Refused, Silent),
        (Defrag { host: host(), revision: 1, others_serve: true }, MovesLeader, Refused, Silent),
        (Defrag { host: host(), revision: 1, others_serve: false }, Admitted, Admitted, Silent),
        (MoveLeader { host: name(FOLLOWER) }, Admitted, Admitted, Silent),
        (ClearNoSpace, Admitted, Admitted, Silent),
        (AwaitVersion(Version::DEFAULT), Admitted, Admitted, Silent),
    ]);

    // A learner that does not run yet would be a second voter down in the degraded cluster.
    let with_learner = observations(|world| world.add_learner(0, &url(OUTSIDER)).unwrap());
    check_rows(
        &with_learner,
        &[(Promote { host: name(OUTSIDER), peer_url: url(OUTSIDER) }, Admitted, Refused, Silent)],
    );
}

#[test]
fn ca_steps() {
    use CaStep::*;
    let (domain, next) = (TrustDomain::Peer, CaId("next".into()));
    check_table(&[
        (Create(domain), Admitted, Admitted, Silent),
        (Import { domain, cas: vec![] }, Admitted, Admitted, Silent),
        (Propose(domain), Admitted, Admitted, Silent),
        (Switch(domain), Refused, Refused, Silent),
        (DropOld(domain), Admitted, Admitted, Silent),
    ]);

    // The one member that does not trust the next CA stands in the way only while it runs.
    let proposed = |world: &mut World| {
        world.keys.trusted.peer.insert(next.clone());
        world.keys.next.peer = Some(next.clone());
        for host in [LEADER, FOLLOWER] {
            world.hosts[host].files.trusted.peer.write(world.keys.trusted.peer.clone(), false);
        }
    };
    check_rows(&observations(proposed), &[(Switch(domain), Refused, Admitted, Silent)]);

    // The members still have certificates from the old CA.
    let switched = |world: &mut World| {
        proposed(world);
        world.keys.signer.peer = world.keys.next.peer.take();
    };
    check_rows(&observations(switched), &[(DropOld(domain), Refused, Refused, Silent)]);
}

#[test]
fn restore_steps() {
    use RestoreStep::*;
    let (mut world, cluster) = created(3);
    let source = RestoreSource::File(world.save_snapshot(LEADER).unwrap());
    let plan =
        dry_run(&world, &cluster, &Intent::Restore(Restore { source, lost: vec![], again: false, allow_stale: false }))
            .unwrap();
    let Some(StageData { restoring, snapshot, .. }) = plan.steps_of().next().cloned() else { panic!("{plan:?}") };
    let host = || name(LEADER);
    check_table(&[
        (Salvage { host: host(), is_live: true, snapshot: snapshot.clone() }, Admitted, Admitted, Silent),
        (StageData { host: host(), restoring: restoring.clone(), snapshot }, Admitted, Admitted, Silent),
        (Commit { host: host(), restoring }, Admitted, Admitted, Silent),
        (StopOld { host: host() }, Admitted, Admitted, Asks),
        (RetireOld { host: host(), is_lost: false }, Admitted, Admitted, Asks),
        (ActivateRestoredData { host: host() }, Admitted, Admitted, Asks),
        (ClearWorkingFiles { host: host() }, Admitted, Admitted, Silent),
    ]);
}

#[test]
fn reset_steps() {
    use ResetStep::*;
    let record = created(3).0.record.unwrap();
    check_table(&[
        (Uninstall { host: name(LEADER) }, Admitted, Admitted, Asks),
        (ForgetCluster(None), Admitted, Admitted, Silent),
        (ForgetLost { hosts: vec![name(OUTSIDER)], record }, Admitted, Admitted, Silent),
    ]);
}

#[test]
fn reboot_steps() {
    let reboot = |host, outage| RebootStep { host: name(host), outage, boot_timeout: Default::default() };
    let rows = [
        (reboot(LEADER, false), MovesLeader, Refused, Silent),
        (reboot(FOLLOWER, true), Admitted, Refused, Asks),
        (reboot(DOWN, false), Admitted, Admitted, Silent),
        (reboot(OUTSIDER, false), Admitted, Admitted, Silent),
    ];
    check_rows(&observations(|_| {}), &rows);
}
