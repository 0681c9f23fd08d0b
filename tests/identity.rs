//! The ids in a host's data say which member the host is, whatever its files and its name say.

use crate::lab::{Lab, Run, Writer};

const THREE: [&str; 3] = ["node1", "node2", "node3"];

fn member_ids(lab: &Lab) -> Vec<String> {
    lab.members().into_iter().map(|member| member.id).collect()
}

#[test]
fn a_cloned_disk_gets_no_voter_past_the_gate_and_joins_as_a_new_member() {
    let lab = Lab::new(4);
    lab.inventory(&THREE, "");
    lab.quorate(&["up"]).success();
    lab.sh("node2", "systemctl stop etcd");
    let cloned = "etc/etcd etc/passwd etc/group etc/systemd/system/etcd.service usr/local/bin var/lib/etcd";
    let archive = lab.host("node2", "sh").args(["-c", &format!("tar -cS -C / {cloned}")]).output().unwrap();
    Run::with_input(lab.host("node4", "tar").args(["-x", "--numeric-owner", "-C", "/"]), archive.stdout).success();
    lab.sh("node2", "systemctl start etcd");
    lab.sh("node4", "systemctl daemon-reload; systemctl --no-block start etcd");
    lab.inventory(&lab.hosts(), "");
    lab.assert_replicates(&THREE);
    lab.quorate_json(&["status"]).success().has_problem("clone", Some("node4"), &["node2"]);

    lab.sh("node3", "systemctl stop etcd");
    lab.assert_replicates(&THREE[..2]);
    let before = lab.etcd_processes(&THREE[..2]);
    lab.quorate_json(&["member", "remove", "node2", "--yes"]).fails_with(4, "would-lose-quorum", &["node3"]);
    lab.quorate_json(&["reset", "node2", "--yes"]).fails_with(4, "is-a-member", &[]);
    assert_eq!(lab.etcd_processes(&THREE[..2]), before);

    let ids = member_ids(&lab);
    lab.quorate(&["up"]).success();
    lab.assert_healthy(4);
    assert_eq!(member_ids(&lab)[..3], ids);
}

#[test]
fn a_lost_marker_or_a_garbled_config_costs_no_member() {
    let lab = Lab::new(3);
    lab.inventory(&THREE, "");
    lab.quorate(&["up"]).success();
    let (writer, ids, processes) = (Writer::start(&lab, &THREE), member_ids(&lab), lab.etcd_processes(&THREE));
    let marker = lab.sh("node1", "cat /etc/etcd/quorate.json");
    let damages = ["rm", "truncate -s 20", r#"sed -i 's/"token": *"/&stale/'"#];
    for (host, damage) in THREE.into_iter().zip(damages) {
        lab.sh(host, &format!("{damage} /etc/etcd/quorate.json"));
    }
    let status = lab.quorate_json(&["status"]).success();
    THREE.into_iter().fold(status, |status, host| status.has_problem("marker", Some(host), &[]));
    lab.quorate(&["up"]).success();
    assert_eq!(THREE.map(|host| lab.sh(host, "cat /etc/etcd/quorate.json")), [marker.as_str(); 3]);
    assert_eq!(lab.etcd_processes(&THREE), processes);

    lab.sh("node2", "echo 'name: [oops' >/etc/etcd/etcd.yaml");
    lab.quorate_json(&["restart", "node2"]).fails_with(4, "degraded", &["/etc/etcd/etcd.yaml"]);
    lab.quorate(&["up"]).success();
    lab.sh("node2", "! grep oops /etc/etcd/etcd.yaml");
    lab.sh("node3", "sed -i '/^initial-advertise-peer-urls/s/2380/2830/' /etc/etcd/etcd.yaml");
    lab.quorate(&["up"]).success();
    lab.sh("node3", "! grep 2830 /etc/etcd/etcd.yaml");
    assert_eq!(member_ids(&lab), ids);
    writer.stop().assert_kept(&lab, &THREE);
}

fn start_another_etcd_on_a_former_member(lab: &Lab) {
    lab.inventory(&lab.hosts(), "");
    lab.quorate(&["up"]).success();
    lab.quorate(&["member", "remove", "node2", "--yes"]).success();
    let unit = "[Service]\nType=notify\nExecStart=/usr/local/bin/etcd --name theirs --data-dir /var/lib/etcd\n";
    lab.put("node2", "/etc/systemd/system/etcd.service", unit);
    lab.sh("node2", "systemctl daemon-reload; systemctl start etcd; etcdctl put theirs yes");
}

#[test]
fn another_etcd_on_a_former_member_is_left_alone() {
    let lab = Lab::new(2);
    start_another_etcd_on_a_former_member(&lab);
    lab.quorate_json(&["status"]).success().has_problem("foreign-etcd", Some("node2"), &[]);

    let process = lab.etcd_processes(&["node2"]);
    // The other etcd's owner may use the same paths as quorate.
    lab.put("node2", "/etc/etcd/pki/ca.crt", lab.sh("node1", "cat /etc/etcd/pki/ca.crt"));
    for (command, code) in [("up", 0), ("member remove node2", 0), ("member add node2", 3), ("reset node2", 0)] {
        lab.quorate(&command.split(' ').chain(["--yes"]).collect::<Vec<_>>()).exits(code);
        assert_eq!(lab.etcd_processes(&["node2"]), process, "after {command}");
    }
    assert_eq!(lab.sh("node2", "test -d /var/lib/etcd/member/wal; etcdctl get --print-value-only theirs"), "yes");

    lab.sh("node2", "systemctl stop etcd; rm -r /etc/systemd/system/etcd.service /etc/etcd/pki /var/lib/etcd/member");
    lab.sh("node2", "systemctl daemon-reload");
    lab.quorate(&["member", "add", "node2"]).success();
    assert_eq!(lab.assert_healthy(2)["problems"], serde_json::json!([]));
}

#[test]
fn a_reset_of_the_cluster_spares_another_etcd_on_a_former_member() {
    let lab = Lab::new(2);
    start_another_etcd_on_a_former_member(&lab);
    let process = lab.etcd_processes(&["node2"]);
    lab.quorate(&["reset", "--yes"]).success();
    assert_eq!(lab.etcd_processes(&["node2"]), process);
    assert_eq!(lab.sh("node2", "test -d /var/lib/etcd/member/wal; etcdctl get --print-value-only theirs"), "yes");
}
