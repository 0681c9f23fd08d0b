//! Reads the inventory's `etcd` and `pki` sections.

use std::path::Path;

use super::{etcd_config, section::Section};
use crate::inventory::{Backup, DEFAULT_BACKUP_DIR, Etcd, OwnCa, Pki, values};

pub fn read(top: &Section, base: &Path) -> Etcd {
    let keys = [
        "version",
        "source",
        "data_dir",
        "client_port",
        "peer_port",
        "metrics_port",
        "auth",
        "config",
        "backup",
        "plain_http",
        "unset_config",
    ];
    let section = top.section("etcd", &keys);
    let default = Etcd::default();
    let data_dir = section.get("data_dir", values::host_folder).unwrap_or(default.data_dir);
    let version = section.get("version", values::etcd_version);
    let etcd = Etcd {
        version,
        source: section.get("source", |text| values::source(text, base)).unwrap_or(default.source),
        client_port: section.get("client_port", values::etcd_port).unwrap_or(default.client_port),
        peer_port: section.get("peer_port", values::etcd_port).unwrap_or(default.peer_port),
        metrics_port: section.get("metrics_port", values::etcd_port),
        auth: section.get("auth", values::boolean),
        config: etcd_config::read(&section, version),
        backup: backup(&section, &data_dir),
        data_dir,
        is_data_dir_set: section.has("data_dir"),
        is_client_port_set: section.has("client_port"),
        is_peer_port_set: section.has("peer_port"),
        plain_http: section.get("plain_http", values::boolean),
        unset_config: section.list("unset_config", etcd_config::known_key),
        given_keys: Vec::new(),
        inherited: None,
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
    let section = etcd.section("backup", &["every", "keep", "dir", "then"]);
    let keep = section.get("keep", values::positive).unwrap_or(28);
    let dir = section.get("dir", values::host_folder).unwrap_or_else(|| DEFAULT_BACKUP_DIR.into());
    if Path::new(&dir).starts_with(data_dir) || Path::new(data_dir).starts_with(&dir) {
        section.error("dir", format!("backups would be lost with the data: keep {dir} apart from {data_dir}"));
    }
    let then = section.get("then", values::host_command);
    Some(Backup { every: section.require("every", values::interval)?, keep, dir, then })
}

pub fn pki(top: &Section, base: &Path) -> Pki {
    let section = top.section("pki", &["ca_cert", "ca_key", "wait", "sans", "further_cas"]);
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
        further_cas: section.get("further_cas", values::boolean),
    }
}
