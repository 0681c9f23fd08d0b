//! A cluster from its first `up` to its `reset`. Making one is slow, so each test takes its cluster through several events.

use std::collections::BTreeSet;

use serde_json::json;

use super::{assert_no_bootstrap_token, hosts_with_bridge_network, inventory, save_kubeconfig};
use crate::lab::{Lab, PASSWORD, QUORATE, Run, eventually, kubernetes_settings};

const ALL: &[&str] = &["node1", "node2", "node3"];
const CONTROL_PLANES: [&str; 2] = ["node1", "node2"];
/// An inventory of an early kubespray, with that time's names for the groups.
const HOSTS: &str = "[all]
node1 ansible_host=192.0.2.11 ip=192.0.2.11
node2 ansible_host=192.0.2.12 ip=192.0.2.12
node3 ansible_host=192.0.2.13 ip=192.0.2.13
[kube-master]
node[1:2]
[kube-node]
node[1:3]
[etcd]
node[1:3]
[k8s-cluster:children]
kube-node
kube-master
";

#[test]
#[ignore = "needs QUORATE_TEST_KUBERNETES, which `make test` sets where there is micromamba"]
fn one_command_makes_a_cluster_that_outlasts_the_loss_of_any_host_and_of_all() {
    let lab = hosts_with_bridge_network(3);
    install_with_only_port_22(&lab);
    lab.assert_nodes_ready(ALL);
    lab.assert_pod_network(ALL);
    assert_secrets_are_guarded(&lab);
    assert_nothing_to_do(&lab);
    cure_stopped_nodes(&lab);
    outlast_each_control_plane(&lab);
    outlast_a_power_cut(&lab);
    reset(&lab);
}

/// The default route of each host leaves by a second link, whose address kubeadm and the kubelet would take.
fn install_with_only_port_22(lab: &Lab) {
    lab.write("hosts.ini", HOSTS);
    let settings = json!({ "hosts": null, "hosts_from": "hosts.ini", "kubernetes": kubernetes_settings() });
    lab.inventory(&[], &settings.to_string());
    lab.amend_inventory("{ kubernetes: { install: null }, calico: { mode: off } }");
    for (number, host) in (11..).zip(ALL) {
        lab.add_default_link(host, &format!("198.51.100.{number}"));
        lab.block(host, "ip saddr 192.0.2.1 tcp dport != 22 drop");
    }

    let mut up = lab.controller(QUORATE);
    up.args(["up", "--user=pw", "--kubernetes"]).env("QUORATE_SUDO_PASSWORD", PASSWORD);
    let up = Run::of(&mut up).success();
    lab.try_controller_sh(up.printed_ssh_command().replace("pw@", "ops@").as_str()).success().says("node3");
    save_kubeconfig(lab);
    lab.quorate(&["tunnel", "--", "kubectl", "get", "nodes"]).success().says("node3");
    ALL.iter().for_each(|host| lab.unblock(host));
}

fn assert_secrets_are_guarded(lab: &Lab) {
    lab.kubectl(&["create", "secret", "generic", "one", "--from-literal=key=plain-words"]).success();
    let stored = lab.etcdctl(&["node3"], &["get", "/registry/secrets/default/one"]).success();
    stored.says("k8s:enc:secretbox:v1:").never_says("plain-words");
    assert_no_bootstrap_token(lab);
    let etcd_keys = CONTROL_PLANES.map(|host| lab.sh(host, "cat /etc/kubernetes/pki/apiserver-etcd-client.key"));
    assert_eq!(BTreeSet::from(etcd_keys).len(), 2);
    assert_eq!(lab.sh("node3", "ls /etc/kubernetes/pki; find /etc/kubernetes -name discovery.conf"), "ca.crt");
    // A kubelet.conf with a certificate of its own would keep the kubelet from starting after a year.
    for host in ALL {
        lab.sh(host, "grep -q 'client-certificate: /var/lib/kubelet/pki/kubelet-client-current.pem' /etc/kubernetes/kubelet.conf");
    }

    lab.write("alice.conf", lab.quorate(&["kubeconfig", "--user=alice", "--group=developers"]).success().stdout);
    lab.kubectl(&["--kubeconfig=alice.conf", "auth", "whoami"]).success().says("alice").says("developers");
    lab.kubectl(&["--kubeconfig=alice.conf", "get", "secrets"]).failure().says("Forbidden");
}

/// The state folder remembers that Kubernetes is installed, so these runs need no `--kubernetes`.
fn assert_nothing_to_do(lab: &Lab) {
    let written = || lab.sh("node1", "find /etc /usr/local /opt -type f -printf '%p %T@\\n'");
    let before = (lab.main_pids(ALL), written());
    let up = lab.quorate_json(&["up"]).success().json();
    assert!(up["changed"] == false && up["steps"] == json!([]), "{up:#}");
    let worker =
        json!({ "host": "node3", "ready": true, "api_server_ready": null, "version": "1.34.3", "cordoned": false });
    assert_eq!(up["kubernetes"]["nodes"][2], worker);
    assert_eq!((lab.main_pids(ALL), written()), before);
    assert_eq!(lab.assert_healthy(3)["problems"], json!([]));

    lab.amend_inventory("kubernetes: { service_cidr: 10.97.0.0/16 }");
    lab.quorate_json(&["up"]).fails_with(4, "kubernetes-changed", &["kubernetes.service_cidr"]);
    lab.amend_inventory("kubernetes: { service_cidr: null }");

    // A state folder from before the installation would undo its defaults.
    lab.controller_sh("mv .quorate/lab/kubernetes kubernetes-aside");
    lab.quorate_json(&["up", "--yes"]).fails_with(4, "other-kubernetes", &["state folder"]);
    lab.controller_sh("mv kubernetes-aside .quorate/lab/kubernetes");
}

