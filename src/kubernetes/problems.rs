//! What is wrong with the nodes that quorate has installed, and between an API server and etcd.

use std::time::Duration;

use super::{ApiServer, EtcdAccess, Node, Observation, layout, node::KUBELET_CERTIFICATE};
use crate::{
    diagnose::{Claim, Problem, ProblemId},
    etcd::Url,
    host::HostName,
    inventory::Cluster,
    observe::Observed,
    pki::{RENEW_BEFORE, TrustDomain, date},
    report::{duration, list},
};

const UP: &str = "run `quorate up`";
const RENEW: &str = "run `quorate certs renew`";

/// Reports each API server and each node that does not work. Without a quorum, no API server was asked.
pub fn node_problems(cluster: &Cluster, observed: &Observed, kubernetes: &Observation) -> Vec<Problem> {
    let mut problems = Vec::new();
    for host in cluster.node_hosts().map(|host| &host.name).filter(|_| kubernetes.has_begun()) {
        let symptoms = [
            (
                ProblemId::ApiServerDown,
                "its API server is not ready",
                kubernetes.unready_api_servers.get(host).cloned(),
            ),
            (ProblemId::NodeNotReady, "its Kubernetes node does not work", node_symptom(observed, kubernetes, host)),
        ];
        for (id, what, seen) in symptoms.into_iter().filter_map(|(id, what, seen)| Some((id, what, seen?))) {
            let Cause { words, evidence, help } = cause(observed, kubernetes, host);
            let mut problem = Claim::transient(id, Some(host), format!("{what}: {words}"), help).with_evidence(seen);
            problem.evidence.extend(evidence);
            problems.push(problem);
        }
        problems.extend(kubernetes.node(host).and_then(|node| expiry(host, node, observed.now)));
        problems.extend(unfinished(observed, kubernetes, host));
    }
    problems.extend(kubernetes.unlisted_nodes(cluster).map(|(name, object)| {
        let help = format!("run `quorate node remove {name}`, or list the host with a node's role again");
        let state = object.why_not_ready.as_ref().map_or("is Ready".into(), |why| format!("is not Ready: {why}"));
        Claim::warning(
            ProblemId::NodeUnlisted,
            name.parse().ok().as_ref(),
            "the inventory does not list this Node",
            help,
        )
        .with_evidence(format!("the Node {name} {state}"))
    }));
    problems
}

/// A Node stays Ready for most of a minute after its kubelet has stopped, so the host's own state counts too.
fn node_symptom(observed: &Observed, kubernetes: &Observation, host: &HostName) -> Option<String> {
    let of_object = kubernetes.objects.as_ref().and_then(|_| match kubernetes.object(host) {
        Some(object) => object.why_not_ready.as_ref().map(|why| format!("its Node is not Ready: {why}")),
        None => Some("the API server lists no such Node".into()),
    });
    let is_broken = |node: &Node| {
        !node.has_joined
            || stopped_units(node).next().is_some()
            || node.certificates_ending_before(observed.now).any(|it| it == KUBELET_CERTIFICATE)
    };
    of_object.or_else(|| {
        kubernetes.node(host).filter(|node| is_broken(node)).map(|_| "Kubernetes has not noticed yet".into())
    })
}

struct Cause {
    words: String,
    evidence: Vec<String>,
    help: String,
}

fn cause(observed: &Observed, kubernetes: &Observation, host: &HostName) -> Cause {
    let cause =
        |words: &str, evidence: Vec<String>, help: &str| Cause { words: words.into(), evidence, help: help.into() };
    let Some(node) = kubernetes.node(host) else {
        let said = kubernetes.nodes.get(host).and_then(|read| read.as_ref().err()).map(|error| error.message.clone());
        let help = format!("bring {host} back; if the host is gone for good, run `quorate node remove {host}`");
        return cause("its host does not answer", Vec::from_iter(said), &help);
    };
    let (stopped, expired) = (list(stopped_units(node)), list(node.certificates_ending_before(observed.now)));
    let lines = kubernetes.evidence.get(host).into_iter().flatten().map(|(source, line)| format!("{source}: {line}"));
    let lines: Vec<String> = lines.collect();
    let is_cut_off = |etcd: &EtcdAccess| !etcd.knows_any(&observed.endpoints());
    if !node.has_joined {
        cause("the host has not joined, or was wiped", vec![format!("there is no {}", layout::JOINED)], UP)
    } else if !expired.is_empty() {
        cause("a certificate has expired or is missing", vec![format!("these are not usable: {expired}")], RENEW)
    } else if !stopped.is_empty() {
        cause("a service is stopped", vec![format!("systemd does not run {stopped}")], UP)
    } else if node.is_control_plane_unsettled || node.is_kubelet_unsettled {
        cause("a change of the host is not finished", lines, command_to_finish(kubernetes, node))
    } else if let Some(etcd) = node.control_plane().map(|it| &it.etcd).filter(|etcd| is_cut_off(etcd)) {
        cause(
            "it knows none of etcd's members",
            vec![format!("it was started with {}", Url::join(&etcd.endpoints))],
            UP,
        )
    } else if lines.is_empty() {
        let help = format!("run `journalctl --unit=kubelet` on {host}, fix what it shows, then {UP}");
        cause("the cause is unknown", vec!["its services run, and none has complained".into()], &help)
    } else {
        cause("the host reports errors", lines, &format!("fix the cause that these lines show, then {UP}"))
    }
}

