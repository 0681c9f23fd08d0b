//! The hand-off's files, judged by real kubeadm, kubectl and kube-apiserver.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::lab::{Lab, QUORATE, Run, eventually, required_path};

const KUSTOMIZATION: &str = ".quorate/lab/handoff/calico";

#[test]
#[ignore = "needs QUORATE_TEST_KUBERNETES, which `make test` sets where there is micromamba"]
fn an_api_server_from_kubeadm_keeps_serving_while_a_member_is_replaced() {
    let programs = required_path("QUORATE_TEST_KUBERNETES");
    let lab = Lab::new(4);
    let roles = "hosts: { node1: { roles: [etcd, control-plane] } }";
    lab.inventory(&["node1", "node2", "node3"], roles);
    lab.quorate(&["up"]).success();
    assert_eq!(
        lab.sh("node1", "cat /etc/kubernetes/quorate-kubeadm.yaml"),
        lab.read(".quorate/lab/handoff/kubeadm.yaml").trim_end()
    );

    lab.install_kubernetes("node1", &programs);
    lab.kubeadm("node1", "config validate").success();
    // The host has no kubelet, so some checks fail. Those of etcd's files and version must not.
    let checks =
        lab.kubeadm("node1", "init phase preflight --v=1").failure().says("validating the external etcd version");
    let is_of_etcd = |line: &&str| line.contains("[ERROR ") && line.to_lowercase().contains("etcd");
    assert_eq!(checks.stderr.lines().find(is_of_etcd), None);
    lab.start_api_server("node1");
    lab.kubectl(&["create", "configmap", "before", "--from-literal=key=value"]).success();
    let stored =
        || lab.etcdctl(&["node1"], &["get", "/registry/configmaps/default/", "--prefix", "--keys-only"]).success();
    stored().says("default/before");

    lab.inventory(&["node1", "node3", "node4"], roles);
    let (replaced, written) = std::thread::scope(|scope| {
        let replacing = scope.spawn(|| lab.quorate(&["member", "replace", "node2", "--with", "node4", "--yes"]));
        let mut written = Vec::new();
        while !replacing.is_finished() {
            let name = format!("during-{}", written.len());
            // etcd fails the writes that are under way at a member that stops, or at a change of leader.
            let created = |_| {
                let run = lab.kubectl(&["create", "configmap", &name]);
                run.ok() || run.stderr.contains("already exists")
            };
            assert!((0..3).any(created), "the API server has failed three writes in a row");
            written.push(name);
        }
        (replacing.join().unwrap(), written)
    });
    let endpoints = ["node1", "node3", "node4"].map(|host| lab.endpoint(host)).join(",");
    replaced.success().warns(&["restart", "kube-apiserver", "node1", &format!("--etcd-servers={endpoints}")]);
    lab.kubectl(&["create", "configmap", "after"]).success();
    let keys = stored().says("default/after").stdout;
    assert!(!written.is_empty() && written.iter().all(|name| keys.contains(&format!("/{name}\n"))), "{keys}");

    // The warning lasts until the API server's pod lists the new members.
    lab.quorate_json(&["status"]).success().has_problem("api-server-outdated", Some("node1"), &[&endpoints]);
    lab.kubeadm("node1", "init phase control-plane apiserver").success();
    lab.quorate(&["status"]).success().never_says("api-server-outdated");

    lab.sh("node1", "rm /etc/kubernetes/pki/apiserver-etcd-client.key");
    lab.quorate_json(&["status"]).has_problem(
        "api-server-certificate",
        Some("node1"),
        &["lacks", "`quorate calico apply`"],
    );
    lab.quorate(&["calico", "apply"]).success();
    lab.quorate(&["status"]).success().never_says("api-server-certificate");

    // The old CA is dropped only once the API server has been restarted with the new one.
    lab.quorate(&["certs", "rotate-ca", "--yes"]).success();
    lab.quorate_json(&["status"]).has_problem("api-server-certificate", Some("node1"), &["restart"]);
    let finish = ["certs", "rotate-ca", "--finish", "--yes"];
    lab.quorate_json(&finish).fails_with(4, "rotation-unfinished", &["API server on node1"]);
    lab.sh(
        "node1",
        "systemctl kill --signal=KILL kube-apiserver; systemctl stop kube-apiserver; systemctl reset-failed",
    );
    lab.start_api_server("node1");
    lab.quorate(&finish).success();
    eventually("the API server takes a write", || lab.kubectl(&["create", "configmap", "rotated"]).ok());
}

