//! Holds `etcd.config` against the version of etcd that will read it, and against the size of the database.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    error::{Error, ErrorId},
    etcd::{ConfigKey, Settings, UNTRIED_KEYS, Version, whole_number},
    host::HostName,
    observe::{Member, Observed},
    plan::{Draft, Refusal},
    report::bytes,
};

type Tuning = BTreeMap<String, Value>;

const QUOTA: &str = "quota-backend-bytes";
const DEFAULT_QUOTA: u64 = 2 << 30;

/// Warns of each key that the draft's version ignores, and refuses a value with which that version cannot start.
pub fn check_config_keys(draft: &mut Draft) -> Result<(), Refusal> {
    let (config, version) = (&draft.cluster.etcd.config, draft.version);
    converted_for(config, version)?;
    config.keys().filter_map(|name| ignored_key_warning(name, version)).for_each(|warning| draft.warn(warning));
    Ok(())
}

/// Checks the config that old or new members of a cluster that exists are about to get.
pub fn check_config_change(draft: &mut Draft) -> Result<(), Refusal> {
    check_config_keys(draft)?;
    overlook_spelling_of_ignored_keys(&mut draft.predicted);
    let (cluster, config) = (&draft.predicted, &draft.cluster.etcd.config);
    let installed = cluster.our_machines().filter(|(host, _)| draft.cluster.etcd_host(host).is_some());
    let present = installed.filter_map(|(_, machine)| machine.etcd.settings()).map(|settings| &settings.tuning);
    let largest = cluster.members.iter().filter_map(|member| Some((database_bytes(member)?, &member.host))).max();
    match largest {
        Some((size, host)) if changes_quota(present, config) => {
            require_quota_above(config, size, &format!("the database on {host}"))
        }
        Some(_) | None => Ok(()),
    }
}

/// Checks the config with which a restored cluster will start. `snapshot_bytes` is the size of what it starts from.
pub fn check_config_for_restore(draft: &mut Draft, snapshot_bytes: Option<u64>) -> Result<(), Refusal> {
    check_config_keys(draft)?;
    require_untried_keys_in_use(draft)?;
    snapshot_bytes.map_or(Ok(()), |size| require_quota_above(&draft.cluster.etcd.config, size, "the data to restore"))
}

/// A restore stops all members at once, so it must not be the first to use a setting that no trial covers.
fn require_untried_keys_in_use(draft: &Draft) -> Result<(), Refusal> {
    let (cluster, config) = (&draft.predicted, &draft.cluster.etcd.config);
    let serving = cluster.voters().filter(|voter| voter.serves());
    let in_use: Vec<&Settings> = serving.filter_map(|voter| cluster.machine_of(voter)?.etcd.settings()).collect();
    let is_new =
        |key: &&str| config.get(*key).is_some_and(|value| in_use.iter().all(|own| own.tuning.get(*key) != Some(value)));
    let Some(key) = UNTRIED_KEYS.into_iter().find(is_new).filter(|_| !in_use.is_empty()) else { return Ok(()) };
    let message = format!("no member runs with this etcd.config.{key} yet, and quorate cannot try it beforehand");
    let help = "restore without that change, and then run `quorate up`, which makes it on one member at a time";
    Err(Error::preflight(ErrorId::Config, message).help(help).into())
}

/// Returns the size of the database on `host`, if its etcd answers.
pub fn database_bytes_on(cluster: &Observed, host: &HostName) -> Option<u64> {
    database_bytes(cluster.member_on(host)?)
}

fn database_bytes(member: &Member) -> Option<u64> {
    member.live().map(|live| live.status.db_bytes)
}

/// Returns `tuning` with each value that `version` reads in the type that it wants.
pub(super) fn converted_for(tuning: &Tuning, version: Version) -> Result<Tuning, Refusal> {
    let convert = |(name, value): (&String, &Value)| {
        let key = ConfigKey::named(name).filter(|key| key.is_read_by(version));
        let converted = key.map_or_else(|| Ok(value.clone()), |key| key.value_type.convert(value)).map_err(|why| {
            Error::usage(ErrorId::Inventory, format!("etcd {version} cannot start with this `{name}`: {why}"))
                .help(format!("correct etcd.config.{name}, and run `quorate up`"))
        })?;
        Ok((name.clone(), converted))
    };
    tuning.iter().map(convert).collect()
}

