//! `quorate adopt` takes over clusters that other tools have installed, while their clients go on working.

mod recovery;
mod refusals;

use serde_json::{Value, json};

use crate::lab::foreign::{Foreign, KUBESPRAY_UNIT, OLD_PKI, SERVICE_NAME};
use crate::lab::{Etcd, Lab, Run, eventually, required_path};

const THREE: [&str; 3] = ["node1", "node2", "node3"];
const ADOPT: [&str; 2] = ["adopt", "--yes"];

#[track_caller]
fn assert_nothing_left_to_do(lab: &Lab, hosts: &[&str]) {
    lab.assert_healthy(hosts.len());
    assert_eq!(lab.planned(&["up"]), [""; 0]);
    assert_eq!(lab.planned(&["adopt"]), [""; 0]);
    for host in hosts {
        assert_eq!(lab.sh(host, "ps -o user= -C etcd; systemctl is-enabled etcd"), "etcd\nenabled");
    }
}

fn config(lab: &Lab, host: &str) -> Value {
    serde_yaml::from_str(&lab.sh(host, "cat /etc/etcd/etcd.yaml")).unwrap()
}

/// Asks the member for its version under `SERVICE_NAME`, as the old client with this certificate.
fn serves_old_client(lab: &Lab, host: &str, name: &str) -> bool {
    let files = format!("--cacert {OLD_PKI}/ca.crt --cert {OLD_PKI}/{name}.crt --key {OLD_PKI}/{name}.key");
    let address = format!("--resolve {SERVICE_NAME}:2379:{} https://{SERVICE_NAME}:2379/version", lab.ip(host));
    lab.try_controller_sh(&format!("curl -fsm10 {files} {address}")).ok()
}

#[test]
fn kubesprays_cluster_keeps_its_ids_users_settings_and_clients() {
    let lab = Lab::new(4);
    let old = Foreign::kubespray(&lab, &THREE);
    let users = "user add root --no-password; user grant-role root root; user add app --no-password; role add app; \
                 role grant-permission app --prefix readwrite /; user grant-role app app; auth enable";
    users.split("; ").for_each(|words| drop(old.etcdctl("node1", &words.split(' ').collect::<Vec<_>>()).success()));
    lab.inventory(&THREE, "hosts: { node1: { roles: [etcd, control-plane] } }");
    assert!(old.opens_a_peer_port());
    let (identity, before) = (old.identity(), lab.fingerprints(&THREE));
    lab.quorate_json(&["status"]).exits(1).has_problem("no-cluster", None, &["`quorate adopt`"]);
    lab.quorate(&["up"]).exits(3).says("quorate adopt").never_says("systemctl disable");

    let writer = old.writer();
    let found = lab.quorate_json(&["adopt", "--dry-run"]).success().json()["found"].take();
    assert_eq!(
        [&found["installer"], &found["auth"], &found["ca"]["further_cas"]],
        [&json!("kubespray"), &json!(true), &json!(["other"])]
    );
    let controller = lab.controller_sh("ip -o route get 192.0.2.11 | sed 's/.* src //; s/ .*//'");
    assert!(found["clients"].as_array().unwrap().iter().any(|it| it["address"] == controller), "{found:#}");
    lab.quorate_json(&["adopt"]).fails_with(4, "not-confirmed", &[]);
    lab.assert_unchanged(&before);
    assert!(!lab.path(".quorate/lab/pki").exists());

    lab.quorate(&ADOPT).success();
    writer.stop().assert_kept(&lab, &THREE);
    assert_eq!(old.identity(), identity);
    assert!(!old.opens_a_peer_port());
    old.etcdctl("node2", &["put", "outside-its-prefix", "x"]).failure();
    assert_eq!(
        lab.sh("node1", "cat /etc/etcd/before-quorate/etc/systemd/system/etcd.service"),
        KUBESPRAY_UNIT.trim_end()
    );
    lab.controller_sh("ls .quorate/lab/backups/*before-adopting.db");
    assert_nothing_left_to_do(&lab, &THREE);

    // The members themselves record what was carried over, so the state folder's own record is not needed.
    lab.controller_sh("rm .quorate/lab/state.json");
    lab.amend_inventory("hosts: { node4: { address: 192.0.2.14, roles: [etcd] } }");
    lab.quorate(&["member", "add", "node4"]).success();
    lab.quorate(&["certs", "renew"]).success();
    for host in ["node1", "node4"] {
        assert!(serves_old_client(&lab, host, "admin") && serves_old_client(&lab, host, "stranger"), "{host}");
        let config = config(&lab, host);
        assert_eq!([&config["quota-backend-bytes"], &config["election-timeout"]], [4_294_967_296_u64, 5000]);
    }

    // kubespray runs again, and writes its unit.
    lab.put("node2", "/etc/systemd/system/etcd.service", KUBESPRAY_UNIT);
    lab.sh("node2", "systemctl daemon-reload");
    let status = lab.quorate_json(&["status"]).success().has_problem("old-installer", None, &["etcd_cluster_setup"]);
    status.has_problem("old-installer", Some("node2"), &["`quorate up`"]);
    THREE.iter().for_each(|host| drop(lab.sh(host, "mv /etc/etcd.env /root")));
    lab.amend_inventory("{ pki: { further_cas: false }, etcd: { config: { quota-backend-bytes: 3000000000 }, unset_config: [heartbeat-interval] } }");
    lab.quorate(&["up"]).success();
    lab.quorate(&["status"]).success().never_says("old-installer");
    assert!(serves_old_client(&lab, "node2", "admin") && !serves_old_client(&lab, "node2", "stranger"));
    let config = config(&lab, "node2");
    assert_eq!(
        [&config["quota-backend-bytes"], &config["heartbeat-interval"]],
        [&json!(3_000_000_000_u64), &Value::Null]
    );
}

