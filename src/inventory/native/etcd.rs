//! Reads the inventory's `etcd` and `pki` sections.

use std::{collections::BTreeMap, path::Path};

use serde_json::{Number, Value as Json};

use super::section::Section;
use crate::{
    etcd::RESERVED_KEYS,
    inventory::{
        Backup, Etcd, OwnCa, Pki,
        node::{Entry, Node, Value},
        values,
    },
};

pub fn read(top: &Section, base: &Path) -> Etcd {
    let keys =
        ["version", "source", "data_dir", "client_port", "peer_port", "metrics_port", "auth", "config", "backup"];
    let section = top.section("etcd", &keys);
    let default = Etcd::default();
    let data_dir = section.get("data_dir", values::host_folder).unwrap_or(default.data_dir);
    let etcd = Etcd {
        version: section.get("version", values::etcd_version),
        source: section.get("source", |text| values::etcd_source(text, base)).unwrap_or(default.source),
        client_port: section.get("client_port", values::etcd_port).unwrap_or(default.client_port),
        peer_port: section.get("peer_port", values::etcd_port).unwrap_or(default.peer_port),
        metrics_port: section.get("metrics_port", values::etcd_port),
        auth: section.get("auth", values::boolean),
        config: config(&section),
        backup: backup(&section, &data_dir),
        data_dir,
    };
    check_ports(&section, &etcd);
    etcd
}

fn check_ports(section: &Section, etcd: &Etcd) {
    let (client, peer) = (("client_port", Some(etcd.client_port)), ("peer_port", Some(etcd.peer_port)));
    let metrics = ("metrics_port", etcd.metrics_port);
    for ((first, port), (second, other_port)) in [(client, peer), (client, metrics), (peer, metrics)] {
        if port == other_port {
            let (written, other) = if section.has(second) { (second, first) } else { (first, second) };
            section.error(written, format!("this is the same port as {other}"));
        }
    }
}

fn backup(etcd: &Section, data_dir: &str) -> Option<Backup> {
    etcd.node("backup")?;
    let section = etcd.section("backup", &["every", "keep", "dir"]);
    let keep = section.get("keep", values::positive).unwrap_or(28);
    let dir = section.get("dir", values::host_folder).unwrap_or_else(|| "/var/backups/etcd".into());
    if Path::new(&dir).starts_with(data_dir) || Path::new(data_dir).starts_with(&dir) {
        section.error("dir", format!("backups would be lost with the data: keep {dir} apart from {data_dir}"));
    }
    Some(Backup { every: section.require("every", values::interval)?, keep, dir })
}

fn config(etcd: &Section) -> BTreeMap<String, Json> {
    let findings = etcd.findings;
    let entries = etcd.node("config").and_then(|node| findings.check(&node.place, "etcd.config", node.entries()));
    let read = |Entry { key, node }: &Entry| {
        let value = config_key(key).and_then(|()| config_value(key, node));
        Some((key.to_string(), findings.check(&node.place, &format!("etcd.config.{}", key.escape_debug()), value)?))
    };
    entries.unwrap_or_default().iter().filter_map(read).collect()
}

/// Checks a key of `etcd.config`. etcd ignores unknown keys and matches known ones in any case, so only etcd's own
/// spelling is accepted.
fn config_key(key: &str) -> Result<(), String> {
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

fn config_value(key: &str, node: &Node) -> Result<Json, String> {
    let option =
        |entry: &Entry| config_key(&entry.key).and_then(|()| Ok((entry.key.to_string(), scalar(&entry.node)?)));
    match &node.value {
        Value::List(items) => items.iter().map(scalar).collect(),
        // `socket-options` is the only mapping in etcd's config file that quorate does not manage.
        Value::Map(entries) if key == "socket-options" => entries.iter().map(option).collect(),
        _ => scalar(node),
    }
}

fn scalar(node: &Node) -> Result<Json, String> {
    let text = values::single_line(node.text()?)?;
    if let Value::Plain(_) = node.value {
        if let Ok(flag) = values::boolean(text) {
            return Ok(flag.into());
        }
        if let Some(number) = text.parse::<Number>().ok().filter(|number| number.to_string() == text) {
            return Ok(number.into());
        }
    }
    Ok(text.into())
}

pub fn pki(top: &Section, base: &Path) -> Pki {
    let section = top.section("pki", &["ca_cert", "ca_key", "wait", "sans"]);
    for (given, missing) in [("ca_cert", "ca_key"), ("ca_key", "ca_cert")] {
        if section.has(given) && !section.has(missing) {
            section.error(given, format!("signing with your own CA needs {missing} too"));
        }
    }
    let path = |key| section.get(key, |text| values::local_path(text, base));
    Pki {
        own_ca: path("ca_cert").zip(path("ca_key")).map(|(cert, key)| OwnCa { cert, key }),
        wait: section.get("wait", values::duration).unwrap_or_default(),
        sans: section.list("sans", str::parse),
    }
}
