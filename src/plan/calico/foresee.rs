//! What the next look will find, once a step of the hand-off has run.

use super::{Install, Prepare, Task};
use crate::{
    calico::{Client, Part, Rollout},
    host::{Activity, HostName},
    observe::{Node, Observed},
    pki::Leaf,
};

impl Task {
    pub fn foresee(&self, expected: &mut Observed) {
        match self {
            Self::Install(install) => install.foresee(expected),
            Self::Verify { host, felix, completes, .. } => {
                if let Some(node) = node(expected, host) {
                    node.ready |= felix;
                    node.checked |= completes;
                }
            }
            Self::Ping { hosts, .. } => {
                hosts.iter().for_each(|host| node(expected, host).into_iter().for_each(|node| node.checked = true))
            }
            Self::Prepare(prepare) => prepare.foresee(expected),
            Self::Apply(settings) => {
                let digest = settings.digest(&expected.handoff.prepared.inputs);
                expected.handoff.kubernetes = Some(Ok(Rollout::expected(settings.network, digest)));
            }
            Self::AwaitRollout => {}
            Self::Uninstall { host, parts, rest, .. } => {
                let Some(node) = node(expected, host) else { return };
                node.marker.clone_from(rest);
                node.present.retain(|path| !parts.iter().any(|part| part.texts().any(|own| own == *path)));
                if parts.contains(&Part::Node) {
                    (node.unit, node.version, node.ready) = Default::default();
                }
            }
        }
    }
}

fn node<'a>(expected: &'a mut Observed, host: &HostName) -> Option<&'a mut Node> {
    expected.handoff.nodes.get_mut(host)?.as_mut().ok()
}

fn new_leaf(expected: &Observed, client: Client) -> Option<Leaf> {
    Some(Leaf::expected(&client.request(), expected.keys.signer.client.clone(), expected.now))
}

impl Install {
    fn foresee(&self, expected: &mut Observed) {
        let trusted = expected.keys.trusted.client.clone();
        let leaves: Vec<_> = self.reissue.iter().map(|client| (*client, new_leaf(expected, *client))).collect();
        let Some(node) = node(expected, &self.host) else { return };
        node.marker = Some(self.marker.clone());
        node.checked &= !self.unchecks;
        let files = self.configs.iter().flat_map(|part| self.settings.configs(*part, &self.host, self.ip)).flatten();
        node.configs.extend(files.map(|file| (file.path, file.content)));
        for client in &self.trust {
            node.handed.entry(*client).or_default().trusted.clone_from(&trusted);
        }
        for (client, leaf) in leaves {
            node.handed.entry(client).or_default().leaf = leaf;
        }
        if self.programs {
            node.version = Some(self.settings.version.clone());
        }
        if self.start.is_some() {
            (node.unit.activity, node.unit.enabled) = (Activity::Ready, true);
        }
    }
}

impl Prepare {
    fn foresee(&self, expected: &mut Observed) {
        let (leaf, trusted) = (new_leaf(expected, Client::Calico), &expected.keys.trusted.client);
        let (prepared, source) = (&mut expected.handoff.prepared, &expected.handoff.source);
        prepared.sites.clone_from(&self.sites);
        if self.kubeadm {
            prepared.kubeadm = self.settings.kubeadm().ok();
        }
        if self.upstream {
            prepared.inputs.upstream = source.clone().and_then(Result::ok).flatten();
        }
        // The new texts are not known yet, only that they differ.
        if self.reissue {
            prepared.handed.leaf = leaf;
            prepared.inputs.cert.push('+');
        }
        if self.kustomization && prepared.handed.trusted != *trusted {
            prepared.handed.trusted.clone_from(trusted);
            prepared.inputs.ca.push('+');
        }
        if self.kustomization {
            prepared.kustomization = self.settings.kustomization(&prepared.inputs).ok();
        }
    }
}
