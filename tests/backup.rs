//! `backup`, and the timer that `etcd.backup` installs.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::lab::{Lab, eventually};

const DIR: &str = "/srv/snapshots";

fn snapshots(lab: &Lab, host: &str) -> Vec<String> {
    lab.sh(host, &format!("ls {DIR} 2>/dev/null || :")).lines().map(str::to_owned).collect()
}

#[test]
fn a_backup_is_whole_and_private_and_needs_a_quorum() {
    let lab = Lab::new(2);
    lab.inventory(&["node1", "node2"], "");
    lab.quorate_json(&["backup"]).fails_with(4, "no-cluster", &[]);
    lab.quorate(&["up"]).success();
    lab.etcdctl(&["node1"], &["put", "key", "a value to find"]).success();

    lab.quorate(&["backup", "dry.db", "--dry-run"]).success().says("save a snapshot to dry.db");
    assert!(!lab.path("dry.db").exists());
    let saved = lab.quorate(&["backup", "--json"]).success().json();
    let file = saved["file"].as_str().unwrap();
    assert!(file.contains("/.quorate/lab/backups/"), "{file}");
    assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(
        lab.controller_sh(&format!("head -c -32 {file} | sha256sum | head -c 64")),
        lab.controller_sh(&format!("tail -c 32 {file} | od -An -tx1 | tr -d ' \\n'"))
    );
    lab.controller_sh(&format!("grep -q 'a value to find' {file}"));

    lab.controller_sh(&format!("cp {file} old.db"));
    lab.sh("node2", "systemctl kill -s KILL etcd; systemctl stop etcd");
    lab.quorate_json(&["backup", "old.db"]).fails_with(4, "no-quorum", &[]);
    lab.controller_sh(&format!("cmp {file} old.db"));
}

#[test]
fn the_timer_comes_and_goes_without_a_restart_and_its_snapshots_restore() {
    let lab = Lab::new(1);
    let timer = |every: &str| format!("etcd: {{ backup: {{ every: {every}, keep: 2, dir: {DIR} }} }}");
    let process = || lab.sh("node1", "systemctl show -p MainPID etcd");
    lab.inventory(&["node1"], "");
    lab.quorate(&["up"]).success();
    lab.etcdctl(&["node1"], &["put", "key", "before"]).success();
    let (first_process, other) = (process(), "node1-00000000-20200101T000000Z.db");
    lab.put("node1", &format!("{DIR}/{other}"), "from an earlier cluster");
    let own = || snapshots(&lab, "node1").into_iter().filter(|name| name != other).collect::<Vec<_>>();

    lab.inventory(&["node1"], &timer("1s"));
    lab.quorate_json(&["status"]).success().has_problem("backup", Some("node1"), &["quorate up"]);
    lab.quorate(&["up"]).success();
    eventually("the timer has fired", || !own().is_empty());
    let first = own().remove(0);
    eventually("the first snapshot has made way for two others", || own().len() == 2 && !own().contains(&first));
    let status = lab.quorate(&["status", "--json"]).success().json();
    assert!(status["members"][0]["backup_age_seconds"].as_u64().unwrap() < 90, "{status}");

    lab.inventory(&["node1"], &timer("1h"));
    lab.quorate(&["up"]).success().says("every 1h");
    assert_eq!(lab.quorate(&["up", "--json"]).success().json()["changed"], false);
    lab.sh("node1", "systemctl start etcd-backup.service");
    lab.sh("node1", &format!("touch -d '3 hours ago' {DIR}/* /etc/systemd/system/etcd-backup.timer"));
    let overdue = lab.quorate_json(&["status"]).success();
    let overdue = overdue.has_problem("backup", Some("node1"), &["3 h", "journalctl -u etcd-backup"]).json();
    assert_eq!(overdue["members"][0]["backup_age_seconds"].as_u64().unwrap() / 3600, 3);
    // The text gives the age twice: for the cluster's newest backup, and in the problem.
    let text = lab.quorate(&["status"]).success();
    assert_eq!(text.stdout.lines().filter(|line| line.contains("3 h")).count(), 2, "{text}");

    lab.inventory(&["node1"], "");
    lab.quorate(&["up"]).success().says("remove the backup timer");
    assert_eq!(lab.sh("node1", "systemctl list-timers --all --no-legend 'etcd*'; find /etc -name '*-backup.*'"), "");
    assert_eq!(process(), first_process);
    assert_eq!(lab.sh("node1", &format!("ls -A {DIR} | wc -l; cat {DIR}/{other}")), "3\nfrom an earlier cluster");
    let newest = format!("{DIR}/{}", own().pop().unwrap());
    assert_eq!(lab.sh("node1", &format!("stat -c '%a %U' {newest}")), "600 root");

    // That file is all that is left, of the host and of the controller.
    lab.controller_sh(&format!("ssh root@node1 cat {newest} >timer.db; rm -r .quorate"));
    lab.wipe("node1");
    lab.inventory(&["node1"], &timer("1h"));
    lab.quorate(&["restore", "timer.db", "--yes"]).success();
    lab.etcdctl(&["node1"], &["get", "key"]).success().says("before");
    lab.sh("node1", "systemctl is-active etcd-backup.timer");
    lab.quorate(&["status"]).success();
}

#[test]
fn reloads_of_systemd_do_not_hold_the_timer_back_even_after_a_boot() {
    let lab = Lab::new(1);
    lab.inventory(&["node1"], &format!("etcd: {{ backup: {{ every: 4s, keep: 100, dir: {DIR} }} }}"));
    lab.quorate(&["up"]).success();
    let await_snapshots = |more: usize| {
        let wanted = snapshots(&lab, "node1").len() + more;
        eventually("the timer saves a snapshot between reloads", || {
            lab.sh("node1", "systemctl daemon-reload");
            snapshots(&lab, "node1").len() >= wanted
        });
    };
    await_snapshots(2);
    lab.reboot("node1");
    await_snapshots(1);
}
