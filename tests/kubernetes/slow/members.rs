//! Kubernetes lives through every change of its etcd's members and CAs.

use crate::kubernetes::workload::Workload;
use crate::kubernetes::{
    API_SERVERS, assert_settled, hosts_with_bridge_network, inventory_of, kill_and_finish, save_kubeconfig,
};
use crate::lab::Lab;

#[test]
#[ignore = "needs QUORATE_TEST_KUBERNETES and QUORATE_TEST_SLOW, which `make test-slow` sets"]
fn every_member_is_replaced_and_the_ca_is_rotated_under_a_cluster_in_use() {
    let lab = hosts_with_bridge_network(4);
    inventory_of(&lab, &[("node1", "ecw"), ("node2", "ecw"), ("node3", "ew")], "");
    lab.quorate(&["up"]).success();
    save_kubeconfig(&lab);
    let workload = Workload::start(&lab, "node3");

    // A config that the operator has not applied yet must not ride along.
    let pending = "kubernetes: { config: { ClusterConfiguration: { apiServer: { extraArgs: [{ name: no-such-flag, value: 1 }] } } } }";
    inventory_of(&lab, &[("node1", "cw"), ("node2", "ecw"), ("node3", "ew"), ("node4", "e")], pending);
    workload.quorate(&["member", "replace", "node1", "--with=node4", "--yes"], API_SERVERS);
    assert_endpoints(&lab, &["node2", "node3", "node4"]);

    inventory_of(&lab, &[("node1", "ecw"), ("node2", "cw"), ("node3", "ew"), ("node4", "e")], "");
    workload.during("member replace, killed twice", API_SERVERS, || {
        let moments = ["node1: ... the new kube-apiserver", "put etcd's present members"];
        kill_and_finish(&lab, &["member", "replace", "node2", "--with=node1", "--yes"], &moments);
    });
    assert_endpoints(&lab, &["node1", "node3", "node4"]);

    inventory_of(&lab, &[("node1", "ecw"), ("node2", "ecw"), ("node3", "w"), ("node4", "e")], "");
    workload.quorate(&["member", "replace", "node3", "--with=node2", "--yes"], API_SERVERS);
    assert_endpoints(&lab, &["node1", "node2", "node4"]);

    workload.quorate(&["certs", "rotate-ca", "--yes"], API_SERVERS);
    workload.quorate(&["certs", "rotate-ca", "--finish", "--yes"], API_SERVERS);
    assert_settled(&lab);
}

#[track_caller]
fn assert_endpoints(lab: &Lab, members: &[&str]) {
    let config = lab.kubectl(&["get", "configmap", "--namespace=kube-system", "kubeadm-config", "--output=yaml"]);
    let command_lines = ["node1", "node2"].map(|host| lab.sh(host, "pgrep --list-full kube-apiserver"));
    for text in command_lines.iter().chain([&config.stdout]) {
        let named: Vec<&str> = lab.hosts().into_iter().filter(|host| text.contains(&lab.endpoint(host))).collect();
        assert_eq!(named, members, "{text}");
    }
}
