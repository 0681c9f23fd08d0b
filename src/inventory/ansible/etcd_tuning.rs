//! Translates kubespray's variables for etcd's tuning and certificates. A value that does not fit is only warned of.

use super::{scope::Scope, template::render};
use crate::{
    etcd::{ConfigKey, ValueType, whole_number},
    host::Address,
    inventory::{
        findings::Findings,
        node::{Entry, Node, Value},
    },
};

const HEARTBEAT: &str = "heartbeat-interval";
const ELECTION: &str = "election-timeout";
/// kubespray's default, without which its default heartbeat would be too slow for etcd.
const DEFAULT_ELECTION: &str = "5000";

/// Each variable with its key in `etcd.config`.
pub const TUNING: [(&str, &str); 11] = [
    ("etcd_heartbeat_interval", HEARTBEAT),
    ("etcd_election_timeout", ELECTION),
    ("etcd_snapshot_count", "snapshot-count"),
    ("etcd_quota_backend_bytes", "quota-backend-bytes"),
    ("etcd_max_request_bytes", "max-request-bytes"),
    ("etcd_max_snapshots", "max-snapshots"),
    ("etcd_max_wals", "max-wals"),
    ("etcd_log_level", "log-level"),
    ("etcd_metrics", "metrics"),
    ("etcd_compaction_retention", "auto-compaction-retention"),
    ("etcd_tls_cipher_suites", "cipher-suites"),
];
pub const SANS: [&str; 2] = ["etcd_cert_alt_names", "etcd_cert_alt_ips"];

/// Returns the values for `etcd.config` and `pki.sans`, as the first of the `members` sees them.
pub fn read(
    members: &[&Scope],
    is_overridden: &dyn Fn(&str) -> bool,
    findings: &Findings,
) -> Vec<(&'static str, Entry)> {
    let Some((first, others)) = members.split_first() else { return Vec::new() };
    let words = |name: &str| {
        let node = members.iter().find_map(|scope| scope.node(name))?;
        let own = rendered(first, name);
        let differs = others.iter().any(|other| rendered(other, name) != own);
        let own = own.and_then(|own| if differs { Err("it differs between the etcd hosts".into()) } else { Ok(own) });
        let warn = |why| findings.warn(&node.place, format!("{name} is not used: {why}"));
        Some((node, own.map_err(warn).ok().filter(|words| !words.is_empty())?))
    };
    let quoted = |node: &Node, text: &str| Node { value: Value::Quoted(text.into()), place: node.place.clone() };

    let mut config = Vec::new();
    for (name, key) in TUNING.into_iter().filter(|(_, key)| !is_overridden(&format!("etcd.config.{key}"))) {
        let Some((node, text)) = words(name).map(|(node, words)| (node, words.join(","))) else { continue };
        match ConfigKey::named(key).map(|key| key.value_type.convert(&text.as_str().into())) {
            Some(Err(why)) => findings.warn(&node.place, format!("{name} is not used: {why}")),
            Some(Ok(_)) | None => config.push(Entry { key: key.into(), node: quoted(node, &text) }),
        }
    }
    let has_own_timeouts = [HEARTBEAT, ELECTION].iter().any(|key| is_overridden(&format!("etcd.config.{key}")));
    complete_timeouts(&mut config, has_own_timeouts, findings);

    let mut sans = Vec::new();
    for (name, (node, words)) in
        SANS.into_iter().filter(|_| !is_overridden("pki.sans")).filter_map(|it| Some((it, words(it)?)))
    {
        for word in words {
            match word.parse::<Address>() {
                Ok(_) => sans.push(quoted(node, &word)),
                Err(why) => findings.warn(&node.place, format!("{name} is used only in part: {why}")),
            }
        }
    }
    let entry = |key: &str, first: Option<&Node>, value| {
        Some(Entry { key: key.into(), node: Node { value, place: first?.place.clone() } })
    };
    let config = entry("etcd's variables", config.first().map(|it| &it.node), Value::Map(config.as_slice().into()));
    let sans = entry(SANS[0], sans.first(), Value::List(sans.as_slice().into()));
    [("etcd.config", config), ("pki.sans", sans)].into_iter().filter_map(|(path, entry)| Some((path, entry?))).collect()
}

/// Renders a variable that holds a list or a single value. kubespray's default for a list is sometimes `{}`.
fn rendered(scope: &Scope, name: &str) -> Result<Vec<String>, String> {
    let node = scope.node(name).filter(|node| !node.entries().is_ok_and(<[Entry]>::is_empty));
    let words =
        node.into_iter().flat_map(Node::items).map(|item| render(scope, item).map_err(|error| error.to_string()));
    let words: Vec<String> = words.collect::<Result<_, _>>()?;
    Ok(words.iter().map(|word| word.trim().to_owned()).filter(|word| !word.is_empty()).collect())
}

/// etcd starts only with an election timeout of five heartbeats or more, and of 50 seconds at most.
fn complete_timeouts(config: &mut Vec<Entry>, has_own_timeouts: bool, findings: &Findings) {
    let find =
        |config: &[Entry], key: &str| config.iter().find(|entry| *entry.key == *key).map(|entry| entry.node.clone());
    let Some(first) = find(config, HEARTBEAT).or(find(config, ELECTION)) else { return };
    if find(config, ELECTION).is_none() {
        config.push(Entry {
            key: ELECTION.into(),
            node: Node { value: Value::Quoted(DEFAULT_ELECTION.into()), ..first.clone() },
        });
    }
    let millis = |key| {
        find(config, key)
            .and_then(|node| whole_number(&ValueType::Milliseconds.convert(&node.text().ok()?.into()).ok()?))
    };
    let (heartbeat, election) = (millis(HEARTBEAT).unwrap_or(100), millis(ELECTION).unwrap_or(0));
    if has_own_timeouts || heartbeat < 1 || !(heartbeat.saturating_mul(5)..=50_000).contains(&election) {
        let why = if has_own_timeouts { "etcd.config sets one of the two" } else { "etcd would not start with them" };
        findings.warn(&first.place, format!("etcd_heartbeat_interval and etcd_election_timeout are not used: {why}"));
        config.retain(|entry| ![HEARTBEAT, ELECTION].contains(&&*entry.key));
    }
}
