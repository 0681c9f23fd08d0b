//! The inventories and the clusters that the tests start from.

use std::sync::LazyLock;

use super::{
    run::run,
    world::{World, ip, name},
};
use crate::{
    inventory::{self, Cluster, Host, Role},
    operations::Intent,
};

/// Returns an inventory with these etcd hosts, and with all other settings from `like`.
pub fn inventory(hosts: impl IntoIterator<Item = usize>, like: &Cluster) -> Cluster {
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

pub fn default_inventory(size: usize) -> Cluster {
    static DEFAULTS: LazyLock<Cluster> = LazyLock::new(|| {
        let file = tempfile::Builder::new().prefix("simulated").suffix(".yaml").tempfile().unwrap();
        std::fs::write(file.path(), "name: simulated\nhosts: { a: { roles: [etcd] } }").unwrap();
        inventory::load(file.path()).unwrap()
    });
    inventory(0..size, &DEFAULTS)
}

/// Returns a healthy cluster on the first `size` hosts, and its inventory.
pub fn created(size: usize) -> (World, Cluster) {
    static WORLDS: LazyLock<Vec<World>> = LazyLock::new(|| {
        let create = |size| {
            let mut world = World::default();
            run(&mut world, &default_inventory(size), &Intent::Up, None).unwrap();
            world
        };
        (1..=5).map(create).collect()
    });
    (WORLDS[size - 1].clone(), default_inventory(size))
}
