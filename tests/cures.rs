//! Each test causes a problem under a writer, runs the very commands that `status` prints, and ends with a healthy
//! cluster that has every acknowledged write.

mod coverage;

use serde_json::json;

use crate::certs::{PKI, shorten};
use crate::faults::{Fault, Site, advice, catalogue::*};
use crate::lab::Run;

/// Makes a test of each list of faults. The function of the module's name inflicts and cures them in turn, in one lab.
macro_rules! tests {
    ($how:ident { $($test:ident: $faults:expr),* $(,)? }) => {
        mod $how {
            use super::*;

            $(
                #[test]
                fn $test() {
                    $how(&$faults);
                }
            )*

            pub const TESTS: &[(&str, &[Fault])] =
                &[$((concat!("cures::", stringify!($how), "::", stringify!($test)), &$faults)),*];
        }
    };
}

tests!(of_one_member {
    data_that_is_damaged_or_lost_is_replaced: [DAMAGED_DATABASE, DAMAGED_LOG, LOST_DATA],
    data_survives_the_faults_of_its_disk: [NO_SPACE, NO_INODES, NOT_MOUNTED, READ_ONLY],
    an_etcd_that_exits_is_started: [BAD_CONFIG, NO_MEMORY, CRASH_LOOP, TAKEN_PORT, WRONG_OWNERS],
    an_etcd_that_stands_still_is_started: [HUNG, STOPPED, MASKED, POWER_CUT],
    the_network_is_mended: [FIREWALL, WRONG_NAME, SMALL_MTU, ADDRESS_GONE],
    logins_and_certificates_are_mended: [REFUSED_LOGIN, REFUSED_SUDO, EXPIRED_CERTIFICATE, EXPIRING_CERTIFICATE],
});

fn of_one_member(faults: &[Fault]) {
    let site = Site::new(3, json!({}));
    for fault in faults {
        let writer = site.writer();
        fault.inflict_and_cure(&site, &["node2"]);
        site.assert_sound(writer).assert_never_paused();
    }
}

tests!(of_a_majority { a_lost_quorum_is_regained: [BAD_CONFIG, HUNG, STOPPED, POWER_CUT, DAMAGED_DATABASE] });

/// The leader is spared, as only the leader is sure to have every acknowledged write.
fn of_a_majority(faults: &[Fault]) {
    let site = Site::new(3, json!({}));
    for fault in faults {
        let writer = site.writer();
        fault.inflict_and_cure(&site, &site.followers());
        site.assert_sound(writer);
    }
}

#[test]
fn a_host_that_is_gone_for_good_is_replaced() {
    let mut site = Site::new(4, json!({}));
    let writer = site.writer();
    site.lab.power_off("node1");
    let problem = advice::wait_for_problem(&site, "unreachable", Some("node1"));
    site.list("node4");
    let commands: Vec<_> = problem.last_resort().iter().map(|command| command.replace("NEW", "node4")).collect();
    advice::run(&site, &commands);
    site.unlist("node1");
    advice::follow(&site);
    site.assert_sound(writer).assert_never_paused();
}

#[test]
fn a_majority_that_is_gone_for_good_is_restored_and_its_hosts_return_as_new_members() {
    let site = Site::new(3, json!({}));
    let (writer, gone) = (site.writer(), site.followers());
    gone.iter().for_each(|host| site.lab.power_off(host));
    advice::run(&site, &advice::wait_for_problem(&site, "no-quorum", None).last_resort());
    writer.wait_for_a_write();

    let lost = advice::wait_for_problem(&site, "lost", Some(gone[0]));
    site.lab.wipe(gone[0]);
    advice::run(&site, &lost.cure());
    site.lab.power_on(gone[1]);
    advice::follow_from(&site, &advice::wait_for_problem(&site, "old-generation", Some(gone[1])));
    site.assert_sound(writer);
}

#[test]
fn the_cluster_and_the_inventory_are_brought_in_line() {
    let mut site = Site::new(4, json!({}));
    let writer = site.writer();
    site.list("node4");
    advice::follow_from(&site, &advice::wait_for_problem(&site, "not-a-member", Some("node4")));
    site.unlist("node1");
    advice::follow_from(&site, &advice::wait_for_problem(&site, "unlisted", Some("node1")));
    site.list("node1");
    advice::follow_from(&site, &advice::wait_for_problem(&site, "removed", Some("node1")));
    site.assert_sound(writer).assert_never_paused();
}

#[test]
fn a_database_near_its_quota_shrinks() {
    let site = Site::new(3, json!({ "etcd": { "config": { "quota-backend-bytes": 20_000_000 } } }));
    let (lab, writer) = (&site.lab, site.writer());
    let size = || {
        let status = lab.etcdctl(&["node1"], &["endpoint", "status", "-w", "json"]).success().json();
        status[0]["Status"]["dbSize"].as_u64().unwrap()
    };
    while size() < 16_500_000 {
        Run::with_input(lab.etcdctl_command(&["node1"]).args(["put", "big"]), "x".repeat(500_000)).success();
    }
    advice::follow_from(&site, &advice::wait_for_problem(&site, "quota", Some("node1")));
    site.assert_sound(writer).assert_never_paused();
}

