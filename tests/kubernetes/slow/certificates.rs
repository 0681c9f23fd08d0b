//! `certs list` and `certs renew` cover Kubernetes, before and after its certificates have expired.

use std::collections::BTreeSet;

use crate::kubernetes::workload::Workload;
use crate::kubernetes::{CONTROL_PLANES, assert_settled, hosts_with_bridge_network, inventory_of, save_kubeconfig};
use crate::lab::{Lab, eventually};

const KUBELET: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";

#[test]
#[ignore = "needs QUORATE_TEST_KUBERNETES and QUORATE_TEST_SLOW, which `make test-slow` sets"]
fn certificates_are_renewed_in_a_cluster_in_use_and_in_one_that_they_have_stopped() {
    let lab = hosts_with_bridge_network(3);
    inventory_of(&lab, &[("node1", "ecw"), ("node2", "ecw"), ("node3", "ew")], "");
    lab.quorate(&["up"]).success();
    save_kubeconfig(&lab);
    let workload = Workload::start(&lab, "node3");

    let before = fingerprints(&lab);
    workload.quorate(&["certs", "renew"], CONTROL_PLANES);
    assert!(before.len() == 17 && before.is_disjoint(&fingerprints(&lab)), "{before:#?}");
    assert_eq!(listed(&lab, true).len(), 2 + before.len());
    assert_settled(&lab);

    lab.hosts().iter().for_each(|host| expire(&lab, host));
    eventually("no API server is trusted", || !lab.kubectl(&["get", "nodes"]).ok());
    assert!(
        listed(&lab, false)
            .is_superset(&["node1 kubernetes/scheduler.conf", "node3 kubernetes/kubelet"].map(String::from).into())
    );
    lab.quorate_json(&["status"])
        .exits(1)
        .has_problem("api-server-down", Some("node1"), &["expired", "`quorate certs renew`"])
        .has_problem("node-not-ready", Some("node3"), &["expired", "`quorate certs renew`"]);
    lab.quorate(&["certs", "renew"]).success();
    assert_settled(&lab);
    lab.assert_pod_network(&lab.hosts());
    lab.sh("node1", "kubectl --kubeconfig /etc/kubernetes/admin.conf get nodes");
}

fn listed(lab: &Lab, valid: bool) -> BTreeSet<String> {
    let list = lab.quorate_json(&["certs", "list"]).success().json();
    let entries = list["certificates"].as_array().unwrap().iter().filter(|entry| entry["valid"] == valid);
    let names =
        entries.map(|entry| format!("{} {}", entry["host"].as_str().unwrap_or("-"), entry["kind"].as_str().unwrap()));
    names.filter(|name| name.contains("kubernetes/")).collect()
}

/// The checksum of every file that holds one of Kubernetes' certificates, apart from the CAs.
fn fingerprints(lab: &Lab) -> BTreeSet<String> {
    let script = format!(
        "cd /etc/kubernetes; cksum {KUBELET} pki/apiserver.crt pki/*kubelet-client.crt pki/front-proxy-client.crt \
         *admin.conf controller-manager.conf scheduler.conf"
    );
    lab.hosts()
        .iter()
        .flat_map(|host| lab.try_sh(host, &script).stdout.lines().map(String::from).collect::<Vec<_>>())
        .collect()
}

/// Gives the node's keys certificates that ended yesterday, and restarts what has read them.
fn expire(lab: &Lab, host: &str) {
    let expired = |pem: String| {
        lab.write("leaf.crt", pem + "\n");
        let signer = "-CA .quorate/lab/kubernetes/ca.crt -CAkey .quorate/lab/kubernetes/ca.key";
        lab.controller_sh("openssl x509 -in leaf.crt -noout -pubkey >leaf.pub");
        lab.controller_sh(&format!("openssl x509 -new -subj /CN=old -force_pubkey leaf.pub {signer} -days -1")) + "\n"
    };
    let pem = lab.sh(host, &format!("cat {KUBELET}"));
    let key = &pem[pem.find("-----END CERTIFICATE-----\n").unwrap() + 26..];
    lab.put(host, KUBELET, format!("{}{key}\n", expired(pem.clone())));
    if lab.try_sh(host, "test -e /etc/kubernetes/admin.conf").ok() {
        for path in ["apiserver", "apiserver-kubelet-client"].map(|name| format!("/etc/kubernetes/pki/{name}.crt")) {
            lab.put(host, &path, expired(lab.sh(host, &format!("cat {path}"))));
        }
        for path in ["admin", "controller-manager", "scheduler"].map(|name| format!("/etc/kubernetes/{name}.conf")) {
            let pem = lab.sh(host, &format!("sed -n 's/.*client-certificate-data: //p' {path} | base64 -d"));
            lab.put(host, "/run/leaf.crt", expired(pem));
            lab.sh(
                host,
                &format!(r#"sed -i "s|\(client-certificate-data: \).*|\1$(base64 -w0 /run/leaf.crt)|" {path}"#),
            );
        }
    }
    lab.sh(host, "systemctl restart kubelet quorate-api-proxy");
}
