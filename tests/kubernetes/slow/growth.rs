//! The set of control planes changes: during the installation, and after it.

use crate::kubernetes::{
    assert_no_bootstrap_token, assert_settled, hosts_with_bridge_network, inventory, save_kubeconfig,
};
use crate::lab::Lab;

#[test]
#[ignore = "needs QUORATE_TEST_KUBERNETES and QUORATE_TEST_SLOW, which `make test-slow` sets"]
fn another_control_plane_takes_over_from_a_first_one_that_never_came_up() {
    let lab = hosts_with_bridge_network(3);
    let roles = "hosts: { node1: { roles: [control-plane] }, node2: { roles: [etcd, control-plane, worker] } }";
    inventory(&lab, roles);
    lab.put("node1", "/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--no-such-flag\n");
    lab.quorate_json(&["up"]).fails_with(1, "kubeadm", &["node1", "kubelet keeps exiting"]).says("no-such-flag");
    lab.sh("node2", "test -e /etc/kubernetes/quorate/joined");

    lab.amend_inventory("kubernetes: { install: false }");
    lab.quorate(&["up"]).success().says("kubernetes.install is false");
    lab.sh("node3", "test ! -e /etc/kubernetes/kubelet.conf");

    lab.power_off("node1");
    lab.amend_inventory("{ hosts: { node1: null }, kubernetes: { install: true } }");
    lab.quorate(&["up"]).success();
    save_kubeconfig(&lab);
    lab.assert_nodes_ready(&["node2", "node3"]);
    lab.assert_pod_network(&["node2", "node3"]);
}

#[test]
#[ignore = "needs QUORATE_TEST_KUBERNETES and QUORATE_TEST_SLOW, which `make test-slow` sets"]
fn an_api_server_that_exits_just_as_kubeadm_ends_is_waited_for() {
    let lab = hosts_with_bridge_network(2);
    inventory(&lab, "");
    // kubeadm's unit ends by making this file.
    let stand_in =
        "#!/bin/sh\ncase $1 in */joined) pkill -KILL kube-apiserver && rm \"$0\" ;; esac\nexec /bin/touch \"$@\"";
    lab.put("node1", "/usr/local/sbin/touch", stand_in);
    lab.sh("node1", "chmod +x /usr/local/sbin/touch");

    lab.quorate(&["up"]).success();
    lab.sh("node1", "test ! -e /usr/local/sbin/touch");
    save_kubeconfig(&lab);
    lab.assert_nodes_ready(&lab.hosts());
    assert_no_bootstrap_token(&lab);
    assert_settled(&lab);
}

#[test]
#[ignore = "needs QUORATE_TEST_KUBERNETES and QUORATE_TEST_SLOW, which `make test-slow` sets"]
fn one_host_grows_to_three_members_and_three_control_planes() {
    let lab = hosts_with_bridge_network(3);
    inventory(&lab, "hosts: { node2: null, node3: null }");
    lab.quorate(&["up"]).success();

    let roles = "{ roles: [etcd, control-plane, worker] }";
    inventory(&lab, &format!("hosts: {{ node2: {roles}, node3: {roles} }}"));
    lab.quorate(&["up"]).success();
    save_kubeconfig(&lab);
    lab.assert_nodes_ready(&lab.hosts());
    assert_each_api_server_knows_every_member(&lab);
    assert_eq!(lab.planned(&["up"]), [""; 0]);

    // The cause of a node's later failure is shown too.
    lab.put("node3", "/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--no-such-flag\n");
    lab.sh("node3", "systemctl restart kubelet");
    lab.kubectl(&["delete", "node", "node3"]).success();
    lab.quorate_json(&["up", "--timeout=10s"]).fails_with(1, "node-not-ready", &["node3"]).says("no-such-flag");
}

fn assert_each_api_server_knows_every_member(lab: &Lab) {
    for host in lab.hosts() {
        let command_line = lab.sh(host, "pgrep --list-full kube-apiserver");
        assert!(lab.hosts().iter().all(|member| command_line.contains(&lab.endpoint(member))), "{command_line}");
    }
}
