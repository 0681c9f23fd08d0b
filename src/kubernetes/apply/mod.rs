//! Performs the steps that concern Kubernetes.

mod api_server;
mod evidence;
mod install;
mod join;
mod nodes;
mod pods;
mod proof;
mod wait;

use async_trait::async_trait;

use super::{Keys, KubernetesStep, Marker, Node, layout};
use crate::{
    apply::{Apply, Perform},
    error::{Error, ErrorId, Result},
    host::HostName,
};

#[async_trait(?Send)]
impl Perform for KubernetesStep {
    async fn prepare(&self, apply: &Apply<'_>) -> Result<()> {
        match self {
            Self::Install(step) if step.programs => install::release(apply, step).map(drop),
            _ => Ok(()),
        }
    }

    async fn perform(&self, apply: &Apply<'_>) -> Result<()> {
        let folder = &apply.observer.keyring.folder;
        match self {
            Self::WriteKubeadmConfigs(files) => {
                files.iter().try_for_each(|(path, text)| folder.write(path, text.as_bytes()).map(drop))
            }
            Self::Record { record, has_new_keys } => {
                has_new_keys.then(|| Keys(folder).create(apply.now())).transpose()?;
                record.save(folder)
            }
            Self::Install(step) => install::install(apply, step).await,
            Self::Join { spec, node, images } => join::join(apply, spec, node, images).await,
            Self::RestartApiServer { spec, node, is_alone } => api_server::restart(apply, spec, node, *is_alone).await,
            Self::AwaitNodes { spec, has_network } => nodes::await_nodes(apply, spec, *has_network).await,
            Self::Prove { spec, nodes } => proof::prove(apply, spec, nodes).await,
            Self::Uninstall { host } => install::uninstall(apply, host).await,
        }
    }
}

/// Reads the marker that an earlier step has written.
async fn read_marker(apply: &Apply<'_>, host: &HostName) -> Result<Marker> {
    let missing = || {
        Error::failed(ErrorId::Outdated, format!("{} has vanished", layout::MARKER))
            .on(host)
            .help("run the same command again")
    };
    Node::read(apply.observer.fleet.host(host)?).await?.marker.ok_or_else(missing)
}
