//! Things on a host or on the controller that look harmless, and would break a member or lose a file.

use crate::{lab::Lab, preflight::Checks};

#[test]
fn a_parent_that_etcd_cannot_enter_is_named_and_one_that_its_group_may_enter_passes() {
    let lab = Lab::new(1);
    lab.sh("node1", "install -d -m 700 /vault; mkdir /vault/open; ln -s /vault/open /data");
    for folder in ["/data/etcd", "/vault/etcd"] {
        lab.inventory(&["node1"], &format!("etcd: {{ data_dir: {folder} }}"));
        Checks::of(&lab, &["up"], 3).has("fail", "disk node1", "cannot enter /vault,");
    }
    lab.sh("node1", "test ! -e /etc/etcd; useradd --system --user-group etcd; chgrp etcd /vault; chmod 710 /vault");
    lab.quorate(&["up"]).success();
    lab.assert_replicates(&["node1"]);
}

#[test]
fn a_purge_that_would_delete_the_data_and_a_name_on_loopback_are_warned_of() {
    let lab = Lab::new(1);
    lab.sh(
        "node1",
        r#"mkdir -p /tmp/p/DEBIAN /tmp/p/etc/default && cd /tmp/p && touch etc/default/etcd
        printf 'Package: etcd-server\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: x\n' >DEBIAN/control
        echo /etc/default/etcd >DEBIAN/conffiles
        printf '#!/bin/sh\n[ "$1" != purge ] || { rm -rf /var/lib/etcd; userdel etcd; true; }\n' >DEBIAN/postrm
        chmod 755 DEBIAN DEBIAN/postrm && dpkg-deb -b . /tmp/p.deb && dpkg -i /tmp/p.deb && dpkg --remove etcd-server
        printf '127.0.0.1 localhost\n127.0.1.1 node1\n' >/etc/hosts"#,
    );
    lab.inventory(&["node1"], "");
    let mut inventory: serde_yaml::Value = serde_yaml::from_str(&lab.read("inventory.yaml")).unwrap();
    inventory["hosts"]["node1"]["advertise"] = "node1".into();
    lab.write("inventory.yaml", serde_yaml::to_string(&inventory).unwrap());
    Checks::of(&lab, &["preflight"], 0).has("warn", "existing node1", "etcd-server").has(
        "warn",
        "address node1",
        "127.0.1.1",
    );

    lab.sh("node1", &format!("dpkg --purge etcd-server; echo '{} node1' >/etc/hosts", lab.ip("node1")));
    let warned = Checks::of(&lab, &["preflight"], 0).with("warn");
    assert!(!warned.contains("existing node1") && !warned.contains("address node1"), "{warned:?}");
}

#[test]
fn a_backup_replaces_only_a_snapshot_or_an_empty_file() {
    let lab = Lab::new(1);
    lab.inventory(&["node1"], "");
    lab.quorate(&["up"]).success();
    lab.controller_sh("touch nightly.db; ln -s nightly.db latest.db; ln -s inventory.yaml slip.db");
    lab.quorate(&["backup", "nightly.db"]).success();
    lab.etcdctl(&["node1"], &["put", "kept", "since-last-night"]).success();
    lab.quorate(&["backup", "latest.db"]).success();
    lab.controller_sh("test -L latest.db && grep -q since-last-night nightly.db");

    lab.power_off("node1");
    for path in ["inventory.yaml", "slip.db", ".quorate/lab/pki/ca.key"] {
        let before = lab.read(path);
        lab.quorate_json(&["backup", path]).fails_with(2, "file-exists", &[path]);
        assert_eq!(lab.read(path), before);
    }
}
