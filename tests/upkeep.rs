//! `upgrade`, `defrag` and `restart`, under a client that writes all the time.

use std::path::Path;
use std::time::SystemTime;

use serde_json::Value;

use crate::lab::{Etcd, Lab, Run, Writer, required_path, states};

const THREE: [&str; 3] = ["node1", "node2", "node3"];

fn use_etcd(lab: &Lab, folder: &Path, more: &str) {
    lab.inventory(&THREE, &format!("etcd: {{ source: {}, {more} }}", folder.display()));
}

#[track_caller]
fn assert_runs(lab: &Lab, version: &str) {
    let status = lab.etcdctl(&THREE, &["endpoint", "status", "-w", "json"]).success().json();
    assert!(status.as_array().unwrap().iter().all(|member| member["Status"]["version"] == version), "{status}");
}

#[test]
fn from_3_4_to_3_5_with_a_member_that_first_fails_and_a_kill() {
    let lab = Lab::new(3);
    use_etcd(&lab, &Etcd::Bookworm.folder(), "auth: true");
    lab.quorate(&["up", "--ignore", "etcd-version"]).success();
    let before = lab.fingerprints(&THREE);
    for (version, help) in [("3.6.14", "newest 3.5"), ("3.5.33", "etcd.auth")] {
        use_etcd(&lab, &Etcd::Bookworm.folder(), &format!("version: {version}"));
        lab.quorate_json(&["upgrade", "--yes"]).fails_with(4, "no-upgrade", &[help]);
    }
    lab.assert_unchanged(&before);
    use_etcd(&lab, &Etcd::Bookworm.folder(), "auth: false");
    lab.quorate(&["up"]).success();

    let (writer, since) = (Writer::start(&lab, &THREE), SystemTime::now());
    use_etcd(&lab, &Etcd::Trixie.folder(), "");
    lab.quorate_json(&["upgrade"]).fails_with(4, "not-confirmed", &["--yes"]);
    let plan = lab.planned(&["upgrade"]);
    let restarts: Vec<&str> = plan.iter().filter(|step| step.contains("restart")).map(|step| &step[..5]).collect();
    assert!(plan[0].contains("snapshot") && restarts.len() == 3 && restarts[2] == lab.leader(), "{plan:?}");

    let drop_in = "/etc/systemd/system/etcd.service.d/only-3.4.conf";
    lab.put(restarts[0], drop_in, "[Service]\nExecStartPre=/bin/sh -c 'etcd --version | grep \"Version: 3.4\"'\n");
    lab.sh(restarts[0], "systemctl daemon-reload");
    lab.quorate_json(&["upgrade", "--yes"]).fails_with(1, "member-failed", &[restarts[0], "put the old files back"]);
    assert_runs(&lab, &Etcd::Bookworm.version());
    lab.sh(restarts[0], &format!("rm {drop_in} && systemctl daemon-reload"));

    assert!(
        lab.quorate_killed_when(&["upgrade", "--yes"], |line| line.starts_with(&format!("{}: install", restarts[1])))
    );
    lab.quorate(&["upgrade", "--yes"]).success();
    assert_runs(&lab, &Etcd::Trixie.version());
    assert_eq!(lab.quorate(&["upgrade", "--json"]).success().json()["changed"], false);
    writer.stop().assert_kept(&lab, &THREE);
    lab.assert_restarted_one_at_a_time(&THREE, since);

    for (version, help) in [("3.4.45", "quorate restore"), ("3.6.14", "3.5.32")] {
        use_etcd(&lab, &Etcd::Trixie.folder(), &format!("version: {version}"));
        lab.quorate_json(&["upgrade", "--yes"]).fails_with(4, "no-upgrade", &[help]);
    }
}

#[test]
#[ignore = "needs QUORATE_TEST_ETCD_RELEASES, a folder with etcd-3.5.33, etcd-3.6.14 and etcd-3.7.1"]
fn a_cluster_born_on_3_5_reaches_3_7() {
    let releases = required_path("QUORATE_TEST_ETCD_RELEASES");
    let lab = Lab::new(3);
    use_etcd(&lab, &releases.join("etcd-3.5.33"), "auth: true");
    lab.quorate(&["up"]).success();
    let (writer, since) = (Writer::start(&lab, &THREE), SystemTime::now());
    for version in ["3.6.14", "3.7.1"] {
        use_etcd(&lab, &releases.join(format!("etcd-{version}")), "");
        lab.quorate(&["upgrade", "--yes"]).success();
        assert_runs(&lab, version);
    }
    lab.assert_restarted_one_at_a_time(&THREE, since);
    assert_eq!(lab.quorate(&["up", "--json"]).success().json()["changed"], false);
    lab.quorate(&["member", "replace", "node2", "--yes"]).success();
    writer.stop().assert_kept(&lab, &THREE);
}

#[test]
fn defrag_and_restart_keep_every_write_and_a_full_cluster_takes_writes_again() {
    let lab = Lab::new(3);
    lab.inventory(&THREE, "etcd: { auth: true, config: { quota-backend-bytes: 10000000 } }");
    lab.quorate(&["up"]).success();
    let put = || Run::with_input(lab.etcdctl_command(&["node1"]).args(["put", "big"]), "x".repeat(1_000_000));
    let refusal = std::iter::repeat_with(put).take(100).find(|run| !run.ok()).unwrap();
    refusal.says("database space exceeded");
    let status = lab.quorate_json(&["status"]).exits(1).json();
    let is_alarm = |problem: &Value| problem["id"] == "alarm" && states(problem, &["NOSPACE", "quorate defrag"]);
    assert!(status["problems"].as_array().unwrap().iter().any(is_alarm), "{status:#}");
    lab.quorate(&["defrag"]).success();
    put().success();
    lab.quorate(&["status"]).success();

    let (writer, since) = (Writer::start(&lab, &THREE), SystemTime::now());
    let before = lab.etcd_processes(&THREE);
    lab.quorate(&["defrag"]).success();
    lab.quorate(&["restart", "node2"]).success();
    let after = lab.etcd_processes(&THREE);
    assert!(before[0] == after[0] && before[1] != after[1] && before[2] == after[2]);
    lab.quorate(&["restart"]).success();
    assert!(lab.etcd_processes(&THREE).iter().all(|process| !after.contains(process)));
    writer.stop().assert_kept(&lab, &THREE);
    lab.assert_restarted_one_at_a_time(&THREE, since);

    lab.sh("node3", "systemctl stop etcd");
    lab.assert_replicates(&THREE[..2]);
    lab.quorate_json(&["restart", "node1"]).fails_with(4, "would-lose-quorum", &["node3"]);
    lab.quorate_json(&["defrag"]).fails_with(4, "degraded", &["node3"]);
    lab.quorate(&["restart", "node3"]).success();
}
