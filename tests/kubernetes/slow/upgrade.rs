//! `upgrade` moves etcd, Kubernetes and containerd under a cluster in use.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::kubernetes::workload::Workload;
use crate::kubernetes::{
    CONTROL_PLANES, assert_no_bootstrap_token, assert_settled, hosts_with_bridge_network, inventory_of,
    kill_and_finish, save_kubeconfig,
};
use crate::lab::{Lab, required_path};

const HOSTS: [(&str, &str); 3] = [("node1", "ecw"), ("node2", "ecw"), ("node3", "ew")];

#[test]
#[ignore = "needs QUORATE_TEST_KUBERNETES, QUORATE_TEST_OLDER_KUBERNETES and QUORATE_TEST_SLOW, which `make test-slow` sets"]
fn kubernetes_goes_from_1_33_to_1_34_although_the_upgrade_is_killed() {
    let lab = hosts_with_bridge_network(3);
    link_older_source(&lab);
    inventory_of(&lab, &HOSTS, "kubernetes: { source: ./older }");
    lab.quorate(&["up"]).success();
    save_kubeconfig(&lab);
    let workload = Workload::start(&lab, "node3");
    assert_eq!(lab.planned(&["upgrade"]), [""; 0]);
    assert!(lab.sh("node3", "ctr version").contains("2.1.0"));

    inventory_of(&lab, &HOSTS, "kubernetes: { version: 1.35.1 }");
    lab.quorate_json(&["upgrade", "--yes"]).fails_with(4, "no-upgrade", &["first upgrade to 1.34"]);
    inventory_of(&lab, &HOSTS, "kubernetes: { version: 1.34.3 }");
    lab.quorate(&["up", "--dry-run"]).success().warns(&["`quorate upgrade`"]);
    lab.kubectl(&["cordon", "node2"]).success();

    let moments = ["node2: ... the new kube-apiserver", "node1: ... the kubelet", "update kubeadm's ConfigMaps"];
    workload.during(
        "upgrade, killed three times",
        &[CONTROL_PLANES, &["web", "coredns", "kube-proxy"]].concat(),
        || {
            kill_and_finish(&lab, &["upgrade", "--yes"], &moments);
        },
    );
    assert_upgraded(&lab);
    lab.kubectl(&["get", "nodes", "--field-selector=spec.unschedulable=true", "--output=name"])
        .says("node2")
        .never_says("node1");
    lab.controller_sh("ls .quorate/lab/backups/*before-upgrading-kubernetes.db");
    assert_eq!(lab.planned(&["upgrade"]), [""; 0]);
    assert_settled(&lab);

    inventory_of(&lab, &HOSTS, "kubernetes: { source: ./older }");
    lab.quorate_json(&["upgrade", "--yes"]).fails_with(4, "no-upgrade", &["cannot go back"]);
}

fn assert_upgraded(lab: &Lab) {
    let nodes = lab.kubectl(&["get", "nodes", "--output=json"]).success().json();
    for node in nodes["items"].as_array().unwrap().iter().map(|node| &node["status"]["nodeInfo"]) {
        assert!(node["kubeletVersion"].as_str().unwrap().starts_with("v1.34.3"), "{node}");
        assert_ne!(node["containerRuntimeVersion"], json!("containerd://2.1.0+ds1"));
    }
    let images = ["get", "pods", "--namespace=kube-system", "--output=jsonpath={..image}"];
    lab.kubectl_until("every pod is new", &images, |images| {
        images.contains("kube-proxy:v1.34.3") && !images.contains("v1.33")
    });
    for host in lab.hosts() {
        assert!(!lab.sh(host, "ctr version").contains("2.1.0"));
        lab.sh(host, "grep pause:3.10.1 /etc/containerd/config.toml");
        assert_eq!(lab.sh(host, "find /usr/local/bin /etc/containerd /etc/kubernetes -name '*previous*'"), "");
    }
    assert_no_bootstrap_token(lab);
}

/// Only one containerd 2 has a package, so the older source has a copy of it that calls itself 2.1.0.
fn link_older_source(lab: &Lab) {
    let (from, to) = (required_path("QUORATE_TEST_OLDER_KUBERNETES"), lab.path("older"));
    fs::create_dir(&to).unwrap();
    for name in fs::read_dir(&from).unwrap().map(|entry| entry.unwrap().file_name()).filter(|name| name != "containerd")
    {
        symlink(from.join(&name), to.join(&name)).unwrap();
    }
    let program = from.join("containerd").display().to_string();
    lab.controller_sh(&format!(
        r#"LC_ALL=C sed "s/$({program} --version | cut -d' ' -f3 | cut -c1-5)+/2.1.0+/g" {program} >older/containerd"#
    ));
    fs::set_permissions(to.join("containerd"), fs::Permissions::from_mode(0o755)).unwrap();
}
