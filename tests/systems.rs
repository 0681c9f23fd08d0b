//! Other systems than Debian 12, real ones and look-alikes. docs/systems.md describes them.

mod arm64;
mod life;

use crate::lab::{Lab, PASSWORD, QUORATE, Run};

/// Runs quorate with this password for sudo.
#[track_caller]
fn quorate_with(lab: &Lab, password: &str, args: &[&str]) -> Run {
    Run::of(lab.controller(QUORATE).env("QUORATE_SUDO_PASSWORD", password).args(args))
}

/// Fails a test that is forced to run without the variable that its `#[ignore]` names.
#[track_caller]
fn require(variable: &str) {
    assert!(std::env::var_os(variable).is_some_and(|value| !value.is_empty()), "this test needs {variable}");
}

/// These look-alikes are thin layers on the lab's usual image, so CI can afford them.
#[test]
fn a_cluster_comes_up_and_goes_on_hosts_like_flatcar_and_rhel() {
    let lab = Lab::builder().nodes_of(&["like-flatcar", "like-rhel"]).boot();
    let hosts = lab.hosts();
    lab.inventory(&hosts, "ssh: { user: pw }");
    lab.sh("node2", life::ADMIT_CONTROLLER);
    for command in [&["up", "--fix", "--ignore=time-sync"][..], &["certs", "renew", "--yes"], &["backup"]] {
        quorate_with(&lab, PASSWORD, command).success();
    }
    lab.assert_replicates(&hosts);
    lab.sh("node1", "test ! -w /usr/local/bin; test -x /opt/bin/etcd");
    quorate_with(&lab, PASSWORD, &["reset", "--yes"]).success();
    hosts.iter().for_each(|host| life::assert_uninstalled(&lab, host));
    assert_eq!(lab.failed_logins("node2", "pw"), 0);
}

#[test]
#[ignore = "needs QUORATE_TEST_SYSTEMS, which `make test-hosts` sets"]
fn a_wrong_password_costs_one_attempt_with_each_sudo() {
    require("QUORATE_TEST_SYSTEMS");
    for system in ["debian-13", "like-ubuntu", "like-older-ubuntu"] {
        let lab = Lab::builder().nodes_of(&[system; 2]).boot();
        let hosts = lab.hosts();
        lab.inventory(&hosts, "ssh: { user: pw }");
        hosts.iter().for_each(|host| lab.use_faillock(host));
        let failures = || hosts.iter().map(|host| lab.failed_logins(host, "pw")).sum::<usize>();
        for (sudoers, expected) in [("", 1), ("Defaults passwd_tries=1\n", 2)] {
            hosts.iter().for_each(|host| lab.put(host, "/etc/sudoers.d/site", sudoers));
            let status = quorate_with(&lab, "typo", &["status", "--json"]);
            status.has_problem("sudo", Some("node1"), &["wrong", "pw"]).has_problem("sudo", Some("node2"), &["wrong"]);
            assert_eq!(failures(), expected, "on {system} with {sudoers:?}");
        }
        quorate_with(&lab, PASSWORD, &["preflight"]).success();
        assert_eq!(failures(), 2, "on {system}");
    }
}