#[test]
#[ignore = "needs QUORATE_TEST_KUBERNETES, which `make test` sets where there is micromamba"]
fn kubeadm_is_told_the_address_of_a_host_whose_default_route_has_another() {
    let lab = Lab::new(1);
    lab.add_default_link("node1", "198.51.100.11");
    lab.inventory(&["node1"], "hosts: { node1: { roles: [etcd, control-plane] } }");
    lab.quorate(&["up"]).success().warns(&["node1", "kubeadm-join-HOST.yaml"]);
    assert_eq!(lab.planned(&["up"]), [""; 0]);

    lab.install_kubernetes("node1", &required_path("QUORATE_TEST_KUBERNETES"));
    for phase in ["certs all", "control-plane apiserver", "kubelet-start"] {
        lab.kubeadm("node1", &format!("init phase {phase}")).success();
    }
    lab.sh("node1", "grep -e --advertise-address=192.0.2.11 /etc/kubernetes/manifests/kube-apiserver.yaml");
    lab.sh("node1", "grep -e --node-ip=192.0.2.11 /var/lib/kubelet/kubeadm-flags.env");

    let join = lab.read(".quorate/lab/handoff/kubeadm-join-node1.yaml").replace("TOKEN", "abcdef.0123456789abcdef");
    lab.put(
        "node1",
        "/run/join.yaml",
        join.replace("HASH", &"a".repeat(64)).replace("CERTIFICATE_KEY", &"b".repeat(64)),
    );
    let read_back = lab.try_sh("node1", "kubeadm config migrate --old-config=/run/join.yaml").success();
    read_back.says("advertiseAddress: 192.0.2.11").says("value: 192.0.2.11");
}

#[test]
#[ignore = "needs QUORATE_TEST_CALICO_MANIFESTS, a folder with Calico's calico-etcd.yaml and calico-vxlan.yaml, and \
            QUORATE_TEST_KUBERNETES, which `make test` sets where there is micromamba"]
fn kubernetes_accepts_every_variant_and_a_stuck_rollout_is_explained() {
    let programs = required_path("QUORATE_TEST_KUBERNETES");
    let manifests = required_path("QUORATE_TEST_CALICO_MANIFESTS").display().to_string();
    let lab = Lab::new(1);
    lab.sh("node1", "ip link set eth0 mtu 1400; ip address add 2001:db8::11/64 dev eth0 nodad");
    let inventory = |calico: &str| {
        let roles = "hosts: { node1: { roles: [etcd, control-plane] } }";
        lab.inventory(&["node1"], &format!("{roles}\ncalico: {{ source: {manifests}, {calico} }}"));
    };
    inventory("");
    lab.quorate(&["up"]).success();
    lab.install_kubernetes("node1", &programs);
    lab.start_api_server("node1");

    for datastore in ["etcd", "kubernetes"] {
        for (encapsulation, mtu) in [("vxlan", "1350"), ("ipip", "1380"), ("none", "1400")] {
            inventory(&format!(
                "datastore: {datastore}, encapsulation: {encapsulation}, registry: mirror.example.com/a"
            ));
            lab.quorate(&["calico", "apply", "--yes"]).success();
            check_variant(&lab, &accepted(&lab), datastore, encapsulation, mtu);
        }
    }
    inventory("pod_cidr: 'fd00:10:244::/104'");
    lab.quorate(&["calico", "apply"]).success();
    lab.kubeadm("node1", "config validate").success();
    let node = container(&accepted(&lab), "DaemonSet");
    assert_eq!([variable(&node, "IP"), variable(&node, "IP6_AUTODETECTION_METHOD")], ["none", "cidr=2001:db8::/64"]);

    inventory("datastore: kubernetes");
    refuses_another_plugin(&lab);
    inventory("datastore: kubernetes, kubeconfig: admin.conf");
    explains_the_rollout(&lab);
    for (change, wanted) in
        [("datastore: etcd", "etcd"), ("datastore: kubernetes, pod_cidr: 10.9.0.0/16", "10.9.0.0/16")]
    {
        inventory(change);
        apply(&lab).fails_with(4, "other-network", &["10.244.0.0/16", "VXLAN", "Kubernetes", wanted]);
    }
}

