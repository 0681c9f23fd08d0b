//! A failed installation ends with its cause, and the next `up` finishes it once that cause is gone.

use super::{hosts_with_bridge_network, install_containerd, inventory, link_source_without, save_kubeconfig};
use crate::lab::Run;

#[test]
#[ignore = "needs QUORATE_TEST_KUBERNETES, which `make test` sets where there is micromamba"]
fn each_failure_names_its_cause_and_a_containerd_that_was_there_is_used_and_kept() {
    let lab = hosts_with_bridge_network(2);
    install_containerd(&lab, "node2");
    let containerd = || lab.sh("node2", "systemctl show --property=MainPID containerd; cksum /etc/containerd/*.toml");
    let before = containerd();

    let up = |extra_yaml: &str, arguments: &[&str]| -> Run {
        inventory(&lab, "kubernetes: { source: ./source }");
        lab.amend_inventory(extra_yaml);
        lab.quorate_json(&[&["up"], arguments].concat())
    };
    let only_node1 = "hosts: { node2: null }";
    link_source_without(&lab, "kube-scheduler.tar");
    up(only_node1, &[]).fails_with(3, "preflight", &[]).says("the image kube-scheduler");
    up(only_node1, &["--ignore=images"])
        .fails_with(1, "kubeadm", &[])
        .says("failed to pull image registry.k8s.io/kube-scheduler");

    // node1 has this image by now, and node2 has not.
    link_source_without(&lab, "kube-proxy.tar");
    let up = |extra_yaml: &str, arguments: &[&str]| up(extra_yaml, &[arguments, &["--ignore=images"]].concat());
    let bad_kubelet = "kubernetes: { config: { KubeletConfiguration: { cpuManagerPolicy: fastest } } }";
    up(bad_kubelet, &[]).fails_with(1, "kubeadm", &["kubelet keeps exiting"]).says("fastest");

    let bad_argument = "{ apiServer: { extraArgs: [{ name: no-such-flag, value: 1 }] } }";
    up(&format!("kubernetes: {{ config: {{ ClusterConfiguration: {bad_argument} }} }}"), &[])
        .fails_with(1, "kubeadm", &["kube-apiserver keeps exiting"])
        .says("unknown flag: --no-such-flag");

    lab.block("node1", "ip saddr 192.0.2.12 tcp dport 6443 drop");
    up("", &[]).fails_with(3, "preflight", &[]).says("6443");
    up("", &["--ignore=flow", "--timeout=20s"]).fails_with(1, "kubeadm", &[]).says("cannot connect to 192.0.2.11:6443");
    lab.unblock("node1");

    up("", &[]).fails_with(1, "pod-network", &["kubernetes.source"]).says("registry.k8s.io/kube-proxy");

    link_source_without(&lab, "");
    up("", &[]).success();
    save_kubeconfig(&lab);
    lab.assert_nodes_ready(&lab.hosts());
    lab.quorate(&["reset", "--yes"]).success();
    assert_eq!(containerd(), before);
}
