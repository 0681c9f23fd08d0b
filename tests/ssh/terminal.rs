//! Runs a program on a terminal, and answers its questions.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};

use rustix::fs::OFlags;
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, tcgetattr};

use crate::lab::{eventually, eventually_some};

pub struct Terminal {
    master: File,
    child: Child,
    screen: String,
    /// How much of the screen has been answered.
    answered: usize,
}

impl Terminal {
    pub fn start(mut command: Command) -> Self {
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        rustix::fs::fcntl_setfl(&master, OFlags::NONBLOCK).unwrap();
        let path = ptsname(&master, Vec::new()).unwrap();
        let slave = || rustix::fs::open(&path, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, 0.into()).unwrap();
        let child = command.stdin(slave()).stdout(slave()).stderr(slave()).spawn().unwrap();
        Self { master: master.into(), child, screen: String::new(), answered: 0 }
    }

    fn read(&mut self) {
        let mut bytes = Vec::new();
        // It ends with an error either way: nothing more yet, or the other end closed.
        let _ = self.master.read_to_end(&mut bytes);
        self.screen += &String::from_utf8_lossy(&bytes);
    }

    #[track_caller]
    pub fn await_text(&mut self, text: &str) {
        eventually(&format!("the terminal shows {text:?}"), || {
            let ended = self.child.try_wait().unwrap().is_some();
            self.read();
            let shown = self.screen[self.answered..].contains(text);
            assert!(shown || !ended, "it ended without showing {text:?}");
            shown
        });
        self.answered = self.screen.len();
    }

    #[track_caller]
    pub fn answer(mut self, question: &str, answer: &str) -> Self {
        self.await_text(question);
        writeln!(self.master, "{answer}").unwrap();
        self
    }

    /// Fails unless echo is turned off for the answer.
    #[track_caller]
    pub fn answer_secretly(mut self, question: &str, answer: &str) -> Self {
        self.await_text(question);
        eventually("echo is off", || !tcgetattr(&self.master).unwrap().local_modes.contains(LocalModes::ECHO));
        writeln!(self.master, "{answer}").unwrap();
        self
    }

    /// All that was shown. A further question keeps the program from ending, and so fails the test.
    #[track_caller]
    pub fn screen_at_end(mut self) -> String {
        eventually_some("the program ends", || {
            self.read();
            self.child.try_wait().unwrap()
        });
        self.read();
        self.screen.clone()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        // Shown only if the test fails.
        eprintln!("--- terminal\n{}", self.screen);
    }
}

/// As `Run::reached`, for a screen.
#[track_caller]
pub fn assert_reached(screen: &str, hosts: &[&str]) {
    for host in hosts {
        assert!(screen.lines().any(|line| line.starts_with(host) && line.contains(" (exit 0, ")), "{host} was missed");
    }
}
