//! quorate installs and changes Kubernetes on hosts with a real kubelet and containerd. kubectl and etcdctl judge the result.

mod calico_pods;
mod failures;
mod life;
mod preflight;
mod slow;
pub mod workload;

use std::{collections::BTreeSet, fs, os::unix::fs::symlink, process::Command};

use serde_json::json;

use crate::lab::{Lab, Run, kubernetes_settings, required_path};

/// Boots hosts for Kubernetes, with the bridge plugin in Calico's place.
pub fn hosts_with_bridge_network(count: usize) -> Lab {
    let lab = Lab::builder().nodes(count).for_kubernetes().boot();
    lab.bridge_network();
    lab
}

/// Writes an inventory in which node1 has every role and the other hosts are workers. `extra_yaml` is merged over it.
fn inventory(lab: &Lab, extra_yaml: &str) {
    let mut settings = json!({ "kubernetes": kubernetes_settings(), "calico": { "mode": "off" } });
    for host in lab.hosts() {
        settings["hosts"][host] = json!({ "address": lab.ip(host), "roles": ["worker"] });
    }
    settings["hosts"]["node1"]["roles"] = json!(["etcd", "control-plane", "worker"]);
    lab.inventory(&["node1"], &settings.to_string());
    lab.amend_inventory(extra_yaml);
}

pub const API_SERVERS: &[&str] = &["kube-apiserver"];
pub const CONTROL_PLANES: &[&str] = &["kube-apiserver", "kube-controller-manager", "kube-scheduler"];

/// Writes an inventory of only these hosts. Each has the first letters of its roles: etcd, control-plane and worker.
pub fn inventory_of(lab: &Lab, hosts: &[(&str, &str)], extra_yaml: &str) {
    let mut settings = json!({ "kubernetes": kubernetes_settings(), "calico": { "mode": "off" } });
    for (host, letters) in hosts {
        let roles = ["etcd", "control-plane", "worker"].into_iter().filter(|role| letters.contains(&role[..1]));
        settings["hosts"][host] = json!({ "address": lab.ip(host), "roles": roles.collect::<Vec<_>>() });
    }
    lab.inventory(&[], &settings.to_string());
    lab.amend_inventory(extra_yaml);
}

/// Asserts that `status` has nothing to say, and `up` nothing to do.
#[track_caller]
pub fn assert_settled(lab: &Lab) {
    assert_eq!(lab.quorate_json(&["status"]).success().json()["problems"], json!([]));
    assert_eq!(lab.planned(&["up"]), [""; 0]);
}

/// Kills the command at each line of its output that has one of `moments`, once for each, and then lets it finish.
#[track_caller]
fn kill_and_finish(lab: &Lab, arguments: &[&str], moments: &[&str]) {
    let mut left = BTreeSet::from_iter(moments);
    let mut is_new_moment = |line: &str| {
        // The plan that a command shows first is indented.
        let moment = left.iter().copied().find(|moment| !line.starts_with(' ') && line.contains(**moment));
        moment.is_some_and(|moment| left.remove(moment))
    };
    for moment in moments {
        assert!(lab.quorate_killed_when(arguments, &mut is_new_moment), "quorate has ended before `{moment}`");
    }
    lab.quorate(arguments).success();
}

/// Gives the controller's kubectl the kubeconfig that quorate prints.
pub fn save_kubeconfig(lab: &Lab) {
    lab.write("admin.conf", lab.quorate(&["kubeconfig"]).success().stdout);
}

fn assert_no_bootstrap_token(lab: &Lab) {
    let tokens = ["get", "secrets", "--all-namespaces", "--field-selector=type=bootstrap.kubernetes.io/token"];
    assert_eq!(lab.kubectl(&tokens).success().stdout, "");
}

/// Makes the controller's folder `source` of links to the lab's, without the image archive `missing`.
fn link_source_without(lab: &Lab, missing: &str) {
    let (from, to) = (required_path("QUORATE_TEST_KUBERNETES"), lab.path("source"));
    fs::create_dir_all(to.join("images")).unwrap();
    for folder in ["", "images"] {
        for name in fs::read_dir(from.join(folder)).unwrap().map(|entry| entry.unwrap().file_name()) {
            let link = to.join(folder).join(&name);
            if name == missing {
                let _ = fs::remove_file(link);
            } else if !link.exists() {
                symlink(from.join(folder).join(&name), link).unwrap();
            }
        }
    }
}

/// Installs and starts containerd as a distribution's package would, with a config that suits a kubelet.
fn install_containerd(lab: &Lab, host: &str) {
    let source = required_path("QUORATE_TEST_KUBERNETES");
    for name in ["containerd", "containerd-shim-runc-v2", "ctr", "runc"] {
        lab.put(host, &format!("/usr/bin/{name}"), fs::read(source.join(name)).unwrap());
        lab.sh(host, &format!("chmod +x /usr/bin/{name}"));
    }
    let images = Run::of(
        Command::new(source.join("kubeadm")).args(["config", "images", "list"]).arg("--kubernetes-version=1.34.3"),
    );
    let pause = images.stdout.lines().find(|image| image.contains("/pause:")).unwrap();
    let config = format!(
        r#"version = 3
[plugins]
"io.containerd.cri.v1.images".pinned_images.sandbox = "{pause}"
"io.containerd.cri.v1.runtime".cni.bin_dirs = ["/opt/cni/bin"]
"io.containerd.cri.v1.runtime".containerd.runtimes.runc.options.SystemdCgroup = true
"#
    );
    lab.put(host, "/etc/containerd/config.toml", config);
    let unit = "[Service]\nType=notify\nDelegate=yes\nKillMode=process\nExecStart=/usr/bin/containerd\n[Install]\nWantedBy=multi-user.target\n";
    lab.put(host, "/usr/lib/systemd/system/containerd.service", unit);
    lab.sh(host, "systemctl enable --now containerd");
}