fn cure_stopped_nodes(lab: &Lab) {
    lab.sh("node2", "systemctl stop kubelet; kill -KILL $(pgrep --exact kube-apiserver)");
    lab.sh("node3", "systemctl stop kubelet");
    // A Node would stay Ready for most of a minute.
    lab.kubectl(&["delete", "node", "node3"]).success();
    lab.quorate_json(&["status"])
        .exits(1)
        .has_problem("api-server-down", Some("node2"), &["`quorate up`"])
        .has_problem("node-not-ready", Some("node3"), &["`quorate up`"]);
    lab.quorate(&["up"]).success();
    assert_eq!(lab.assert_healthy(3)["problems"], json!([]));
}

fn outlast_each_control_plane(lab: &Lab) {
    for (lost, other) in [("node1", "node2"), ("node2", "node1")] {
        lab.kubectl(&["config", "use-context", &format!("lab-{other}")]).success();
        lab.power_off(lost);
        lab.run_pod(&format!("without-{lost}"), Some("node3"));
        for host in [other, "node3"] {
            let ready = r#"--output=jsonpath={.status.conditions[?(@.type=="Ready")].status}"#;
            lab.kubectl(&["get", "node", host, ready]).success().says("True");
        }
        lab.power_on(lost);
        await_api_server(lab, lost);
    }
}

fn outlast_a_power_cut(lab: &Lab) {
    ALL.iter().for_each(|host| lab.power_off(host));
    ALL.iter().for_each(|host| lab.power_on(host));
    CONTROL_PLANES.iter().for_each(|host| await_api_server(lab, host));
    lab.assert_pod_network(ALL);
    lab.assert_nodes_ready(ALL);
    lab.kubectl(&["get", "secret", "one"]).success();
}

fn await_api_server(lab: &Lab, host: &str) {
    let context = format!("--context=lab-{host}");
    eventually("the API server is ready", || lab.kubectl(&[&context, "get", "--raw=/readyz"]).ok());
}

fn reset(lab: &Lab) {
    lab.quorate(&["reset", "--yes"]).success();
    assert_eq!(lab.main_pids(ALL), [[0; 3]; 3]);
    for host in ALL {
        lab.try_sh(host, "pgrep 'kube|containerd|coredns'").exits(1);
        assert_eq!(lab.sh(host, "find /usr/local/bin /etc/kubernetes -type f"), "");
        lab.sh(host, "ls /var/lib/quorate-etcd/member.aside-*/snap/db");
    }
}

#[test]
#[ignore = "needs QUORATE_TEST_KUBERNETES, which `make test` sets where there is micromamba"]
fn up_adds_kubernetes_to_an_etcd_in_use_although_it_is_killed_at_every_step() {
    let lab = hosts_with_bridge_network(2);
    inventory(&lab, "kubernetes: { install: false }");
    lab.quorate(&["up"]).success();
    lab.etcdctl(&["node1"], &["put", "earlier", "kept"]).success();
    let etcd = lab.etcd_processes(&["node1"]);

    inventory(&lab, "");
    let (mut seen, mut kills) = (BTreeSet::new(), 0);
    let steps = lab.planned(&["up"]);
    let is_new_step = |seen: &mut BTreeSet<String>, line: &str| {
        let is_step = steps.iter().any(|step| line.starts_with(step)) || line.contains("loading kube-apiserver");
        is_step && seen.insert(line.to_owned())
    };
    while lab.quorate_killed_when(&["up"], |line| is_new_step(&mut seen, line)) {
        kills += 1;
    }
    assert!(kills >= 6, "{seen:#?}");

    assert_eq!(lab.planned(&["up"]), [""; 0]);
    save_kubeconfig(&lab);
    lab.assert_nodes_ready(&lab.hosts());
    assert_no_bootstrap_token(&lab);
    assert_eq!(lab.etcd_processes(&["node1"]), etcd);
    lab.etcdctl(&["node1"], &["get", "earlier"]).success().says("kept");

    // The API server does not discover members, so it is restarted with the new one.
    lab.amend_inventory("hosts: { node2: { roles: [etcd, worker] } }");
    lab.quorate(&["member", "add", "node2", "--yes"]).success();
    assert!(lab.sh("node1", "pgrep --list-full kube-apiserver").contains(&lab.endpoint("node2")));
    lab.kubectl(&["get", "configmap", "--namespace=kube-system", "kubeadm-config", "--output=yaml"])
        .says(&lab.endpoint("node2"));

    // A host that has taken the address of a Node that is gone is not mistaken for that Node.
    lab.controller_sh(r#"sed -i 's|"node2": *{|"gone": {"address": "192.0.2.12/24", "mtu": 1500}, &|' .quorate/lab/handoff/hosts.json"#);
    lab.controller_sh("printf 'Host second\n  HostName 192.0.2.12\n' >>~/.ssh/config");
    lab.amend_inventory("hosts: { node2: { address: second, ip: 192.0.2.12 } }");
    assert_eq!(lab.planned(&["node", "remove", "gone"]), ["record Calico's hosts in the state folder"]);

    // The node goes, although its runtime is down, and the member on its host stays.
    lab.sh("node2", "systemctl stop kubelet containerd");
    lab.amend_inventory("hosts: { node2: { roles: [etcd] } }");
    lab.quorate(&["node", "remove", "node2", "--yes"]).success();
    lab.assert_nodes_ready(&["node1"]);
    lab.try_sh("node2", "pgrep 'kube|containerd'").exits(1);
    lab.etcdctl(&["node2"], &["get", "earlier"]).success().says("kept");
}
