//! What an operator sees in tmux at 80 columns.

use crate::lab::{Lab, QUORATE, within_patience};

/// A tmux server of the lab's own, which ends with the test.
struct Tmux<'a>(&'a Lab);

impl<'a> Tmux<'a> {
    fn start(lab: &'a Lab) -> Self {
        let tmux = Self(lab);
        tmux.run("new-session -d -x 80 -y 200 \"PS1='code=\\$? ' sh\" >/dev/null 2>&1");
        tmux
    }

    fn run(&self, words: &str) -> String {
        self.0.controller_sh(&format!("LC_ALL=C.UTF-8 tmux -u -f /dev/null -S tmux.socket {words}"))
    }

    fn enter(&self, arguments: &str) {
        self.run(&format!("send-keys 'clear; {QUORATE} {arguments}' Enter"));
    }

    /// Lines that the terminal itself has broken are joined again, and so are longer than 80 columns.
    #[track_caller]
    fn await_text(&self, text: &str) -> String {
        let screen = || self.run("capture-pane -p -J");
        let found = within_patience(|| Some(screen()).filter(|screen| screen.contains(text)));
        let Some(found) = found else { panic!("waited in vain for {text} on this screen:\n{}", screen().trim_end()) };
        found
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        let _ = self.0.try_controller_sh("tmux -S tmux.socket kill-server");
    }
}

#[track_caller]
fn assert_fits(screen: &str) {
    assert!(screen.lines().all(|line| line.trim_end().chars().count() <= 80), "{screen}");
}

#[test]
fn finished_steps_stay_lines_fit_and_ctrl_c_says_where_things_stand() {
    let lab = Lab::new(2);
    lab.inventory(&["node1", "node2"], "");
    let tmux = Tmux::start(&lab);
    // The first upload takes long enough to be seen and interrupted, whichever host gets it.
    lab.controller_sh("tc qdisc add dev br0 root tbf rate 4mbit burst 64k latency 50ms");
    tmux.enter("up");
    let uploading = tmux.await_text("MB of");
    assert!(uploading.contains("node2  install etcd") && uploading.contains("> "), "{uploading}");
    tmux.run("send-keys C-c");
    let interrupted = tmux.await_text("code=130");
    assert!(
        interrupted.contains("node2  had begun to install") && interrupted.contains("same command again"),
        "{interrupted}"
    );
    assert_fits(&interrupted);

    // Deleting the queue could drop the packet that ends the interrupted connection, whose lock would then stay for 35 s.
    lab.controller_sh("tc qdisc change dev br0 root tbf rate 10gbit burst 4m latency 50ms");
    tmux.enter("up");
    let finished = tmux.await_text("code=0");
    let step = finished.lines().find(|line| line.starts_with("✓ record the members")).unwrap_or_default();
    assert!(step.trim_end().ends_with("s)"), "{finished}");
    assert_fits(finished.split("Next:").next().unwrap());

    lab.sh("node2", "systemctl stop etcd");
    for (command, code) in [("status", "code=1"), ("certs list", "code=0"), ("backup", "code=4"), ("history", "code=0")]
    {
        tmux.enter(command);
        assert_fits(&tmux.await_text(code));
    }

    tmux.enter("status --ask-become-pass");
    tmux.await_text("password");
    tmux.run("send-keys C-c");
    assert!(tmux.await_text("code=130").contains("nothing has changed"));
    tmux.run("send-keys 'stty -a; echo listed=$?' Enter");
    assert!(tmux.await_text("listed=0").contains(" echo "));
}
