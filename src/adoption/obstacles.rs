//! What cannot be adopted safely, each with the reason and the way forward. All is reported at once, before any change.

use std::collections::{BTreeMap, BTreeSet};

use super::plan::half_moved;
use crate::{
    ca,
    error::{Error, ErrorId},
    etcd::{Adoption, Fate, Launch, Settings, Url, Version, layout},
    host::HostName,
    inventory::host_folder,
    members::wanted,
    observe::{Machine, Member, Observed, PASSWORD_VARIABLE, Process, Start},
    pki::{CaId, TrustDomain},
    plan::{Draft, Refusal},
    report::{list, list_is_or_are},
};

const OLDEST: Version = Version::v3(4, 0);
const MIGRATE: &str = "save a snapshot with etcdctl, and build a new cluster from it with `quorate restore FILE`";

/// The reasons against an adoption, each with the hosts that it is true of.
#[derive(Default)]
struct Obstacles(BTreeMap<String, Vec<HostName>>);

impl Obstacles {
    fn add(&mut self, host: Option<&HostName>, reason: impl AsRef<str>, way_forward: impl AsRef<str>) {
        self.0.entry(format!("{}: {}", reason.as_ref(), way_forward.as_ref())).or_default().extend(host.cloned());
    }

    fn into_result(self) -> Result<(), Refusal> {
        let mut error = Error::refused(ErrorId::NotAdoptable, "this cluster cannot be adopted as it is");
        for (text, hosts) in self.0 {
            error = error.detail(if hosts.is_empty() { "cluster".into() } else { list(hosts) }, text);
        }
        if error.details.is_empty() {
            Ok(())
        } else {
            Err(error.help("then run `quorate adopt --dry-run` again").into())
        }
    }
}

/// Checks first what keeps quorate from asking the members, then their health, and then what they have answered.
pub fn require_adoptable(draft: &Draft) -> Result<(), Refusal> {
    let cluster = &draft.predicted;
    let mut obstacles = Obstacles::default();
    for host in draft.cluster.etcd_host_names() {
        if let Some(Err(error)) = cluster.hosts.get(&host) {
            obstacles.add(Some(&host), &error.message, error.help.as_deref().unwrap_or("make the host answer"));
        }
    }
    if obstacles.0.is_empty() && cluster.generation.is_none() {
        let error = Error::refused(ErrorId::NoCluster, "no etcd runs on the inventory's etcd hosts");
        return Err(error.help("start that cluster first; for a new one, run `quorate up`").into());
    }
    for (host, machine) in cluster.unadopted() {
        of_host(&mut obstacles, host, machine);
    }
    let ids: BTreeSet<_> = cluster.our_machines().filter_map(|(_, it)| Some(it.etcd.metadata?.cluster_id)).collect();
    if ids.len() > 1 {
        obstacles.add(None, format!("the hosts belong to different clusters, {}", list(ids)), "list the hosts of one");
    }
    obstacles.into_result()?;
    require_signer(draft)?;
    require_health(draft)?;

    let mut obstacles = Obstacles::default();
    of_versions(&mut obstacles, cluster);
    of_differences(&mut obstacles, draft);
    for (host, machine) in cluster.unadopted() {
        of_settings(&mut obstacles, draft, host, machine);
        of_peer_listener(&mut obstacles, draft, host, machine);
        of_changes_since_record(&mut obstacles, draft, host, machine);
    }
    obstacles.into_result()
}

fn of_host(obstacles: &mut Obstacles, host: &HostName, machine: &Machine) {
    let Some(process) = machine.etcd.old_process() else { return };
    let mut add = |reason: &str, way_forward: &str| obstacles.add(Some(host), reason, way_forward);
    match process.start {
        Start::Service => {}
        Start::StaticPod => {
            return add("etcd is a static pod, which the kubelet would start again and kubeadm expects", MIGRATE);
        }
        Start::Container => return add("etcd runs in a container", MIGRATE),
        Start::Other => {
            return add("no systemd service of its own runs etcd", "give it a unit file, one member at a time");
        }
    }
    let lists = [
        (
            &process.dependents,
            "systemd would stop these units together with etcd",
            "give them Wants= in the place of Requires=, BindsTo= and PartOf=",
        ),
        (
            &process.overriding_drop_ins,
            "these drop-ins would change the user or the command of quorate's unit",
            "move those lines into the unit file itself",
        ),
        (
            &process.unprotected_keys,
            "quorate opens /etc/etcd to all users, who could then read these keys",
            "give the keys the mode 600",
        ),
        (
            &process.closed_jwt_keys,
            "under quorate's unit, etcd could not read these keys of auth-token",
            "give them to a user named etcd, and name them by their full paths outside /home, /root and /tmp",
        ),
        (
            &process.strangers_in_data_dir,
            "quorate closes the data folder to other users, and it also holds",
            "move those away, or give the folder the mode 700",
        ),
    ];
    for (items, reason, way_forward) in lists.into_iter().filter(|(items, ..)| !items.is_empty()) {
        add(&format!("{reason} ({})", list(items)), way_forward);
    }
    if process.other_etcds.iter().any(|unit| unit == layout::UNIT) {
        add("another etcd runs as etcd.service, which is the name of quorate's unit", "rename that unit");
    }
    if let Err(why) = host_folder(&machine.etcd.data_dir) {
        add(&format!("quorate cannot use the data folder ({why})"), "move the data, one member at a time");
    }
    match &process.launch {
        Ok(launch) => of_launch(&mut add, process, launch),
        Err(path) => {
            add(&format!("{path}, from which etcd read its settings, is gone or is no YAML"), "put that file back")
        }
    }
}

