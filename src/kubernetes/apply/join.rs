//! Runs kubeadm on a host and watches it. kubeadm runs in a unit of its own, so it outlasts a lost connection, and a
//! later run finds it there and waits for it.

use std::time::Instant;

use super::{
    crash_loop::{self, CrashLoops},
    install, kubelet, publish, read_marker, wait,
};
use crate::{
    apply::Apply,
    error::{Error, ErrorId, Result},
    host::{Change, File, Host},
    kubernetes::{
        Api, EtcdAccess, Keys, Marker, NodeSpec, Spec,
        config::{self, KubeadmConfig},
        evidence, layout,
        release::ImageArchive,
    },
    report::duration,
    ssh::Script,
};

/// The first control plane runs these phases for the whole cluster.
const SHARED_PHASES: [&str; 3] = ["upload-config", "bootstrap-token", "addon"];

pub async fn join(apply: &Apply<'_>, spec: &Spec, node: &NodeSpec, images: &[ImageArchive]) -> Result<()> {
    let (host, mut marker) = (apply.observer.fleet.host(&node.host)?, read_marker(apply, &node.host).await?);
    let etcd = apply.observer.peek(EtcdAccess::current);
    marker.kubelet = Some(spec.kubelet(node, etcd.generation));
    marker.control_plane = node.is_control_plane().then(|| spec.control_plane(node, etcd, apply.now()));
    apply.send(&node.host, files(apply, spec, node, &marker, images.is_empty())?).await?;

    let skipped = format!("--skip-phases={}", skipped_phases(spec, &marker).join(","));
    let command: &[&str] = if node.is_control_plane() { &["init", "--skip-token-print", &skipped] } else { &["join"] };
    host.run(Script::new("start kubeadm", include_str!("kubeadm-start.sh")).args(command)).await?;
    if !images.is_empty() {
        install::load_images(apply, host, images, &mut marker).await?;
        let mut change = Change::default();
        change.file(marker.file()?);
        apply.send(&node.host, change).await?;
    }
    if let Err(error) = watch(apply, host).await {
        return Err(explain(host, spec, node, error).await);
    }
    if marker.is_first {
        let api = Api::on(apply.observer, &node.host, node.ip)?;
        // An API server that kubeadm has seen healthy may still exit, and be started again by its kubelet.
        wait::retry(apply, async || {
            publish::delete_own_tokens(&api).await?;
            publish::record_digests(&api, &spec.shared_digests(&spec.version)).await
        })
        .await?;
    }
    Ok(())
}

/// Returns true if a control plane's kubelet gets its kubeconfig from quorate. kubeadm would tie that kubelet to the API
/// server beside it. Behind the proxy, the kubelet outlasts that server.
fn replaces_kubelet_kubeconfig(spec: &Spec) -> bool {
    spec.settings.endpoint.is_none()
}

fn skipped_phases(spec: &Spec, marker: &Marker) -> Vec<&'static str> {
    let mut phases = vec!["show-join-command"];
    if !marker.is_first {
        phases.extend(SHARED_PHASES);
    }
    // This phase restarts the kubelet to point its kubeconfig at the certificate that it renews. Ours points there already.
    if replaces_kubelet_kubeconfig(spec) {
        phases.push("kubelet-finalize");
    }
    phases
}

fn files(apply: &Apply<'_>, spec: &Spec, node: &NodeSpec, marker: &Marker, pulls_images: bool) -> Result<Change> {
    let (keys, mut change) = (Keys(&apply.observer.keyring.folder), Change::default());
    if !node.is_control_plane() || replaces_kubelet_kubeconfig(spec) {
        let kubeconfig = keys.kubelet_kubeconfig(&kubelet::user_name(node), spec.endpoint(), apply.now())?;
        change.file(File::private(layout::DISCOVERY, "root", kubeconfig));
    }
    if let Some(control_plane) = &marker.control_plane {
        let config = KubeadmConfig::for_control_plane(spec, node, control_plane);
        let config = if pulls_images { config } else { config.without_pulls() };
        for file in keys.control_plane_files()?.into_iter().chain([config::coredns_patch()]) {
            change.file(file);
        }
        change.file(config.file(&spec.overrides)?);
    } else {
        change.file(KubeadmConfig::for_joining(spec, node).file(&spec.overrides)?);
    }
    // A kubelet that finds a certificate need not wait for the controller manager to sign one. And kubelet.conf can name
    // the certificate that the kubelet renews only if that file exists.
    kubelet::add_certificate_to_change(apply, &mut change, node)?;
    change.file(marker.file()?);
    Ok(change)
}

/// Waits until kubeadm has ended well. The wait ends early if the kubelet or a pod of the control plane keeps exiting.
async fn watch(apply: &Apply<'_>, host: &Host) -> Result<()> {
    let failed = |message: String| Err(Error::failed(ErrorId::Kubeadm, message).on(&host.name));
    let script = [include_str!("kubeadm-watch.sh"), crash_loop::SCRIPT].concat();
    let (mut crash_loops, mut last, mut last_progress) = (CrashLoops::default(), String::new(), Instant::now());
    loop {
        let report = host.run(Script::new("watch kubeadm", script.clone())).await?;
        let field = |name: &str| report.lines().find_map(|line| line.strip_prefix(name));
        match field("state ") {
            Some("joined") => return Ok(()),
            Some("running") => apply.progress(Some(&host.name), field("said ").unwrap_or_default().trim()),
            Some(_) | None => return failed("kubeadm has failed".into()),
        }
        if let Some(program) = crash_loops.find(&report) {
            return failed(format!("{program} keeps exiting"));
        }
        if report != last {
            (last, last_progress) = (report, Instant::now());
        } else if last_progress.elapsed() > apply.stall_timeout {
            return failed(format!("kubeadm has made no progress in {}", duration(apply.stall_timeout)));
        }
    }
}

/// Stops kubeadm, and adds to `error` what kubeadm, the kubelet and the pods have last said, and which ports are shut.
async fn explain(host: &Host, spec: &Spec, node: &NodeSpec, mut error: Error) -> Error {
    let said = host.run(Script::new("stop kubeadm", include_str!("kubeadm-stop.sh"))).await.unwrap_or_default();
    error.details.extend(said.lines().map(|line| ("kubeadm".into(), format!("{:.400}", line.trim()))));
    error.details.extend(evidence::gather(host, &spec.endpoints_to_probe(node)).await);
    error.help(format!(
        "fix the cause that these lines show, then run `quorate up` again; all that kubeadm said is in /run/quorate-kubeadm.log on {}",
        host.name
    ))
}
