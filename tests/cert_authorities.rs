//! Changes of CA: rotation, taking a cluster over without its state folder, and the user's own CA.

use std::time::{Duration, SystemTime};

use serde_json::Value;

use crate::certs::{PKI, THREE, as_client, shorten, shown};
use crate::lab::{Lab, Writer};

const ROTATE: [&str; 3] = ["certs", "rotate-ca", "--yes"];
const FINISH: [&str; 4] = ["certs", "rotate-ca", "--yes", "--finish"];
const TAKE_OVER: [&str; 4] = ["certs", "rotate-ca", "--yes", "--take-over"];
/// It turns auth on too.
const WITH_HAND_OFF: &str = "hosts: {node1: {roles: [etcd, control-plane]}}";

fn assert_calico_gets_in(lab: &Lab) {
    for file in ["ca.crt", "calico.crt", "calico.key"] {
        lab.write(format!("taken/{file}"), lab.sh("node1", &format!("cat /etc/calico/pki/{file}")));
    }
    as_client(lab, "node2", "taken", "calico", &["put", "/calico/a", "b"]).success();
}

/// Whether the client port of a host serves one who shows this certificate and key, whichever CA that one trusts.
fn lets_in(lab: &Lab, host: &str, identity: &str) -> bool {
    let connect =
        format!("openssl s_client -quiet -connect {}:2379 -cert {identity}.crt -key {identity}.key", lab.ip(host));
    let run = lab.try_controller_sh(&format!(r"printf 'GET /version HTTP/1.0\r\n\r\n' | timeout 20 {connect}"));
    run.says("depth=0").stdout.contains("etcdserver")
}

/// The same for the peer port of node2, which also checks that the certificate is of the host that dials.
fn lets_peer_in(lab: &Lab, folder: &str) -> bool {
    let identity = format!("--cert {folder}/peer.crt --key {folder}/peer.key");
    lab.try_sh("node1", &format!("curl -fsSk --http1.1 {identity} https://192.0.2.12:2380/members")).ok()
}

fn cas_in(text: &str) -> usize {
    text.matches("BEGIN CERTIFICATE").count()
}

