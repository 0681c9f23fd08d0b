//! Restarts an API server, so that it learns of a change to etcd.

use futures::future::select_ok;

use super::{read_marker, wait};
use crate::{
    apply::Apply,
    error::{Error, ErrorId, Result},
    host::{Change, File},
    kubernetes::{
        Api, EtcdAccess, Marker,
        api::SYSTEM_NAMESPACE,
        layout, object,
        spec::{NodeSpec, Spec},
    },
    ssh::Script,
};

pub async fn restart(apply: &Apply<'_>, spec: &Spec, node: &NodeSpec, is_alone: bool) -> Result<()> {
    let (api, marker) = (Api::on(apply.observer, &node.host, node.ip)?, read_marker(apply, &node.host).await?);
    if !is_alone && api.require_ready().await.is_ok() {
        require_another_ready(apply, spec, node).await?;
    }
    let etcd = EtcdAccess::current(&apply.observer.observe().await?);
    let mut change = Change::default();
    change.file(File::private(layout::NODE_CONFIG, "root", spec.init_config(node, &etcd, false)?));
    apply.send(&node.host, change).await?;
    run_phase(apply, node, "control-plane", "apiserver").await?;

    // The old server answers until the kubelet has acted, so only the pod's own spec shows that the new one runs.
    let (pod, digest) = (format!("{SYSTEM_NAMESPACE}/pods/kube-apiserver-{}", node.host.node_name()), etcd.digest());
    let failure = Error::failed(ErrorId::ApiServer, "the API server does not come back").on(&node.host);
    wait::until(apply, spec, failure, async |_| {
        let is_new = |pod: &serde_json::Value| pod["spec"].to_string().contains(&digest) && object::is_ready(pod);
        Ok((!api.get(&pod).await?.is_some_and(|pod| is_new(&pod))).then(|| "the new pod is not ready".into()))
    })
    .await?;

    // `kubeadm upgrade` would write the manifest from this ConfigMap.
    run_phase(apply, node, "upload-config", "kubeadm").await?;
    let mut change = Change::default();
    change.file(Marker { etcd: Some(etcd), ..marker }.file()?);
    apply.send(&node.host, change).await
}

/// While there are two or more API servers, one always serves.
async fn require_another_ready(apply: &Apply<'_>, spec: &Spec, node: &NodeSpec) -> Result<()> {
    let message = format!("the API server on {} must restart, and no other is ready to serve meanwhile", node.host);
    let failure = Error::failed(ErrorId::ApiServer, message);
    let others = spec.control_planes().filter(|other| *other != node);
    let others = others.map(|other| Api::on(apply.observer, &other.host, other.ip)).collect::<Result<Vec<_>>>()?;
    if others.is_empty() {
        return Err(failure.help("bring another control plane back, then run `quorate up`"));
    }
    let is_any_ready =
        async |_: &Api| select_ok(others.iter().map(|api| Box::pin(api.require_ready()))).await.map(|_| None);
    wait::until(apply, spec, failure, is_any_ready).await
}

async fn run_phase(apply: &Apply<'_>, node: &NodeSpec, phase: &str, part: &str) -> Result<()> {
    let script = Script::new("run a phase of kubeadm", r#"exec timeout 50 "$@""#).args([
        &layout::program("kubeadm"),
        "init",
        "phase",
        phase,
        part,
        "--config",
        layout::NODE_CONFIG,
    ]);
    apply.observer.fleet.host(&node.host)?.run(script).await.map(drop)
}
