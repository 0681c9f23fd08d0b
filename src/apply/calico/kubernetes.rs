//! Writes the state folder's `handoff/`, and has Kubernetes roll it out.

use std::time::{Duration, Instant};

use crate::{
    apply::Apply,
    calico::{Client, Datastore, Kubectl, Network, Settings, layout::handoff, source},
    error::{Error, ErrorId, Result},
    observe::Prepared,
    pki::TrustDomain,
    plan::{Obstacle, Prepare},
    report::{count, duration, list},
    storage::format,
};

const POLL: Duration = Duration::from_secs(1);
/// The pods of a large cluster are mostly stuck for the same reason.
const MOST_PODS: usize = 10;

impl Apply<'_> {
    pub(super) fn prepare_handoff(&self, prepare: &Prepare) -> Result<()> {
        let (folder, settings) = (&self.observer.keyring.folder, &prepare.settings);
        if prepare.kubeadm {
            folder.write(handoff::KUBEADM, settings.kubeadm()?.as_bytes())?;
        }
        if prepare.upstream {
            self.copy_upstream(settings)?;
        }
        if prepare.reissue {
            let (cert, key) = (folder.read(handoff::CERT)?, folder.read(handoff::KEY)?);
            let issued = self.issue_client(Client::Calico, cert.as_deref().zip(key.as_deref()))?;
            folder.write(handoff::KEY, issued.key.expose().as_bytes())?;
            folder.write(handoff::CERT, issued.cert.as_bytes())?;
        }
        if prepare.kustomization {
            if settings.network.datastore == Datastore::Etcd {
                folder.write(handoff::CA, self.observer.keyring.bundle(TrustDomain::Client)?.as_bytes())?;
            } else {
                [handoff::CA, handoff::CERT, handoff::KEY].into_iter().try_for_each(|file| folder.remove(file))?;
            }
            folder.write(handoff::KUSTOMIZATION, settings.kustomization(&Prepared::inputs(folder)?)?.as_bytes())?;
        }
        folder.write(handoff::SITES, format::write(&prepare.sites)?.as_bytes()).map(drop)
    }

    /// kustomize reads nothing outside its own folder.
    fn copy_upstream(&self, settings: &Settings) -> Result<()> {
        let folder = &self.observer.keyring.folder;
        let Some(path) = &self.observer.cluster.calico.source else { return folder.remove(handoff::UPSTREAM) };
        let manifest = source::manifest(path, &settings.version, settings.network.datastore)?;
        folder.write(handoff::UPSTREAM, manifest.as_bytes()).map(drop)
    }

    async fn kubectl(&self) -> Result<Kubectl<'_>> {
        let kubeconfig = self.observer.cluster.calico.kubeconfig.as_ref();
        Kubectl::open(kubeconfig.ok_or_else(|| Error::usage(ErrorId::Kubeconfig, "no kubeconfig is named"))?).await
    }

    pub(super) async fn apply_calico(&self, network: Network) -> Result<()> {
        let kubectl = self.kubectl().await?;
        // The plan may have been made while the API server could not be asked.
        Obstacle::check(&kubectl.rollout().await?, network)?;
        self.observer.touched_kubernetes();
        let crds = kubectl.apply(&self.observer.keyring.folder.path(handoff::CALICO)).await?;
        if crds.is_empty() { Ok(()) } else { self.await_established(&kubectl, &crds).await }
    }

    async fn await_established(&self, kubectl: &Kubectl<'_>, crds: &[String]) -> Result<()> {
        let (mut fewest, mut since) = (usize::MAX, Instant::now());
        loop {
            let left = kubectl.unestablished(crds).await?;
            if left.is_empty() {
                return Ok(());
            } else if left.len() < fewest {
                (fewest, since) = (left.len(), Instant::now());
            } else if since.elapsed() > self.patience {
                let message = format!("Kubernetes has not established {} in {}", list(left), duration(self.patience));
                return Err(Error::failed(ErrorId::CalicoRollout, message).help("`kubectl describe crd NAME` says why"));
            }
            self.progress(None, format!("waiting for {}", count(left.len(), "CRD")));
            tokio::time::sleep(POLL).await;
        }
    }

    pub(super) async fn await_rollout(&self) -> Result<()> {
        let kubectl = self.kubectl().await?;
        self.observer.touched_kubernetes();
        let (mut high, mut since) = (0, Instant::now());
        // An API server may be gone for a moment, as when its own node gets its network.
        let rollout = loop {
            let rollout = kubectl.rollout().await;
            if let Ok(rollout) = &rollout {
                if rollout.is_done() {
                    return Ok(());
                }
                if rollout.progress() > high {
                    (high, since) = (rollout.progress(), Instant::now());
                }
                self.progress(None, rollout.to_string());
            }
            if since.elapsed() > self.patience {
                break rollout?;
            }
            tokio::time::sleep(POLL).await;
        };
        let message = format!("Calico's rollout has made no progress in {}: {rollout}", duration(self.patience));
        let mut error = Error::failed(ErrorId::CalicoRollout, message);
        let mut pods = kubectl.stuck_pods().await?;
        if pods.is_empty() {
            pods.push((
                "kube-system".into(),
                "no pod of Calico is under way: no kubelet has joined, or no controller makes pods".into(),
            ));
        }
        let more = pods.split_off(pods.len().min(MOST_PODS)).len();
        error.details.extend(pods.into_iter().chain((more > 0).then(|| ("and".into(), format!("{more} more")))));
        Err(error.help("mend that, or give it longer with --timeout; `quorate calico apply` goes on waiting"))
    }
}