fn of_launch(add: &mut impl FnMut(&str, &str), process: &Process, launch: &Launch) {
    let urls = launch.urls();
    let all = [urls.listen_client, urls.advertise_client, urls.listen_metrics, launch.listen_peer_urls()].concat();
    for url in all.iter().filter(|url| url.address_and_port().is_none()) {
        add(&format!("quorate cannot carry over {url}"), "let etcd listen on addresses and ports only");
    }
    for domain in TrustDomain::BOTH.into_iter().filter(|domain| launch.uses_tls(*domain)) {
        let (port, flag) = domain.pick(("client", "trusted-ca-file"), ("peer", "peer-trusted-ca-file"));
        match process.tls.get(domain) {
            None => add(
                &format!("the {port} port has a self-signed certificate from auto-tls"),
                "give the members certificates from one CA, one member at a time",
            ),
            Some(tls) if tls.certificate.is_none() => {
                add(&format!("{} cannot be read", tls.paths[0]), "put that file back")
            }
            Some(tls) if tls.trusted.is_empty() => add(
                &format!(
                    "the {port} port asks for no certificate, so those who use it may have none to show to quorate's"
                ),
                &format!("give each a certificate, and set {flag}"),
            ),
            Some(tls) if tls.issuer.is_none() => add(
                &format!("the {port} port does not trust the CA that signed its own certificate, and quorate's would"),
                &format!("add that CA to {flag} if its certificates may be let in"),
            ),
            Some(_) => {}
        }
    }
}

/// Requires the key of the CA that signed the server certificates, because the clients trust no other.
fn require_signer(draft: &Draft) -> Result<(), Refusal> {
    let (cluster, keys, mut obstacles) = (&draft.predicted, &draft.predicted.keys, Obstacles::default());
    ca::require_own_ca_ready(draft)?;
    let tls = || cluster.unadopted().filter_map(|(_, machine)| machine.etcd.old_process()?.tls.client.as_ref());
    let issuers: BTreeMap<CaId, &str> =
        tls().filter_map(|tls| tls.issuer.as_ref()).map(|ca| (ca.into(), ca.common_name.as_str())).collect();
    let Some((issuer, name)) = issuers.first_key_value() else { return Ok(()) };
    let found = tls().filter_map(|tls| tls.issuer_key.as_ref()).min_by_key(|key| key.is_err());
    let (reason, way_forward) = match (keys.own_ca(TrustDomain::Client), found) {
        _ if issuers.len() > 1 => {
            ("the server certificates are from different CAs".into(), "finish the change of CA first")
        }
        (Some(own), _) if own != issuer => (
            format!("pki.ca_cert did not sign the server certificates, which are from {name:?}"),
            "name that CA, and move to another with `quorate certs rotate-ca` afterwards",
        ),
        _ if keys.signer.client.as_ref() == Some(issuer) => return Ok(()),
        _ if !keys.trusted.client.is_empty() => {
            ("the state folder holds another CA".into(), "pass another --state-dir")
        }
        (Some(_), _) | (None, Some(Ok(_))) => return Ok(()),
        (None, Some(Err(why))) => {
            (format!("the cluster's CA cannot sign, because {why}"), "renew the CA with its old key")
        }
        (None, None) => (
            format!(
                "no member has the key of the CA {name:?} beside its certificate, and the clients trust no other CA"
            ),
            "name the CA in pki.ca_cert and pki.ca_key",
        ),
    };
    obstacles.add(None, reason, way_forward);
    obstacles.into_result()
}

