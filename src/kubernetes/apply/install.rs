//! Puts the programs, units and images of a node on its host.

use futures::future::OptionFuture;
use semver::Version;
use serde_json::json;

use super::LONG_WORK;
use crate::{
    apply::Apply,
    artifact::Origin,
    error::{Error, ErrorId, Result},
    host::{BinDir, Change, File, Host, HostName},
    inventory::Downloads,
    kubernetes::{
        Keys, Marker, Node, NodeSpec, layout,
        release::{self, ImageArchive, Release},
        spec::Spec,
        step::{Install, Programs},
    },
    ssh::Script,
    templates::render,
    transfer::Wanted,
};

pub fn release(apply: &Apply<'_>, node: &NodeSpec, version: &Version) -> Result<Release<Origin>> {
    let (cluster, arch) = (&apply.observer.cluster, apply.arch(&node.host)?);
    let downloads = release::downloads(&cluster.kubernetes.source, version, arch)?;
    if cluster.downloads == Downloads::Controller || downloads.is_empty() {
        return release::obtain(&cluster.kubernetes.source, version, arch, apply.report).map(Release::on_controller);
    }
    let release = Release::in_downloads(&downloads);
    apply.transfers.expect(&node.host, downloads);
    Ok(release)
}

/// Returns the origin and the path on the host of each of these programs.
pub fn programs<'a>(
    release: &'a Release<Origin>,
    names: impl Iterator<Item = &'static str>,
    bin_dir: &BinDir,
) -> Vec<(&'a Origin, String)> {
    names.filter_map(|name| Some((release.programs.get(name)?, bin_dir.join(name)))).collect()
}

pub async fn install(apply: &Apply<'_>, step: &Install) -> Result<()> {
    let (name, host) = (&step.node.host, apply.observer.fleet.host(&step.node.host)?);
    let bin_dir = apply.observer.bin_dir(name);
    let mut present = Node::read(host, &bin_dir).await?;
    if step.is_first && present.has_joined {
        let mut change = Change::default();
        change.remove(layout::JOINED);
        apply.send(name, change).await?;
        present.has_joined = false;
    }
    let mut marker = marker(apply, step, &present)?;
    if let Some((programs, version)) = &step.programs {
        if marker.version != *version {
            // An archive of another version may have the same name and size.
            marker.images.clear();
        }
        marker.version = version.clone();
        let release = release(apply, &step.node, version)?;
        let change = match programs {
            Programs::All => all_programs(apply, name, &release, &mut marker, &present).await?,
            Programs::Tools => tools(apply, name, &release, &marker).await?,
        };
        apply.send(name, change).await?;
    }
    if !present.has_joined || marker.sandbox_image.is_none() {
        marker.sandbox_image = Some(sandbox_image(host, &step.spec, &marker.version).await?);
    }
    apply.send(name, services(step, &marker, &present, &bin_dir)?).await?;
    host.run(Script::new("start containerd", include_str!("start.sh")).arg(layout::SYSCTLS)).await?;
    load_images(apply, host, &step.images, &mut marker).await?;
    let mut change = Change::default();
    change.file(marker.file()?);
    if present.has_joined {
        change.start(layout::KUBELET);
    }
    apply.send(name, change).await
}

fn marker(apply: &Apply<'_>, Install { spec, node, is_first, .. }: &Install, present: &Node) -> Result<Marker> {
    let earlier = present.marker.as_ref();
    Ok(Marker {
        ca: Keys(&apply.observer.keyring.folder).authority(apply.now())?.certificate().fingerprint(),
        version: earlier.map_or(&spec.version, |marker| &marker.version).clone(),
        name: present.joined().map_or_else(|| node.host.node_name(), |marker| marker.name.clone()),
        roles: node.roles.clone(),
        ip: node.ip,
        is_first: *is_first || earlier.is_some_and(|marker| marker.is_first),
        owns_containerd: earlier
            .map_or(!present.units.contains_key(layout::CONTAINERD), |marker| marker.owns_containerd),
        sandbox_image: earlier.and_then(|marker| marker.sandbox_image.clone()),
        images: earlier.map(|marker| marker.images.clone()).unwrap_or_default(),
        cni_plugins: earlier.map(|marker| marker.cni_plugins.clone()).unwrap_or_default(),
        control_plane: earlier.and_then(|marker| marker.control_plane.clone()),
        kubelet: earlier.and_then(|marker| marker.kubelet.clone()),
    })
}

/// Notes the new CNI plugins in `marker`.
async fn all_programs(
    apply: &Apply<'_>,
    host: &HostName,
    release: &Release<Origin>,
    marker: &mut Marker,
    present: &Node,
) -> Result<Change> {
    // Another runtime on the host may depend on the plugins that are there.
    let plugins: Vec<_> = release.cni_plugins.iter().filter(|(name, _)| !present.cni_plugins.contains(*name)).collect();
    marker.cni_plugins.extend(plugins.iter().map(|(name, _)| (*name).clone()));
    // The marker goes first, so that after a kill all that follows it is known to be quorate's.
    let (mut change, bin_dir) = (Change::default(), apply.observer.bin_dir(host));
    change.file(Marker { sandbox_image: None, ..marker.clone() }.file()?);
    let mut wanted = programs(release, marker.programs(), &bin_dir);
    wanted.extend(plugins.into_iter().map(|(name, origin)| (origin, layout::cni_plugin(name))));
    apply.add_programs(&mut change, host, &wanted).await?;
    change.require_version(&bin_dir.join("kubelet"), &format!("v{}", marker.version));
    Ok(change)
}

