//! What a command checks before it stops anything, and what must not stand in the way of a repair.

use crate::lab::{Lab, eventually};

const THREE: [&str; 3] = ["node1", "node2", "node3"];

fn get(lab: &Lab, host: &str) -> String {
    lab.etcdctl(&[host], &["get", "--print-value-only", "key"]).success().stdout
}

#[test]
fn a_drill_and_a_bad_config_stop_nothing_and_a_dead_disk_blocks_nothing() {
    let lab = Lab::new(4);
    lab.inventory(&THREE, "");
    lab.quorate(&["up"]).success();
    lab.etcdctl(&["node1"], &["put", "key", "saved"]).success();
    lab.quorate(&["backup", "etcd.db"]).success();
    let processes = lab.etcd_processes(&THREE);

    lab.inventory(&["node4"], "");
    lab.quorate_json(&["restore", "etcd.db", "--yes"]).fails_with(4, "other-cluster", &["node1", "--state-dir"]);
    lab.quorate_json(&["reset", "--yes"]).fails_with(4, "other-cluster", &["node1"]);
    lab.quorate_json(&["up"]).fails_with(4, "not-confirmed", &[]).warns(&["node1", "does not list"]);
    for command in ["restart", "upgrade"] {
        lab.quorate_json(&[command, "--yes"]).fails_with(4, "other-cluster", &["node1"]);
    }
    for (config, fact) in [("log-level: warning", "level"), ("log-outputs: [/var/log/etcd.log]", "log-outputs")] {
        lab.inventory(&THREE, &format!("etcd: {{ config: {{ {config} }} }}"));
        lab.quorate_json(&["restore", "etcd.db", "--yes"]).fails_with(3, "config", &[fact]);
    }
    lab.sh("node2", "install -d -m 700 /vault");
    lab.inventory(&THREE, "etcd: { data_dir: /vault/etcd }");
    lab.quorate_json(&["restore", "etcd.db", "--yes"]).fails_with(3, "disk", &["chmod o+x /vault"]);
    // Each of these two values is valid alone, so only etcd itself can tell that they do not fit.
    lab.inventory(&THREE, "etcd: { config: { tls-min-version: TLS1.3, tls-max-version: TLS1.2 } }");
    for command in [&["restore", "etcd.db", "--yes"][..], &["up"]] {
        lab.quorate_json(command).fails_with(3, "config", &["greater than max version"]);
    }
    assert_eq!(lab.etcd_processes(&THREE), processes);

    lab.sh("node3", "systemctl stop etcd && mount -o bind,ro /etc /etc && mount -o bind,ro /var/lib /var/lib");
    lab.inventory(&THREE, "");
    lab.quorate(&["restore", "etcd.db", "--lost", "node3", "--yes"]).success();
    assert_eq!([get(&lab, "node1"), get(&lab, "node2")], ["saved\n"; 2]);
    assert_eq!(lab.members().len(), 2);
}

#[test]
fn a_survivor_that_missed_a_write_is_refused_although_its_files_are_the_newest() {
    let lab = Lab::new(3);
    lab.inventory(&THREE, "");
    lab.quorate(&["up"]).success();
    lab.sh("node2", "systemctl stop etcd");
    eventually("the two others take a write", || lab.etcdctl(&["node1"], &["put", "key", "acknowledged"]).ok());
    lab.sh("node1", "systemctl stop etcd");
    lab.power_off("node3");
    lab.sh("node2", "touch /var/lib/etcd/member/wal/*.wal /var/lib/etcd/member/snap/db");

    let from = |host: &'static str| ["restore", "--from-member", host, "--lost", "node3", "--yes"];
    lab.quorate_json(&from("node2")).fails_with(4, "stale-member", &["node1", "--allow-stale"]);
    lab.quorate(&[&from("node2")[..], &["--allow-stale", "--dry-run"]].concat()).success();
    lab.quorate(&from("node1")).success();
    assert_eq!(get(&lab, "node2"), "acknowledged\n");
}

#[test]
fn a_member_that_could_not_start_again_is_not_stopped() {
    let (lab, one) = (Lab::new(1), ["node1"]);
    lab.inventory(&one, "");
    lab.quorate(&["up"]).success();
    let process = lab.etcd_processes(&one);
    for path in ["/usr/local/bin/etcd", "/var/lib/etcd/member/snap/db"] {
        lab.sh("node1", &format!("mv {path} {path}.away"));
        lab.quorate_json(&["restart", "--yes"]).fails_with(4, "degraded", &[]);
        lab.sh("node1", &format!("mv {path}.away {path}"));
    }
    lab.sh("node1", "chmod 700 /var/lib");
    lab.quorate_json(&["restart", "--yes"]).fails_with(3, "disk", &["chmod o+x /var/lib"]);
    assert_eq!(lab.etcd_processes(&one), process);
}

#[test]
fn two_dead_disks_do_not_block_each_others_removal() {
    let lab = Lab::new(5);
    lab.inventory(&lab.hosts(), "");
    lab.quorate(&["up"]).success();
    for host in ["node4", "node5"] {
        lab.sh(host, "systemctl stop etcd && mount -o bind,ro /etc /etc && mount -o bind,ro /var/lib /var/lib");
    }
    lab.assert_replicates(&THREE);
    lab.inventory(&THREE, "");
    lab.quorate(&["member", "remove", "node4", "--yes"]).success();
    lab.quorate(&["member", "remove", "node5", "--yes"]).success();
    lab.assert_healthy(3);
}
