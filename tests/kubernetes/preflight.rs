//! What kubeadm, containerd and Calico need is checked before anything changes.

use super::{install_containerd, inventory};
use crate::lab::{Lab, eventually};
use crate::preflight::Checks;

#[test]
#[ignore = "needs QUORATE_TEST_KUBERNETES, which `make test` sets where there is micromamba"]
fn unfit_hosts_unusable_sources_and_another_kubernetes_are_refused_before_anything_changes() {
    let lab = Lab::builder().nodes(2).for_kubernetes().boot();
    inventory(&lab, "");
    Checks::of(&lab, &["preflight"], 0).has("pass", "cgroups node2", "").has("pass", "kubernetes-version -", "");
    refuse_sources(&lab);

    inventory(&lab, "kubernetes: { service_cidr: 192.0.0.0/16 }");
    install_containerd(&lab, "node2");
    lab.sh("node2", "sed -i /SystemdCgroup/d /etc/containerd/config.toml");
    lab.fake_swap("node2");
    lab.put("node1", "/usr/local/bin/runc", "someone else's");
    lab.sh("node1", "echo 'nameserver 127.0.0.1' >/etc/resolv.conf; systemd-run --unit=k3s nc -lk 10250");
    eventually("the port is taken", || lab.try_sh("node1", "nc -z 127.0.0.1 10250").ok());
    let before = lab.fingerprint("node1");
    let failures = [
        "pod-cidr node1",
        "pod-cidr node2",
        "port node1",
        "resolv-conf node1",
        "runtime node1",
        "runtime node2",
        "swap node2",
    ];
    Checks::of(&lab, &["up"], 3).fails_exactly(&failures).has("fail", "runtime node1", "k3s").has(
        "fail",
        "runtime node2",
        "SystemdCgroup",
    );
    Checks::of(&lab, &["preflight"], 3).has("fail", "runtime node1", "/usr/local/bin/runc");
    lab.assert_unchanged(&before);

    lab.put("node2", "/etc/kubernetes/kubelet.conf", "");
    lab.quorate_json(&["up", "--ignore=runtime"]).fails_with(4, "other-kubernetes", &[]).says("kubelet.conf");
    lab.assert_unchanged(&before);
}

/// node2 is a mirror, at first without files, and then with files that are not the pinned ones.
fn refuse_sources(lab: &Lab) {
    lab.sh("node2", "mkdir /run/mirror; systemd-run python3 -m http.server --directory /run/mirror 8000");
    eventually("the mirror listens", || lab.try_sh("node2", "nc -z 127.0.0.1 8000").ok());
    inventory(lab, "kubernetes: { source: 'http://192.0.2.12:8000', registry: '192.0.2.12:5000' }");
    Checks::of(lab, &["up"], 3).fails_exactly(&["images node1", "images node2", "kubernetes-version -"]).has(
        "fail",
        "kubernetes-version -",
        "http://192.0.2.12:8000/dl.k8s.io/release/v1.36.4/bin/linux/amd64/kubeadm",
    );

    let files = [
        "dl.k8s.io/release/v1.36.4/bin/linux/amd64/kubeadm",
        "dl.k8s.io/release/v1.36.4/bin/linux/amd64/kubelet",
        "dl.k8s.io/release/v1.36.4/bin/linux/amd64/kubectl",
        "github.com/containerd/containerd/releases/download/v2.3.4/containerd-static-2.3.4-linux-amd64.tar.gz",
        "github.com/opencontainers/runc/releases/download/v1.4.3/runc.amd64",
        "github.com/containernetworking/plugins/releases/download/v1.9.1/cni-plugins-linux-amd64-v1.9.1.tgz",
    ];
    files.iter().for_each(|file| lab.put("node2", &format!("/run/mirror/{file}"), "something else"));
    let before = lab.fingerprint("node1");
    lab.quorate_json(&["up", "--ignore=images"]).fails_with(4, "checksum", &["kubeadm"]);
    lab.assert_unchanged(&before);
}
