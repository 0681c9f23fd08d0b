//! `quorate download` pulls from a real registry, and the cluster then comes up without one.

use std::fs;

use serde_json::json;

use crate::kubernetes::{assert_settled, hosts_with_bridge_network, inventory, link_source_without, save_kubeconfig};
use crate::lab::{Lab, Run, Running, eventually, required_path};

const REGISTRY: &str = "localhost:5000";

#[test]
#[ignore = "needs QUORATE_TEST_SLOW and QUORATE_TEST_REGISTRY, which `make test-slow` sets, and QUORATE_TEST_KUBERNETES"]
fn a_downloaded_folder_makes_a_cluster_without_a_registry_on_hosts_with_a_read_only_usr() {
    let lab = hosts_with_bridge_network(2);
    let registry = start_registry(&lab);
    link_source_without(&lab, "");
    let archives = ["coredns", "kube-apiserver", "kube-controller-manager", "kube-proxy", "kube-scheduler", "pause"];
    archives.iter().for_each(|name| fs::remove_file(lab.path(format!("source/images/{name}.tar"))).unwrap());
    inventory(&lab, &json!({ "kubernetes": { "source": "./source", "registry": REGISTRY } }).to_string());
    lab.quorate_json(&["download", "offline"]).fails_with(3, "download", &["the registry has no"]);

    let images = lab.quorate_json(&["download", "offline", "--dry-run"]).success().json()["images"].take();
    assert_eq!(images.as_array().unwrap().len(), archives.len());
    for image in images.as_array().unwrap().iter().map(|image| image.as_str().unwrap()) {
        let name = image.rsplit('/').next().unwrap().split(':').next().unwrap();
        let archive = required_path("QUORATE_TEST_KUBERNETES").join(format!("images/{name}.tar"));
        skopeo(
            &lab,
            &[
                "copy",
                "--dest-tls-verify=false",
                &format!("oci-archive:{}", archive.display()),
                &format!("docker://{image}"),
            ],
        );
    }
    let arch = lab.quorate_json(&["download", "offline"]).success().json()["architectures"][0].take();
    skopeo(&lab, &["inspect", &format!("oci-archive:offline/kubernetes/{}/images/pause.tar", arch.as_str().unwrap())]);
    registry.kill();
    // A second run needs nothing that the first has saved.
    lab.quorate(&["download", "offline"]).success();

    fs::remove_dir_all(lab.path("source")).unwrap();
    // kube-proxy mounts /lib/modules, which every host with a kernel of its own has.
    lab.hosts().iter().for_each(|host| drop(lab.sh(host, "mkdir -p /lib/modules; mount -o bind,ro /usr /usr")));
    lab.quorate(&["up", "--source", "offline"]).success();
    save_kubeconfig(&lab);
    lab.assert_nodes_ready(&lab.hosts());
    lab.assert_pod_network(&lab.hosts());
    assert_eq!(lab.sh("node2", "readlink /proc/$(pidof kubelet)/exe"), "/opt/bin/kubelet");
    lab.amend_inventory("kubernetes: { source: ./offline/kubernetes }");
    assert_settled(&lab);

    lab.quorate(&["reset", "--yes"]).success();
    lab.hosts().iter().for_each(|host| assert_eq!(lab.sh(host, "test ! -e /etc/quorate; ls -A /opt/bin"), ""));
}

fn start_registry(lab: &Lab) -> Running {
    let storage = json!({ "filesystem": { "rootdirectory": lab.path("registry") } });
    let log = json!({ "level": "error", "accesslog": { "disabled": true } });
    lab.write(
        "registry.yaml",
        json!({ "version": "0.1", "log": log, "storage": storage, "http": { "addr": "127.0.0.1:5000" } }).to_string(),
    );
    let program = required_path("QUORATE_TEST_REGISTRY").join("docker-registry");
    let registry = Running::start(lab.controller(program).args(["serve", "registry.yaml"]));
    eventually("the registry listens", || !lab.controller_sh("ss -Hltn sport = :5000").is_empty());
    registry
}

fn skopeo(lab: &Lab, arguments: &[&str]) {
    Run::of(lab.controller("skopeo").arg("--insecure-policy").args(arguments)).success();
}
