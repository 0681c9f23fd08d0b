//! What the hosts, the state folder, etcd and Kubernetes show of Calico.

use std::{collections::BTreeMap, time::Duration};

use semver::Version;

use serde_json::Value;

use super::{
    HostLinks, Network, POOLS,
    kustomization::{Inputs, fingerprint},
    layout,
    rollout::Rollout,
    source,
};
use crate::{
    clients::ClientCertificate,
    error::Result,
    etcd::within,
    host::{BinDir, Host, Unit},
    inventory::{CalicoMode, Cluster},
    kubernetes::{self, Kubectl},
    observe::{Member, Observer},
    pki::Certificate,
    ssh::Script,
    state::Folder,
};

const POOLS_TIMEOUT: Duration = Duration::from_secs(3);

/// What is known of Calico apart from its hosts.
#[derive(Debug, Clone, Default)]
pub struct Observation {
    /// The hosts that have had the hand-off, by the state folder.
    pub links: HostLinks,
    /// The text of the kustomization in the state folder.
    pub kustomization: Option<String>,
    pub inputs: Inputs,
    /// The version of the manifest that the state folder's kustomization patches.
    pub written_version: Option<String>,
    /// The certificate in the state folder, which goes into Calico's Secret.
    pub certificate: ClientCertificate,
    /// The fingerprint of the manifest in `calico.source`, if it has one, or why that source cannot be used.
    pub source: Option<Result<Option<String>>>,
    /// The IP pools in etcd. They are `None` without a quorum.
    pub pools: Option<Vec<Network>>,
    /// True if a kubeconfig is named and exists, or if quorate installs Kubernetes and so has its own.
    pub has_kubeconfig: bool,
    /// What Kubernetes says. It is `None` without a kubeconfig or a quorum.
    pub rollout: Option<Result<Rollout>>,
}

impl Observation {
    /// Returns the settings that the kustomization in the state folder was written with, by the inventory's names.
    pub fn written_settings(&self) -> impl Iterator<Item = (&'static str, Value)> {
        let kustomization = self.kustomization.as_deref().and_then(|text| serde_yaml::from_str::<Value>(text).ok());
        let registry =
            kustomization.as_ref().and_then(|it| it.pointer("/images/0/newName")?.as_str()?.rsplit_once("/calico/"));
        let settings = [
            ("calico.version", self.written_version.as_deref()),
            ("calico.registry", registry.map(|(registry, _)| registry)),
        ];
        settings.map(|(name, value)| Some((name, value?.into()))).into_iter().flatten()
    }

    /// Returns the path and the text of the kustomization in the state folder.
    pub fn kustomization_file(&self) -> Option<(String, String)> {
        Some((layout::state::KUSTOMIZATION.into(), self.kustomization.clone()?))
    }

    /// `our_cas` are the state folder's CAs for clients.
    pub async fn read(
        observer: &Observer<'_>,
        links: HostLinks,
        our_cas: &[Certificate],
        kubernetes: &kubernetes::Observation,
    ) -> Result<Self> {
        let (cluster, folder) = (&observer.cluster, &observer.keyring.folder);
        let (inputs, key) = (read_inputs(folder)?, folder.read(layout::state::KEY)?);
        let kubeconfig = cluster.calico.kubeconfig.as_ref().filter(|path| path.is_file());
        // Without a quorum, an API server on this etcd would only keep us waiting.
        let serving = observer.peek(|last| last.members.iter().find(|member| member.serves()).cloned());
        let pools = async { read_pools(observer, serving.as_ref().filter(|_| cluster.calico_uses_etcd())?).await };
        let rollout = async {
            serving.as_ref().filter(|_| cluster.calico.mode == CalicoMode::Kubernetes)?;
            if cluster.kubernetes.install {
                return Some(Rollout::read(&kubernetes.kubectl(observer)?).await);
            }
            let kubeconfig = kubeconfig?;
            Some(async { Rollout::read(&Kubectl::open(kubeconfig).await?).await }.await)
        };
        let (pools, rollout) = futures::join!(pools, rollout);
        let (kustomization, copy) = (folder.read(layout::state::KUSTOMIZATION)?, folder.read(layout::state::UPSTREAM)?);
        let by_url = kustomization.as_deref().and_then(source::version_in_url);
        Ok(Self {
            links,
            written_version: by_url.or(copy.as_deref().and_then(source::version_of_manifest)).map(str::to_owned),
            kustomization,
            certificate: ClientCertificate::parse(&inputs.ca, &inputs.cert, key.as_deref(), our_cas),
            inputs,
            source: read_source(cluster),
            pools,
            has_kubeconfig: kubeconfig.is_some() || cluster.kubernetes.install,
            rollout,
        })
    }

