//! Throwaway hosts with real systemd, sshd and sudo, and a controller that can reach nothing else.
//!
//! `lab.sh` makes them; this module gives tests a handle on them. See CONTRIBUTING.md.

mod api_writer;
mod capacity;
mod controller;
mod downtime;
pub mod etcd;
pub mod fingerprint;
pub mod foreign;
mod host;
mod kubelet;
mod kubernetes;
mod release;
mod run;
pub mod writer;

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

pub use api_writer::ApiWriter;
pub use kubelet::{PROBE_IMAGE, kubernetes_settings};
pub use release::Etcd;
pub use run::{Run, Running, states};
pub use writer::Writer;

/// The binary under test.
pub const QUORATE: &str = env!("CARGO_BIN_EXE_quorate");
/// The login and sudo password of the user `pw`.
pub const PASSWORD: &str = "s3cret pw";
/// The command line of the lab.
pub const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/lab.sh");

/// The path in an environment variable that an ignored test needs. A test that is forced to run without the variable
/// fails here. `scripts/test.sh` runs an ignored test when every variable in the reason of its `#[ignore]` is set.
#[track_caller]
pub fn required_path(variable: &str) -> PathBuf {
    let Some(path) = std::env::var_os(variable).filter(|path| !path.is_empty()) else {
        panic!("this test needs {variable}: see CONTRIBUTING.md");
    };
    match std::fs::canonicalize(&path) {
        Ok(path) => path,
        Err(error) => panic!("cannot use {variable}={}: {error}", path.display()),
    }
}

/// Waits until `check` holds, and fails the test if it has not within 90 s.
#[track_caller]
pub fn eventually(what: &str, mut check: impl FnMut() -> bool) {
    eventually_some(what, || check().then_some(()));
}

/// Waits until `find` has a value, and fails the test if it has none within 90 s.
#[track_caller]
pub fn eventually_some<T>(what: &str, find: impl FnMut() -> Option<T>) -> T {
    let Some(found) = within_patience(find) else { panic!("waited in vain until {what}") };
    found
}

/// Waits until `find` has a value, for at most 90 s.
pub fn within_patience<T>(mut find: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let found = find();
        if found.is_some() || start.elapsed() >= Duration::from_secs(90) {
            return found;
        }
        thread::sleep((start.elapsed() / 4).clamp(Duration::from_millis(20), Duration::from_millis(500)));
    }
}

/// Running hosts and their controller. All of it is removed on drop, or when the test process dies.
pub struct Lab {
    name: String,
    folder: PathBuf,
    /// Names and addresses.
    hosts: Vec<(String, String)>,
    /// Removes the lab when its standard input closes.
    holder: Child,
    _room: capacity::Room,
}

#[derive(Default)]
pub struct Builder {
    hosts: Vec<(String, String)>,
    /// The system of each host that does not run Debian 12.
    systems: HashMap<String, String>,
    for_kubernetes: bool,
}

impl Builder {
    /// Adds a host with an address in 192.0.2.0/24 or 2001:db8::/64. The controller has the first address of each.
    pub fn host(mut self, name: &str, address: &str) -> Self {
        self.hosts.push((name.to_owned(), address.to_owned()));
        self
    }

    /// Adds node1 at 192.0.2.11, and so on.
    pub fn nodes(self, count: usize) -> Self {
        self.numbered(count, "192.0.2.")
    }

    /// Adds hosts like `nodes`, one for each of these systems. docs/systems.md lists their names.
    pub fn nodes_of(mut self, systems: &[&str]) -> Self {
        let first = self.hosts.len() + 1;
        self.systems.extend(systems.iter().zip(first..).map(|(system, n)| (format!("node{n}"), system.to_string())));
        self.nodes(systems.len())
    }

    /// Adds node1 at 2001:db8::11, and so on, without IPv4.
    pub fn ipv6_nodes(self, count: usize) -> Self {
        self.numbered(count, "2001:db8::")
    }

    fn numbered(self, count: usize, prefix: &str) -> Self {
        let first = self.hosts.len() + 1;
        (first..first + count).fold(self, |lab, n| lab.host(&format!("node{n}"), &format!("{prefix}{}", 10 + n)))
    }

    /// Makes every host one on which containerd and a kubelet can run. Neither is installed.
    pub fn for_kubernetes(self) -> Self {
        Self { for_kubernetes: true, ..self }
    }

    /// Returns once every host accepts logins.
    pub fn boot(self) -> Lab {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        release::prepare();
        let count = self.hosts.len();
        let room = capacity::wait_for_room(if self.for_kubernetes { capacity::of_kubernetes(count) } else { count });
        let name = format!("test-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let mut holder = Command::new(SCRIPT)
            .args(["hold", &name])
            .args(self.for_kubernetes.then_some("--kubernetes"))
            .args(self.hosts.iter().map(|(host, address)| match self.systems.get(host) {
                Some(system) => format!("{host}={address}={system}"),
                None => format!("{host}={address}"),
            }))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // A signal to the tests' process group must leave the holder alive to clean up.
            .process_group(0)
            .spawn()
            .expect("lab.sh starts");
        let mut folder = String::new();
        BufReader::new(holder.stdout.take().unwrap()).read_line(&mut folder).unwrap();
        let lab = Lab { name, folder: folder.trim_end().into(), hosts: self.hosts, holder, _room: room };
        assert!(!folder.is_empty(), "the lab did not boot: the reason is printed above");
        lab
    }
}

impl Lab {
    /// Boots node1 at 192.0.2.11, and so on.
    pub fn new(hosts: usize) -> Self {
        Self::builder().nodes(hosts).boot()
    }

    pub fn builder() -> Builder {
        Builder::default()
    }

    pub fn hosts(&self) -> Vec<&str> {
        self.hosts.iter().map(|(name, _)| name.as_str()).collect()
    }

    #[track_caller]
    pub fn ip(&self, host: &str) -> &str {
        let found = self.hosts.iter().find(|(name, _)| name == host);
        &found.expect("the lab has a host of this name").1
    }

    /// The folder that holds all of this lab.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn script(&self, action: &str) -> Command {
        let mut command = Command::new(SCRIPT);
        command.args([action, &self.name]);
        command
    }

    /// The hosts are about to vanish, and with them the usual explanation of a failure.
    fn print_journals(&self, unit: &str) {
        for host in self.hosts().into_iter().take(7) {
            let mut journal = self.host(host, "journalctl");
            if let Ok(output) = journal.args(["--quiet", "--unit", unit, "--lines=12", "--output=cat"]).output()
                && !output.stdout.is_empty()
            {
                eprintln!("--- the end of {unit}'s journal on {host}");
                String::from_utf8_lossy(&output.stdout).lines().for_each(|line| eprintln!("{line:.300}"));
            }
        }
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if thread::panicking() {
            self.print_journals("etcd");
            if self.folder.join("for-kubernetes").exists() {
                self.print_journals("containerd");
                self.print_journals("kubelet");
            }
        }
        // Waiting closes the holder's standard input first.
        let removed = self.holder.wait().is_ok_and(|status| status.success());
        assert!(removed || thread::panicking(), "the lab {} was not removed cleanly", self.name);
    }
}
