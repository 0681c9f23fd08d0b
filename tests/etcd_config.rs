//! `etcd.config` is checked against etcd's keys, types and database before a host is changed.

use crate::lab::{Etcd, Lab, Run};

const ONE: [&str; 1] = ["node1"];

fn configure(lab: &Lab, config: &str) {
    lab.inventory(&ONE, &format!("etcd: {{ config: {{ {config} }} }}"));
}

#[test]
fn values_are_converted_and_mistakes_are_named_before_a_host_changes() {
    let lab = Lab::new(1);
    let before = lab.fingerprint("node1");
    for (config, fact) in [
        ("snapshot-count: 10k", "whole number"),
        ("grpc-keepalive-timeout: soon", "duration"),
        ("heartbeat-interval: 1s", "5 times"),
        ("election-timeout: 1m", "50000"),
    ] {
        configure(&lab, config);
        let key = config.split(':').next().unwrap();
        lab.quorate_json(&["up"]).fails_with(2, "inventory", &["inventory.yaml:", key, fact]);
    }
    lab.assert_unchanged(&before);
    for (config, fact) in [
        ("quota-backend-byte: 1", "`quota-backend-bytes`"),
        ("grpc-keepalive-timeout: 30", "nanoseconds"),
        ("auto-compaction-mode: revision", "count"),
        ("auto-compaction-mode: revision, auto-compaction-retention: 1h", "count"),
        ("max-learners: many", "3.6 to 3.7"),
    ] {
        configure(&lab, config);
        lab.quorate(&["inventory"]).success().warns(&["inventory.yaml:", fact]);
    }
    lab.inventory(&ONE, "etcd: { version: 3.8.0, config: { key-of-the-future: 1 } }");
    lab.quorate(&["inventory"]).success().never_warns(&["key-of-the-future"]);

    configure(&lab, "grpc-keepalive-timeout: 25s, auto-compaction-retention: 12, heartbeat-interval: 150ms");
    lab.quorate(&["up"]).success();
    let config = lab.sh("node1", "cat /etc/etcd/etcd.yaml");
    for line in ["grpc-keepalive-timeout: 25000000000", "auto-compaction-retention: \"12\"", "heartbeat-interval: 150"]
    {
        assert!(config.lines().any(|written| written == line), "{line}\n{config}");
    }
    lab.assert_replicates(&ONE);
}

#[test]
fn a_key_that_the_version_ignores_warns_and_its_spelling_restarts_nothing() {
    let lab = Lab::new(1);
    let source = Etcd::Forky.folder();
    lab.inventory(&ONE, &format!("etcd: {{ source: {}, config: {{ corrupt-check-time: 5m }} }}", source.display()));
    lab.quorate(&["up"]).success().warns(&["ignores", "`experimental-corrupt-check-time`"]);
    lab.sh("node1", "sed -i 's/300000000000/\"5m\"/' /etc/etcd/etcd.yaml; grep '\"5m\"' /etc/etcd/etcd.yaml");
    let before = lab.etcd_processes(&ONE);
    assert_eq!(lab.quorate_json(&["up"]).success().json()["changed"], false);
    assert_eq!(lab.etcd_processes(&ONE), before);
}

#[test]
fn a_quota_below_the_data_is_refused_and_a_full_cluster_can_still_be_changed() {
    let lab = Lab::new(2);
    configure(&lab, "quota-backend-bytes: 15000000");
    lab.quorate(&["up"]).success();
    let put = || Run::with_input(lab.etcdctl_command(&ONE).args(["put", "big"]), "x".repeat(1_000_000));
    (0..3).for_each(|_| drop(put().success()));
    lab.quorate(&["backup", "etcd.db"]).success();

    let before = lab.etcd_processes(&ONE);
    configure(&lab, "quota-backend-bytes: 2147483");
    lab.quorate_json(&["up", "--yes"]).fails_with(4, "quota-too-small", &["node1", "quota-backend-bytes"]);
    lab.quorate_json(&["restore", "etcd.db", "--yes"]).fails_with(4, "quota-too-small", &["quota-backend-bytes"]);
    lab.inventory(&lab.hosts(), "etcd: { config: { quota-backend-bytes: 2147483 } }");
    lab.quorate_json(&["member", "add", "node2"]).fails_with(4, "quota-too-small", &["quota-backend-bytes"]);
    configure(&lab, "heartbeat-interval: fast");
    lab.quorate_json(&["restore", "etcd.db", "--yes"]).fails_with(2, "inventory", &["heartbeat-interval"]);
    assert_eq!(lab.etcd_processes(&ONE), before);
    lab.assert_replicates(&ONE);

    std::iter::repeat_with(put).take(100).find(|run| !run.ok()).unwrap().says("database space exceeded");
    configure(&lab, "quota-backend-bytes: 15000000");
    lab.sh("node1", "systemctl stop etcd");
    lab.quorate(&["up", "--yes"]).never_says("would refuse every write");
    lab.etcdctl(&ONE, &["get", "big", "--keys-only"]).success().says("big");
}

#[test]
fn defrag_names_a_faulty_release_and_its_fix() {
    let lab = Lab::new(1);
    lab.inventory(&ONE, &format!("etcd: {{ source: {} }}", Etcd::Trixie.folder().display()));
    lab.quorate(&["up"]).success();
    lab.quorate(&["defrag"]).success().warns(&["3.5.16", "defragmentation", "3.5.23"]);
}
