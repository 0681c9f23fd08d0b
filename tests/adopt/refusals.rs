//! What cannot be adopted safely is refused, and no host changes.

use super::{ADOPT, THREE};
use crate::lab::{Lab, eventually, foreign::Foreign};

#[test]
fn each_obstacle_is_named_before_anything_changes() {
    let lab = Lab::new(3);
    lab.inventory(&THREE, "");
    lab.quorate_json(&ADOPT).fails_with(4, "no-cluster", &["`quorate up`"]);
    let old = Foreign::debian_package(&lab, &THREE);
    let is_refused = |facts: &[&str]| {
        let before = lab.fingerprints(&THREE);
        lab.quorate_json(&ADOPT).fails_with(4, "not-adoptable", facts);
        lab.assert_unchanged(&before);
    };

    lab.put("node1", "/etc/kubernetes/manifests/etcd.yaml", "kind: Pod");
    lab.put("node2", "/etc/systemd/system/etcd.service.d/user.conf", "[Service]\nUser=etcd\n");
    lab.put(
        "node3",
        "/etc/systemd/system/app.service",
        "[Unit]\nRequires=etcd.service\n[Service]\nExecStart=sleep 9999\n",
    );
    lab.sh("node3", "systemctl start app");
    is_refused(&["static pod", "quorate restore", "user.conf", "app.service"]);
    lab.sh("node1", "rm -r /etc/kubernetes");
    lab.sh("node2", "rm -r /etc/systemd/system/etcd.service.d");
    lab.sh("node3", "systemctl stop app; rm /etc/systemd/system/app.service; systemctl daemon-reload");

    lab.inventory(&THREE[..2], "");
    is_refused(&["no etcd host of the inventory is at http://192.0.2.13:2380"]);
    lab.inventory(&THREE, "hosts: { node1: { advertise: node1.example.com } }");
    lab.sh("node3", "systemctl stop etcd");
    is_refused(&["node3", "etcd does not run"]);

    let settings = "ETCD_MAX_WALS=9\nETCD_WAL_DIR=/var/lib/etcd/default/member/wal\n";
    lab.sh("node3", &format!("printf '{settings}' >>/etc/default/etcd; systemctl start etcd"));
    eventually("the members are linked", || lab.quorate(&["adopt", "--dry-run"]).stderr.contains("wal-dir"));
    is_refused(&["wal-dir", "etcd.config.max-wals", "`advertise`"]);

    let add = ["member", "add", "late", "--learner", "--peer-urls=http://192.0.2.99:2380"];
    eventually("etcd takes a learner", || old.etcdctl("node1", &add).ok());
    is_refused(&["learner"]);
}
