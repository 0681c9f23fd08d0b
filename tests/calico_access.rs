//! What the hand-off gives Calico's hosts, what that opens, and how it follows the members.

use serde_json::json;

use crate::lab::{Lab, Run};

const ROLES: &str = "
hosts:
  node1: { roles: [etcd, control-plane] }
  node2: { address: 192.0.2.12, roles: [worker] }
";

/// etcdctl with the three files that Calico has on `host`.
fn as_calico(lab: &Lab, host: &str, endpoint: &str, args: &[&str]) -> Run {
    for file in ["ca.crt", "calico.crt", "calico.key"] {
        lab.write(format!("taken/{file}"), lab.sh(host, &format!("cat /etc/calico/pki/{file}")));
    }
    let mut etcdctl = lab.bare_etcdctl();
    etcdctl.args([
        "--cacert=taken/ca.crt",
        "--cert=taken/calico.crt",
        "--key=taken/calico.key",
        "--endpoints",
        endpoint,
    ]);
    Run::of(etcdctl.args(args))
}

fn serial(lab: &Lab, host: &str, cert: &str) -> String {
    lab.sh(host, &format!("openssl x509 -noout -serial -in {cert}"))
}

#[test]
fn calicos_key_opens_its_own_prefix_and_nothing_else() {
    let lab = Lab::new(2);
    lab.inventory(&["node1"], ROLES);

    // The CA of an etcd that kubeadm runs itself.
    lab.put("node1", "/etc/kubernetes/pki/etcd/ca.crt", "theirs");
    let before = lab.fingerprints(&["node1", "node2"]);
    lab.quorate_json(&["up"]).fails_with(3, "existing", &["/etc/kubernetes/pki/etcd/ca.crt"]);
    lab.assert_unchanged(&before);
    lab.sh("node1", "rm -r /etc/kubernetes");

    let before = lab.fingerprints(&["node1", "node2"]);
    lab.quorate(&["up", "--dry-run"]).success().says("a new certificate for calico and kube-apiserver");
    lab.assert_unchanged(&before);
    lab.quorate(&["up"]).success().says("kubeadm init --config").says("calico apply --kubeconfig");
    let handoff = &lab.quorate_json(&["status"]).success().json()["calico"];
    let hosts = json!([{ "name": "node1", "ok": true }, { "name": "node2", "ok": true }]);
    assert_eq!((&handoff["state"], &handoff["hosts"]), (&json!("prepared"), &hosts));

    let endpoint = lab.endpoint("node1");
    let calico = |args: &[&str]| as_calico(&lab, "node2", &endpoint, args);
    calico(&["put", "/calico/key", "value"]).success();
    calico(&["get", "/calico/key"]).success().says("value");
    lab.etcdctl(&["node1"], &["put", "/registry/secrets/a", "hush"]).success();
    let id = &lab.members()[0].id;
    for forbidden in [
        &["get", "/registry/", "--prefix"][..],
        &["put", "/registry/secrets/a", "mine"],
        &["snapshot", "save", "taken.db"],
        &["member", "add", "mine", "--learner", "--peer-urls=https://192.0.2.12:2380"],
        &["member", "remove", id],
    ] {
        calico(forbidden).failure().says("permission denied").never_says("hush");
    }
    let peer_port = |cert: &str| {
        lab.try_sh(
            "node1",
            &format!("curl -fsSk --http1.1 --cert {cert}.crt --key {cert}.key https://192.0.2.11:2380/members"),
        )
    };
    peer_port("/etc/etcd/pki/peer").success().says("node1");
    peer_port("/etc/calico/pki/calico").failure().never_says("node1");
    assert_eq!(
        lab.sh("node2", "stat -c '%U %a' /etc/calico/pki/calico.key; ls /etc/kubernetes 2>/dev/null || :"),
        "root 600"
    );

    let before = lab.fingerprints(&["node1", "node2"]);
    for command in [&["up", "--json"][..], &["calico", "apply", "--json"]] {
        let result = lab.quorate(command).success().json();
        assert_eq!((&result["steps"], &result["calico"]["state"]), (&json!([]), &"prepared".into()));
    }
    lab.assert_unchanged(&before);

    // Renewal and a change of CA both reach the hosts, and the state folder's copy for the Secret.
    let secret = || lab.read(".quorate/lab/handoff/calico/calico.crt");
    for command in [&["certs", "renew"][..], &["certs", "rotate-ca", "--yes"]] {
        let before = (serial(&lab, "node2", "/etc/calico/pki/calico.crt"), secret());
        lab.quorate(command).success().warns(&["restart", "kube-apiserver", "node1"]);
        assert!(serial(&lab, "node2", "/etc/calico/pki/calico.crt") != before.0 && secret() != before.1);
        calico(&["get", "/calico/key"]).success().says("value");
    }
}

