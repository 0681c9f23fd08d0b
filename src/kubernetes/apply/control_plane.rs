//! Restarts the pods of a control plane with other settings, and goes back if they do not return.

use std::{cell::Cell, time::Instant};

use super::{api_server, previous, read_marker, run_phase, wait};
use crate::{
    apply::Apply,
    clients::{self, ClientRole},
    error::{Error, ErrorId, Result},
    host::{Change, Host, HostName},
    kubernetes::{
        Api, Component, ControlPlane, EtcdAccess, Keys, Marker,
        config::{self, KubeadmConfig},
        evidence, layout,
        step::ControlPlaneUpdate,
    },
    ssh::Script,
};

/// The files below /etc/kubernetes that kubeadm issues.
const ISSUED: [&str; 10] = [
    "pki/apiserver.crt",
    "pki/apiserver.key",
    "pki/apiserver-kubelet-client.crt",
    "pki/apiserver-kubelet-client.key",
    "pki/front-proxy-client.crt",
    "pki/front-proxy-client.key",
    "admin.conf",
    "super-admin.conf",
    "controller-manager.conf",
    "scheduler.conf",
];

pub async fn update(apply: &Apply<'_>, step: &ControlPlaneUpdate) -> Result<()> {
    // The plan could only predict the fingerprint of a new CA.
    let cas = EtcdAccess::current(&apply.observer.observe().await?).cas;
    let to = ControlPlane { etcd: EtcdAccess { cas, ..step.to.etcd.clone() }, ..step.to.clone() };
    let from = read_marker(apply, &step.node.host).await?.control_plane.unwrap_or_else(|| step.from.clone());
    let step = &ControlPlaneUpdate { from, to, ..step.clone() };
    let ControlPlaneUpdate { spec, node, .. } = step;
    let (host, api) = (apply.observer.fleet.host(&node.host)?, Api::on(apply.observer, &node.host, node.ip)?);

    write_and_check_config(apply, host, step).await?;
    let is_serving = api.require_ready().await.is_ok();
    if is_serving && !step.is_alone && step.restarts(Component::ApiServer) {
        api_server::leave(apply, spec, node).await?;
    }
    let issued = ISSUED.iter().map(|name| format!("/etc/kubernetes/{name}"));
    let working_files = issued.chain(Component::ALL.map(Component::manifest)).filter(|_| is_serving);
    previous::save(host, layout::PREVIOUS_CONTROL_PLANE, working_files).await?;
    if let Err(mut error) = restart(apply, host, &api, step).await {
        error.details.extend(evidence::gather(host, &[]).await);
        let follows_restore = step.from.etcd.generation != step.to.etcd.generation;
        return Err(previous::with_outcome(error, host, go_back(apply, host, &api, step).await, follows_restore));
    }
    settle(apply, &node.host, &step.to).await
}

/// kubeadm's preflight also pulls the images of a new version, while the old pods still run.
async fn write_and_check_config(apply: &Apply<'_>, host: &Host, step: &ControlPlaneUpdate) -> Result<()> {
    let ControlPlaneUpdate { spec, node, from, to, .. } = step;
    let mut change = Change::default();
    for file in Keys(&apply.observer.keyring.folder).control_plane_files()?.into_iter().chain([config::coredns_patch()])
    {
        change.file(file);
    }
    clients::add_ca_to_change(apply, &mut change, ClientRole::ApiServer)?;
    change.file(KubeadmConfig::for_control_plane(spec, node, to).file(&to.overrides)?).start(layout::KUBELET);
    apply.send(&node.host, change).await?;
    if from.version != to.version {
        apply.progress(Some(&node.host), "checking the host and pulling the images");
        run_phase(host, &["preflight"]).await?;
    }
    Ok(())
}

/// The API server goes first, because the other two must never be newer than the server that they use.
async fn restart(apply: &Apply<'_>, host: &Host, api: &Api, step: &ControlPlaneUpdate) -> Result<()> {
    if step.restarts(Component::ApiServer) {
        host.run(Script::new("issue certificates", include_str!("certify.sh")).arg(step.renews_certificates())).await?;
        run_phase(host, &["control-plane", "apiserver"]).await?;
        await_components(apply, host, api, &step.to, &[Component::ApiServer]).await?;
        api_server::come_back(apply, &step.spec, &step.node).await;
    }
    for (component, phase) in
        [(Component::ControllerManager, "controller-manager"), (Component::Scheduler, "scheduler")]
    {
        if step.restarts(component) {
            run_phase(host, &["control-plane", phase]).await?;
        }
    }
    await_components(apply, host, api, &step.to, &Component::ALL).await
}

/// Returns false if there is nothing to go back to, because the control plane did not work before either.
async fn go_back(apply: &Apply<'_>, host: &Host, api: &Api, step: &ControlPlaneUpdate) -> Result<bool> {
    if !previous::restore(host, layout::PREVIOUS_CONTROL_PLANE).await? {
        return Ok(false);
    }
    apply.progress(Some(&host.name), "going back to the earlier settings");
    await_components(apply, host, api, &step.from, &Component::ALL).await?;
    api_server::come_back(apply, &step.spec, &step.node).await;
    settle(apply, &host.name, &step.from).await.map(|()| true)
}

/// An old program answers until the kubelet has acted, so only the digest in a process shows that the new one runs.
/// The pods in the API would show the same, but up to a minute later.
async fn await_components(
    apply: &Apply<'_>,
    host: &Host,
    api: &Api,
    wanted: &ControlPlane,
    components: &[Component],
) -> Result<()> {
    let failure = Error::failed(ErrorId::ApiServer, "the control plane does not come back");
    let (began, has_restarted_kubelet) = (Instant::now(), Cell::new(false));
    wait::on_host(apply, &host.name, failure, async || {
        let digests = host.run(Script::new("look at the control plane", include_str!("listening.sh"))).await?;
        match components.iter().find(|component| !digests.contains(&wanted.digest(**component))) {
            // A kubelet may never act on a manifest that was replaced between its own start and its first contact with the API.
            Some(component) if began.elapsed() > apply.stall_timeout / 2 && !has_restarted_kubelet.replace(true) => {
                let mut change = Change::default();
                change.stop(layout::KUBELET).start(layout::KUBELET);
                apply.send(&host.name, change).await?;
                Ok(Some(format!("restarted the kubelet, because the new {} does not listen", component.name())))
            }
            Some(component) => Ok(Some(format!("the new {} does not listen yet", component.name()))),
            None => api.require_ready().await.map(|()| None),
        }
    })
    .await
}

async fn settle(apply: &Apply<'_>, host: &HostName, running: &ControlPlane) -> Result<()> {
    let marker = Marker { control_plane: Some(running.clone()), ..read_marker(apply, host).await? };
    let mut change = Change::default();
    change.file(marker.file()?).sync().remove_tree(layout::PREVIOUS_CONTROL_PLANE);
    apply.send(host, change).await
}

pub async fn stop(apply: &Apply<'_>, host: &HostName) -> Result<()> {
    // What an interrupted change has kept would start an API server with the data from before the restore.
    let mut change = Change::default();
    change.remove_tree(layout::PREVIOUS_CONTROL_PLANE);
    apply.send(host, change).await?;
    let script = Script::new("stop the control plane", include_str!("stop.sh"));
    apply.observer.fleet.host(host)?.run(script.args(Component::ALL.map(Component::manifest))).await.map(drop)
}
