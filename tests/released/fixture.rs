//! Puts the cluster in `cluster/` on lab hosts. No quorate takes part in this.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::lab::{Etcd, Lab, Run};

pub const MEMBERS: [&str; 3] = ["node1", "node2", "node3"];
const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/cluster");

/// Writes the inventory of the released cluster, with these members. The snapshot is from etcd 3.5, so the source does
/// not follow `QUORATE_TEST_ETCD`.
pub fn inventory(lab: &Lab, members: &[&str]) {
    let etcd = format!("etcd: {{ source: {}, auth: true, backup: {{ every: 6h }} }}", Etcd::Forky.folder().display());
    lab.inventory(members, &format!("hosts: {{ node1: {{ roles: [etcd, control-plane] }} }}\n{etcd}"));
}

/// Returns once the three members run. The controller keeps a copy of the fixture in `released/`.
pub fn install(lab: &Lab) {
    Run::of(Command::new("cp").args(["-r", FOLDER]).arg(lab.path("released"))).success();
    lab.controller_sh("cp released/snapshot.db .; mkdir released/pki; cd released/pki; sh ../pki.sh");
    update_digest(lab);
    for host in MEMBERS {
        lab.sh(host, "useradd --system --comment etcd --home-dir / --shell /usr/sbin/nologin etcd");
    }
    for row in lab.read("released/layout.tsv").lines().skip(1) {
        place(lab, row.split('\t').collect::<Vec<_>>().try_into().unwrap());
    }
    for host in MEMBERS {
        start_member(lab, host);
    }
    lab.assert_replicates(&MEMBERS);
    inventory(lab, &MEMBERS);
}

/// Creates the file of one row of `layout.tsv`. A row whose source is `-` is a folder.
fn place(lab: &Lab, [machine, owner, mode, path, source]: [&str; 5]) {
    let create = if source == "-" { format!("mkdir -p {path}") } else { format!("cat >{path}") };
    let script = format!("{create}; chown {owner} {path}; chmod {mode} {path}");
    for name in if machine == "members" { MEMBERS.to_vec() } else { vec![machine] } {
        let source = format!("released/{}", source.replace("HOST", name));
        let contents = if source.ends_with('-') { String::new() } else { lab.read(source) };
        let mut shell = if name == "controller" { lab.controller("sh") } else { lab.host(name, "sh") };
        Run::with_input(shell.args(["-ec", &script]), contents).success();
    }
}

/// Gives the member the snapshot's data. etcd derives its ids from the token, so they are those of `state.json`.
fn start_member(lab: &Lab, host: &str) {
    for program in ["etcd", "etcdctl", "etcdutl"] {
        lab.put(host, &format!("/usr/local/bin/{program}"), fs::read(Etcd::Forky.folder().join(program)).unwrap());
    }
    lab.put(host, "/run/snapshot.db", fs::read(lab.path("snapshot.db")).unwrap());
    let config: Value = serde_yaml::from_str(&lab.read(format!("released/{host}/etcd.yaml"))).unwrap();
    let options = ["name", "initial-cluster", "initial-cluster-token", "initial-advertise-peer-urls"]
        .map(|key| format!("--{key}={}", config[key]))
        .join(" ");
    lab.sh(
        host,
        &format!(
            "chmod 755 /usr/local/bin/etcd*
             /usr/local/bin/etcdutl snapshot restore /run/snapshot.db --data-dir=/var/lib/etcd {options}
             chown -R etcd:etcd /var/lib/etcd/member
             systemctl enable etcd.service etcd-backup.timer
             systemctl start etcd-backup.timer; systemctl start --no-block etcd.service"
        ),
    );
}

/// The kustomization holds a digest of itself and of Calico's certificates, which are new in each run. This function
/// computes the digest as the released quorate did. Another digest would restart every pod of Calico.
fn update_digest(lab: &Lab) {
    const FILE: &str = "released/state/kustomization.yaml";
    let text = lab.read(FILE);
    let old = text.lines().find_map(|line| line.trim().strip_prefix("quorate/digest: ")).unwrap();
    let mut document: Value = serde_yaml::from_str(&text.replace(old, "''")).unwrap();
    for patch in document["patches"].as_array_mut().unwrap() {
        *patch = serde_yaml::from_str(patch["patch"].as_str().unwrap()).unwrap();
    }
    let certificates = json!([lab.read("released/pki/ca.crt"), lab.read("released/pki/calico-secret.crt"), 1]);
    let sum = Run::with_input(&mut Command::new("sha256sum"), json!([document, null, certificates]).to_string());
    // YAML quotes a digest that looks like a number.
    let new = serde_yaml::to_string(&sum.success().stdout[..old.len()]).unwrap();
    lab.write(FILE, text.replace(old, new.trim_end()));
}
