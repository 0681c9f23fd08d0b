//! Holds the released problem ids to the tests that cause each problem and run its cure.

use std::collections::BTreeSet;
use std::process::Command;

use super::{of_a_majority, of_one_member};
use crate::faults::{Fault, catalogue};
use crate::lab::Run;

/// The tests beside those of the catalogue's faults.
const CURED: &[(&str, &str)] = &[
    ("adopting", "adopt::recovery::a_hand_made_member_that_does_not_come_back_gets_its_old_unit_and_files_again"),
    ("alarm", "upkeep::defrag_and_restart_keep_every_write_and_a_full_cluster_takes_writes_again"),
    (
        "api-server-certificate",
        "calico_kubernetes::an_api_server_from_kubeadm_keeps_serving_while_a_member_is_replaced",
    ),
    ("api-server-down", "kubernetes::life::one_command_makes_a_cluster_that_outlasts_the_loss_of_any_host_and_of_all"),
    ("api-server-outdated", "calico_kubernetes::an_api_server_from_kubeadm_keeps_serving_while_a_member_is_replaced"),
    ("backup", "backup::the_timer_comes_and_goes_without_a_restart_and_its_snapshots_restore"),
    ("ca-changed", "cures::a_damaged_ca_key_is_put_back_and_a_changed_ca_is_rotated_in"),
    ("ca-expired", "cures::an_expired_ca_is_rotated"),
    ("ca-key", "cures::a_damaged_ca_key_is_put_back_and_a_changed_ca_is_rotated_in"),
    ("calico-certificate", "cures::the_hand_off_to_calico_is_made_good"),
    ("calico-down", "calico_host::workloads_reach_each_other_through_a_reboot_and_a_replacement"),
    ("calico-missing", "cures::the_hand_off_to_calico_is_made_good"),
    ("calico-outdated", "calico_access::the_hand_off_asks_for_auth_proves_its_way_and_never_blocks_a_member"),
    ("calico-rollout", "calico_kubernetes::kubernetes_accepts_every_variant_and_a_stuck_rollout_is_explained"),
    ("calico-unchecked", "cures::the_hand_off_to_calico_is_made_good"),
    ("calico-unknown", "cures::the_hand_off_to_calico_is_made_good"),
    ("client-expiry", "team::clients::a_client_is_confined_listed_and_warned_of_until_it_is_revoked"),
    ("clone", "identity::a_cloned_disk_gets_no_voter_past_the_gate_and_joins_as_a_new_member"),
    ("cluster-mismatch", "status::data_that_is_not_this_members_is_named"),
    ("diverged", "cures::a_member_whose_users_have_diverged_is_replaced"),
    ("drop-in", "team::drift::edits_drop_ins_and_a_replaced_program_are_reported_until_they_are_cured"),
    ("edited", "team::drift::edits_drop_ins_and_a_replaced_program_are_reported_until_they_are_cured"),
    ("foreign-etcd", "identity::another_etcd_on_a_former_member_is_left_alone"),
    (
        "gateway-rights",
        "users::a_certificate_without_a_name_gets_no_rights_from_the_gateway_of_a_new_or_an_older_member",
    ),
    ("isolated", "cures::a_member_that_is_cut_off_returns_with_its_links"),
    ("kubeadm-reset", "move_data::the_data_moves_one_member_at_a_time_and_survives_a_kill_and_a_power_cut"),
    ("leader", "cures::members_that_follow_different_leaders_only_need_a_moment"),
    ("learner", "status::data_that_is_not_this_members_is_named"),
    ("lost", "cures::a_majority_that_is_gone_for_good_is_restored_and_its_hosts_return_as_new_members"),
    ("marker", "identity::a_lost_marker_or_a_garbled_config_costs_no_member"),
    ("no-cluster", "status::a_healthy_cluster_is_shown_as_etcdctl_sees_it"),
    ("no-quorum", "cures::a_majority_that_is_gone_for_good_is_restored_and_its_hosts_return_as_new_members"),
    ("node-not-ready", "kubernetes::life::one_command_makes_a_cluster_that_outlasts_the_loss_of_any_host_and_of_all"),
    ("node-unfinished", "kubernetes::slow::nodes::a_changed_config_rolls_out_and_one_that_breaks_a_host_is_taken_back"),
    ("node-unlisted", "kubernetes::slow::nodes::nodes_are_added_wiped_and_removed_dead_or_alive"),
    ("not-a-member", "cures::the_cluster_and_the_inventory_are_brought_in_line"),
    (
        "not-applied",
        "team::drift::a_plan_shows_old_and_new_values_without_secrets_and_status_shows_what_is_not_applied",
    ),
    ("old-generation", "cures::a_majority_that_is_gone_for_good_is_restored_and_its_hosts_return_as_new_members"),
    ("old-installer", "adopt::kubesprays_cluster_keeps_its_ids_users_settings_and_clients"),
    ("plain-http", "adopt::a_package_s_cluster_serves_plain_http_until_that_is_turned_off_and_can_be_upgraded"),
    ("program", "team::drift::edits_drop_ins_and_a_replaced_program_are_reported_until_they_are_cured"),
    ("quota", "cures::a_database_near_its_quota_shrinks"),
    ("removed", "cures::the_cluster_and_the_inventory_are_brought_in_line"),
    ("restoring", "restore::a_killed_restore_keeps_other_commands_out_and_goes_on_with_the_same_token"),
    ("rotation", "cures::a_damaged_ca_key_is_put_back_and_a_changed_ca_is_rotated_in"),
    ("source-address", "status::blocked_links_are_named_with_their_direction"),
    ("starting", "cures::a_member_that_is_cut_off_returns_with_its_links"),
    ("unknown-quorum", "cures::a_cluster_that_cannot_be_observed_needs_only_a_login"),
    ("unlisted", "cures::the_cluster_and_the_inventory_are_brought_in_line"),
    ("watch-leak", "users::the_watch_leak_ends_with_the_upgrade_that_status_names"),
];

#[test]
fn each_problem_has_a_test_of_its_cure() {
    let of_faults = [of_one_member::TESTS, of_a_majority::TESTS].concat();
    let of_faults = of_faults.iter().flat_map(|(test, faults)| faults.iter().map(|fault| (fault.id, *test)));
    let tests: Vec<_> = CURED.iter().copied().chain(of_faults).collect();
    let listed = Run::of(Command::new(std::env::current_exe().unwrap()).arg("--list")).success().stdout;
    for (id, test) in &tests {
        assert!(listed.lines().any(|line| line == format!("{test}: test")), "{id} names {test}, which is no test");
    }
    let known: BTreeSet<_> = tests.iter().map(|(id, _)| *id).collect();
    let released = include_str!("../released/ids.txt").lines().filter_map(|line| line.strip_prefix("problem "));
    let differing: Vec<_> = known.symmetric_difference(&released.collect()).copied().collect();
    assert!(differing.is_empty(), "tests/released/ids.txt and tests/cures/coverage.rs differ in {differing:?}");
}

#[test]
fn each_fault_of_the_catalogue_has_a_test() {
    let tested = |tests: &[(&str, &[Fault])]| -> BTreeSet<_> {
        tests.iter().flat_map(|(_, faults)| faults.iter().map(|fault| fault.name)).collect()
    };
    assert_eq!(tested(of_one_member::TESTS), catalogue::ALL.map(|fault| fault.name).into());
    assert_eq!(tested(of_a_majority::TESTS), catalogue::OF_A_MAJORITY.map(|fault| fault.name).into());
}
