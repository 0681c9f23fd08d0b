//! `reboot`, `member move-leader`, `status --wait` and `tunnel`.

use super::THREE;
use crate::lab::{Etcd, Lab, Writer};

#[test]
fn hosts_reboot_one_at_a_time_and_the_leadership_moves_on_request() {
    let lab = Lab::new(3);
    lab.inventory(THREE, "");
    lab.quorate(&["up"]).success();
    let writer = Writer::start(&lab, THREE);
    for host in ["node3", "node1"] {
        assert_eq!(lab.quorate_json(&["member", "move-leader", host]).success().json()["leader"], host);
        assert_eq!(lab.leader(), host);
    }
    assert_eq!(lab.planned(&["member", "move-leader", "node1"]), [""; 0]);
    lab.quorate_json(&["reboot", "node1"]).fails_with(4, "not-confirmed", &[]);
    lab.quorate_json(&["reboot", "node9", "--yes"]).fails_with(2, "unknown-host", &[]);
    lab.sh("node2", "systemctl disable -q etcd");
    lab.quorate_json(&["reboot", "node2", "--yes"]).fails_with(4, "reboot", &["`quorate up`"]);
    lab.quorate(&["up"]).success();

    // The leader goes last, and only when the host before it is back.
    let (leader, reboot) = (lab.etcd_processes(&["node1"]), lab.spawn_quorate(&["reboot", "node1", "node2", "--yes"]));
    lab.await_shutdown("node2");
    assert_eq!(lab.etcd_processes(&["node1"]), leader);
    lab.power_on("node2");
    lab.await_shutdown("node1");
    lab.quorate_json(&["restart", "node2"]).fails_with(4, "locked", &["quorate reboot"]);
    lab.power_on("node1");
    reboot.wait().success();
    lab.assert_healthy(3);

    lab.quorate_json(&["reboot", "node3", "--yes", "--boot-timeout=2s"]).fails_with(1, "reboot", &["node3", "console"]);
    lab.await_shutdown("node3");
    lab.quorate_json(&["reboot", "node2", "--yes"]).fails_with(4, "would-lose-quorum", &[]);
    lab.quorate_json(&["member", "move-leader", "node3"]).fails_with(4, "degraded", &[]);
    lab.quorate_json(&["status", "--wait", "--timeout=1s"]).fails_with(1, "unhealthy", &[]);
    let mut status = lab.spawn_quorate(&["status", "--wait", "--timeout=2m"]);
    assert!(status.wait_for_line(|line| line.contains("waiting: node3")));
    lab.power_on("node3");
    status.wait().success();
    writer.stop().assert_kept(&lab, THREE);
}

#[test]
fn etcdctl_reaches_the_members_through_a_bastion() {
    let lab = Lab::builder().nodes(2).host("gate", "192.0.2.50").boot();
    lab.inventory(&THREE[..2], "{ ssh: { bastion: 192.0.2.50 }, etcd: { auth: true } }");
    THREE[..2].iter().for_each(|host| lab.block(host, "ip saddr 192.0.2.1 drop"));
    lab.quorate(&["up"]).success();
    let etcdctl = Etcd::Default.folder().join("etcdctl").display().to_string();
    lab.quorate(&["tunnel", "--", &etcdctl, "put", "key", "through"]).success();
    assert_eq!(
        lab.quorate(&["tunnel", "--", &etcdctl, "get", "key", "--print-value-only"]).success().stdout,
        "through\n"
    );
    let status = lab.quorate(&["tunnel", "--", &etcdctl, "endpoint", "status", "-w", "json"]).success().json();
    assert_ne!(status[0]["Status"]["header"]["member_id"], status[1]["Status"]["header"]["member_id"]);

    let listening = lab.quorate(&["tunnel", "--", "sh", "-c", "ss -Hltn; exit 7"]).exits(7).stdout;
    assert_eq!(listening.lines().map(|line| line.contains(" 127.0.0.1:")).collect::<Vec<_>>(), [true, true]);
    lab.quorate(&["tunnel", "--", "no-such-program"]).exits(2).says("no-such-program");
}

#[test]
fn a_member_that_is_the_bastion_of_the_others_reboots() {
    let lab = Lab::new(2);
    lab.inventory(&THREE[..2], "hosts: { node2: { ssh: { bastion: 192.0.2.11 } } }");
    lab.block("node2", "ip saddr 192.0.2.1 drop");
    lab.quorate(&["up"]).success();
    let reboot = lab.spawn_quorate(&["reboot", "node1", "--yes"]);
    lab.await_shutdown("node1");
    lab.power_on("node1");
    reboot.wait().success().warns(&["no quorum"]).never_warns(&["node2"]);

    lab.amend_inventory("hosts: { node1: { roles: [etcd, control-plane] }, node2: { roles: [etcd, control-plane] } }");
    lab.quorate_json(&["reboot", "node1", "node2", "--yes"]).fails_with(4, "api-server", &["one of them at a time"]);
}
