//! Preflight names every fault on every host in one run, raises no false alarm, and leaves no trace.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::lab::{Etcd, Lab, QUORATE, Run, eventually, states};

/// The key `checks` of a run with `--json`.
pub struct Checks {
    all: Vec<Value>,
    pub run: Run,
}

impl From<Run> for Checks {
    #[track_caller]
    fn from(run: Run) -> Self {
        Self { all: run.json()["checks"].as_array().expect("the key checks").clone(), run }
    }
}

impl Checks {
    #[track_caller]
    pub fn of(lab: &Lab, arguments: &[&str], exit: i32) -> Self {
        Self::from(lab.quorate_json(arguments).exits(exit))
    }

    /// Each finding of this status as `ID HOST`; a flow as `ID FROM>HOST:PORT/PROTOCOL`.
    pub fn with(&self, status: &str) -> BTreeSet<String> {
        self.all.iter().filter(|check| check["status"] == status).map(key).collect()
    }

    #[track_caller]
    pub fn fails_exactly(&self, expected: &[&str]) -> &Self {
        assert_eq!(self.with("fail"), expected.iter().map(ToString::to_string).collect(), "\n{}", self.run);
        self
    }

    #[track_caller]
    pub fn has(&self, status: &str, wanted: &str, words: &str) -> &Self {
        let own: Vec<&Value> = self.all.iter().filter(|check| key(check) == wanted).collect();
        assert!(
            own.iter().any(|it| it["status"] == status && states(it, &[words])),
            "no {status} for {wanted} with {words:?}: {own:#?}"
        );
        self
    }
}

fn key(check: &Value) -> String {
    let text = |name: &str| check[name].as_str().unwrap_or("-");
    match check["from"].as_str() {
        Some(from) => format!("{} {from}>{}:{}/{}", text("id"), text("host"), check["port"], text("protocol")),
        None => format!("{} {}", text("id"), text("host")),
    }
}

/// The lines of `hosts:` that give these lab hosts these roles.
pub fn roles(lab: &Lab, hosts: &[(&str, &str)]) -> String {
    let line =
        |(host, roles): &(&str, &str)| format!("  {host}: {{ address: '{}', roles: [{roles}] }}\n", lab.ip(host));
    format!("hosts:\n{}", hosts.iter().map(line).collect::<String>())
}

/// Puts a script before the real program in root's PATH.
fn shadow(lab: &Lab, host: &str, program: &str, script: &str) {
    let path = format!("/usr/local/sbin/{program}");
    lab.put(host, &path, format!("#!/bin/sh\n{script}\n"));
    lab.sh(host, &format!("chmod +x {path}"));
}

/// Moves the clock as `date` shows it: the real one is the machine's.
fn skew(lab: &Lab, host: &str, by: &str) {
    let preload = "LD_PRELOAD=$(echo /usr/lib/*/faketime/libfaketime.so.1)";
    shadow(lab, host, "date", &format!("{preload} FAKETIME={by} exec /bin/date \"$@\""));
}

/// Shows this many MiB of memory and two cores.
pub fn resize(lab: &Lab, host: &str, memory: u32) {
    lab.sh(
        host,
        &format!(
            "sed 's/^MemTotal:.*/MemTotal: {} kB/' /proc/meminfo >/run/meminfo; mount --bind /run/meminfo /proc/meminfo
             echo 0-1 >/run/cores; mount --bind /run/cores /sys/devices/system/cpu/online",
            memory * 1024
        ),
    );
}

/// Listeners, processes and files in /run that a probe could have left.
fn traces(lab: &Lab) -> String {
    let list = "ss -Hltnu | grep -v ':22 '; ps -eo args | grep '[s]ocket-activate\\|[q]uorate-probe\\|[h]eard'; ls -A /run | grep probe; :";
    lab.hosts().iter().map(|host| lab.sh(host, &format!("set +e; {list}"))).collect()
}

