//! Moves the members to the draft's version of etcd, along the paths that etcd supports.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{config::converted_for, restart};
use crate::{
    error::{Error, ErrorId},
    etcd::{Config, ConfigKey, Trigger, Version},
    host::HostName,
    members::{MemberStep, Programs, Update},
    observe::Member,
    plan::{Draft, Refusal},
    report::list,
};

/// The key of etcd's config that sets how many raft entries pass between two raft snapshots.
const SNAPSHOT_COUNT: &str = "snapshot-count";

/// Returns the voters that run or have installed another version or program, in the order in which to restart them.
pub fn voters_to_upgrade(draft: &Draft) -> Vec<HostName> {
    let (cluster, wanted) = (&draft.predicted, Some(draft.version));
    let differs = |host: &HostName| {
        let running = cluster.member_on(host).and_then(Member::live).map(|live| live.status.version);
        running != wanted
            || cluster
                .installation(host)
                .is_some_and(|etcd| etcd.version != wanted || etcd.drift.other_program.is_some())
    };
    cluster.voters_in_restart_order().into_iter().filter(differs).collect()
}

/// Requires that etcd supports a rolling upgrade between these versions, with the cluster's auth and config.
pub fn require_upgrade_path(draft: &Draft, from: Version, to: Version) -> Result<(), Refusal> {
    let refuse = |message: String, help: &str| Err(Error::refused(ErrorId::NoUpgrade, message).help(help).into());
    if (from.major, from.minor) == (to.major, to.minor) {
        return Ok(());
    }
    if to < from {
        let help = "to return to an older minor version, run `quorate restore` with a snapshot from that version";
        return refuse(format!("etcd cannot go back from {from} to {to}"), help);
    }
    if (to.major, to.minor) != (from.major, from.minor + 1) {
        let help = format!("first upgrade to the newest {}.{}", from.major, from.minor + 1);
        return refuse(format!("etcd cannot go from {from} to {to}, because that skips a minor version"), &help);
    }
    if from.minor == 4 && draft.predicted.auth.as_ref().is_none_or(|auth| auth.enabled) {
        let help = "first set etcd.auth to false and run `quorate up`; turn auth on again after the upgrade";
        return refuse("etcd cannot go from 3.4 to 3.5 one member at a time while auth is on".into(), help);
    }
    if from.faults(&[Trigger::MinorUpgrade]).iter().any(|fault| fault.fatal) {
        let least = from.with_fixes_for(&[Trigger::MinorUpgrade]);
        let help = format!("first upgrade to {least} or a later patch");
        return refuse(format!("etcd {from} lacks fixes that an upgrade to {to} needs"), &help);
    }
    let gone = config_keys_gone(draft, from, to);
    // The few keys that 3.5 dropped guard nothing, so the plan only warns of them.
    if !gone.is_empty() && to.minor > 5 {
        let help = match draft.cluster.is_adopted() {
            true => "first list those keys in etcd.unset_config, take them out of etcd.config, and run `quorate up`",
            false => "first replace or drop those keys in etcd.config, and run `quorate up`",
        };
        return refuse(format!("etcd {to} no longer has {}", list(gone)), help);
    }
    Ok(())
}

/// etcd ignores a key that it does not know, so the feature behind such a key would silently turn off.
fn config_keys_gone<'a>(draft: &'a Draft, from: Version, to: Version) -> BTreeSet<&'a String> {
    let is_gone =
        |name: &&String| ConfigKey::named(name).is_some_and(|key| key.is_read_by(from) && key.is_ignored_by(to));
    let settings = draft.predicted.our_machines().filter_map(|(_, machine)| machine.etcd.settings());
    settings.flat_map(|settings| settings.tuning.keys()).filter(is_gone).collect()
}

/// Waits for the cluster to reach this minor version, which it does a few seconds after its last member has.
pub fn await_cluster_version(draft: &mut Draft, version: Version) -> Result<(), Refusal> {
    let is_older = |member: &Member| {
        member.live().is_some_and(|live| live.metrics.cluster_minor.is_some_and(|minor| minor < version.minor))
    };
    draft.push_together(draft.predicted.members.iter().any(is_older).then_some(MemberStep::AwaitVersion(version)))
}

pub fn upgrade_one_at_a_time(draft: &mut Draft, hosts: &[HostName]) -> Result<(), Refusal> {
    hosts.iter().try_for_each(|host| upgrade(draft, host))
}

fn upgrade(draft: &mut Draft, host: &HostName) -> Result<(), Refusal> {
    let Some(etcd) = draft.predicted.installation(host) else { return Ok(()) };
    let enters_3_7 =
        draft.version >= Version::v3(7, 0) && etcd.version.is_some_and(|version| version < Version::v3(7, 0));
    let mut update = Update::default();
    let mut config = etcd.config.clone();
    if let Some(config) = &mut config {
        // The new version may read a key that the old one ignored, and exits if the value has the wrong type.
        let tuning = converted_for(&config.settings.tuning, draft.version)?;
        if tuning != config.settings.tuning {
            config.settings.tuning = tuning;
            update = Update { config: Some(config.clone()), settings_differ: true, ..update };
        }
    }
    if let Some(config) = config.filter(|_| enters_3_7) {
        // etcd 3.7 panics on raft entries that 3.5 wrote, and a quiet member still replays those at every start. Nothing
        // shows whether a member has any, so it first runs once with a setting that leaves them behind a raft snapshot.
        restart(draft, host, with_snapshot_count(config.clone(), Some(&json!(1))))?;
        update = with_snapshot_count(config, draft.cluster.etcd.config.get(SNAPSHOT_COUNT));
    }
    restart(draft, host, Update { programs: Some(Programs::All(draft.version)), ..update })
}

fn with_snapshot_count(mut config: Config, count: Option<&Value>) -> Update {
    config.settings.tuning.remove(SNAPSHOT_COUNT);
    config.settings.tuning.extend(count.map(|count| (SNAPSHOT_COUNT.into(), count.clone())));
    Update { config: Some(config), settings_differ: true, ..Update::default() }
}
