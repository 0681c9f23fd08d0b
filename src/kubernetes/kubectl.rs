//! Runs kubectl: the controller's against the one cluster that the operator has named, or else that of a control plane.

use std::{ffi::OsStr, io::ErrorKind, path::Path, process::Stdio, time::Duration};

use serde_json::Value;
use tokio::process::Command;

use super::{layout::ADMIN_KUBECONFIG, object};
use crate::{
    error::{Error, ErrorId, Result},
    host::{Change, Host},
    report::duration,
    ssh::Script,
    storage::cannot,
};

/// An API server that is down must not hold up the repair of its etcd for long.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// Applying a manifest takes a download and some fifty requests.
const APPLY_TIMEOUT: Duration = Duration::from_secs(180);

/// A kustomization is copied to this folder on a control plane, and removed after its use.
const REMOTE_FOLDER: &str = "/run/quorate-kustomization";

pub enum Kubectl<'a> {
    Local {
        kubeconfig: &'a Path,
    },
    /// The kubectl that quorate has installed on this control plane.
    OnHost(&'a Host),
}

pub struct ApplyFailure {
    pub error: Error,
    /// True if kubectl could not fetch a manifest that the kustomization builds on.
    pub is_resource_missing: bool,
}

/// Why a run of kubectl failed.
enum Failure {
    NotInstalled,
    NotStarted(std::io::Error),
    TimedOut(Duration),
    /// kubectl ended with an error, and this is the last line that it printed.
    Exited(String),
}

impl<'a> Kubectl<'a> {
    /// Checks the kubeconfig first, because without a context kubectl would fall back on a server that nobody named.
    pub async fn open(kubeconfig: &'a Path) -> Result<Self> {
        let kubectl = Self::Local { kubeconfig };
        let viewed = kubectl.run(["config", "view", "--minify"], READ_TIMEOUT).await;
        viewed.map_err(|failure| kubectl.cannot("use the kubeconfig", failure))?;
        Ok(kubectl)
    }

    /// Returns the objects that `kubectl get` lists with these arguments.
    pub async fn get(&self, arguments: &[&str]) -> Result<Vec<Value>> {
        let list = self.run(["get", "--output=json"].iter().chain(arguments), READ_TIMEOUT).await;
        let list = list.map_err(|failure| self.cannot("read from Kubernetes", failure))?;
        let items = serde_json::from_str::<Value>(&list).ok().and_then(|list| list.get("items")?.as_array().cloned());
        items.ok_or_else(|| Error::failed(ErrorId::Kubectl, "cannot read from Kubernetes: kubectl printed no list"))
    }

    /// Returns the name of each selected pod that is not ready, and a line with its node and the reason.
    pub async fn unready_pods(&self, namespace: &str, selector: &str) -> Result<Vec<(String, String)>> {
        let pods = self.get(&["pods", "--namespace", namespace, &format!("--selector={selector}")]).await?;
        Ok(pods.iter().filter_map(object::why_not_ready).collect())
    }