fn require_health(draft: &Draft) -> Result<(), Refusal> {
    let (cluster, mut obstacles) = (&draft.predicted, Obstacles::default());
    let moving: Vec<HostName> = half_moved(cluster).collect();
    let is_linked = |member: &Member, other: &Member| {
        !other.serves() || member.is_linked_with(other) || moving.contains(&member.host) || moving.contains(&other.host)
    };
    for member in &cluster.members {
        let mut add = |reason: &str, way_forward: &str| obstacles.add(Some(&member.host), reason, way_forward);
        let remove = "or remove the member with `etcdctl member remove`, and take its host out of the inventory";
        if member.peer_url.address_and_port().is_none() {
            add("the member has several peer URLs", "leave it one with `etcdctl member update`");
        } else if member.learner || !member.started {
            add("the member is a learner, or has never started", &format!("let it become a voter, {remove}"));
        } else if draft.cluster.etcd_host(&member.host).is_none() || !member.host_reachable {
            add(
                &format!("no etcd host of the inventory is at {}", member.peer_url),
                &format!("list that host, {remove}"),
            );
        } else if !cluster.machine_of(member).is_some_and(|machine| cluster.is_ours(machine)) {
            add("etcd does not run", &format!("start it, {remove}"));
        } else if let Some(why) = why_not_serving(cluster, member) {
            add(&why.0, &why.1);
        } else if let Some(other) = cluster.members.iter().find(|other| !is_linked(member, other)) {
            add(&format!("the link with {} does not work", other.host), "look at the firewalls and at etcd's journal");
        } else if let Some(alarm) = member.live().and_then(|live| live.status.alarms.first()) {
            add(&format!("the alarm {} is raised", alarm.kind), "cure that first");
        }
    }
    let outsiders: Vec<&HostName> =
        cluster.unadopted().map(|it| it.0).filter(|it| cluster.member_on(it).is_none()).collect();
    if !outsiders.is_empty() && obstacles.0.is_empty() {
        let reason = format!("{} running an etcd that is no member of the cluster", list_is_or_are(outsiders));
        obstacles.add(None, reason, "stop that etcd, or take its host out of the inventory");
    }
    obstacles.into_result()
}

/// Returns the reason and the way forward, if the member does not serve or does not let quorate in as root.
fn why_not_serving(cluster: &Observed, member: &Member) -> Option<(String, String)> {
    let launch = cluster.machine_of(member).and_then(|machine| machine.etcd.old_launch());
    let has_tls = launch.is_none_or(|launch| launch.uses_tls(TrustDomain::Client));
    let ignores_names = has_tls && launch.is_some_and(|launch| !launch.is_on("client-cert-auth"));
    let why = match member.why_not_serving() {
        Some(why) => format!("the member does not serve ({why})"),
        None if cluster.auth.is_none() => "etcd does not list its users".into(),
        None if ignores_names && cluster.is_auth_enabled() => "a certificate does not stand for its user".into(),
        None => return None,
    };
    let way_forward = if !has_tls {
        format!(
            "if auth is on, set {PASSWORD_VARIABLE} to the password of etcd's user root, and otherwise read etcd's journal"
        )
    } else if ignores_names {
        "if auth is on, turn client-cert-auth on as quorate will, one member at a time, and otherwise read etcd's journal".into()
    } else {
        "read etcd's journal".into()
    };
    Some((why, way_forward))
}

fn of_versions(obstacles: &mut Obstacles, cluster: &Observed) {
    let versions: BTreeSet<Version> = cluster.members.iter().filter_map(|it| Some(it.live()?.status.version)).collect();
    let (Some(oldest), Some(newest)) = (versions.first(), versions.last()) else { return };
    if *oldest < OLDEST {
        obstacles.add(None, format!("quorate runs no etcd as old as {oldest}"), "upgrade to 3.4 first");
    } else if oldest.minor != newest.minor {
        obstacles.add(None, format!("the members run etcd {}", list(&versions)), "finish that upgrade first");
    }
}

/// quorate gives all members the same config, so the inventory must settle each key in which they differ.
fn of_differences(obstacles: &mut Obstacles, draft: &Draft) {
    let (cluster, etcd) = (&draft.predicted, &draft.cluster.etcd);
    let Some(inherited) = etcd.inherited.as_ref().filter(|_| cluster.adoption().is_none()) else { return };
    let configs = cluster.unadopted().filter_map(|(_, it)| Some(it.etcd.old_launch()?.config(it.etcd.version?)));
    let mut differing = BTreeSet::new();
    for config in configs {
        differing.extend(inherited.config.iter().filter(|(key, value)| config.get(*key) != Some(value)).map(|it| it.0));
    }
    for key in differing.into_iter().filter(|key| !etcd.given_keys.contains(*key) && !etcd.unset_config.contains(key)) {
        obstacles.add(None, format!("the members differ in {key}"), format!("choose one value in etcd.config.{key}"));
    }
}

