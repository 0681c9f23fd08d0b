//! `quorate up` moves the members' data when `etcd.data_dir` changes.

use std::time::SystemTime;

use crate::lab::{Lab, Writer};

const THREE: [&str; 3] = ["node1", "node2", "node3"];

fn inventory(lab: &Lab, data_dir: &str) {
    lab.inventory(
        &THREE,
        &format!(
            "hosts: {{ node1: {{ roles: [etcd, worker] }} }}\ncalico: {{ mode: off }}\netcd: {{ data_dir: {data_dir} }}"
        ),
    );
}

#[track_caller]
fn assert_data_is_only_in(lab: &Lab, data_dir: &str, not_in: &str) {
    for host in THREE {
        let open_files = "ls -l /proc/$(systemctl show -p MainPID --value etcd)/fd";
        lab.sh(host, &format!("{open_files} | grep -q ' {data_dir}/member/snap/db$' && test ! -e {not_in}/member"));
    }
}

#[test]
fn the_data_moves_one_member_at_a_time_and_survives_a_kill_and_a_power_cut() {
    let lab = Lab::new(3);
    inventory(&lab, "/var/lib/etcd");
    lab.quorate(&["up"]).success();
    lab.quorate_json(&["status"]).success().has_problem("kubeadm-reset", Some("node1"), &["/var/lib/etcd"]);
    let ids = || lab.members().into_iter().map(|member| member.id).collect::<Vec<_>>();
    let (writer, since, ids_before) = (Writer::start(&lab, &THREE), SystemTime::now(), ids());

    inventory(&lab, "/srv/etcd");
    lab.quorate_json(&["up"]).fails_with(4, "not-confirmed", &["--yes"]);
    lab.sh("node3", "mkdir -p /srv/etcd/member");
    let processes = lab.etcd_processes(&THREE);
    lab.quorate_json(&["up", "--yes", "--ignore", "existing"]).fails_with(3, "disk", &["node3", "another etcd"]);
    assert_eq!(lab.etcd_processes(&THREE), processes);
    lab.sh("node3", "rmdir /srv/etcd/member");

    assert!(lab.quorate_killed_when(&["up", "--yes"], |line| line.contains("copy its data")));
    lab.quorate(&["up", "--yes"]).success();
    assert_data_is_only_in(&lab, "/srv/etcd", "/var/lib/etcd");
    lab.assert_restarted_one_at_a_time(&THREE, since);
    assert_eq!(lab.assert_healthy(3)["problems"], serde_json::json!([]));

    // The power fails on one host when its copy is complete, and its config still names the old folder.
    inventory(&lab, "/srv/other");
    let host = THREE.into_iter().find(|host| lab.planned(&["up"])[0].starts_with(host)).unwrap();
    let stall =
        "#!/bin/sh\ncase $* in *etcd.yaml.new*) rm \"$0\"; touch /stalled; sleep 600 ;; esac\nexec /bin/mv \"$@\"\n";
    lab.put(host, "/usr/local/sbin/mv", stall);
    lab.sh(host, "chmod +x /usr/local/sbin/mv");
    let up = lab.spawn_quorate(&["up", "--yes"]);
    crate::lab::eventually("the move has come that far", || lab.try_sh(host, "test -e /stalled").ok());
    lab.power_off(host);
    up.kill();
    lab.power_on(host);
    lab.assert_replicates(&THREE);
    lab.quorate(&["up", "--yes"]).success();
    assert_data_is_only_in(&lab, "/srv/other", "/srv/etcd");
    assert_eq!(ids(), ids_before);
    writer.stop().assert_kept(&lab, &THREE);
}
