//! Runs kubeadm on a host and watches it. kubeadm runs in a unit of its own, so it outlasts a lost connection, and a
//! later run finds it there and waits for it.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{evidence, install, read_marker};
use crate::{
    apply::Apply,
    error::{Error, ErrorId, Result},
    host::{Change, File, Host},
    kubernetes::{
        Api, EtcdAccess, Keys, Marker, User,
        api::SYSTEM_NAMESPACE,
        layout,
        object::text,
        release::ImageArchive,
        spec::{NodeSpec, Spec},
    },
    report::duration,
    ssh::Script,
};

/// The first control plane runs these phases for the whole cluster.
const SHARED_PHASES: &str = "upload-config,bootstrap-token,addon,";
/// A worker's first certificate lasts as long as those that its kubelet will later ask for.
const KUBELET_LIFETIME: Duration = Duration::from_secs(365 * 24 * 3600);
/// A program that has been restarted this often since kubeadm began is in a crash loop.
const CRASH_LOOP: u64 = 3;

pub async fn join(apply: &Apply<'_>, spec: &Spec, node: &NodeSpec, images: &[ImageArchive]) -> Result<()> {
    let (host, mut marker) = (apply.observer.fleet.host(&node.host)?, read_marker(apply, &node.host).await?);
    let is_first = marker.is_first;
    apply.send(&node.host, files(apply, spec, node, &mut marker, images.is_empty())?).await?;
    let skipped = format!("--skip-phases={}show-join-command", if is_first { "" } else { SHARED_PHASES });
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
    if is_first { delete_expired_tokens(&Api::on(apply.observer, &node.host, node.ip)?).await } else { Ok(()) }
}

fn files(apply: &Apply<'_>, spec: &Spec, node: &NodeSpec, marker: &mut Marker, pulls_images: bool) -> Result<Change> {
    let (keys, mut change) = (Keys(&apply.observer.keyring.folder), Change::default());
    if node.is_control_plane() {
        let etcd = apply.observer.peek(EtcdAccess::current);
        for file in keys.control_plane_files()? {
            change.file(file);
        }
        change.file(File::private(layout::NODE_CONFIG, "root", spec.init_config(node, &etcd, pulls_images)?));
        change.file(File::public(layout::COREDNS_PATCH, include_str!("../../../templates/coredns-patch.yaml")));
        marker.etcd = Some(etcd);
        change.file(marker.file()?);
    } else {
        let name = format!("system:node:{}", node.host.node_name());
        let user = User { name: &name, group: Some("system:nodes"), lifetime: KUBELET_LIFETIME };
        let kubeconfig = keys.kubeconfig(&user, &[("kubernetes".into(), spec.endpoint())], apply.now())?;
        change.file(File::private(layout::DISCOVERY, "root", kubeconfig.expose()));
        change.file(File::private(layout::NODE_CONFIG, "root", spec.join_config(node)?));
        // A kubelet that finds a certificate registers at once, without waiting for the controller manager to sign one.
        let first = keys.certificate_with_key(&user, apply.now())?;
        change.file(File::private(layout::FIRST_KUBELET_CERTIFICATE, "root", first.expose()));
        change.link(layout::FIRST_KUBELET_CERTIFICATE, layout::KUBELET_CERTIFICATE);
    }
    Ok(change)
}

/// Waits until kubeadm has ended well. The wait ends early if the kubelet or a pod of the control plane keeps exiting.
async fn watch(apply: &Apply<'_>, host: &Host) -> Result<()> {
    let failed = |message: String| Err(Error::failed(ErrorId::Kubeadm, message).on(&host.name));
    let (mut at_first, mut last, mut last_progress) = (None, String::new(), Instant::now());
    loop {
        let report = host.run(Script::new("watch kubeadm", include_str!("kubeadm-watch.sh"))).await?;
        let field = |name: &str| report.lines().find_map(|line| line.strip_prefix(name));
        match field("state ") {
            Some("joined") => return Ok(()),
            Some("running") => apply.progress(Some(&host.name), field("said ").unwrap_or_default().trim()),
            Some(_) | None => return failed("kubeadm has failed".into()),
        }
        let restarts = restart_counts(&report);
        let at_first = at_first.get_or_insert_with(|| restarts.clone());
        let is_looping =
            |(program, count): &(&String, &u64)| **count >= CRASH_LOOP + at_first.get(*program).unwrap_or(&0);
        if let Some((program, _)) = restarts.iter().find(is_looping) {
            return failed(format!("{} keeps exiting", program.split('/').next().unwrap_or_default()));
        }
        if report != last {
            (last, last_progress) = (report, Instant::now());
        } else if last_progress.elapsed() > apply.stall_timeout {
            return failed(format!("kubeadm has made no progress in {}", duration(apply.stall_timeout)));
        }
    }
}

/// Reads the lines `restarts PROGRAM/INSTANCE COUNT`, and keeps the highest count of each.
fn restart_counts(report: &str) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::<String, u64>::new();
    for (program, count) in report.lines().filter_map(|line| line.strip_prefix("restarts ")?.split_once(' ')) {
        let highest = counts.entry(program.into()).or_default();
        *highest = count.parse().unwrap_or(0).max(*highest);
    }
    counts
}

/// Stops kubeadm, and adds to `error` what kubeadm, the kubelet and the pods have last said, and which ports are shut.
async fn explain(host: &Host, spec: &Spec, node: &NodeSpec, mut error: Error) -> Error {
    let said = host.run(Script::new("stop kubeadm", include_str!("kubeadm-stop.sh"))).await.unwrap_or_default();
    error.details.extend(said.lines().map(|line| ("kubeadm".into(), format!("{:.400}", line.trim()))));
    error.details.extend(evidence::gather(host, spec, node).await);
    error.help(format!(
        "fix the cause that these lines show, then run `quorate up` again; all that kubeadm said is in /run/quorate-kubeadm.log on {}",
        host.name
    ))
}

/// Deletes the token that `kubeadm init` cannot be kept from making. It was valid for one second.
async fn delete_expired_tokens(api: &Api) -> Result<()> {
    let secrets = format!("{SYSTEM_NAMESPACE}/secrets");
    for token in api.list(&format!("{secrets}?fieldSelector=type=bootstrap.kubernetes.io/token")).await? {
        api.delete(&format!("{secrets}/{}", text(&token, "/metadata/name").unwrap_or("none"))).await?;
    }
    Ok(())
}
