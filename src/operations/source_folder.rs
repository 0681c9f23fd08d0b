//! A folder with all that an inventory needs: `quorate download` fills it, and `--source` uses it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{File, Permissions},
    io::{self, Read},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use tokio::task::block_in_place;

use crate::{
    artifact::{Image, Source},
    calico,
    error::{Error, ErrorId, Result},
    etcd::{self, Version},
    host::{Arch, BinDir},
    inventory::{CalicoMode, Cluster},
    kubernetes::release::{self, Release},
    report::Report,
    storage::{PendingFile, cannot},
};

const ETCD: &str = "etcd";
const KUBERNETES: &str = "kubernetes";
const CALICO: &str = "calico";

/// Takes every release from `folder`.
pub fn use_as_source(cluster: &mut Cluster, folder: &Path) -> Result<()> {
    if !folder.join(ETCD).is_dir() {
        let error = Error::usage(ErrorId::Usage, format!("--source: {} has no folder {ETCD}", folder.display()));
        return Err(error.help("name a folder that `quorate download` has filled"));
    }
    cluster.etcd.source = Source::Local(folder.join(ETCD));
    cluster.kubernetes.source = Source::Local(folder.join(KUBERNETES));
    cluster.calico.source = Some(folder.join(CALICO)).filter(|calico| calico.is_dir()).or(cluster.calico.source.take());
    Ok(())
}

/// What a folder gets for each processor.
pub struct Collection<'a> {
    cluster: &'a Cluster,
    pub etcd_version: Version,
    pub kubernetes_version: Option<semver::Version>,
    pub programs: BTreeMap<Arch, (etcd::Release, Option<Release>)>,
    calico_manifest: Option<String>,
    pub images: BTreeSet<Image>,
}

impl<'a> Collection<'a> {
    /// Gets the programs and the manifest onto the controller. With no `arches`, it takes each processor that the sources
    /// have.
    pub async fn obtain(cluster: &'a Cluster, arches: &[Arch], report: &Report) -> Result<Self> {
        let etcd_version = match cluster.etcd.version {
            Some(version) => version,
            None => etcd::Release::version_in(&cluster.etcd.source).await?.unwrap_or(Version::DEFAULT),
        };
        let kubernetes_version =
            cluster.kubernetes.install.then(|| release::version(&cluster.kubernetes)).transpose()?;
        let has_manifest = cluster.calico.mode == CalicoMode::Kubernetes;
        let calico_manifest =
            has_manifest.then(|| block_in_place(|| calico::source::obtain_manifest(&cluster.calico))).transpose()?;
        let (programs, images) = Default::default();
        let mut collection = Self { cluster, etcd_version, kubernetes_version, programs, calico_manifest, images };

        let mut lacking = Vec::new();
        for &arch in if arches.is_empty() { &Arch::ALL } else { arches } {
            match collection.add_programs(arch, report).await {
                Err(error)
                    if arches.is_empty() && matches!(error.id, ErrorId::EtcdSource | ErrorId::KubernetesSource) =>
                {
                    lacking.push((arch, error))
                }
                outcome => outcome?,
            }
        }
        for (arch, error) in lacking {
            if collection.programs.is_empty() {
                return Err(error);
            }
            report.warn(format!("the folder gets nothing for {arch}: {}", error.message));
        }
        collection.list_images()?;
        Ok(collection)
    }

    async fn add_programs(&mut self, arch: Arch, report: &Report) -> Result<()> {
        let etcd = etcd::Release::obtain(&self.cluster.etcd.source, self.etcd_version, arch, report).await?;
        let obtain = |version| release::obtain(&self.cluster.kubernetes.source, version, arch, report);
        self.programs.insert(arch, (etcd, self.kubernetes_version.as_ref().map(obtain).transpose()?));
        Ok(())
    }

    fn list_images(&mut self) -> Result<()> {
        let Some(version) = &self.kubernetes_version else { return Ok(()) };
        let kubeadms = self.programs.values().filter_map(|(_, release)| release.as_ref()?.programs.get("kubeadm"));
        let registry = self.cluster.kubernetes.registry.as_deref();
        self.images.extend(release::images(kubeadms.map(PathBuf::as_path), version, registry)?);
        if let Some(manifest) = &self.calico_manifest {
            self.images.extend(calico::source::images(manifest, self.cluster.calico.registry.as_deref())?);
        }
        Ok(())
    }

    /// Pulls the images that `folder` lacks, and copies the rest there. Each file appears only once it is complete.
    pub fn save(&self, folder: &Path, report: &Report) -> Result<()> {
        for (&arch, (etcd, kubernetes)) in &self.programs {
            report.phase(format!("copy the programs for {arch}"));
            let of_etcd = folder.join(ETCD).join(arch.to_string());
            etcd.programs.iter().try_for_each(|(name, from)| copy(from, &of_etcd.join(name)))?;
            if let Some((release, version)) = kubernetes.as_ref().zip(self.kubernetes_version.as_ref()) {
                let to = folder.join(KUBERNETES).join(arch.to_string());
                release.programs.iter().try_for_each(|(name, from)| copy(from, &to.join(name)))?;
                release.cni_plugins.iter().try_for_each(|(name, from)| copy(from, &to.join("cni").join(name)))?;
                write(format!("{version}\n").as_bytes(), &to.join(release::VERSION_FILE), 0o644)?;
                self.save_images(&folder.join(KUBERNETES), arch, report)?;
            }
        }
        self.save_calico(&folder.join(CALICO))
    }

    fn save_images(&self, kubernetes: &Path, arch: Arch, report: &Report) -> Result<()> {
        let to = kubernetes.join(arch.to_string()).join("images");
        for archive in release::image_archives(&self.cluster.kubernetes.source, arch) {
            copy(&archive.path, &to.join(&archive.name))?;
        }
        let saved = release::image_archives(&Source::Local(kubernetes.into()), arch);
        let saved: BTreeSet<String> = saved.iter().flat_map(release::ImageArchive::images).collect();
        let mut missing = self.images.iter().filter(|image| !saved.contains(&image.to_string()));
        missing.try_for_each(|image| image.pull(arch, &to.join(image.archive_name()), report))
    }

    fn save_calico(&self, to: &Path) -> Result<()> {
        let calico = &self.cluster.calico;
        if let Some(manifest) = &self.calico_manifest {
            return write(manifest.as_bytes(), &to.join(calico::source::manifest_name(calico.datastore)), 0o644);
        }
        let Some(source) = calico.source.as_ref().filter(|_| calico.mode == CalicoMode::Host) else { return Ok(()) };
        calico::source::require_programs(source)?;
        calico::layout::programs(&BinDir::default())
            .iter()
            .try_for_each(|(name, _)| copy(&source.join(name), &to.join(name)))
    }
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    let mode = if to.extension().is_some_and(|extension| extension == "tar") { 0o644 } else { 0o755 };
    write(File::open(from).map_err(|error| cannot("read", from, &error))?, to, mode)
}

fn write(mut content: impl Read, to: &Path, mode: u32) -> Result<()> {
    let file = PendingFile::create(to)?;
    let written = file.handle().and_then(|mut out| {
        io::copy(&mut content, &mut out).and_then(|_| out.set_permissions(Permissions::from_mode(mode)))
    });
    written.map_err(|error| cannot("write", to, &error))?;
    file.commit()
}
