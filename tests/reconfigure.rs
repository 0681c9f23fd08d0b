//! `quorate up` with a changed inventory on a running cluster.

use std::time::SystemTime;

use crate::lab::{Lab, Run, Writer};

const THREE: [&str; 3] = ["node1", "node2", "node3"];

fn quota(lab: &Lab, host: &str) -> String {
    lab.sh(
        host,
        ". /etc/etcd/etcdctl.env
        curl -s --cacert $ETCDCTL_CACERT --cert $ETCDCTL_CERT --key $ETCDCTL_KEY https://localhost:2379/metrics |
        sed -n 's/^etcd_server_quota_backend_bytes //p'",
    )
}

#[test]
fn a_changed_config_rolls_through_the_members_and_a_bad_one_stops_at_the_first() {
    let lab = Lab::new(3);
    lab.inventory(&THREE, "");
    lab.quorate(&["up"]).success();
    let (writer, since) = (Writer::start(&lab, &THREE), SystemTime::now());

    let good = "etcd: { config: { quota-backend-bytes: 4000000000 } }";
    lab.inventory(&THREE, good);
    lab.quorate(&["up"]).success();
    lab.assert_restarted_one_at_a_time(&THREE, since);
    assert_eq!(THREE.map(|host| quota(&lab, host)), ["4e+09"; 3]);

    lab.inventory(&THREE, "etcd: { config: { log-outputs: [/no/such/folder/etcd.log] } }");
    let plan = lab.planned(&["up"]);
    let (first, others): (Vec<&str>, Vec<&str>) = THREE.iter().partition(|host| plan[0].starts_with(**host));
    let config = || lab.sh(first[0], "cat /etc/etcd/etcd.yaml; ls /etc/etcd");
    let (before, config_before) = (lab.fingerprints(&others), config());
    lab.quorate_json(&["up"])
        .fails_with(1, "member-failed", &[first[0], "/no/such/folder"])
        .says("put the old files back");
    lab.assert_unchanged(&before);
    assert_eq!(config(), config_before);
    lab.assert_replicates(&THREE);

    // Killed before it could put the old files back, the next run does so, and still goes no further.
    assert!(lab.quorate_killed_when(&["up"], |line| line.contains("failed to")));
    lab.quorate(&["up"]).exits(1);
    lab.assert_unchanged(&before);
    assert_eq!(config(), config_before);

    lab.inventory(&THREE, good);
    assert_eq!(lab.quorate(&["up", "--json"]).success().json()["changed"], false);
    writer.stop().assert_kept(&lab, &THREE);
    lab.assert_restarted_one_at_a_time(&THREE, since);
}

#[test]
fn new_names_reach_every_certificate_through_the_gate_without_a_restart() {
    let lab = Lab::new(3);
    lab.inventory(&THREE, "");
    lab.quorate(&["up"]).success();
    let has_name = |host: &str| {
        let pki = ".quorate/lab/pki";
        lab.try_controller_sh(&format!(
            "openssl s_client -connect {}:2379 -CAfile {pki}/ca.crt -cert {pki}/admin.crt -key {pki}/admin.key \
             -verify_return_error -verify_hostname etcd.example.com",
            lab.ip(host)
        ))
        .ok()
    };
    assert!(!has_name("node1"));

    lab.power_off("node3");
    let before = lab.fingerprints(&THREE[..2]);
    for change in ["etcd: { config: { snapshot-count: 5000 } }", "pki: { sans: [etcd.example.com] }"] {
        lab.inventory(&THREE, change);
        lab.quorate_json(&["up", "--yes"]).fails_with(4, "would-lose-quorum", &["node3"]);
    }
    lab.assert_unchanged(&before);

    lab.power_on("node3");
    lab.assert_replicates(&THREE);
    let (writer, processes) = (Writer::start(&lab, &THREE), lab.etcd_processes(&THREE));
    lab.quorate(&["up"]).success();
    assert_eq!(THREE.map(has_name), [true; 3]);
    assert_eq!(lab.etcd_processes(&THREE), processes);
    writer.stop().assert_kept(&lab, &THREE);
}

#[test]
fn a_lone_member_restarts_only_with_consent_and_keeps_its_identity() {
    let lab = Lab::new(1);
    lab.inventory(&["node1"], "");
    lab.quorate(&["up"]).success();
    let before = lab.fingerprint("node1");
    for (change, id, fact) in [
        ("peer_port: 2480", "moved", "restore --from-member node1"),
        ("data_dir: /srv/etcd", "not-confirmed", "--yes"),
        ("client_port: 2479", "not-confirmed", "--yes"),
    ] {
        lab.inventory(&["node1"], &format!("etcd: {{ {change} }}"));
        lab.quorate_json(&["up"]).fails_with(4, id, &[fact]);
    }
    lab.assert_unchanged(&before);
    lab.quorate(&["up", "--yes"]).success().says("https://192.0.2.11:2479");
    lab.quorate(&["env"]).success().says("https://192.0.2.11:2479");
    lab.sh("node1", ". /etc/etcd/etcdctl.env && etcdctl put k v");

    lab.inventory(&["node1"], "etcd: { client_port: 2479, version: 3.9.0 }");
    assert_eq!(lab.quorate(&["up", "--json"]).success().warns(&["3.9.0", "quorate upgrade"]).json()["changed"], false);
}

#[test]
fn a_session_that_is_cut_before_the_restart_leaves_the_rest_to_the_next_run() {
    let lab = Lab::new(1);
    lab.inventory(&["node1"], "");
    lab.quorate(&["up"]).success();
    let cut =
        "#!/bin/sh\ncase \" $* \" in *' stop '*) rm \"$0\"; kill -KILL 0 ;; esac\nexec /usr/bin/systemctl \"$@\"\n";
    lab.put("node1", "/usr/local/sbin/systemctl", cut);
    lab.sh("node1", "chmod +x /usr/local/sbin/systemctl");
    lab.inventory(&["node1"], "etcd: { config: { max-request-bytes: 3000000 } }");
    lab.quorate(&["up", "--yes"]).exits(1);
    lab.sh("node1", "test ! -e /usr/local/sbin/systemctl");
    lab.quorate(&["up", "--yes"]).success();
    Run::with_input(lab.etcdctl_command(&["node1"]).args(["put", "big"]), "x".repeat(1_900_000)).success();
}

#[test]
fn a_member_that_ssh_does_not_reach_fails_the_run_until_it_has_the_setting() {
    let lab = Lab::new(3);
    lab.inventory(&lab.hosts(), "");
    lab.quorate(&["up"]).success();
    let has_setting = |host| lab.try_sh(host, "grep max-request-bytes /etc/etcd/etcd.yaml").ok();
    lab.block("node3", "tcp dport 22 reject with tcp reset");
    lab.inventory(&lab.hosts(), "etcd: { config: { max-request-bytes: 3000000 } }");
    lab.quorate_json(&["up"]).fails_with(1, "ssh", &["node3"]);
    assert!(!has_setting("node3"));
    lab.unblock("node3");
    lab.quorate(&["up"]).success();
    assert!(lab.hosts().into_iter().all(has_setting));
}
