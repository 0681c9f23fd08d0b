//! The whole life of a cluster on each system, through a sudo that wants a password.

use std::time::SystemTime;

use super::{quorate_with, require};
use crate::lab::{Etcd, Lab, PASSWORD, Writer};

/// `--fix` opens etcd's ports to the inventory's hosts alone, and the writer and etcdctl run on the controller.
pub const ADMIT_CONTROLLER: &str =
    "firewall-cmd --permanent --zone=trusted --add-source=192.0.2.1; firewall-cmd --reload";

const FIRST: [&str; 3] = ["node1", "node2", "node3"];
const FOUR: [&str; 4] = ["node1", "node2", "node3", "node4"];
const LAST: [&str; 3] = ["node2", "node3", "node4"];

#[test]
#[ignore = "needs QUORATE_TEST_SYSTEMS, which `make test-hosts` sets"]
fn on_debian_13() {
    live_on("debian-13", "grep '^13' /etc/debian_version");
}

#[test]
#[ignore = "needs QUORATE_TEST_SYSTEMS, which `make test-hosts` sets"]
fn on_hosts_like_flatcar() {
    live_on("like-flatcar", "test ! -w /usr/local/bin");
}

#[test]
#[ignore = "needs QUORATE_TEST_SYSTEMS, which `make test-hosts` sets"]
fn on_hosts_like_rhel() {
    let proof = format!("grep pam_faillock /etc/pam.d/common-auth; {ADMIT_CONTROLLER}");
    live_on("like-rhel", &proof);
}

#[test]
#[ignore = "needs QUORATE_TEST_SYSTEMS, which `make test-hosts` sets"]
fn on_hosts_like_ubuntu() {
    live_on("like-ubuntu", "sudo --version 2>&1 | grep sudo-rs; dd --version | grep uutils");
}

/// The dd of this uutils holds back output until a newline, and drops parts of large blocks.
#[test]
#[ignore = "needs QUORATE_TEST_SYSTEMS, which `make test-hosts` sets"]
fn on_hosts_like_an_older_ubuntu() {
    live_on("like-older-ubuntu", r"sudo --version 2>&1 | grep sudo-rs; dd --version | grep ' 0\.0\.'");
}

/// `prepare` runs on each fresh host, and fails unless the host is what its system promises.
fn live_on(system: &str, prepare: &str) {
    require("QUORATE_TEST_SYSTEMS");
    let lab = Lab::builder().nodes_of(&[system; 4]).boot();
    FOUR.iter().for_each(|host| drop(lab.sh(host, prepare)));
    let quorate = |args: &[&str]| quorate_with(&lab, PASSWORD, args).success();
    // The fix opens firewalld where that runs.
    let install = |args: &[&str]| {
        quorate(&["preflight", "--fix", "--ignore=time-sync"]);
        quorate(args)
    };
    let inventory = |hosts: &[&str], etcd: Etcd| {
        let source = etcd.folder().display().to_string();
        lab.inventory(
            hosts,
            &format!("{{ ssh: {{ user: pw }}, etcd: {{ source: {source}, backup: {{ every: 1h }} }} }}"),
        );
    };
    let assert_members = |hosts: &[&str]| {
        let status = quorate(&["status", "--json"]).json();
        let healthy = status["members"].as_array().unwrap().iter().filter(|member| member["healthy"] == true);
        assert_eq!(healthy.count(), hosts.len(), "{status:#}");
        let members = lab.members();
        let voters = members.iter().filter(|member| !member.is_learner).map(|member| &member.name);
        assert!(members.len() == hosts.len() && voters.eq(hosts), "{members:?}");
    };

    inventory(&FIRST, Etcd::Trixie);
    install(&["up"]);
    assert_members(&FIRST);
    assert_eq!(quorate(&["up", "--json"]).json()["changed"], false);
    let writer = Writer::start(&lab, &FOUR);

    inventory(&FOUR, Etcd::Trixie);
    install(&["member", "add", "node4"]);
    assert_members(&FOUR);

    let old = lab.members().remove(1);
    lab.wipe("node2");
    lab.sh("node2", prepare);
    if lab.try_sh("node2", "firewall-cmd --state").ok() {
        quorate_with(&lab, PASSWORD, &["member", "replace", "node2", "--yes", "--json"]).fails_with(
            3,
            "preflight",
            &["2380"],
        );
        assert_eq!(lab.members()[1].id, old.id);
    }
    install(&["member", "replace", "node2", "--yes"]);
    assert_members(&FOUR);
    assert_ne!(lab.members()[1].id, old.id);

    quorate(&["member", "remove", "node1", "--yes"]);
    inventory(&LAST, Etcd::Trixie);
    assert_members(&LAST);

    let certificates = || LAST.map(|host| lab.sh(host, "cat /etc/etcd/pki/server.crt"));
    let before = certificates();
    quorate(&["certs", "renew"]);
    assert!(before.iter().zip(certificates()).all(|(old, new)| *old != new));

    let since = SystemTime::now();
    inventory(&LAST, Etcd::Forky);
    quorate(&["upgrade", "--yes"]);
    let status = lab.etcdctl(&LAST, &["endpoint", "status", "-w", "json"]).success().json();
    let version = Etcd::Forky.version();
    assert!(status.as_array().unwrap().iter().all(|member| member["Status"]["version"] == version), "{status}");
    lab.assert_restarted_one_at_a_time(&LAST, since);
    lab.sh("node3", "systemctl start etcd-backup.service");

    // A restore takes back what is written after the snapshot, so the writer stops here.
    let written = writer.stop();
    written.assert_kept(&lab, &LAST);
    quorate(&["backup", "etcd.db"]);
    lab.etcdctl(&LAST, &["put", "late", "after the snapshot"]).success();
    quorate(&["restore", "etcd.db", "--yes"]);
    assert_members(&LAST);
    written.assert_kept(&lab, &LAST);
    assert_eq!(lab.etcdctl(&LAST, &["get", "late"]).success().stdout, "");
    lab.assert_replicates(&LAST);

    quorate(&["reset", "--yes"]);
    LAST.iter().for_each(|host| assert_uninstalled(&lab, host));
}

/// Asserts that nothing of etcd is left on the host but its data, which is set aside.
#[track_caller]
pub fn assert_uninstalled(lab: &Lab, host: &str) {
    let left = "find /etc /opt /usr/local/bin -name 'etcd*'; systemctl list-units --no-legend 'etcd*'";
    assert_eq!(lab.sh(host, left), "", "on {host}");
    lab.sh(host, "test ! -e /var/lib/etcd/member; ls /var/lib/etcd/member.aside-*/snap/db");
}
