//! `restart`, `defrag` and `upgrade`: one member at a time, the leader last.

use serde_json::json;

use super::{Draft, Programs, Refusal, Step, Update};
use crate::{
    error::{Error, ErrorId},
    etcd::{AlarmKind, Config, Version},
    host::HostName,
    observe::Member,
    report::list,
};

/// How many raft entries etcd lets pass between two raft snapshots.
const SNAPSHOT_COUNT: &str = "snapshot-count";

/// Why etcd cannot go from one version to another.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum NoUpgrade {
    Downgrade {
        from: Version,
        to: Version,
    },
    SkipsMinor {
        from: Version,
        to: Version,
    },
    PatchTooOld {
        from: Version,
        to: Version,
        least: Version,
    },
    AuthIsOn,
    /// Keys of `etcd.config` that the new version no longer has.
    KeysGone {
        keys: Vec<String>,
        to: Version,
    },
}

impl Draft<'_> {
    /// All members, unless some are `named`.
    pub fn restart_members(&mut self, named: &[HostName]) -> Result<(), Refusal> {
        self.require_cluster(&[])?;
        let (homes, members) = (self.homes(), &self.expected.members);
        if let Some(host) = named.iter().find(|host| !homes.contains(host)) {
            return Err(match self.expected.member_on(host) {
                Some(member) if self.expected.has_lost_data(member) => Refusal::LostData { host: host.clone() },
                Some(member) if member.learner => Refusal::LearnerInTheWay { learner: host.clone() },
                Some(_) => Refusal::Absent { hosts: vec![host.clone()] },
                None => Refusal::NotAMember {
                    host: host.clone(),
                    members: members.iter().map(|m| m.host.clone()).collect(),
                },
            });
        }
        let hosts: Vec<&HostName> = homes.iter().filter(|host| named.is_empty() || named.contains(host)).collect();
        if !self.expected.has_quorum() {
            // None can come back alone, so those that are down start together.
            let start =
                |host: &&HostName| Step::Start { host: (*host).clone(), update: Update::default(), empty: false };
            self.stage(hosts.iter().map(start), [])?;
            let peers = hosts.iter().filter_map(|host| Some(self.expected.member_on(host)?.peer_url.clone()));
            return self.step(Step::Await(peers.collect()));
        }
        hosts.into_iter().try_for_each(|host| self.restart(host, Update::default()))
    }

    pub fn defrag(&mut self) -> Result<(), Refusal> {
        self.require_working_cluster(&[])?;
        self.require_all_at_home()?;
        let statuses = || self.expected.members.iter().filter_map(Member::live).map(|live| &live.status);
        let revision = statuses().map(|status| status.revision).max().unwrap_or(1);
        let is_full = statuses().flat_map(|status| &status.alarms).any(|alarm| alarm.kind == AlarmKind::NoSpace);
        let alone = self.expected.voters().count() <= 2;
        if alone {
            self.warn("a member answers no client while it is defragmented, and this cluster has few others");
        }
        for host in self.homes() {
            if !self.expected.member_on(&host).is_some_and(Member::serves) {
                return Err(Refusal::Absent { hosts: vec![host] });
            }
            self.step(Step::Defrag { host, revision, guarded: !alone })?;
        }
        self.stage(is_full.then_some(Step::ClearNoSpace), [])
    }

    pub fn upgrade(&mut self) -> Result<(), Refusal> {
        self.require_working_cluster(&[])?;
        self.require_all_at_home()?;
        let (homes, to) = (self.homes(), self.version);
        let is_behind = |host: &&HostName| {
            let running = self.expected.member_on(host).and_then(Member::live).map(|live| live.status.version);
            running != Some(to) || self.etcd(host).is_some_and(|etcd| etcd.version != Some(to))
        };
        let behind: Vec<&HostName> = homes.iter().filter(is_behind).collect();
        let from = self.expected.version().unwrap_or(to);
        if !behind.is_empty() {
            self.check_path(from, to).map_err(Refusal::NoUpgrade)?;
            self.plan.asks = true;
            self.plan.checked.extend(behind.iter().copied().cloned());
            self.await_cluster_version(from)?;
            self.step(Step::Snapshot(format!("before-upgrading-to-{to}")))?;
        }
        for host in behind {
            self.upgrade_member(host, to)?;
        }
        self.await_cluster_version(to)?;
        self.sync()
    }

    fn upgrade_member(&mut self, host: &HostName, to: Version) -> Result<(), Refusal> {
        let mut update = Update { programs: Some(Programs::All(to)), ..Update::default() };
        let Some(etcd) = self.etcd(host) else { return Ok(()) };
        let enters_3_7 = to >= Version::v3(7, 0) && etcd.version.is_some_and(|version| version < Version::v3(7, 0));
        if let Some(config) = etcd.config.clone().filter(|_| enters_3_7) {
            // 3.7 panics on raft entries that 3.5 wrote, and a quiet member still replays those at every start. Nothing
            // shows whether it has any, so it first runs once in a way that leaves all of them behind a raft snapshot.
            let with_count = |count: Option<&serde_json::Value>| {
                let mut config: Config = config.clone();
                config.settings.tuning.remove(SNAPSHOT_COUNT);
                config.settings.tuning.extend(count.map(|count| (SNAPSHOT_COUNT.into(), count.clone())));
                Update { config: Some(config), settings_differ: true, ..Update::default() }
            };
            self.restart(host, with_count(Some(&json!(1))))?;
            update = Update {
                programs: Some(Programs::All(to)),
                ..with_count(self.cluster.etcd.config.get(SNAPSHOT_COUNT))
            };
        }
        self.restart(host, update)
    }

    fn check_path(&self, from: Version, to: Version) -> Result<(), NoUpgrade> {
        let least = match (from.minor, to.minor) {
            (old, new) if new == old && to.major == from.major => return Ok(()),
            _ if to < from => return Err(NoUpgrade::Downgrade { from, to }),
            (old, new) if new != old + 1 || to.major != from.major => return Err(NoUpgrade::SkipsMinor { from, to }),
            (4, _) if self.expected.auth.as_ref().is_none_or(|auth| auth.enabled) => return Err(NoUpgrade::AuthIsOn),
            (5, _) => Version::v3(5, 32),
            (6, _) => Version::v3(6, 11),
            _ => from,
        };
        if from < least {
            return Err(NoUpgrade::PatchTooOld { from, to, least });
        }
        // etcd ignores a key that it does not know, so the feature would silently turn off.
        let is_gone = |key: &&String| {
            to.minor >= 6 && key.contains("enable-v2") || to.minor >= 7 && key.starts_with("experimental-")
        };
        let configs = self.expected.our_machines().filter_map(|(_, machine)| machine.etcd.config.as_ref());
        let keys: std::collections::BTreeSet<_> =
            configs.flat_map(|c| c.settings.tuning.keys()).filter(is_gone).cloned().collect();
        if keys.is_empty() { Ok(()) } else { Err(NoUpgrade::KeysGone { keys: keys.into_iter().collect(), to }) }
    }

    /// The cluster moves to a minor version a few seconds after its last member, and the next needs it to have.
    fn await_cluster_version(&mut self, version: Version) -> Result<(), Refusal> {
        let is_older = |member: &Member| {
            member.live().is_some_and(|live| live.metrics.cluster_minor.is_some_and(|minor| minor < version.minor))
        };
        self.stage(self.expected.members.iter().any(is_older).then_some(Step::AwaitVersion(version)), [])
    }

    fn require_all_at_home(&self) -> Result<(), Refusal> {
        let homes = self.homes();
        if let Some(learner) = self.expected.members.iter().find(|member| member.learner) {
            return Err(Refusal::LearnerInTheWay { learner: learner.host.clone() });
        }
        let hosts: Vec<HostName> =
            self.expected.voters().map(|voter| voter.host.clone()).filter(|host| !homes.contains(host)).collect();
        if hosts.is_empty() { Ok(()) } else { Err(Refusal::Absent { hosts }) }
    }
}

impl From<NoUpgrade> for Error {
    fn from(why: NoUpgrade) -> Self {
        let (message, help) = match why {
            NoUpgrade::Downgrade { from, to } => (
                format!("etcd cannot go back from {from} to {to}"),
                "to return to an older minor version, run `quorate restore` with a snapshot that it saved".into(),
            ),
            NoUpgrade::SkipsMinor { from, to } => (
                format!("etcd cannot skip a minor version, as from {from} to {to}"),
                format!("first upgrade to the newest {}.{}", from.major, from.minor + 1),
            ),
            NoUpgrade::PatchTooOld { from, to, least } => (
                format!("etcd {from} is too old a patch to go on to {to}"),
                format!("first upgrade to {least} or a later patch"),
            ),
            NoUpgrade::AuthIsOn => (
                "etcd cannot go from 3.4 to 3.5 one member at a time while auth is on".into(),
                "first set etcd.auth to false and run `quorate up`; turn it on again afterwards".into(),
            ),
            NoUpgrade::KeysGone { keys, to } => (
                format!("etcd {to} no longer has {}", list(keys)),
                "first replace or drop them in etcd.config, and run `quorate up`".into(),
            ),
        };
        Self::refused(ErrorId::NoUpgrade, message).help(help as String)
    }
}
