//! A plan shows what it changes, and `status` shows what differs from the inventory.

use serde_json::json;

use super::{one_member, problem_ids};

const DETAILED: [&str; 3] = ["up", "--dry-run", "--detailed-exit-code"];

#[test]
fn a_plan_shows_old_and_new_values_without_secrets_and_status_shows_what_is_not_applied() {
    let lab = one_member("etcd: { config: { quota-backend-bytes: 4294967296, max-txn-ops: 4321 } }");
    lab.quorate(&DETAILED).success();
    lab.quorate_json(&["up", "--detailed-exit-code"]).fails_with(2, "usage", &["--dry-run"]);

    lab.amend_inventory(
        "etcd: { config: { quota-backend-bytes: 8589934592, max-txn-ops: null, max-request-bytes: 3145728 },
                 backup: { every: 1h, then: /bin/true -u me:hunter2 } }",
    );
    let before = lab.fingerprint("node1");
    let plan = lab.quorate_json(&DETAILED).exits(5).json();
    let change = |name: &str, old, new| json!({"name": format!("etcd.config.{name}"), "old": old, "new": new, "hosts": ["node1"]});
    let expected = [
        change("max-request-bytes", None, Some(3_145_728_u64)),
        change("max-txn-ops", Some(4321_u64), None),
        change("quota-backend-bytes", Some(4_294_967_296), Some(8_589_934_592)),
    ];
    assert!(plan["ok"] == true && plan["settings"].as_array().unwrap().ends_with(&expected), "{plan:#}");
    let verbose =
        lab.quorate(&["up", "--dry-run", "-v"]).success().never_says("hunter2").says("4294967296 -> 8589934592");
    verbose
        .says("+++ node1:/etc/etcd/etcd.yaml")
        .says("\n-max-txn-ops: 4321\n")
        .says("\n+max-request-bytes: 3145728\n");
    lab.quorate_json(&["status"]).success().has_problem("not-applied", None, &["max-txn-ops", "`quorate up`"]);
    lab.assert_unchanged(&before);

    lab.quorate(&["up", "--yes"]).success().never_says("hunter2");
    lab.quorate(&["history"]).success().says("etcd.backup.then").never_says("hunter2");
    lab.quorate(&DETAILED).success();
    assert_eq!(problem_ids(&lab), [""; 0]);

    lab.amend_inventory("etcd: { version: 3.6.14 }");
    lab.quorate_json(&["status"]).success().has_problem("not-applied", None, &["etcd.version", "`quorate upgrade`"]);
    lab.amend_inventory("etcd: { version: null, peer_port: 2390 }");
    lab.quorate_json(&["status"]).success().has_problem("not-applied", None, &["would refuse"]);
}

#[test]
fn edits_drop_ins_and_a_replaced_program_are_reported_until_they_are_cured() {
    let lab = one_member("");
    lab.sh("node1", "echo '# Only a remark.' >>/etc/etcd/etcd.yaml; chmod 755 /usr/local/bin/etcd");
    assert_eq!(problem_ids(&lab), [""; 0]);

    for (edit, file) in [
        ("echo 'max-request-bytes: 3145728' >>/etc/etcd/etcd.yaml", "etcd.yaml"),
        ("sed -i 's/client-cert-auth: true/client-cert-auth: false/' /etc/etcd/etcd.yaml", "etcd.yaml"),
        ("sed -i 's/^Restart=.*/Restart=no/' /etc/systemd/system/etcd.service", "etcd.service"),
    ] {
        lab.sh("node1", edit);
        lab.quorate_json(&["status"]).success().has_problem("edited", Some("node1"), &[file, "`quorate up`"]);
        assert_eq!(problem_ids(&lab), ["edited"]);
        lab.quorate(&["up", "--yes"]).success();
    }
    lab.sh("node1", "echo 'max-txn-ops: 300' >>/etc/etcd/etcd.yaml; systemctl restart etcd");
    lab.amend_inventory("etcd: { config: { max-txn-ops: 300 } }");
    assert_eq!(problem_ids(&lab), [""; 0]);

    let drop_in = "/etc/systemd/system/etcd.service.d/night-shift.conf";
    lab.put("node1", drop_in, "[Service]\nNice=5\n");
    lab.quorate(&["up"]).success();
    lab.quorate_json(&["status"]).success().has_problem("drop-in", Some("node1"), &[drop_in, "# quorate: intended"]);
    lab.sh("node1", &format!("echo '# quorate: intended' >>{drop_in}"));
    assert_eq!(problem_ids(&lab), [""; 0]);

    // The other program has the same version and the same time of modification.
    let original = lab.sh("node1", "sha256sum /usr/local/bin/etcd");
    lab.sh("node1", "cd /usr/local/bin; cp etcd other; echo >>other; touch -r etcd other; mv other etcd");
    lab.quorate_json(&["status"]).success().has_problem("program", Some("node1"), &["`quorate upgrade`"]);
    lab.quorate(&["upgrade", "--yes"]).success();
    assert_eq!((problem_ids(&lab), lab.sh("node1", "sha256sum /usr/local/bin/etcd")), (vec![], original));
}
