//! Calico's real pods carry the traffic and enforce policy, with each datastore.

use std::{fs, os::unix::fs::symlink};

use serde_json::json;

use super::{inventory, link_source_without, save_kubeconfig};
use crate::lab::{Lab, eventually, required_path};

/// The lab's etcd may have the leak of watches, for which preflight refuses this datastore.
pub const ETCD_DATASTORE: &str = "{ calico: { datastore: etcd }, preflight: { ignore: [etcd-version] } }";

#[test]
#[ignore = "needs QUORATE_TEST_CALICO_IMAGES, a folder with archives of Calico's images, as well as \
            QUORATE_TEST_CALICO_MANIFESTS and QUORATE_TEST_KUBERNETES"]
fn calico_blocks_what_a_policy_forbids_with_its_data_in_kubernetes() {
    let lab = cluster_with_calico("");
    assert!(!has_calico_keys(&lab));
    assert_policy_blocks(&lab, ["node1", "node2"]);
}

#[test]
#[ignore = "needs QUORATE_TEST_CALICO_IMAGES, a folder with archives of Calico's images, as well as \
            QUORATE_TEST_CALICO_MANIFESTS and QUORATE_TEST_KUBERNETES"]
fn calico_blocks_what_a_policy_forbids_with_its_data_in_etcd() {
    let lab = cluster_with_calico(ETCD_DATASTORE);
    assert!(has_calico_keys(&lab));
    assert_policy_blocks(&lab, ["node1", "node2"]);
}

fn cluster_with_calico(extra_yaml: &str) -> Lab {
    let lab = Lab::builder().nodes(2).for_kubernetes().boot();
    inventory(&lab, &link_calico(&lab));
    lab.amend_inventory(extra_yaml);

    assert_eq!(lab.quorate_json(&["up"]).success().json()["calico"]["state"], "ready");
    save_kubeconfig(&lab);
    lab.assert_nodes_ready(&lab.hosts());
    lab.assert_pod_network(&lab.hosts());
    assert_eq!(lab.planned(&["up"]), [""; 0]);
    lab
}

/// Makes a source folder that has Calico's images too. Returns the settings with which an inventory uses Calico.
pub fn link_calico(lab: &Lab) -> String {
    link_source_without(lab, "");
    for archive in fs::read_dir(required_path("QUORATE_TEST_CALICO_IMAGES")).unwrap().map(Result::unwrap) {
        symlink(archive.path(), lab.path("source/images").join(archive.file_name())).unwrap();
    }
    let calico = json!({ "mode": null, "source": required_path("QUORATE_TEST_CALICO_MANIFESTS") });
    json!({ "kubernetes": { "source": "./source" }, "calico": calico }).to_string()
}

fn has_calico_keys(lab: &Lab) -> bool {
    !lab.etcdctl(&["node1"], &["get", "/calico/", "--prefix", "--keys-only"]).success().stdout.is_empty()
}

/// Starts a server on one node and two clients on another, and asserts that a policy lets only one of them through.
pub fn assert_policy_blocks(lab: &Lab, [one, another]: [&str; 2]) {
    for (pod, host) in [("server", one), ("friend", another), ("stranger", another)] {
        lab.run_pod(pod, Some(host));
    }
    let address = lab.kubectl(&["get", "pod", "server", "--output=jsonpath={.status.podIP}"]).success().stdout;
    let url = format!("http://{address}:8080/hostname");
    let reaches = |pod| lab.kubectl(&["exec", pod, "--", "timeout", "2", "wget", "-q", "-O", "-", &url]).ok();
    eventually("both pods reach the server", || reaches("friend") && reaches("stranger"));

    let selector = |pod: &str| json!({ "matchLabels": { "lab-probe": pod } });
    let policy = json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": { "name": "only-friends" },
        "spec": { "podSelector": selector("server"), "ingress": [{ "from": [{ "podSelector": selector("friend") }] }] },
    });
    lab.write("policy.json", policy.to_string());
    lab.kubectl(&["create", "--filename=policy.json"]).success();
    eventually("the policy blocks the stranger alone", || !reaches("stranger") && reaches("friend"));
    lab.kubectl(&["delete", "--filename=policy.json"]).success();
    eventually("the stranger reaches the server again", || reaches("stranger"));
}
