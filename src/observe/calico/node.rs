//! What one host has of the hand-off.

use std::collections::{BTreeMap, BTreeSet};

use super::Handed;
use crate::{
    calico::{Marker, Part, layout},
    error::{Error, ErrorId, Result},
    etcd::Url,
    host::{Files, Host, Unit},
    pki::Certificate,
    ssh::Script,
    storage::format,
};

#[derive(Debug, Clone, Default)]
pub struct Node {
    pub marker: Option<Marker>,
    /// Whether what it has was seen to work.
    pub checked: bool,
    /// Those of the hand-off's paths that exist, be they ours or not.
    pub present: BTreeSet<&'static str>,
    /// The text of each of `Part::configs`.
    pub configs: BTreeMap<String, String>,
    pub handed: BTreeMap<crate::calico::Client, Handed>,
    /// By the name of each link.
    pub mtus: BTreeMap<String, u32>,
    pub unit: Unit,
    /// That of calico-node, if all programs are there.
    pub version: Option<String>,
    /// By Felix's own account.
    pub ready: bool,
    /// The members that kubeadm's API server is started with.
    pub api_server_endpoints: Option<BTreeSet<Url>>,
}

impl Node {
    pub fn parts(&self) -> impl Iterator<Item = Part> {
        self.marker.iter().flat_map(|marker| &marker.parts).copied()
    }

    pub fn has(&self, part: Part) -> bool {
        self.parts().any(|own| own == part)
    }

    pub(super) async fn read(host: &Host, ours: &[Certificate]) -> Result<Self> {
        let paths: Vec<&str> = Part::ALL.into_iter().flat_map(Part::texts).collect();
        let further = [layout::MARKER, layout::CHECKED, layout::API_SERVER_POD];
        let script = Script::new("look at Calico", include_str!("node.sh")).args([
            layout::MARKER,
            layout::NODE,
            layout::CNI,
            layout::IPAM,
            layout::CALICOCTL,
        ]);
        let (files, unit, output) =
            futures::try_join!(host.files(paths.iter().chain(&further)), host.unit(layout::UNIT), host.run(script))?;
        let marker = files.get(layout::MARKER).map(|file| format::read(&file.content)).transpose().map_err(|why| {
            Error::failed(ErrorId::Existing, format!("cannot use {}: {why}", layout::MARKER)).on(&host.name)
        })?;
        let mut node = Self {
            marker,
            checked: files.contains_key(layout::CHECKED),
            present: paths.into_iter().filter(|path| files.contains_key(*path)).collect(),
            unit,
            api_server_endpoints: files.get(layout::API_SERVER_POD).and_then(|pod| etcd_servers(&pod.content)),
            ..Self::default()
        };
        node.take_files(&files, ours);
        node.take_output(&output);
        Ok(node)
    }

    fn take_files(&mut self, files: &Files, ours: &[Certificate]) {
        let text = |path: &str| files.get(path).map_or("", |file| &file.content);
        for part in Part::ALL {
            self.configs.extend(part.configs().iter().map(|path| (path.to_string(), text(path).to_owned())));
            if let Some(client) = part.client() {
                // A key that others can read is as good as none.
                let key = files.get(client.key()).filter(|key| key.is_roots_alone()).map(|key| key.content.as_str());
                self.handed.insert(client, Handed::new(text(client.ca()), text(client.cert()), key, ours));
            }
        }
    }

    fn take_output(&mut self, output: &str) {
        for line in output.lines() {
            match line.split_whitespace().collect::<Vec<_>>().as_slice() {
                [_, link, _, "mtu", mtu, ..] => {
                    let name = link.trim_end_matches(':').split('@').next().unwrap_or_default();
                    self.mtus.extend(mtu.parse().ok().map(|mtu| (name.to_owned(), mtu)));
                }
                ["present"] => drop(self.present.insert(layout::NODE)),
                ["Version:", version] => self.version = Some(version.trim_start_matches('v').into()),
                ["ready"] => self.ready = self.unit.is_running(),
                _ => {}
            }
        }
    }
}

fn etcd_servers(pod: &str) -> Option<BTreeSet<Url>> {
    let (_, servers) = pod.lines().find_map(|line| line.split_once("--etcd-servers="))?;
    Some(servers.trim().trim_end_matches(['"', '\'']).split(',').map(Url::verbatim).collect())
}
