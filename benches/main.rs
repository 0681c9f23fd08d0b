//! `make bench`: times the built binary on lab hosts. Arguments pick scenarios by name. See docs/performance.md.
#![allow(clippy::expect_used, clippy::panic, clippy::print_stderr, clippy::print_stdout, clippy::unwrap_used)]

#[path = "../tests/up/delay.rs"]
mod delay;
mod kubernetes;
#[allow(dead_code, unused_imports, reason = "the tests use all of the lab, and this a part")]
#[path = "../tests/lab/mod.rs"]
mod lab;
#[path = "../tests/up/mirror.rs"]
mod mirror;
#[path = "../tests/up/uplink.rs"]
mod uplink;

use std::{thread, time::Duration};

use lab::{Etcd, Lab, QUORATE, Run, Writer, foreign::Foreign};

const RUNS: usize = 5;
/// The script's time has two peaks, and the first election takes a random time, so these medians need more.
const RUNS_OF_UP: usize = 15;
const RUNS_OF_FLEET: usize = 3;
const THREE: [&str; 3] = ["node1", "node2", "node3"];
/// etcd takes no change of membership for five seconds after a member has connected.
const SETTLING: Duration = Duration::from_millis(5500);

type Scenario = fn(&mut Figures);

fn main() {
    let scenarios: [(&str, Scenario); 10] = [
        ("up", up),
        ("kubernetes", kubernetes::three_hosts),
        ("kubernetes-fleet", kubernetes::ten_hosts),
        ("pauses", pauses),
        ("adopt", adopt),
        ("latency", latency),
        ("uplink", slow_uplink),
        ("preflight", preflight),
        ("fleet", fleet),
        ("backup", backup),
    ];
    let picked: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    println!("etcd {} on {} cores", Etcd::Default.version(), thread::available_parallelism().unwrap());
    for (name, scenario) in
        scenarios.iter().filter(|(name, _)| picked.is_empty() || picked.iter().any(|word| word == name))
    {
        let mut figures = Figures::default();
        scenario(&mut figures);
        println!("\n{name:46} median     least      most  runs");
        figures.print();
    }
}

/// What was measured, by its label, in the order of first mention.
#[derive(Default)]
struct Figures(Vec<(String, Vec<f64>)>);

impl Figures {
    fn add(&mut self, label: &str, value: f64) {
        match self.0.iter_mut().find(|(known, _)| known == label) {
            Some((_, values)) => values.push(value),
            None => self.0.push((label.into(), vec![value])),
        }
    }

    fn time(&mut self, label: &str, run: Run) {
        self.add(&format!("{label}, s"), run.elapsed.as_secs_f64());
    }

    /// Also with its peak memory, and within the usual limit of open files.
    fn weigh(&mut self, label: &str, lab: &Lab, arguments: &str) {
        let run = lab.try_controller_sh(&format!("ulimit -n 1024; /usr/bin/time -o peak -f %M {QUORATE} {arguments}"));
        self.time(label, run.success());
        self.add(&format!("{label}, peak MB"), lab.read("peak").trim().parse::<f64>().unwrap() * 1024.0 / 1e6);
    }

    fn print(self) {
        for (label, mut values) in self.0 {
            values.sort_by(f64::total_cmp);
            let runs = values.len();
            println!("  {label:42} {:8.2}  {:8.2}  {:8.2}  {runs:4}", values[runs / 2], values[0], values[runs - 1]);
        }
    }
}

fn up(figures: &mut Figures) {
    // Nothing else runs between these two, so that each finds the machine as the other has left it.
    for _ in 0..RUNS_OF_UP {
        figures.time("the script", run_script(&Lab::new(3)));

        let lab = Lab::new(3);
        lab.inventory(&THREE, "");
        figures.time("up, three fresh hosts", lab.quorate(&["up"]).success());
    }
    for _ in 0..RUNS {
        let lab = Lab::new(4);
        lab.inventory(&THREE, "");
        lab.quorate(&["up"]).success();
        thread::sleep(SETTLING);
        figures.time("up, nothing to change", lab.quorate(&["up"]).success());
        figures.time("status", lab.quorate(&["status"]).success());
        lab.inventory(&lab.hosts(), "");
        figures.time("member add", lab.quorate(&["member", "add", "node4"]).success());
    }
}

