//! Nodes reboot under a cluster in use.

use crate::kubernetes::workload::Workload;
use crate::kubernetes::{CONTROL_PLANES, assert_settled, hosts_with_bridge_network, inventory_of, save_kubeconfig};
use crate::lab::eventually;

#[test]
#[ignore = "needs QUORATE_TEST_KUBERNETES and QUORATE_TEST_SLOW, which `make test-slow` sets"]
fn each_node_is_drained_before_its_reboot_and_takes_pods_again_afterwards() {
    let lab = hosts_with_bridge_network(3);
    // containerd's shims ignore SIGTERM, so a shutdown would otherwise wait 90 s for them.
    for host in lab.hosts() {
        lab.put(host, "/etc/systemd/system.conf.d/stop.conf", "[Manager]\nDefaultTimeoutStopSec=5\n");
        lab.sh(host, "systemctl daemon-reload");
    }
    inventory_of(&lab, &[("node1", "ecw"), ("node2", "ecw"), ("node3", "ew")], "");
    lab.quorate(&["up"]).success();
    save_kubeconfig(&lab);
    let workload = Workload::start(&lab, "node3");
    lab.quorate(&["member", "move-leader", "node2"]).success();

    workload.during(
        "reboot of both control planes",
        &[CONTROL_PLANES, &["web", "coredns", "kube-proxy"]].concat(),
        || {
            let reboot = lab.spawn_quorate(&["reboot", "node1", "node2", "--yes"]);
            for (host, other) in [("node1", "node2"), ("node2", "node1")] {
                lab.await_shutdown(host);
                let kubectl =
                    |words: &[&str]| lab.kubectl(&[&[&*format!("--context=lab-{other}")], words].concat()).success();
                kubectl(&["get", "node", host]).says("SchedulingDisabled");
                kubectl(&["get", "node", other]).never_says("SchedulingDisabled");
                kubectl(&["get", "pods", "--selector=app=web", "--output=wide"]).never_says(host);
                lab.power_on(host);
            }
            reboot.wait().success();
        },
    );
    lab.kubectl(&["get", "nodes"]).success().never_says("SchedulingDisabled");
    assert_settled(&lab);
}

#[test]
#[ignore = "needs QUORATE_TEST_KUBERNETES and QUORATE_TEST_SLOW, which `make test-slow` sets"]
fn a_drained_node_takes_pods_again_if_its_reboot_would_now_cost_the_quorum() {
    let lab = hosts_with_bridge_network(3);
    inventory_of(&lab, &[("node1", "ec"), ("node2", "ew"), ("node3", "ew")], "");
    lab.quorate(&["up"]).success();
    save_kubeconfig(&lab);
    let kubectl = |words: &str| lab.kubectl(&Vec::from_iter(words.split(' '))).success();
    let jsonpath = "{.items[0].metadata.name},{.items[0].spec.nodeName}";
    let place = kubectl(&format!("-n kube-system get pods -l k8s-app=kube-dns -o jsonpath={jsonpath}")).stdout;
    let (pod, host) = place.trim().split_once(',').unwrap();
    let set_finalizers = |list: &str| {
        kubectl(&format!(r#"-n kube-system patch pod {pod} --type=merge -p {{"metadata":{{"finalizers":{list}}}}}"#))
    };

    // A finalizer holds up the drain while another member fails.
    set_finalizers(r#"["example.com/hold"]"#);
    let etcd = lab.etcd_processes(&[host]);
    let reboot = lab.spawn_quorate(&["reboot", host, "--yes", "--json"]);
    eventually("the node is cordoned", || kubectl("get nodes").stdout.contains("SchedulingDisabled"));
    lab.sh(if host == "node3" { "node2" } else { "node3" }, "systemctl stop etcd");
    set_finalizers("null");

    reboot.wait().fails_with(1, "would-lose-quorum", &[]);
    kubectl("get nodes").never_says("SchedulingDisabled");
    assert_eq!(lab.etcd_processes(&[host]), etcd);
}
