//! Restarts a kubelet with other settings or programs, and goes back if its node does not return. The node's containers
//! keep running meanwhile.

use std::{
    cell::Cell,
    collections::BTreeSet,
    time::{Duration, Instant},
};

use futures::future::OptionFuture;

use super::{api_server, install, previous, read_marker, run_phase, wait};
use crate::{
    apply::Apply,
    error::{Error, ErrorId, Result},
    host::{BinDir, Change, File, Host},
    kubernetes::{
        Api, Keys, Marker, NodeObject, NodeSpec, User,
        api::{NODE_LEASES, NODES},
        config::KubeadmConfig,
        evidence, layout,
        object::{self, text},
        step::KubeletUpdate,
    },
    report::list,
    ssh::Script,
};

/// The files that kubeadm writes for a kubelet.
const CONFIGS: [&str; 3] =
    ["/var/lib/kubelet/config.yaml", "/var/lib/kubelet/instance-config.yaml", "/var/lib/kubelet/kubeadm-flags.env"];
/// A kubelet signs these itself when it finds none, and never renews them.
const SERVING_FILES: [&str; 2] = ["/var/lib/kubelet/pki/kubelet.crt", "/var/lib/kubelet/pki/kubelet.key"];
/// A certificate from quorate lasts as long as those that the kubelet will later ask for.
const CERTIFICATE_LIFETIME: Duration = Duration::from_secs(365 * 24 * 3600);
/// A kubelet reports before it has looked at its pods, and some bad settings end it only then.
const SETTLING: Duration = Duration::from_secs(3);

pub fn user_name(node: &NodeSpec) -> String {
    format!("system:node:{}", node.host.node_name())
}

fn user(name: &str) -> User<'_> {
    User { name, group: Some("system:nodes"), lifetime: CERTIFICATE_LIFETIME }
}

pub fn add_certificate_to_change(apply: &Apply<'_>, change: &mut Change, node: &NodeSpec) -> Result<()> {
    let issued = Keys(&apply.observer.keyring.folder).certificate_with_key(&user(&user_name(node)), apply.now())?;
    change.file(File::private(layout::ISSUED_KUBELET_CERTIFICATE, "root", issued.expose()));
    change.link(layout::ISSUED_KUBELET_CERTIFICATE, layout::KUBELET_CERTIFICATE);
    Ok(())
}

pub async fn update(apply: &Apply<'_>, step: &KubeletUpdate) -> Result<()> {
    let KubeletUpdate { spec, node, .. } = step;
    let (host, old) = (apply.observer.fleet.host(&node.host)?, read_marker(apply, &node.host).await?);
    let working = match step.awaits_node {
        true => Some(Working {
            has_ready_api_server: is_api_server_ready(apply, node).await,
            ..wait::ask(apply, spec, async |api| Working::read(api, node).await).await?
        }),
        false => None,
    };
    // A kubelet of another version may start its static pods anew.
    let spares_api_server = node.is_control_plane() && step.from.version != step.to.version && !step.is_alone;
    if spares_api_server {
        api_server::leave(apply, spec, node).await?;
    }
    let mut new = Marker { kubelet: Some(step.to.clone()), ..old.clone() };
    let change = files(apply, host, step, &mut new).await?;
    previous::save(host, layout::PREVIOUS_KUBELET, CONFIGS).await?;
    let restarted = async {
        apply.send(&node.host, change).await?;
        run_phase(host, &["kubelet-start"]).await?;
        await_node(apply, host, step, working.as_ref()).await
    };
    if let Err(mut error) = restarted.await {
        error.details.extend(evidence::gather(host, &spec.endpoints_to_probe(node)).await);
        let undone = go_back(apply, host, step, &old, working.as_ref()).await;
        return Err(previous::with_outcome(error, host, undone, step.from.generation != step.to.generation));
    }
    settle(apply, host, &new).await?;
    if spares_api_server {
        api_server::come_back(apply, spec, node).await;
    }
    // A Node that is newer than a restored snapshot has just registered again, without its label and its taint.
    if node.is_control_plane() && working.is_some_and(|working| !working.is_registered) {
        run_phase(host, &["mark-control-plane"]).await?;
    }
    Ok(())
}

