//! The lab keeps the promises that every other test leans on.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::lab::writer::LONGEST_PAUSE;
use crate::lab::{Etcd, Lab, PASSWORD, Run, Running, SCRIPT, Writer, eventually};

#[test]
fn labs_run_side_by_side_and_reach_nothing_else() {
    let first = Lab::builder().nodes(1).ipv6_nodes(1).boot();
    let second = Lab::builder().host("db.example", "192.0.2.11").boot();
    assert_eq!(first.controller_sh("ssh ops@192.0.2.11 sudo -n hostname"), "node1");
    assert_eq!(first.controller_sh("ssh root@2001:db8::12 hostname"), "node2");
    assert_eq!(second.controller_sh("ssh ops@192.0.2.11 hostname"), "db.example");
    Run::with_input(first.controller("ssh").args(["pw@node1", "sudo -S id"]), PASSWORD).success().says("uid=0");
    for identity in ["cat /etc/machine-id", "cat /etc/ssh/ssh_host_ed25519_key.pub"] {
        assert_ne!(first.sh("node1", identity), first.sh("node2", identity));
    }

    // The bridge is the controller's only way anywhere, and holds only the lab's hosts.
    assert_eq!(second.controller_sh("ip -brief link show up | grep -o '^[a-z0-9]*'"), "lo\nbr0\nport1");
    assert_eq!(second.controller_sh("ip -4 route | cut -d' ' -f1-3; ip -6 route show default"), "192.0.2.0/24 dev br0");
    second
        .try_controller_sh("ssh -v ops@192.0.2.11 true")
        .says(&format!("{}/.ssh/id_ed25519", second.home().display()));

    let listener = first.on_controller(|| TcpListener::bind("192.0.2.1:8080")).join().unwrap().unwrap();
    first.sh("node1", "nc -z 192.0.2.1 8080");
    assert_eq!(listener.accept().unwrap().1.ip().to_string(), first.ip("node1"));
    second.try_sh("db.example", "nc -z 192.0.2.1 8080").failure();
}

#[test]
fn extra_yaml_is_merged_into_the_inventory() {
    let lab = Lab::new(1);
    lab.inventory(&["node1"], "{ssh: null, etcd: {peer_port: 7001}, hosts: {node1: {roles: [etcd, worker]}}}");
    let source = Etcd::Default.folder();
    assert_eq!(
        serde_yaml::from_str::<serde_json::Value>(&lab.controller_sh("cat inventory.yaml")).unwrap(),
        serde_json::json!({
            "name": "lab",
            "hosts": { "node1": { "address": "192.0.2.11", "roles": ["etcd", "worker"] } },
            "etcd": { "source": source, "peer_port": 7001 },
        })
    );
}

#[test]
fn a_host_can_be_broken_rebooted_and_wiped() {
    let lab = Lab::new(1);
    let fresh = lab.fingerprint("node1");
    let login = || lab.try_controller_sh("ssh ops@node1 sudo cat /proc/swaps");
    login().success().never_says("/");
    lab.fake_swap("node1");
    login().success().says("/swapfile");
    lab.block("node1", "tcp dport 22 reject with tcp reset");
    login().says("Connection refused");
    lab.unblock("node1");
    login().success();
    lab.assert_unchanged(&fresh);

    lab.put("node1", "/var/lib/kept/file", "data");
    assert!(lab.changes_since(&fresh).contains("+ node1: /var/lib/kept/file root:root 644"));
    lab.reboot("node1");
    assert_eq!(lab.sh("node1", "cat /var/lib/kept/file"), "data");
    lab.power_off("node1");
    lab.try_sh("node1", "true").failure().says("node1 is off");
    lab.wipe("node1");
    lab.sh("node1", "test ! -e /var/lib/kept");
    login().success().never_says("/");
}

#[test]
fn the_writer_sees_a_pause_and_a_lost_write() {
    let lab = Lab::new(1);
    lab.controller_sh(
        "mkdir -p .quorate/lab/pki; cd .quorate/lab/pki
         new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
         $new -subj /CN=ca -keyout ca.key -out ca.crt
         $new -subj /CN=root -keyout admin.key -out admin.crt -CA ca.crt -CAkey ca.key \
            -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:192.0.2.11,IP:127.0.0.1",
    );
    for file in ["ca.crt", "admin.crt", "admin.key"] {
        lab.put("node1", &format!("/opt/{file}"), lab.read(format!(".quorate/lab/pki/{file}")));
    }
    lab.put("node1", "/opt/etcd", std::fs::read(Etcd::Default.folder().join("etcd")).unwrap());
    let url = lab.endpoint("node1");
    lab.sh(
        "node1",
        &format!(
            "chmod +x /opt/etcd
             systemd-run --unit=etcd --service-type=notify --working-directory=/opt /opt/etcd --name=node1 \
                --listen-client-urls={url} --advertise-client-urls={url} --client-cert-auth \
                --trusted-ca-file=ca.crt --cert-file=admin.crt --key-file=admin.key"
        ),
    );
    assert_eq!(lab.members().iter().map(|member| &member.name).collect::<Vec<_>>(), ["node1"]);

    let writer = Writer::start(&lab, &["node1"]);
    lab.sh("node1", "systemctl kill --signal=STOP etcd; sleep 0.6; systemctl kill --signal=CONT etcd");
    writer.wait_for_a_write();
    let written = writer.stop();
    assert!(written.longest_gap > Duration::from_millis(300), "{:?}", written.longest_gap);
    written.assert_kept(&lab, &["node1"]);

    lab.etcdctl(&["node1"], &["del", &written.keys[0]]).success();
    assert!(panic_of(|| written.assert_kept(&lab, &["node1"])).contains("node1 lost 1 of"));

    let (writer, seconds) = (Writer::start(&lab, &["node1"]), LONGEST_PAUSE.as_secs() + 1);
    lab.sh("node1", &format!("systemctl kill --signal=STOP etcd; sleep {seconds}; systemctl kill --signal=CONT etcd"));
    writer.wait_for_a_write();
    let written = writer.stop();
    written.assert_kept_despite_outage(&lab, &["node1"]);
    assert!(panic_of(|| written.assert_kept(&lab, &["node1"])).contains("the quorum was lost"));
}

