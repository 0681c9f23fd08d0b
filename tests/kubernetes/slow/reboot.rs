//! Nodes reboot under a cluster in use.

use crate::kubernetes::workload::Workload;
use crate::kubernetes::{CONTROL_PLANES, assert_settled, hosts_with_bridge_network, inventory_of, save_kubeconfig};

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
