//! A mistyped password costs one failed login on one host, by the count of pam_faillock.

use super::terminal::{Terminal, assert_reached};
use crate::lab::{Lab, PASSWORD};

const ALL: &[&str] = &["node1", "node2", "node3"];
const VARIABLE: &str = "QUORATE_SUDO_PASSWORD";

fn lab_with_faillock() -> Lab {
    let lab = Lab::new(3);
    lab.inventory(ALL, "ssh: { user: pw }");
    ALL.iter().for_each(|host| lab.use_faillock(host));
    lab
}

/// Returns the user's failed logins on all hosts together, and clears them.
fn take_failures(lab: &Lab, user: &str) -> usize {
    let failures = lab.hosts().iter().map(|host| lab.failed_logins(host, user)).sum();
    lab.hosts().iter().for_each(|host| drop(lab.sh(host, &format!("faillock --user {user} --reset"))));
    failures
}

#[test]
fn a_wrong_sudo_password_costs_one_attempt_however_sudo_is_set_up() {
    let lab = lab_with_faillock();
    lab.look_with(VARIABLE, "typo", &[]).reached(&[]).blames("sudo", "node1", &["wrong", "pw"]);
    assert_eq!(take_failures(&lab, "pw"), 1);

    lab.put("node1", "/etc/sudoers.d/site", "Defaults requiretty, use_pty\n");
    lab.configure_sshd("node1", "MaxSessions 1");
    // sshd passes no signal on to a forced command.
    lab.configure_sshd("node2", r#"ForceCommand eval "$SSH_ORIGINAL_COMMAND""#);
    lab.put("node3", "/etc/sudoers.d/site", "Defaults passwd_tries=1\n");
    for host in ALL {
        lab.inventory(&[host], "ssh: { user: pw }");
        lab.look_with(VARIABLE, "typo", &[]).reached(&[]).blames("sudo", host, &["wrong", "pw"]);
        assert_eq!(lab.failed_logins(host, "pw"), 1, "on {host}");
    }
    lab.inventory(ALL, "ssh: { user: pw }");
    lab.look_with(VARIABLE, PASSWORD, &[]).reached(ALL);
}

#[test]
fn a_terminal_asks_again_for_a_mistyped_sudo_password() {
    let lab = lab_with_faillock();
    let mut with_flag = lab.look_command();
    with_flag.arg("-K");
    for command in [with_flag, lab.look_command()] {
        let terminal = Terminal::start(command).answer_secretly("sudo password", "typo");
        assert_reached(&terminal.answer_secretly("sudo password for pw", PASSWORD).screen_at_end(), ALL);
        assert_eq!(take_failures(&lab, "pw"), 1);
    }

    let terminal = Terminal::start(lab.look_command()).answer_secretly("sudo password", "typo");
    let screen = terminal.answer_secretly("sudo password for pw", "").screen_at_end();
    assert!(screen.contains("[sudo]") && !screen.contains("(exit 0, "), "an empty answer did not give up");
    assert_eq!(take_failures(&lab, "pw"), 1);

    let mut terminal = Terminal::start(lab.look_command());
    terminal.await_text("sudo password");
    drop(terminal);
    assert_eq!(take_failures(&lab, "pw"), 0, "a run that was killed at the prompt has cost an attempt");
}

#[test]
fn the_user_is_named_whose_password_sudo_wants() {
    let lab = lab_with_faillock();
    for host in ALL {
        lab.put(host, "/etc/sudoers.d/site", "Defaults targetpw\n");
        lab.set_password(host, "root", "root's own");
    }
    lab.look_with(VARIABLE, PASSWORD, &[]).reached(&[]).blames("sudo", "node1", &["wrong", "password for root"]);
    assert_eq!(take_failures(&lab, "root"), 1);
    lab.look_with(VARIABLE, "root's own", &[]).reached(ALL);
    let terminal = Terminal::start(lab.look_command()).answer_secretly("sudo password for root", "root's own");
    assert_reached(&terminal.screen_at_end(), ALL);
    assert_eq!(take_failures(&lab, "root"), 0);
}

#[test]
#[ignore = "needs QUORATE_TEST_SLOW, which `make test-slow` sets"]
fn a_mistyped_ssh_password_costs_one_attempt_and_is_asked_for_again() {
    let lab = lab_with_faillock();
    lab.inventory(ALL, "");
    ALL.iter().for_each(|host| lab.set_password(host, "ops", PASSWORD));
    for methods in ["", "PasswordAuthentication no\nKbdInteractiveAuthentication yes"] {
        ALL.iter().for_each(|host| lab.configure_sshd(host, &format!("PubkeyAuthentication no\n{methods}")));
        lab.look_with("QUORATE_SSH_PASSWORD", "typo", &[]).reached(&[]).blames("ssh", "node1", &["wrong", "ops"]);
        let terminal = Terminal::start(lab.look_command()).answer_secretly("SSH password for ops", "typo");
        assert_reached(&terminal.answer_secretly("SSH password for ops", PASSWORD).screen_at_end(), ALL);
        assert_eq!(take_failures(&lab, "ops"), 2);
    }
}
