//! Hosts whose programs are not in /usr/local/bin.

use crate::lab::Lab;
use crate::preflight::Checks;

fn running_etcd(lab: &Lab, host: &str) -> String {
    lab.sh(host, "readlink /proc/$(systemctl show --value -p MainPID etcd)/exe")
}

#[test]
fn programs_go_where_they_can_run_and_stay_there_until_a_reset() {
    let lab = Lab::new(2);
    lab.sh("node1", "mount -o bind,noexec /usr/local /usr/local; mount -o bind,ro /srv /srv; touch /opt/file");
    for (folder, fault) in
        [("/usr/local/bin", "noexec"), ("/srv/a/bin", "read-only"), ("/opt/file/bin", "/opt/file is")]
    {
        lab.inventory(&["node1"], &format!("bin_dir: {folder}"));
        Checks::of(&lab, &["up"], 3).has("fail", "bin-dir node1", fault);
    }
    lab.sh("node1", "test ! -e /etc/etcd; test ! -e /etc/quorate");

    let backup = "etcd: { backup: { every: 1h } }";
    lab.inventory(&["node1"], backup);
    lab.quorate(&["up"]).success();
    assert_eq!(running_etcd(&lab, "node1"), "/opt/bin/etcd");
    lab.sh("node1", "systemctl start etcd-backup.service; ls /var/backups/etcd/*.db");

    // A new host gets the folder that the cluster has, and a program of the same version elsewhere does not count.
    lab.sh("node2", "ln -s /bin/true /usr/local/bin/etcd; ln -s /bin/true /usr/local/bin/etcdctl");
    lab.inventory(&["node1", "node2"], backup);
    lab.quorate(&["up", "--yes"]).success();
    assert_eq!(running_etcd(&lab, "node2"), "/opt/bin/etcd");
    assert_eq!(
        lab.sh("node2", "systemctl show --value -p NeedDaemonReload -p UnitFileState etcd | sort"),
        "enabled\nno"
    );

    lab.inventory(&["node1", "node2"], &format!("bin_dir: /opt/other\n{backup}"));
    lab.quorate(&["up", "--dry-run", "--detailed-exit-code"]).success().warns(&["/opt/other", "node1 has /opt/bin"]);
    lab.assert_replicates(&["node1", "node2"]);

    lab.quorate(&["reset", "--yes"]).success();
    for host in lab.hosts() {
        assert_eq!(lab.sh(host, "test ! -e /etc/quorate; ls -A /opt/bin"), "");
    }
    lab.sh("node2", "test -L /usr/local/bin/etcd");
}