#[test]
fn the_hand_off_asks_for_auth_proves_its_way_and_never_blocks_a_member() {
    let lab = Lab::new(3);
    lab.inventory(&["node1"], "");
    lab.quorate(&["up"]).success().says("control-plane").never_says("calico.mode");
    assert_eq!(lab.quorate_json(&["up"]).success().json()["calico"]["state"], "skipped");
    lab.inventory(&["node1"], &format!("{ROLES}calico: {{ mode: off }}"));
    lab.quorate(&["calico", "apply"]).success().says("calico.mode");
    assert_eq!(lab.quorate_json(&["calico", "apply"]).success().json()["calico"]["state"], "skipped");

    lab.inventory(&["node1"], ROLES);
    let before = lab.fingerprints(&["node1", "node2"]);
    lab.quorate_json(&["up"]).fails_with(4, "no-auth", &["etcd.auth: true"]);
    lab.assert_unchanged(&before);
    let inventory = format!("{ROLES}etcd: {{ auth: true }}");
    lab.inventory(&["node1"], &inventory);
    lab.quorate(&["calico", "apply"]).success();
    lab.etcdctl(&["node1"], &["auth", "status"]).success().says("Status: true");

    // A check that has failed is made again, though no file differs any more.
    lab.sh("node2", "rm /etc/calico/calicoctl.cfg");
    lab.block("node1", "ip saddr 192.0.2.12 tcp dport 2379 reject with tcp reset");
    for _ in 0..2 {
        lab.quorate_json(&["calico", "apply"]).fails_with(1, "calico-reach", &["node2", "node1", "2379/tcp"]);
    }
    lab.unblock("node1");
    lab.quorate(&["calico", "apply"]).success();

    // What is no concern of the hand-off leaves its hosts alone.
    for command in [&["backup"][..], &["defrag"], &["restart", "--yes"]] {
        lab.quorate(&[command, &["-v"]].concat()).success().says("node1 read files").never_says("node2");
    }

    lab.block("node2", "tcp dport 22 reject with tcp reset");
    lab.inventory(&["node1", "node3"], &inventory);
    lab.quorate(&["member", "add", "node3"]).success().warns(&["node2", "quorate calico apply"]);
    assert_eq!(lab.members().len(), 2);
    let knows_node3 = |host| lab.sh(host, "cat /etc/calico/calicoctl.cfg").contains(&lab.endpoint("node3"));
    assert!(knows_node3("node1") && !knows_node3("node2"));
    assert!(lab.read(".quorate/lab/handoff/kubeadm.yaml").contains(&lab.endpoint("node3")));
    lab.quorate_json(&["calico", "apply"]).fails_with(1, "calico-incomplete", &["node2"]);

    lab.unblock("node2");
    let status = lab.quorate_json(&["status"]).success().has_problem("calico-outdated", Some("node2"), &[]).json();
    assert_eq!(status["calico"]["state"], "degraded");
    lab.quorate(&["calico", "apply"]).success();
    assert!(knows_node3("node2"));

    // A host that is a control plane no longer must not keep the key that opens everything.
    lab.inventory(&["node1", "node3"], &inventory.replace("etcd, control-plane", "etcd"));
    lab.quorate_json(&["up"]).fails_with(4, "not-confirmed", &[]).says("remove the API server's access to etcd");
    lab.quorate(&["up", "--yes"]).success();
    assert_eq!(lab.sh("node1", "find /etc/kubernetes -type f; ls /etc/calico 2>/dev/null || :"), "");
}

#[test]
fn a_client_of_the_hand_off_is_not_cut_off_unasked_even_with_calico_off() {
    let lab = Lab::new(1);
    let inventory = |more: &str| {
        lab.inventory(&["node1"], &format!("hosts: {{ node1: {{ roles: [etcd, control-plane] }} }}\n{more}"))
    };
    let read_as_api_server = format!(
        "cd /etc/kubernetes/pki; etcdctl --endpoints={} --cacert=etcd/ca.crt --cert=apiserver-etcd-client.crt \
         --key=apiserver-etcd-client.key get /registry/",
        lab.endpoint("node1")
    );
    inventory("");
    lab.quorate(&["up"]).success();

    let manifest = format!("    - --etcd-servers={}\n", lab.endpoint("node1"));
    lab.put("node1", "/etc/kubernetes/manifests/kube-apiserver.yaml", manifest);
    inventory("etcd: { client_port: 2479 }");
    lab.quorate_json(&["up", "--yes"]).fails_with(4, "api-server", &["API server on node1", "no member", ":2479"]);
    lab.sh("node1", "sed -i 's|$|,https://192.0.2.11:2479|' /etc/kubernetes/manifests/kube-apiserver.yaml");
    lab.quorate(&["up", "--dry-run"]).success().never_warns(&["no member"]);
    lab.sh("node1", "rm /etc/kubernetes/manifests/kube-apiserver.yaml");
    inventory("etcd: { client_port: 2479 }\ncalico: { mode: 'off' }");
    lab.quorate(&["up", "--dry-run"]).success().warns(&["calico.mode is off", "no member", ":2479"]);

    inventory("calico: { mode: 'off' }");
    lab.quorate(&["up"]).success();
    lab.quorate(&["certs", "rotate-ca", "--yes"]).success();
    lab.quorate_json(&["certs", "rotate-ca", "--finish", "--yes"]).fails_with(4, "rotation-unfinished", &["node1"]);
    lab.sh("node1", &read_as_api_server);
}