fn ignored_key_warning(name: &str, version: Version) -> Option<String> {
    let key = ConfigKey::named(name).filter(|key| key.is_ignored_by(version))?;
    let hint = key.counterpart_in(version).map(|other| format!(": write `{}`", other.name)).unwrap_or_default();
    Some(format!("etcd {version} ignores etcd.config.{name}, which is a key of {}{hint}", key.versions()))
}

/// A member may hold `5s`, unconverted, under a key that its version ignores. That is no reason to restart it.
fn overlook_spelling_of_ignored_keys(cluster: &mut Observed) {
    for etcd in cluster.hosts.values_mut().flatten().map(|machine| &mut machine.etcd) {
        let (Some(version), Some(config)) = (etcd.version, &mut etcd.config) else { continue };
        for (name, value) in &mut config.settings.tuning {
            let key = ConfigKey::named(name).filter(|key| key.is_ignored_by(version));
            if let Some(converted) = key.and_then(|key| key.value_type.convert(value).ok()) {
                *value = converted;
            }
        }
    }
}

/// Returns the quota that etcd applies, if its value can be read. Zero means the default, and below zero means none.
fn quota(tuning: &Tuning) -> Option<u64> {
    match tuning.get(QUOTA).map_or(Some(0), whole_number)? {
        0 => Some(DEFAULT_QUOTA),
        set => Some(u64::try_from(set).unwrap_or(u64::MAX)),
    }
}

/// A cluster that is full under an unchanged quota must stay repairable, so only a change is checked.
fn changes_quota<'a>(present: impl IntoIterator<Item = &'a Tuning>, wanted: &Tuning) -> bool {
    present.into_iter().filter_map(quota).any(|present| Some(present) != quota(wanted))
}

fn require_quota_above(config: &Tuning, size: u64, what: &str) -> Result<(), Refusal> {
    let Some(quota) = quota(config).filter(|quota| *quota < size) else { return Ok(()) };
    let origin = if config.contains_key(QUOTA) { "the quota" } else { "etcd's default quota" };
    let message = format!(
        "{origin} of {} is below the {} of {what}, so the cluster would refuse every write",
        bytes(quota),
        bytes(size)
    );
    let help = format!("set etcd.config.{QUOTA} well above {size}");
    Err(Error::refused(ErrorId::QuotaTooSmall, message).help(help).into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with_quota(value: impl Into<Value>) -> Tuning {
        [(QUOTA.to_owned(), value.into())].into()
    }

    #[test]
    fn a_quota_changes_when_it_is_set_lowered_or_removed() {
        let (none, large) = (Tuning::new(), with_quota(8_u64 << 30));
        assert!(changes_quota([&none], &large) && changes_quota([&large], &none));
        assert!(changes_quota([&with_quota(1), &large], &with_quota(1)));
        assert!(!changes_quota([&large], &large) && !changes_quota([&with_quota(0)], &none));
        assert!(!changes_quota([&with_quota("10k"), &large], &large));
    }

    #[test]
    fn the_default_quota_counts_and_a_negative_one_is_no_limit() {
        let fits = |config: Tuning| require_quota_above(&config, 3 << 30, "it").is_ok();
        assert!(!fits(Tuning::new()) && !fits(with_quota(0)) && !fits(with_quota(2_147_483)));
        assert!(fits(with_quota(-1)) && fits(with_quota(4e9)));
    }

    #[test]
    fn a_key_warns_only_on_a_version_that_is_known_to_ignore_it() {
        let warning = |name, minor| ignored_key_warning(name, Version::v3(minor, 0));
        assert!(warning("corrupt-check-time", 5).unwrap().contains("`experimental-corrupt-check-time`"));
        assert!(warning("experimental-corrupt-check-time", 7).unwrap().contains("`corrupt-check-time`"));
        assert_eq!([6, 7, 8].map(|minor| warning("corrupt-check-time", minor)), [None, None, None]);
        assert_eq!(warning("enable-v2", 8), None);
    }

    #[test]
    fn a_value_is_converted_or_refused_only_for_a_version_that_reads_it() {
        let convert = |value: &str, minor| {
            let tuning = [("corrupt-check-time".to_owned(), json!(value))].into();
            converted_for(&tuning, Version::v3(minor, 0)).ok().map(|tuning| tuning["corrupt-check-time"].clone())
        };
        assert_eq!((convert("5s", 5), convert("5s", 6)), (Some(json!("5s")), Some(json!(5_000_000_000_u64))));
        assert_eq!((convert("soon", 5), convert("soon", 6)), (Some(json!("soon")), None));
    }
}
