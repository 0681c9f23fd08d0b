//! Adding, removing and replacing members, under a client that writes all the time.

use crate::lab::{Etcd, Lab, Run, Writer};

const THREE: [&str; 3] = ["node1", "node2", "node3"];

/// Runs a test once without etcd's auth and once with it. It gets that as YAML for its inventory. With auth, a change
/// of members has every step that it has without, so CI runs only that way.
macro_rules! both_ways {
    ($test:ident) => {
        mod $test {
            #[test]
            #[ignore = "needs QUORATE_TEST_SLOW, which `make test-slow` sets"]
            fn without_auth() {
                super::$test("etcd: { auth: false }");
            }

            #[test]
            fn with_auth() {
                super::$test("etcd: { auth: true }");
            }
        }
    };
}

/// The members are just these, all voters, and every list of them says so.
#[track_caller]
fn assert_members(lab: &Lab, hosts: &[&str]) {
    let members = lab.members();
    assert!(
        members.iter().map(|member| &member.name).eq(hosts) && !members.iter().any(|m| m.is_learner),
        "{members:?}"
    );
    let endpoints = hosts.iter().map(|host| lab.endpoint(host)).collect::<Vec<_>>().join(",");
    lab.quorate(&["env"]).success().says(&format!("ETCDCTL_ENDPOINTS={endpoints}\n"));
    let peers =
        |text: &str| text.lines().find(|line| line.starts_with("initial-cluster:")).unwrap().matches("=https").count();
    for host in hosts {
        let config =
            lab.sh(host, ". /etc/etcd/etcdctl.env; etcdctl get k; cat /etc/etcd/etcd.yaml /etc/etcd/etcdctl.env");
        let lists_all = hosts.iter().all(|peer| config.contains(&format!("{peer}=https://{}:2380", lab.ip(peer))));
        assert!(lists_all && peers(&config) == hosts.len() && config.contains(&endpoints), "{config}");
    }
}

#[track_caller]
fn assert_retired(lab: &Lab, host: &str) {
    let script = "systemctl is-active etcd || systemctl is-enabled etcd || ls -A /etc/etcd/pki /var/lib/etcd/member*/";
    let left = lab.sh(host, script);
    assert!(left.starts_with("inactive\ndisabled\n/etc/etcd/pki:\n\n/var/lib/etcd/member.aside-"), "{left}");
    assert!(left.contains("wal") && !left.contains("member/"), "{left}");
}

both_ways!(from_one_to_five_and_back_loses_no_write);
fn from_one_to_five_and_back_loses_no_write(auth: &str) {
    let lab = Lab::new(5);
    let five = lab.hosts();
    lab.inventory(&five[..1], auth);
    lab.quorate(&["up"]).success();
    let (writer, first) = (Writer::start(&lab, &five), lab.etcd_processes(&five[..1]));

    lab.inventory(&THREE, auth);
    lab.quorate(&["up"]).success();
    assert_members(&lab, &THREE);
    lab.inventory(&five, auth);
    lab.quorate(&["member", "add", "node4", "node5"]).success();
    assert_members(&lab, &five);
    assert_eq!(lab.etcd_processes(&five[..1]), first);

    // The first host still leads, and the inventory no longer lists it.
    let rest = lab.etcd_processes(&five[3..]);
    lab.inventory(&five[1..], auth);
    let unlisted = lab.quorate(&["up", "--json"]).success().warns(&["quorate member remove node1"]);
    assert_eq!(unlisted.json()["changed"], false);
    lab.quorate_json(&["member", "remove", "node1"]).fails_with(4, "not-confirmed", &["--yes"]);
    lab.quorate(&["member", "remove", "node1", "node2", "--yes"]).success();
    assert_members(&lab, &five[2..]);
    assert_retired(&lab, "node1");
    assert_eq!(lab.etcd_processes(&five[3..]), rest);
    let snapshots = format!("{}/etcdutl snapshot status .quorate/lab/backups/*.db", Etcd::Default.folder().display());
    lab.controller_sh(&snapshots);

    // A colleague's inventory still lists all five, and their state folder knows of no removal.
    lab.inventory(&five, auth);
    lab.controller_sh("mkdir theirs && cp -r .quorate/lab/pki theirs");
    lab.quorate(&["up", "--state-dir", "theirs"]).success().warns(&["quorate member add node1"]);
    lab.quorate_json(&["status", "--state-dir", "theirs"]).success().has_problem("removed", Some("node1"), &[]);
    assert_members(&lab, &five[2..]);
    writer.stop().assert_kept(&lab, &five[2..]);

    let (writer, leader) = (Writer::start(&lab, &five[2..]), lab.leader());
    let followers: Vec<&str> = five[2..].iter().copied().filter(|host| *host != leader).collect();
    lab.quorate(&["member", "remove", &leader, followers[0], "-y"]).success();
    assert_members(&lab, &followers[1..]);
    lab.quorate_json(&["member", "remove", followers[1], "-y"]).fails_with(4, "last-voter", &[]);
    writer.wait_for_a_write();
    writer.stop().assert_kept(&lab, &followers[1..]);
}