#[test]
fn healthy_hosts_pass_before_and_after_up_and_no_run_leaves_a_trace() {
    let lab = Lab::new(3);
    let all = lab.hosts();
    lab.inventory(&all, "preflight: { flows: [{ from: etcd, to: node1, port: 5353, protocol: udp }] }");
    lab.sh("node1", "mkdir -p /var/lib/etcd/lost+found /etc/systemd/system/etcd.service.d");
    // The probes must do with what systemd, util-linux and iproute2 bring.
    lab.sh("node3", "usermod --shell /bin/sh ops; rm /usr/bin/bash /usr/bin/python3 /usr/bin/nc.openbsd");
    let before = lab.fingerprints(&all);

    let checks = Checks::of(&lab, &["preflight"], 0);
    let of_a_host = ["ssh", "sudo", "os", "tools", "swap", "port", "clock", "address", "disk", "identity", "existing"];
    for id in of_a_host {
        checks.has("pass", &format!("{id} node3"), "");
    }
    checks.has("pass", "address node1", "192.0.2.11").has("pass", "address node1", "SSH").has(
        "pass",
        "flow node3>node1:5353/udp",
        "",
    );
    checks.has("pass", "mtu node1>node2:2380/tcp", "").has("pass", "latency node1>node2:2380/tcp", " ms");
    assert_eq!(checks.with("pass").iter().filter(|key| key.starts_with("flow ")).count(), 6 * 2 + 2);
    assert_eq!((checks.with("skip"), traces(&lab)), ([].into(), String::new()), "{}", checks.run);

    // A dropped port keeps the listeners up long enough to be seen.
    lab.block("node2", "tcp dport 2380 drop");
    let killed = lab.spawn_quorate(&["preflight"]);
    eventually("the probes listen", || lab.sh("node1", "ss -Hltn").contains(":2380"));
    killed.kill();
    eventually("the probes have ended", || traces(&lab).is_empty());
    lab.unblock("node2");
    lab.assert_unchanged(&before);
    assert!(!lab.path(".quorate").exists());

    lab.quorate(&["up"]).success();
    let running = lab.fingerprints(&all);
    let checks = Checks::of(&lab, &["preflight"], 0);
    checks.has("pass", "port node1", "own services").has("pass", "existing node1", "this cluster's");
    checks.has("pass", "flow node1>node2:2380/tcp", "").has("pass", "latency node1>node2:2380/tcp", "");
    lab.assert_unchanged(&running);

    lab.sh("node3", "systemctl stop etcd");
    lab.block("node3", "tcp dport 2380 drop");
    Checks::of(&lab, &["preflight"], 0).has("skip", "flow node1>node3:2380/tcp", "down");

    // Once it runs again, its closed port is a fault like any other.
    lab.sh("node3", "systemctl --no-block start etcd");
    eventually("etcd listens", || lab.sh("node3", "ss -Hltn").contains(":2379"));
    Checks::of(&lab, &["preflight"], 3).fails_exactly(&["flow node1>node3:2380/tcp", "flow node2>node3:2380/tcp"]);
}

#[test]
fn swap_on_two_hosts_and_a_dropped_port_on_the_third_stop_up_before_any_change() {
    let lab = Lab::new(3);
    lab.inventory(&lab.hosts(), "");
    lab.fake_swap("node1");
    lab.fake_swap("node2");
    lab.block("node3", "tcp dport 2380 drop");
    let before = lab.fingerprints(&lab.hosts());

    let checks = Checks::of(&lab, &["up"], 3);
    checks.fails_exactly(&["swap node1", "swap node2", "flow node1>node3:2380/tcp", "flow node2>node3:2380/tcp"]);
    checks.has("fail", "swap node1", "2.1 GB").has("fail", "flow node1>node3:2380/tcp", "dropped");
    // The error gives equal findings one line.
    let run = checks.run.fails_with(3, "preflight", &["node1 and node2: ", "from node1 and node2"]);
    assert!(run.elapsed.as_secs() < 10 && run.json()["changed"] == false, "{run}");
    lab.assert_unchanged(&before);
    assert!(!lab.path(".quorate").exists());

    lab.unblock("node3");
    lab.quorate_json(&["up", "--ignore", "swop"]).fails_with(2, "usage", &["swop", "`swap`"]);
    lab.quorate_json(&["preflight", "--ignore", "swap:node9"]).fails_with(2, "usage", &["node9"]);
    lab.quorate_json(&["preflight", "--limit", "node9"]).fails_with(2, "usage", &["node9"]);
    Checks::of(&lab, &["preflight", "--ignore", "swap:node1"], 3).fails_exactly(&["swap node2"]).has(
        "warn",
        "swap node1",
        "",
    );
    let limited = Checks::of(&lab, &["preflight", "--limit", "node3"], 0);
    limited.has("pass", "flow node1>node3:2380/tcp", "").has("pass", "flow node3>node1:2380/tcp", "");
    assert!(!limited.with("pass").contains("flow node1>node2:2380/tcp"));
}

