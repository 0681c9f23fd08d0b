//! Finds the programs and the images in a folder on the controller.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use semver::Version;
use serde_json::Value;

use super::{ImageArchive, Release, Runtime, product, source_error, third_word_as_version};
use crate::{
    artifact::{Cache, Product, elf},
    error::Result,
    host::Arch,
    kubernetes::layout::{KUBERNETES_PROGRAMS, RUNTIME_PROGRAMS},
};

/// `quorate download` writes the version into this file, for a controller that cannot run the folder's kubeadm.
pub const VERSION_FILE: &str = "version";

static KUBEADM: Product = product(&["kubeadm"]);

pub fn version(source: &Path) -> Result<Version> {
    fs::metadata(source).map_err(|error| KUBEADM.unreadable(source, &error))?;
    let mut versions = Arch::ALL.into_iter().map(|arch| version_in(&folder_for(source, arch)));
    versions.find_map(|version| version).ok_or_else(|| {
        source_error(format!("cannot tell which version of Kubernetes {} holds", source.display()))
            .help("check that the folder has kubeadm; if this machine cannot run that program, set kubernetes.version")
    })
}

/// Returns `None` if the controller cannot run the runtime's programs.
pub fn runtime(source: &Path) -> Option<Runtime> {
    let version = |program: PathBuf| {
        let output = Command::new(program).arg("--version").stdin(Stdio::null()).output().ok()?;
        third_word_as_version(&String::from_utf8_lossy(&output.stdout))
    };
    Arch::ALL.into_iter().map(|arch| folder_for(source, arch)).find_map(|folder| {
        Some(Runtime { containerd: version(folder.join("containerd"))?, runc: version(folder.join("runc"))? })
    })
}

pub fn obtain(source: &Path, wanted: &Version, arch: Arch) -> Result<Release> {
    let folder = folder_for(source, arch);
    let programs = KUBERNETES_PROGRAMS.into_iter().chain(RUNTIME_PROGRAMS).map(|name| (name.into(), folder.join(name)));
    let release = Release { programs: programs.collect(), cni_plugins: files_in(&folder.join("cni")) };
    // containerd needs the plugin `loopback` for every pod.
    for path in release.programs.values().chain([&folder.join("cni/loopback")]) {
        if elf::arch(path).map_err(|error| KUBEADM.unreadable(path, &error))? != Some(arch) {
            return Err(source_error(format!("{} is not a Linux program for {arch}", path.display()))
                .help(format!("put the programs for {arch} in the subfolder {arch}/ of {}", source.display())));
        }
    }
    match version_in(&folder) {
        Some(found) if found != *wanted => {
            Err(source_error(format!("{} holds Kubernetes {found}, and not {wanted}", folder.display())))
        }
        Some(_) | None => Ok(release),
    }
}

pub fn image_archives(source: &Path, arch: Arch) -> Vec<ImageArchive> {
    let archives =
        files_in(&folder_for(source, arch).join("images")).into_iter().filter(|(name, _)| name.ends_with(".tar"));
    archives.filter_map(|(name, path)| Some(ImageArchive { bytes: path.metadata().ok()?.len(), name, path })).collect()
}

/// Reads the names that `ctr images export` puts in `index.json`, and those that `docker save` puts in `manifest.json`.
pub fn images_in(archive: &Path) -> io::Result<Vec<String>> {
    let mut images = Vec::new();
    for entry in tar::Archive::new(fs::File::open(archive)?).entries_with_seek()? {
        let entry = entry?;
        if ["index.json", "manifest.json"].iter().any(|name| entry.path().is_ok_and(|path| path.ends_with(name))) {
            let list: Value = serde_json::from_reader(io::BufReader::new(entry))?;
            let items = list.get("manifests").unwrap_or(&list).as_array().into_iter().flatten();
            for item in items {
                let tags = item["RepoTags"].as_array().into_iter().flatten();
                let names = tags.chain([&item["annotations"]["io.containerd.image.name"]]);
                images.extend(names.filter_map(Value::as_str).map(str::to_owned));
            }
        }
    }
    Ok(images)
}

/// Returns the subfolder that is named after the processor, or else `source` itself.
fn folder_for(source: &Path, arch: Arch) -> PathBuf {
    Some(source.join(arch.to_string())).filter(|folder| folder.is_dir()).unwrap_or_else(|| source.to_owned())
}

fn files_in(folder: &Path) -> BTreeMap<String, PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let named =
        paths.filter(|path| path.is_file()).filter_map(|path| Some((path.file_name()?.to_str()?.to_owned(), path)));
    named.filter(|(name, _)| !name.starts_with('.')).collect()
}

fn version_in(folder: &Path) -> Option<Version> {
    version_of_kubeadm(folder).or_else(|| fs::read_to_string(folder.join(VERSION_FILE)).ok()?.trim().parse().ok())
}

/// Returns `None` if the controller cannot run the folder's kubeadm.
fn version_of_kubeadm(folder: &Path) -> Option<Version> {
    Cache::of_user(&KUBEADM).ok()?.version_of(&folder.join("kubeadm"), |kubeadm| {
        let output = Command::new(kubeadm).args(["version", "--output=short"]).stdin(Stdio::null()).output().ok()?;
        let Version { major, minor, patch, .. } =
            String::from_utf8_lossy(&output.stdout).trim().strip_prefix('v')?.parse().ok()?;
        Some(Version::new(major, minor, patch))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn images_in_archive_with(name: &str, text: &str) -> io::Result<Vec<String>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        let (mut archive, mut header) = (tar::Builder::new(file.as_file()), tar::Header::new_gnu());
        header.set_size(text.len() as u64);
        archive.append_data(&mut header, name, text.as_bytes()).unwrap();
        archive.finish().unwrap();
        images_in(file.path())
    }

    #[test]
    fn the_images_of_an_archive_are_found_as_ctr_and_as_docker_name_them() {
        let of_ctr = r#"{"manifests": [{"annotations": {"io.containerd.image.name": "example.com/pause:3"}}, {}]}"#;
        let of_docker = r#"[{"RepoTags": ["example.com/a:1", "example.com/b:2"]}, {"RepoTags": null}]"#;
        assert_eq!(images_in_archive_with("index.json", of_ctr).unwrap(), ["example.com/pause:3"]);
        assert_eq!(images_in_archive_with("manifest.json", of_docker).unwrap(), ["example.com/a:1", "example.com/b:2"]);
        assert!(images_in_archive_with("index.json", "no JSON").is_err());
    }
}
