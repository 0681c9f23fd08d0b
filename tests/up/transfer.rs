//! How programs get to the hosts: once from the controller, and then from host to host.

use std::time::Duration;

use super::{THREE, delay, uplink};
use crate::lab::{Etcd, Lab, eventually};

fn release_bytes() -> u64 {
    ["etcd", "etcdctl", "etcdutl"]
        .iter()
        .filter_map(|name| Etcd::Default.folder().join(name).metadata().ok())
        .map(|file| file.len())
        .sum()
}

#[track_caller]
fn assert_has_programs(lab: &Lab, host: &str) {
    let sums = "sha256sum etcd etcdctl";
    let wanted = lab.controller_sh(&format!("cd {}; {sums}", Etcd::Default.folder().display()));
    assert_eq!(lab.sh(host, &format!("cd /usr/local/bin; {sums}")), wanted);
}

fn leftovers(lab: &Lab, host: &str) -> String {
    lab.sh(host, "ss -Hltn sport = :2390; find /usr/local/bin -name '.quorate-*'; pgrep -f 'quorate-spoo[l]' || true")
}

#[test]
fn a_slow_uplink_carries_one_compressed_copy_and_no_listener_outlives_a_run() {
    let lab = Lab::new(3);
    lab.inventory(&THREE, "");
    uplink::limit(&lab, "50mbit");
    let mut quorate = lab.spawn_quorate(&["up"]);
    assert!(quorate.wait_for_line(|line| line.contains("install etcd")));
    eventually("a host listens", || THREE.iter().any(|host| leftovers(&lab, host).contains("LISTEN")));
    quorate.kill();
    eventually("the hosts have tidied up", || THREE.iter().all(|host| leftovers(&lab, host).is_empty()));

    let sent = uplink::bytes_sent_during(&lab, || drop(lab.quorate(&["up"]).success()));
    assert!(sent < release_bytes() * 6 / 10, "the controller has sent {sent} bytes");
    for host in THREE {
        assert_has_programs(&lab, host);
        assert_eq!(leftovers(&lab, host), "");
    }
    lab.assert_replicates(&THREE);
}

#[test]
fn far_hosts_share_the_uploads_of_one_compressed_copy() {
    let lab = Lab::new(3);
    delay::put_members_behind_proxies(&lab, &THREE, Duration::from_millis(160));
    uplink::limit(&lab, "10gbit");

    let mut log = String::new();
    let sent = uplink::bytes_sent_during(&lab, || log = lab.quorate(&["up", "-v"]).success().stderr);
    assert!(sent < release_bytes() * 6 / 10, "the controller has sent {sent} bytes");
    let has_upload = |host: &&&str| log.contains(&format!("{host} receive an upload"));
    assert!(THREE.iter().filter(has_upload).count() > 1, "{log}");
    THREE.iter().for_each(|host| assert_has_programs(&lab, host));
    lab.assert_replicates(&THREE);
}

#[test]
fn a_host_that_is_cut_off_or_given_wrong_bytes_gets_its_own_upload_and_one_that_has_a_program_gets_none() {
    let lab = Lab::new(3);
    lab.inventory(&THREE, "");
    uplink::limit(&lab, "10gbit");
    // node1 has every program but etcdctl, and something else answers on its port. So the others get wrong bytes from
    // node1, and nothing from each other.
    for name in ["etcd", "etcdutl"] {
        lab.put("node1", &format!("/usr/local/bin/{name}"), std::fs::read(Etcd::Default.folder().join(name)).unwrap());
    }
    lab.sh("node1", "systemd-run -u wrong systemd-socket-activate --listen=2390 --accept --inetd cat /dev/zero");
    lab.block("node2", "tcp dport 2390 drop");
    lab.block("node3", "tcp dport 2390 reject");

    let sent = uplink::bytes_sent_during(&lab, || drop(lab.quorate(&["up"]).success()));
    assert!(sent < release_bytes() * 28 / 10, "the controller has sent {sent} bytes");
    THREE.iter().for_each(|host| assert_has_programs(&lab, host));
    lab.assert_replicates(&THREE);
}
