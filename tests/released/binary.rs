//! Tests with the released binary itself, which `make test-released` builds from the repository's history.

use super::{assert_migrates, command_line, list};
use crate::lab::{Lab, Run, Writer, required_path};

#[test]
#[ignore = "needs QUORATE_TEST_RELEASED, the released binary, which `make test-released` builds"]
fn a_cluster_that_the_released_binary_made_carries_on() {
    let program = required_path("QUORATE_TEST_RELEASED");
    let lab = Lab::new(4);
    let (all, released) = (lab.hosts(), |args: &[&str]| Run::of(lab.controller(&program).args(args)).success());
    let settings = "hosts: { node1: { roles: [etcd, control-plane] } }\netcd: { auth: true, backup: { every: 1h } }";
    lab.inventory(&all[..3], settings);
    released(&["up"]);
    lab.etcdctl(&["node1"], &["put", "/key", "before the backup"]).success();
    released(&["backup", "released.db"]);

    let writer = Writer::start(&lab, &all);
    assert_migrates(&lab, &all[..3]);

    lab.inventory(&all, settings);
    lab.quorate(&["member", "add", "node4"]).success();
    let members = ["node1", "node3", "node4"];
    lab.inventory(&members, settings);
    lab.quorate(&["member", "remove", "node2", "--yes"]).success();
    lab.quorate(&["certs", "renew"]).success();
    assert!(lab.members().iter().map(|member| &member.name).eq(members));
    writer.stop().assert_kept(&lab, &members);

    lab.quorate(&["restore", "released.db", "--yes"]).success();
    for host in members {
        assert_eq!(lab.etcdctl(&[host], &["get", "--prefix", "/"]).success().stdout, "/key\nbefore the backup\n");
    }
    lab.assert_healthy(3);
}

#[test]
#[ignore = "needs QUORATE_TEST_RELEASED, the released binary, which `make test-released` builds"]
fn the_released_command_line_is_in_the_list() {
    let program = required_path("QUORATE_TEST_RELEASED");
    list::assert_lists("commands.txt", &command_line::describe(&program));
}
