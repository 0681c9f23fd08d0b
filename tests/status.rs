//! `quorate status` names each fault with its host and cause, and the command that it names mends it.

use serde_json::{Value, json};

use crate::lab::{Lab, eventually_some};

const THREE: [&str; 3] = ["node1", "node2", "node3"];

fn cluster() -> Lab {
    let lab = Lab::new(3);
    lab.inventory(&THREE, "");
    lab.quorate(&["up"]).success();
    lab
}

/// Waits until status has a problem with this id and host whose message holds `cause`. Returns all that it said.
#[track_caller]
fn reports(lab: &Lab, id: &str, host: &str, cause: &str, command: &str) -> Value {
    eventually_some(&format!("status reports {id} on {host}: {cause}"), || {
        let run = lab.quorate(&["status", "--json"]);
        let status = run.json();
        let problems = status["problems"].as_array().unwrap();
        eprintln!("{problems:?}");
        let text = |problem: &Value, key: &str| problem[key].as_str().unwrap_or_default().to_owned();
        assert!(problems.iter().all(|problem| text(problem, "help").contains("`quorate ")), "{run}");
        let found =
            problems.iter().find(|p| p["id"] == id && text(p, "host") == host && text(p, "message").contains(cause))?;
        assert!(text(found, "help").contains(command), "{run}");
        assert!(found["severity"] == "warning" || run.code == 1, "{run}");
        Some(status.clone())
    })
}

#[track_caller]
fn mend(lab: &Lab, command: &[&str]) {
    lab.quorate(command).success();
    assert_eq!(lab.quorate(&["status", "--json"]).success().json()["problems"], json!([]));
}

#[test]
fn a_healthy_cluster_is_shown_as_etcdctl_sees_it() {
    let lab = Lab::new(3);
    lab.inventory(&THREE, "");
    reports(&lab, "no-cluster", "", "", "quorate up");
    lab.quorate(&["status", "--state-dir", "elsewhere"]).says("`quorate --state-dir elsewhere`");
    lab.quorate(&["up"]).success();
    lab.sh("node1", "mkdir /var/lib/etcd/lost+found");

    let status = lab.quorate(&["status", "--json"]).success().json();
    let theirs = lab.etcdctl(&["node1"], &["endpoint", "status", "-w", "json"]).success().json();
    let cluster_id = format!("{:x}", theirs[0]["Status"]["header"]["cluster_id"].as_u64().unwrap());
    assert_eq!(
        json!([status["quorum"], status["can_lose"], status["cluster_id"], status["problems"]]),
        json!([true, 1, cluster_id, []])
    );
    let leader = lab.leader();
    for (ours, theirs_too) in status["members"].as_array().unwrap().iter().zip(lab.members()) {
        let role = if theirs_too.name == leader { "leader" } else { "follower" };
        let expected = json!([theirs_too.name, theirs_too.id, role, true, theirs[0]["Status"]["version"]]);
        assert_eq!(json!([ours["name"], ours["id"], ours["role"], ours["healthy"], ours["version"]]), expected);
        assert!(ours["db_bytes"].as_u64() > Some(0));
    }

    // A member whose host refuses SSH is asked through its peers.
    lab.block("node3", "tcp dport 22 reject with tcp reset");
    let status = reports(&lab, "ssh", "node3", "", "quorate preflight");
    assert_eq!((&status["ok"], &status["can_lose"]), (&json!(true), &json!(1)));

    // Another operator might reach just the two that this one cannot lock.
    lab.block("node2", "tcp dport 22 reject with tcp reset");
    lab.quorate_json(&["restart", "node1"]).fails_with(4, "locked", &["node2 and node3", "SSH"]);

    lab.unblock("node2");
    lab.unblock("node3");
    lab.sh("node2", "systemctl kill -s STOP etcd");
    lab.power_off("node3");
    let run = lab.quorate(&["status"]).exits(1).says("[no-quorum]").says("[silent] node2").says("[unreachable] node3");
    assert!(run.elapsed.as_secs() < 10, "{run}");
}

#[test]
fn a_member_that_cannot_run_is_named_with_etcds_reason() {
    let lab = cluster();
    lab.sh("node3", "systemctl stop etcd");
    reports(&lab, "stopped", "node3", "", "quorate up");

    lab.sh("node3", "systemd-run -u squatter nc -lk 192.0.2.13 2380; until ss -ltn | grep -q :2380; do sleep 0.05; done; ! systemctl start etcd");
    reports(&lab, "port-in-use", "node3", "address already in use", "quorate up");

    lab.sh("node3", "systemctl stop etcd squatter; chown root /etc/etcd/pki/peer.key; ! systemctl start etcd");
    reports(&lab, "permissions", "node3", "peer.key: permission denied", "quorate up");
    lab.sh(
        "node3",
        "systemctl stop etcd; chown etcd /etc/etcd/pki/peer.key; chown -R root /var/lib/etcd; ! systemctl start etcd",
    );
    reports(&lab, "permissions", "node3", "/var/lib/etcd", "quorate up");
    lab.sh("node1", "chmod 755 /var/lib/etcd");
    reports(&lab, "permissions", "node1", "", "quorate up");
    mend(&lab, &["up"]);

    let small_disk = "systemctl stop etcd; mv /var/lib/etcd /var/lib/old; mkdir /var/lib/etcd
        mount -t tmpfs -o size=200m none /var/lib/etcd; cp -a /var/lib/old/. /var/lib/etcd; systemctl start etcd";
    lab.sh("node2", small_disk);
    reports(&lab, "disk", "node2", "/var/lib/etcd", "quorate defrag");

    lab.sh("node2", "systemctl stop etcd; dd if=/dev/urandom of=$(ls /var/lib/etcd/member/wal/*.wal) bs=200 seek=1 count=1 conv=notrunc; ! systemctl start etcd");
    reports(&lab, "corrupt", "node2", "", "quorate member replace node2");
}

