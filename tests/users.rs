//! Every member must end up with the same users. In etcd 3.5 that can depend on when it commits its batches.

use std::path::Path;

use crate::lab::{Etcd, Lab, Writer, required_path};

#[test]
fn a_certificate_without_a_name_gets_no_rights_from_the_gateway_of_a_new_or_an_older_member() {
    check_gateway(&Etcd::Default.folder());
}

#[test]
fn the_gateway_of_etcd_3_4_lends_no_rights() {
    check_gateway(&Etcd::Bookworm.folder());
}

#[test]
#[ignore = "needs QUORATE_TEST_ETCD_RELEASES, a folder with etcd-3.5.33, etcd-3.6.14 and etcd-3.7.1"]
fn the_gateways_of_etcd_3_6_and_3_7_lend_no_rights() {
    let releases = required_path("QUORATE_TEST_ETCD_RELEASES");
    ["etcd-3.6.14", "etcd-3.7.1"].iter().for_each(|release| check_gateway(&releases.join(release)));
}

/// Debian's older releases let a transaction bypass auth, which preflight would refuse.
fn with_auth(lab: &Lab, source: &Path) {
    let etcd = format!("etcd: {{ auth: true, source: {} }}", source.display());
    lab.inventory(&["node1"], &format!("{etcd}\npreflight: {{ ignore: [etcd-version] }}"));
}

