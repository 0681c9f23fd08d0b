//! A restore takes Kubernetes back with its etcd, on the same hosts or on new ones.

use crate::kubernetes::workload::Workload;
use crate::kubernetes::{assert_settled, hosts_with_bridge_network, inventory_of, kill_and_finish, save_kubeconfig};
use crate::lab::{Lab, eventually};

#[test]
#[ignore = "needs QUORATE_TEST_KUBERNETES and QUORATE_TEST_SLOW, which `make test-slow` sets"]
fn a_snapshot_takes_the_cluster_back_and_rebuilds_it_on_new_hosts() {
    let lab = hosts_with_bridge_network(4);
    inventory_of(&lab, &[("node1", "ecw"), ("node2", "w")], "");
    lab.quorate(&["up"]).success();
    save_kubeconfig(&lab);
    let workload = Workload::start(&lab, "node2");
    lab.kubectl(&["create", "secret", "generic", "kept", "--from-literal=key=words"]).success();
    lab.quorate(&["backup", "saved.db"]).success();

    restore_in_place(&lab);
    workload.await_talk();
    assert_settled(&lab);

    // One new host takes an old one's name, and the other old Node is left over.
    ["node1", "node2"].iter().for_each(|host| lab.power_off(host));
    inventory_of(&lab, &[("node3", "ec"), ("node4", "w")], "");
    lab.amend_inventory(&format!(
        "hosts: {{ node4: null, node2: {{ address: {}, roles: [worker] }} }}",
        lab.ip("node4")
    ));
    lab.quorate(&["restore", "saved.db", "--lost=node1", "--yes"]).success().warns(&["node3", "`quorate up`"]);
    lab.quorate(&["up"]).success();
    lab.quorate(&["node", "remove", "node1", "--yes"]).success();
    save_kubeconfig(&lab);
    lab.kubectl(&["get", "secret", "kept", "--output=jsonpath={.data.key}"]).success().says("d29yZHM=");
    lab.kubectl(&["get", "configmap", "--namespace=kube-system", "kubeadm-config", "--output=yaml"])
        .says(&lab.endpoint("node3"));
    workload.await_talk();
    assert_eq!(lab.planned(&["up"]), [""; 0]);

    lab.quorate(&["reset", "--yes"]).success();
    for host in ["node3", "node4"] {
        assert_eq!(
            lab.sh(host, "find /etc/kubernetes /opt/cni /usr/local/bin -type f; find /var/lib/containerd -size +5M"),
            ""
        );
        assert!(!lab.sh(host, "nft list ruleset").contains("KUBE-SVC"));
    }
}

fn restore_in_place(lab: &Lab) {
    lab.run_pod("later", Some("node2"));
    lab.kubectl(&["delete", "deployment", "web"]).success();
    let steps = lab.planned(&["restore", "saved.db"]);
    let position = |words: &str| steps.iter().position(|step| step.contains(words)).unwrap();
    assert!(position("stop the API server") < position("stop the old member"), "{steps:#?}");

    kill_and_finish(lab, &["restore", "saved.db", "--yes"], &["stop the old member", "node1: ... the"]);
    // The kubelet ends the pod that the snapshot does not know, and the controllers act on what it does know.
    lab.kubectl(&["get", "pod", "later"]).failure().says("NotFound");
    let sandbox = r#"grep -r --include=config.json 'sandbox-name":"later"' /run/containerd/io.containerd.runtime.v2.task/k8s.io/*/config.json"#;
    eventually("the later pod has ended", || !lab.try_sh("node2", sandbox).ok());
    lab.kubectl(&["delete", "pods", "--selector=app=web"]).success();
}