fn of_settings(obstacles: &mut Obstacles, draft: &Draft, host: &HostName, machine: &Machine) {
    let etcd = &machine.etcd;
    let mut add = |reason: &str, way_forward: &str| obstacles.add(Some(host), reason, way_forward);
    for (name, _, fate) in
        etcd.old_launch().zip(etcd.version).into_iter().flat_map(|(launch, version)| launch.fates(version))
    {
        if let Fate::Blocks(why) = fate {
            add(
                &format!("{name} cannot be carried over, because {why}"),
                "restart the members without it, one at a time",
            );
        }
    }
    let (Some(old), Some(new)) = (etcd.settings(), wanted::settings(draft, host)) else {
        return add("the host has no address but loopback", "give it one");
    };
    let socket = |settings: &Settings| (settings.ip, Url::https(&settings.advertise, settings.peer_port));
    if old.client_port != new.client_port || old.peer_port != new.peer_port {
        let reason = format!(
            "etcd has the ports {} and {}, and would get {} and {}",
            old.client_port, old.peer_port, new.client_port, new.peer_port
        );
        add(&reason, "give all members the same ports, and name no others in the inventory");
    } else if socket(old) != socket(&new) && !old.advertise.is_loopback() {
        let reason = format!(
            "etcd listens on {} and is known to its peers as {}, and the inventory differs",
            old.ip, old.advertise
        );
        add(&reason, "give the host those as `ip` and `advertise`, or give it neither");
    }
}

/// quorate's etcd listens for its peers on one address, and a name does not tell which of several that must be.
fn of_peer_listener(obstacles: &mut Obstacles, draft: &Draft, host: &HostName, machine: &Machine) {
    let (Some(launch), Some(old)) = (machine.etcd.old_launch(), machine.etcd.settings()) else { return };
    let listens_everywhere = launch.listen_peer_urls().iter().filter_map(Url::address).all(|it| it.is_unspecified());
    let addresses =
        machine.facts.interfaces.iter().filter(|it| it.global && it.net.addr().is_ipv4() == old.ip.is_ipv4());
    let is_given = draft.cluster.host(host).is_some_and(|listed| listed.ip.is_some());
    if listens_everywhere && old.advertise.ip() != Some(old.ip) && addresses.count() > 1 && !is_given {
        let reason = "etcd listens for its peers on several addresses, and its peer URL names none of them";
        obstacles.add(Some(host), reason, "give the host as `ip` the address at which its peers arrive");
    }
}

/// The members inherit what the first run has recorded, so a later change to an old member would be lost.
fn of_changes_since_record(obstacles: &mut Obstacles, draft: &Draft, host: &HostName, machine: &Machine) {
    let (etcd, wanted) = (&machine.etcd, &draft.cluster.etcd);
    let (Some(Adoption { inherited, .. }), Some(launch)) = (&etcd.adoption, etcd.old_launch()) else { return };
    let (Some(version), Some(old)) = (etcd.version, etcd.settings()) else { return };
    let config = launch.config(version);
    let is_settled = |key: &String| wanted.given_keys.contains(key) || wanted.unset_config.contains(key);
    let keys = config.keys().chain(inherited.config.keys()).filter(|key| !is_settled(key));
    let mut changed: BTreeSet<&str> =
        keys.filter(|key| config.get(*key) != inherited.config.get(*key)).map(String::as_str).collect();
    changed.extend((launch.urls() != old.urls()).then_some("the client URLs"));
    if let Some(tls) = etcd.old_process().and_then(|process| process.tls.client.as_ref()) {
        let (known, further) = (inherited.sans(old.ip), inherited.further_cas());
        let mut names = tls.certificate.iter().flat_map(|it| &it.sans).filter_map(|it| it.to_string().parse().ok());
        changed.extend(names.any(|name| !known.contains(&name)).then_some("the names in the server certificate"));
        let has_new_ca = tls.trusted.iter().any(|ca| Some(ca) != tls.issuer.as_ref() && !further.contains(ca));
        changed.extend(has_new_ca.then_some("the trusted CAs"));
    }
    if !changed.is_empty() {
        let reason = format!("since the adoption began, etcd has changed in {}", list(changed));
        let way_forward =
            format!("undo that; or, if no member is converted yet, delete {} on each to start over", layout::ADOPTION);
        obstacles.add(Some(host), reason, way_forward);
    }
}
