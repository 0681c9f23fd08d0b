//! Certificates under one CA: listing and renewing the cluster's, and issuing and revoking those of other clients.

use crate::lab::{Lab, Run, Writer};

pub const THREE: [&str; 3] = ["node1", "node2", "node3"];
pub const PKI: &str = ".quorate/lab/pki";

/// Signs both certificates of a host again, so that they end in `days`. With -1 they have expired.
pub fn shorten(lab: &Lab, host: &str, days: i32) {
    for (leaf, ca) in [("server", "ca"), ("peer", "peer-ca")] {
        for ending in ["crt", "key"] {
            lab.write(format!("leaf.{ending}"), lab.sh(host, &format!("cat /etc/etcd/pki/{leaf}.{ending}")));
        }
        lab.put(host, &format!("/etc/etcd/pki/{leaf}.crt"), resigned(lab, "leaf", ca, days));
    }
}

fn resigned(lab: &Lab, leaf: &str, ca: &str, days: i32) -> String {
    let request = format!("openssl x509 -x509toreq -in {leaf}.crt -key {leaf}.key -copy_extensions copy");
    let signer = format!("-CA {PKI}/{ca}.crt -CAkey {PKI}/{ca}.key");
    lab.controller_sh(&format!("{request} | openssl x509 -req -copy_extensions copy {signer} -days {days}")) + "\n"
}

fn shorten_admin(lab: &Lab, days: i32) {
    lab.write(format!("{PKI}/admin.crt"), resigned(lab, &format!("{PKI}/admin"), "ca", days));
}

/// What `openssl x509` says, with these options, of the certificate that a host shows on a port.
pub fn shown(lab: &Lab, host: &str, port: u16, options: &str) -> Run {
    let connect = format!("openssl s_client -connect {}:{port} </dev/null 2>/dev/null", lab.ip(host));
    lab.try_controller_sh(&format!("{connect} | openssl x509 -noout {options}"))
}

/// etcdctl with `FOLDER/NAME.crt`, its key, and the `ca.crt` beside them.
pub fn as_client(lab: &Lab, host: &str, folder: &str, name: &str, args: &[&str]) -> Run {
    let files = [format!("--cacert={folder}/ca.crt"), format!("--cert={folder}/{name}.crt")];
    let mut etcdctl = lab.bare_etcdctl();
    etcdctl.args(files).args([format!("--key={folder}/{name}.key"), format!("--endpoints={}", lab.endpoint(host))]);
    Run::of(etcdctl.args(args))
}

fn process(lab: &Lab, host: &str) -> String {
    lab.sh(host, "systemctl show -p InvocationID etcd")
}

const LASTS_300_DAYS: &str = "-checkend 25920000";

#[test]
fn renewal_restarts_nothing_and_loses_no_write() {
    let lab = Lab::new(3);
    lab.inventory(&THREE, "etcd: {auth: true}");
    lab.quorate(&["up"]).success();
    let processes = THREE.map(|host| process(&lab, host));
    let serials = || THREE.map(|host| [2379, 2380].map(|port| shown(&lab, host, port, "-serial").success().stdout));
    let writer = Writer::start(&lab, &THREE);

    shorten(&lab, "node1", 29);
    shorten(&lab, "node2", 31);
    shorten_admin(&lab, 3);
    let listed = lab.quorate(&["certs", "list", "--json"]).success().json();
    let listed = listed["certificates"].as_array().unwrap();
    let server = listed.iter().find(|entry| entry["host"] == "node1" && entry["kind"] == "server").unwrap();
    let end = shown(&lab, "node1", 2379, "-enddate -dateopt iso_8601").success().stdout;
    assert_eq!(server["expires"], end.trim().trim_start_matches("notAfter=").replace(' ', "T"));
    let later = listed.iter().find(|entry| entry["host"] == "node2" && entry["kind"] == "server").unwrap();
    assert!(listed.len() == 12 && server["valid"] == true && server["note"] != "" && later["note"] == "", "{listed:?}");
    lab.quorate_json(&["status"]).success().has_problem("certificate-expiry", Some("node1"), &["quorate certs renew"]);

    let before = serials();
    lab.quorate(&["up"]).success();
    assert_eq!(serials()[1..], before[1..], "only what has under 30 days left is due");
    for port in [2379, 2380] {
        shown(&lab, "node1", port, LASTS_300_DAYS).success();
    }
    lab.controller_sh(&format!("openssl x509 -noout -in {PKI}/admin.crt {LASTS_300_DAYS}"));

    let before = serials();
    lab.sh("node2", "rm /etc/etcd/pki/peer-ca.crt");
    lab.sh("node3", "mv /etc/etcd/pki/server.key /root");
    lab.quorate_json(&["status"]).exits(1).has_problem(
        "certificate",
        Some("node3"),
        &["server", "key", "quorate certs renew"],
    );
    lab.quorate(&["certs", "renew", "--dry-run"]).success().says("write new certificates");
    lab.sh("node3", "test ! -e /etc/etcd/pki/server.key");
    lab.quorate(&["certs", "renew"]).success().never_says("warning");
    assert!(serials().as_flattened().iter().all(|serial| !before.as_flattened().contains(serial)));
    assert_eq!(THREE.map(|host| process(&lab, host)), processes);
    writer.wait_for_a_write();
    writer.stop().assert_kept(&lab, &THREE);
}

