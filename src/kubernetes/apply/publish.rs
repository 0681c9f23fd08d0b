//! Updates what kubeadm keeps in the cluster for all nodes: its ConfigMaps, CoreDNS and kube-proxy.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{run_phase, wait};
use crate::{
    apply::Apply,
    error::{Error, ErrorId, Result},
    host::Change,
    kubernetes::{
        Api, Published, Shared, Spec,
        api::{KUBEADM_CONFIG_MAP, NODES, SYSTEM_NAMESPACE},
        cluster_objects::with_etcd_endpoints,
        config::{KubeadmConfig, TOKEN_DESCRIPTION},
        object::{self, text},
        step::Publish,
    },
    report::count,
    templates::to_yaml,
};

const COREDNS: &str = "/apis/apps/v1/namespaces/kube-system/deployments/coredns";
const KUBE_PROXY: &str = "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy";

pub async fn publish(apply: &Apply<'_>, step: &Publish) -> Result<()> {
    let config_map = wait::ask(apply, &step.spec, async |api| api.get(KUBEADM_CONFIG_MAP).await).await?;
    let published = Published::parse(&config_map.unwrap_or_default());
    for (part, digest) in step.digests.iter().filter(|(part, digest)| published.digests.get(part) != Some(digest)) {
        apply.progress(None, format!("updating {part}"));
        let record = async |digest: &str| {
            wait::ask(apply, &step.spec, async |api| record_digests(api, &[(*part, digest.into())].into()).await).await
        };
        let changed_to = published.digests.contains_key(part).then_some(digest);
        // If the change fails, the cluster matches no inventory any more, not even the earlier one.
        if changed_to.is_some() {
            record("unfinished").await?;
        }
        publish_part(apply, step, *part, changed_to).await?;
        record(digest).await?;
    }
    wait::ask(apply, &step.spec, async |api| set_etcd_endpoints(api, step).await).await
}

/// `changed_to` is the new digest of a part that has been published before. Only then are its pods awaited, because a
/// new cluster has no network yet.
async fn publish_part(apply: &Apply<'_>, step: &Publish, part: Shared, changed_to: Option<&String>) -> Result<()> {
    let Publish { spec, node, control_plane, .. } = step;
    let (host, mut change) = (apply.observer.fleet.host(&node.host)?, Change::default());
    change.file(KubeadmConfig::for_control_plane(spec, node, control_plane).file(&spec.overrides)?);
    apply.send(&node.host, change).await?;
    let (addon, path) = match part {
        Shared::Config => {
            run_phase(host, &["upload-config", "all"]).await?;
            // This phase also makes the RBAC rules, of which a new version may need more.
            run_phase(host, &["bootstrap-token", "--skip-token-print"]).await?;
            return wait::ask(apply, spec, delete_own_tokens).await;
        }
        Shared::CoreDns => ("coredns", COREDNS),
        Shared::KubeProxy => ("kube-proxy", KUBE_PROXY),
    };
    let read =
        async || Ok::<Value, Error>(wait::ask(apply, spec, async |api| api.get(path).await).await?.unwrap_or_default());
    let before = read().await?;
    run_phase(host, &["addon", addon]).await?;
    let Some(digest) = changed_to else { return Ok(()) };
    // kube-proxy reads its ConfigMap only when it starts.
    if part == Shared::KubeProxy && read().await?["spec"] == before["spec"] {
        let patch = json!({"spec": {"template": {"metadata": {"annotations": {part.annotation(): digest}}}}});
        wait::ask(apply, spec, async |api| api.patch(path, &patch).await).await?;
    }
    let rolled_out = await_rollout(apply, spec, part, path).await;
    // kubeadm refuses to go on from a version of CoreDNS that it does not know, so such a version must not stay.
    if let (Err(_), Shared::CoreDns, Some(Value::Object(template))) =
        (&rolled_out, part, before.pointer("/spec/template"))
    {
        let mut earlier = template.clone();
        earlier.insert("$patch".into(), "replace".into());
        wait::ask(apply, spec, async |api| api.patch(path, &json!({"spec": {"template": earlier}})).await).await?;
        return rolled_out.map_err(|error| error.detail("CoreDNS", "undone: its earlier pods run again"));
    }
    rolled_out
}

async fn await_rollout(apply: &Apply<'_>, spec: &Spec, part: Shared, path: &str) -> Result<()> {
    let failure = Error::failed(ErrorId::NodeNotReady, format!("{part} is not rolled out"));
    wait::until(apply, spec, failure, async |api| {
        // A node that is not Ready holds back its own kube-proxy, and CoreDNS needs one node that is.
        let (ready, unready): (Vec<Value>, Vec<Value>) = api.list(NODES).await?.into_iter().partition(object::is_ready);
        let left = match api.get(path).await?.map_or(0, |object| object::pods_to_roll_out(&object)) {
            left if part == Shared::KubeProxy => left.saturating_sub(unready.len() as u64),
            _ if ready.is_empty() => 0,
            left => left,
        };
        Ok((left > 0).then(|| format!("waiting for {} of {part}", count(left as usize, "pod"))))
    })
    .await
}

/// `kubeadm upgrade` would write an API server's manifest from this ConfigMap.
async fn set_etcd_endpoints(api: &Api, step: &Publish) -> Result<()> {
    let config_map = api.get(KUBEADM_CONFIG_MAP).await?.unwrap_or_default();
    match with_etcd_endpoints(&config_map, &step.etcd_endpoints) {
        Some(wanted) if Published::parse(&config_map).etcd_endpoints != step.etcd_endpoints => {
            api.patch(KUBEADM_CONFIG_MAP, &json!({"data": {"ClusterConfiguration": to_yaml(&wanted)?}})).await
        }
        Some(_) | None => Ok(()),
    }
}

pub async fn record_digests(api: &Api, digests: &BTreeMap<Shared, String>) -> Result<()> {
    let annotations: BTreeMap<&str, &String> =
        digests.iter().map(|(part, digest)| (part.annotation(), digest)).collect();
    api.patch(KUBEADM_CONFIG_MAP, &json!({"metadata": {"annotations": annotations}})).await
}

/// Deletes the token that kubeadm cannot be kept from making. It was valid for one second.
pub async fn delete_own_tokens(api: &Api) -> Result<()> {
    let (secrets, description) = (format!("{SYSTEM_NAMESPACE}/secrets"), BASE64_STANDARD.encode(TOKEN_DESCRIPTION));
    let tokens = api.list(&format!("{secrets}?fieldSelector=type=bootstrap.kubernetes.io/token")).await?;
    for token in tokens.iter().filter(|token| text(token, "/data/description") == Some(&description)) {
        api.delete(&format!("{secrets}/{}", object::name(token))).await?;
    }
    Ok(())
}
