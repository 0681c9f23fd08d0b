//! `restore`: from a snapshot or a survivor, onto the same hosts or new ones, and after a kill.

use std::fs;

use serde_json::Value;

use crate::lab::{Etcd, Lab, eventually};

const THREE: [&str; 3] = ["node1", "node2", "node3"];

/// Writes some keys, and returns all that the cluster then holds.
fn fill(lab: &Lab, host: &str) -> String {
    for n in 0..3 {
        lab.etcdctl(&[host], &["put", &format!("/keys/{n}"), &format!("value {n}")]).success();
    }
    keys(lab, host)
}

fn keys(lab: &Lab, host: &str) -> String {
    lab.etcdctl(&[host], &["get", "--prefix", "/keys/"]).success().stdout
}

fn names(lab: &Lab) -> Vec<String> {
    lab.members().into_iter().map(|member| member.name).collect()
}

/// Debian's 3.4 has neither auth that can be trusted nor a way to bump the revision.
fn is_3_4() -> bool {
    Etcd::Default.version().starts_with("3.4.")
}

fn assert_no_working_files(lab: &Lab, hosts: &[&str]) {
    for host in hosts {
        assert_eq!(
            lab.sh(host, "find /etc/etcd /usr/local/bin /var/lib /srv -name '*restore*' ! -path '*/dpkg/*'"),
            ""
        );
    }
}

#[test]
fn a_lost_cluster_comes_back_on_new_hosts_and_a_stale_member_stays_out() {
    let (lab, new) = (Lab::new(6), ["node4", "node5", "node6"]);
    let auth = !is_3_4();
    lab.inventory(&THREE, &format!("etcd: {{ auth: {auth} }}"));
    lab.quorate(&["up"]).success();
    let saved = fill(&lab, "node1");
    lab.quorate(&["backup", "etcd.db"]).success();
    THREE.iter().for_each(|host| lab.power_off(host));
    lab.inventory(&new, "etcd: { data_dir: /srv/etcd }");
    lab.sh("node4", "mkdir /srv/etcd /srv/disk; mount --bind /srv/disk /srv/etcd; mkdir /srv/etcd/lost+found");

    let (before, mut snapshot) = (lab.fingerprints(&new), fs::read(lab.path("etcd.db")).unwrap());
    lab.write("short.db", &snapshot[..snapshot.len() - 4096]);
    snapshot[9000] ^= 1;
    lab.write("flipped.db", &snapshot);
    lab.quorate_json(&["restore", "short.db", "--yes"]).fails_with(4, "bad-snapshot", &["short.db", "SHA-256"]);
    lab.quorate_json(&["restore", "flipped.db", "--yes"]).fails_with(4, "bad-snapshot", &["flipped.db", "SHA-256"]);
    lab.quorate_json(&["restore", "etcd.db", "--yes", "--lost", "node1"]).fails_with(
        4,
        "silent-members",
        &["--lost node2 --lost node3"],
    );
    lab.assert_unchanged(&before);

    let restore = lab.quorate(&["restore", "etcd.db", "--yes", "--lost", "node1,node2,node3"]).success();
    restore.warns(&["node1, node2 and node3", " 2 ", "quorate reset"]);
    new.iter().for_each(|host| assert_eq!(keys(&lab, host), saved));
    assert_no_working_files(&lab, &new);
    if auth {
        let users = lab.etcdctl(&new, &["user", "list"]).success().stdout;
        assert_eq!(users, "etcdctl:node4\netcdctl:node5\netcdctl:node6\nroot\n");
        lab.etcdctl(&new, &["auth", "status"]).success().says("true");
        lab.etcdctl(&new, &["get", "/keys/0", "--rev=1000"]).failure().says("has been compacted");
    }
    lab.sh("node5", ". /etc/etcd/etcdctl.env; etcdctl put from-a-member 1");

    lab.power_on("node3");
    eventually("the stale member runs", || lab.try_sh("node3", "ss -ltn | grep -q :2380").ok());
    lab.quorate_json(&["status"]).success().has_problem("old-generation", Some("node3"), &[]).has_problem(
        "lost",
        Some("node1"),
        &[],
    );
    assert_eq!(names(&lab), new);
    lab.quorate(&["reset", "node1", "node2", "node3", "--yes"]).success().warns(&["node1", "data"]);
    lab.sh("node3", "! systemctl is-active etcd; ls /var/lib/etcd/member.aside-*/snap/db");
    let status = lab.quorate(&["status", "--json"]).success().json();
    assert!(!status["problems"].to_string().contains("reset"), "{status:#}");
}

