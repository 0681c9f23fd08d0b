//! An adoption that is killed is finished by the next, and a member that does not come back gets its old unit again.

use std::collections::HashSet;

use super::{ADOPT, THREE, assert_nothing_left_to_do, config};
use crate::lab::{Lab, eventually, foreign::Foreign};

/// Runs `adopt` again and again, and kills each run at the first step at which none was killed before.
fn adopt_with_a_kill_at_each_step(lab: &Lab, old: &Foreign) {
    lab.inventory(&THREE, "");
    let (identity, writer, mut seen) = (old.identity(), old.writer(), HashSet::new());
    let steps = lab.planned(&["adopt"]);
    while lab.quorate_killed_when(&ADOPT, |line| steps.iter().any(|step| step == line) && seen.insert(line.to_owned()))
    {
    }
    lab.quorate(&ADOPT).success();
    assert!(seen.len() > 10, "{seen:#?}");
    writer.stop().assert_kept(lab, &THREE);
    assert_eq!(old.identity(), identity);
    assert!(!old.opens_a_peer_port());
    assert_nothing_left_to_do(lab, &THREE);
}

#[test]
fn the_adoption_of_a_cluster_with_tls_survives_a_kill_at_each_step() {
    let lab = Lab::new(3);
    adopt_with_a_kill_at_each_step(&lab, &Foreign::etcdadm(&lab, &THREE));
}

#[test]
#[ignore = "needs QUORATE_TEST_SLOW, which `make test-slow` sets"]
fn the_adoption_of_a_cluster_without_tls_survives_a_kill_at_each_step() {
    let lab = Lab::new(3);
    adopt_with_a_kill_at_each_step(&lab, &Foreign::debian_package(&lab, &THREE));
}

#[test]
fn a_hand_made_member_that_does_not_come_back_gets_its_old_unit_and_files_again() {
    let lab = Lab::new(3);
    let old = Foreign::hand_made(&lab, &THREE);
    lab.inventory(&THREE, "");
    lab.quorate_json(&ADOPT).fails_with(4, "not-adoptable", &["pki.ca_key"]);
    lab.amend_inventory("pki: { ca_cert: old/other.crt, ca_key: old/other.key }");
    lab.quorate_json(&ADOPT).fails_with(4, "not-adoptable", &["did not sign"]);
    lab.amend_inventory("pki: { ca_cert: old/ca.crt, ca_key: old/ca.key }");

    // Only quorate's unit is called etcd.service, so the old one is not affected.
    let drop_in = "/etc/systemd/system/etcd.service.d/fault.conf";
    THREE.iter().for_each(|host| lab.put(host, drop_in, "[Service]\nInaccessiblePaths=/etc/etcd/etcd.yaml\n"));
    let state = |host: &&str| {
        let files =
            "cat /etc/systemd/system/kv-etcd.service; stat -c %U /srv/kv/*.etcd/member/snap/db; ls /usr/local/bin";
        lab.sh(
            host,
            &format!("{files}; systemctl is-enabled kv-etcd; systemctl is-active kv-etcd; ps -o user= -C etcd"),
        )
    };
    let processes = || THREE.map(|host| lab.sh(host, "systemctl show -p InvocationID kv-etcd"));
    let (before, started, identity, writer) = (THREE.each_ref().map(state), processes(), old.identity(), old.writer());
    lab.quorate_json(&ADOPT).fails_with(1, "member-failed", &["undone: put the old unit"]);
    assert_eq!(THREE.each_ref().map(state), before);
    assert_eq!(started.iter().zip(processes()).filter(|(then, now)| *then != now).count(), 1);
    lab.quorate_json(&["up"]).fails_with(4, "adopting", &["`quorate adopt`"]);
    lab.quorate_json(&["status"]).success().has_problem("adopting", None, &["`quorate adopt`"]);

    // A setting that is newer than the adoption's record would be lost.
    let set_limit = |from: u32, to: u32| {
        lab.sh("node2", &format!("sed -i 's/max-txn-ops: {from}/max-txn-ops: {to}/' /srv/kv/conf.yml"));
        lab.sh("node2", "systemctl restart kv-etcd");
        eventually("the cluster is whole", || lab.quorate(&["status"]).ok());
    };
    set_limit(512, 640);
    lab.quorate_json(&ADOPT).fails_with(4, "not-adoptable", &["max-txn-ops", "adoption.json"]);
    set_limit(640, 512);

    // The power fails between the stop of the old unit and the first new file.
    THREE.iter().for_each(|host| drop(lab.sh(host, &format!("rm {drop_in}"))));
    lab.sh("node3", "systemctl disable -q kv-etcd");
    lab.reboot("node3");
    lab.quorate_json(&["status"]).exits(1).never_says("member replace").never_says("quorate up");
    lab.quorate(&ADOPT).success();
    writer.stop().assert_kept(&lab, &THREE);
    assert_eq!(old.identity(), identity);
    assert_nothing_left_to_do(&lab, &THREE);
    assert_eq!(lab.try_sh("node1", "systemctl is-enabled kv-etcd").stdout, "masked\n");
    let config = config(&lab, "node1");
    assert_eq!([&config["listen-client-urls"], &config["data-dir"]], ["https://0.0.0.0:2379", "/srv/kv/node1.etcd"]);
    assert_eq!(config["max-txn-ops"], 512);
}

#[test]
fn a_quorum_that_is_lost_half_way_is_restored_from_a_converted_member() {
    let (lab, both) = (Lab::new(2), ["node1", "node2"]);
    let old = Foreign::etcdadm(&lab, &both);
    old.etcdctl("node1", &["put", "key", "kept"]).success();
    lab.inventory(&both, "");
    assert!(lab.quorate_killed_when(&ADOPT, |line| line.contains(": record that the member works")));
    let is_converted = |host: &str| lab.try_sh(host, "test -e /etc/etcd/quorate.json").ok();
    let [survivor, lost] = if is_converted("node1") { both } else { ["node2", "node1"] };
    lab.power_off(lost);

    lab.inventory(&[survivor], "");
    lab.quorate(&["restore", "--from-member", survivor, "--lost", lost, "--yes"]).success();
    lab.assert_healthy(1);
    old.etcdctl(survivor, &["get", "key"]).success().says("kept");
}
