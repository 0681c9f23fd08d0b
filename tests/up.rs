//! `quorate up` on fresh hosts: what it builds, that it builds it once, and that it survives being killed.

mod bin_dir;
mod delay;
mod downloads;
mod mirror;
mod transfer;
mod uplink;

use serde_json::json;

use crate::lab::{Etcd, Lab, QUORATE, Run, eventually};

const THREE: [&str; 3] = ["node1", "node2", "node3"];

#[test]
fn three_fresh_hosts_become_a_cluster_that_only_our_certificates_open() {
    let lab = Lab::new(3);
    lab.inventory(&THREE, "");
    let before = lab.fingerprints(&THREE);
    let planned = lab.quorate(&["up", "--dry-run", "--json"]).success().json();
    assert_eq!(planned["changed"], false);
    lab.assert_unchanged(&before);
    assert!(!lab.path(".quorate").exists());

    let done = lab.quorate(&["--json", "up"]).success().never_says("\x1b").json();
    assert_eq!((&done["format"], &done["ok"], &done["changed"]), (&json!(1), &json!(true), &json!(true)));
    assert_eq!(done["steps"], planned["steps"]);
    lab.assert_replicates(&THREE);

    lab.controller_sh(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=root \
         -addext subjectAltName=IP:192.0.2.1 -keyout other.key -out other.crt",
    );
    let admin = "--cert .quorate/lab/pki/admin.crt --key .quorate/lab/pki/admin.key";
    let knock = |port: u16, credentials: &str| {
        let request = r"printf 'GET /version HTTP/1.0\r\n\r\n'";
        let openssl = format!("timeout 20 openssl s_client -quiet -connect 192.0.2.11:{port} {credentials}");
        lab.try_controller_sh(&format!("{request} | {openssl}"))
    };
    knock(2379, admin).says("etcdserver");
    knock(2380, admin).failure().never_says("etcdserver");
    for port in [2379, 2380] {
        knock(port, "").failure().never_says("etcdserver");
        knock(port, "--cert other.crt --key other.key").failure().never_says("etcdserver");
    }

    eventually("etcd has turned all five away for their certificate", || {
        lab.sh("node1", "journalctl -u etcd")
            .lines()
            .filter(|line| line.contains("192.0.2.1:") && line.contains("certificate"))
            .count()
            == 5
    });

    for ca in ["ca", "peer-ca"] {
        let key = lab.read(format!(".quorate/lab/pki/{ca}.key"));
        let line = key.lines().nth(2).unwrap();
        for host in THREE {
            lab.try_sh(
                host,
                &format!("grep -rlF -D skip -- '{line}' /etc /home /root /tmp /var/lib/etcd /var/log /var/tmp"),
            )
            .exits(1);
        }
        lab.try_controller_sh(&format!("grep -rlF -- '{line}' .quorate/lab/logs")).exits(1);
    }
    let modes = "cd .quorate/lab && stat -c '%a' . pki/ca.key pki/peer-ca.key pki/admin.key && cat .gitignore";
    assert_eq!(lab.controller_sh(modes), "700\n600\n600\n600\n*");
    let verify = "cd /etc/etcd/pki && openssl verify -x509_strict -CAfile ca.crt -verify_ip 192.0.2.12 server.crt \
                  && openssl verify -x509_strict -purpose sslclient -CAfile peer-ca.crt peer.crt";
    lab.sh("node2", verify);
    assert_eq!(lab.sh("node2", "ps -o user= -C etcd; stat -c '%U %a' /etc/etcd/pki/peer.key"), "etcd\netcd 600");
    // Without this, `systemctl isolate` would stop a member that has not been rebooted yet.
    for host in THREE {
        assert_eq!(lab.sh(host, "systemctl show --value -p WantedBy etcd"), "multi-user.target");
    }
}

