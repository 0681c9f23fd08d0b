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
    let sums = "sha256sum etcd*";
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
fn far_hosts_without_tunnels_share_the_uploads_of_one_compressed_copy() {
    let lab = Lab::new(3);
    THREE.iter().for_each(|host| lab.block(host, "ip daddr 127.0.0.1 tcp dport 2390 reject"));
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

#[test]
fn a_far_host_gets_its_upload_through_several_tunnels_and_takes_none_without_the_key() {
    let lab = Lab::new(1);
    delay::put_members_behind_proxies(&lab, &["node1"], Duration::from_millis(50));
    // The run stops at its first change, while the listener is up.
    let stand_in = "#!/bin/sh\ntouch /run/held; read -r _ </run/release; exec /usr/bin/systemd-sysusers \"$@\"";
    lab.put("node1", "/usr/local/sbin/systemd-sysusers", stand_in);
    lab.sh("node1", "mkfifo /run/release; chmod +x /usr/local/sbin/systemd-sysusers");
    let up = lab.spawn_quorate(&["up", "-v"]);
    eventually("the change is held", || lab.try_sh("node1", "test -e /run/held").ok());

    let upload = r#"exec 3<>/dev/tcp/127.0.0.1/2390; printf "wrong planted 0 1\nx" >&3; cat <&3 || :"#;
    let folder = lab.sh("node1", &format!("runuser -u ops -- bash -c '{upload}'"));
    assert!(folder.starts_with("/usr/local/bin/.quorate-"), "{folder}");
    lab.sh("node1", &format!("test ! -e {folder}/planted; echo >/run/release"));
    up.wait().success().says("node1 has 8 tunnels for the upload of etcd");
    assert_has_programs(&lab, "node1");
}

#[test]
fn far_hosts_get_no_upload_while_one_is_unfit_and_keep_nothing_of_one_if_a_flow_is_shut() {
    let (lab, both) = (Lab::new(2), ["node1", "node2"]);
    delay::put_members_behind_proxies(&lab, &both, Duration::from_millis(30));
    uplink::limit(&lab, "10gbit");
    let sent_by_refused_up = |fact: &str| {
        let before = lab.fingerprints(&both);
        let sent =
            uplink::bytes_sent_during(&lab, || drop(lab.quorate_json(&["up"]).fails_with(3, "preflight", &[fact])));
        lab.assert_unchanged(&before);
        eventually("the hosts have tidied up", || both.iter().all(|host| leftovers(&lab, host).is_empty()));
        sent
    };

    lab.sh("node2", "systemd-run -u other --socket-property=ListenStream=2379 sleep 60");
    let sent = sent_by_refused_up("2379/tcp is taken");
    assert!(sent < 500_000, "the controller has sent {sent} bytes");

    lab.sh("node2", "systemctl stop other.socket; systemctl stop other.service || :");
    lab.block("node2", "tcp dport 2380 drop");
    assert!(sent_by_refused_up("2380") > 1_000_000, "no upload has begun during preflight");

    // The probe of a flow to the listeners' own port finds that port free.
    lab.unblock("node2");
    lab.block("node2", "tcp dport 2390 reject");
    lab.amend_inventory("preflight: { flows: [{ from: node1, to: node2, port: 2390 }] }");
    sent_by_refused_up("2390");
}

#[test]
#[ignore = "needs QUORATE_TEST_SLOW, which `make test-slow` sets"]
fn a_round_trip_of_a_second_makes_no_member_look_silent() {
    let lab = Lab::new(3);
    delay::put_members_behind_proxies(&lab, &THREE, Duration::from_secs(1));
    lab.quorate(&["up"]).success();
    lab.assert_healthy(3);
    lab.assert_replicates(&THREE);
}

#[test]
#[ignore = "needs QUORATE_TEST_SLOW, which `make test-slow` sets"]
fn a_connection_that_breaks_during_an_upload_is_named_as_the_cause_and_a_rerun_finishes() {
    let lab = Lab::new(1);
    lab.inventory(&["node1"], "");
    // A tunnel's upload stops in dd. On a link that load has made look slow, the upload stops in gzip.
    let hold = "#!/bin/sh\ncase $* in *seek=* | -dc) touch /run/held; sleep 5 ;; esac\nexec /bin/${0##*/} \"$@\"";
    for program in ["/usr/local/sbin/dd", "/usr/local/sbin/gzip"] {
        lab.put("node1", program, hold);
        lab.sh("node1", &format!("chmod +x {program}"));
    }
    let up = lab.spawn_quorate(&["up", "--json"]);
    eventually("the upload is held", || lab.try_sh("node1", "test -e /run/held").ok());
    lab.sh("node1", "kill -KILL $(pgrep -u ops '^sshd'); rm /usr/local/sbin/dd /usr/local/sbin/gzip");
    up.wait().fails_with(1, "ssh", &["node1"]);

    eventually("the host has tidied up", || leftovers(&lab, "node1").is_empty());
    lab.quorate(&["up"]).success();
    assert_has_programs(&lab, "node1");
}

#[test]
fn a_full_disk_ends_an_upload_with_its_cause() {
    let lab = Lab::new(1);
    lab.inventory(&["node1"], "");
    lab.sh("node1", "mount -t tmpfs -o size=10m none /usr/local/bin");
    lab.quorate_json(&["up"]).fails_with(1, "host", &["node1", "cannot upload etcd", "No space left"]);
    eventually("the host has tidied up", || leftovers(&lab, "node1").is_empty());
}

#[test]
fn a_far_host_whose_spool_cannot_be_made_during_preflight_names_the_cause_in_its_step() {
    let lab = Lab::new(1);
    delay::put_members_behind_proxies(&lab, &["node1"], Duration::from_millis(30));
    lab.sh("node1", "mount -t tmpfs -o nr_inodes=1 none /usr/local/bin");
    lab.quorate_json(&["up"]).fails_with(1, "host", &["node1", "cannot make a folder", "No space left"]);
}

#[test]
fn etcd_may_have_the_port_of_the_listeners() {
    let lab = Lab::new(2);
    lab.inventory(&["node1", "node2"], "etcd: { peer_port: 2390 }");
    lab.quorate(&["up"]).success();
    assert!(lab.sh("node2", "ss -Hltnp sport = :2390").contains("etcd"));
}
