//! The keys of quorate's own inventory in `inventory-keys.txt`.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::list;
use crate::lab::{QUORATE, Run};

#[test]
fn every_listed_key_is_read() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("hosts.ini"), "[etcd]\nelm\n").unwrap();
    let load = |key: &str, value: &str| {
        fs::write(folder.path().join("inventory.yaml"), inventory_with(key, value).to_string()).unwrap();
        Run::of(Command::new(QUORATE).current_dir(folder.path()).args(["inventory", "--json"]))
    };
    let settings = list::read("inventory-keys.txt");
    assert!(!settings.is_empty());
    for (key, value) in settings.iter().map(|line| line.split_once(": ").unwrap()) {
        let run = load(key, value).success();
        assert_eq!(run.json()["warnings"], json!([]), "{key}\n{run}");
        // A key that is not known is refused, so the success above means that this key is known.
        load(&format!("{key}_unknown"), value).fails_with(2, "inventory", &["_unknown"]);
    }
}

/// An inventory with this setting, and with the keys that some settings need beside them.
fn inventory_with(key: &str, value: &str) -> Value {
    let mut inventory = json!({
        "etcd": { "backup": { "every": "1h" } },
        "pki": { "ca_cert": "a.crt", "ca_key": "a.key" },
        "calico": { "source": "calico" },
        "preflight": { "flows": [{ "from": "etcd", "to": "etcd", "port": 1 }] },
    });
    if key != "hosts_from" {
        inventory["hosts"] = json!({ "oak": { "roles": ["etcd", "worker"] } });
    }
    let place = key.split('.').fold(&mut inventory, |parent, name| match name.parse::<usize>() {
        Ok(index) => &mut parent[index],
        Err(_) => &mut parent[name],
    });
    *place = serde_yaml::from_str(value).unwrap();
    inventory
}
