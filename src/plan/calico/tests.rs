//! The hand-off, planned against hosts that are only data.

use std::net::IpAddr;

use super::*;
use crate::{
    calico::{Client, Encapsulation},
    error::ErrorId,
    etcd::{Auth, ClusterGeneration, Url, Version},
    host::{Facts, HostName, Interface},
    inventory::{self, Cluster},
    observe::{Addressing, Machine, Node, Observed, Origin},
    pki::CaId,
    plan::Plan,
};

const HOSTS: &str =
    "hosts: { a: { roles: [etcd, control-plane] }, b: { roles: [control-plane] }, c: { roles: [worker] } }";

fn cluster(extra: &str) -> Cluster {
    let file = tempfile::Builder::new().prefix("planned").suffix(".yaml").tempfile().unwrap();
    std::fs::write(file.path(), format!("name: planned\n{HOSTS}\n{extra}")).unwrap();
    inventory::load(file.path()).unwrap()
}

fn name(text: &str) -> HostName {
    text.parse().unwrap()
}

/// A cluster of one member, before any hand-off.
fn bare(cluster: &Cluster) -> Observed {
    let mut observed = Observed {
        generation: Some(ClusterGeneration { number: 1, token: "token".into(), restored_from: None }),
        auth: Some(Auth { enabled: true, ..Auth::default() }),
        ..Observed::default()
    };
    observed.keys.signer.client = Some(CaId("old".into()));
    observed.keys.trusted.client.insert(CaId("old".into()));
    for (host, last) in cluster.hosts.iter().zip(11..) {
        let ip = IpAddr::from([192, 0, 2, last]);
        let interface = Interface { name: "eth0".into(), net: ipnet::IpNet::new(ip, 24).unwrap(), global: true };
        let facts = Facts { interfaces: vec![interface], ..Facts::default() };
        let addressing = Some(Addressing { ip, advertise: ip.into(), origin: Origin::Given });
        observed.hosts.insert(host.name.clone(), Ok(Machine { facts, addressing, ..Machine::default() }));
        observed.handoff.nodes.insert(host.name.clone(), Ok(Node::default()));
    }
    let mut draft = Draft::new(cluster, &observed, Version::DEFAULT);
    draft.foresee_member(
        &name("a"),
        "a".into(),
        Url::verbatim("https://a:2380"),
        Url::verbatim("https://a:2379"),
        false,
    );
    draft.expected
}

/// The plan, and what it leaves.
fn hand_off(cluster: &Cluster, observed: &Observed, leads: bool) -> Result<(Plan, Observed), Refusal> {
    let mut draft = Draft::new(cluster, observed, Version::DEFAULT);
    draft.leads_handoff = leads;
    draft.hand_off().map(|()| (draft.plan, draft.expected))
}

fn handed_off(cluster: &Cluster) -> Observed {
    hand_off(cluster, &bare(cluster), true).unwrap().1
}

fn installs(plan: &Plan) -> Vec<String> {
    let is_install = |step: &&Step| matches!(step, Step::Calico(Task::Install(_)));
    plan.steps().filter(is_install).map(|step| format!("{}: {step}", step.host().unwrap())).collect()
}

#[test]
fn new_hosts_are_checked_and_then_nothing_is_left_to_plan() {
    for extra in ["", "calico: { datastore: kubernetes }", "calico: { mode: host, source: . }"] {
        let cluster = cluster(extra);
        let (plan, after) = hand_off(&cluster, &bare(&cluster), true).unwrap();
        assert_eq!(plan.checked, ["a", "b", "c"].map(name).into());
        let (again, _) = hand_off(&cluster, &after, true).unwrap();
        assert!(again.is_empty() && again.checked.is_empty(), "{extra}: {again:?}");
    }
}

#[test]
fn several_control_planes_without_an_endpoint_are_warned_of() {
    for (extra, is_warned) in [("", true), ("kubernetes: { endpoint: api.example.com }", false)] {
        let cluster = cluster(extra);
        let (plan, after) = hand_off(&cluster, &bare(&cluster), true).unwrap();
        assert_eq!(plan.warnings.iter().any(|warning| warning.contains("kubernetes.endpoint")), is_warned);
        let endpoint = if is_warned { "192.0.2.11:6443" } else { "api.example.com" };
        assert!(after.handoff.prepared.kubeadm.unwrap().contains(&format!("controlPlaneEndpoint: \"{endpoint}\"")));
    }
}

