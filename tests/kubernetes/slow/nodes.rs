//! Nodes come and go, and a changed `kubernetes.config` reaches them.

use crate::kubernetes::workload::Workload;
use crate::kubernetes::{
    API_SERVERS, CONTROL_PLANES, assert_settled, hosts_with_bridge_network, inventory_of, kill_and_finish,
    save_kubeconfig,
};
use crate::lab::Lab;

const THREE: [(&str, &str); 3] = [("node1", "ecw"), ("node2", "ecw"), ("node3", "ew")];
/// The pods that a drain moves, and the one that leaves with its node.
const MOVED: [&str; 3] = ["web", "coredns", "kube-proxy"];

#[test]
#[ignore = "needs QUORATE_TEST_KUBERNETES and QUORATE_TEST_SLOW, which `make test-slow` sets"]
fn nodes_are_added_wiped_and_removed_dead_or_alive() {
    let lab = hosts_with_bridge_network(4);
    inventory_of(&lab, &[("node1", "ecw"), ("node3", "w")], "");
    lab.quorate(&["up"]).success();
    save_kubeconfig(&lab);
    let workload = Workload::start(&lab, "node3");
    lab.quorate_json(&["node", "remove", "node1", "--yes"]).fails_with(4, "api-server", &["no control plane"]);
    lab.quorate_json(&["node", "remove", "node9", "--yes"]).fails_with(2, "not-a-node", &["node9"]);

    inventory_of(&lab, &[("node1", "ecw"), ("node2", "c"), ("node3", "w"), ("node4", "w")], "");
    workload.quorate(&["up"], &[]);
    lab.assert_nodes_ready(&lab.hosts());

    rejoin_after_a_wipe(&lab);
    remove_the_first_control_plane(&lab, &workload);

    // The host is neither alive nor listed any more.
    lab.power_off("node4");
    inventory_of(&lab, &[("node1", "e"), ("node2", "c"), ("node3", "w")], "");
    lab.quorate_json(&["status"]).has_problem("node-unlisted", Some("node4"), &["`quorate node remove node4`"]);
    lab.quorate(&["node", "remove", "node4", "--yes"]).success().warns(&["node4", "does not answer"]);
    lab.assert_nodes_ready(&["node2", "node3"]);
    workload.await_talk();
    assert_settled(&lab);
}

fn rejoin_after_a_wipe(lab: &Lab) {
    lab.kubectl(&["label", "node", "node4", "rack=seven"]).success();
    lab.wipe("node4");
    lab.bridge_network();
    lab.quorate_json(&["status"]).exits(1).has_problem("node-not-ready", Some("node4"), &["wiped", "`quorate up`"]);
    lab.quorate(&["up"]).success();
    lab.kubectl(&["get", "nodes", "--selector=rack=seven"]).success().says("node4");
    lab.assert_pod_network(&["node3", "node4"]);
}

fn remove_the_first_control_plane(lab: &Lab, workload: &Workload) {
    lab.run_pod("guarded", Some("node1"));
    lab.kubectl(&["create", "poddisruptionbudget", "guard", "--selector=lab-probe=guarded", "--min-available=1"])
        .success();
    inventory_of(lab, &[("node1", "e"), ("node2", "c"), ("node3", "w"), ("node4", "w")], "");
    let remove = ["node", "remove", "node1", "--yes"];
    lab.quorate_json(&remove[..3]).fails_with(4, "not-confirmed", &[]).warns(&["default/guarded"]);
    lab.quorate_json(&[&remove[..], &["--timeout=8s"]].concat())
        .fails_with(1, "drain", &["node1"])
        .says("default/guarded")
        .says("budget guard");
    lab.kubectl(&["get", "pod", "guarded"]).success().says("Running");
    lab.kubectl(&["get", "node", "node1"]).success().never_says("SchedulingDisabled");

    lab.kubectl(&["delete", "poddisruptionbudget", "guard"]).success();
    save_kubeconfig(lab);
    let etcd = lab.etcd_processes(&["node1"]);
    workload.during("node remove, killed twice", &[&MOVED[..], CONTROL_PLANES, &["guarded", "probe"]].concat(), || {
        kill_and_finish(lab, &remove, &["move the nodes' connections", "delete the Node"]);
    });
    lab.assert_nodes_ready(&["node2", "node3", "node4"]);
    assert_eq!(lab.etcd_processes(&["node1"]), etcd);
    lab.try_sh("node1", "pgrep 'kube|containerd'").exits(1);
    assert_eq!(lab.sh("node1", "find /etc/kubernetes /opt/cni /usr/local/bin -type f ! -name 'etcd*'"), "");
    assert_eq!(lab.sh("node3", "cat /etc/kubernetes/quorate/api-servers"), lab.ip("node2"));
    assert_eq!(lab.planned(&remove), [""; 0]);
    assert_settled(lab);
}

