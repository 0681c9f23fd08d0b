//! Mode host, with Calico's real programs from the folder that `QUORATE_TEST_CALICO` names.

use crate::lab::{Lab, eventually, required_path};

const NODES: [&str; 3] = ["node1", "node2", "node3"];

/// Starts a workload as a container runtime would, from the installed config list, and returns its address.
fn start_workload(lab: &Lab, host: &str, name: &str) -> String {
    let list: serde_json::Value = serde_json::from_str(&lab.sh(host, "cat /etc/cni/net.d/10-calico.conflist")).unwrap();
    let mut plugin = list["plugins"][0].clone();
    (plugin["name"], plugin["cniVersion"]) = (list["name"].clone(), list["cniVersion"].clone());
    lab.put(host, "/run/plugin.json", plugin.to_string());
    let cni = format!(
        "CNI_COMMAND=ADD CNI_CONTAINERID={name} CNI_NETNS=/run/netns/{name} CNI_IFNAME=eth0 CNI_PATH=/opt/cni/bin"
    );
    let result =
        lab.try_sh(host, &format!("ip netns add {name}; {cni} /opt/cni/bin/calico </run/plugin.json")).success().json();
    result["ips"][0]["address"].as_str().unwrap().split('/').next().unwrap().to_owned()
}

fn workloads_reach_each_other(lab: &Lab, from: &str, to: &str, name: &str) {
    start_workload(lab, from, name);
    let ping = format!("ip netns exec {name} ping -c 1 -W 1 -M do -s 1380 {}", start_workload(lab, to, name));
    eventually("one workload pings the other", || lab.try_sh(from, &ping).ok());
}

fn felix_runs(lab: &Lab) -> Vec<String> {
    NODES.map(|host| lab.sh(host, "systemctl show --property=InvocationID calico-node")).into()
}

#[track_caller]
fn assert_no_trace_of_calico(lab: &Lab, host: &str) {
    let network = "ip link; ip route; ip -6 route; iptables-save; ip6tables-save; ipset list";
    let left = lab.sh(host, &format!("{network}; find /etc /opt /usr/local /var/lib /var/log /run -name '*calico*'"));
    assert!(["cali", "10.244.", "fd00:10:244"].iter().all(|trace| !left.contains(trace)), "{left}");
}

