//! Damages valid inventories of every format at random. Loading must never panic, and an inventory that loads must be
//! safe. `PROPTEST_CASES` sets the number of cases.

use std::{fs, path::Path};

use proptest::{prelude::*, sample::Index};

use super::{Cluster, Role, load};
use crate::error::ErrorId;

const SEEDS: [&str; 9] = [
    "inventory/kubernetes.yaml",
    "inventory/ipv6-own-ca.yaml",
    "inventory/kubespray/hosts.ini",
    "tests/inventory/cases/json/hosts.json",
    "tests/inventory/cases/ranges-padded/hosts.ini",
    "tests/inventory/cases/repeated-section-passwords/hosts.ini",
    "tests/inventory/cases/yaml-anchors/hosts.yaml",
    "tests/inventory/cases/yaml-inline-vault/hosts.yaml",
    "tests/inventory/cases/yaml-jinja-host/hosts.yaml",
];

/// The pieces of text to insert, separated by `¦`.
const PIECES: &str = "\n¦\r¦\t¦ ¦  ¦:¦: ¦- ¦[¦]¦{¦}¦,¦'¦\"¦\\¦#¦;¦=¦*base¦&base ¦<<: ¦!vault ¦!unsafe ¦|¦>¦? ¦---\n¦~¦%¦@¦/¦..¦-1¦0¦\
    99999999999999999999¦[1:3]¦[a:z:9]¦:22¦:vars¦:children¦\n[all:children]\n¦etcd¦all¦bastion¦{{¦}}¦{% if ¦ %}¦{% endif %}¦\
    {{ ip }}¦ | default(¦ | first¦.split('.')¦groups.etcd¦hostvars[¦ ip=¦$(x)¦`x`¦é¦İ¦\u{a0}¦\u{feff}¦\u{1b}¦\u{2028}";

fn mangled() -> impl Strategy<Value = Vec<u8>> {
    let piece = prop_oneof![
        8 => prop::sample::select(PIECES.split('¦').collect::<Vec<_>>()).prop_map(|piece| piece.as_bytes().to_vec()),
        1 => prop::collection::vec(any::<u8>(), 0..3),
    ];
    let edits = prop::collection::vec((any::<Index>(), prop_oneof![Just(0), 0..12_usize], piece), 1..4);
    (prop::sample::select(&SEEDS[..]), edits).prop_map(|(seed, edits)| {
        let mut bytes = fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join(seed)).unwrap();
        for (at, cut, piece) in edits {
            let start = at.index(bytes.len());
            bytes.splice(start..bytes.len().min(start + cut), piece);
        }
        bytes
    })
}

/// Returns every value that reaches a shell, a systemd unit or a URL without quotes.
fn bare_words(cluster: &Cluster) -> Vec<String> {
    let mut words = vec![cluster.name.clone(), cluster.etcd.data_dir.clone(), cluster.calico.version.clone()];
    words.extend(cluster.kubernetes.endpoint.clone());
    for host in &cluster.hosts {
        words.extend([host.name.to_string(), host.target().address]);
        words.extend(host.member_name.clone().into_iter().chain(host.advertise.as_ref().map(ToString::to_string)));
        words.extend(host.login.user.iter().chain(&host.login.bastion).map(|word| word.replace('\\', "")));
    }
    words
}

proptest! {
    #[test]
    fn a_mangled_inventory_is_refused_or_safe(bytes in mangled()) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("hosts");
        fs::write(&path, bytes).unwrap();
        match load(&path) {
            Ok(cluster) => {
                prop_assert!(cluster.hosts_with(Role::Etcd).count() > 0);
                prop_assert!(cluster.hosts.iter().all(|host| !host.roles.is_empty()));
                for word in bare_words(&cluster) {
                    let safe = word.chars().all(|c| c.is_ascii_alphanumeric() || "._-:/@+,[]%".contains(c));
                    prop_assert!(safe && !word.starts_with('-'), "{word:?}");
                }
            }
            Err(error) => prop_assert!(error.id == ErrorId::Inventory && error.to_string().contains("hosts"), "{error}"),
        }
    }
}