#[test]
fn a_rotation_survives_kills_loses_no_write_and_ends_the_old_certificates() {
    let lab = Lab::new(3);
    lab.inventory(&THREE, WITH_HAND_OFF);
    lab.quorate(&["up"]).success();
    lab.quorate(&["certs", "issue", "vault", "--prefix", "/vault/", "--out", "old"]).success();
    let issuer = |host, port| shown(&lab, host, port, "-issuer").success().stdout;
    let (old_issuer, old_key) = (issuer("node1", 2380), shown(&lab, "node1", 2379, "-pubkey").success().stdout);
    lab.sh("node1", "cp -a /etc/calico/pki /root/old-calico; cp -a /etc/etcd/pki /root/old-etcd");
    let (writer, since) = (Writer::start(&lab, &THREE), SystemTime::now());

    lab.quorate_json(&["certs", "rotate-ca"]).fails_with(4, "not-confirmed", &["--yes"]);
    assert_eq!(cas_in(&lab.read(format!("{PKI}/ca.crt"))), 1);
    let mut restarts = 0;
    assert!(lab.quorate_killed_when(&ROTATE, |line| {
        restarts += usize::from(line.starts_with("node") && line.contains("restart etcd"));
        restarts == 2
    }));
    lab.quorate_json(&FINISH).fails_with(4, "rotation-unfinished", &["quorate certs rotate-ca"]);
    assert_eq!(issuer("node1", 2380), old_issuer);
    assert!(lab.quorate_killed_when(&ROTATE, |line| line.starts_with("node") && line.contains("peer certificate")));
    lab.sh("node1", "cp -a /root/old-calico/. /etc/calico/pki");
    lab.quorate_json(&FINISH).fails_with(4, "rotation-unfinished", &["node1"]);
    lab.quorate(&ROTATE).success().says("certs issue").says("--finish");
    assert_eq!(lab.quorate(&[&ROTATE[..], &["--json"]].concat()).success().json()["changed"], false);
    assert_eq!(lab.quorate(&["up", "--json"]).success().says("--finish").json()["changed"], false);

    // It is the clients' turn. One that knows nothing of the rotation works, and so does one that has moved.
    lab.quorate(&["certs", "issue", "vault", "--prefix", "/vault/", "--out", "new"]).success();
    for host in THREE {
        assert_ne!(issuer(host, 2380), old_issuer);
        for folder in ["old", "new"] {
            as_client(&lab, host, folder, "vault", &["put", "/vault/a", "b"]).success();
        }
    }
    assert!(lets_in(&lab, "node1", "old/vault") && lets_peer_in(&lab, "/root/old-etcd"));
    lab.assert_restarted_one_at_a_time(&THREE, since);

    let since = SystemTime::now();
    assert!(lab.quorate_killed_when(&FINISH, |line| line.starts_with("node") && line.contains("restart etcd")));
    lab.quorate(&FINISH).success();
    writer.wait_for_a_write();
    let written = writer.stop();
    written.assert_kept(&lab, &THREE);
    lab.assert_restarted_one_at_a_time(&THREE, since);
    assert!(written.longest_gap < Duration::from_secs(5), "no write for {:?}", written.longest_gap);
    for host in THREE {
        as_client(&lab, host, "new", "vault", &["put", "/vault/a", "c"]).success();
        assert!(!lets_in(&lab, host, "old/vault"));
    }
    assert!(lets_peer_in(&lab, "/etc/etcd/pki") && !lets_peer_in(&lab, "/root/old-etcd"));
    assert_calico_gets_in(&lab);
    assert_ne!(shown(&lab, "node1", 2379, "-pubkey").success().stdout, old_key);
    lab.try_sh("node1", "cmp /root/old-calico/calico.key /etc/calico/pki/calico.key").exits(1);
    lab.quorate(&["certs", "list"]).success().says("kube-apiserver");
    let listed = lab.quorate_json(&["certs", "list"]).success().json();
    let (cas, leaves): (Vec<_>, Vec<_>) = listed["certificates"]
        .as_array()
        .unwrap()
        .iter()
        .partition(|entry| entry["kind"] == "ca" || entry["kind"] == "peer-ca");
    let is_current = |leaf: &&Value| leaf["note"] == "" && cas.iter().any(|ca| ca["name"] == leaf["issuer"]);
    assert!(cas.len() == 2 && !leaves.is_empty() && leaves.iter().all(is_current), "{listed:#}");
    assert_eq!(
        lab.controller_sh(&format!("ls {PKI} | xargs")),
        "admin.crt admin.key ca.crt ca.key peer-ca.crt peer-ca.key"
    );
    lab.quorate(&["status"]).success().never_says("certs");
}

#[test]
fn a_take_over_regains_control_without_the_state_folder() {
    let lab = Lab::new(3);
    lab.inventory(&THREE, WITH_HAND_OFF);
    lab.quorate(&["up"]).success();
    lab.etcdctl(&THREE, &["put", "kept", "all along"]).success();
    let assert_in_control = || {
        assert_calico_gets_in(&lab);
        for host in THREE {
            lab.etcdctl(&[host], &["get", "kept"]).success().says("all along");
        }
        assert_eq!(lab.quorate(&["up", "--json"]).success().json()["changed"], false);
    };

    lab.controller_sh("rm -r .quorate");
    let since = SystemTime::now();
    lab.sh("node3", "systemctl stop etcd");
    lab.quorate_json(&["up"]).fails_with(4, "other-ca", &["--take-over"]);
    lab.quorate_json(&ROTATE).fails_with(4, "other-ca", &["--take-over"]);
    lab.quorate(&TAKE_OVER).success().never_warns(&["at once"]);
    lab.assert_restarted_one_at_a_time(&THREE, since);
    assert_in_control();

    // Again, in the middle of that rotation, and with nothing left that a member or a client could connect with.
    lab.quorate(&["certs", "renew"]).success().warns(&["new CA", "clients"]);
    THREE.iter().for_each(|host| shorten(&lab, host, -1));
    lab.controller_sh("mv .quorate lost");
    lab.quorate(&[&TAKE_OVER[..], &["--finish"]].concat()).success().warns(&["at once"]);
    assert_in_control();
    assert_eq!(cas_in(&lab.sh("node1", "cat /etc/etcd/pki/ca.crt /etc/etcd/pki/peer-ca.crt")), 2);
}