    /// Returns those of `crds` that are not served yet. `kubectl wait` would ask for one after another.
    pub async fn unestablished<'c>(&self, crds: &'c [String]) -> Result<Vec<&'c String>> {
        let all = self.get(&["customresourcedefinitions"]).await?;
        Ok(crds.iter().filter(|name| !all.iter().any(|crd| object::is_established(crd, name))).collect())
    }

    /// Applies the kustomization of the product `name`, and returns the names of its CRDs.
    ///
    /// It is applied on the server's side, so that no annotation gets a copy of a Secret or of a large CRD.
    pub async fn apply(&self, name: &str, kustomization: &Path) -> Result<Vec<String>, ApplyFailure> {
        let words = ["apply", "--server-side", "--force-conflicts", "--field-manager=quorate", "--output=name", "-k"];
        let folder =
            self.provide(kustomization).await.map_err(|error| ApplyFailure { error, is_resource_missing: false })?;
        let applied = self.run(words.map(OsStr::new).into_iter().chain([folder.as_os_str()]), APPLY_TIMEOUT).await;
        let applied = applied.map_err(|failure| ApplyFailure {
            is_resource_missing: matches!(&failure, Failure::Exited(said) if said.contains("accumulating resources")),
            error: self.cannot(&format!("apply {name}"), failure),
        })?;
        let objects = applied.lines().filter_map(|line| line.split_once('/'));
        Ok(objects
            .filter(|(kind, _)| kind.starts_with("customresourcedefinition"))
            .map(|(_, name)| name.into())
            .collect())
    }

    /// Returns the path under which this kubectl can read a folder of the controller.
    async fn provide<'p>(&self, folder: &'p Path) -> Result<&'p Path> {
        let Self::OnHost(host) = self else { return Ok(folder) };
        let mut change = Change::default();
        change.folder(REMOTE_FOLDER, "root", 0o700);
        for entry in std::fs::read_dir(folder).map_err(|error| cannot("read", folder, &error))?.flatten() {
            change.upload(&entry.path(), &format!("{REMOTE_FOLDER}/{}", entry.file_name().display()), "root", 0o600)?;
        }
        host.change(change, |_, _| ()).await.map(|()| Path::new(REMOTE_FOLDER))
    }

    async fn run(&self, words: impl IntoIterator<Item: AsRef<OsStr>>, limit: Duration) -> Result<String, Failure> {
        match self {
            Self::Local { kubeconfig } => Self::run_locally(kubeconfig, words, limit).await,
            Self::OnHost(host) => {
                let script =
                    Script::new("run kubectl", include_str!("kubectl.sh")).arg(REMOTE_FOLDER).arg(limit.as_secs());
                let script = script.args(words.into_iter().map(|word| word.as_ref().display().to_string()));
                host.run(script.timeout(limit + READ_TIMEOUT)).await.map_err(|error| Failure::Exited(error.message))
            }
        }
    }

    async fn run_locally(
        kubeconfig: &Path,
        words: impl IntoIterator<Item: AsRef<OsStr>>,
        limit: Duration,
    ) -> Result<String, Failure> {
        let mut command = Command::new("kubectl");
        command.arg("--kubeconfig").arg(kubeconfig).args(words).stdin(Stdio::null()).kill_on_drop(true);
        for name in ["KUBECONFIG", "KUBERNETES_MASTER", "KUBERNETES_SERVICE_HOST"] {
            command.env_remove(name);
        }
        // A kuberc could add options to these commands.
        command.env("KUBERC", "off");
        match tokio::time::timeout(limit, command.output()).await {
            Ok(Ok(output)) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            Ok(Ok(output)) => {
                let said = String::from_utf8_lossy(&output.stderr);
                Err(Failure::Exited(said.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("nothing").into()))
            }
            Ok(Err(error)) if error.kind() == ErrorKind::NotFound => Err(Failure::NotInstalled),
            Ok(Err(error)) => Err(Failure::NotStarted(error)),
            Err(_) => Err(Failure::TimedOut(limit)),
        }
    }

    fn cannot(&self, action: &str, failure: Failure) -> Error {
        let error = |why: String| Error::failed(ErrorId::Kubectl, format!("cannot {action}: {why}"));
        let check = match self {
            Self::Local { kubeconfig } => {
                format!("check that `kubectl --kubeconfig {} get nodes` works", kubeconfig.display())
            }
            Self::OnHost(host) => {
                format!("check that `kubectl --kubeconfig {ADMIN_KUBECONFIG} get nodes` works on {}", host.name)
            }
        };
        match failure {
            Failure::NotInstalled => {
                error("there is no kubectl on this machine's PATH".into()).help("install kubectl 1.27 or later")
            }
            Failure::NotStarted(why) => error(format!("kubectl does not start: {why}")),
            Failure::TimedOut(limit) => error(format!("kubectl has not finished in {}", duration(limit))).help(check),
            Failure::Exited(said) => error(format!("kubectl says: {said:.600}")).help(check),
        }
    }
}
