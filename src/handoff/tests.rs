//! The hand-off, planned against hosts that are only data.

use std::net::IpAddr;

use super::{Handoff, observe::HandoffHost, step::HandoffStep};
use crate::{
    calico::{
        CalicoRefusal, Network,
        Purpose::{self, Install, Update},
    },
    clients::ClientRole,
    error::{Error, ErrorId},
    etcd::{Auth, ClusterGeneration, Url, Version},
    host::{Facts, HostName, Interface},
    inventory::{self, Cluster, Encapsulation},
    members::predict_member,
    observe::{Addressing, Machine, Observed, Origin},
    pki::CaId,
    plan::{Action, Draft, Plan, Refusal},
};

#[derive(Debug, Clone)]
struct World {
    etcd: Observed,
    handoff: Handoff,
}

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

/// Returns a cluster of one member, before any hand-off.
fn bare(cluster: &Cluster) -> World {
    let mut observed = Observed {
        generation: Some(ClusterGeneration { number: 1, token: "token".into(), restored_from: None }),
        auth: Some(Auth { enabled: true, ..Auth::default() }),
        ..Observed::default()
    };
    observed.keys.signer.client = Some(CaId("old".into()));
    observed.keys.trusted.client.insert(CaId("old".into()));
    let mut handoff = Handoff::default();
    for (host, last) in cluster.hosts.iter().zip(11..) {
        let ip = IpAddr::from([192, 0, 2, last]);
        let interface = Interface { name: "eth0".into(), net: ipnet::IpNet::new(ip, 24).unwrap(), global: true };
        let facts = Facts { interfaces: vec![interface], ..Facts::default() };
        let addressing = Some(Addressing { ip, advertise: ip.into(), origin: Origin::Given });
        observed.hosts.insert(host.name.clone(), Ok(Machine { facts, addressing, ..Machine::default() }));
        handoff.hosts.insert(host.name.clone(), Ok(HandoffHost::default()));
    }
    predict_member(&mut observed, &name("a"), "a", Url::verbatim("https://a:2380"), Url::verbatim("https://a:2379"));
    World { etcd: observed, handoff }
}

/// Returns the plan, and the world that it leaves.
fn hand_off(cluster: &Cluster, world: &World, purpose: Purpose) -> Result<(Plan, World), Refusal> {
    let (mut draft, mut handoff) = (Draft::new(cluster, &world.etcd, Version::DEFAULT), world.handoff.clone());
    match purpose {
        Install => super::install(&mut draft, &mut handoff)?,
        Update => super::update_installed(&mut draft, &mut handoff)?,
    }
    Ok((draft.plan, World { etcd: draft.predicted, handoff }))
}

fn handed_off(cluster: &Cluster) -> World {
    hand_off(cluster, &bare(cluster), Install).unwrap().1
}

fn installs(plan: &Plan) -> Vec<String> {
    let installs = plan.steps_of().filter(|step| matches!(step, HandoffStep::Install(_)));
    installs.map(|step| format!("{}: {step}", step.host().unwrap())).collect()
}

#[test]
fn new_hosts_are_checked_and_then_nothing_is_left_to_plan() {
    for extra in ["", "calico: { datastore: kubernetes }", "calico: { mode: host, source: . }"] {
        let cluster = cluster(extra);
        let (plan, after) = hand_off(&cluster, &bare(&cluster), Install).unwrap();
        assert_eq!(plan.preflight_hosts, ["a", "b", "c"].map(name).into());
        let (again, _) = hand_off(&cluster, &after, Install).unwrap();
        assert!(again.is_empty() && again.preflight_hosts.is_empty(), "{extra}: {again:?}");
    }
}

#[test]
fn several_control_planes_without_an_endpoint_are_warned_of() {
    for (extra, is_warned) in [("", true), ("kubernetes: { endpoint: api.example.com }", false)] {
        let cluster = cluster(extra);
        let (plan, after) = hand_off(&cluster, &bare(&cluster), Install).unwrap();
        assert_eq!(plan.warnings.iter().any(|warning| warning.contains("kubernetes.endpoint")), is_warned);
        let endpoint = if is_warned { "192.0.2.11:6443" } else { "api.example.com" };
        assert!(
            after.handoff.kubernetes.kubeadm_configs["handoff/kubeadm.yaml"]
                .contains(&format!("controlPlaneEndpoint: \"{endpoint}\""))
        );
    }
}