async fn tools(apply: &Apply<'_>, host: &HostName, release: &Release<Origin>, marker: &Marker) -> Result<Change> {
    let (tools, mut change) = (marker.programs().filter(|name| layout::TOOLS.contains(name)), Change::default());
    apply.add_programs(&mut change, host, &programs(release, tools, &apply.observer.bin_dir(host))).await?;
    change.file(marker.file()?);
    Ok(change)
}

/// Asks kubeadm for its pause image. containerd's own default may be another tag, which it would have to pull.
pub async fn sandbox_image(host: &Host, spec: &Spec, version: &Version) -> Result<String> {
    let script = Script::new("list kubeadm's images", r#"exec "$@" 2>/dev/null"#)
        .args(["kubeadm", "config", "images", "list"])
        .arg(format!("--kubernetes-version=v{version}"))
        .args(spec.settings.registry.iter().map(|registry| format!("--image-repository={registry}")));
    let images = host.run(script).await?;
    let pause = images.lines().find(|image| image.contains("/pause:")).map(str::to_owned);
    pause.ok_or_else(|| Error::failed(ErrorId::Kubeadm, "kubeadm lists no pause image").on(&host.name))
}

fn services(Install { spec, node, .. }: &Install, marker: &Marker, present: &Node, bin_dir: &BinDir) -> Result<Change> {
    let mut change = Change::default();
    let unit = |name: &str, text: &str| File::public(layout::unit_file(name), text);
    let facts = json!({"ipv6": spec.settings.pod_cidr.addr().is_ipv6(), "control_plane": node.is_control_plane()});
    change.file(File::public(
        layout::SYSCTLS,
        render(include_str!("../../../templates/kubernetes-sysctl.conf"), &facts)?,
    ));
    let folder = json!({"bin_dir": bin_dir.as_str(), "is_on_path": bin_dir.is_default()});
    change.file(unit(layout::KUBELET, &render(include_str!("../../../templates/kubelet.service"), &folder)?));
    if marker.owns_containerd {
        change.file(unit(layout::CONTAINERD, &render(include_str!("../../../templates/containerd.service"), &folder)?));
    }
    if marker.owns_containerd && !present.has_joined {
        let config = render(
            include_str!("../../../templates/containerd.toml"),
            &json!({"sandbox_image": marker.sandbox_image}),
        )?;
        change.file(File::public(layout::CONTAINERD_CONFIG, config));
        // containerd may have been started with another sandbox image by a run that failed.
        if present.marker.as_ref().is_some_and(|earlier| earlier.sandbox_image != marker.sandbox_image) {
            change.stop(layout::CONTAINERD);
        }
    }
    if let Some(targets) = spec.proxy_targets_file(node) {
        change.file(File::public(layout::PROXY_TARGETS, targets));
        change.file(File::public(layout::PROXY_SCRIPT, include_str!("../../../templates/api-proxy.sh")));
        change.file(unit(layout::PROXY, include_str!("../../../templates/quorate-api-proxy.service")));
        change.file(unit(layout::PROXY_SOCKET, include_str!("../../../templates/quorate-api-proxy.socket")));
        change.enable(layout::PROXY_SOCKET);
    }
    change.enable(layout::KUBELET).enable(layout::CONTAINERD).reload_units();
    if spec.settings.endpoint.is_none() {
        change.start(layout::PROXY_SOCKET);
    }
    Ok(change)
}

/// Loads the archives, and notes them in `marker`, which the caller writes.
pub async fn load_images(apply: &Apply<'_>, host: &Host, archives: &[ImageArchive], marker: &mut Marker) -> Result<()> {
    let origins: Vec<Origin> = archives.iter().map(|archive| Origin::File(archive.path.clone())).collect();
    let wanted: Vec<Wanted> = origins.iter().map(|origin| (origin, None)).collect();
    // Each archive is on its way while the one before it is loaded.
    let mut loading = None;
    for (archive, next) in archives.iter().zip(wanted.chunks(1)) {
        let delivery = apply.transfers.deliver(&host.name, next, &wanted);
        let (loaded, delivered) = futures::join!(OptionFuture::from(loading.take()), delivery);
        loaded.transpose()?;
        loading = Some(load_archive(apply, host, archive, delivered?.concat(), marker.owns_containerd));
    }
    OptionFuture::from(loading).await.transpose()?;
    marker.images.extend(archives.iter().map(|archive| (archive.name.clone(), archive.bytes)));
    Ok(())
}

/// A pin keeps the kubelet from deleting the images when the disk fills up, because they cannot be pulled again. The
/// host's own containerd may be too old to set one.
async fn load_archive(apply: &Apply<'_>, host: &Host, archive: &ImageArchive, path: String, pin: bool) -> Result<()> {
    const IMPORT: &str = r#"exec <"$1"; shift; exec ctr --namespace k8s.io images import --local "$@" - >/dev/null"#;
    apply.progress(Some(&host.name), format!("loading {}", archive.name));
    let script = Script::new("load an image archive", IMPORT).arg(path);
    let script = script.args(pin.then_some("--label=io.cri-containerd.pinned=pinned"));
    host.run(script.timeout(LONG_WORK)).await.map(drop).map_err(|error| {
        error.detail("archive", archive.path.display().to_string()).help("replace that archive in kubernetes.source")
    })
}
