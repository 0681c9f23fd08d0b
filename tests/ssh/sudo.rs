//! sudo, and its password.

use super::HOSTILE_PASSWORD;
use super::terminal::{Terminal, assert_reached};
use crate::lab::{Lab, PASSWORD, QUORATE, Run};
use crate::preflight::Checks;

const ALL: &[&str] = &["node1", "node2", "node3"];
const VARIABLE: &str = "QUORATE_SUDO_PASSWORD";

#[test]
fn a_hostile_password_stays_text_and_is_written_nowhere() {
    let lab = Lab::new(3);
    lab.write("hosts.ini", include_str!("../inventory/cases/three-bare-metal/inventory.cfg"));
    ALL.iter().for_each(|host| lab.set_password(host, "pw", HOSTILE_PASSWORD));
    lab.put("node2", "/etc/sudoers.d/site", "Defaults requiretty, lecture=always\n");
    // This sudo never asks, and records all that its command is sent.
    lab.put("node3", "/etc/sudoers.d/site", "Defaults log_input, !compress_io\npw ALL=(ALL) NOPASSWD:ALL\n");

    let source = crate::lab::Etcd::Default.folder();
    let mut up = lab.controller(QUORATE);
    up.args(["up", "-v", "-i", "hosts.ini", "-u", "pw", "-b", "--state-dir", ".quorate/lab", "--etcd-source"]);
    Run::of(up.arg(source).env(VARIABLE, HOSTILE_PASSWORD)).success().never_says("touch /tmp");
    lab.assert_replicates(ALL);

    lab.sh("node3", "grep -rq quorate.lock /var/log/sudo-io");
    for host in ALL {
        lab.try_sh(host, "ls /tmp/ran || grep -rlD skip 'touch /tmp/ran' /var/log /etc /home /root /tmp").failure();
        assert_eq!(lab.logged(host, "touch /tmp/ran"), 0);
    }
    lab.try_controller_sh("grep -r 'touch /tmp/ran' .").exits(1);
}

#[test]
fn the_password_is_asked_for_once_and_a_wrong_one_is_tried_once() {
    let lab = Lab::new(3);
    lab.inventory(ALL, "ssh: { user: pw }");
    lab.put("node2", "/etc/sudoers.d/site", "Defaults requiretty, use_pty, pwfeedback, passprompt=\"Kennwort:\"\n");
    let failures = || ALL.iter().map(|host| lab.logged(host, "(sudo:auth): authentication failure")).sum::<usize>();

    Checks::of(&lab, &["up"], 3).fails_exactly(&["sudo node1", "sudo node2", "sudo node3"]).has(
        "fail",
        "sudo node1",
        VARIABLE,
    );
    lab.look_with(VARIABLE, "s3cret pw\ntouch /tmp/ran", &[])
        .reached(&[])
        .blames("sudo", "node1", &["line break"])
        .never_says("s3cret");
    assert_eq!(failures(), 0);
    lab.look_with(VARIABLE, "guess", &[]).reached(&[]).blames("sudo", "node1", &["wrong", "pw"]).never_says("guess");
    assert_eq!(failures(), 1);

    let mut with_flag = lab.look_command();
    with_flag.arg("-K");
    for command in [with_flag, lab.look_command()] {
        let screen = Terminal::start(command).answer_secretly("sudo password", PASSWORD).screen_at_end();
        assert_reached(&screen, ALL);
        assert!(!screen.contains(PASSWORD));
    }

    lab.put("node1", "/etc/sudoers.d/lab", "pw ALL=(ALL) /usr/bin/true\n");
    lab.configure_sshd("node2", "PermitTTY no");
    lab.sh("node3", "rm /usr/bin/sudo");
    let run = lab.look_with(VARIABLE, PASSWORD, &[]).reached(&[]);
    run.blames("sudo", "node1", &["pw is not allowed to execute"]).blames("sudo", "node2", &["terminal"]).blames(
        "sudo",
        "node3",
        &["install"],
    );
}

#[test]
fn a_wrong_password_does_not_lock_the_account() {
    let lab = Lab::new(1);
    lab.inventory(&["node1"], "ssh: { user: pw }");
    lab.use_faillock("node1");
    lab.look(&[]).blames("sudo", "node1", &[VARIABLE]);
    lab.look_with(VARIABLE, "guess", &[]).blames("sudo", "node1", &["wrong"]);
    lab.sh("node1", "faillock --user pw | grep -q sudo");
    lab.look_with(VARIABLE, PASSWORD, &[]).reached(&["node1"]);
}
