//! Gets the programs from their official releases, or from a mirror that has each under `MIRROR/HOST/PATH`.

use std::{collections::BTreeMap, fs::File, io, path::Path};

use semver::Version;

use super::{DEFAULT_VERSION, Release, Runtime, product, source_error};
use crate::{
    artifact::{Cache, Checksum, Download, Product, Url, archive, unwritable},
    error::Result,
    host::Arch,
    report::Report,
};

pub const RUNTIME: Runtime = Runtime { containerd: Version::new(2, 3, 4), runc: Version::new(1, 4, 3) };
const CNI_VERSION: Version = Version::new(1, 9, 1);

/// A file to download, with the SHA-256 of its pinned version for amd64 and for arm64.
struct Pinned(Product, [&'static str; 2]);

static KUBERNETES: [Pinned; 3] = [
    Pinned(
        product(&["kubeadm"]),
        [
            "10d054585907f2c8bb823c84f6a66b3bd2a474c3d795475f04e9a44f78650fe6",
            "6a849c07d3e1c708f5c40f1ac8be03a56124204dfc7e1931e4113634019c0dad",
        ],
    ),
    Pinned(
        product(&["kubelet"]),
        [
            "cf2562db46c48ab84cc3791540778ee7fb1a0a008529adbb434723dd02ed8b4b",
            "fd53ea3fcbd077844f50a3c67e9b52f62972a563674956bab0c0f4fb7ea37d50",
        ],
    ),
    Pinned(
        product(&["kubectl"]),
        [
            "8b8f088da2dab964f853b38464033b1be15ede2839eca751482357c45abdd05a",
            "0ecf44450ee6063bf19dd166a103ee6df4a9034455c2abce626e6eea657d73fb",
        ],
    ),
];
/// The static build also runs where glibc is older than 2.35, as on RHEL 9.
static CONTAINERD: Pinned = Pinned(
    product(&["containerd", "containerd-shim-runc-v2", "ctr"]),
    [
        "1d0eccd52471ab75e8d4645b538f73dc635f905cd2be776366eb1036a0089595",
        "ad21f456a69bca9c183a8bde892a7576d5d09ae88b3e376a47bde4a886037ab3",
    ],
);
static RUNC: Pinned = Pinned(
    product(&["runc"]),
    [
        "f6ae8efc0fa40079e1475e97cbe9d1bd3f106a28d6af78a11d9f1bd565515e60",
        "633301e2e32f8a5ad54031aab4901eb00308bec677dd15faa2751e8f9dab5ca4",
    ],
);
static CNI_PLUGINS: Pinned = Pinned(
    product(&["bandwidth", "bridge", "host-local", "loopback", "portmap", "tuning"]),
    [
        "b98f74a0f8522f0a83867178729c1aa70f2158f90c45a2ca8fa791db1c76b303",
        "56171987d3947707c3563db2f4001bccaf50fd63468611b9f3cbecb1375ee7ec",
    ],
);

pub fn obtain(mirror: Option<&str>, version: &Version, arch: Arch, report: &Report) -> Result<Release> {
    let mut release = Release { programs: BTreeMap::new(), cni_plugins: BTreeMap::new() };
    for download in downloads(mirror, version, arch)? {
        let entry = Cache::of_user(download.product)?.get_or_fill(&download.cache_key(), |folder| {
            unpack(&download, download.fetch(folder, report)?, folder).map(|()| None::<()>)
        })?;
        add_programs(&mut release, &download, |name| entry.folder.join(name));
    }
    Ok(release)
}

/// Adds the programs that `download` holds. `place` says where the program of a name is.
pub fn add_programs<T>(release: &mut Release<T>, download: &Download, place: impl Fn(&'static str) -> T) {
    let is_cni = std::ptr::eq(download.product, &CNI_PLUGINS.0);
    let programs = if is_cni { &mut release.cni_plugins } else { &mut release.programs };
    programs.extend(download.product.programs.iter().map(|name| ((*name).into(), place(name))));
}

pub fn downloads(mirror: Option<&str>, version: &Version, arch: Arch) -> Result<Vec<Download>> {
    let invalid = || source_error("kubernetes.source is not a valid URL".into());
    let download = |Pinned(product, [amd64, arm64]): &'static Pinned, path: String, is_pinned: bool| {
        let url = match mirror {
            Some(mirror) => Url::parse(mirror).map(|mirror| mirror.join(&path)),
            None => Url::parse(&format!("https://{path}")),
        };
        let url = url.ok_or_else(invalid)?;
        let pin = if arch == Arch::Amd64 { amd64 } else { arm64 };
        let checksum = if is_pinned { Checksum::Pinned(pin) } else { Checksum::InFileBeside };
        Ok(Download { product, label: url.file_name().into(), url, checksum })
    };
    let of_kubernetes = KUBERNETES.iter().map(|file| {
        let path = format!("dl.k8s.io/release/v{version}/bin/linux/{arch}/{}", file.0.programs.concat());
        download(file, path, *version == DEFAULT_VERSION)
    });
    let on_github = [
        (
            &CONTAINERD,
            "containerd/containerd",
            RUNTIME.containerd,
            format!("containerd-static-{}-linux-{arch}.tar.gz", RUNTIME.containerd),
        ),
        (&RUNC, "opencontainers/runc", RUNTIME.runc, format!("runc.{arch}")),
        (
            &CNI_PLUGINS,
            "containernetworking/plugins",
            CNI_VERSION,
            format!("cni-plugins-linux-{arch}-v{CNI_VERSION}.tgz"),
        ),
    ];
    let on_github = on_github.into_iter().map(|(file, repository, version, name)| {
        download(file, format!("github.com/{repository}/releases/download/v{version}/{name}"), true)
    });
    of_kubernetes.chain(on_github).collect()
}

/// Puts the download's programs into `folder`. A download that is no tarball is the one program itself.
fn unpack(download: &Download, mut file: File, folder: &Path) -> Result<()> {
    if archive::is_tarball(download.url.file_name()) {
        return archive::unpack(download.product, file, folder, &download.url).map(drop);
    }
    let copy = File::create(folder.join(download.product.programs.concat()));
    copy.and_then(|mut copy| io::copy(&mut file, &mut copy).and_then(|_| copy.sync_all()))
        .map_err(|error| unwritable(folder, &error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mirror_has_the_official_paths_and_is_held_to_the_same_pins() {
        let official = downloads(None, &DEFAULT_VERSION, Arch::Arm64).unwrap();
        let mirrored = downloads(Some("http://127.0.0.1/files"), &DEFAULT_VERSION, Arch::Arm64).unwrap();
        assert_eq!(official[0].url.to_string(), "https://dl.k8s.io/release/v1.36.4/bin/linux/arm64/kubeadm");
        for (official, mirrored) in official.iter().zip(&mirrored) {
            assert_eq!(
                official.url.to_string().replace("https://", "http://127.0.0.1/files/"),
                mirrored.url.to_string()
            );
            assert!(matches!(mirrored.checksum, Checksum::Pinned(_)) && official.checksum == mirrored.checksum);
        }
        let other = downloads(None, &Version::new(1, 35, 1), Arch::Amd64).unwrap();
        assert_eq!(other.iter().filter(|download| download.checksum == Checksum::InFileBeside).count(), 3);
    }
}