#[test]
fn a_killed_restore_keeps_other_commands_out_and_goes_on_with_the_same_token() {
    let (lab, restore) = (Lab::new(3), ["restore", "etcd.db", "--yes"]);
    lab.inventory(&THREE, "");
    lab.quorate(&["up"]).success();
    let saved = fill(&lab, "node1");
    lab.quorate(&["backup", "etcd.db"]).success();
    lab.etcdctl(&THREE, &["put", "/keys/later", "written after the backup"]).success();
    lab.quorate(&["backup", "other.db"]).success();
    lab.quorate_json(&["restore", "etcd.db"]).fails_with(4, "not-confirmed", &["--yes"]);

    // While /run/hold exists, node3 does not get through its staging; with /run/fail it fails.
    let processes = lab.etcd_processes(&THREE);
    let tool = if Etcd::Default.version().as_str() < "3.6" { "etcdctl" } else { "etcdutl" };
    lab.sh("node3", &format!("mv /usr/local/bin/{tool} /opt/{tool}; touch /run/fail"));
    let wrapper =
        format!("while [ -e /run/hold ]; do touch /run/held; sleep 0.1; done; [ ! -e /run/fail ] && exec /opt/{tool}");
    lab.put("node3", &format!("/usr/local/bin/{tool}"), format!("#!/bin/sh\n{wrapper} \"$@\"\n"));
    lab.sh("node3", &format!("chmod 755 /usr/local/bin/{tool}"));
    lab.quorate_json(&restore).fails_with(1, "host", &["node3", "snapshot"]);
    assert_no_working_files(&lab, &THREE);

    lab.sh("node3", "mv /run/fail /run/hold");
    let running = lab.spawn_quorate(&restore);
    eventually("node3 is staging", || lab.try_sh("node3", "test -e /run/held").ok());
    running.kill();
    assert_eq!(
        lab.sh("node3", "cd /var/lib/etcd/quorate-restore; stat -c '%a %U' . snapshot.db"),
        "700 root\n600 root"
    );
    lab.sh("node3", "rm /run/hold");
    lab.quorate_json(&["status"]).exits(1).has_problem("restoring", None, &[]);
    lab.quorate_json(&["member", "remove", "node3", "--yes"]).fails_with(4, "restoring", &["quorate restore etcd.db"]);
    lab.quorate_json(&["restore", "other.db", "--yes"]).fails_with(
        4,
        "other-restore",
        &["quorate restore etcd.db", "--again"],
    );
    lab.quorate(&["restore", "--abandon"]).success();
    assert_no_working_files(&lab, &THREE);
    assert_eq!(lab.etcd_processes(&THREE), processes);

    let token = |file: &str| {
        let text = lab.try_sh("node1", &format!("cat /etc/etcd/{file}")).stdout;
        serde_json::from_str::<Value>(&text).ok().map(|json| json["token"].clone())
    };
    let mut first = None;
    for point in
        [": mark the restore", ": stop the old", ": write the", ": move the restored", "start etcd", "wait for quorum"]
    {
        // The plan, which is shown first, is indented.
        assert!(lab.quorate_killed_when(&restore, |line| !line.starts_with(' ') && line.contains(point)), "{point}");
        lab.quorate_json(&["up"]).fails_with(4, "restoring", &["quorate restore etcd.db"]);
        assert_eq!(first.get_or_insert(token("restore.json")), &token("restore.json"));
        if point == ": write the" {
            lab.quorate_json(&["restore", "--abandon"]).fails_with(4, "restoring", &[]);
            lab.reboot("node2");
            THREE.iter().for_each(|host| drop(lab.try_sh(host, "systemctl is-active etcd").failure()));
        }
    }
    // The restored members serve by now, and a rerun must keep what they have taken.
    eventually("it takes writes", || lab.etcdctl(&THREE, &["put", "during", "the restore"]).ok());
    lab.quorate(&restore).success();
    assert_eq!(first, Some(token("quorate.json")));
    THREE.iter().for_each(|host| assert_eq!(keys(&lab, host), saved));
    lab.etcdctl(&THREE, &["get", "during"]).success().says("the restore");
    assert_no_working_files(&lab, &THREE);
    lab.sh("node1", "grep -q 'written after the backup' /var/lib/etcd/member.aside-*/snap/db");
    lab.controller_sh("grep -q 'written after the backup' .quorate/lab/backups/*-before-restore.db");
    assert_eq!(lab.quorate(&["up", "--json"]).success().json()["changed"], false);

    lab.quorate_json(&restore).fails_with(4, "already-restored", &["--again"]);
    let again = ["restore", "etcd.db", "--yes", "--again"];
    assert!(lab.quorate_killed_when(&again, |line| line.starts_with("wait for quorum")));
    // It may have voted, so it must not be given its first data once more.
    lab.wipe("node3");
    lab.quorate(&again).success().warns(&["quorate member replace node3"]);
    lab.sh("node3", "test ! -e /var/lib/etcd/member");
    assert_ne!(first, Some(token("quorate.json")));
    lab.etcdctl(&["node1"], &["get", "during"]).success().never_says("the restore");
}