#[test]
#[ignore = "needs QUORATE_TEST_CALICO, a folder with calico-node, calico and calicoctl"]
fn workloads_reach_each_other_through_a_reboot_and_a_replacement() {
    let source = required_path("QUORATE_TEST_CALICO").display().to_string();
    let lab = Lab::new(4);
    let inventory = |members: &[&str], calico: &str| {
        let roles = |host: &str| if members.contains(&host) { "etcd, worker" } else { "worker" };
        let hosts =
            NODES.map(|host| format!("{host}: {{ address: {}, roles: [{}] }}", lab.ip(host), roles(host))).join(", ");
        lab.inventory(members, &format!("hosts: {{ {hosts} }}\ncalico: {{ mode: host, source: {source}, {calico} }}"));
    };
    inventory(&NODES, "");
    lab.quorate(&["up"]).success().says("ping between throwaway workloads");
    let calico = &lab.quorate_json(&["status"]).success().json()["calico"];
    let hosts = NODES.map(|host| serde_json::json!({ "name": host, "ok": true }));
    assert_eq!((&calico["state"], &calico["hosts"]), (&"ready".into(), &serde_json::json!(hosts)));
    let get = |kind: &str| {
        lab.sh("node2", &format!("calicoctl get {kind} --output='go-template={{{{range .}}}}{{{{range .Items}}}}{{{{.Name}}}} {{{{end}}}}{{{{end}}}}'"))
    };
    assert_eq!([get("nodes"), get("ippools")], ["node1 node2 node3", "default-ipv4-ippool"]);
    assert_eq!(
        [get("hostendpoints"), get("workloadendpoints --all-namespaces"), lab.sh("node1", "ip netns")],
        ["", "", ""]
    );
    assert!(lab.sh("node1", "calicoctl get ippools").contains("10.244.0.0/16"));
    workloads_reach_each_other(&lab, "node1", "node2", "first");

    let runs = felix_runs(&lab);
    assert_eq!(lab.quorate(&["up", "--json"]).success().json()["steps"], serde_json::json!([]));
    assert_eq!(felix_runs(&lab), runs);
    inventory(&NODES, "pod_cidr: 10.9.0.0/16");
    lab.quorate_json(&["up"]).fails_with(4, "other-network", &["10.244.0.0/16", "10.9.0.0/16"]);
    inventory(&NODES, "");

    lab.reboot("node2");
    let state = || lab.quorate(&["status", "--json"]).json()["calico"]["state"].clone();
    eventually("Calico is ready again", || state() == "ready");
    workloads_reach_each_other(&lab, "node2", "node3", "rebooted");

    inventory(&["node2", "node3", "node4"], "");
    lab.quorate(&["member", "replace", "node1", "--with", "node4", "--yes"]).success().never_says("calico apply");
    let environment =
        lab.sh("node1", "tr '\\0' '\\n' </proc/$(systemctl show --value --property=MainPID calico-node)/environ");
    assert!(
        environment.contains(&lab.endpoint("node4")) && !environment.contains(&lab.endpoint("node1")),
        "{environment}"
    );
    assert!(environment.contains("FELIX_USAGEREPORTINGENABLED=false"));
    workloads_reach_each_other(&lab, "node1", "node3", "replaced");

    // A host that is stopped is started, and one whose VXLAN is dropped fails the check and leaves no workload.
    lab.sh("node3", "systemctl stop calico-node");
    lab.quorate_json(&["status"]).success().has_problem("calico-down", Some("node3"), &["quorate calico apply"]);
    lab.block("node3", "udp dport 4789 drop");
    lab.quorate_json(&["calico", "apply", "--timeout=15s"]).fails_with(1, "calico-check", &["node3", "4789/udp"]);
    assert!(!lab.sh("node3", "ip netns").contains("quorate"));
    lab.unblock("node3");
    lab.quorate(&["calico", "apply"]).success().says("ping between throwaway workloads");

    // A host that loses its role loses all of Calico, and no rule of anybody else.
    lab.sh("node3", "iptables -A INPUT -p tcp --dport 9 -j DROP");
    let hosts = "hosts: { node1: { address: 192.0.2.11, roles: [worker] }, node2: { roles: [etcd, worker] } }";
    lab.inventory(&["node2", "node3", "node4"], &format!("{hosts}\ncalico: {{ mode: host, source: {source} }}"));
    lab.quorate(&["up", "--yes"]).success().says("remove Calico");
    assert_eq!(get("nodes"), "node1 node2");
    assert_no_trace_of_calico(&lab, "node3");
    assert!(lab.sh("node3", "iptables-save").contains("--dport 9 "));
}

#[test]
#[ignore = "needs QUORATE_TEST_CALICO, a folder with calico-node, calico and calicoctl"]
fn an_ipv6_network_works_after_a_restore_and_is_gone_after_a_reset() {
    let source = required_path("QUORATE_TEST_CALICO").display().to_string();
    let lab = Lab::builder().ipv6_nodes(2).boot();
    let hosts = "hosts: { node1: { roles: [etcd, worker] }, node2: { address: '2001:db8::12', roles: [worker] } }";
    lab.inventory(
        &["node1"],
        &format!("{hosts}\ncalico: {{ mode: host, source: {source}, pod_cidr: 'fd00:10:244::/56' }}"),
    );
    lab.quorate(&["up"]).success();
    workloads_reach_each_other(&lab, "node1", "node2", "first");

    lab.quorate(&["backup", "saved.db"]).success();
    lab.quorate(&["restore", "saved.db", "--yes"]).success().says("node2: restart Calico").never_says("calico apply");
    workloads_reach_each_other(&lab, "node2", "node1", "restored");

    lab.quorate(&["reset", "node2", "--yes"]).success();
    let nodes = lab.sh("node1", "calicoctl get nodes");
    assert!(nodes.contains("node1") && !nodes.contains("node2"), "{nodes}");
    lab.quorate(&["reset", "--yes"]).success();
    for host in ["node1", "node2"] {
        assert_no_trace_of_calico(&lab, host);
        assert_eq!(lab.sh(host, "find /etc /opt /usr/local -name 'etcd*'"), "");
    }
    assert!(!lab.path(".quorate/lab/handoff").exists());
}
