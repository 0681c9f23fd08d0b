//! Backups that can be piped, listed, verified and shipped.

use serde_json::{Value, json};

use super::{one_member, problem_ids, text};
use crate::lab::{Etcd, Lab, QUORATE, Run};

#[test]
fn a_piped_snapshot_is_verified_as_etcdctl_sees_the_cluster() {
    for etcd in [Etcd::Default, Etcd::Bookworm] {
        let lab = one_member(&format!("etcd: {{ source: {} }}", etcd.folder().display()));
        // This is enough for branch pages and for a value that overflows its page.
        let fill = "for batch in 1 2 3; do { echo; seq -f \"put key$batch-%g some-value-of-some-length\" 120; echo; echo; } | etcdctl txn; done
            head -c 90000 /dev/zero | tr '\\0' x | etcdctl put large; etcdctl put key1-1 again; etcdctl del --prefix key2-1";
        lab.sh("node1", &format!(". /etc/etcd/etcdctl.env; {fill}"));
        assert_verified(&lab);
        lab.sh("node1", ". /etc/etcd/etcdctl.env; etcdctl compact --physical 7");
        assert_verified(&lab);
    }
}

#[track_caller]
fn assert_verified(lab: &Lab) {
    lab.controller_sh(&format!("{QUORATE} backup - | cat >piped.db; test ! -e ./-"));
    let live = lab.etcdctl(&["node1"], &["get", "", "--prefix", "--keys-only", "-w", "json"]).success().json();
    let found = lab.quorate_json(&["backup", "verify", "piped.db"]).success().json();
    assert_eq!([&found["keys"], &found["revision"]], [&live["count"], &live["header"]["revision"]]);
    assert_eq!(found["members"], json!([{"name": "node1", "id": lab.members()[0].id}]));
    assert_eq!(text(&found["sha256"]), lab.controller_sh("head -c -32 piped.db | sha256sum | head -c 64"));
    assert_eq!(found["is_this_cluster"], true);
}

#[test]
fn snapshots_are_shipped_and_listed_and_a_failure_is_reported() {
    let lab = one_member("");
    lab.put("node1", "/usr/local/bin/ship", "#!/bin/sh\ncp -- \"$2\" \"$HOME/$1/\"\n");
    lab.sh("node1", "chmod +x /usr/local/bin/ship");
    for command in ["ship", "/bin/cat | /bin/gzip", "/bin/cp $1 /mnt"] {
        lab.amend_inventory(&json!({"etcd": {"backup": {"every": "1h", "then": command}}}).to_string());
        lab.quorate_json(&["up"]).fails_with(2, "inventory", &["etcd.backup.then"]);
    }
    lab.amend_inventory("etcd: { backup: { then: /usr/local/bin/ship 'off; site' } }");
    lab.quorate(&["up"]).success();
    assert_eq!(lab.planned(&["up"]), [""; 0]);
    lab.try_sh("node1", "systemctl start etcd-backup").failure();
    let status = lab.quorate_json(&["status"]).success().says("off; site");
    status.has_problem("backup", Some("node1"), &["etcd.backup.then", "systemctl start etcd-backup"]);
    lab.sh("node1", "mkdir '/root/off; site'; systemctl start etcd-backup");
    assert_eq!(problem_ids(&lab), [""; 0]);

    let here = lab.quorate_json(&["backup"]).success().json();
    let listed = lab.quorate_json(&["backup", "list"]).success().json()["snapshots"].as_array().unwrap().clone();
    let newest_on = |host: Value| text(&listed.iter().rfind(|snapshot| snapshot["host"] == host).unwrap()["file"]);
    assert_eq!(newest_on(Value::Null), text(&here["file"]));
    lab.sh("node1", &format!("cmp {0} \"/root/off; site/$(basename {0})\"", newest_on(json!("node1"))));

    lab.try_controller_sh(&format!("{QUORATE} backup - >/dev/full")).exits(1).says("node1").says("stdout");
    lab.quorate_json(&["backup", "-"]).fails_with(2, "usage", &[]);
    lab.controller_sh(&format!(
        "mkdir bare; cp {} bare/a.db; {{ head -c 9000 bare/a.db; printf x; tail -c +9002 bare/a.db; }} >b.db",
        text(&here["file"])
    ));
    lab.quorate_json(&["backup", "verify", "b.db"]).fails_with(4, "bad-snapshot", &["b.db"]);
    let elsewhere = Run::of(lab.controller("env").args(["-C", "bare", QUORATE, "backup", "verify", "a.db", "--json"]));
    assert_eq!(elsewhere.success().json()["is_this_cluster"], Value::Null);
    lab.quorate(&["reset", "--yes"]).success();
    lab.quorate(&["up"]).success();
    assert_eq!(lab.quorate_json(&["backup", "verify", "bare/a.db"]).success().json()["is_this_cluster"], false);
}
