//! A full `up` from inventories that were not written with quorate in mind.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use crate::lab::{Etcd, Lab, PASSWORD, QUORATE, Run};

/// Whatever takes this for more than text fails, or leaves `/var/tmp/quorate-ran` behind.
const AWKWARD: &str = r#"a'b"c $(touch /var/tmp/quorate-ran) `touch /var/tmp/quorate-ran`; %h %% \n $HOME #d: {e}"#;

#[track_caller]
fn assert_replicates(lab: &Lab) {
    lab.etcdctl(&["node1"], &["put", "key", "written"]).success();
    lab.etcdctl(&["node3"], &["get", "key"]).success().says("written");
}

#[test]
fn a_kubespray_inventory_and_a_sudo_password_make_a_cluster() {
    // The lab's hosts have the addresses of this inventory, in a network that holds nothing else.
    let lab = Lab::new(3);
    lab.write("inventory.cfg", include_str!("cases/three-bare-metal/inventory.cfg"));
    let mut up = lab.controller(QUORATE);
    up.args(["up", "-i", "inventory.cfg", "-u", "pw", "-b", "-v", "--state-dir", ".quorate/lab", "--etcd-source"]);
    up.arg(Etcd::Default.folder()).env("QUORATE_SUDO_PASSWORD", PASSWORD);
    Run::of(&mut up).success().never_says(PASSWORD);

    let members: Vec<_> =
        lab.members().iter().map(|member| format!("{} {}", member.name, member.peer_urls[0])).collect();
    assert_eq!(members, [1, 2, 3].map(|n| format!("node{n} https://192.0.2.1{n}:2380")));
    assert_replicates(&lab);
    lab.try_controller_sh(&format!("grep -r '{PASSWORD}' .quorate")).exits(1);
}

#[test]
fn awkward_text_is_refused_or_stays_text() {
    let lab = Lab::new(3);
    let hosts = lab.hosts();

    let before = lab.fingerprints(&hosts);
    for text in [AWKWARD, "a\nExecStartPre=/bin/touch /var/tmp/quorate-ran", "a%h"] {
        for settings in [
            json!({ "name": text }),
            json!({ "hosts": { text: { "roles": ["worker"] } } }),
            json!({ "hosts": { "node1": { "address": text } } }),
            json!({ "hosts": { "node1": { "member_name": text } } }),
            json!({ "hosts": { "node1": { "advertise": text } } }),
            json!({ "ssh": { "user": text } }),
            json!({ "ssh": { "bastion": text } }),
            json!({ "etcd": { "data_dir": format!("/srv/{text}") } }),
            json!({ "etcd": { "backup": { "every": "1h", "dir": format!("/srv/{text}") } } }),
            json!({ "etcd": { "config": { text: 1 } } }),
            json!({ "etcd": { "config": { "host-whitelist": format!("{text}\nforce-new-cluster: true") } } }),
            json!({ "pki": { "sans": [text] } }),
            json!({ "calico": { "registry": text } }),
            json!({ "kubernetes": { "endpoint": text } }),
        ] {
            lab.inventory(&hosts, &settings.to_string());
            lab.quorate_json(&["up"]).fails_with(2, "inventory", &["1 error"]);
        }
    }
    lab.assert_unchanged(&before);

    let key = lab.write(format!("{AWKWARD}/key"), "");
    fs::rename(lab.home().join(".ssh/id_ed25519"), &key).unwrap();
    symlink(Etcd::Default.folder(), lab.path(format!("{AWKWARD}/etcd"))).unwrap();
    for host in &hosts {
        Run::with_input(&mut lab.host(host, "chpasswd"), format!("pw:{AWKWARD}\n")).success();
    }
    let members = json!({ "etcd": {
        "hosts": { "node1": { "ansible_host": lab.ip("node1") }, "node2": { "ansible_host": lab.ip("node2") },
            "node3": { "ansible_host": lab.ip("node3") } },
        "vars": { "ansible_user": "pw", "ansible_become_password": AWKWARD },
    }});
    lab.write(format!("{AWKWARD}/hosts.json"), members.to_string());
    let inventory = json!({
        "name": "lab",
        "hosts_from": format!("{AWKWARD}/hosts.json"),
        "ssh": { "key": key },
        "etcd": { "source": format!("{AWKWARD}/etcd"), "data_dir": "/srv/a@b+c", "config": { "host-whitelist": AWKWARD } },
    });
    lab.write("inventory.yaml", inventory.to_string());
    lab.quorate(&["up"]).success();

    assert_replicates(&lab);
    for host in &hosts {
        let config: serde_yaml::Value = serde_yaml::from_str(&lab.sh(host, "cat /etc/etcd/etcd.yaml")).unwrap();
        assert_eq!(config["host-whitelist"], AWKWARD);
        lab.sh(host, "test -d /srv/a@b+c/member; test ! -e /var/tmp/quorate-ran");
    }
    lab.controller_sh("test ! -e /var/tmp/quorate-ran");
}