both_ways!(a_second_member_that_cannot_join_never_stops_the_first);
fn a_second_member_that_cannot_join_never_stops_the_first(auth: &str) {
    let lab = Lab::new(2);
    lab.inventory(&["node1"], auth);
    lab.quorate(&["up"]).success();
    lab.inventory(&["node1", "node2"], auth);
    let (writer, first) = (Writer::start(&lab, &["node1"]), lab.etcd_processes(&["node1"]));
    let term = || lab.etcdctl(&["node1"], &["get", "k", "-w", "json"]).success().json()["header"]["raft_term"].clone();
    let first_term = term();
    let fails = |args: &[&str], code, id: &str, facts: &[&str]| {
        lab.quorate_json(&[&["member", "add", "node2"], args].concat()).fails_with(code, id, facts);
        assert_members(&lab, &["node1"]);
        writer.wait_for_a_write();
    };

    lab.block("node2", "tcp dport 2380 drop");
    fails(&[], 3, "preflight", &["node2", "2380/tcp"]);
    fails(&["--ignore", "flow"], 1, "member-failed", &["node1", "node2", "2380/tcp"]);
    lab.unblock("node2");
    let drop_in = "/etc/systemd/system/etcd.service.d/broken.conf";
    lab.put("node2", drop_in, "[Service]\nInaccessiblePaths=/etc/etcd/pki/peer.key\n");
    lab.sh("node2", "systemctl daemon-reload");
    fails(&[], 1, "member-failed", &["peer.key: permission denied"]);

    lab.sh("node2", &format!("rm {drop_in} && systemctl daemon-reload"));
    lab.quorate(&["member", "add", "node2"]).success();
    assert_members(&lab, &["node1", "node2"]);
    // A leader that loses its quorum for a second steps down, and is elected again in a new term.
    assert_eq!((term(), lab.etcd_processes(&["node1"])), (first_term, first));
    writer.stop().assert_kept(&lab, &["node1", "node2"]);
}

both_ways!(a_wiped_and_a_dead_member_are_named_and_replaced);
fn a_wiped_and_a_dead_member_are_named_and_replaced(auth: &str) {
    let lab = Lab::new(4);
    lab.inventory(&THREE, auth);
    lab.quorate(&["up"]).success();
    let writer = Writer::start(&lab, &lab.hosts());

    lab.wipe("node2");
    lab.assert_replicates(&["node1", "node3"]);
    lab.quorate_json(&["status"]).exits(1).has_problem("lost-data", Some("node2"), &["quorate member replace node2"]);
    lab.quorate(&["member", "replace", "node2", "--yes"]).success();
    assert_members(&lab, &THREE);

    lab.power_off("node1");
    lab.assert_replicates(&["node2", "node3"]);
    let status = lab.quorate_json(&["status"]).exits(1).has_problem(
        "unreachable",
        Some("node1"),
        &["member replace node1 --with"],
    );
    assert!(status.elapsed.as_secs() < 10, "{status}");

    lab.inventory(&lab.hosts(), auth);
    let before = lab.fingerprints(&["node2", "node3", "node4"]);
    for (command, id) in [
        (["member", "remove", "node3"], "would-lose-quorum"),
        (["member", "replace", "node3"], "would-lose-quorum"),
        (["member", "add", "node4"], "degraded"),
    ] {
        let run = lab.quorate_json(&[&command[..], &["--yes"]].concat()).fails_with(4, id, &["node1"]);
        assert_eq!(run.json()["changed"], false, "{run}");
    }
    lab.assert_unchanged(&before);

    lab.inventory(&["node2", "node3", "node4"], auth);
    lab.quorate(&["member", "replace", "node1", "--with", "node4", "--yes"]).success();
    assert_members(&lab, &["node2", "node3", "node4"]);
    writer.stop().assert_kept(&lab, &["node2", "node3", "node4"]);
    if auth.contains("true") {
        lab.etcdctl(&["node2"], &["user", "list"]).success().says("etcdctl:node4").never_says("node1");
    }

    lab.power_on("node1");
    lab.quorate(&["member", "remove", "node1", "--yes"]).success();
    assert_retired(&lab, "node1");
}