#[test]
fn members_that_are_down_together_are_noticed() {
    let (lab, both) = (Lab::new(2), ["node1", "node2"]);
    for host in both {
        lab.put(host, "/etc/systemd/system/etcd.service", "[Service]\nExecStart=/bin/sleep infinity\n");
        lab.sh(host, "systemctl daemon-reload; systemctl start etcd");
    }
    let since = SystemTime::now();
    lab.sh("node1", "systemctl restart etcd");
    assert!(panic_of(|| lab.assert_restarted_one_at_a_time(&both, since)).contains("node2 was not restarted"));
    lab.sh("node2", "systemctl restart etcd");
    lab.assert_restarted_one_at_a_time(&both, since);

    lab.sh("node1", "systemctl kill --signal=KILL etcd");
    eventually("the unit has failed", || lab.try_sh("node1", "systemctl is-failed etcd").ok());
    lab.sh("node2", "systemctl restart etcd");
    assert!(panic_of(|| lab.assert_restarted_one_at_a_time(&both, since)).contains("were down together"));
}

/// The message of the assertion that `check` fails.
fn panic_of(check: impl FnOnce()) -> String {
    *std::panic::catch_unwind(std::panic::AssertUnwindSafe(check)).unwrap_err().downcast().unwrap()
}

#[test]
fn debian_supplies_three_etcd_releases_that_run_here() {
    let [old, middle, new] = [Etcd::Bookworm, Etcd::Trixie, Etcd::Forky].map(Etcd::version);
    assert!(old.starts_with("3.4.") && middle.starts_with("3.5.") && new.starts_with("3.5."), "{old} {middle} {new}");
    assert_ne!(middle, new);
}

/// Not a test: the process that `nothing_is_left_of_a_killed_test` kills.
fn hold_a_lab_until_killed() {
    let lab = Lab::new(1);
    let mut left_running = Running::start(lab.controller("sh").args(["-c", "echo started >&2; exec sleep 600"]));
    assert!(left_running.wait_for_line(|line| line == "started"));
    println!("\nlab {}", lab.folder().display());
    std::io::stdin().read_line(&mut String::new()).unwrap();
}

#[test]
fn nothing_is_left_of_a_killed_test() {
    if std::env::var_os("QUORATE_LAB_VICTIM").is_some() {
        return hold_a_lab_until_killed();
    }
    let mut victim = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "lab_itself::nothing_is_left_of_a_killed_test", "--nocapture"])
        .env("QUORATE_LAB_VICTIM", "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .process_group(0)
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(victim.stdout.take().unwrap()).lines().map(Result::unwrap);
    let folder = lines.find_map(|line| line.strip_prefix("lab ").map(PathBuf::from)).unwrap();
    assert!(traces(&folder).len() > 1);
    kill_process_group(Pid::from_child(&victim), Signal::KILL).unwrap();
    victim.wait().unwrap();
    eventually("the lab is gone", || traces(&folder).is_empty());
}

#[test]
fn the_next_lab_sweeps_up_after_a_killed_holder() {
    Etcd::Default.folder();
    let name = format!("orphan-{}", std::process::id());
    let mut holder =
        Command::new(SCRIPT).args(["hold", &name, "1"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let folder = PathBuf::from(BufReader::new(holder.stdout.take().unwrap()).lines().next().unwrap().unwrap());
    assert!(traces(&folder).len() > 1);
    holder.kill().and_then(|()| holder.wait()).unwrap();
    let _next = Lab::new(1);
    eventually("the lab is gone", || traces(&folder).is_empty());
}

/// The lab's folder, cgroups and mounts, and the processes in its cgroups, which alone keep its namespaces alive.
fn traces(folder: &Path) -> Vec<String> {
    let script = r#"ls -d "$1" /sys/fs/cgroup/quorate-lab-"$2" /sys/fs/cgroup/*/quorate-lab-"$2"
        grep -l "/quorate-lab-$2/" /proc/[0-9]*/cgroup | sed 's/cgroup$/mounts/' | xargs -r grep -l .
        grep -F "$1/" /proc/mounts"#;
    let run = Run::of(Command::new("sh").args(["-c", script, "traces"]).arg(folder).arg(folder.file_name().unwrap()));
    run.stdout.lines().map(str::to_owned).collect()
}
