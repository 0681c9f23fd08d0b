//! `init` and `inventory`: every format is read as it is meant, and every mistake is named.

mod on_hosts;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::lab::{QUORATE, Run};

const OAK: &str = "hosts:\n  oak: { roles: [etcd, worker] }\n";

fn source(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

fn quorate(folder: &Path, args: &[&str]) -> Run {
    Run::of(Command::new(QUORATE).current_dir(folder).env("HOME", "/home/me").args(args))
}

fn folder_with(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    folder
}

fn read(text: &str) -> Run {
    quorate(folder_with(&[("inventory.yaml", text)]).path(), &["inventory", "--json"])
}

/// Whether `actual` has all that `expected` has, and perhaps more keys.
fn covers(actual: &Value, expected: &Value) -> bool {
    match expected {
        Value::Object(keys) => {
            keys.iter().all(|(key, value)| actual.get(key).is_some_and(|found| covers(found, value)))
        }
        _ => actual == expected,
    }
}

#[test]
fn inventories_as_people_write_them_give_what_ansible_and_kubespray_make_of_them() {
    let entries = fs::read_dir(source("tests/inventory/cases")).unwrap().map(|entry| entry.unwrap().path());
    let cases: Vec<_> = entries.filter(|path| path.is_dir()).collect();
    assert!(cases.len() >= 30);
    for case in cases {
        let expected: Value = serde_json::from_slice(&fs::read(case.join("expected.json")).unwrap()).unwrap();
        let words = |key: &str| expected[key].as_array().into_iter().flatten().map(|word| word.as_str().unwrap());
        let run = quorate(&case, &["inventory", "--json", "-i", expected["file"].as_str().unwrap()]);
        let run = run.never_says("not-a-real-password");
        let (actual, case) = (run.json(), case.display());
        let Some(hosts) = expected["hosts"].as_object() else {
            let message = actual["error"]["message"].to_string();
            assert!(words("error_names").count() > 0, "{case} expects neither hosts nor an error");
            assert!(run.code == 2 && words("error_names").all(|word| message.contains(word)), "{case}: {message}");
            continue;
        };
        let found = actual["hosts"].as_array().unwrap_or_else(|| panic!("{case}: {actual}"));
        assert_eq!(found.len(), hosts.len(), "{case}");
        for host in found {
            assert!(covers(host, &expected["hosts"][host["name"].as_str().unwrap()]), "{case}: {host}");
        }
        assert!(expected.get("calico").is_none_or(|calico| covers(&actual["calico"], calico)), "{case}: {actual}");
        assert!(words("warning_names").all(|word| actual["warnings"].to_string().contains(word)), "{case}: {actual}");
    }
}

#[test]
fn every_example_loads_without_a_warning() {
    let examples: Vec<_> = fs::read_dir(source("inventory")).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert!(examples.len() >= 5);
    for example in examples {
        let run = quorate(&source("inventory"), &["inventory", "--json", "-i", example.to_str().unwrap()]);
        assert_eq!(run.success().json()["warnings"], json!([]), "{example:?}");
    }
}

#[test]
fn init_writes_an_inventory_that_loads_and_never_overwrites() {
    let folder = folder_with(&[]);
    let (here, file) = (folder.path(), folder.path().join("inventory.yaml"));
    quorate(here, &["inventory", "--json"]).fails_with(2, "inventory", &["quorate init"]);
    assert_eq!(quorate(here, &["init", "--dry-run", "--json"]).success().json()["changed"], false);
    assert!(!file.exists());
    assert_eq!(quorate(here, &["init", "--json"]).success().json()["changed"], true);
    quorate(here, &["inventory"]).success().says("192.0.2.11").says("192.0.2.13");
    let loaded = quorate(here, &["inventory", "--json"]).success().json();
    let roles: Vec<_> = loaded["hosts"].as_array().unwrap().iter().map(|host| &host["roles"]).collect();
    assert_eq!(roles, [&json!(["etcd"]); 3]);
    fs::write(&file, "mine").unwrap();
    quorate(here, &["init", "--json"]).fails_with(4, "exists", &["inventory.yaml"]);
    assert_eq!(fs::read_to_string(&file).unwrap(), "mine");
}

#[test]
fn every_setting_that_init_shows_is_read() {
    let template = fs::read_to_string(source("templates/inventory.yaml")).unwrap();
    let is_prose = |line: &&str| line.trim_start_matches([' ', '#']).starts_with(char::is_uppercase);
    let uncomment =
        |line: &str| if line.trim_start().starts_with('#') { line.replacen("# ", "", 1) } else { line.into() };
    let lines: Vec<String> = template.lines().filter(|line| !is_prose(line)).map(uncomment).collect();
    let actual = read(&lines.join("\n")).success().json();
    let expected = json!({
        "name": "prod",
        "etcd": {
            "version": "3.6.14", "metrics_port": 2381, "auth": true, "config": { "quota-backend-bytes": 8_589_934_592_u64 },
            "backup": { "every": "6h", "keep": 28, "dir": "/var/backups/etcd" },
        },
        "pki": { "sans": ["etcd.example.com"] },
        "calico": { "mode": "kubernetes" },
        "kubernetes": { "endpoint": "api.example.com:6443" },
        "preflight": {
            "ignore": ["swap:node3"],
            "flows": [{ "from": "control-plane", "to": "worker", "port": 8443, "protocol": "tcp" }],
        },
    });
    assert!(covers(&actual, &expected), "{actual}");
    assert_eq!(actual["hosts"][3]["ssh"], json!({ "user": "ops", "port": 2222, "bastion": "gate@jump.example.com" }));
}

#[test]
fn paths_are_relative_to_the_file_or_to_home() {
    let folder = folder_with(&[("a b.yaml", &format!("{OAK}pki: {{ ca_cert: ca.crt, ca_key: ~/ca.key }}"))]);
    let path = folder.path().join("a b.yaml");
    let actual = quorate(Path::new("/"), &["inventory", "--json", "-i", path.to_str().unwrap()]).success().json();
    let pki = json!({ "ca_cert": folder.path().join("ca.crt"), "ca_key": "/home/me/ca.key" });
    assert!(covers(&actual, &json!({ "name": "a-b", "pki": pki })), "{actual}");
}

#[test]
fn all_mistakes_come_at_once_each_with_its_line() {
    let run = read("hosts:\n  oak:\n    adress: a\n    roles: [etdc]\netcd:\n  peer_port: 99999\n");
    let run = run.fails_with(2, "inventory", &["3 errors", "| peer_port: 99999"]);
    for facts in [
        &["inventory.yaml:3 ", "adress", "hosts.oak", "`address`"][..],
        &["inventory.yaml:4 ", "etdc", "hosts.oak.roles", "`etcd`"],
        &["inventory.yaml:6 ", "etcd.peer_port"],
    ] {
        assert!(run.stderr.lines().any(|line| facts.iter().all(|fact| line.contains(fact))), "{facts:?}\n{run}");
    }
    read("[etcd]\noak ip=x\nelm 'open\n[a:children]\nb").fails_with(2, "inventory", &["3 errors", ":2 ", ":3 ", ":5 "]);
}

#[test]
fn settings_that_cannot_work_are_refused() {
    for (settings, cause) in [
        ("name: ../up", "not a name"),
        ("hosts_from: hosts.ini", "not both"),
        ("ssh: { port: 022 }", "leading zeros"),
        ("ssh: { key: ~root/id }", "another user's home"),
        ("etcd: { version: 3.10 }", "all three numbers"),
        ("etcd: { version: 3.3.27 }", "3.4"),
        ("etcd: { client_port: 2380 }", "same port"),
        ("etcd: { metrics_port: 80 }", "1024"),
        ("etcd: { data_dir: /var/lib }", "shared with other programs"),
        ("etcd: { data_dir: [a] }", "found a list"),
        ("etcd: { auth: true, auth: false }", "already given"),
        ("etcd: { config: { Force-New-Cluster: true } }", "manages this key"),
        ("etcd: { config: { snapshot_count: 5 } }", "`snapshot-count`"),
        ("etcd: { config: { log-level: { a: b } } }", "single value"),
        ("etcd: { backup: { keep: 3 } }", "etcd.backup.every"),
        ("etcd: { backup: { every: 1h, dir: /var/lib/etcd/old } }", "apart from"),
        ("pki: { ca_cert: ca.crt }", "ca_key"),
        ("calico: { mode: host }", "`source`"),
        ("calico: { mode: host, source: c, datastore: kubernetes }", "its datastore is etcd"),
        ("calico: { mode: host, source: c, encapsulation: ipip }", "BGP"),
        ("calico: { pod_cidr: 10.244.1.0/16 }", "10.244.0.0/16"),
        ("calico: { pod_cidr: 'fd00::/64', encapsulation: ipip }", "IPv4"),
        ("kubernetes: { endpoint: 'https://api' }", "not a URL"),
        ("preflight: { ignore: [swap:oaks] }", "`oak`"),
        ("preflight: { flows: [{ from: workers, to: oak, port: 1 }] }", "`worker`"),
        ("  elm: { address: elm }", "hosts.elm.roles"),
        ("  OAK: { roles: [etcd] }", "differ only in case"),
        ("  elm: { roles: [etcd], address: oak }", "both at oak, port 22"),
        ("  elm: { roles: [etcd], member_name: oak }", "same member name"),
        ("  elm: { roles: [etcd], ip: 0.0.0.0 }", "not the address of one host"),
        ("  elm: { roles: [etcd], ip: 127.0.0.1 }", "loopback"),
        ("  a: { roles: [etcd], ip: 192.0.2.1 }\n  b: { roles: [etcd], advertise: 192.0.2.1 }", "both advertise"),
        ("  a: { roles: [etcd], ip: 192.0.2.1 }\n  b: { roles: [etcd], ip: '2001:db8::1' }", "IPv6"),
        ("\telm: { roles: [etcd] }", "tab"),
    ] {
        read(&format!("{OAK}{settings}\n")).fails_with(2, "inventory", &["1 error", cause]);
    }
    read("hosts: { oak: { roles: [worker] } }").fails_with(2, "inventory", &["role etcd"]);
    read("").fails_with(2, "inventory", &["hosts"]);
}

#[test]
fn an_even_or_a_large_cluster_warns() {
    let warnings = |members: usize| read(&format!("[etcd]\nn[1:{members}]")).success().json()["warnings"].to_string();
    assert!(warnings(4).contains("even") && warnings(9).contains("more than seven"));
    assert_eq!(warnings(7), "[]");
}

#[test]
fn how_a_file_was_saved_changes_nothing() {
    let saved: [fn(&str) -> String; 6] = [
        |text| text.replace('\n', "\r\n"),
        |text| format!("\u{feff}{text}"),
        |text| text.replace('\n', " \t \n"),
        |text| text.replace(" ansible", "\tansible").replace(": ", ":\t"),
        |text| text.replace("example.com", "EXAMPLE.COM").replace("db8", "DB8"),
        |text| text.replace("roles: [etcd]", "roles: [ETCD]"),
    ];
    for clean in [
        "hosts:\n  oak:\n    address: oak.example.com\n    ip: 2001:db8::1\n    roles: [etcd]\n",
        "[etcd]\noak ansible_host=oak.example.com ip=2001:db8::1\n[etcd:vars]\nansible_user=ops\n",
        "etcd:\n  hosts:\n    oak:\n      ansible_host: oak.example.com\n      ip: 2001:db8::1\n",
    ] {
        let expected = read(clean).success().json();
        saved.iter().for_each(|save| assert_eq!(read(&save(clean)).success().json(), expected));
    }
}

#[test]
fn a_folder_is_all_its_inventory_files() {
    let folder = folder_with(&[
        ("1.yaml", "etcd: { hosts: { oak: { ansible_user: first } } }"),
        ("2.ini", "[kube_node]\noak ansible_user=second\nelm"),
        ("old.cfg", "[etcd]\nash"),
        ("README.md", "Not an inventory."),
    ]);
    let actual = quorate(folder.path(), &["inventory", "--json", "-i", "."]).success().json();
    assert!(
        covers(&actual["hosts"][0], &json!({ "roles": ["etcd", "worker"], "ssh": { "user": "second" } })),
        "{actual}"
    );
    assert_eq!(actual["hosts"].as_array().unwrap().len(), 2);
    // Were the names to differ, so would the state folders.
    let name = |path| quorate(&source("inventory"), &["inventory", "--json", "-i", path]).json()["name"].clone();
    assert_eq!([name("kubespray"), name("kubespray/hosts.ini")], ["hosts", "hosts"]);
}

#[test]
fn no_secret_is_shown_even_on_a_broken_line() {
    read(&format!("{OAK}etcd: {{ source: 'https://me:hush@mirror/etcd' }}"))
        .success()
        .says("mirror")
        .never_says("hush");
    for broken in [
        "[etcd]\noak ansible_password=hush hush",
        "[etcd]\noak ansible_password=hush ip=x",
        "[etcd]\noak\n[etcd:vars]\nansible_become_pass hush",
        "etcd:\n  hosts: oak\n  vars:\n    ansible_password: \"hush\\nhush\"",
        "etcd:\n  hosts: oak\n  vars:\n    ansible_password: hush: hush",
        "etcd:\n  hosts: oak\n  vars:\n    ansible_password:hush",
        "etcd:\n  hosts:\n    oak: { ansible_password:hush }\n    ansible_password: hush",
        "hosts: { oak: { roles: [etcd] } }\nssh: { password:hush }",
    ] {
        read(broken).exits(2).never_says("hush");
    }
}

#[test]
fn the_limits_are_reached_and_not_passed() {
    let fleet = |workers: u64| read(&format!("[etcd]\noak\n[kube_node]\nn[1:{workers}]"));
    assert_eq!(fleet(9_999).success().json()["hosts"].as_array().unwrap().len(), 10_000);
    fleet(10_000).fails_with(2, "inventory", &["10000"]);
    fleet(u64::MAX).fails_with(2, "inventory", &["10000"]);

    read(&"#".repeat((16 << 20) + 1)).fails_with(2, "inventory", &["16 MiB"]);

    let nested =
        |depth| read(&format!("etcd:\n  hosts: oak\n  vars:\n    a: {}{}", "[".repeat(depth), "]".repeat(depth)));
    nested(61).success();
    nested(62).fails_with(2, "inventory", &[" 64"]);
    nested(100_000).fails_with(2, "inventory", &[" 64"]);
    let chain: String = (0..64).map(|n| format!("[g{n}:children]\ng{}\n", n + 1)).collect();
    read(&format!("[etcd]\noak\n{chain}[g64]")).fails_with(2, "inventory", &[" 64"]);

    let bomb: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    read(&format!("a0: &a0 x\n{bomb}")).fails_with(2, "inventory", &["aliases"]);
    let variables: String = (0..300).map(|n| format!(" v{n}=1")).collect();
    read(&format!("[etcd]\nn[1:9999]{variables}")).fails_with(2, "inventory", &["ranges"]);
}

#[test]
fn the_vagrant_inventory_loads_without_a_warning() {
    let read = quorate(&source("vagrant"), &["inventory", "--json"]).success().json();
    assert_eq!((read["hosts"].as_array().unwrap().len(), &read["warnings"]), (3, &json!([])));
}