#[test]
fn data_that_is_not_this_members_is_named() {
    let lab = cluster();
    let start_afresh = |edit: &str| {
        lab.sh(
            "node3",
            &format!(
                "systemctl stop etcd; rm -rf /var/lib/etcd/member; touch /var/lib/etcd/may-start-empty
            sed -i 's/state: existing/state: new/; {edit}' /etc/etcd/etcd.yaml; systemctl --no-block start etcd"
            ),
        );
    };
    start_afresh("");
    reports(&lab, "lost-data", "node3", "/var/lib/etcd", "quorate member replace node3");
    start_afresh("s/^initial-cluster-token:.*/initial-cluster-token: another/");
    reports(&lab, "cluster-mismatch", "node3", "another cluster", "quorate member replace node3");
    // A cluster of its own, which is active and takes writes.
    start_afresh(r"s,^initial-cluster:.*,initial-cluster: node3=https://192.0.2.13:2380,");
    let own_id = eventually_some("node3 serves a cluster of its own", || {
        let run = lab.etcdctl(&["node3"], &["endpoint", "status", "-w", "json"]);
        run.ok().then(|| format!("{:x}", run.json()[0]["Status"]["header"]["cluster_id"].as_u64().unwrap()))
    });
    let status = reports(&lab, "cluster-mismatch", "node3", &own_id, "quorate member replace node3");
    assert_eq!(status["can_lose"], 0);
    mend(&lab, &["member", "replace", "node3", "--yes"]);

    let add = ["member", "add", "stray", "--learner", "--peer-urls=https://192.0.2.99:2380"];
    crate::lab::eventually("etcd takes a learner", || lab.etcdctl(&["node1"], &add).ok());
    let id = lab.members().into_iter().find(|member| member.is_learner).unwrap().id;
    reports(&lab, "learner", &id, "never started", &format!("quorate member remove {id}"));
    reports(&lab, "learner", &id, "https://192.0.2.99:2380", &format!("quorate member remove {id}"));
    mend(&lab, &["member", "remove", &id, "--yes"]);
    assert_eq!(lab.members().len(), 3);
}

#[test]
fn each_flaw_of_a_certificate_is_named() {
    let lab = cluster();
    lab.write("key", lab.sh("node3", "cat /etc/etcd/pki/peer.key"));
    lab.controller_sh("openssl req -x509 -key key -subj /CN=other -out other.crt && cp key other.key && cp .quorate/lab/pki/peer-ca.* .");
    let (address, both) = ("subjectAltName=IP:192.0.2.13", "extendedKeyUsage=serverAuth,clientAuth");
    for (ca, days, extensions, id, flaw) in [
        ("peer-ca", 10, [address, both], "certificate-expiry", ""),
        ("other", 99, [address, both], "certificate", "CA"),
        ("peer-ca", 99, ["subjectAltName=DNS:elsewhere", both], "certificate", "192.0.2.13"),
        ("peer-ca", 99, [address, "extendedKeyUsage=serverAuth"], "certificate", "usage"),
        ("peer-ca", 0, [address, both], "certificate", "expired"),
    ] {
        lab.write("extensions", extensions.join("\n"));
        let sign = format!("openssl x509 -req -CA {ca}.crt -CAkey {ca}.key -days {days} -extfile extensions");
        lab.put(
            "node3",
            "/etc/etcd/pki/peer.crt",
            lab.controller_sh(&format!("openssl req -new -key key -subj /CN=member:node3 | {sign}")),
        );
        reports(&lab, id, "node3", flaw, "quorate certs renew");
    }
    lab.sh("node3", "systemctl --no-block restart etcd");
    reports(&lab, "certificate", "node3", "expired", "quorate certs renew");
    mend(&lab, &["up"]);
}

#[test]
fn blocked_links_are_named_with_their_direction() {
    let lab = cluster();
    // Every member still serves, and etcdctl sees nothing wrong.
    lab.block("node3", "ip saddr 192.0.2.11 tcp dport 2380 drop");
    let status = reports(&lab, "link", "node1", "node3 on 2380/tcp (no answer", "quorate preflight --fix");
    assert!(
        status["problems"]
            .as_array()
            .unwrap()
            .iter()
            .all(|problem| problem["id"] != "link" || problem["host"] == "node1"),
        "{status}"
    );
    lab.unblock("node3");

    let leader = lab.leader();
    let follower = THREE.into_iter().find(|host| *host != leader).unwrap();
    lab.block(follower, &format!("ip saddr {} drop", lab.ip(&leader)));
    reports(&lab, "link", &leader, follower, "2380/tcp");
    // The third member could win an election and serve both, so only this isolates it for certain.
    let third = THREE.into_iter().find(|host| ![leader.as_str(), follower].contains(host)).unwrap();
    lab.block(follower, &format!("ip saddr {} drop", lab.ip(third)));
    reports(&lab, "isolated", follower, "", "quorate");
    lab.unblock(follower);

    lab.sh("node3", "ip address add 192.0.2.130/24 dev eth0
        nft 'table ip nat { chain out { type nat hook postrouting priority 100; tcp dport 2380 snat to 192.0.2.130; }; }'
        systemctl --no-block restart etcd");
    reports(&lab, "source-address", "node3", "192.0.2.130", "pki.sans");
    lab.inventory(&THREE, "pki: { sans: [192.0.2.130] }");
    mend(&lab, &["up"]);
}