#[test]
fn a_cluster_whose_certificates_have_all_expired_comes_back() {
    let lab = Lab::new(3);
    lab.inventory(&THREE, "etcd: {auth: true}");
    lab.quorate(&["up"]).success();
    lab.etcdctl(&THREE, &["put", "kept", "for a year"]).success();
    THREE.iter().for_each(|host| shorten(&lab, host, -1));
    shorten_admin(&lab, -1);
    // One runs on, one was restarted and cannot join, and one is stopped.
    lab.sh("node3", "systemctl stop etcd");
    lab.sh("node2", "systemctl kill -s KILL etcd; systemctl restart --no-block etcd");
    let survivor = process(&lab, "node1");
    lab.quorate_json(&["status"]).exits(1).has_problem(
        "certificate",
        Some("node1"),
        &["server", "expired", "quorate certs renew"],
    );

    lab.quorate(&["certs", "renew"]).success();
    lab.assert_healthy(3);
    assert_eq!(process(&lab, "node1"), survivor);
    for host in THREE {
        lab.etcdctl(&[host], &["get", "kept"]).success().says("for a year");
    }

    // With no quorum to be had, the one that answers is renewed all the same.
    lab.power_off("node2");
    lab.power_off("node3");
    shorten(&lab, "node1", -1);
    lab.quorate(&["certs", "renew"]).success().warns(&["node2", "certificates"]);
    shown(&lab, "node1", 2379, LASTS_300_DAYS).success();
}

#[test]
fn an_issued_certificate_opens_its_prefix_until_it_is_revoked() {
    let lab = Lab::new(1);
    lab.inventory(&["node1"], "");
    lab.quorate(&["up"]).success();
    let issue = |name, access: &[&str]| lab.quorate_json(&[&["certs", "issue", name, "--out", "out"], access].concat());
    let put = |name, key| as_client(&lab, "node1", "out", name, &["put", key, "value"]);

    issue("vault", &["--prefix", "/vault/"]).fails_with(4, "auth-off", &["etcd.auth"]);
    for name in ["root", "member:node1", "../vault"] {
        issue(name, &["--admin"]).fails_with(2, "usage", &[name]);
    }
    issue("vault", &[]).fails_with(2, "usage", &["--prefix", "--admin"]);
    assert!(!lab.path("out").exists());
    issue("stolon", &["--admin"]).success();
    put("stolon", "/anything").success();
    assert_eq!(lab.controller_sh("stat -c %a out/stolon.key"), "600");
    lab.quorate_json(&["certs", "revoke", "stolon"]).fails_with(4, "auth-off", &["etcd.auth"]);

    lab.inventory(&["node1"], "etcd: {auth: true}");
    lab.quorate(&["up"]).success();
    put("stolon", "/anything").success();
    issue("stolon", &["--prefix", "/stolon/"]).fails_with(4, "user-exists", &["certs revoke stolon"]);
    lab.write("out/vault.key", "something of mine");
    issue("vault", &["--prefix", "/vault/"]).fails_with(2, "file-exists", &["vault.key"]);
    assert_eq!(lab.controller_sh("cat out/vault.key; rm out/vault.key"), "something of mine");
    lab.etcdctl(&["node1"], &["user", "list"]).success().never_says("vault");

    issue("vault", &["--prefix", "/vault/"]).success();
    put("vault", "/vault/a").success();
    put("vault", "/other/a").failure().says("permission denied");
    issue("vault", &["--prefix", "/other/"]).success();
    put("vault", "/other/a").success();
    put("vault", "/vault/a").failure().says("permission denied");

    lab.quorate(&["certs", "revoke", "vault"]).success();
    put("vault", "/other/a").failure().says("permission denied");
    assert_eq!(lab.quorate(&["certs", "revoke", "vault", "--json"]).success().json()["changed"], false);
    put("stolon", "/anything").success();
}
