//! Each test causes a problem under a writer, runs the very commands that `status` prints, and ends with a healthy
//! cluster that has every acknowledged write.

mod coverage;

use serde_json::json;

use crate::certs::{PKI, shorten};
use crate::faults::{Fault, Site, advice, catalogue::*};
use crate::lab::{Run, Writer};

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
    data_that_is_damaged_or_lost_is_replaced: [DAMAGED_DATABASE, DAMAGED_LOG, LOST_DATA, DELETED_DATABASE],
    data_survives_the_faults_of_its_disk: [NO_SPACE, NO_INODES, NOT_MOUNTED, READ_ONLY],
    data_that_is_out_of_sight_is_not_lost: [NOT_MOUNTED_OVER_A_COPY, NOT_MOUNTED_BEHIND_A_LINK, WRONG_DATA_DIR],
    files_are_written_again: [DELETED_CONFIG_FOLDER, WRONG_OWNER_OF_DATABASE, BROKEN_TOOL],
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
fn a_damaged_ca_certificate_is_copied_from_a_member() {
    let site = Site::new(3, json!({}));
    let (lab, writer) = (&site.lab, site.writer());
    lab.write(format!("{PKI}/peer-ca.crt"), "-----BEGIN CERTIFICATE-----\nMIIB");
    let problem = advice::wait_for_problem(&site, "ca-key", None);
    lab.write(format!("{PKI}/peer-ca.crt"), lab.sh("node1", "cat /etc/etcd/pki/peer-ca.crt") + "\n");
    advice::follow_from(&site, &problem);
    site.quorate("certs renew").success();
    site.assert_sound(writer).assert_never_paused();
}

#[test]
fn a_member_whose_users_have_diverged_is_replaced() {
    let site = Site::new(3, json!({ "etcd": { "auth": true } }));
    let (lab, faulty) = (&site.lab, site.followers()[0]);
    // The fault itself loses the writes that go through the faulty member, as shown below. No cure can bring those back.
    let sound: Vec<&str> = site.members().into_iter().filter(|host| *host != faulty).collect();
    let writer = Writer::start(lab, &sound);
    // The revision is the eight bytes behind its key, and bbolt has no checksum over them.
    let script = r"systemctl stop etcd; cd /var/lib/etcd/member/snap
        for at in $(grep -abo authRevision db | cut -d: -f1); do
            printf '\1' | dd of=db bs=1 seek=$((at + 19)) conv=notrunc
        done
        systemctl start etcd";
    lab.sh(faulty, script);
    let problem = advice::wait_for_problem(&site, "diverged", Some(faulty));
    lab.etcdctl(&[faulty], &["put", "/through-the-faulty-member", "acknowledged"]).success();
    assert_eq!(lab.etcdctl(&sound, &["get", "/through-the-faulty-member"]).success().stdout, "");
    advice::follow_from(&site, &problem);
    site.assert_sound(writer).assert_never_paused();
}

#[test]
fn members_that_follow_different_leaders_only_need_a_moment() {
    let site = Site::new(3, json!({}));
    let (lab, writer) = (&site.lab, site.writer());
    // Members agree within a millisecond. A lost first packet makes one of them answer quorate a second after the others.
    lab.block("node1", "iif lo tcp dport 2379 tcp flags syn numgen random mod 2 0 drop");
    let problem = std::thread::scope(|scope| {
        let watcher = scope.spawn(|| advice::wait_for_problem(&site, "leader", None));
        for member in lab.members().iter().cycle().take_while(|_| !watcher.is_finished()) {
            lab.etcdctl(&site.members(), &["move-leader", &member.id]);
        }
        watcher.join().unwrap()
    });
    lab.unblock("node1");
    advice::follow_from(&site, &problem);
    site.assert_sound(writer);
}

#[test]
#[ignore = "needs QUORATE_TEST_SLOW, which `make test-slow` sets"]
fn a_majority_that_hangs_without_a_sign_is_restarted_with_consent() {
    let site = Site::new(3, json!({}));
    let (lab, writer, frozen) = (&site.lab, site.writer(), site.followers());
    for host in &frozen {
        lab.put(
            host,
            "/etc/systemd/system/etcd.service.d/stop.conf",
            "# quorate: intended\n[Service]\nTimeoutStopSec=1\n",
        );
        lab.sh(host, "systemctl daemon-reload; echo 1 >/sys/fs/cgroup/system.slice/etcd.service/cgroup.freeze");
    }
    let problem = advice::wait_for_problem(&site, "silent", Some(frozen[0]));
    lab.quorate_json(&["restart", frozen[0]]).fails_with(4, "not-confirmed", &[]);
    advice::follow_from(&site, &problem);
    site.assert_sound(writer);
}

#[test]
fn the_only_sound_survivor_is_used_although_it_is_hard_to_get_at() {
    let site = Site::new(3, json!({}));
    let (lab, writer, leader) = (&site.lab, site.writer(), site.lab.leader());
    site.followers().iter().for_each(|host| DAMAGED_DATABASE.inflict_only(lab, host));
    lab.sh(&leader, "cd /home/ops/.ssh; mv authorized_keys revoked");
    let cure_once_both_are_corrupt = || {
        advice::wait_for(&site, "two damaged databases", |problems| {
            let corrupt: Vec<_> = problems.iter().filter(|problem| problem.id == "corrupt").collect();
            (corrupt.len() == 2).then(|| corrupt[0].cure())
        })
    };
    assert_eq!(cure_once_both_are_corrupt(), ["status"]);

    lab.sh(&leader, "cd /home/ops/.ssh; mv revoked authorized_keys");
    lab.sh(&leader, "mount -o bind,ro /etc /etc; mount -o bind,ro /var/lib /var/lib");
    let cure = cure_once_both_are_corrupt();
    assert_eq!(cure, [format!("restore --from-member {leader} --lost {leader}")]);
    advice::run(&site, &cure);
    let others: Vec<&str> = site.members().into_iter().filter(|host| *host != leader).collect();
    writer.stop().assert_kept_despite_outage(lab, &others);
}

#[test]
fn a_database_that_has_lost_its_log_is_restored() {
    let site = Site::new(1, json!({}));
    let written = site.writer().stop();
    site.lab.sh("node1", "systemctl stop etcd; rm -r /var/lib/etcd/member/wal");
    advice::follow_from(&site, &advice::wait_for_problem(&site, "lost-data", Some("node1")));
    written.assert_kept_despite_outage(&site.lab, &["node1"]);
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