#[test]
fn a_restore_onto_etcd_3_4_warns_that_the_revision_does_not_move_forward() {
    let lab = Lab::new(1);
    lab.inventory(&["node1"], &format!("etcd: {{ source: {} }}", Etcd::Bookworm.folder().display()));
    lab.quorate(&["up"]).success();
    let saved = fill(&lab, "node1");
    lab.quorate(&["backup", "etcd.db"]).success();
    lab.etcdctl(&["node1"], &["put", "/keys/later", "written after the backup"]).success();
    lab.quorate(&["restore", "etcd.db", "--yes"]).success().warns(&["revision", "3.4.23", "3.4.27"]);
    assert_eq!(keys(&lab, "node1"), saved);
}

/// Three members, of which only node1 is left.
fn survivor() -> (Lab, String) {
    let lab = Lab::new(3);
    lab.inventory(&THREE, &format!("etcd: {{ auth: {} }}", !is_3_4()));
    lab.quorate(&["up"]).success();
    let saved = fill(&lab, "node1");
    lab.quorate_json(&["restore", "--from-member", "node1", "--yes"]).fails_with(4, "has-quorum", &[]);
    lab.power_off("node2");
    lab.power_off("node3");
    (lab, saved)
}

const FROM_NODE1: [&str; 6] = ["restore", "--from-member", "node1", "--lost", "node2,node3", "--yes"];

#[test]
fn a_survivor_that_kept_running_gives_back_every_key() {
    let (lab, saved) = survivor();
    lab.quorate_json(&["status"]).exits(1).has_problem("no-quorum", None, &["quorate restore --from-member node1"]);
    lab.quorate(&FROM_NODE1).success().says("node1: save a snapshot").never_warns(&["node1", "copy"]);
    assert_eq!(keys(&lab, "node1"), saved);

    // Together, the two that come back are a majority of the old cluster.
    lab.power_on("node2");
    lab.power_on("node3");
    lab.quorate_json(&["up"]).fails_with(4, "other-cluster", &["quorate reset node2"]);
    assert_eq!(member_count(&lab, "node1"), 1);
    lab.quorate(&["reset", "node2", "node3", "--yes"]).success();
    lab.inventory(&["node1", "node2"], "");
    lab.quorate(&["up"]).success();
    assert_eq!(keys(&lab, "node2"), saved);
}

fn member_count(lab: &Lab, host: &str) -> usize {
    lab.etcdctl(&[host], &["member", "list"]).success().stdout.lines().count()
}

#[test]
fn a_survivor_that_was_restarted_is_copied_and_fills_new_hosts() {
    let (lab, saved) = survivor();
    lab.sh("node1", "systemctl stop etcd; systemctl --no-block start etcd");
    lab.wipe("node2");
    let restore = ["restore", "--from-member", "node1", "--lost", "node3", "--yes"];
    let plan = lab.quorate(&[&restore[..], &["--dry-run"]].concat()).success();
    plan.says("copy its database").warns(&["node1", "copy", "lost"]);
    // Once the survivor's data is set aside, only what was staged can finish the job.
    assert!(lab.quorate_killed_when(&restore, |line| line.contains(": move the restored")));
    lab.quorate(&restore).success();
    assert_eq!([keys(&lab, "node1"), keys(&lab, "node2")], [saved.clone(), saved]);
    lab.controller_sh("grep -q 'value 2' .quorate/lab/backups/*-from-node1.db");
}