fn stopped_units(node: &Node) -> impl Iterator<Item = &'static str> {
    let proxy = node.proxy_targets.as_ref().map(|_| layout::PROXY_SOCKET);
    [layout::KUBELET, layout::CONTAINERD].into_iter().chain(proxy).filter(|unit| node.is_stopped(unit))
}

fn command_to_finish(kubernetes: &Observation, node: &Node) -> &'static str {
    let versions = node.marker.as_ref().zip(kubernetes.record.as_ref());
    if versions.is_some_and(|(marker, record)| marker.version != record.version) { "run `quorate upgrade`" } else { UP }
}

/// Reports the certificate that ends first, if it ends soon.
fn expiry(host: &HostName, node: &Node, now: i64) -> Option<Problem> {
    let end = |name: &&str| node.certificates.get(*name).and_then(|it| Some(it.as_ref()?.not_after));
    let name = node.certificates_ending_before(now + RENEW_BEFORE).min_by_key(end)?;
    let (state, evidence) = match end(&name) {
        Some(end) => (
            u64::try_from(end - now)
                .map_or("has expired".into(), |left| format!("expires in {}", duration(Duration::from_secs(left)))),
            format!("the certificate is valid until {}", date(end)),
        ),
        None => ("is missing".into(), "its file holds no certificate".into()),
    };
    let message = format!("Kubernetes' certificate {name} {state}");
    Some(Claim::warning(ProblemId::CertificateExpiry, Some(host), message, RENEW).with_evidence(evidence))
}

fn unfinished(observed: &Observed, kubernetes: &Observation, host: &HostName) -> Option<Problem> {
    let (node, record) = (kubernetes.node(host)?, kubernetes.record.as_ref()?);
    let (marker, etcd) = (node.joined()?, EtcdAccess::current(observed));
    let is_behind = |own: &EtcdAccess| (&own.cas, own.generation) != (&etcd.cas, etcd.generation);
    let (evidence, help) = if let Some(other) = marker.running_versions().find(|version| **version != record.version) {
        (format!("it runs {other}, and the state folder has {}", record.version), "run `quorate upgrade`")
    } else if node.is_control_plane_unsettled {
        ("its manifests are not those on record".into(), command_to_finish(kubernetes, node))
    } else if node.is_kubelet_unsettled {
        (format!("it has {}", layout::PREVIOUS_KUBELET), command_to_finish(kubernetes, node))
    } else if kubernetes.object(host).is_some_and(|object| object.is_cordoned_by_quorate) {
        (
            "a drain has left its Node cordoned".into(),
            "run the command that was interrupted again, or else `quorate up`",
        )
    } else if observed.has_quorum()
        && (node.control_plane().is_some_and(|it| is_behind(&it.etcd))
            || marker.kubelet.as_ref()?.generation != etcd.generation)
    {
        ("it has not restarted since etcd's CAs or data changed".into(), UP)
    } else {
        return None;
    };
    Some(
        Claim::warning(ProblemId::NodeUnfinished, Some(host), "a change of this node is not finished", help)
            .with_evidence(evidence),
    )
}

/// Reports an API server that lacks what it needs to reach etcd, now or after its next restart.
pub fn api_server_problems(
    cluster: &Cluster,
    observed: &Observed,
    host: &HostName,
    server: &ApiServer,
) -> Vec<Problem> {
    let (endpoints, is_installed, mut problems) = (observed.endpoints(), cluster.kubernetes.install, Vec::new());
    // Only a quorum can say who the members are.
    if observed.has_quorum() && server.etcd_endpoints != endpoints.iter().cloned().collect() {
        let message = "the etcd endpoints of its API server are not the present members";
        let by_hand = format!("set --etcd-servers={} in {}", Url::join(&endpoints), layout::API_SERVER_POD);
        let claim =
            Claim::warning(ProblemId::ApiServerOutdated, Some(host), message, if is_installed { UP } else { &by_hand });
        problems.push(claim.with_evidence(format!("its manifest lists {}", list(&server.etcd_endpoints))));
    }
    let claim = |message: &str, help: &str| Claim::warning(ProblemId::ApiServerCertificate, Some(host), message, help);
    let next_ca = observed.keys.signer.client.as_ref().filter(|_| observed.keys.is_rotating(TrustDomain::Client));
    if !server.missing_files.is_empty() {
        let help = "run `quorate calico apply`, which writes quorate's files again; the manifest must name those";
        let problem =
            claim("its API server lacks a certificate or a key for etcd", if is_installed { UP } else { help });
        problems.push(
            problem.with_evidence(format!("its manifest names {}, which the host lacks", list(&server.missing_files))),
        );
    } else if !is_installed && next_ca.is_some_and(|ca| !server.trusts(ca)) {
        let evidence = match server.has_unread_cas {
            true => "it started before its file of CAs was last written",
            false => "the file that its --etcd-cafile names lacks the new CA",
        };
        let help = "restart kube-apiserver there with the CAs that quorate has written, before `quorate certs rotate-ca --finish`";
        problems.push(claim("its API server does not know etcd's new CA", help).with_evidence(evidence));
    }
    problems
}
