//! The scenarios that end in a Kubernetes cluster. Its pod network is the lab's bridge.

use std::thread;

use serde_json::json;

use crate::{
    Figures, RUNS, SETTLING, THREE,
    lab::{Etcd, Lab, Run, kubernetes_settings, required_path},
};

pub fn three_hosts(figures: &mut Figures) {
    for _ in 0..runs_if_possible(RUNS) {
        let lab = fresh_hosts(3);
        let mut script = lab.controller(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/kubernetes-baseline.sh"));
        script.arg(Etcd::Default.folder()).arg(required_path("QUORATE_TEST_KUBERNETES"));
        figures.time("the script", Run::of(script.args(THREE.map(|host| lab.ip(host)))).success());
        drop(lab);

        let lab = fresh_hosts(3);
        figures.weigh("up, three fresh hosts", &lab, "up");
        thread::sleep(SETTLING);
        figures.time("up, nothing to change", lab.quorate(&["up"]).success());

        lab.write("admin.conf", lab.quorate(&["kubeconfig"]).success().stdout);
        lab.kubectl(&["config", "use-context", "lab-node2"]).success();
        lab.power_off("node1");
        figures.add("a new pod runs after node1's power cut, s", lab.run_pod("new", Some("node3")).as_secs_f64());
    }
}

pub fn ten_hosts(figures: &mut Figures) {
    for _ in 0..runs_if_possible(1) {
        figures.weigh("up, ten fresh hosts", &fresh_hosts(10), "up");
    }
}

fn runs_if_possible(runs: usize) -> usize {
    if std::env::var_os("QUORATE_TEST_KUBERNETES").is_some_and(|folder| !folder.is_empty()) {
        return runs;
    }
    eprintln!("This scenario is left out. It needs micromamba or QUORATE_TEST_KUBERNETES.");
    0
}

/// Every host is a worker, the first three are members, and the first two are control planes.
fn fresh_hosts(count: usize) -> Lab {
    let lab = Lab::builder().nodes(count).for_kubernetes().boot();
    lab.bridge_network();
    let mut inventory = json!({ "kubernetes": kubernetes_settings(), "calico": { "mode": "off" } });
    for (index, host) in lab.hosts().into_iter().enumerate() {
        let roles = match index {
            0 | 1 => json!(["etcd", "control-plane", "worker"]),
            2 => json!(["etcd", "worker"]),
            _ => json!(["worker"]),
        };
        inventory["hosts"][host] = json!({ "address": lab.ip(host), "roles": roles });
    }
    lab.inventory(&THREE, &inventory.to_string());
    // The run before has left gigabytes to write and to free on the one disk that all hosts share.
    rustix::fs::sync();
    lab
}
