//! Members remember who changed what, and an old inventory undoes nothing unasked.

use serde_json::{Value, json};

use super::text;
use crate::lab::{Lab, QUORATE, Run};

const OLD: [&str; 2] = ["--inventory=old/inventory.yaml", "--state-dir=old/state"];

fn as_colleague(lab: &Lab, arguments: &[&str]) -> Run {
    Run::of(lab.controller(QUORATE).env("USER", "colleague").args(arguments).args(OLD).arg("--json"))
}

fn history(lab: &Lab) -> Vec<Value> {
    as_colleague(lab, &["history"]).success().json()["history"].as_array().unwrap().clone()
}

#[test]
fn an_old_inventory_asks_before_it_undoes_a_setting_and_the_history_outlasts_its_members() {
    let (lab, limit) = (Lab::new(2), |ops: u32| format!("etcd: {{ config: {{ max-txn-ops: {ops} }} }}"));
    lab.inventory(&["node1"], &limit(200));
    lab.quorate(&["up"]).success();
    lab.controller_sh("mkdir old; cp -r .quorate/lab old/state; cp inventory.yaml old/");
    for ops in [300, 400] {
        lab.amend_inventory(&limit(ops));
        lab.quorate(&["up", "--yes"]).success().never_warns(&["another state folder"]);
    }

    // Neither a look nor another command makes the old inventory any newer.
    as_colleague(&lab, &["status"]).success().has_problem("not-applied", None, &["max-txn-ops"]);
    as_colleague(&lab, &["certs", "issue", "app", "--admin"]).success();
    let before = lab.fingerprint("node1");
    as_colleague(&lab, &["up"])
        .fails_with(4, "not-confirmed", &["max-txn-ops", "400 -> 200"])
        .warns(&["undoes", "300 -> 400"]);
    lab.assert_unchanged(&before);
    as_colleague(&lab, &["up", "--yes"]).success();
    lab.quorate(&["up", "--dry-run"]).success().warns(&["undoes", "colleague@"]);

    let entries = history(&lab);
    assert!(entries.iter().all(|entry| entry["outcome"] == "done") && entries.len() == 5, "{entries:#?}");
    assert_eq!(
        entries[4]["settings"],
        json!([{"name": "etcd.config.max-txn-ops", "old": 400, "new": 200, "hosts": ["node1"]}])
    );
    assert!(entries[3]["user"] == "colleague" && text(&entries[3]["command"]).starts_with("certs issue app"));

    // An inventory that has caught up may go back on purpose.
    lab.amend_inventory(&limit(200));
    assert_eq!(lab.quorate_json(&["up"]).success().json()["changed"], false);
    lab.amend_inventory(&limit(400));
    lab.quorate(&["up", "--dry-run"]).success().never_warns(&["another state folder"]);

    lab.inventory(&["node2"], &limit(200));
    let replace = ["member", "replace", "node1", "--with=node2", "--yes"];
    assert!(lab.quorate_killed_when(&replace, |line| line.starts_with("node2: add as a learner")));
    lab.quorate(&replace).success();
    lab.controller_sh("cp inventory.yaml old/; rm old/state/history.json");
    let outcomes: Vec<String> = history(&lab).iter().skip(4).map(|entry| text(&entry["outcome"])).collect();
    assert_eq!(outcomes, ["done", "unfinished", "done"]);
    lab.try_sh("node1", "test -e /var/log/quorate").failure();

    lab.sh("node2", "echo '{' >/var/log/quorate/history.json");
    lab.quorate(&["restart", "--yes"]).success().warns(&["node2", "history.json", "damaged"]);
    assert_eq!(history(&lab).len(), 8);
}

/// One member restarts only with consent anyway, so this needs a setting that takes no restart.
#[test]
fn an_old_inventory_does_not_remove_a_backup_timer_unasked() {
    let lab = super::one_member("");
    lab.controller_sh("mkdir old; cp -r .quorate/lab old/state; cp inventory.yaml old/");
    lab.amend_inventory("etcd: { backup: { every: 1h } }");
    lab.quorate(&["up"]).success();
    as_colleague(&lab, &["up"]).fails_with(4, "not-confirmed", &["etcd.backup.every"]);
    lab.sh("node1", "systemctl is-active etcd-backup.timer");

    // A value that the cluster has never had is a new decision.
    lab.controller_sh("sed 's/1h/2h/' inventory.yaml >old/inventory.yaml");
    as_colleague(&lab, &["up"]).success().warns(&["overrides", "etcd.backup.every"]);
}