#[test]
fn many_faults_on_five_hosts_are_all_named_in_one_run() {
    let lab = Lab::new(5);
    let source = Etcd::Trixie.folder();
    lab.inventory(&lab.hosts(), &format!("etcd: {{ auth: true, source: '{}' }}", source.display()));
    lab.fake_swap("node1");
    lab.sh(
        "node1",
        "systemd-run --quiet --unit=squatter nc -lk 2379; mkdir /var/lib/etcd; mount -t tmpfs none /var/lib/etcd",
    );
    eventually("the port is taken", || lab.sh("node1", "ss -Hltn").contains(":2379"));
    skew(&lab, "node2", "+1h");
    lab.sh("node2", "mkdir -p /var/lib/etcd/member/wal");
    lab.block("node2", "ip saddr 192.0.2.14 tcp dport 2380 reject with tcp reset");
    lab.block("node3", "ip saddr 192.0.2.11 tcp dport 2380 meta length > 1000 drop");
    lab.sh("node3", "mkdir /var/lib/etcd; mount -o bind,ro /var/lib/etcd /var/lib/etcd; rm /usr/bin/install");
    resize(&lab, "node3", 400);
    shadow(&lab, "node4", "uname", "echo riscv64");
    lab.sh("node4", "systemctl --quiet mask etcd");
    lab.sh("node5", "systemctl stop ssh");

    Checks::of(&lab, &["preflight"], 3)
        .fails_exactly(&[
            "etcd-version -",
            "swap node1",
            "port node1",
            "disk node1",
            "clock node2",
            "existing node2",
            "flow node4>node2:2380/tcp",
            "mtu node1>node3:2380/tcp",
            "disk node3",
            "tools node3",
            "resources node3",
            "os node4",
            "existing node4",
            "ssh node5",
        ])
        .has("fail", "etcd-version -", "access control")
        .has("fail", "port node1", "squatter.service")
        .has("fail", "disk node1", "tmpfs")
        .has("fail", "clock node2", "ahead")
        .has("fail", "flow node4>node2:2380/tcp", "refused")
        .has("fail", "disk node3", "read-only")
        .has("fail", "tools node3", "coreutils")
        .has("fail", "resources node3", "419 MB")
        .has("skip", "flow node5", "answer")
        .has("pass", "clock node1", "");
}

#[test]
fn wrong_addresses_twins_and_slow_hosts_are_named() {
    let lab = Lab::new(4);
    let hosts = "hosts:
  node3: { ip: 192.0.2.99 }
  node4: { ssh: { user: pw } }
  twin: { address: node1, roles: [etcd] }";
    lab.inventory(&lab.hosts(), hosts);
    lab.sh("node1", "ip link add eth1 up type veth peer name far; ip address add 198.51.100.1/24 dev eth1");
    lab.sh("node1", "echo '/swapfile none swap sw 0 0' >>/etc/fstab; mkdir /var/lib/etcd; mount -t tmpfs -o size=9m none /var/lib/etcd");
    lab.sh(
        "node2",
        "ip address add 192.0.2.77/24 dev eth0
         nft 'add table ip nat; add chain ip nat out { type nat hook postrouting priority 100; }
              add rule ip nat out tcp dport 2380 snat to 192.0.2.77'",
    );
    // This kernel can delay neither a packet nor a sync, so the programs that report them exaggerate.
    for host in ["node1", "node2"] {
        shadow(&lab, host, "ss", "/bin/ss \"$@\" | sed 's/minrtt:[0-9.]*/minrtt:180/'");
    }
    shadow(
        &lab,
        "node2",
        "dd",
        "case $* in *dsync*) echo '8+0 records out\n1 bytes copied, 0.4 s, 1 B/s' ;; *) exec /bin/dd \"$@\" ;; esac",
    );
    resize(&lab, "node2", 1024);
    let id = lab.sh("node2", "cat /etc/machine-id");
    lab.sh(
        "node3",
        &format!("hostname node2; echo {id} >/run/id; mount --bind /run/id /etc/machine-id; rm /usr/bin/logger"),
    );

    Checks::of(&lab, &["preflight"], 3)
        .fails_exactly(&[
            "identity node1",
            "identity twin",
            "disk node1",
            "disk twin",
            "address node2",
            "address node3",
            "sudo node4",
        ])
        .has("fail", "identity twin", "node1")
        .has("fail", "disk node1", "9 MB")
        .has("fail", "address node2", "192.0.2.77")
        .has("fail", "address node2", "node1")
        .has("fail", "address node3", "192.0.2.99")
        .has("pass", "ssh node4", "")
        .has("warn", "address node1", "198.51.100.1")
        .has("warn", "address node1", "eth1")
        .has("warn", "swap node1", "/etc/fstab")
        .has("warn", "latency node1>node2:2380/tcp", "180 ms")
        .has("warn", "fsync node2", "50.0 ms")
        .has("warn", "resources node2", "1.1 GB")
        .has("warn", "time-sync node2", "systemctl enable --now")
        .has("warn", "identity node3", "node2")
        .has("warn", "identity node3", "machine-id")
        .has("warn", "tools node3", "logger")
        .has("skip", "flow node1>node3:2380/tcp", "logger");

    // etcd admits a source address that a name in the certificate resolves to.
    lab.sh("node1", "echo '192.0.2.77 nat.example.com' >>/etc/hosts");
    lab.inventory(&["node1", "node2"], "pki: { sans: [nat.example.com] }");
    Checks::of(&lab, &["preflight", "--limit", "node2"], 0).has("pass", "address node2", "");
}