#[test]
fn a_package_s_cluster_serves_plain_http_until_that_is_turned_off_and_can_be_upgraded() {
    let lab = Lab::new(3);
    let old = Foreign::debian_package(&lab, &THREE);
    lab.inventory(&THREE, "");
    let (identity, writer) = (old.identity(), old.writer());
    lab.quorate(&ADOPT).success();
    assert_nothing_left_to_do(&lab, &THREE);
    assert_eq!(
        lab.sh("node1", "/usr/local/bin/etcd --version | sed 1q"),
        format!("etcd Version: {}", Etcd::Bookworm.version())
    );
    assert_eq!(
        [&config(&lab, "node1")["snapshot-count"], &config(&lab, "node1")["data-dir"]],
        [&json!(7000), &json!("/var/lib/etcd/default")]
    );
    assert!(!old.opens_a_peer_port());
    // This release loses plain gRPC on a port that it shares with TLS at most starts, unless the unit prevents that.
    for host in THREE {
        old.etcdctl(host, &["put", "over-grpc", host]).success();
        lab.sh(host, r#"etcdctl get over-grpc; curl -fsm10 localhost:2379/v3/kv/range -d '{"key":"eA=="}'"#);
    }
    let status = lab.quorate_json(&["status"]).has_problem("plain-http", None, &["etcd.plain_http"]);
    status.has_problem("old-installer", None, &["purge"]);

    THREE.iter().for_each(|host| {
        drop(lab.sh(host, "rm /usr/bin/etcd* /usr/lib/systemd/system/etcd.service /etc/default/etcd"))
    });
    lab.quorate(&["upgrade", "--yes"]).success();
    writer.stop().assert_kept(&lab, &THREE);
    assert_eq!(old.identity(), identity);
    old.etcdctl("node1", &["member", "list"]).says(&old.url("node3"));
    lab.sh("node2", "curl -fsm10 http://localhost:2379/version");

    lab.amend_inventory("etcd: { plain_http: false }");
    lab.quorate(&["up", "--yes"]).success();
    assert!(!lab.try_sh("node2", "curl -fsm10 http://localhost:2379/version").ok());
    assert_eq!(lab.assert_healthy(3)["problems"], json!([]));
    // An inventory that is silent opens nothing again.
    lab.amend_inventory("etcd: { plain_http: null }");
    assert_eq!(lab.planned(&["up"]), [""; 0]);
}

#[test]
fn a_lone_member_on_localhost_is_adopted_with_roots_password_and_can_grow() {
    let lab = Lab::new(2);
    Foreign::debian_package(&lab, &["node1"]);
    lab.sh(
        "node1",
        "etcdctl put kept yes; etcdctl user add root:secret; etcdctl user grant-role root root; etcdctl auth enable",
    );
    lab.inventory(&["node1"], &format!("etcd: {{ source: {} }}", Etcd::Bookworm.folder().display()));
    lab.quorate_json(&ADOPT).fails_with(4, "not-adoptable", &["QUORATE_ETCD_PASSWORD"]);
    let adopt = Run::of(lab.controller(crate::lab::QUORATE).env("QUORATE_ETCD_PASSWORD", "secret").args(ADOPT));
    adopt.success().warns(&["a cluster of 1"]);
    assert_nothing_left_to_do(&lab, &["node1"]);
    assert_eq!(lab.sh("node1", "etcdctl --user root:secret get kept --print-value-only"), "yes");
    lab.sh("node1", "! etcdctl get kept");

    lab.amend_inventory("hosts: { node2: { address: 192.0.2.12, roles: [etcd] } }");
    // With auth on, preflight objects to this old release.
    lab.quorate(&["up", "--ignore=etcd-version"]).success();
    lab.assert_replicates(&["node1", "node2"]);
}

#[test]
#[ignore = "needs QUORATE_TEST_KUBERNETES and QUORATE_TEST_SLOW, which `make test-slow` sets"]
fn an_api_server_keeps_serving_while_etcdadms_cluster_is_adopted_and_is_left_alone() {
    let lab = Lab::new(3);
    let old = Foreign::etcdadm(&lab, &THREE);
    lab.install_kubernetes("node1", &required_path("QUORATE_TEST_KUBERNETES"));
    let (cert, key) = ("/etc/etcd/pki/apiserver-etcd-client.crt", "/etc/etcd/pki/apiserver-etcd-client.key");
    [(cert, "old/admin.crt"), (key, "old/admin.key")]
        .into_iter()
        .for_each(|(to, from)| lab.put("node1", to, lab.read(from)));
    let external = json!({ "endpoints": [old.url("node1"), old.url("node2")], "caFile": "/etc/etcd/pki/ca.crt", "certFile": cert, "keyFile": key });
    let kubeadm = format!(
        "apiVersion: kubeadm.k8s.io/v1beta4\nkind: InitConfiguration\nlocalAPIEndpoint: {{ advertiseAddress: 192.0.2.11 }}\n---\n\
         apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\netcd: {{ external: {external} }}\n"
    );
    lab.put("node1", "/etc/kubernetes/quorate-kubeadm.yaml", kubeadm);
    lab.start_api_server("node1");
    let of_kubernetes = || {
        lab.sh("node1", "systemctl show -p InvocationID kube-apiserver; ls /etc/calico || :; find /etc/kubernetes -type f -exec cksum {} +")
    };
    let before = of_kubernetes();

    lab.inventory(&THREE, "hosts: { node1: { roles: [etcd, control-plane] } }");
    let written = std::thread::scope(|scope| {
        let adopting = scope.spawn(|| lab.quorate(&ADOPT).success());
        let names = (0..).map(|number| format!("during-{number}")).take_while(|_| !adopting.is_finished());
        let written = names.inspect(|name| {
            // etcd fails the writes that are under way at a member that stops.
            let created = |_| {
                let run = lab.kubectl(&["create", "configmap", name]);
                run.ok() || run.stderr.contains("already exists")
            };
            assert!((0..3).any(created), "the API server has failed three writes in a row");
        });
        written.collect::<Vec<_>>()
    });
    assert_nothing_left_to_do(&lab, &THREE);
    eventually("the API server takes a write", || lab.kubectl(&["create", "configmap", "after"]).ok());
    let keys =
        lab.etcdctl(&["node3"], &["get", "/registry/configmaps/default/", "--prefix", "--keys-only"]).success().stdout;
    assert!(!written.is_empty() && written.iter().all(|name| keys.contains(&format!("/{name}\n"))), "{keys}");
    assert_eq!(of_kubernetes(), before);
    assert_eq!(
        lab.sh("node2", "cat /etc/etcd/before-quorate/etc/etcd/pki/server.key"),
        lab.read("old/node2.key").trim_end()
    );
    lab.quorate_json(&["member", "remove", "node1", "node2", "--yes"]).fails_with(4, "api-server", &["node1"]);
}
