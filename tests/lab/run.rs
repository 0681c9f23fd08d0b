//! Runs a program for a bounded time, and asserts on how it ended.

use std::fmt;
use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use rustix::fs::OFlags;
use rustix::process::{Pid, Signal};
use serde_json::Value;

const TIME_LIMIT: Duration = Duration::from_secs(600);

/// A program that has ended. Every failed assertion prints both of its streams.
pub struct Run {
    /// The exit code, or 128 plus the signal.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    pub elapsed: Duration,
    command: String,
}

impl Run {
    /// Runs `command` with nothing on its standard input.
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        Running::start(command).wait()
    }

    #[track_caller]
    pub fn with_input(command: &mut Command, input: impl AsRef<[u8]>) -> Self {
        Running::with_input(command, input.as_ref()).wait()
    }

    pub fn ok(&self) -> bool {
        self.code == 0
    }

    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn failure(self) -> Self {
        assert!(!self.ok(), "expected a failure\n{self}");
        self
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == code, "expected exit code {code}\n{self}");
        self
    }

    /// Asserts that one of the streams holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.mentions(text), "expected {text:?} in the output\n{self}");
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.mentions(text), "expected no {text:?} in the output\n{self}");
        self
    }
    /// Asserts that a run with `--json` ended with this exit code and error id, and that the error's message or help
    /// holds each of `facts`.
    #[track_caller]
    pub fn fails_with(self, code: i32, id: &str, facts: &[&str]) -> Self {
        let error = &self.json()["error"];
        assert!(error["id"] == id && states(error, facts), "expected the error {id} with {facts:?}\n{self}");
        self.exits(code)
    }

    /// Asserts that `status --json` lists a problem with this id and host, whose message or help holds each of `facts`.
    #[track_caller]
    pub fn has_problem(self, id: &str, host: Option<&str>, facts: &[&str]) -> Self {
        let is_wanted = |it: &Value| it["id"] == id && it["host"].as_str() == host && states(it, facts);
        let found = self.json()["problems"].as_array().is_some_and(|problems| problems.iter().any(is_wanted));
        assert!(found, "expected the problem {id} on {host:?} with {facts:?}\n{self}");
        self
    }

    /// Asserts that one warning holds all of `facts`. Warnings have no id.
    #[track_caller]
    pub fn warns(self, facts: &[&str]) -> Self {
        assert!(self.has_warning(facts), "expected a warning with {facts:?}\n{self}");
        self
    }

    #[track_caller]
    pub fn never_warns(self, facts: &[&str]) -> Self {
        assert!(!self.has_warning(facts), "expected no warning with {facts:?}\n{self}");
        self
    }

    fn has_warning(&self, facts: &[&str]) -> bool {
        self.stderr.lines().any(|line| line.starts_with("warning:") && facts.iter().all(|fact| line.contains(fact)))
    }

    fn mentions(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("expected one JSON value on stdout: {error}\n{self}"),
        }
    }
}

/// Whether each of `facts` is in the message or the help of an error, a problem or a check.
pub fn states(finding: &Value, facts: &[&str]) -> bool {
    let holds = |key: &str, fact: &str| finding[key].as_str().is_some_and(|text| text.contains(fact));
    facts.iter().all(|fact| holds("message", fact) || holds("help", fact))
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { code, stdout, stderr, elapsed, command } = self;
        write!(f, "--- {command}\n--- exit code {code} after {elapsed:.1?}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}

/// A program under way, killed on drop.
///
/// Its streams go to files: a pipe would stay open for as long as any daemon that it leaves behind.
pub struct Running {
    child: Child,
    stdout: File,
    stderr: File,
    /// How much of stderr `wait_for_line` has offered.
    offered: u64,
    started: Instant,
    command: String,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self::with_input(command, b"")
    }

    fn with_input(command: &mut Command, input: &[u8]) -> Self {
        let [mut stdin, stdout, stderr] = [(); 3].map(|()| tempfile::tempfile().unwrap());
        stdin.write_all(input).and_then(|()| stdin.rewind()).unwrap();
        for stream in [&stdout, &stderr] {
            rustix::fs::fcntl_setfl(stream, OFlags::APPEND).unwrap();
        }
        command.stdin(stdin).stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        let words: Vec<_> = [command.get_program()].into_iter().chain(command.get_args()).collect();
        let line = words.join(" ".as_ref()).to_string_lossy().into_owned();
        let started = Instant::now();
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start {line}: {error}"));
        Self { child, stdout, stderr, offered: 0, started, command: line }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits for a further line of stderr that is `wanted`. False if the program ends without one.
    #[track_caller]
    pub fn wait_for_line(&mut self, mut wanted: impl FnMut(&str) -> bool) -> bool {
        loop {
            let ended = self.has_ended();
            let unread = read_from(&self.stderr, self.offered);
            for line in unread.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n")) {
                self.offered += line.len() as u64;
                if wanted(String::from_utf8_lossy(line).trim_end()) {
                    return true;
                }
            }
            if ended {
                return false;
            }
            thread::sleep(Duration::from_millis(1));
        }
    }

    #[track_caller]
    pub fn wait(mut self) -> Run {
        while !self.has_ended() {
            thread::sleep((self.started.elapsed() / 16).clamp(Duration::from_millis(1), Duration::from_millis(20)));
        }
        self.end()
    }

    /// Sends SIGKILL. The code is 137 unless the program had ended already.
    pub fn kill(mut self) -> Run {
        self.end()
    }

    #[track_caller]
    fn has_ended(&mut self) -> bool {
        let ended = self.child.try_wait().unwrap().is_some();
        assert!(ended || self.started.elapsed() < TIME_LIMIT, "killed at the time limit\n{}", self.end());
        ended
    }

    fn end(&mut self) -> Run {
        let status = self.child.kill().and_then(|()| self.child.wait()).unwrap();
        let text = |file| String::from_utf8_lossy(&read_from(file, 0)).into_owned();
        Run {
            code: status.code().unwrap_or_else(|| 128 + status.signal().unwrap()),
            stdout: text(&self.stdout),
            stderr: text(&self.stderr),
            elapsed: self.started.elapsed(),
            command: self.command.clone(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn read_from(file: &File, offset: u64) -> Vec<u8> {
    let mut bytes = vec![0; file.metadata().unwrap().len().saturating_sub(offset) as usize];
    file.read_exact_at(&mut bytes, offset).unwrap();
    bytes
}