    /// Returns the version that Calico's DaemonSet names.
    pub fn version(&self) -> Option<&Version> {
        self.rollout.iter().flatten().find_map(|rollout| rollout.version.as_ref())
    }

    pub fn is_rolling_out(&self) -> bool {
        self.rollout.iter().flatten().any(|rollout| rollout.is_applied() && !rollout.is_done())
    }
}

pub(super) fn read_inputs(folder: &Folder) -> Result<Inputs> {
    Ok(Inputs {
        upstream: folder.read(layout::state::UPSTREAM)?.map(|text| fingerprint(&text)),
        ca: folder.read(layout::state::CA)?.unwrap_or_default(),
        cert: folder.read(layout::state::CERT)?.unwrap_or_default(),
    })
}

async fn read_pools(observer: &Observer<'_>, member: &Member) -> Option<Vec<Network>> {
    let stored = within(POOLS_TIMEOUT, observer.api(member).ok()?.values(POOLS)).await.ok()?;
    Some(stored.iter().filter_map(|pool| Network::of_pool(pool)).collect())
}

fn read_source(cluster: &Cluster) -> Option<Result<Option<String>>> {
    let (calico, path) = (&cluster.calico, cluster.calico.source.as_ref()?);
    match calico.mode {
        CalicoMode::Kubernetes => {
            Some(source::manifest(path, &calico.version, calico.datastore).map(|text| Some(fingerprint(&text))))
        }
        CalicoMode::Host => Some(source::require_programs(path).map(|()| None)),
        CalicoMode::Off => None,
    }
}

/// What one host shows of Calico.
#[derive(Debug, Clone, Default)]
pub struct CalicoHost {
    /// The MTU of each link, by the link's name.
    pub mtus: BTreeMap<String, u32>,
    pub unit: Unit,
    /// The path of `calico-node` if that exists, whoever installed it.
    pub program: Option<String>,
    /// The version of `calico-node`, if quorate installed it and all of Calico's programs are there.
    pub version: Option<String>,
    /// True if Felix runs and says that it is ready.
    pub is_ready: bool,
}

impl CalicoHost {
    /// Returns the path of a program or unit of Calico that the host has, whoever installed it.
    pub fn installed_path(&self) -> Option<&str> {
        self.program.as_deref().or(self.unit.path.as_deref())
    }

    /// Calico's programs are run only where the file `marker` shows that quorate installed them.
    pub async fn read(host: &Host, marker: &str, bin_dir: &BinDir) -> Result<Self> {
        let node = bin_dir.join(layout::NODE);
        let script = Script::new("look at Calico", include_str!("observe.sh"));
        let script = script.args([marker, &node, layout::CNI, layout::IPAM, &bin_dir.join(layout::CALICOCTL)]);
        let (unit, output) = futures::try_join!(host.unit(layout::UNIT), host.run(script))?;
        let mut calico = Self { unit, ..Self::default() };
        for line in output.lines() {
            match line.split_whitespace().collect::<Vec<_>>().as_slice() {
                [_, link, _, "mtu", mtu, ..] => {
                    let name = link.trim_end_matches(':').split('@').next().unwrap_or_default();
                    calico.mtus.extend(mtu.parse().ok().map(|mtu| (name.to_owned(), mtu)));
                }
                ["present"] => calico.program = Some(node.clone()),
                ["Version:", version] => calico.version = Some(version.trim_start_matches('v').into()),
                ["ready"] => calico.is_ready = calico.unit.is_running(),
                _ => {}
            }
        }
        Ok(calico)
    }
}
