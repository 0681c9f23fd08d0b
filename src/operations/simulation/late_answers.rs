//! Plans for a cluster that has left a question of the observer unanswered.

use super::setup::created;
use crate::{
    error::ErrorId,
    etcd::Version,
    handoff::Handoff,
    operations::{self, Intent, PlanInputs},
};

#[test]
fn up_fails_if_etcd_has_not_said_whether_auth_is_as_the_inventory_wants() {
    let (world, mut inventory) = created(3);
    let mut observed = world.observe(&inventory, &(0..3).collect());
    observed.auth = None;
    let inputs = PlanInputs { version: Version::DEFAULT, fresh_token: String::new() };
    for (auth, error) in [(None, None), (Some(true), Some(ErrorId::Etcd)), (Some(false), Some(ErrorId::Etcd))] {
        inventory.etcd.auth = auth;
        let plan = operations::plan(&inventory, &observed, &Handoff::default(), &Intent::Up, &inputs).unwrap();
        assert_eq!(plan.left_undone.map(|error| error.id), error);
    }
}