/// `NAME.crt` with its chain and `NAME.key`: an RSA intermediate, its key in PKCS#1.
fn make_intermediate(lab: &Lab, name: &str) {
    let ca = "-addext basicConstraints=critical,CA:TRUE -addext keyUsage=keyCertSign";
    lab.controller_sh(&format!(
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=corporate-root {ca} -keyout root.key -out root.crt
         openssl genrsa -traditional -out {name}.key 2048
         openssl req -x509 -key {name}.key -subj /CN=corporate-etcd {ca} -CA root.crt -CAkey root.key -days 900 >{name}.crt
         cat root.crt >>{name}.crt"
    ));
}

#[test]
fn your_own_intermediate_may_come_late_and_is_changed_only_by_a_rotation() {
    let lab = Lab::new(1);
    let with_wait =
        |wait| lab.inventory(&["node1"], &format!("pki: {{ca_cert: own.crt, ca_key: own.key, wait: {wait}}}"));
    let announces_the_wait = |line: &str| line.starts_with("wait") && line.contains("own.key");
    make_intermediate(&lab, "first");
    with_wait("1s");
    let missing = lab.quorate_json(&["up"]).fails_with(4, "ca-missing", &["own.crt", "own.key"]);
    assert!(missing.stderr.lines().any(announces_the_wait), "{missing}");
    lab.controller_sh("cp first.crt own.crt; openssl genrsa -out own.key 2048");
    lab.quorate_json(&["up"]).fails_with(2, "ca", &["key", "certificate"]);
    lab.sh("node1", "test ! -e /etc/etcd");

    lab.controller_sh("rm own.key");
    with_wait("5m");
    let mut up = lab.spawn_quorate(&["up"]);
    assert!(up.wait_for_line(announces_the_wait));
    lab.controller_sh("cp first.key own.key");
    up.wait().success();
    // A client that trusts only the root accepts the member, but the root's other children do not get in.
    let verifies = || {
        let connect = "openssl s_client -connect 192.0.2.11:2379 -CAfile root.crt </dev/null";
        lab.try_controller_sh(connect).stdout.contains("Verification: OK")
    };
    assert!(verifies() && !lets_in(&lab, "node1", "root"));
    lab.etcdctl(&["node1"], &["put", "kept", "all along"]).success();

    // What needs no signing needs no key, and does not wait for one.
    lab.controller_sh("rm own.key");
    lab.quorate(&["up"]).success().never_says("own.key");

    make_intermediate(&lab, "second");
    lab.controller_sh("cp second.crt own.crt; cp second.key own.key");
    let up = lab.quorate(&["up", "--json"]).success().says("quorate certs rotate-ca");
    assert_eq!(up.json()["changed"], false);
    lab.quorate_json(&["certs", "renew"]).fails_with(4, "ca-changed", &["quorate certs rotate-ca"]);
    // A lone member serves nobody while it restarts.
    let writer = Writer::start(&lab, &["node1"]);
    assert!(lab.quorate_killed_when(&ROTATE, |line| line.starts_with("node1") && line.contains("restart etcd")));
    lab.quorate_json(&["certs", "renew"]).fails_with(4, "ca-changed", &["quorate certs rotate-ca"]);
    lab.quorate(&ROTATE).success();
    assert!(!verifies());
    lab.quorate(&FINISH).success();
    assert!(verifies());
    writer.wait_for_a_write();
    writer.stop().assert_kept_despite_outage(&lab, &["node1"]);
    lab.etcdctl(&["node1"], &["get", "kept"]).success().says("all along");
    let line = lab.read("second.key").lines().nth(5).unwrap().to_owned();
    lab.try_controller_sh(&format!("grep -rF -- '{line}' .quorate")).exits(1);
}