fn check_gateway(source: &Path) {
    let lab = Lab::new(1);
    with_auth(&lab, source);
    lab.quorate(&["up"]).success();
    lab.etcdctl(&["node1"], &["put", "secret", "hidden"]).success();
    lab.controller_sh(
        "openssl req -x509 -config /dev/null -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /O=app \
         -keyout app.key -out app.crt -CA .quorate/lab/pki/ca.crt -CAkey .quorate/lab/pki/ca.key \
         -addext extendedKeyUsage=clientAuth",
    );
    // The key and the value are `secret` and `hidden` in base64.
    let leaks = || {
        let curl = "curl -sS --noproxy '*' --cacert .quorate/lab/pki/ca.crt --cert app.crt --key app.key -H Accept:";
        let request = format!(r#"{curl} -d '{{"key": "c2VjcmV0"}}' {}/v3/kv/range"#, lab.endpoint("node1"));
        lab.controller_sh(&request).contains("aGlkZGVu")
    };
    assert!(!leaks());

    // This is how a member was before it had a certificate for etcdctl.
    lab.sh("node1", "rm /etc/etcd/pki/etcdctl.*; sed -i s,pki/etcdctl,pki/server, /etc/etcd/etcdctl.env");
    for words in
        ["user add member:node1 --no-password", "user grant-role member:node1 root", "user delete etcdctl:node1"]
    {
        lab.etcdctl(&["node1"], &words.split(' ').collect::<Vec<_>>()).success();
    }
    assert!(leaks());
    lab.quorate_json(&["status"]).success().has_problem("gateway-rights", Some("node1"), &[]);
    lab.quorate_json(&["certs", "issue", "patroni", "--admin", "--password"]).fails_with(4, "gateway-rights", &[]);
    let process = lab.etcd_processes(&["node1"]);
    lab.quorate(&["up"]).success();
    assert!(!leaks());
    assert_eq!(lab.sh("node1", ". /etc/etcd/etcdctl.env && etcdctl get --print-value-only secret"), "hidden");
    assert_eq!(lab.etcd_processes(&["node1"]), process);
    assert_eq!(lab.assert_healthy(1)["problems"], serde_json::json!([]));
}

fn start_a_cluster_that_leaks() -> Lab {
    let lab = Lab::new(1);
    with_auth(&lab, &Etcd::Trixie.folder());
    lab.quorate(&["up"]).success();
    lab.quorate(&["certs", "issue", "boss", "--admin"]).success();
    lab.quorate_json(&["status"]).success().never_says("watch-leak");
    lab.quorate(&["certs", "issue", "app", "--prefix", "/app/"]).success();
    lab.quorate_json(&["status"]).success().has_problem("watch-leak", None, &["3.5.33", "`quorate upgrade`"]);
    lab
}

#[test]
fn the_watch_leak_is_reported_for_as_long_as_a_client_is_confined() {
    let lab = start_a_cluster_that_leaks();
    lab.quorate(&["certs", "revoke", "app", "--yes"]).success();
    lab.quorate_json(&["status"]).success().never_says("watch-leak");
}

#[test]
#[ignore = "needs QUORATE_TEST_ETCD_RELEASES, a folder with etcd-3.5.33, etcd-3.6.14 and etcd-3.7.1"]
fn the_watch_leak_ends_with_the_upgrade_that_status_names() {
    let lab = start_a_cluster_that_leaks();
    let writer = Writer::start(&lab, &["node1"]);
    with_auth(&lab, &required_path("QUORATE_TEST_ETCD_RELEASES").join("etcd-3.5.33"));
    lab.quorate(&["upgrade", "--yes"]).success();
    assert_eq!(lab.assert_healthy(1)["problems"], serde_json::json!([]));
    writer.stop().assert_kept_despite_outage(&lab, &["node1"]);
}

#[test]
fn the_log_gives_the_same_users_however_it_is_batched() {
    let lab = Lab::new(1);
    lab.inventory(&["node1"], "etcd: { auth: true }");
    lab.quorate(&["up"]).success();
    for client in ["one", "other", "yet-another"] {
        lab.quorate(&["certs", "issue", client, "--admin"]).success();
    }
    lab.etcdctl(&["node1"], &["lease", "list"]).success().says("found 0 leases");

    // Given only the log, etcd applies all of it, as a new member does.
    for batch in 2..=16 {
        let replay = format!(
            "cd \"$(mktemp -d)\"; mkdir -p member/snap; cp -r /var/lib/etcd/member/wal member; : >log
             etcd --data-dir=. --listen-peer-urls=http://127.0.0.1:1 --listen-client-urls=http://127.0.0.1:2 \
                 --advertise-client-urls=http://127.0.0.1:2 --logger=zap --heartbeat-interval=10 --election-timeout=100 \
                 --backend-batch-limit={batch} --backend-batch-interval=1h 2>log &
             until grep -q 'ready to serve client requests\\|published local member' log; do kill -0 $!; sleep 0.02; done
             kill -KILL $!; grep -c 'granted a role to a user' log; rm -r \"$PWD\""
        );
        assert_eq!(lab.sh("node1", &replay), "5", "the users that have their role, with batches of {batch}");
    }
}

#[test]
fn a_member_that_misses_a_user_is_named_and_a_learner_that_does_is_not_promoted() {
    // Only etcd 3.5 can be made to miss a user, so this test ignores QUORATE_TEST_ETCD.
    let source = Etcd::Forky.folder();
    let with = |config| format!("etcd: {{ auth: true, source: {}, config: {{ {config} }} }}", source.display());
    // One member commits after every request, and the other only when a request forces it to.
    let (eager, lazy) = (&with("backend-batch-limit: 1"), &with("backend-batch-interval: 3600000000000"));
    let (lab, both) = (Lab::new(2), ["node1", "node2"]);
    lab.inventory(&["node1"], eager);
    lab.quorate(&["up"]).success();
    lab.inventory(&both, lazy);
    lab.quorate(&["member", "add", "node2"]).success();

    let etcdctl = |words: &str| lab.etcdctl(&["node1"], &words.split(' ').collect::<Vec<_>>()).success();
    let commit = || etcdctl(&format!("lease revoke {}", etcdctl("lease grant 60").stdout.split(' ').nth(1).unwrap()));
    commit();
    commit();
    etcdctl("user add a:secret");
    etcdctl("user add z:secret");
    commit();
    etcdctl("user grant-role z root");
    commit();
    // The lazy member's read buffer then holds `b`, and right behind it `z` without a role.
    etcdctl("--user=z:secret user add b:secret");
    etcdctl("--user=z:secret user add c:secret");
    let has_c = |host| lab.etcdctl(&[host], &["user", "list"]).success().stdout.lines().any(|user| user == "c");
    assert_eq!(both.map(has_c), [true, false]);

    let missed = "1 change";
    lab.quorate_json(&["status"]).exits(1).has_problem(
        "diverged",
        Some("node2"),
        &[missed, "quorate member replace node2"],
    );
    lab.quorate(&["backup"]).success().says("node1").never_says("node2");

    lab.quorate_json(&["member", "replace", "node2", "--yes"]).fails_with(
        1,
        "member-failed",
        &[missed, "remove the learner"],
    );
    assert_eq!(lab.members().len(), 1);

    lab.inventory(&both, eager);
    lab.quorate(&["member", "add", "node2"]).success();
    assert_eq!(both.map(has_c), [true, true]);
    lab.quorate(&["status"]).success();
}
