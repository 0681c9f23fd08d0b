//! `reset`: what it takes away, what it keeps, and whom it leaves alone.

use crate::lab::Lab;

const TWO: [&str; 2] = ["node1", "node2"];
const INSTALLED: &str = "find /etc /usr/local/bin -name 'etcd*'";

#[test]
fn reset_removes_what_was_installed_keeps_the_data_and_lets_up_start_afresh() {
    let lab = Lab::new(2);
    lab.sh("node1", "mkdir /srv/etcd /srv/disk; mount --bind /srv/disk /srv/etcd");
    lab.inventory(&TWO, "etcd: { data_dir: /srv/etcd, backup: { every: 1h } }");
    lab.quorate(&["up"]).success();
    lab.etcdctl(&TWO, &["put", "key", "a value to keep"]).success();
    lab.quorate(&["backup"]).success();
    let (ca, processes) = (lab.read(".quorate/lab/pki/ca.crt"), lab.etcd_processes(&TWO));

    lab.quorate_json(&["reset"]).fails_with(4, "not-confirmed", &["--yes"]);
    lab.quorate_json(&["reset", "node2", "--yes"]).fails_with(4, "is-a-member", &["quorate member remove node2"]);
    lab.quorate_json(&["reset", "node9", "--yes"]).fails_with(2, "unknown-host", &["node9"]);
    lab.quorate_json(&["reset", "--yes", "--state-dir", "elsewhere"]).fails_with(4, "other-ca", &[]);
    assert_eq!(lab.etcd_processes(&TWO), processes);

    lab.sh("node2", "systemctl stop etcd");
    lab.power_off("node2");
    lab.quorate_json(&["reset", "--yes"]).fails_with(4, "silent-members", &["--lost node2"]);
    lab.quorate(&["reset", "--yes", "--lost", "node2"]).success().warns(&["quorate reset node2"]);
    // It is under a CA that has been moved aside by now, and is still known for ours.
    lab.power_on("node2");
    lab.quorate(&["reset", "node2", "--yes"]).success();
    for host in TWO {
        assert_eq!(lab.sh(host, &format!("{INSTALLED}; systemctl list-units --no-legend 'etcd*'")), "");
        lab.sh(host, "test ! -e /srv/etcd/member; grep -q 'a value to keep' /srv/etcd/member.aside-*/wal/*.wal");
    }
    assert_eq!(lab.controller_sh("cat .quorate/lab/aside/*/pki/ca.crt"), ca.trim_end());
    lab.controller_sh("test ! -e .quorate/lab/pki; ls .quorate/lab/backups/*.db");
    assert_eq!(lab.quorate(&["reset", "--json"]).success().json()["changed"], false);

    lab.quorate(&["up"]).success();
    lab.etcdctl(&TWO, &["get", "key"]).success().never_says("a value to keep");
    assert_ne!(lab.read(".quorate/lab/pki/ca.crt"), ca);
    assert!(lab.read(".quorate/lab/state.json").contains("\"generation\": 2"));
}

#[test]
fn reset_ends_a_cut_short_creation_and_a_wiped_cluster_and_spares_another_etcd() {
    let lab = Lab::new(2);
    lab.inventory(&TWO, "");
    let start = "node2: start etcd; then install etcd's tools";
    assert!(lab.quorate_killed_when(&["up"], |line| line == start));
    lab.controller_sh("rm -r .quorate");
    lab.quorate(&["reset", "--yes"]).success();
    TWO.iter().for_each(|host| assert_eq!(lab.sh(host, INSTALLED), ""));

    lab.inventory(&["node1"], "");
    lab.quorate(&["up"]).success();
    lab.wipe("node1");
    lab.quorate_json(&["up"]).fails_with(4, "data-gone", &["quorate reset"]);
    lab.put("node2", "/etc/systemd/system/etcd.service", "[Service]\nExecStart=/usr/local/bin/etcd\n");
    lab.put("node2", "/usr/local/bin/etcd", "somebody else's");
    lab.put("node2", "/var/lib/etcd/member/snap/db", "somebody else's");
    let before = lab.fingerprint("node2");
    lab.inventory(&TWO, "");
    lab.quorate(&["reset", "--yes"]).success().warns(&["node2", "etcd.service"]);
    lab.assert_unchanged(&before);
    lab.inventory(&["node1"], "");
    lab.quorate(&["up"]).success();
}