/// Notes a new sandbox image in `marker`.
async fn files(apply: &Apply<'_>, host: &Host, step: &KubeletUpdate, marker: &mut Marker) -> Result<Change> {
    let (mut change, bin_dir) = (Change::default(), apply.observer.bin_dir(&host.name));
    change.file(KubeadmConfig::for_kubelet(&step.spec, &step.node, &step.to).file(&step.to.overrides)?);
    if step.renews_certificate {
        add_certificate_to_change(apply, &mut change, &step.node)?;
        for path in SERVING_FILES {
            change.remove(path);
        }
    }
    if !step.replaces_programs {
        // An upgrade that was interrupted may have left programs that the marker does not know of.
        if !host.files([layout::PREVIOUS_KUBELET]).await?.is_empty() {
            restore_programs(&mut change, marker, &bin_dir);
        }
        return Ok(change);
    }
    let release = install::release(apply, &step.node, &step.to.version)?;
    change.keep_previous();
    let is_replaced = |name: &&str| step.runtime.is_some() || !layout::RUNTIME_PROGRAMS.contains(name);
    let programs = install::programs(&release, running_programs(marker).filter(is_replaced), &bin_dir);
    apply.add_programs(&mut change, &host.name, &programs).await?;
    change.require_version(&bin_dir.join("kubelet"), &format!("v{}", step.to.version));
    if marker.owns_containerd {
        // Other programs, such as those for a GPU, edit this config too. So only the image is replaced in it.
        let image = install::sandbox_image(host, &step.spec, &step.to.version).await?;
        let config = host.files([layout::CONTAINERD_CONFIG]).await?.into_values().next();
        if let (Some(config), Some(earlier)) = (config, marker.sandbox_image.replace(image.clone())) {
            let quoted = |image: &str| format!("\"{image}\"");
            change.file(File { content: config.content.replace(&quoted(&earlier), &quoted(&image)), ..config });
        }
    }
    restart_runtime(&mut change, marker);
    Ok(change)
}

async fn go_back(
    apply: &Apply<'_>,
    host: &Host,
    step: &KubeletUpdate,
    old: &Marker,
    working: Option<&Working>,
) -> Result<bool> {
    apply.progress(Some(&host.name), "going back to the earlier settings");
    previous::restore(host, layout::PREVIOUS_KUBELET).await?;
    let mut change = Change::default();
    change.stop(layout::KUBELET);
    if step.replaces_programs {
        restore_programs(&mut change, old, &apply.observer.bin_dir(&host.name));
    }
    change.start(layout::KUBELET);
    apply.send(&host.name, change).await?;
    await_node(apply, host, step, working).await?;
    settle(apply, host, old).await.map(|()| true)
}

async fn settle(apply: &Apply<'_>, host: &Host, marker: &Marker) -> Result<()> {
    host.run(Script::new("sync the kubelet's files", "sync -f /var/lib/kubelet")).await?;
    let mut change = Change::default();
    change.file(marker.file()?).sync();
    for path in replaceable_files(marker, &apply.observer.bin_dir(&host.name)) {
        change.drop_previous(&path);
    }
    change.remove_tree(layout::PREVIOUS_KUBELET);
    apply.send(&host.name, change).await
}

fn running_programs(marker: &Marker) -> impl Iterator<Item = &'static str> {
    marker.programs().filter(|name| !layout::TOOLS.contains(name))
}

fn replaceable_files(marker: &Marker, bin_dir: &BinDir) -> impl Iterator<Item = String> {
    running_programs(marker)
        .map(|program| bin_dir.join(program))
        .chain(marker.owns_containerd.then(|| layout::CONTAINERD_CONFIG.into()))
}

