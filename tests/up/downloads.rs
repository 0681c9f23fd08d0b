//! Where releases come from: the hosts' own downloads, and a folder that `quorate download` has filled.

use super::{mirror, uplink};
use crate::lab::{Etcd, Lab};
use crate::preflight::Checks;

#[test]
fn hosts_download_for_themselves_under_the_controllers_checksum_and_a_folder_needs_no_mirror() {
    let (lab, version) = (Lab::new(2), Etcd::Default.version());
    let source = mirror::serve(&lab, "node1");
    let release = format!("mirror/v{version}");
    lab.controller_sh(&format!("mv {release} elsewhere"));
    lab.inventory(&["node1"], &source);
    Checks::of(&lab, &["preflight"], 3).has("fail", "download -", "there is no etcd");
    lab.amend_inventory("downloads: hosts");
    Checks::of(&lab, &["up", "--dry-run"], 3).has("fail", "download node1", "there is no etcd");

    lab.controller_sh(&format!("cp -r elsewhere {release}; echo damage | tee -a {release}/*.tar.gz"));
    Checks::of(&lab, &["preflight"], 0).has("pass", "download node1", "can be had");
    lab.quorate_json(&["up", "-v"]).never_says("s3cret").fails_with(4, "checksum", &["node1"]);
    assert_eq!(lab.sh("node1", "test ! -e /etc/etcd; ls -A /usr/local/bin"), "");

    lab.controller_sh(&format!("cp elsewhere/* {release}"));
    uplink::limit(&lab, "10gbit");
    let sent =
        uplink::bytes_sent_during(&lab, || drop(lab.quorate(&["up", "-v"]).success().never_says("b3BzOnMzY3JldA")));
    assert!(sent < 1_000_000, "the controller has sent {sent} bytes");
    lab.sh("node1", "sha256sum --check /etc/etcd/etcd.sha256; etcdutl version");

    // The mirror has only one of the two processors.
    lab.quorate(&["download", "offline"]).success().warns(&["nothing for"]);
    lab.controller_sh("rm -r mirror ~/.cache/quorate");
    lab.inventory(&["node1", "node2"], &source);
    lab.quorate_json(&["up", "--source", "elsewhere"]).fails_with(2, "usage", &["quorate download"]);
    lab.quorate(&["up", "--yes", "--source", "offline"]).success();
    lab.assert_replicates(&["node1", "node2"]);
}
