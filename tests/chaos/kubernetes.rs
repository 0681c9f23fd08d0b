//! Seeded random histories of the commands that carry Kubernetes along, each killed at a random step.

use std::io::Write;

use fastrand::Rng;

use super::{History, given_seed_and_rounds};
use crate::kubernetes::workload::Workload;
use crate::kubernetes::{API_SERVERS, CONTROL_PLANES, hosts_with_bridge_network, inventory_of, save_kubeconfig};
use crate::lab::{Lab, required_path};

/// This node has the clients, and so is never removed.
const HOME: &str = "node3";
const MOVED: &[&str] = &["web", "coredns", "kube-proxy"];

#[test]
#[ignore = "needs QUORATE_TEST_KUBERNETES, QUORATE_TEST_OLDER_KUBERNETES, QUORATE_TEST_SEED and QUORATE_TEST_ROUNDS, \
            which `make chaos` sets"]
fn the_history_of_the_given_seed_keeps_kubernetes_alive() {
    let ((seed, rounds), lab) = (given_seed_and_rounds(), hosts_with_bridge_network(4));
    let mut site = Site {
        lab: &lab,
        random: Rng::with_seed(seed),
        roles: ["ecw", "ecw", "ew", ""].map(String::from),
        setting: 100,
        is_upgraded: false,
    };
    site.write_inventory();
    lab.quorate(&["up"]).success();
    save_kubeconfig(&lab);
    let (workload, mut history) = (Workload::start(&lab, HOME), History { seed, rounds: Vec::new() });
    for number in 1..=rounds {
        let (commands, may_restart) = site.draw();
        site.write_inventory();
        for command in commands {
            let arguments: Vec<&str> = command.split(' ').chain(["--yes"]).collect();
            let step = site.random.usize(..lab.planned(&arguments).len().max(1));
            let round = format!("round {number}: {command}, killed at step {step}");
            history.rounds.push(round.clone());
            let play = || kill_and_rerun(&lab, &arguments, step);
            match &may_restart {
                Some(pods) => workload.during(&format!("seed {seed} {round}"), pods, play),
                None => play(),
            }
        }
        save_kubeconfig(&lab);
        workload.await_talk();
        assert_eq!(lab.planned(&["up"]), [""; 0]);
        lab.assert_healthy(3);
    }
    writeln!(std::io::stdout(), "seed {seed}: {rounds} rounds with Kubernetes passed").unwrap();
}

fn kill_and_rerun(lab: &Lab, arguments: &[&str], step: usize) {
    let (steps, mut begun) = (lab.planned(arguments), 0);
    let is_the_step = |line: &str| {
        begun += usize::from(steps.iter().any(|step| line.starts_with(step)));
        begun > step
    };
    lab.quorate_killed_when(arguments, is_the_step);
    // The first run may have come to its end, and a node that is gone for good is no longer known by its name.
    let rerun = lab.quorate_json(arguments);
    if rerun.json()["error"]["id"] != "not-a-node" {
        rerun.success();
    }
}

/// What the operator's inventory says. Each host has the first letters of its roles.
struct Site<'a> {
    lab: &'a Lab,
    random: Rng,
    roles: [String; 4],
    /// A number that goes into the configs of the API server and the kubelet.
    setting: u32,
    is_upgraded: bool,
}

impl Site<'_> {
    /// Changes the inventory, and returns the commands that carry the change out, with the pods that they may restart.
    /// Those are `None` for a restore, during which the API is away.
    fn draw(&mut self) -> (Vec<String>, Option<Vec<&'static str>>) {
        let commands = |commands: &[&str]| commands.iter().map(ToString::to_string).collect();
        match self.random.u8(..8) {
            0 => (vec![self.replace_member()], Some(API_SERVERS.into())),
            1 => (commands(&["certs renew"]), Some(CONTROL_PLANES.into())),
            2 => (commands(&["certs rotate-ca", "certs rotate-ca --finish"]), Some(API_SERVERS.into())),
            3 => {
                self.lab.quorate(&["backup", "saved.db"]).success();
                (commands(&["restore saved.db"]), None)
            }
            4 => {
                self.setting += 1;
                (commands(&["up"]), Some(API_SERVERS.into()))
            }
            5 if !self.is_upgraded => {
                self.is_upgraded = true;
                (commands(&["upgrade"]), Some([CONTROL_PLANES, MOVED].concat()))
            }
            _ => self.add_or_remove_node(),
        }
    }

    fn replace_member(&mut self) -> String {
        let new = self.roles.iter().position(|roles| !roles.contains('e')).unwrap();
        let old = (new + self.random.usize(1..4)) % 4;
        self.roles[new].push('e');
        self.roles[old].retain(|role| role != 'e');
        format!("member replace node{} --with=node{}", old + 1, new + 1)
    }

    /// Two control planes always stay, so that one can serve while the other restarts.
    fn add_or_remove_node(&mut self) -> (Vec<String>, Option<Vec<&'static str>>) {
        let candidates = [0, 1, 3];
        if let Some(host) = candidates.into_iter().find(|host| !self.roles[*host].contains('w')) {
            self.roles[host].push_str(if self.random.bool() { "cw" } else { "w" });
            return (vec!["up".into()], Some(Vec::new()));
        }
        let worker = candidates.into_iter().find(|host| !self.roles[*host].contains('c'));
        let host = worker.unwrap_or(candidates[self.random.usize(..3)]);
        self.roles[host].retain(|role| role == 'e');
        (vec![format!("node remove node{}", host + 1)], Some([CONTROL_PLANES, MOVED].concat()))
    }

    fn write_inventory(&self) {
        let hosts = self.lab.hosts().into_iter().zip(self.roles.iter().map(String::as_str));
        let source =
            required_path(if self.is_upgraded { "QUORATE_TEST_KUBERNETES" } else { "QUORATE_TEST_OLDER_KUBERNETES" });
        let (source, setting) = (source.display(), self.setting);
        let argument = format!("{{ apiServer: {{ extraArgs: [{{ name: event-ttl, value: {setting}m }}] }} }}");
        let config = format!("{{ ClusterConfiguration: {argument}, KubeletConfiguration: {{ maxPods: {setting} }} }}");
        let listed: Vec<_> = hosts.filter(|(_, roles)| !roles.is_empty()).collect();
        inventory_of(self.lab, &listed, &format!("kubernetes: {{ source: {source}, config: {config} }}"));
    }
}
