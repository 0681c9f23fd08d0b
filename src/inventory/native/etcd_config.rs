//! Reads `etcd.config`, and checks it against the keys and types of etcd's config file.

use std::collections::BTreeMap;

use serde_json::{Number, Value as Json};

use super::section::Section;
use crate::{
    etcd::{ConfigKey, RESERVED_KEYS, SOCKET_OPTIONS, ValueType, Version, whole_number},
    inventory::{
        findings::{Findings, advice, closest_match},
        node::{Entry, Node, Value},
        values,
    },
};

type Config = BTreeMap<String, Json>;

/// `version` is the version that the inventory names, if it names one.
pub fn read(etcd: &Section, version: Option<Version>) -> Config {
    let findings = etcd.findings;
    let entries = etcd.node("config").and_then(|node| findings.check(&node.place, "etcd.config", node.entries()));
    let mut entries = entries.unwrap_or_default().to_vec();
    let of_variables = etcd.inherited("config").and_then(|entry| entry.node.entries().ok()).unwrap_or_default();
    for variable in of_variables {
        if entries.iter().all(|own| own.key != variable.key) {
            entries.push(variable.clone());
        }
    }
    let reader = Reader { entries: &entries, version, findings };
    let config = reader.entries.iter().filter_map(|entry| reader.entry(entry)).collect();
    reader.check_timeouts(&config);
    reader.check_retention(&config);
    config
}

pub fn known_key(name: &str) -> Result<String, String> {
    let nearest = || closest_match(name, ConfigKey::all().map(|key| key.name));
    let hint = || nearest().map(|nearest| format!(": did you mean `{nearest}`?")).unwrap_or_default();
    ConfigKey::named(name)
        .map(|key| key.name.into())
        .ok_or_else(|| format!("etcd's config has no key {name:?}{}", hint()))
}

struct Reader<'a> {
    entries: &'a [Entry],
    version: Option<Version>,
    findings: &'a Findings,
}

