//! The operator's machine: its files, and programs run there.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::{self, JoinHandle};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde_json::{Map, Value, json};

use super::{Etcd, Lab, QUORATE, Run, Running};

impl Lab {
    /// A path in the folder where the controller's programs start.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.folder.join("work").join(relative)
    }

    /// The controller's home. Its `.ssh` holds `id_ed25519`, which opens every user of every host, and `known_hosts`.
    pub fn home(&self) -> PathBuf {
        self.folder.join("home")
    }

    /// Writes a file on the controller, with the folders above it, and returns its full path.
    pub fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, contents)).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.path(path);
        match fs::read_to_string(&path) {
            Ok(text) => text,
            Err(error) => panic!("cannot read {}: {error}", path.display()),
        }
    }

    /// Writes `inventory.yaml` for the cluster `lab` with these etcd hosts. `extra_yaml` is merged over it, map by
    /// map, and a null there takes a key out.
    pub fn inventory(&self, members: &[&str], extra_yaml: &str) {
        let member = |host: &&str| (host.to_string(), json!({ "address": self.ip(host), "roles": ["etcd"] }));
        let inventory = json!({
            "name": "lab",
            "ssh": { "user": "ops" },
            "hosts": members.iter().map(member).collect::<Map<_, _>>(),
            "etcd": { "source": Etcd::Default.folder() },
        });
        self.write("inventory.yaml", inventory.to_string());
        self.amend_inventory(extra_yaml);
    }

    /// Merges `extra_yaml` over the `inventory.yaml` that is there.
    pub fn amend_inventory(&self, extra_yaml: &str) {
        let mut inventory = serde_yaml::from_str(&self.read("inventory.yaml")).unwrap();
        if !extra_yaml.trim().is_empty() {
            merge(&mut inventory, serde_yaml::from_str(extra_yaml).expect("the extra YAML is valid"));
        }
        self.write("inventory.yaml", serde_yaml::to_string(&inventory).unwrap());
    }

    /// Puts Prometheus' `promtool` on the controller's PATH.
    pub fn install_promtool(&self) {
        let bin = self.home().join("bin");
        fs::create_dir_all(&bin).unwrap();
        std::os::unix::fs::symlink(super::release::prepare().join("promtool/promtool"), bin.join("promtool")).unwrap();
    }

    /// `program` on the controller, with no terminal and nothing of the tests' environment. The process that it starts
    /// becomes `program` itself, so signals reach it.
    pub fn controller(&self, program: impl AsRef<OsStr>) -> Command {
        let environment = fs::read_to_string(self.folder.join("environment")).unwrap();
        let mut command = self.script("enter");
        command.env_clear().envs(environment.lines().filter_map(|line| line.split_once('=')));
        command.env("QUORATE_LAB_DIR", self.folder.parent().unwrap()).arg("setsid").arg(program);
        command
    }

    /// Runs a script that must succeed on the controller, and returns its output without the last newline.
    #[track_caller]
    pub fn controller_sh(&self, script: &str) -> String {
        self.try_controller_sh(script).success().stdout.trim_end().to_owned()
    }

    #[track_caller]
    pub fn try_controller_sh(&self, script: &str) -> Run {
        Run::of(self.controller("sh").args(["-ec", script]))
    }

    /// Runs `work` on a thread in the controller's network. A socket made there stays there, whichever thread uses it.
    pub fn on_controller<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
        let pid = fs::read_to_string(self.folder.join("controller.pid")).unwrap();
        in_network_of(pid.trim(), work)
    }

    /// Runs `work` on a thread in the network of a host.
    pub fn on_host<T: Send + 'static>(&self, host: &str, work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
        // A program on the host does not see the machine's process ids, but it can name its network.
        let network = self.sh(host, "readlink /proc/self/ns/net");
        let mut pids = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let is_inside =
            |pid: &String| fs::read_link(format!("/proc/{pid}/ns/net")).is_ok_and(|it| it == Path::new(&network));
        let is_init =
            |pid: &String| fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name == "systemd\n");
        in_network_of(&pids.find(|pid| is_init(pid) && is_inside(pid)).unwrap(), work)
    }

    #[track_caller]
    pub fn quorate(&self, args: &[&str]) -> Run {
        self.spawn_quorate(args).wait()
    }

    /// Runs quorate with `--json`, for assertions on ids. Progress and warnings still go to stderr.
    #[track_caller]
    pub fn quorate_json(&self, args: &[&str]) -> Run {
        self.quorate(&[args, &["--json"]].concat())
    }

    /// Asserts that `status` finds a quorum and this many members, all healthy. Returns its JSON.
    #[track_caller]
    pub fn assert_healthy(&self, members: usize) -> Value {
        let status = self.quorate_json(&["status"]).success().json();
        let healthy: Vec<_> = status["members"].as_array().unwrap().iter().map(|it| it["healthy"] == true).collect();
        assert!(status["quorum"] == true && healthy == vec![true; members], "{status:#}");
        status
    }

    /// The steps that this command would take, as the lines with which it announces them.
    #[track_caller]
    pub fn planned(&self, args: &[&str]) -> Vec<String> {
        let plan = self.quorate(&[args, &["--dry-run", "--json"]].concat()).success().json();
        let line = |step: &Value| {
            let host = step["host"].as_str().map(|host| format!("{host}: ")).unwrap_or_default();
            host + step["action"].as_str().unwrap()
        };
        plan["steps"].as_array().unwrap().iter().map(line).collect()
    }

    pub fn spawn_quorate(&self, args: &[&str]) -> Running {
        Running::start(self.controller(QUORATE).args(args))
    }

    /// Sends SIGKILL as soon as a line of stderr is `wanted`. False if quorate ended first.
    #[track_caller]
    pub fn quorate_killed_when(&self, args: &[&str], wanted: impl FnMut(&str) -> bool) -> bool {
        let mut quorate = self.spawn_quorate(args);
        quorate.wait_for_line(wanted);
        let run = quorate.kill();
        // Shown only if the test fails, which then needs to know how far this run came.
        eprintln!("{run}");
        run.code == 137
    }
}

fn in_network_of<T: Send + 'static>(pid: &str, work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    let network = File::open(format!("/proc/{pid}/ns/net")).unwrap();
    thread::spawn(move || {
        move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
        work()
    })
}

fn merge(base: &mut Value, extra: Value) {
    match (base, extra) {
        (Value::Object(base), Value::Object(extra)) => {
            for (key, value) in extra {
                if value.is_null() {
                    base.shift_remove(&key);
                } else {
                    merge(base.entry(key).or_insert(Value::Null), value);
                }
            }
        }
        (base, extra) => *base = extra,
    }
}
