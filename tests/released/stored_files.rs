//! Today's quorate opens a state folder, members' files and a snapshot that the released quorate wrote.

use serde_json::{Value, json};

use super::{
    assert_migrates,
    fixture::{self, MEMBERS},
};
use crate::lab::{Etcd, Lab, Writer};

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[track_caller]
fn assert_holds_only_the_snapshot(lab: &Lab, members: &[&str]) {
    for host in members {
        let keys = lab.etcdctl(&[host], &["get", "--prefix", "/"]).success();
        assert_eq!(keys.stdout, "/released/key\nwritten under the released quorate\n");
    }
}

#[test]
fn a_released_cluster_is_healthy_is_migrated_without_a_restart_grows_and_restores() {
    let lab = Lab::new(4);
    fixture::install(&lab);

    let status = lab.assert_healthy(3);
    let recorded = parse(&lab.read("released/state/state.json"));
    assert_eq!(status["cluster_id"], recorded["cluster_id"]);
    assert_eq!(status["calico"]["state"], "prepared");
    let endpoints = MEMBERS.map(|host| lab.endpoint(host));
    assert_eq!(lab.quorate_json(&["env"]).success().json()["endpoints"], json!(endpoints));

    // The release had no history and no files for Prometheus, so `up` adds those.
    let older = "! -path '*/logs/*' ! -path '*/handoff/prometheus/*' ! -name history.json";
    let state = || lab.controller_sh(&format!("find .quorate -type f {older} -printf '%p %m %T@\n' | sort"));
    let state_before = state();
    assert_migrates(&lab, &MEMBERS);
    assert_eq!(state(), state_before);

    lab.sh("node2", "systemctl start etcd-backup.service");
    let members = &lab.assert_healthy(3)["members"];
    assert!(members.as_array().unwrap().iter().any(|member| member["backup_age_seconds"].is_u64()), "{members}");

    // The members' markers remember that node4 was removed.
    let all = lab.hosts();
    fixture::inventory(&lab, &all);
    lab.quorate_json(&["status"]).success().has_problem("removed", Some("node4"), &[]);
    let (writer, processes) = (Writer::start(&lab, &all), lab.etcd_processes(&MEMBERS));
    lab.quorate(&["member", "add", "node4"]).success();
    lab.quorate(&["certs", "renew"]).success();
    writer.stop().assert_kept(&lab, &all);
    assert_eq!(lab.etcd_processes(&MEMBERS), processes);

    lab.quorate(&["restore", "snapshot.db", "--yes"]).success();
    assert_holds_only_the_snapshot(&lab, &all);
    lab.assert_healthy(4);
}

#[test]
fn a_restore_that_the_released_quorate_began_is_finished_with_its_token() {
    let lab = Lab::new(3);
    fixture::install(&lab);
    let text = lab.read("released/members/restore.json");
    let begun = parse(&text);
    // The file names the version of etcd that the members run, and Debian's patch release moves on.
    let text = text.replace(begun["version"].as_str().unwrap(), &Etcd::Forky.version());
    MEMBERS.iter().for_each(|host| lab.put(host, "/etc/etcd/restore.json", &text));

    lab.quorate_json(&["status"]).exits(1).has_problem("restoring", None, &["quorate restore snapshot.db"]);
    lab.quorate_json(&["up"]).fails_with(4, "restoring", &[]);
    lab.quorate(&["restore", "snapshot.db", "--yes"]).success();
    let marker = parse(&lab.sh("node1", "test ! -e /etc/etcd/restore.json; cat /etc/etcd/quorate.json"));
    for key in ["generation", "token", "restored_from"] {
        assert_eq!(marker[key], begun[key]);
    }
    assert_holds_only_the_snapshot(&lab, &MEMBERS);
}
