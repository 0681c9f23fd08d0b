//! Performs the steps that concern Kubernetes.

mod api_server;
mod control_plane;
mod crash_loop;
mod drain;
mod install;
mod join;
mod kubelet;
mod nodes;
mod pods;
mod previous;
mod proof;
mod publish;
mod silent_nodes;
mod uninstall;
mod wait;

use std::time::Duration;

use async_trait::async_trait;

use super::{Keys, KubernetesStep, Marker, layout, node, step::Install};
use crate::{
    apply::{Apply, Perform},
    error::{Error, ErrorId, Result},
    host::{Host, HostName},
    ssh::Script,
};

/// Pulling or unpacking a large image, or stopping every pod, can take this long.
const LONG_WORK: Duration = Duration::from_secs(600);

#[async_trait(?Send)]
impl Perform for KubernetesStep {
    async fn prepare(&self, apply: &Apply<'_>) -> Result<()> {
        match self {
            Self::Install(Install { node, programs: Some((_, version)), .. }) => {
                install::release(apply, node, version).map(drop)
            }
            Self::UpdateKubelet(update) if update.replaces_programs => {
                install::release(apply, &update.node, &update.to.version).map(drop)
            }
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
            Self::MarkSilentNodes { spec, joining } => silent_nodes::mark(apply, spec, joining).await,
            Self::UpdateControlPlane(step) => control_plane::update(apply, step).await,
            Self::UpdateKubelet(step) => kubelet::update(apply, step).await,
            Self::Publish(step) => publish::publish(apply, step).await,
            Self::StopControlPlane { host } => control_plane::stop(apply, host).await,
            Self::Drain { spec, host, for_good } => drain::drain(apply, spec, host, *for_good).await,
            Self::Uncordon { spec, host } => wait::ask(apply, spec, async |api| drain::uncordon(api, host).await).await,
            Self::LeaveApiServer { spec, node } => api_server::leave(apply, spec, node).await,
            Self::DeleteNode { spec, host } => {
                wait::ask(apply, spec, async |api| drain::delete_node(api, host).await).await
            }
            Self::AwaitNodes { spec, has_network } => nodes::await_nodes(apply, spec, *has_network).await,
            Self::AwaitRebootedNode { spec, node } => nodes::await_rebooted_node(apply, spec, node).await,
            Self::Prove { spec, nodes } => proof::prove(apply, spec, nodes).await,
            Self::Uninstall { host, network_cleanup } => uninstall::uninstall(apply, host, network_cleanup).await,
        }
    }
}

/// Reads the marker that an earlier step has written.
async fn read_marker(apply: &Apply<'_>, name: &HostName) -> Result<Marker> {
    let missing = || {
        Error::failed(ErrorId::Outdated, format!("{} has vanished", layout::MARKER))
            .on(name)
            .help("run the same command again")
    };
    let host = apply.observer.fleet.host(name)?;
    node::read_marker(host, &host.files([layout::MARKER]).await?)?.ok_or_else(missing)
}

/// Runs one phase of `kubeadm init` with the config that was last written on the host.
async fn run_phase(host: &Host, phase: &[&str]) -> Result<()> {
    let script = Script::new("run a phase of kubeadm", include_str!("kubeadm-phase.sh"));
    let said = host.run(script.args(phase).timeout(LONG_WORK)).await?;
    let failure = Error::failed(ErrorId::Kubeadm, format!("`kubeadm init phase {}` has failed", phase.join(" ")));
    let details: Vec<_> = said.lines().map(|line| ("kubeadm".into(), format!("{:.400}", line.trim()))).collect();
    if details.is_empty() { Ok(()) } else { Err(Error { details, ..failure }.on(&host.name)) }
}
