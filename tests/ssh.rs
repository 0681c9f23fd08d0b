//! If `ssh HOST` works for the operator, quorate gets a root shell there; if not, it says why.

mod host_keys;
mod lock;
mod login;
mod routes;
mod sites;
mod sudo;
pub mod terminal;
mod typos;

use std::process::Command;

use crate::lab::{Lab, QUORATE, Run};

/// Everything that a shell, `printf`, sudo's prompt or a terminal might take for more than text.
const HOSTILE_PASSWORD: &str = "-a'b\"c $(touch /tmp/ran) `touch /tmp/ran`; %p %s \\n !! é\x15\x03 ";

impl Lab {
    /// The cheapest command that logs in, with a line for each script that it runs.
    fn look_command(&self) -> Command {
        let mut command = self.controller(QUORATE);
        command.args(["status", "-v"]);
        command
    }

    #[track_caller]
    fn look(&self, args: &[&str]) -> Run {
        Run::of(self.look_command().args(args))
    }

    #[track_caller]
    fn look_with(&self, variable: &str, value: &str, args: &[&str]) -> Run {
        Run::of(self.look_command().env(variable, value).args(args))
    }

    /// Replaces the settings of the previous call.
    #[track_caller]
    fn configure_sshd(&self, host: &str, settings: &str) {
        self.put(host, "/etc/ssh/sshd_config.d/00-test.conf", settings);
        self.sh(host, "systemctl reset-failed ssh; systemctl restart ssh");
    }

    #[track_caller]
    fn set_password(&self, host: &str, user: &str, password: &str) {
        Run::with_input(&mut self.host(host, "chpasswd"), format!("{user}:{password}\n")).success();
    }

    /// How many lines of the host's journal hold `text`.
    #[track_caller]
    fn logged(&self, host: &str, text: &str) -> usize {
        self.sh(host, "journalctl --sync; journalctl --quiet").lines().filter(|line| line.contains(text)).count()
    }
}

impl Run {
    /// Asserts that a verbose run ran scripts on these of the lab's hosts, and on no other.
    #[track_caller]
    fn reached(self, hosts: &[&str]) -> Self {
        let scripts = self.stderr.lines().filter(|line| line.contains(" (exit 0, "));
        let mut reached: Vec<&str> = scripts.filter_map(|line| line.split(' ').next()).collect();
        reached.sort_unstable();
        reached.dedup();
        assert!(reached == hosts, "expected scripts to run on {hosts:?}\n{self}");
        self
    }

    /// Asserts that one problem in the text of `status` has this id and host, and holds each of `facts` in its message
    /// or its help.
    #[track_caller]
    fn blames(self, id: &str, host: &str, facts: &[&str]) -> Self {
        let head = format!("[{id}] {host}: ");
        let is_wanted = |problem: &str| problem.contains(&head) && facts.iter().all(|fact| problem.contains(fact));
        assert!(self.stdout.split("\n\n").any(is_wanted), "expected the problem {head}with {facts:?}\n{self}");
        self
    }

    /// The `ssh ...` line that `up` ends with.
    #[track_caller]
    pub fn printed_ssh_command(&self) -> &str {
        let found = self.stdout.lines().map(str::trim).find(|line| line.starts_with("ssh "));
        assert!(found.is_some(), "expected an ssh command\n{self}");
        found.unwrap()
    }
}