/// Kills `command` at each of its steps in turn. After each rerun the members must be `after`; then `back` undoes it.
fn kill_at_each_step(lab: &Lab, command: &[&str], after: &[&str], back: &[&str]) {
    let command = [command, &["--yes"]].concat();
    for step in 0.. {
        let plan = lab.planned(&command);
        assert!(!plan.is_empty(), "{command:?} has no step to be killed at");
        // Of the steps that begin together, one stands for all.
        let mut actions: Vec<&String> = plan.iter().collect();
        actions.dedup_by_key(|action| {
            action.split_once(": ").map(|(_, rest)| rest.to_owned()).unwrap_or(action.to_string())
        });
        let Some(action) = actions.get(step) else { return };
        let (repeats, mut seen) = (actions[..step].iter().filter(|earlier| earlier == &action).count(), 0);
        let mut killed = lab.spawn_quorate(&command);
        assert!(killed.wait_for_line(|line| {
            seen += usize::from(line == *action);
            seen > repeats
        }));
        eprintln!("{}", killed.kill());
        lab.quorate(&command).success();
        assert_members(lab, after);
        if !back.is_empty() {
            lab.quorate(back).success();
        }
    }
}

both_ways!(add_and_remove_killed_at_each_step_finish_and_a_removed_host_can_return);
fn add_and_remove_killed_at_each_step_finish_and_a_removed_host_can_return(auth: &str) {
    let lab = Lab::new(2);
    lab.inventory(&["node1"], auth);
    lab.quorate(&["up"]).success();
    lab.inventory(&["node1", "node2"], auth);
    let writer = Writer::start(&lab, &["node1"]);
    let (add, remove) = (["member", "add", "node2"], ["member", "remove", "node2", "-y"]);
    kill_at_each_step(&lab, &add, &["node1", "node2"], &remove);
    lab.quorate(&add).success();
    kill_at_each_step(&lab, &remove[..3], &["node1"], &add);
    writer.stop().assert_kept(&lab, &["node1", "node2"]);
}

both_ways!(replace_killed_at_each_step_finishes);
fn replace_killed_at_each_step_finishes(auth: &str) {
    let lab = Lab::new(3);
    lab.inventory(&THREE, auth);
    lab.quorate(&["up"]).success();
    let writer = Writer::start(&lab, &THREE);
    kill_at_each_step(&lab, &["member", "replace", "node3"], &THREE, &[]);
    writer.stop().assert_kept(&lab, &THREE);
}

both_ways!(a_learner_catches_up_on_500_mb_for_longer_than_the_timeout);
fn a_learner_catches_up_on_500_mb_for_longer_than_the_timeout(auth: &str) {
    let lab = Lab::new(2);
    let settings = auth.replace(" }", ", config: { snapshot-count: 100, max-request-bytes: 2000000 } }");
    lab.inventory(&["node1"], &settings);
    lab.quorate(&["up"]).success();
    let value = "x".repeat(2_000_000 - 1_000);
    for key in 0..251 {
        let mut put = lab.etcdctl_command(&["node1"]);
        Run::with_input(put.args(["put", &format!("/big/{key}")]), &value).success();
    }
    let size =
        |host| lab.etcdctl(&[host], &["endpoint", "status", "-w", "json"]).json()[0]["Status"]["dbSize"].as_u64();
    assert!(size("node1") > Some(500_000_000));

    // At 30 MB a second, 500 MB take longer than the timeout on any machine.
    lab.block("node2", "ip saddr 192.0.2.11 limit rate over 30 mbytes/second drop");
    lab.inventory(&["node1", "node2"], &settings);
    let writer = Writer::start(&lab, &["node1"]);
    let run = lab.quorate(&["member", "add", "node2", "--timeout", "10s"]).success();
    // A line of progress gives the size of the database that the learner is receiving.
    assert!(run.stderr.lines().any(|line| line.starts_with("node2: ... ") && line.contains(" MB")), "{run}");
    assert!(run.elapsed.as_secs() > 10, "{run}");
    assert!(size("node2") > Some(500_000_000));
    writer.stop().assert_kept(&lab, &["node1", "node2"]);
}

both_ways!(only_the_named_member_goes_when_its_address_is_a_prefix_of_the_others);
fn only_the_named_member_goes_when_its_address_is_a_prefix_of_the_others(auth: &str) {
    let lab = Lab::builder().host("a", "192.0.2.2").host("b", "192.0.2.21").host("c", "192.0.2.22").boot();
    lab.inventory(&["a", "b", "c"], auth);
    lab.quorate(&["up"]).success();
    let writer = Writer::start(&lab, &["a", "b", "c"]);
    lab.quorate_json(&["member", "remove", "d", "--yes"]).fails_with(2, "not-a-member", &["a, b and c"]);
    lab.quorate(&["member", "remove", "a", "--yes"]).success();
    assert_members(&lab, &["b", "c"]);
    assert_retired(&lab, "a");
    writer.stop().assert_kept(&lab, &["b", "c"]);
}