#[test]
fn a_member_that_is_cut_off_returns_with_its_links() {
    let site = Site::new(3, json!({}));
    let (lab, writer) = (&site.lab, site.writer());
    lab.block("node3", "ip saddr { 192.0.2.11, 192.0.2.12 } drop");
    advice::wait_for_problem(&site, "isolated", Some("node3"));
    lab.sh("node3", "systemctl kill -s KILL etcd; systemctl stop etcd; systemctl --no-block start etcd");
    let starting = advice::wait_for_problem(&site, "starting", Some("node3"));
    advice::wait_for_problem(&site, "link", Some("node3"));
    lab.unblock("node3");
    advice::follow_from(&site, &starting);
    site.assert_sound(writer).assert_never_paused();
}

#[test]
fn a_cluster_that_cannot_be_observed_needs_only_a_login() {
    let site = Site::new(3, json!({}));
    let (lab, writer) = (&site.lab, site.writer());
    site.members().iter().for_each(|host| drop(lab.sh(host, "cd /home/ops/.ssh; mv authorized_keys revoked")));
    let problem = advice::wait_for_problem(&site, "unknown-quorum", None);
    assert!(problem.last_resort().is_empty(), "{problem:?}");
    site.members().iter().for_each(|host| drop(lab.sh(host, "cd /home/ops/.ssh; mv revoked authorized_keys")));
    advice::follow_from(&site, &problem);
    site.assert_sound(writer).assert_never_paused();
}

#[test]
fn a_damaged_ca_key_is_put_back_and_a_changed_ca_is_rotated_in() {
    let mut site = Site::new(3, json!({}));
    let (writer, path) = (site.writer(), format!("{PKI}/peer-ca.key"));
    let key = site.lab.read(&path);
    site.lab.write(&path, &key[..100]);
    let problem = advice::wait_for_problem(&site, "ca-key", None);
    site.lab.write(&path, key);
    advice::follow_from(&site, &problem);

    site.lab.controller_sh(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=own -days 900 \
            -addext keyUsage=keyCertSign -keyout own.key -out own.crt",
    );
    site.set("pki", json!({ "ca_cert": "own.crt", "ca_key": "own.key" }));
    advice::run(&site, &advice::wait_for_problem(&site, "ca-changed", None).cure());
    advice::follow_from(&site, &advice::wait_for_problem(&site, "rotation", None));
    site.assert_sound(writer).assert_never_paused();
}

#[test]
fn an_expired_ca_is_rotated() {
    let site = Site::new(3, json!({}));
    let (lab, writer) = (&site.lab, site.writer());
    // No certificate that quorate issues outlasts its CA.
    site.members().iter().for_each(|host| shorten(lab, host, -1));
    let expired =
        lab.controller_sh(&format!("openssl x509 -in {PKI}/peer-ca.crt -key {PKI}/peer-ca.key -days -1")) + "\n";
    lab.write(format!("{PKI}/peer-ca.crt"), &expired);
    site.members().iter().for_each(|host| lab.put(host, "/etc/etcd/pki/peer-ca.crt", &expired));
    let problem = advice::wait_for_problem(&site, "ca-expired", None);
    assert_eq!(advice::wait_for_problem(&site, "certificate", Some("node1")).cure(), problem.cure());
    advice::follow_from(&site, &problem);
    site.assert_sound(writer);
}

#[test]
fn the_hand_off_to_calico_is_made_good() {
    let mut site = Site::new(4, json!({ "etcd": { "auth": true } }));
    let writer = site.writer();
    site.set("hosts.node4", json!({ "address": site.lab.ip("node4"), "roles": ["control-plane"] }));
    let (lab, problem) = (&site.lab, |id| advice::wait_for_problem(&site, id, Some("node4")));
    advice::follow_from(&site, &problem("calico-missing"));

    lab.sh("node4", "cd /etc/calico/pki; openssl req -x509 -key calico.key -subj /CN=calico -out calico.crt");
    advice::follow_from(&site, &problem("calico-certificate"));

    lab.sh("node4", "cd /home/ops/.ssh; mv authorized_keys revoked");
    let unknown = problem("calico-unknown");
    lab.sh("node4", "cd /home/ops/.ssh; mv revoked authorized_keys");
    advice::follow_from(&site, &unknown);

    lab.sh("node4", "rm /etc/calico/calicoctl.cfg");
    lab.block("node1", "ip saddr 192.0.2.14 tcp dport 2379 reject with tcp reset");
    site.quorate("calico apply").failure();
    let unchecked = problem("calico-unchecked");
    lab.unblock("node1");
    advice::follow_from(&site, &unchecked);
    site.assert_sound(writer).assert_never_paused();
}