#[test]
fn a_flow_that_is_dropped_one_way_is_named_with_its_direction_beside_calicos_faults() {
    let lab = Lab::new(3);
    let hosts = roles(&lab, &[("node1", "etcd, control-plane"), ("node2", "worker"), ("node3", "worker")]);
    let flows = "[{ from: control-plane, to: worker, port: 8443 }, { from: worker, to: control-plane, port: 8443 }]";
    lab.inventory(&[], &format!("{hosts}etcd: {{ auth: false }}\npreflight: {{ flows: {flows} }}"));
    resize(&lab, "node1", 2048);
    lab.block("node2", "ip saddr 192.0.2.11 tcp dport 8443 drop");
    lab.block("node1", "ip saddr 192.0.2.13 udp dport 4789 drop");
    lab.sh("node2", "ip route add 10.244.7.0/24 via 192.0.2.1; sysctl -qw net.ipv4.ip_forward=0; hostname node3");
    lab.sh("node2", "systemd-run --quiet --unit=NetworkManager sleep infinity");
    lab.put("node3", "/etc/systemd/network/99-all.network", "[Match]\nName=*\n[Network]\nKeepConfiguration=yes\n");
    lab.sh("node3", "ln -s x /run/systemd/units/invocation:systemd-networkd.service");
    // A tree of modules that has none. The lab has no /sys/module to show any as loaded.
    lab.sh("node3", "d=/lib/modules/$(uname -r); mkdir -p $d; touch $d/modules.dep");
    shadow(&lab, "node3", "modprobe", "exit 1");

    let checks = Checks::of(&lab, &["preflight"], 3);
    checks
        .fails_exactly(&[
            "flow node1>node2:8443/tcp",
            "flow node3>node1:4789/udp",
            "pod-cidr node2",
            "identity node2",
            "identity node3",
            "kernel node3",
        ])
        .has("fail", "flow node1>node2:8443/tcp", "dropped")
        .has("fail", "kernel node3", "vxlan")
        .has("warn", "kernel node2", "net.ipv4.ip_forward")
        .has("warn", "network-manager node2", "NetworkManager")
        .has("warn", "network-manager node3", "99-all.network")
        .has("pass", "network-manager node1", "")
        .has("pass", "pod-cidr node1", "");
    assert!(
        checks.with("pass").is_superset(
            &[
                "node2>node1:8443/tcp",
                "node1>node3:8443/tcp",
                "node1>node2:10250/tcp",
                "node2>node1:6443/tcp",
                "node3>node1:2379/tcp",
                "node2>node3:4789/udp",
            ]
            .map(|flow| format!("flow {flow}"))
            .into()
        ),
        "{}",
        checks.run
    );
}

