//! A lab with a cluster, and the inventory that its operator keeps.

use serde_json::Value;

use crate::lab::{Lab, Run, Writer, eventually_some, writer::Written};

pub struct Site {
    pub lab: Lab,
    /// The hosts that the inventory lists.
    members: Vec<String>,
    /// What the inventory says beside the list of members.
    settings: Value,
}

impl Site {
    /// Boots `hosts` hosts and makes the first three a cluster. `settings` is merged over the inventory.
    pub fn new(hosts: usize, settings: Value) -> Self {
        let lab = Lab::new(hosts);
        let members = lab.hosts().into_iter().take(3).map(str::to_owned).collect();
        let site = Self { lab, members, settings };
        site.write_inventory();
        site.quorate("up").success();
        site
    }

    pub fn members(&self) -> Vec<&str> {
        self.members.iter().map(String::as_str).collect()
    }

    pub fn followers(&self) -> Vec<&str> {
        let leader = self.lab.leader();
        self.members().into_iter().filter(|member| *member != leader).collect()
    }

    /// A host that the inventory does not list.
    pub fn spare(&self) -> Option<&str> {
        self.lab.hosts().into_iter().find(|host| !self.members().contains(host))
    }

    /// Members with an even number advertise their name, and the others their address.
    pub fn advertises_name(host: &str) -> bool {
        host.ends_with(['0', '2', '4', '6', '8'])
    }

    pub fn list(&mut self, host: &str) {
        self.members.push(host.to_owned());
        self.members.sort();
        self.write_inventory();
    }

    pub fn unlist(&mut self, host: &str) {
        self.members.retain(|member| member != host);
        self.write_inventory();
    }

    /// Sets the key of the inventory that has this dotted path.
    pub fn set(&mut self, path: &str, value: impl Into<Value>) {
        *path.split('.').fold(&mut self.settings, |section, key| &mut section[key]) = value.into();
        self.write_inventory();
    }

    fn write_inventory(&self) {
        let mut settings = self.settings.clone();
        for host in self.members().into_iter().filter(|host| Self::advertises_name(host)) {
            settings["hosts"][host]["advertise"] = host.into();
        }
        self.lab.inventory(&self.members(), &settings.to_string());
    }

    /// Runs a command with `--yes`. The lock of a quorate that was killed lasts until its remote commands have ended,
    /// so this waits for the lock.
    #[track_caller]
    pub fn quorate(&self, command: &str) -> Run {
        let words: Vec<_> = command.split_whitespace().chain(["--yes"]).collect();
        eventually_some("the lock is free", || {
            let run = self.lab.quorate_json(&words);
            eprintln!("quorate {command}: exit code {} after {:.1?}", run.code, run.elapsed);
            (run.code != 4 || run.json()["error"]["id"] != "locked").then_some(run)
        })
    }

    /// Starts a writer on every host, member or not.
    pub fn writer(&self) -> Writer {
        Writer::start(&self.lab, &self.lab.hosts())
    }

    /// Stops the writer, and asserts with etcdctl that the listed hosts are the voters, that each of them commits a
    /// proposal, that no alarm is raised, and that each has every acknowledged write.
    #[track_caller]
    pub fn assert_sound(&self, writer: Writer) -> Written {
        let (lab, listed) = (&self.lab, self.members());
        eventually_some("etcdctl finds every member healthy", || {
            let health = lab.etcdctl(&listed, &["endpoint", "health", "--command-timeout=2s"]);
            health.ok().then_some(())
        });
        writer.wait_for_a_write();
        let (written, members) = (writer.stop(), lab.members());
        assert!(
            members.iter().map(|it| &it.name).eq(&listed) && !members.iter().any(|it| it.is_learner),
            "{members:?}"
        );
        assert_eq!(lab.etcdctl(&listed, &["alarm", "list"]).success().stdout, "");
        written.assert_kept_despite_outage(lab, &listed);
        written
    }
}