fn apply(lab: &Lab) -> Run {
    lab.quorate_json(&["calico", "apply", "--kubeconfig", "admin.conf", "--timeout", "3s", "--yes"])
}

/// The objects as the API server would store them.
fn accepted(lab: &Lab) -> Vec<Value> {
    let built = lab.kubectl(&["kustomize", KUSTOMIZATION]).success().stdout;
    lab.write("built.yaml", &built);
    lab.kubectl(&["apply", "--server-side", "--dry-run=server", "--validate=strict", "-f", "built.yaml"]).success();
    serde_yaml::Deserializer::from_str(&built).map(|document| Value::deserialize(document).unwrap()).collect()
}

fn object<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).unwrap()
}

fn container(objects: &[Value], kind: &str) -> Value {
    object(objects, kind)["spec"]["template"]["spec"]["containers"][0].clone()
}

fn variable<'a>(container: &'a Value, name: &str) -> &'a str {
    let found: Vec<&Value> =
        container["env"].as_array().unwrap().iter().filter(|entry| entry["name"] == name).collect();
    assert_eq!(found.len(), 1, "{name} in {container}");
    found[0]["value"].as_str().unwrap()
}

fn check_variant(lab: &Lab, objects: &[Value], datastore: &str, encapsulation: &str, mtu: &str) {
    let (config, node) = (&object(objects, "ConfigMap")["data"], container(objects, "DaemonSet"));
    let mode = |kind| if encapsulation == kind { "Always" } else { "Never" };
    for (name, value) in [
        ("CALICO_IPV4POOL_CIDR", "10.244.0.0/16"),
        ("CALICO_IPV4POOL_VXLAN", mode("vxlan")),
        ("CALICO_IPV4POOL_IPIP", mode("ipip")),
        ("IP_AUTODETECTION_METHOD", "cidr=192.0.2.0/24"),
        ("FELIX_USAGEREPORTINGENABLED", "false"),
    ] {
        assert_eq!(variable(&node, name), value);
    }
    let has_bird = encapsulation != "vxlan";
    assert_eq!((config["calico_backend"] == "bird", &config["veth_mtu"]), (has_bird, &mtu.into()));
    for probe in ["livenessProbe", "readinessProbe"] {
        assert_eq!(node[probe].to_string().contains("-bird-"), has_bird);
    }
    let all = serde_json::to_string(objects).unwrap();
    assert_eq!(all.matches(r#""image":""#).count(), all.matches(r#""image":"mirror.example.com/a/calico/"#).count());
    if datastore == "etcd" {
        use base64::prelude::*;
        assert_eq!(config["etcd_endpoints"], lab.endpoint("node1"));
        assert_eq!(variable(&container(objects, "Deployment"), "COMPACTION_PERIOD"), "0");
        let file = |key: &str| {
            let name = config[key].as_str().unwrap().strip_prefix("/calico-secrets/").unwrap();
            lab.write(
                name,
                BASE64_STANDARD
                    .decode(object(objects, "Secret")["data"][name].as_str().unwrap().replace('\n', ""))
                    .unwrap(),
            )
        };
        let mut etcdctl = lab.bare_etcdctl();
        etcdctl
            .arg("--cacert")
            .arg(file("etcd_ca"))
            .arg("--cert")
            .arg(file("etcd_cert"))
            .arg("--key")
            .arg(file("etcd_key"));
        Run::of(etcdctl.args(["--endpoints", &lab.endpoint("node1"), "put", "/calico/key", "value"])).success();
    }
}

fn create(lab: &Lab, object: &Value) {
    lab.write("object.json", object.to_string());
    lab.kubectl(&["create", "--namespace=kube-system", "-f", "object.json"]).success();
}

fn set_status(lab: &Lab, object: &str, status: Value) {
    let patch = json!({ "status": status }).to_string();
    lab.kubectl(&["patch", "--namespace=kube-system", object, "--subresource=status", "--type=merge", "-p", &patch])
        .success();
}

fn refuses_another_plugin(lab: &Lab) {
    let (labels, spec) = (json!({"app": "a"}), json!({"containers": [{"name": "a", "image": "a"}]}));
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}});
    create(lab, &json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "cilium"}, "spec": spec}));
    apply(lab).fails_with(4, "other-cni", &["kube-system/cilium"]);
    lab.kubectl(&["delete", "--namespace=kube-system", "daemonset/cilium"]).success();

    // Given this, kubectl would try a server of its own choice.
    lab.write("empty.conf", "");
    // The last fact is kubectl's own answer to `config view --minify`, which asks no server.
    let empty = lab.quorate_json(&["calico", "apply", "--kubeconfig", "empty.conf", "--yes"]);
    empty.fails_with(1, "kubectl", &["empty.conf", "current-context must exist"]);

    // Only a kubeconfig that is named counts.
    let run = Run::of(
        lab.controller(QUORATE).env("KUBECONFIG", lab.path("admin.conf")).args(["calico", "apply", "--yes", "--json"]),
    );
    assert_eq!(run.success().json()["calico"]["state"], "prepared");
    assert_eq!(lab.kubectl(&["get", "daemonsets", "--all-namespaces", "-o", "name"]).success().stdout, "");
}

