//! Writes Calico's files in the state folder, and has Kubernetes roll them out.

use std::time::{Duration, Instant};

use async_trait::async_trait;

use super::{
    Network, Settings,
    layout::state,
    observe::read_inputs,
    refusal::require_own_network,
    rollout::{self, Rollout},
    source,
    step::{CalicoStep, WriteFiles},
};
use crate::{
    apply::{Apply, Perform},
    clients::{self, ClientRole},
    error::{Error, ErrorId, Result},
    inventory::Datastore,
    kubernetes::{self, ApplyFailure, Kubectl},
    pki::TrustDomain,
    report::{count, duration, list},
};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The pods of a large cluster are mostly stuck for the same reason, so an error names only this many.
const MAX_PODS_SHOWN: usize = 10;

#[async_trait(?Send)]
impl Perform for CalicoStep {
    async fn perform(&self, apply: &Apply<'_>) -> Result<()> {
        match self {
            Self::WriteFiles(files) => write_files(apply, files),
            Self::RecordHosts(links) => links.save(&apply.observer.keyring.folder),
            Self::Apply(network) => apply_kustomization(apply, *network).await,
            Self::AwaitRollout => await_rollout(apply).await,
        }
    }
}

fn write_files(apply: &Apply<'_>, files: &WriteFiles) -> Result<()> {
    let (keyring, folder, settings) = (&apply.observer.keyring, &apply.observer.keyring.folder, &files.settings);
    if files.upstream {
        copy_upstream(apply, settings)?;
    }
    if files.reissue {
        let (cert, key) = (folder.read(state::CERT)?, folder.read(state::KEY)?);
        let issued = clients::issue_certificate(apply, ClientRole::Calico, cert.as_deref().zip(key.as_deref()))?;
        folder.write(state::KEY, issued.key.expose().as_bytes())?;
        folder.write(state::CERT, issued.cert.as_bytes())?;
    }
    if files.kustomization {
        if settings.network.datastore == Datastore::Etcd {
            folder.write(state::CA, keyring.bundle(TrustDomain::Client)?.as_bytes())?;
        } else {
            [state::CA, state::CERT, state::KEY].into_iter().try_for_each(|file| folder.remove(file))?;
        }
        folder.write(state::KUSTOMIZATION, settings.kustomization(&read_inputs(folder)?)?.as_bytes())?;
    }
    files.links.save(folder)
}

/// The manifest is copied because kustomize reads nothing outside its own folder.
fn copy_upstream(apply: &Apply<'_>, settings: &Settings) -> Result<()> {
    let folder = &apply.observer.keyring.folder;
    let Some(path) = &apply.observer.cluster.calico.source else { return folder.remove(state::UPSTREAM) };
    let manifest = source::manifest(path, &settings.version, settings.network.datastore)?;
    folder.write(state::UPSTREAM, manifest.as_bytes()).map(drop)
}

async fn observe_control_planes(apply: &Apply<'_>) -> Result<kubernetes::Observation> {
    let hosts = apply.observer.cluster.api_server_hosts().map(|host| host.name.clone()).collect();
    kubernetes::Observation::read(apply.observer, &hosts).await
}

async fn kubectl<'a>(apply: &Apply<'a>, kubernetes: &kubernetes::Observation) -> Result<Kubectl<'a>> {
    if apply.observer.cluster.kubernetes.install {
        let none = || Error::failed(ErrorId::ApiServer, "no API server is ready").help("run `quorate up`");
        return kubernetes.kubectl(apply.observer).ok_or_else(none);
    }
    let kubeconfig = apply.observer.cluster.calico.kubeconfig.as_ref();
    Kubectl::open(kubeconfig.ok_or_else(|| Error::usage(ErrorId::Kubeconfig, "no kubeconfig is named"))?).await
}

async fn apply_kustomization(apply: &Apply<'_>, network: Network) -> Result<()> {
    let kubectl = kubectl(apply, &observe_control_planes(apply).await?).await?;
    // This is checked again, because the plan may have been made while the API server did not answer.
    require_own_network(&Rollout::read(&kubectl).await?, network)?;
    match kubectl.apply("Calico", &apply.observer.keyring.folder.path(state::FOLDER)).await {
        Ok(crds) if crds.is_empty() => Ok(()),
        Ok(crds) => await_established(apply, &kubectl, &crds).await,
        Err(ApplyFailure { error, is_resource_missing: true }) => {
            Err(error.help("if kubectl has no internet, name a copy of the manifest in `calico.source`"))
        }
        Err(ApplyFailure { error, is_resource_missing: false }) => Err(error),
    }
}

async fn await_established(apply: &Apply<'_>, kubectl: &Kubectl<'_>, crds: &[String]) -> Result<()> {
    let (mut fewest, mut last_progress) = (usize::MAX, Instant::now());
    loop {
        let left = kubectl.unestablished(crds).await?;
        if left.is_empty() {
            return Ok(());
        } else if left.len() < fewest {
            (fewest, last_progress) = (left.len(), Instant::now());
        } else if last_progress.elapsed() > apply.stall_timeout {
            let message = format!("Kubernetes has not established {} in {}", list(left), duration(apply.stall_timeout));
            return Err(
                Error::failed(ErrorId::CalicoRollout, message).help("run `kubectl describe crd NAME` to see why")
            );
        }
        apply.progress(None, format!("waiting for {}", count(left.len(), "CRD")));
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

async fn await_rollout(apply: &Apply<'_>) -> Result<()> {
    let kubernetes = observe_control_planes(apply).await?;
    let kubectl = kubectl(apply, &kubernetes).await?;
    // After a restore on new hosts, the old hosts' Nodes count for the DaemonSet until `node remove` deletes them.
    let abandoned = kubernetes.unlisted_nodes(&apply.observer.cluster).filter(|(_, node)| !node.is_ready()).count();
    let (mut highest, mut last_progress) = (0, Instant::now());
    loop {
        // A failed read is no failure yet: an API server can be away for a moment while its own node gets its network.
        let rollout = Rollout::read(&kubectl).await;
        if let Ok(rollout) = &rollout {
            if rollout.is_done_but_for(abandoned as u64) {
                return Ok(());
            }
            if rollout.progress() > highest {
                (highest, last_progress) = (rollout.progress(), Instant::now());
            }
            apply.progress(None, rollout.to_string());
        }
        if last_progress.elapsed() > apply.stall_timeout {
            return Err(explain_stall(apply, &kubectl, &rollout?).await?);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

async fn explain_stall(apply: &Apply<'_>, kubectl: &Kubectl<'_>, rollout: &Rollout) -> Result<Error> {
    let message = format!("Calico's rollout has made no progress in {}: {rollout}", duration(apply.stall_timeout));
    let error = Error::failed(ErrorId::CalicoRollout, message)
        .help("fix what holds up these pods, or allow more time with --timeout; then run `quorate calico apply`");
    let mut pods = rollout::unready_pods(kubectl).await?;
    if pods.is_empty() {
        let why = "no pod of Calico is under way: no kubelet has joined, or no controller makes pods";
        return Ok(error.detail(rollout::NAMESPACE, why));
    }
    let more = pods.split_off(pods.len().min(MAX_PODS_SHOWN)).len();
    pods.extend((more > 0).then(|| ("and".into(), format!("{more} more"))));
    Ok(Error { details: pods, ..error })
}