impl Reader<'_> {
    fn entry(&self, Entry { key, node }: &Entry) -> Option<(String, Json)> {
        let value = spelling(key).and_then(|()| self.value(key, node));
        let label = format!("etcd.config.{}", key.escape_debug());
        Some((key.to_string(), self.findings.check(&node.place, &label, value)?))
    }

    fn value(&self, name: &str, node: &Node) -> Result<Json, String> {
        let written = json(name, node, false)?;
        let Some(key) = ConfigKey::named(name) else {
            self.warn_of_unknown_key(name);
            return Ok(written);
        };
        match key.value_type.convert(&json(name, node, key.value_type.is_textual())?) {
            Ok(value) => {
                self.warn_of_doubtful_value(key, &value);
                Ok(value)
            }
            Err(why) if key.is_in_every_version() || self.version.is_some_and(|it| key.is_read_by(it)) => Err(why),
            // The cluster may run a version that ignores the key. The plan knows the version, and refuses if it must.
            Err(why) => {
                self.warn(name, format!("{why}, so etcd {} cannot start with it", key.versions()));
                Ok(written)
            }
        }
    }

    fn warn_of_unknown_key(&self, name: &str) {
        if !self.version.is_some_and(Version::is_newer_than_known) {
            let nearest = closest_match(name, ConfigKey::all().map(|key| key.name));
            let hint = nearest.map(|nearest| format!(": did you mean `{nearest}`?")).unwrap_or_default();
            self.warn(name, format!("etcd 3.4 to 3.7 have no such key, and ignore it{hint}"));
        }
    }

    fn warn_of_doubtful_value(&self, key: &ConfigKey, value: &Json) {
        if key.value_type == ValueType::Nanoseconds && matches!(whole_number(value), Some(1..1_000_000)) {
            self.warn(key.name, format!("etcd reads {value} as nanoseconds: add a unit, as in {value}s"));
        }
        let options = value.as_object().into_iter().flat_map(|options| options.keys());
        for option in options.filter(|option| !SOCKET_OPTIONS.contains(&option.as_str())) {
            self.warn(key.name, format!("etcd ignores the option `{option}`: {}", advice(option, &SOCKET_OPTIONS)));
        }
    }

    /// etcd exits if these two do not fit each other.
    fn check_timeouts(&self, config: &Config) {
        const HEARTBEAT: &str = "heartbeat-interval";
        const ELECTION: &str = "election-timeout";
        let millis = |name, default| self.node(name).map_or(Some(default), |_| whole_number(config.get(name)?));
        let (Some(heartbeat), Some(election)) = (millis(HEARTBEAT, 100), millis(ELECTION, 1000)) else { return };
        if heartbeat == 0 {
            self.error(HEARTBEAT, "etcd needs at least 1 ms".into());
        } else if election > 50_000 {
            self.error(ELECTION, format!("{election} ms is above etcd's limit of 50000 ms"));
        } else if election < 5 * heartbeat {
            let why = format!("{ELECTION} ({election} ms) must be at least 5 times {HEARTBEAT} ({heartbeat} ms)");
            self.error(if config.contains_key(ELECTION) { ELECTION } else { HEARTBEAT }, why);
        }
    }

    /// In revision mode etcd takes a duration, such as the default `8h`, for its nanoseconds as a number of revisions.
    fn check_retention(&self, config: &Config) {
        const MODE: &str = "auto-compaction-mode";
        const RETENTION: &str = "auto-compaction-retention";
        let text = |name| config.get(name).and_then(Json::as_str);
        let is_count = text(RETENTION).is_some_and(|text| text.is_empty() || text.parse::<u64>().is_ok());
        if text(MODE) == Some("revision") && !is_count {
            let why = format!("in revision mode etcd never compacts unless {RETENTION} is a count, such as 10000");
            self.warn(if config.contains_key(RETENTION) { RETENTION } else { MODE }, why);
        }
    }

    fn node(&self, name: &str) -> Option<&Node> {
        self.entries.iter().find(|entry| *entry.key == *name).map(|entry| &entry.node)
    }

    fn warn(&self, name: &str, text: String) {
        if let Some(node) = self.node(name) {
            self.findings.warn(&node.place, format!("etcd.config.{name}: {text}"));
        }
    }

    fn error(&self, name: &str, text: String) {
        if let Some(node) = self.node(name) {
            self.findings.error(&node.place, format!("etcd.config.{name}: {text}"));
        }
    }
}

/// Checks a key of `etcd.config`. etcd ignores unknown keys and matches known ones in any case, so only etcd's own
/// spelling is accepted.
fn spelling(key: &str) -> Result<(), String> {
    let spelt = key.trim_start_matches('-').to_ascii_lowercase().replace('_', "-");
    if RESERVED_KEYS.contains(&spelt.as_str()) {
        Err("quorate manages this key itself: remove it".into())
    } else if spelt.is_empty() || !spelt.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        Err("a key of etcd's config holds only lower-case letters, digits and `-`".into())
    } else if spelt != key {
        Err(format!("etcd's config file spells this `{spelt}`"))
    } else {
        Ok(())
    }
}

/// With `as_text`, a scalar stays as it was written even if it looks like a number or a boolean.
fn json(key: &str, node: &Node, as_text: bool) -> Result<Json, String> {
    let option =
        |entry: &Entry| spelling(&entry.key).and_then(|()| Ok((entry.key.to_string(), scalar(&entry.node, as_text)?)));
    match &node.value {
        Value::List(items) => items.iter().map(|item| scalar(item, as_text)).collect(),
        // `socket-options` is the only mapping in etcd's config file that quorate does not manage.
        Value::Map(entries) if key == "socket-options" => entries.iter().map(option).collect(),
        _ => scalar(node, as_text),
    }
}

fn scalar(node: &Node, as_text: bool) -> Result<Json, String> {
    let text = values::single_line(node.text()?)?;
    if matches!(node.value, Value::Plain(_)) && !as_text {
        if let Ok(flag) = values::boolean(text) {
            return Ok(flag.into());
        }
        if let Some(number) = text.parse::<Number>().ok().filter(|number| number.to_string() == text) {
            return Ok(number.into());
        }
    }
    Ok(text.into())
}
