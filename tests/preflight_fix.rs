//! `--fix` does what it shows, and no more. Real swap, modules and clocks are left to `make test-vm`.

use crate::lab::{Lab, eventually};
use crate::preflight::{Checks, resize, roles};

#[test]
fn firewalld_and_ufw_are_opened_to_the_inventory_alone() {
    let lab = Lab::new(3);
    lab.inventory(&lab.hosts(), "");
    lab.sh("node1", "systemctl start firewalld; firewall-cmd --state");
    lab.sh("node2", "sed -i s/^IPT_MODULES=.*/IPT_MODULES=/ /etc/default/ufw; ufw logging off; ufw allow 22/tcp; ufw --force enable");
    let before = lab.fingerprints(&lab.hosts());

    let shown = lab.quorate(&["up", "--fix", "--dry-run", "--ignore", "time-sync"]).success();
    shown
        .says("open 2379/tcp and 2380/tcp in firewalld to 192.0.2.12 and 192.0.2.13")
        .says("open 2379/tcp and 2380/tcp in ufw to 192.0.2.11 and 192.0.2.13");
    lab.assert_unchanged(&before);

    let result = lab.quorate(&["up", "--fix", "--json", "--ignore", "time-sync"]).success().json();
    assert!(result["changed"] == true && result["steps"][1]["action"].as_str().unwrap().contains("ufw"), "{result}");
    lab.sh("node1", "firewall-cmd --reload");
    lab.sh("node2", "ufw reload");
    for host in ["node1", "node2"] {
        let connect = format!("nc -z -w 1 {} 2379", lab.ip(host));
        lab.sh("node3", &connect);
        let address = std::net::SocketAddr::new(lab.ip(host).parse().unwrap(), 2379);
        let connect = move || std::net::TcpStream::connect_timeout(&address, std::time::Duration::from_millis(500));
        assert!(lab.on_controller(connect).join().unwrap().is_err(), "{host} is open to the controller");
    }
}

#[test]
fn settings_are_fixed_for_good_and_a_second_run_changes_nothing() {
    let lab = Lab::new(2);
    let hosts = roles(&lab, &[("node1", "etcd"), ("node2", "worker")]);
    lab.inventory(&[], &format!("{hosts}etcd: {{ auth: false }}"));
    resize(&lab, "node2", 2048);
    let fstab = "# keep me\n/swapfile none swap sw 0 0\ntmpfs /mnt tmpfs noauto 0 0\n";
    lab.put("node1", "/etc/fstab", fstab);
    lab.put("node1", "/etc/chrony/conf.d/lab.conf", "server 192.0.2.12 iburst minpoll -2 maxpoll -2\n");
    lab.put("node2", "/etc/chrony/conf.d/lab.conf", "local stratum 8\nallow 192.0.2.0/24\n");
    lab.sh("node2", "sysctl -qw net.ipv4.ip_forward=0; systemctl start chrony");
    lab.sh("node2", "systemd-run --quiet --unit=NetworkManager -p 'ExecReload=touch /run/reloaded' sleep infinity");

    let fixed = Checks::of(&lab, &["preflight", "--fix"], 0);
    fixed.has("pass", "swap node1", "").has("pass", "network-manager node2", "").has(
        "warn",
        "time-sync node2",
        "chronyc",
    );
    assert_eq!(fixed.run.json()["changed"], true);
    assert_eq!(lab.sh("node1", "cat /etc/fstab"), fstab.replace("/swapfile", "# /swapfile").trim_end());
    assert_eq!(lab.sh("node1", "cat /etc/fstab.before-quorate"), fstab.trim_end());
    lab.sh("node1", "systemctl is-enabled chrony");
    lab.sh("node2", "test -e /run/reloaded; grep -r 'interface-name:cali' /etc/NetworkManager/conf.d");
    let forwards = "sysctl -n net.ipv4.ip_forward; sysctl -qw net.ipv4.ip_forward=0; /lib/systemd/systemd-sysctl || :; sysctl -n net.ipv4.ip_forward";
    assert_eq!(lab.sh("node2", forwards), "1\n1");

    eventually("chrony has chosen its server", || lab.sh("node1", "chronyc -n sources").contains("^*"));
    let again = Checks::of(&lab, &["preflight", "--fix"], 0);
    again.has("pass", "time-sync node1", "chrony");
    assert_eq!((&again.run.json()["changed"], again.run.json()["steps"].as_array().unwrap().len()), (&false.into(), 0));
}

#[test]
fn firewalld_forwards_the_traffic_of_pods_only_after_the_fix() {
    let lab = Lab::new(2);
    lab.inventory(&[], &roles(&lab, &[("node1", "etcd"), ("node2", "worker")]));
    resize(&lab, "node2", 2048);
    // A network namespace behind node2 stands for a pod, and node1 sends from another address of the pool.
    lab.sh(
        "node2",
        "sysctl -qw net.ipv4.ip_forward=1; ip netns add pod; ip link add cali1 up type veth peer name eth0 netns pod
         ip address add 10.244.2.1/24 dev cali1; ip route add 10.244.1.0/24 via 192.0.2.11
         ip -n pod link set eth0 up; ip -n pod address add 10.244.2.2/24 dev eth0; ip -n pod route add default via 10.244.2.1
         systemd-run --property=NetworkNamespacePath=/run/netns/pod nc -lk 80",
    );
    lab.sh("node1", "ip address add 10.244.1.2/32 dev lo; ip route add 10.244.2.0/24 via 192.0.2.12");
    let reaches_pod = || lab.try_sh("node1", "nc -z -w 2 -s 10.244.1.2 10.244.2.2 80").ok();
    eventually("the pod is reached", reaches_pod);
    lab.sh("node2", "systemctl start firewalld; firewall-cmd --state");
    assert!(!reaches_pod());

    let preflight = ["preflight", "--ignore=time-sync,pod-cidr", "--fix"];
    Checks::of(&lab, &preflight[..2], 3).has("fail", "forwarding node2", "10.244.0.0/16");
    Checks::of(&lab, &preflight, 0).has("pass", "forwarding node2", "");
    assert!(reaches_pod());
    lab.sh("node2", "firewall-cmd --reload");
    assert!(reaches_pod());
}
