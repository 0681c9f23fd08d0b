//! Runs the controller's kubectl, against the one cluster that the user named.

use std::{ffi::OsStr, io::ErrorKind, path::Path, process::Stdio, time::Duration};

use serde_json::Value;
use tokio::process::Command;

use super::{Rollout, rollout};
use crate::{
    error::{Error, ErrorId, Result},
    report::duration,
};

/// An API server that is down must not hold up the repair of its etcd for long.
const READ_TIME: Duration = Duration::from_secs(10);
/// Some fifty requests, after a download.
const APPLY_TIME: Duration = Duration::from_secs(180);

pub struct Kubectl<'a> {
    kubeconfig: &'a Path,
}

impl<'a> Kubectl<'a> {
    /// Given a kubeconfig without a context, kubectl would fall back on a server that nobody named.
    pub async fn open(kubeconfig: &'a Path) -> Result<Self> {
        let kubectl = Self { kubeconfig };
        kubectl.run("use the kubeconfig", ["config", "view", "--minify"], READ_TIME).await?;
        Ok(kubectl)
    }

    pub async fn rollout(&self) -> Result<Rollout> {
        Ok(Rollout::parse(&self.items(&["daemonsets,deployments", "--all-namespaces"]).await?))
    }

    /// Calico's pods that are not ready: each one's name, and its node with the reason.
    pub async fn stuck_pods(&self) -> Result<Vec<(String, String)>> {
        let selector = format!("--selector=k8s-app in ({},{})", rollout::NODE, rollout::CONTROLLERS);
        let pods = self.items(&["pods", "--namespace", rollout::NAMESPACE, &selector]).await?;
        Ok(pods.iter().filter_map(rollout::stuck).collect())
    }

    /// On the server's side, so that no annotation gets a copy of the Secret or of a large CRD. Returns the CRDs.
    pub async fn apply(&self, kustomization: &Path) -> Result<Vec<String>> {
        let words = ["apply", "--server-side", "--force-conflicts", "--field-manager=quorate", "--output=name", "-k"];
        let words = words.map(OsStr::new).into_iter().chain([kustomization.as_os_str()]);
        let applied = self.run("apply Calico", words, APPLY_TIME).await?;
        let objects = applied.lines().filter_map(|line| line.split_once('/'));
        Ok(objects
            .filter(|(kind, _)| kind.starts_with("customresourcedefinition"))
            .map(|(_, name)| name.into())
            .collect())
    }

    /// Those of `crds` that are not served yet. `kubectl wait` would ask for one after another.
    pub async fn unestablished<'c>(&self, crds: &'c [String]) -> Result<Vec<&'c String>> {
        let all = self.items(&["customresourcedefinitions"]).await?;
        Ok(crds.iter().filter(|name| !all.iter().any(|crd| rollout::is_established(crd, name))).collect())
    }

    async fn items(&self, what: &[&str]) -> Result<Vec<Value>> {
        let list = self.run("read from Kubernetes", ["get", "--output=json"].iter().chain(what), READ_TIME).await?;
        let items = serde_json::from_str::<Value>(&list).ok().and_then(|list| list.get("items")?.as_array().cloned());
        items.ok_or_else(|| Error::failed(ErrorId::Kubectl, "cannot read from Kubernetes: kubectl printed no list"))
    }

    /// `what` completes "cannot ...".
    async fn run(&self, what: &str, words: impl IntoIterator<Item: AsRef<OsStr>>, limit: Duration) -> Result<String> {
        let mut command = Command::new("kubectl");
        command.arg("--kubeconfig").arg(self.kubeconfig).args(words).stdin(Stdio::null()).kill_on_drop(true);
        for name in ["KUBECONFIG", "KUBERNETES_MASTER", "KUBERNETES_SERVICE_HOST"] {
            command.env_remove(name);
        }
        // A kuberc could add options to these commands.
        command.env("KUBERC", "off");
        let failure = |why: String| Error::failed(ErrorId::Kubectl, format!("cannot {what}: {why}"));
        let check = format!("check that `kubectl --kubeconfig {} get nodes` works", self.kubeconfig.display());
        match tokio::time::timeout(limit, command.output()).await {
            Ok(Ok(output)) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            Ok(Ok(output)) => {
                let said = String::from_utf8_lossy(&output.stderr);
                let last = said.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("it gave no reason");
                let offline = "where this machine has no internet, name a copy of the manifest in `calico.source`";
                let help = if last.contains("accumulating resources") { offline.into() } else { check };
                Err(failure(format!("kubectl says: {last:.600}")).help(help))
            }
            Ok(Err(error)) if error.kind() == ErrorKind::NotFound => {
                Err(failure("there is no kubectl on this machine's PATH".into()).help("install kubectl 1.27 or later"))
            }
            Ok(Err(error)) => Err(failure(format!("kubectl does not start: {error}"))),
            Err(_) => Err(failure(format!("kubectl has not finished in {}", duration(limit))).help(check)),
        }
    }
}
