//! Runs the controller's kubectl against the one cluster that the operator has named.

use std::{ffi::OsStr, io::ErrorKind, path::Path, process::Stdio, time::Duration};

use serde_json::Value;
use tokio::process::Command;

use super::object;
use crate::{
    error::{Error, ErrorId, Result},
    report::duration,
};

/// An API server that is down must not hold up the repair of its etcd for long.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// Applying a manifest takes a download and some fifty requests.
const APPLY_TIMEOUT: Duration = Duration::from_secs(180);

pub struct Kubectl<'a> {
    kubeconfig: &'a Path,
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
        let kubectl = Self { kubeconfig };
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
        let words = words.map(OsStr::new).into_iter().chain([kustomization.as_os_str()]);
        let applied = self.run(words, APPLY_TIMEOUT).await.map_err(|failure| ApplyFailure {
            is_resource_missing: matches!(&failure, Failure::Exited(said) if said.contains("accumulating resources")),
            error: self.cannot(&format!("apply {name}"), failure),
        })?;
        let objects = applied.lines().filter_map(|line| line.split_once('/'));
        Ok(objects
            .filter(|(kind, _)| kind.starts_with("customresourcedefinition"))
            .map(|(_, name)| name.into())
            .collect())
    }

    async fn run(&self, words: impl IntoIterator<Item: AsRef<OsStr>>, limit: Duration) -> Result<String, Failure> {
        let mut command = Command::new("kubectl");
        command.arg("--kubeconfig").arg(self.kubeconfig).args(words).stdin(Stdio::null()).kill_on_drop(true);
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
        let check = format!("check that `kubectl --kubeconfig {} get nodes` works", self.kubeconfig.display());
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
