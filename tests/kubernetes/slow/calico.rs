//! Calico's real pods live through the changes of etcd and Kubernetes, with each datastore.

use std::fs;

use crate::kubernetes::calico_pods::{ETCD_DATASTORE, assert_policy_blocks, link_calico};
use crate::kubernetes::workload::Workload;
use crate::kubernetes::{API_SERVERS, CONTROL_PLANES, inventory_of, kill_and_finish, save_kubeconfig};
use crate::lab::{Lab, eventually, required_path};

const CALICO: &[&str] = &["calico-node", "calico-kube-controllers"];

#[test]
#[ignore = "needs QUORATE_TEST_CALICO_IMAGES, a folder with archives of Calico's images, as well as \
            QUORATE_TEST_CALICO_MANIFESTS, QUORATE_TEST_KUBERNETES and QUORATE_TEST_SLOW"]
fn with_its_data_in_kubernetes_calico_outlasts_every_change() {
    change_everything("", API_SERVERS);
}

#[test]
#[ignore = "needs QUORATE_TEST_CALICO_IMAGES, a folder with archives of Calico's images, as well as \
            QUORATE_TEST_CALICO_MANIFESTS, QUORATE_TEST_KUBERNETES and QUORATE_TEST_SLOW"]
fn with_its_data_in_etcd_calico_outlasts_every_change() {
    change_everything(ETCD_DATASTORE, &[API_SERVERS, CALICO].concat());
}

/// `etcd_clients` are the pods that restart when etcd's members or CAs change.
fn change_everything(datastore: &str, etcd_clients: &[&str]) {
    let lab = Lab::builder().nodes(4).for_kubernetes().boot();
    let calico = link_calico(&lab);
    let list = |hosts: &[(&str, &str)]| {
        inventory_of(&lab, hosts, &calico);
        lab.amend_inventory(datastore);
    };
    list(&[("node1", "ecw"), ("node2", "ecw"), ("node3", "ew")]);
    lab.quorate(&["up"]).success();
    save_kubeconfig(&lab);
    let workload = Workload::start(&lab, "node3");

    list(&[("node1", "cw"), ("node2", "ecw"), ("node3", "ew"), ("node4", "e")]);
    workload.quorate(&["member", "replace", "node1", "--with=node4", "--yes"], etcd_clients);
    workload.quorate(&["certs", "rotate-ca", "--yes"], etcd_clients);
    workload.quorate(&["certs", "rotate-ca", "--finish", "--yes"], etcd_clients);

    list(&[("node2", "ecw"), ("node3", "ew"), ("node4", "e")]);
    save_kubeconfig(&lab);
    let moved = [CONTROL_PLANES, CALICO, &["web", "coredns", "kube-proxy"]].concat();
    workload.quorate(&["node", "remove", "node1", "--yes"], &moved);
    assert_eq!(lab.sh("node1", "find /etc/cni /opt/cni /var/lib/calico -type f 2>/dev/null || true"), "");
    assert_eq!(lab.sh("node1", "nft list ruleset | grep -c cali- || true"), "0");

    lab.quorate(&["backup", "saved.db"]).success();
    upgrade_calico(&lab, &workload, ["node2", "node3"]);
    assert_policy_blocks(&lab, ["node2", "node3"]);

    // The snapshot has the earlier Calico. A restore keeps the version that ran last, whatever the inventory names.
    lab.amend_inventory("calico: { version: 3.32.3 }");
    lab.quorate(&["restore", "saved.db", "--yes"]).success().warns(&["Calico 3.32.2", "`quorate upgrade`"]);
    workload.await_talk();
    lab.assert_pod_network(&["node2", "node3"]);
    assert_calico_version(&lab, "3.32.2");

    rebuild_on_a_new_host(&lab, list);
}

/// Only one release of Calico has been built for the tests, so the newer one is the same under another tag.
fn upgrade_calico(lab: &Lab, workload: &Workload, nodes: [&str; 2]) {
    for manifest in ["calico-etcd.yaml", "calico-vxlan.yaml"] {
        let text = fs::read_to_string(required_path("QUORATE_TEST_CALICO_MANIFESTS").join(manifest)).unwrap();
        lab.write(format!("newer/{manifest}"), text.replace(":v3.32.1", ":v3.32.2"));
    }
    let tag = r#"for image in $(ctr -n k8s.io images list --quiet | grep 'calico/.*:v3.32.1'); do
        ctr -n k8s.io images tag "$image" "${image%1}2"
    done"#;
    nodes.iter().for_each(|host| drop(lab.sh(host, tag)));
    lab.amend_inventory("calico: { version: 3.32.2, source: ./newer }");
    lab.quorate(&["up", "--dry-run"]).success().warns(&["Calico 3.32.1", "`quorate upgrade`"]);
    workload.during("upgrade of Calico, killed", CALICO, || {
        kill_and_finish(lab, &["upgrade", "--yes"], &["wait for Calico's rollout"]);
    });
    assert_calico_version(lab, "3.32.2");
    assert_eq!(lab.planned(&["upgrade"]), [""; 0]);
}

#[track_caller]
fn assert_calico_version(lab: &Lab, version: &str) {
    let images = ["get", "pods", "--namespace=kube-system", "--output=jsonpath={..spec.containers[*].image}"];
    lab.kubectl_until(&format!("Calico's pods are of {version}"), &images, |images| {
        images.split(' ').filter(|image| image.contains("calico/")).all(|image| image.ends_with(version))
    });
}

fn rebuild_on_a_new_host(lab: &Lab, list: impl Fn(&[(&str, &str)])) {
    ["node2", "node3", "node4"].iter().for_each(|host| lab.power_off(host));
    lab.wipe("node1");
    list(&[("node1", "ecw")]);
    lab.quorate(&["restore", "saved.db", "--lost=node2", "--lost=node3", "--lost=node4", "--yes"]).success();
    lab.quorate(&["up"]).success();
    lab.quorate(&["node", "remove", "node2", "node3", "--yes"]).success();
    save_kubeconfig(lab);
    lab.assert_pod_network(&["node1"]);
    // Kubernetes updates the status of Calico's DaemonSet and Deployment in its own time.
    eventually("up has nothing to do", || lab.planned(&["up"]).is_empty());
}
