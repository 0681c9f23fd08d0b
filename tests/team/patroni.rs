//! A real Patroni with PostgreSQL keeps its leader lock while the cluster changes under it, with auth on.

use std::process::Command;

use serde_json::{Value, json};

use super::THREE;
use crate::lab::{Etcd, Lab, Run, Running, eventually, eventually_some, required_path};

const LEADER_KEY: &str = "/service/pg/leader";

/// PostgreSQL refuses to run as root, so root is given another number. A PID namespace ends PostgreSQL with Patroni.
fn as_another_user(lab: &Lab, program: &str) -> Command {
    let mut command = lab.controller("unshare");
    command.args(["--user", "--map-user=65534", "--map-group=65534", "--pid", "--mount-proc", "--kill-child"]);
    command.arg(required_path("QUORATE_TEST_PATRONI").join("bin").join(program));
    command
}

fn start_patroni(lab: &Lab) -> Running {
    let file = |name: &str| lab.path("patroni-tls").join(name);
    let config = json!({
        "scope": "pg",
        "name": "db1",
        "restapi": { "listen": "127.0.0.1:8008", "connect_address": "192.0.2.1:8008" },
        "etcd3": {
            "hosts": THREE.iter().map(|host| format!("{}:2379", lab.ip(host))).collect::<Vec<_>>(),
            "protocol": "https",
            "cacert": file("ca.crt"),
            "cert": file("patroni.crt"),
            "key": file("patroni.key"),
            "username": "patroni",
            "password": lab.read(file("patroni.password")).trim_end(),
        },
        "bootstrap": { "dcs": { "ttl": 30, "loop_wait": 2, "retry_timeout": 10 } },
        "postgresql": {
            "listen": "127.0.0.1:5432",
            "connect_address": "192.0.2.1:5432",
            "data_dir": lab.path("postgres"),
            "bin_dir": required_path("QUORATE_TEST_PATRONI").join("bin"),
            "parameters": { "unix_socket_directories": "" },
            "authentication": { "superuser": { "username": "postgres" }, "replication": { "username": "replicator" } },
        },
    });
    lab.write("patroni.yaml", config.to_string());
    Running::start(as_another_user(lab, "patroni").arg("patroni.yaml"))
}

/// Returns what changes if the lock is ever lost or PostgreSQL is ever restarted.
fn leadership(lab: &Lab) -> Option<[Value; 3]> {
    let lock = &lab.etcdctl(&["node2"], &["get", LEADER_KEY, "-w", "json"]).success().json()["kvs"][0];
    let asked = Run::of(lab.controller("curl").args(["-fsS", "--noproxy", "*", "http://127.0.0.1:8008/primary"]));
    let started = asked.ok().then(|| asked.json()["postmaster_start_time"].clone())?;
    Some([lock.get("create_revision")?.clone(), lock.get("lease")?.clone(), started])
}

#[test]
#[ignore = "needs QUORATE_TEST_PATRONI, a folder with Patroni and PostgreSQL, which `make test-patroni` sets"]
fn patroni_holds_its_leader_lock_through_a_replacement_and_an_upgrade() {
    let lab = Lab::new(4);
    let list = |hosts: &[&str], etcd: Etcd| {
        let etcd = json!({ "auth": true, "source": etcd.folder() });
        lab.inventory(hosts, &json!({ "etcd": etcd, "preflight": { "ignore": ["etcd-version"] } }).to_string());
    };
    list(THREE, Etcd::Trixie);
    lab.quorate(&["up"]).success();
    lab.quorate(&["certs", "issue", "patroni", "--prefix", "/service/", "--password", "--out", "patroni-tls"])
        .success();
    let patroni = start_patroni(&lab);
    let before = eventually_some("Patroni leads", || leadership(&lab));

    list(&["node2", "node3", "node4"], Etcd::Trixie);
    lab.quorate(&["member", "replace", "node1", "--with", "node4", "--yes"]).success();
    list(&["node2", "node3", "node4"], Etcd::Forky);
    lab.quorate(&["upgrade", "--yes"]).success();

    // A lease that Patroni no longer renews would still last for a while, so its time must be seen to grow again.
    let lease = format!("{:x}", before[1].as_i64().unwrap());
    let time_left =
        || lab.etcdctl(&["node2"], &["lease", "timetolive", &lease, "-w", "json"]).success().json()["ttl"].as_i64();
    let mut least = time_left();
    eventually("Patroni renews its lease", || {
        let left = time_left();
        std::mem::replace(&mut least, left) < left
    });
    assert_eq!(leadership(&lab), Some(before));
    patroni.kill().never_says("demot");
}
