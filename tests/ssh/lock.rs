//! A lock ends when its connection ends or falls silent, but not before that connection's script has.

use rustix::process::Signal;

use crate::lab::{Lab, eventually};

/// Makes the first script that calls `uname` wait for `release`, and then write more than any buffer holds.
pub fn hold_scripts(lab: &Lab, host: &str) {
    let stand_in = r#"#!/bin/sh -e
        rm /usr/local/bin/uname
        script=$(pgrep -of '^sh -euc')
        touch /run/held
        read -r _ </run/release
        yes '' | head -c 8000000 >"/proc/$script/fd/1"
        touch /run/ran-to-its-end
        exec uname "$@""#;
    lab.put(host, "/usr/local/bin/uname", stand_in);
    lab.sh(host, "mkfifo /run/release; chmod +x /usr/local/bin/uname");
}

pub fn wait_until_held(lab: &Lab, host: &str) {
    eventually("a script is held", || lab.try_sh(host, "test -e /run/held").ok());
}

fn release(lab: &Lab, host: &str) {
    lab.sh(host, "echo | timeout 10 tee /run/release");
}

fn is_locked(lab: &Lab, host: &str) -> bool {
    lab.try_sh(host, "flock -n -E 75 /run/quorate.lock true").code == 75
}

fn has_relays(lab: &Lab, host: &str) -> bool {
    lab.try_sh(host, "pgrep -x dd").ok()
}

#[track_caller]
fn assert_lock_lasts_until_the_script_ends(lab: &Lab, host: &str) {
    assert!(is_locked(lab, host), "{host} was unlocked under a running script");
    release(lab, host);
    eventually("the lock is free", || !is_locked(lab, host));
    lab.sh(host, "test -e /run/ran-to-its-end");
    eventually("no process of the shell is left", || !lab.try_sh(host, "pgrep -f 'quorat[e]$|^slee[p]|^d[d]'").ok());
}

#[test]
fn a_killed_run_frees_each_lock_as_soon_as_its_script_has_ended() {
    let lab = Lab::new(4);
    lab.inventory(&["node1", "node2", "node3", "node4"], "hosts: { node1: { ssh: { user: root } } }");
    lab.put("node2", "/etc/sudoers.d/site", "Defaults requiretty, use_pty, log_output\n");
    lab.put("node3", "/etc/systemd/logind.conf.d/site.conf", "[Login]\nKillUserProcesses=yes\n");
    lab.sh("node3", "echo 'session optional pam_systemd.so' >>/etc/pam.d/sshd; systemctl start systemd-logind");
    let busy = ["node1", "node2", "node3"];
    busy.iter().for_each(|host| hold_scripts(&lab, host));

    let up = lab.spawn_quorate(&["up"]);
    busy.iter().for_each(|host| wait_until_held(&lab, host));
    assert_eq!(lab.sh("node4", "stat -c '%a %U' /run/quorate.lock"), "600 root");
    assert!(is_locked(&lab, "node4"));
    up.kill();
    eventually("the idle host is free", || !is_locked(&lab, "node4"));
    eventually("logind ends the session", || lab.sh("node3", "systemctl list-units 'session-*'").contains("deactivat"));
    eventually("sudo has given up on its terminal", || !lab.try_sh("node2", "pgrep -x sudo").ok());
    busy.iter().for_each(|host| assert_lock_lasts_until_the_script_ends(&lab, host));
}

#[test]
fn silence_frees_a_lock_and_waiting_does_not() {
    let lab = Lab::new(4);
    ["node1", "node3"].iter().for_each(|host| hold_scripts(&lab, host));
    lab.inventory(&["node1", "node2"], "");
    let _waiting = lab.spawn_quorate(&["up"]);
    wait_until_held(&lab, "node1");
    lab.inventory(&["node3", "node4"], "name: other");
    let silent = lab.spawn_quorate(&["up"]);
    wait_until_held(&lab, "node3");

    silent.signal(Signal::STOP);
    assert!(is_locked(&lab, "node4"));
    eventually("the idle host is free", || !is_locked(&lab, "node4"));
    eventually("the busy host has cut its connection", || !has_relays(&lab, "node3"));
    for host in ["node1", "node2"] {
        assert!(is_locked(&lab, host) && has_relays(&lab, host), "{host} gave up on a run that is alive");
    }
    assert_lock_lasts_until_the_script_ends(&lab, "node3");

    silent.signal(Signal::CONT);
    silent.wait().failure();
    lab.sh("node4", "test ! -e /etc/etcd");
}

#[test]
fn a_run_frees_its_lock_and_ends_its_shell_behind_a_gateway_that_keeps_sessions_open() {
    let lab = Lab::new(1);
    lab.inventory(&["node1"], "");
    lab.configure_sshd("node1", r#"ForceCommand { cat; sleep 600; } | sh -c "$SSH_ORIGINAL_COMMAND""#);
    for (command, code) in [(&["up"][..], 0), (&["reset"], 4), (&["status"], 0)] {
        lab.quorate(command).exits(code);
        assert!(!is_locked(&lab, "node1"), "{command:?} has left its lock");
        // The watchdog would take 30 s.
        lab.sh("node1", "timeout 15 sh -c 'while pgrep -x dd; do sleep 0.05; done'");
    }
}

#[test]
#[ignore = "needs QUORATE_TEST_SLOW, which `make test-slow` sets"]
fn after_its_bastion_has_rebooted_a_host_is_locked_by_the_new_connection() {
    let lab = Lab::new(2);
    lab.inventory(&["node1", "node2"], "hosts: { node2: { ssh: { bastion: 192.0.2.11 } } }");
    lab.quorate(&["up"]).success();
    // node2 never learns that its first connection has ended, so the shell of that connection keeps the lock.
    lab.block("node2", "tcp dport 22 tcp flags & (fin | rst) != 0 drop");
    let reboot = lab.spawn_quorate(&["reboot", "node1", "--yes"]);
    lab.await_shutdown("node1");
    let stale_relays = lab.sh("node2", "pgrep -d ' ' -x dd");
    lab.power_on("node1");
    eventually("the new shell waits for the lock", || lab.try_sh("node2", "pgrep -f '^flock .* -w [1-9]'").ok());

    lab.sh("node2", &format!("kill -KILL {stale_relays}"));
    reboot.wait().success();
    // A shell empties the file when it gives the lock back. The stale shell had no chance to.
    assert_eq!(lab.sh("node2", "cat /run/quorate.lock"), "", "the new shell never held the lock");
}

#[test]
fn a_run_that_has_waited_for_the_lock_plans_from_what_the_holder_has_left() {
    let lab = Lab::new(1);
    lab.inventory(&["node1"], "");
    lab.quorate(&["up"]).success();
    // The holder makes its change only once quorate has read the host and has begun to wait.
    let holder = "until pgrep -f \"^flock -E 75 -w 5\"; do sleep 0.05; done; rm /etc/etcd/etcdctl.env";
    lab.sh("node1", &format!("systemd-run flock /run/quorate.lock sh -c '{holder}'"));
    eventually("the lock is taken", || is_locked(&lab, "node1"));

    lab.quorate(&["up"]).success();
    lab.sh("node1", "test -e /etc/etcd/etcdctl.env");
}
