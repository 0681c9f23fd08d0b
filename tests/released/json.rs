//! The JSON keys in `json-keys.txt` and the exit codes in `exit-codes.txt`, found by running every command.

use std::collections::BTreeSet;

use serde_json::Value;

use super::list;
use crate::lab::{Etcd, Lab, QUORATE, Run, foreign::Foreign};

#[test]
fn the_json_keys_and_exit_codes_are_those_of_the_lists() {
    let seen = run_every_command();
    list::assert_matches("json-keys.txt", &seen.keys);
    list::assert_matches("exit-codes.txt", &seen.exit_codes);

    let commands: Vec<_> = list::read("commands.txt").into_iter().filter(|line| !line.contains(':')).collect();
    for command in &commands {
        let has_subcommands = commands.iter().any(|other| other.starts_with(&format!("{command} ")));
        assert!(has_subcommands || seen.keys.contains(&format!("{command}: ok")), "add `{command}` to this test");
    }
}

/// The lines of the two lists that the runs so far have borne out.
#[derive(Default)]
struct Seen {
    keys: BTreeSet<String>,
    exit_codes: BTreeSet<String>,
}

impl Seen {
    fn record(&mut self, command: &str, run: &Run) {
        let json = run.json();
        assert!(json["format"] == 1 && json["ok"] == matches!(run.code, 0 | 5), "{run}");
        let success = if run.code == 5 { "a dry run that would change something" } else { "success" };
        let outcome = json["error"]["id"].as_str().map_or(success.into(), |id| format!("the error {id}"));
        self.exit_codes.insert(format!("quorate {command}: exits {} on {outcome}", run.code));
        for path in paths(&json) {
            let owner = if path.starts_with("error") { "any failure".into() } else { format!("quorate {command}") };
            self.keys.insert(format!("{owner}: {path}"));
        }
    }
}

/// The path of every key, such as `members[].name`.
fn paths(value: &Value) -> Vec<String> {
    let mut found = Vec::new();
    for (key, value) in value.as_object().into_iter().flatten() {
        found.push(key.clone());
        found.extend(paths(value).iter().map(|path| format!("{key}.{path}")));
        found.extend(value.as_array().into_iter().flatten().flat_map(paths).map(|path| format!("{key}[].{path}")));
    }
    found
}

/// Takes a cluster through its life, in such a way that every list in the JSON has an item at some point.
fn run_every_command() -> Seen {
    let (lab, mut seen) = (Lab::new(2), Seen::default());
    let mut run = |command: &str, arguments: &str, code: i32| {
        let words = command.split(' ').chain(arguments.split_whitespace());
        let run = Run::of(lab.controller(QUORATE).args(words).arg("--json")).exits(code);
        seen.record(command, &run);
    };
    let settings = "hosts: { node1: { roles: [etcd, control-plane] } }
etcd: { backup: { every: 1h } }
preflight: { flows: [{ from: etcd, to: etcd, port: 8443 }] }";

    run("completions", "bash", 0);
    run("man", ".", 0);
    run("inventory", "", 2);
    run("init", "", 0);
    run("init", "", 4);
    run("up", "--no-such-flag", 2);

    lab.inventory(&["node1"], "");
    run("download", "offline --arch amd64,arm64", 2);
    run("download", "offline", 0);

    lab.inventory(&["node1", "node2"], settings);
    run("inventory", "", 0);
    run("env", "", 2);
    run("kubeconfig", "", 2);
    run("status", "", 1);
    run("backup", "", 4);
    lab.fake_swap("node2");
    run("preflight", "", 3);
    run("up", "", 3);
    lab.sh("node2", "umount /proc/swaps; echo '/swapfile none swap sw 0 0' >>/etc/fstab");
    run("preflight", "--fix --ignore time-sync,kernel", 0);
    run("up", "", 0);
    run("status", "", 0);
    run("env", "", 0);
    run("tunnel", "--json true", 2);
    run("support-bundle", "", 0);
    run("member move-leader", "node1", 0);
    run("member move-leader", "node2", 0);
    run("reboot", "node2 --dry-run", 0);
    let key = lab.home().join(".ssh/id_ed25519").display().to_string();
    run("state export", &format!("lab.age --to {key}.pub"), 0);
    run("state import", &format!("lab.age --identity {key} --state-dir second"), 0);
    lab.amend_inventory("etcd: { backup: { keep: 3 } }");
    run("up", "--dry-run --detailed-exit-code -v", 5);
    run("up", "", 0);
    run("history", "", 0);
    lab.sh("node1", "rm /etc/calico/calicoctl.cfg");
    run("calico apply", "", 0);

    run("certs list", "", 0);
    run("certs issue", "vault --prefix /vault/ --password", 0);
    run("certs revoke", "vault", 0);
    run("certs renew", "", 0);
    run("node remove", "node1", 2);
    run("member replace", "node2 --yes", 0);
    run("member remove", "node2", 4);
    run("member remove", "node2 --yes", 0);

    lab.inventory(&["node1"], settings);
    run("defrag", "", 0);
    run("restart", "--yes", 0);
    run("certs rotate-ca", "--yes", 0);

    lab.inventory(&["node1", "node2"], settings);
    run("member add", "node2", 0);
    run("backup", "etcd.db", 0);
    run("backup verify", "etcd.db", 0);
    run("backup list", "", 0);
    run("reset", "--yes", 0);
    run("restore", "etcd.db --yes", 0);
    run("reset", "--yes", 0);

    let source = |etcd: Etcd| lab.inventory(&lab.hosts(), &format!("etcd: {{ source: {} }}", etcd.folder().display()));
    source(Etcd::Trixie);
    run("up", "", 0);
    source(Etcd::Forky);
    run("upgrade", "--yes", 0);

    run("reset", "--yes", 0);
    lab.inventory(&["node1"], "");
    lab.sh("node1", "rm -r /var/lib/etcd");
    Foreign::kubespray(&lab, &["node1"]);
    run("adopt", "", 4);
    run("adopt", "--yes", 0);
    seen
}
