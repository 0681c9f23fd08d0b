//! The images that a version of Kubernetes needs.

use std::{
    path::Path,
    process::{Command, Stdio},
};

use semver::Version;

use super::{DEFAULT_VERSION, source_error};
use crate::{artifact::Image, error::Result};

const COMPONENTS: [&str; 4] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"];
/// The tags of pause and CoreDNS that the kubeadm of the default version asks for.
const DEFAULT_TAGS: [&str; 2] = ["3.10.2", "v1.14.2"];

/// Asks the first of the programs `kubeadms` that the controller can run. Only the default version's list is known without one.
pub fn images<'a>(
    kubeadms: impl IntoIterator<Item = &'a Path>,
    version: &Version,
    registry: Option<&str>,
) -> Result<Vec<Image>> {
    let listed = kubeadms.into_iter().find_map(|kubeadm| ask(kubeadm, version, registry));
    let listed =
        listed.or_else(|| (*version == DEFAULT_VERSION).then(|| of_default_version(registry))).ok_or_else(|| {
            source_error(format!(
                "this machine cannot run kubeadm, which alone knows the images of Kubernetes {version}"
            ))
            .help("run `quorate download` on Linux, with the processor of that machine among those of --arch")
        })?;
    listed.lines().filter(|image| !image.contains("/etcd:")).map(|image| image.parse().map_err(source_error)).collect()
}

fn ask(kubeadm: &Path, version: &Version, registry: Option<&str>) -> Option<String> {
    let mut command = Command::new(kubeadm);
    command.args(["config", "images", "list"]).arg(format!("--kubernetes-version=v{version}"));
    command.args(registry.map(|registry| format!("--image-repository={registry}")));
    let output = command.stdin(Stdio::null()).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn of_default_version(registry: Option<&str>) -> String {
    let [pause, coredns] = DEFAULT_TAGS;
    // Only the official registry has CoreDNS in a folder of its own.
    let (registry, folder) = registry.map_or(("registry.k8s.io", "coredns/"), |registry| (registry, ""));
    let components = COMPONENTS.map(|name| format!("{registry}/{name}:v{DEFAULT_VERSION}\n")).concat();
    format!("{components}{registry}/pause:{pause}\n{registry}/{folder}coredns:{coredns}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_a_kubeadm_that_runs_only_the_default_version_has_a_list() {
        let absent = [Path::new("/nonexistent/kubeadm")];
        let listed = images(absent, &DEFAULT_VERSION, None).unwrap();
        assert_eq!(listed.len(), 6);
        assert!(listed.iter().any(|image| image.repository == "coredns/coredns"));
        assert!(images(absent, &Version::new(1, 34, 3), None).is_err());
    }
}