#[test]
fn a_command_that_it_only_follows_installs_nothing_and_is_never_refused() {
    let cluster = cluster("");
    let (plan, _) = hand_off(&cluster, &bare(&cluster), false).unwrap();
    assert!(plan.is_empty() && plan.checked.is_empty() && plan.warnings.len() == 3, "{plan:?}");

    let mut observed = handed_off(&cluster);
    observed.auth.as_mut().unwrap().enabled = false;
    assert_eq!(hand_off(&cluster, &observed, true).unwrap_err(), Obstacle::NoAuth.into());
    assert!(hand_off(&cluster, &observed, false).unwrap().0.warnings[0].contains("auth is off"));

    let mut observed = handed_off(&cluster);
    observed.handoff.pools =
        Some(vec![Network { encapsulation: Encapsulation::Ipip, ..crate::calico::Network::wanted(&cluster) }]);
    assert!(matches!(hand_off(&cluster, &observed, true), Err(Refusal::Calico(Obstacle::OtherNetwork { .. }))));
    let (plan, _) = hand_off(&cluster, &observed, false).unwrap();
    assert!(plan.is_empty() && plan.warnings[0].contains("quorate calico apply"));
}

#[test]
fn a_host_that_is_down_stops_only_its_own_first_hand_off() {
    let cluster = cluster("");
    let without_c = |mut observed: Observed| {
        observed.hosts.insert(name("c"), Err(Error::failed(ErrorId::Ssh, "no answer").on("c")));
        observed.handoff.nodes.remove(&name("c"));
        hand_off(&cluster, &observed, true)
    };
    assert!(matches!(without_c(bare(&cluster)), Err(Refusal::Unfit { installed, .. }) if installed.len() == 3));
    let (plan, _) = without_c(handed_off(&cluster)).unwrap();
    assert!(plan.is_empty() && plan.warnings[0].contains("passes over c: no answer"), "{plan:?}");
}

#[test]
fn trust_spreads_before_a_new_ca_signs_and_a_certificate_that_is_due_is_renewed() {
    let cluster = cluster("");
    let mut observed = handed_off(&cluster);
    observed.keys.trusted.client.insert(CaId("new".into()));
    let (plan, mut observed) = hand_off(&cluster, &observed, false).unwrap();
    assert_eq!(installs(&plan), ["a", "b", "c"].map(|host| format!("{host}: write the trusted CAs")));
    assert!(plan.stages.iter().all(|stage| stage.optional));

    observed.keys.signer.client = Some(CaId("new".into()));
    let (_, mut observed) = hand_off(&cluster, &observed, false).unwrap();
    let issuers: Vec<_> = observed.handoff.leaves().map(|(.., leaf)| leaf.issuer.clone()).collect();
    assert_eq!(issuers, vec![Some(CaId("new".into())); 6]);

    let node = observed.handoff.nodes.get_mut(&name("b")).unwrap().as_mut().unwrap();
    node.handed.get_mut(&Client::ApiServer).unwrap().leaf.as_mut().unwrap().not_after = 86_400;
    let (plan, _) = hand_off(&cluster, &observed, false).unwrap();
    assert_eq!(installs(&plan), ["b: write a new certificate for kube-apiserver"]);
}

#[test]
fn a_restore_restarts_felix_except_where_somebody_has_stopped_it() {
    let cluster = cluster("calico: { mode: host, source: . }");
    let mut observed = handed_off(&cluster);
    observed.generation.as_mut().unwrap().number += 1;
    observed.handoff.nodes.get_mut(&name("c")).unwrap().as_mut().unwrap().unit = Default::default();
    let (plan, _) = hand_off(&cluster, &observed, false).unwrap();
    let restarted: Vec<_> = installs(&plan).into_iter().filter(|step| step.ends_with("start Calico")).collect();
    assert_eq!(restarted, ["a: restart Calico", "b: restart Calico"]);
}