fn restore_programs(change: &mut Change, marker: &Marker, bin_dir: &BinDir) {
    for path in replaceable_files(marker, bin_dir) {
        change.restore_previous(&path);
    }
    restart_runtime(change, marker);
}

fn restart_runtime(change: &mut Change, marker: &Marker) {
    if marker.owns_containerd {
        change.stop(layout::CONTAINERD).start_and_wait_briefly(layout::CONTAINERD);
    }
}

/// What works on a node, and so must work again after its kubelet has restarted.
struct Working {
    is_registered: bool,
    is_ready: bool,
    has_ready_api_server: bool,
    ready_pods: BTreeSet<String>,
    unready_pods: BTreeSet<String>,
}

impl Working {
    async fn read(api: &Api, node: &NodeSpec) -> Result<Self> {
        let object = api.get(&format!("{NODES}/{}", node.host.node_name())).await?;
        let pods = api.pods_on(&node.host).await?;
        let pods =
            pods.iter().filter(|pod| text(pod, "/status/phase") == Some("Running") && !object::is_terminating(pod));
        let names =
            |is_ready| pods.clone().filter(|pod| object::is_ready(pod) == is_ready).map(object::full_name).collect();
        Ok(Self {
            is_registered: object.is_some(),
            is_ready: object.is_some_and(|object| NodeObject::parse(&object).is_ready()),
            has_ready_api_server: false,
            ready_pods: names(true),
            unready_pods: names(false),
        })
    }

    fn what_lags_behind(&self, before: &Self) -> Option<String> {
        let pods = list(self.unready_pods.intersection(&before.ready_pods));
        match self {
            Self { is_registered: false, .. } => Some("the node has not registered".into()),
            Self { is_ready: false, .. } if before.is_ready => Some("the node is not Ready".into()),
            _ => (!pods.is_empty()).then(|| format!("these pods are not ready again: {pods}")),
        }
    }
}

async fn is_api_server_ready(apply: &Apply<'_>, node: &NodeSpec) -> bool {
    let api = Api::on(apply.observer, &node.host, node.ip).ok().filter(|_| node.is_control_plane());
    OptionFuture::from(api.as_ref().map(Api::require_ready)).await.is_some_and(|answer| answer.is_ok())
}

/// A Node stays Ready while its kubelet is away. Only its Lease, which has the host's own time, shows the new kubelet.
async fn await_node(apply: &Apply<'_>, host: &Host, step: &KubeletUpdate, before: Option<&Working>) -> Result<()> {
    let Some(before) = before else { return Ok(()) };
    let started = host.run(Script::new("read the clock", "date -u +%Y-%m-%dT%H:%M:%S.%N")).await?;
    let (lease, first_report) = (format!("{NODE_LEASES}/{}", step.node.host.node_name()), Cell::new(None));
    let check = async |api: &Api| {
        let lease = api.get(&lease).await?;
        if lease.as_ref().and_then(|lease| text(lease, "/spec/renewTime")).is_none_or(|time| time < started.trim()) {
            return Ok(Some("the kubelet has not reported".into()));
        }
        let since = first_report.get().unwrap_or_else(Instant::now);
        first_report.set(Some(since));
        let lag = Working::read(api, &step.node).await?.what_lags_behind(before);
        // The API shows late that the new kubelet has restarted the API server beside it.
        if before.has_ready_api_server && lag.is_none() && !is_api_server_ready(apply, &step.node).await {
            return Ok(Some("its API server is not ready".into()));
        }
        Ok(lag.or((since.elapsed() < SETTLING).then(|| "the kubelet is starting".into())))
    };
    let failure = Error::failed(ErrorId::NodeNotReady, "the node does not come back");
    wait::on_host(apply, &host.name, failure, async || wait::ask(apply, &step.spec, &check).await).await
}
