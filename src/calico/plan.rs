//! Plans Calico's files in the state folder, and what Kubernetes does with them.

use super::{
    HostLinks, Network, Observation, Settings,
    refusal::{CalicoRefusal, require_own_network},
    step::{CalicoStep, WriteFiles},
};
use crate::{
    clients::{self, ClientRole, Renewal},
    error::{Error, ErrorId},
    gate::GateRefusal,
    inventory::CalicoMode,
    plan::{Draft, Refusal},
};

/// What a command does about Calico.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// `up` and `calico apply` install Calico, and fail if they cannot.
    Install,
    /// Other commands only update the hosts that have Calico already, and only warn if they cannot.
    Update,
}

/// Calico reads its pool from the settings only while it has none, so a change would silently do nothing.
pub fn require_same_network(calico: &Observation, wanted: Network) -> Result<(), Refusal> {
    if let Some(Ok(rollout)) = &calico.rollout {
        require_own_network(rollout, wanted)?;
    }
    match calico.pools.as_deref() {
        Some(pools @ [running, ..]) if !pools.contains(&wanted) => {
            Err(CalicoRefusal::OtherNetwork { running: *running, wanted }.into())
        }
        Some(_) | None => Ok(()),
    }
}

/// Requires etcd's auth where Calico uses etcd, because the key on a worker would otherwise open all of etcd.
pub fn require_auth(draft: &mut Draft, purpose: Purpose) -> Result<(), Refusal> {
    if !draft.cluster.calico_uses_etcd() || draft.predicted.is_auth_enabled() {
        return Ok(());
    }
    if draft.cluster.etcd.auth == Some(false) {
        draft.warn("`etcd.auth` is off, so Calico's key, which every Calico host has, opens all of etcd, Kubernetes' secrets too");
        return Ok(());
    }
    match (&draft.predicted.auth, purpose) {
        (Some(_), Purpose::Install) => return Err(CalicoRefusal::NoAuth.into()),
        (None, Purpose::Install) => return Err(GateRefusal::NoQuorum.into()),
        // The hosts have their keys already, for example after the restore of a snapshot from before auth was on.
        (Some(_), Purpose::Update) => draft
            .warn("etcd's auth is off, so Calico's key opens all of etcd: set `etcd.auth: true` and run `quorate up`"),
        (None, Purpose::Update) => {}
    }
    Ok(())
}

/// Keeps `settings` and the state folder's manifest at the version that runs, which only `upgrade` may change. While no
/// API server can name that version, as during a restore, the state folder does.
pub fn keep_version(draft: &mut Draft, calico: &mut Observation, settings: &mut Settings, purpose: Purpose) {
    let written = calico.written_version.clone().filter(|_| purpose == Purpose::Update);
    let running = calico.version().map(ToString::to_string).or(written);
    let Some(running) = running.filter(|it| *it != settings.version) else { return };
    draft.warn(format!(
        "the cluster runs Calico {running} and the inventory names {}: run `quorate upgrade`",
        settings.version
    ));
    settings.version = running;
    calico.source = calico.inputs.upstream.clone().map(|copy| Ok(Some(copy)));
}

/// A release of Calico may store what an earlier minor version cannot read.
pub fn require_upgrade_path(draft: &Draft, calico: &Observation) -> Result<(), Refusal> {
    match calico.version().zip(draft.cluster.calico.version.parse::<semver::Version>().ok()) {
        Some((from, to)) if (to.major, to.minor) < (from.major, from.minor) => {
            let error = Error::refused(ErrorId::NoUpgrade, format!("Calico cannot go back from {from} to {to}"));
            Err(error.help(format!("set calico.version to {from} or later")).into())
        }
        Some(_) | None => Ok(()),
    }
}

/// Requires that `calico.source` can be used, if the inventory names one.
pub fn require_usable_source(calico: &Observation) -> Result<(), Refusal> {
    match &calico.source {
        Some(Err(unusable)) => Err(unusable.clone().into()),
        Some(Ok(_)) | None => Ok(()),
    }
}

/// Returns the step that updates Calico's files in the state folder, if they differ, and predicts the step.
pub fn update_files(
    draft: &mut Draft,
    calico: &mut Observation,
    settings: &Settings,
    links: HostLinks,
    purpose: Purpose,
    renewal: Renewal,
) -> Result<Option<CalicoStep>, Refusal> {
    let mut files =
        WriteFiles { settings: settings.clone(), links, kustomization: false, upstream: false, reissue: false };
    if draft.cluster.calico.mode == CalicoMode::Kubernetes {
        files.upstream = is_upstream_outdated(calico, purpose)?;
        let has_secret = draft.cluster.calico_uses_etcd();
        files.reissue = has_secret
            && clients::needs_certificate(&draft.predicted, ClientRole::Calico, &calico.certificate, renewal)?;
        let lacks_cas = has_secret && !calico.certificate.has_current_cas(&draft.predicted);
        let is_current =
            calico.kustomization.is_some() && calico.kustomization == settings.kustomization(&calico.inputs).ok();
        files.kustomization = files.upstream || files.reissue || lacks_cas || !is_current;
    }
    if files.kustomization && calico.kustomization.is_some() && !calico.has_kubeconfig {
        draft.warn("afterwards, restart Calico's pods with the new files: `quorate calico apply --kubeconfig FILE`");
    }
    if !files.kustomization && files.links == calico.links {
        return Ok(None);
    }
    files.predict(calico, &draft.predicted);
    Ok(Some(CalicoStep::WriteFiles(files.into())))
}

/// Returns true if the state folder's copy of upstream's manifest must be made again or removed.
fn is_upstream_outdated(calico: &Observation, purpose: Purpose) -> Result<bool, Refusal> {
    let copy = &calico.inputs.upstream;
    match &calico.source {
        // The copy is good enough for a command that is not about Calico.
        Some(Err(_)) if purpose == Purpose::Update && copy.is_some() => Ok(false),
        Some(Err(unusable)) => Err(unusable.clone().into()),
        Some(Ok(manifest)) => Ok(manifest != copy),
        None => Ok(copy.is_some()),
    }
}

/// Applies the kustomization unless it is applied already. This needs a kubeconfig. Returns the step that waits for the
/// pods, unless they are known to be ready.
pub fn apply_if_outdated(
    draft: &mut Draft,
    calico: &mut Observation,
    settings: &Settings,
    purpose: Purpose,
) -> Result<Option<CalicoStep>, Refusal> {
    if draft.cluster.calico.mode != CalicoMode::Kubernetes || !calico.has_kubeconfig {
        return Ok(None);
    }
    let digest = settings.digest(&calico.inputs);
    match calico.rollout.iter().flatten().find(|rollout| rollout.has_digest(&digest)) {
        Some(applied) if applied.is_done() || purpose == Purpose::Update => return Ok(None),
        Some(_) => {}
        None => {
            draft.push(CalicoStep::Apply(settings.network))?;
            calico.rollout = Some(Ok(super::rollout::Rollout::finished(settings.network, digest)));
        }
    }
    Ok(Some(CalicoStep::AwaitRollout))
}