#[test]
fn flows_over_ipv6_are_drawn_as_a_grid_and_the_controller_only_warns() {
    let lab = Lab::builder().ipv6_nodes(2).boot();
    lab.inventory(&lab.hosts(), "");
    lab.block("node2", "tcp dport 2379 reject with tcp reset");
    let run = lab.quorate(&["preflight"]).exits(3).says("2379/tcp").never_says("skip  ");
    let words = run.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains("from \\ to node2 node1 refused") && words.contains("2001:db8::11"), "{run}");
    Checks::of(&lab, &["preflight"], 3).fails_exactly(&["flow node1>node2:2379/tcp"]);

    lab.unblock("node2");
    lab.hosts().iter().for_each(|host| skew(&lab, host, "-5h"));
    let mut cramped = lab.controller("prlimit");
    let run = Run::of(cramped.args(["--nofile=60", QUORATE, "preflight", "--json"])).success();
    Checks::from(run).has("warn", "clock -", "ahead").has("warn", "resources -", "60").has(
        "warn",
        "resources -",
        "ulimit -n",
    );
}

#[test]
fn local_checks_the_machine_that_it_runs_on_without_root_or_an_inventory() {
    let lab = Lab::new(1);
    lab.put("node1", "/opt/quorate", std::fs::read(QUORATE).unwrap());
    let local = |options: &str, exit| {
        let run = lab.try_sh(
            "node1",
            &format!("chmod +x /opt/quorate; runuser -u pw -- /opt/quorate preflight --local --json {options}"),
        );
        Checks::from(run.exits(exit))
    };
    local("", 0).has("pass", "os node1", "Debian").has("pass", "disk node1", "/var/lib").has(
        "skip",
        "fsync node1",
        "denied",
    );

    lab.fake_swap("node1");
    resize(&lab, "node1", 1024);
    lab.sh("node1", "mkdir -p /var/lib/etcd/member");
    local("--role etcd,control-plane", 3).fails_exactly(&["swap node1", "resources node1", "existing node1"]);
}

#[test]
fn a_host_that_is_short_of_processor_time_has_no_flow_taken_for_dropped() {
    let lab = Lab::new(2);
    lab.inventory(&["node1", "node2"], "");
    let spin = "IFS=. read -r start _ </proc/uptime
        while IFS=. read -r now _ </proc/uptime && [ $((now - start)) -lt 3 ]; do :; done";
    shadow(&lab, "node1", "logger", &format!("{spin}\nexec /usr/bin/logger \"$@\""));
    Checks::of(&lab, &["preflight"], 0).has("pass", "flow node1>node2:2380/tcp", "");
}

#[test]
fn a_library_that_calico_node_needs_is_named_with_the_link_that_supplies_it() {
    let lab = Lab::new(1);
    lab.write("calico/pcap.c", "int pcap(void) { return 0; }");
    lab.write("calico/node.c", "int pcap(void); int main(void) { return pcap(); }");
    lab.controller_sh(
        "cd calico; gcc -shared -Wl,-soname,libpcap.so.1 -o libpcap.so pcap.c; gcc -o calico-node node.c libpcap.so",
    );
    let folder = lab.sh("node1", "echo /usr/lib/*-linux-gnu");
    lab.put("node1", &format!("{folder}/libpcap.so.0.8"), std::fs::read(lab.path("calico/libpcap.so")).unwrap());
    lab.inventory(
        &[],
        &format!("{}calico: {{ mode: host, source: calico }}", roles(&lab, &[("node1", "etcd, worker")])),
    );

    let link = format!("ln -s libpcap.so.0.8 {folder}/libpcap.so.1");
    Checks::of(&lab, &["preflight"], 3).fails_exactly(&["libraries node1"]).has("fail", "libraries node1", &link);
    lab.sh("node1", &link);
    Checks::of(&lab, &["preflight"], 0).has("pass", "libraries node1", "");
}

#[test]
fn a_release_of_calico_that_the_patches_do_not_fit_is_refused() {
    let lab = Lab::new(1);
    for version in ["3.28.5", "3.33.0"] {
        lab.inventory(&[], &format!("{}calico: {{ version: {version} }}", roles(&lab, &[("node1", "etcd, worker")])));
        Checks::of(&lab, &["preflight"], 3).fails_exactly(&["calico-version -"]);
    }
}