fn run_script(lab: &Lab) -> Run {
    let mut script = lab.controller(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/baseline.sh"));
    Run::of(script.arg(Etcd::Default.folder()).args(THREE.map(|host| lab.ip(host)))).success()
}

fn slow_uplink(figures: &mut Figures) {
    let mut measure = |label: &str, lab: Lab, work: &dyn Fn(&Lab) -> Run| {
        uplink::limit(&lab, "50mbit");
        let sent = uplink::bytes_sent_during(&lab, || figures.time(label, work(&lab)));
        figures.add(&format!("{label}, MB sent"), sent as f64 / 1e6);
    };
    let up = |lab: &Lab| lab.quorate(&["up"]).success();
    for _ in 0..RUNS {
        measure("the script at 50 Mbit/s", Lab::new(3), &run_script);

        let lab = Lab::new(3);
        lab.inventory(&THREE, "");
        measure("up at 50 Mbit/s", lab, &up);

        let lab = Lab::new(4);
        lab.inventory(&THREE, &format!("downloads: hosts\n{}", mirror::serve(&lab, "node4")));
        measure("up with downloads: hosts", lab, &up);
    }
}

fn pauses(figures: &mut Figures) {
    for _ in 0..RUNS {
        let lab = Lab::new(4);
        let mut pause = |label: &str, hosts: &[&str], arguments: &[&str]| {
            let writer = Writer::start(&lab, hosts);
            lab.quorate(arguments).success();
            figures.add(&format!("longest pause in writes, {label}, s"), writer.stop().longest_gap.as_secs_f64());
        };
        lab.inventory(&THREE, &format!("etcd: {{ source: {} }}", Etcd::Trixie.folder().display()));
        lab.quorate(&["up"]).success();
        lab.inventory(&THREE, &format!("etcd: {{ source: {} }}", Etcd::Forky.folder().display()));
        pause("upgrade", &THREE, &["upgrade", "--yes"]);
        pause("renew", &THREE, &["certs", "renew"]);
        lab.inventory(&lab.hosts(), &format!("etcd: {{ source: {} }}", Etcd::Forky.folder().display()));
        pause("add", &THREE, &["member", "add", "node4"]);
        pause("remove leader", &lab.hosts(), &["member", "remove", &lab.leader(), "--yes"]);
    }
}

fn adopt(figures: &mut Figures) {
    for is_kubespray in [true, false].repeat(RUNS) {
        let lab = Lab::new(3);
        let (label, old) = match is_kubespray {
            true => ("kubespray", Foreign::kubespray(&lab, &THREE)),
            false => ("Debian's package", Foreign::debian_package(&lab, &THREE)),
        };
        lab.inventory(&THREE, "");
        let writer = old.writer();
        figures.time(label, lab.quorate(&["adopt", "--yes"]).success());
        figures.add(&format!("longest pause in writes, {label}, s"), writer.stop().longest_gap.as_secs_f64());
    }
}

fn latency(figures: &mut Figures) {
    for milliseconds in [[0, 50].repeat(RUNS_OF_UP), vec![200; RUNS]].concat() {
        let lab = Lab::new(3);
        delay::put_members_behind_proxies(&lab, &THREE, Duration::from_millis(milliseconds));
        figures.time(&format!("up through a proxy, {milliseconds} ms round trip"), lab.quorate(&["up"]).success());
    }
}

fn preflight(figures: &mut Figures) {
    let lab = Lab::new(3);
    lab.inventory(&THREE, "");
    (0..RUNS).for_each(|_| figures.time("three healthy hosts", lab.quorate(&["preflight"]).success()));
    THREE.iter().for_each(|host| lab.block(host, "tcp dport { 2379, 2380 } drop"));
    (0..RUNS).for_each(|_| figures.time("three hosts, every etcd port dropped", lab.quorate(&["preflight"]).exits(3)));
}

fn fleet(figures: &mut Figures) {
    let lab = Lab::new(200);
    for size in [20, 200].repeat(RUNS_OF_FLEET) {
        let worker = |host: &&str| format!("{host}: {{ address: {}, roles: [worker] }}", lab.ip(host));
        let workers: Vec<String> = lab.hosts()[3..size].iter().map(worker).collect();
        lab.inventory(&THREE, &format!("hosts: {{ {} }}", workers.join(", ")));
        for command in ["preflight", "up", "status"] {
            figures.weigh(&format!("{command} on {size} hosts"), &lab, command);
            // The end of 200 sessions must not slow the next run.
            thread::sleep(SETTLING);
        }
        lab.quorate(&["reset", "--yes"]).success();
    }
}

/// Once: the figure that matters is the memory, which does not vary.
fn backup(figures: &mut Figures) {
    let lab = Lab::new(1);
    lab.inventory(&["node1"], "etcd: { config: { quota-backend-bytes: 8000000000, max-request-bytes: 2000000 } }");
    lab.quorate(&["up"]).success();
    let value = "x".repeat(1_999_000);
    for key in 0..1_001 {
        Run::with_input(
            lab.etcdctl_command(&["node1"]).args(["put", &key.to_string(), "--command-timeout=60s"]),
            &value,
        )
        .success();
    }
    figures.weigh("backup of 2 GB", &lab, "backup big.db");
    figures.weigh("restore of 2 GB", &lab, "restore big.db --yes");
    lab.etcdctl(&["node1"], &["get", "1000", "--keys-only"]).success().says("1000");
}
