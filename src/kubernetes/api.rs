//! Talks to an API server through the SSH connection to its host, so that the controller needs no other port.

use std::{net::IpAddr, sync::Arc, time::Duration};

use serde_json::{Value, json};

use super::{Keys, layout, object::text};
use crate::{
    error::{Error, ErrorId, Result},
    etcd::{Dial, Transport},
    host::HostName,
    observe::Observer,
    pki,
    report::{count, duration, list},
};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// The certificate of a run is kept only in memory.
const CERTIFICATE_LIFETIME: Duration = Duration::from_secs(6 * 3600);
pub const SYSTEM_NAMESPACE: &str = "/api/v1/namespaces/kube-system";
pub const KUBEADM_CONFIG_MAP: &str = "/api/v1/namespaces/kube-system/configmaps/kubeadm-config";
pub const NODES: &str = "/api/v1/nodes";
/// Each kubelet renews the Lease with its Node's name every 10 s.
pub const NODE_LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";

pub struct Api {
    host: HostName,
    dial: Dial,
}

impl Api {
    /// Prepares requests to the API server on `host`, which listens on `ip`.
    pub fn on(observer: &Observer<'_>, host: &HostName, ip: IpAddr) -> Result<Self> {
        let now = observer.peek(|last| last.now);
        let authority = Keys(&observer.keyring.folder).authority(now)?;
        let identity = authority.issue_to_user("quorate", Some("system:masters"), CERTIFICATE_LIFETIME, now)?;
        let tls = Arc::new(pki::client_config(&identity, std::slice::from_ref(authority.certificate()))?);
        let from = observer.fleet.host(host)?.session.clone();
        Ok(Self {
            host: host.clone(),
            dial: Dial { from, to: ip.into(), port: layout::API_PORT, name: ip.into(), transport: Transport::Tls(tls) },
        })
    }

    /// Fails with the checks that the server does not pass, unless it is ready.
    pub async fn require_ready(&self) -> Result<()> {
        match self.send("GET", "/readyz", "").await? {
            (200, _) => Ok(()),
            (_, checks) => {
                let failed: Vec<&str> =
                    checks.lines().filter_map(|line| line.strip_prefix("[-]")?.split(' ').next()).collect();
                let (hooks, others): (Vec<&str>, Vec<&str>) =
                    failed.iter().partition(|it| it.starts_with("poststarthook/"));
                Err(self.error(match others.is_empty() && !hooks.is_empty() {
                    true => format!("is still starting, with {} to run", count(hooks.len(), "hook")),
                    false => format!("is not ready: it fails the checks {}", list(others)),
                }))
            }
        }
    }

    /// Returns `None` if there is no such object.
    pub async fn get(&self, path: &str) -> Result<Option<Value>> {
        self.request("GET", path, "").await
    }

    pub async fn list(&self, path: &str) -> Result<Vec<Value>> {
        let items =
            self.get(path).await?.and_then(|mut list| serde_json::from_value(list.get_mut("items")?.take()).ok());
        Ok(items.unwrap_or_default())
    }

    pub async fn create(&self, collection: &str, object: &Value) -> Result<()> {
        self.request("POST", collection, &object.to_string()).await.map(drop)
    }

    /// Applies a strategic merge patch. An object that does not exist is no error.
    pub async fn patch(&self, path: &str, patch: &Value) -> Result<()> {
        self.request("PATCH", path, &patch.to_string()).await.map(drop)
    }

    /// Returns the pods of all namespaces that are bound to the node.
    pub async fn pods_on(&self, host: &HostName) -> Result<Vec<Value>> {
        self.list(&format!("/api/v1/pods?fieldSelector=spec.nodeName={}", host.node_name())).await
    }

    /// Asks for the pod's eviction. Returns the reason if Kubernetes refuses, as it does for a disruption budget.
    pub async fn evict(&self, pod: &Value) -> Result<Option<String>> {
        let [namespace, name] = ["/metadata/namespace", "/metadata/name"].map(|key| text(pod, key).unwrap_or_default());
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
        let path = format!("/api/v1/namespaces/{namespace}/pods/{name}/eviction");
        let (status, answer) = self.send("POST", &path, &eviction.to_string()).await?;
        let answer: Value = serde_json::from_str(&answer).unwrap_or(Value::Null);
        let why = text(&answer, "/details/causes/0/message").or(text(&answer, "/message"));
        Ok((!matches!(status, 200..300 | 404)).then(|| why.map_or_else(|| format!("HTTP {status}"), str::to_owned)))
    }

    pub async fn delete(&self, path: &str) -> Result<()> {
        self.request("DELETE", path, "").await.map(drop)
    }

    /// Returns the last lines that a container in kube-system logged before it last ended.
    pub async fn last_log_lines(&self, pod: &str, container: &str) -> Vec<String> {
        let path = format!("{SYSTEM_NAMESPACE}/pods/{pod}/log?container={container}&previous=true&tailLines=5");
        match self.send("GET", &path, "").await {
            Ok((200, log)) => log.lines().map(|line| format!("{line:.300}")).collect(),
            Ok(_) | Err(_) => Vec::new(),
        }
    }

    async fn request(&self, method: &str, path: &str, body: &str) -> Result<Option<Value>> {
        let (status, answer) = self.send(method, path, body).await?;
        let answer: Value = serde_json::from_str(&answer).unwrap_or(Value::Null);
        match status {
            200..300 => Ok(Some(answer)),
            404 if method != "POST" => Ok(None),
            _ => Err(self.error(format!("answers HTTP {status}: {}", text(&answer, "/message").unwrap_or(path)))),
        }
    }

    async fn send(&self, method: &str, path: &str, body: &str) -> Result<(u16, String)> {
        let sent = tokio::time::timeout(REQUEST_TIMEOUT, self.dial.send(method, path, body)).await;
        let sent = sent.map_err(|_| self.error(format!("has not answered in {}", duration(REQUEST_TIMEOUT))))?;
        sent.map_err(|error| self.error(format!("cannot be reached: {error}")))
    }

    fn error(&self, what: String) -> Error {
        Error::failed(ErrorId::ApiServer, format!("the API server on {} {what}", self.host))
    }
}