#[test]
fn a_second_up_changes_nothing_and_the_cluster_survives_a_power_cut() {
    let lab = Lab::new(3);
    lab.inventory(&THREE, "");
    let first = lab.quorate(&["up"]).success().says("/.quorate/lab");

    // Both ways to etcdctl work as they are printed.
    let over_ssh = first.stdout.lines().find(|line| line.trim_start().starts_with("ssh ")).unwrap();
    lab.try_controller_sh(over_ssh).success().says("https://192.0.2.13:2380");
    let etcdctl = Etcd::Default.folder().join("etcdctl");
    lab.controller_sh(&format!(r#"eval "$({QUORATE} env)" && cd / && {} put kept yes"#, etcdctl.display()));

    let state = || lab.controller_sh("find .quorate -type f -printf '%p %T@\n' | sort");
    let (before, state_before) = (lab.fingerprints(&THREE), state());
    let second = lab.quorate(&["up", "--json"]).success().json();
    assert_eq!((&second["changed"], &second["steps"]), (&json!(false), &json!([])));
    lab.assert_unchanged(&before);
    assert_eq!(state(), state_before);

    THREE.iter().for_each(|host| lab.power_off(host));
    lab.power_on("node1");
    eventually("a member without quorum does not hold up the boot", || {
        lab.try_sh("node1", "systemctl is-active multi-user.target").ok()
    });
    THREE[1..].iter().for_each(|host| lab.power_on(host));
    for host in THREE {
        eventually("the data is back", || lab.etcdctl(&[host], &["get", "kept"]).stdout == "kept\nyes\n");
    }
}

#[test]
fn up_killed_at_each_step_ends_in_one_healthy_cluster() {
    let lab = Lab::new(3);
    lab.inventory(&THREE, "etcd: { auth: true }");
    let plan = lab.planned(&["up"]);
    assert!(!plan.is_empty());
    for action in plan {
        assert!(lab.quorate_killed_when(&["up"], |line| line == action) || action.contains("sealed"), "{action}");
        lab.quorate(&["up"]).success();
        lab.assert_replicates(&THREE);
        assert_eq!(lab.members().len(), 3, "after a kill at: {action}");
        for host in THREE {
            let sealed = "grep -q 'state: existing' /etc/etcd/etcd.yaml && systemctl is-enabled etcd \
                          && systemctl show -p WantedBy etcd | grep -q multi-user \
                          && etcdctl version && { etcd --version | grep -q ' 3[.]4' || etcdutl version; }";
            // Undoing the installation by hand costs less than booting three more hosts.
            let uninstall = "systemctl disable -q etcd; systemctl kill -s KILL etcd; systemctl stop etcd; systemctl reset-failed
                rm -r /etc/etcd /var/lib/etcd /etc/systemd/system/etcd.service /usr/local/bin/etcd*; systemctl daemon-reload";
            lab.sh(host, &format!("{sealed} || exit 1\n{uninstall}"));
        }
        lab.controller_sh("rm -r .quorate");
    }
}

#[test]
fn a_member_that_cannot_start_ends_the_wait_with_its_reason() {
    let lab = Lab::new(3);
    lab.inventory(&THREE, "etcd: { config: { log-outputs: [/usr/etcd.log] } }");
    let run = lab.quorate_json(&["up", "--timeout", "10m"]).fails_with(1, "unhealthy", &[]);
    let message = run.json()["error"]["message"].as_str().unwrap().to_owned();
    assert!(message.lines().any(|line| line.contains("node1") && line.contains("/usr/etcd.log")), "{run}");

    lab.inventory(&THREE[..1], "");
    lab.quorate_json(&["up"]).fails_with(4, "other-founders", &THREE);
    lab.inventory(&THREE, "");
    lab.quorate(&["up"]).success();
    lab.assert_replicates(&THREE);
}

#[test]
fn after_a_failed_installation_status_advises_up_and_up_finishes() {
    let lab = Lab::new(3);
    lab.inventory(&THREE, "");
    lab.sh("node3", "mount -t tmpfs -o size=10m none /usr/local/bin");
    lab.quorate_json(&["up"]).fails_with(1, "host", &["node3", "No space left"]);

    let status = lab.quorate_json(&["status"]).exits(1).has_problem("no-quorum", None, &["quorate up"]);
    let status = status.has_problem("starting", Some("node1"), &["quorate up"]);
    assert!(!status.stdout.contains("quorate rest"), "{status}");

    lab.sh("node3", "umount /usr/local/bin");
    lab.quorate(&["up"]).success();
    lab.assert_replicates(&THREE);
}

#[test]
fn five_members_on_ipv6_alone() {
    let lab = Lab::builder().ipv6_nodes(5).boot();
    lab.inventory(&lab.hosts(), "etcd: { metrics_port: 2381 }");
    lab.quorate(&["up"]).success().says("https://[2001:db8::").says("2 may fail");
    assert_eq!(lab.assert_healthy(5)["can_lose"], 2);
    lab.assert_replicates(&lab.hosts());
    lab.sh(
        "node1",
        &format!("curl -sf 'http://[{}]:2381/metrics' | grep -q '^etcd_server_has_leader 1'", lab.ip("node5")),
    );
}

#[test]
fn seven_members_of_etcd_3_4_with_a_warning_about_it() {
    let lab = Lab::new(7);
    lab.inventory(&lab.hosts(), "");
    let source = Etcd::Bookworm.folder();
    lab.quorate(&["up", "--etcd-source", source.to_str().unwrap()]).success().warns(&["[etcd-version]", "3.4.23"]);
    assert_eq!(lab.assert_healthy(7)["can_lose"], 3);
    lab.assert_replicates(&["node1", "node7"]);
    assert_eq!(lab.members().len(), 7);
}

#[test]
fn one_member_as_root_with_its_own_ports_and_folder_and_then_an_even_count() {
    let lab = Lab::new(2);
    let extra = "{ ssh: { user: root }, etcd: { peer_port: 12380, data_dir: /home/etcd-data } }";
    lab.inventory(&["node1"], extra);
    Run::of(lab.controller(QUORATE).args(["up", "--state-dir", ".quorate/lab", "-b"])).success();
    assert_eq!(lab.assert_healthy(1)["can_lose"], 0);
    assert_eq!(lab.members()[0].peer_urls, ["https://192.0.2.11:12380"]);
    lab.sh("node1", "test -d /home/etcd-data/member/wal");

    lab.inventory(&["node1", "node2"], extra);
    lab.quorate(&["up"]).success().warns(&["inventory.yaml", "even"]);
    lab.assert_replicates(&["node1", "node2"]);
}

#[test]
fn an_etcd_that_does_not_run_on_its_host_leaves_no_file_of_the_change() {
    let lab = Lab::new(1);
    lab.inventory(&["node1"], "bin_dir: /usr/local/bin\npreflight: { ignore: [bin-dir] }");
    lab.sh("node1", "mount --bind -o noexec /usr/local/bin /usr/local/bin");
    lab.quorate_json(&["up"]).fails_with(1, "host", &["node1", "/usr/local/bin/etcd", "Permission denied"]);
    assert_eq!(lab.sh("node1", "find /etc/etcd /usr/local/bin -type f"), "");

    lab.sh("node1", "umount /usr/local/bin");
    lab.quorate(&["up"]).success();
}
