//! Where Calico comes from: upstream's manifest, or a folder of its programs.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::layout;
use crate::{
    artifact::{Fetch, Image, Product, Url},
    error::{Error, ErrorId, Result},
    host::BinDir,
    inventory::{Calico, Datastore},
};

const RELEASES: &str = "https://raw.githubusercontent.com/projectcalico/calico/v";

/// Returns the names of the manifests that can serve. The patches turn each into the same, and the first is the one that
/// is fetched by URL.
fn manifests(datastore: Datastore) -> &'static [&'static str] {
    match datastore {
        Datastore::Etcd => &["calico-etcd.yaml"],
        Datastore::Kubernetes => &["calico-vxlan.yaml", "calico.yaml"],
    }
}

pub fn manifest_name(datastore: Datastore) -> &'static str {
    manifests(datastore).first().copied().unwrap_or_default()
}

pub(super) fn url(version: &str, datastore: Datastore) -> String {
    format!("{RELEASES}{version}/manifests/{}", manifest_name(datastore))
}

fn unusable(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::usage(ErrorId::CalicoSource, format!("cannot use {} for `calico.source`: {why}", path.display()))
}

/// Returns the text of the manifest, from `calico.source` or else from upstream.
pub fn obtain_manifest(calico: &Calico) -> Result<String> {
    const CALICO: Product = Product {
        name: "calico",
        programs: &[],
        source_error: |message| Error::usage(ErrorId::CalicoSource, message),
        offline_help: "or name a copy of the manifest in calico.source",
    };
    if let Some(source) = &calico.source {
        return manifest(source, &calico.version, calico.datastore);
    }
    let address = url(&calico.version, calico.datastore);
    let text = Url::parse(&address).map(|url| Fetch::new(&CALICO, &url).text()).transpose()?.flatten();
    text.filter(|text| version_of_manifest(text) == Some(&calico.version)).ok_or_else(|| {
        (CALICO.source_error)(format!("there is no manifest of Calico {} at {address}", calico.version))
            .help("check calico.version")
    })
}

/// Returns the images that the manifest's pods run, under the names that `registry` gives them.
pub fn images(manifest: &str, registry: Option<&str>) -> Result<BTreeSet<Image>> {
    let named = manifest.lines().filter_map(|line| line.trim_start_matches([' ', '-']).strip_prefix("image:"));
    let parse = |name: &str| {
        let moved =
            registry.zip(name.split_once("/calico/")).map(|(registry, (_, rest))| format!("{registry}/calico/{rest}"));
        moved
            .as_deref()
            .unwrap_or(name)
            .parse()
            .map_err(|why| Error::usage(ErrorId::CalicoSource, format!("in Calico's manifest, {why}")))
    };
    named.map(|name| name.trim().trim_matches(['"', '\''])).filter(|name| !name.is_empty()).map(parse).collect()
}

/// Reads the manifest that `source` is or holds, and requires that it is for this version and datastore.
pub fn manifest(source: &Path, version: &str, datastore: Datastore) -> Result<String> {
    let within = |folder: PathBuf| manifests(datastore).iter().map(move |name| folder.join(name));
    let mut candidates =
        [source.to_owned()].into_iter().chain(within(source.into())).chain(within(source.join("manifests")));
    let get = format!("download {} and name that file in `calico.source`", url(version, datastore));
    let path = candidates.find(|path| path.is_file());
    let path = path.ok_or_else(|| unusable(source, format!("there is no {}", manifest_name(datastore))).help(&get))?;
    let text = std::fs::read_to_string(&path).map_err(|error| unusable(&path, error))?;
    match version_of_manifest(&text) {
        None => Err(unusable(&path, "it is not Calico's manifest").help(get)),
        Some(_) if text.contains("calico-etcd-secrets") != (datastore == Datastore::Etcd) => {
            Err(unusable(&path, "it is the manifest for the other datastore").help(get))
        }
        Some(its) if its != version => Err(unusable(&path, format!("it is of Calico {its}, and {version} is wanted"))
            .help(format!("set `calico.version: {its}`, or {get}"))),
        Some(_) => Ok(text),
    }
}

pub(super) fn version_of_manifest(text: &str) -> Option<&str> {
    let (_, tag) = text.lines().find_map(|line| line.split_once("image:")?.1.split_once("calico/node:v"))?;
    tag.trim().trim_end_matches(['"', '\'']).split('@').next()
}

/// Returns the version in the first `url` that `text` has.
pub(super) fn version_in_url(text: &str) -> Option<&str> {
    text.split_once(RELEASES)?.1.split('/').next()
}

/// Requires that the folder `source` has each of Calico's programs.
pub fn require_programs(source: &Path) -> Result<()> {
    let names = layout::programs(&BinDir::default()).map(|(name, _)| name);
    let missing: Vec<&str> = names.into_iter().filter(|name| !source.join(name).is_file()).collect();
    if missing.is_empty() {
        return Ok(());
    }
    Err(unusable(source, format!("it lacks {}", crate::report::list(missing)))
        .help("docs/calico.md says how to take Calico's programs from its release"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_image_is_listed_once_under_the_name_that_the_registry_gives_it() {
        let manifest = "  image: quay.io/calico/cni:v3.32.1\n  - image: \"quay.io/calico/cni:v3.32.1\"\n    image:\n";
        let names = |registry| images(manifest, registry).unwrap().iter().map(Image::to_string).collect::<Vec<_>>();
        assert_eq!(names(None), ["quay.io/calico/cni:v3.32.1"]);
        assert_eq!(names(Some("mirror.example.com:5000/all")), ["mirror.example.com:5000/all/calico/cni:v3.32.1"]);
    }

    #[test]
    fn the_version_is_read_back_from_a_url() {
        assert_eq!(version_in_url(&format!("resources:\n- {}\n", url("3.31.7", Datastore::Etcd))), Some("3.31.7"));
    }

    #[test]
    fn a_manifest_of_another_version_or_datastore_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let why = |version, datastore| manifest(folder.path(), version, datastore).unwrap_err().message;
        assert!(why("3.32.1", Datastore::Etcd).ends_with("there is no calico-etcd.yaml"));
        for name in ["calico.yaml", "calico-etcd.yaml"] {
            std::fs::write(folder.path().join(name), "image: example.com/calico/node:v3.32.10\n").unwrap();
        }
        assert!(why("3.32.1", Datastore::Kubernetes).ends_with("it is of Calico 3.32.10, and 3.32.1 is wanted"));
        assert!(why("3.32.10", Datastore::Etcd).ends_with("the other datastore"));
        assert!(manifest(folder.path(), "3.32.10", Datastore::Kubernetes).is_ok());
    }
}