#[test]
fn a_command_that_it_only_follows_installs_nothing_and_is_never_refused() {
    let cluster = cluster("");
    let (plan, _) = hand_off(&cluster, &bare(&cluster), Update).unwrap();
    assert!(plan.is_empty() && plan.preflight_hosts.is_empty() && plan.warnings.len() == 3, "{plan:?}");

    let mut world = handed_off(&cluster);
    world.etcd.auth.as_mut().unwrap().enabled = false;
    assert_eq!(hand_off(&cluster, &world, Install).unwrap_err(), CalicoRefusal::NoAuth.into());
    assert!(hand_off(&cluster, &world, Update).unwrap().0.warnings[0].contains("auth is off"));

    let mut world = handed_off(&cluster);
    world.handoff.calico.pools =
        Some(vec![Network { encapsulation: Encapsulation::Ipip, ..Network::wanted(&cluster) }]);
    assert_eq!(Error::from(hand_off(&cluster, &world, Install).unwrap_err()).id, ErrorId::OtherNetwork);
    let (plan, _) = hand_off(&cluster, &world, Update).unwrap();
    assert!(plan.is_empty() && plan.warnings[0].contains("quorate calico apply"));
}

#[test]
fn a_host_that_is_down_stops_only_its_own_first_hand_off() {
    let cluster = cluster("");
    let without_c = |mut world: World| {
        world.etcd.hosts.insert(name("c"), Err(Error::failed(ErrorId::Ssh, "no answer").on("c")));
        world.handoff.hosts.remove(&name("c"));
        hand_off(&cluster, &world, Install)
    };
    assert!(matches!(without_c(bare(&cluster)), Err(Refusal::Unfit { to_install, .. }) if to_install.len() == 3));
    let (plan, _) = without_c(handed_off(&cluster)).unwrap();
    assert!(plan.is_empty() && plan.warnings[0].contains("not updated on c: no answer"), "{plan:?}");
}

#[test]
fn trust_spreads_before_a_new_ca_signs_and_a_certificate_that_is_due_is_renewed() {
    let cluster = cluster("");
    let mut world = handed_off(&cluster);
    world.etcd.keys.trusted.client.insert(CaId("new".into()));
    let (plan, mut world) = hand_off(&cluster, &world, Update).unwrap();
    assert_eq!(installs(&plan), ["a", "b", "c"].map(|host| format!("{host}: write the trusted CAs")));
    assert!(plan.stages.iter().all(|stage| stage.advice_if_optional.is_some()));

    world.etcd.keys.signer.client = Some(CaId("new".into()));
    let (_, mut world) = hand_off(&cluster, &world, Update).unwrap();
    let issuers: Vec<_> = world.handoff.certificates().map(|(.., leaf)| leaf.issuer.clone()).collect();
    assert_eq!(issuers, vec![Some(CaId("new".into())); 6]);

    let node = world.handoff.hosts.get_mut(&name("b")).unwrap().as_mut().unwrap();
    node.certificates.get_mut(&ClientRole::ApiServer).unwrap().leaf.as_mut().unwrap().not_after = 86_400;
    let (plan, _) = hand_off(&cluster, &world, Update).unwrap();
    assert_eq!(installs(&plan), ["b: write a new certificate for kube-apiserver"]);
}

#[test]
fn a_restore_restarts_felix_except_where_somebody_has_stopped_it() {
    let cluster = cluster("calico: { mode: host, source: . }");
    let mut world = handed_off(&cluster);
    world.etcd.generation.as_mut().unwrap().number += 1;
    world.handoff.hosts.get_mut(&name("c")).unwrap().as_mut().unwrap().calico.unit = Default::default();
    let (plan, _) = hand_off(&cluster, &world, Update).unwrap();
    let restarted: Vec<_> = installs(&plan).into_iter().filter(|step| step.ends_with("start Calico")).collect();
    assert_eq!(restarted, ["a: restart Calico", "b: restart Calico"]);
}