#[test]
#[ignore = "needs QUORATE_TEST_KUBERNETES and QUORATE_TEST_SLOW, which `make test-slow` sets"]
fn a_changed_config_rolls_out_and_one_that_breaks_a_host_is_taken_back() {
    let lab = hosts_with_bridge_network(3);
    inventory_of(&lab, &THREE, "");
    lab.quorate(&["up"]).success();
    save_kubeconfig(&lab);
    let workload = Workload::start(&lab, "node3");
    let configure = |config: &str| inventory_of(&lab, &THREE, &format!("kubernetes: {{ config: {{ {config} }} }}"));
    let argument =
        |name: &str| format!("ClusterConfiguration: {{ apiServer: {{ extraArgs: [{{ name: {name}, value: 2h }}] }} }}");

    configure(&argument("no-such-flag"));
    workload.during("up with a bad flag", &["kube-apiserver-node1"], || {
        lab.quorate_json(&["up"])
            .fails_with(1, "api-server", &["node1"])
            .says("unknown flag: --no-such-flag")
            .says("undone");
    });
    configure("KubeletConfiguration: { cpuManagerPolicy: fastest }");
    workload.during("up with a bad kubelet", &[], || {
        lab.quorate_json(&["up"]).fails_with(1, "node-not-ready", &["node1"]).says("fastest").says("undone");
    });
    configure("");
    assert_settled(&lab);

    configure(&format!(
        "{}, KubeletConfiguration: {{ maxPods: 77 }}, KubeProxyConfiguration: {{ configSyncPeriod: 14m }}",
        argument("event-ttl")
    ));
    workload.during("up with a new config, killed", &[API_SERVERS, &["kube-proxy"]].concat(), || {
        assert!(lab.quorate_killed_when(&["up"], |line| line.contains("node1: ... the new kube-apiserver")));
        lab.quorate_json(&["status"]).has_problem("node-unfinished", Some("node1"), &["`quorate up`"]);
        lab.quorate(&["up"]).success();
    });
    ["node1", "node2"].iter().for_each(|host| drop(lab.sh(host, "pgrep --full -- --event-ttl=2[h]")));
    lab.kubectl_until("each node has the config", &["get", "nodes", "--output=jsonpath={..capacity.pods}"], |pods| {
        pods == "77 77 77"
    });
    for (config_map, setting) in
        [("kubeadm-config", "event-ttl"), ("kubelet-config", "maxPods: 77"), ("kube-proxy", "14m")]
    {
        lab.kubectl(&["get", "configmap", "--namespace=kube-system", config_map, "--output=yaml"]).says(setting);
    }
    assert_settled(&lab);

    let working = lab.read("inventory.yaml");
    lab.amend_inventory("kubernetes: { config: { ClusterConfiguration: { dns: { imageTag: v1.12.99 } } } }");
    lab.quorate_json(&["up"]).fails_with(1, "node-not-ready", &["CoreDNS"]).says("v1.12.99").says("undone");
    lab.write("inventory.yaml", working);
    lab.quorate(&["up"]).success();
    lab.kubectl(&["get", "deployment", "--namespace=kube-system", "coredns", "--output=yaml"]).never_says("v1.12.99");

    configure("ClusterConfiguration: { networking: { dnsDomain: example.com } }");
    lab.quorate_json(&["up"]).fails_with(4, "kubernetes-changed", &["dnsDomain"]);
}
