//! Proves that the pod network works, with no image but that of every pod's sandbox. That image runs no command, so the
//! host's own tools listen and connect inside each pod's network namespace.

use std::{cell::RefCell, collections::BTreeSet, net::IpAddr};

use futures::future::{join_all, try_join_all};
use serde_json::{Value, json};

use super::{read_marker, wait};
use crate::{
    apply::Apply,
    error::{Error, ErrorId, Result},
    host::{Change, File, HostName},
    kubernetes::{
        Api,
        api::SYSTEM_NAMESPACE,
        layout,
        object::text,
        spec::{NodeSpec, Spec},
    },
    report::list,
    ssh::Script,
};

pub const APP: &str = "quorate-proof";
/// A pod that a killed run has left behind ends by itself after this many seconds.
const POD_LIFETIME: u32 = 3600;

pub async fn prove(apply: &Apply<'_>, spec: &Spec, nodes: &[NodeSpec]) -> Result<()> {
    let Some(first) = nodes.first() else { return Ok(()) };
    let image = read_marker(apply, &first.host).await?.sandbox_image;
    let (pods, proven) = (format!("{SYSTEM_NAMESPACE}/pods"), RefCell::new(BTreeSet::<HostName>::new()));
    let own_pods = format!("{pods}?labelSelector=k8s-app={APP}");
    let failure = || Error::failed(ErrorId::PodNetwork, "the pod network does not work");
    let outcome = wait::until(apply, spec, failure(), async |api| {
        let running = api.list(&own_pods).await?;
        let ips = try_join_all(nodes.iter().map(|node| pod_ip(api, &running, node, image.as_deref()))).await?;
        let Some(ips) = ips.into_iter().collect::<Option<Vec<IpAddr>>>() else {
            return Ok(Some("the pods are starting".into()));
        };
        let peers = nodes.iter().zip(&ips).cycle().skip(1);
        let probes = nodes.iter().zip(&ips).zip(peers).map(async |((node, ip), (peer, peer_ip))| {
            let skip = proven.borrow().contains(&node.host);
            let fault = probe(apply, spec, node, *ip, (&peer.host, *peer_ip), skip).await?;
            proven.borrow_mut().extend(fault.is_none().then(|| node.host.clone()));
            Ok::<_, Error>(fault)
        });
        Ok(Some(list(try_join_all(probes).await?.into_iter().flatten())).filter(|faults| !faults.is_empty()))
    })
    .await;
    let cleared = wait::until(apply, spec, failure(), async |api| api.delete(&own_pods).await.map(|()| None)).await;
    outcome.and(cleared)?;
    let record = async |node: &NodeSpec| {
        let mut change = Change::default();
        change.file(File::public(layout::PROVEN, ""));
        apply.send(&node.host, change).await
    };
    join_all(nodes.iter().map(record)).await.into_iter().collect()
}

/// Returns the address of the node's pod once it runs. A pod that is missing is created, and one that has ended is
/// deleted.
async fn pod_ip(api: &Api, pods: &[Value], node: &NodeSpec, image: Option<&str>) -> Result<Option<IpAddr>> {
    let (collection, name) = (format!("{SYSTEM_NAMESPACE}/pods"), node.host.node_name());
    let Some(pod) = pods.iter().find(|pod| text(pod, "/spec/nodeName") == Some(&name)) else {
        let pod = json!({
            "metadata": {"name": format!("{APP}-{name}"), "labels": {"k8s-app": APP}},
            "spec": {
                "nodeName": name,
                "tolerations": [{"operator": "Exists"}],
                "automountServiceAccountToken": false,
                "terminationGracePeriodSeconds": 0,
                "activeDeadlineSeconds": POD_LIFETIME,
                "containers": [{"name": "pause", "image": image, "imagePullPolicy": "IfNotPresent"}],
            },
        });
        return api.create(&collection, &pod).await.map(|()| None);
    };
    match text(pod, "/status/phase") {
        Some("Running") => Ok(text(pod, "/status/podIP").and_then(|ip| ip.parse().ok())),
        Some("Failed" | "Succeeded") => api.delete(&format!("{collection}/{APP}-{name}")).await.map(|()| None),
        Some(_) | None => Ok(None),
    }
}

/// Returns what the pod at `ip` cannot reach. With `only_listen`, it just stays reachable for another pod.
async fn probe(
    apply: &Apply<'_>,
    spec: &Spec,
    node: &NodeSpec,
    ip: IpAddr,
    (peer, peer_ip): (&HostName, IpAddr),
    only_listen: bool,
) -> Result<Option<String>> {
    let (service, dns, name) =
        (spec.service_ip(1), spec.service_ip(10), format!("kubernetes.default.svc.{}", spec.dns_domain()));
    let mut script = Script::new("probe the pod network", include_str!("proof.sh")).arg(ip);
    if !only_listen {
        script = script.args([peer_ip, service, dns]).arg(&name);
    }
    let fault = match apply.observer.fleet.host(&node.host)?.run(script).await?.trim() {
        "" => return Ok(None),
        "peer" => format!("cannot reach the pod on {peer} at {peer_ip}"),
        "service" => format!("cannot reach the Service kubernetes at {service}"),
        "dns" => format!("gets no answer for {name} from {dns}"),
        _ => format!("has no network namespace with its address {ip}"),
    };
    Ok(Some(format!("the pod on {} {fault}", node.host)))
}