/// No kubelet and no controller runs here, so the test writes the statuses that they would.
fn explains_the_rollout(lab: &Lab) {
    apply(lab).fails_with(1, "calico-rollout", &["in 3", "kubelet", "--timeout"]);
    lab.kubectl(&["get", "ippools.crd.projectcalico.org"]).success();

    let metadata = json!({"name": "calico-node-x7", "labels": {"k8s-app": "calico-node"}});
    let containers = json!([{"name": "calico-node", "image": "a"}]);
    let spec = json!({"nodeName": "node1", "serviceAccountName": "calico-node", "containers": containers});
    create(lab, &json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}));
    let state = json!({"waiting": {"reason": "ImagePullBackOff"}});
    let container =
        json!({"name": "calico-node", "image": "a", "imageID": "", "ready": false, "restartCount": 0, "state": state});
    set_status(lab, "pod/calico-node-x7", json!({"containerStatuses": [container]}));
    apply(lab)
        .fails_with(1, "calico-rollout", &["calico-node-x7", "node1", "ImagePullBackOff"])
        .never_says("apply Calico with kubectl");

    let status = || lab.quorate_json(&["status"]).success();
    status().has_problem("calico-rollout", None, &["`quorate calico apply`"]);

    let counts = ["observedGeneration", "desiredNumberScheduled", "updatedNumberScheduled", "numberAvailable"];
    set_status(lab, "daemonset/calico-node", counts.into_iter().map(|key| (key, 1)).collect());
    let counts = ["observedGeneration", "replicas", "updatedReplicas", "readyReplicas", "availableReplicas"];
    set_status(lab, "deployment/calico-kube-controllers", counts.into_iter().map(|key| (key, 1)).collect());
    let done = apply(lab).success().json();
    assert_eq!((&done["changed"], &done["calico"]["state"]), (&json!(false), &json!("ready")), "{done}");
    lab.quorate(&["calico", "apply", "--kubeconfig", "admin.conf"]).success().says("1 of 1");
    status().never_says("calico-rollout");
}
