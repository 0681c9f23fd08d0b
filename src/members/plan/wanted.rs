//! What a member's files should hold, and how that differs from what they hold now.

use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, Ipv6Addr},
};

use crate::{
    ca,
    clients::Renewal,
    etcd::{self, Bootstrap, Config, EnvFile, Marker, Settings, Timer, Url, User},
    host::{Address, HostName},
    members::{MemberRefusal, Programs, TimerChange, Update},
    observe::{Installation, Machine, Observed},
    pki::{CaId, Request, TrustDomain, Usage},
    plan::{Draft, Refusal},
};

/// Returns the settings that the inventory gives to `host`, if it lists the host and the host has an address to use.
pub fn settings(draft: &Draft, host: &HostName) -> Option<Settings> {
    let (listed, etcd) = (draft.cluster.etcd_host(host)?, &draft.cluster.etcd);
    let addressing = draft.predicted.machine(host)?.addressing.as_ref()?;
    // A member keeps the name that the cluster knows it by.
    let known = draft.predicted.member_on(host).filter(|member| member.started).map(|member| member.name.clone());
    // A voter's data stays where it is until `move_data` moves it.
    let is_voter =
        draft.predicted.member_on(host).is_some_and(|member| !member.learner && draft.predicted.has_own_data(member));
    let in_use = draft.predicted.installation(host).filter(|_| is_voter && draft.predicted.is_bootstrapped());
    let settings = Settings {
        name: known.or(listed.member_name.clone()).unwrap_or_else(|| host.to_string()),
        data_dir: in_use.map_or(&etcd.data_dir, |installed| &installed.data_dir).clone(),
        ip: addressing.ip,
        advertise: addressing.advertise.clone(),
        client_port: etcd.client_port,
        peer_port: etcd.peer_port,
        metrics_port: etcd.metrics_port,
        tuning: etcd::tuning(&etcd.config),
        other_urls: None,
        has_plain_peer_url: false,
    };
    Some(match &etcd.inherited {
        Some(inherited) => inherited.add_urls(settings, etcd.plain_http != Some(false)),
        None => settings,
    })
}

/// Returns the settings of a host that has passed `require_fit`.
pub fn settings_of_fit_host(draft: &Draft, host: &HostName) -> Result<Settings, Refusal> {
    Ok(settings(draft, host).ok_or_else(|| MemberRefusal::NotListed(host.clone()))?)
}

/// Returns all that differs from the inventory on a host of a cluster that exists. A member that the inventory does not
/// list keeps its settings.
pub fn update(draft: &Draft, host: &HostName) -> Result<Update, Refusal> {
    full_update(draft, host, true)
}

/// Returns the update for an initial member of a new cluster, whose config is not sealed yet.
pub(super) fn initial_update(draft: &Draft, host: &HostName) -> Result<Update, Refusal> {
    full_update(draft, host, false)
}

fn full_update(draft: &Draft, host: &HostName, sealed: bool) -> Result<Update, Refusal> {
    let Some(machine) = draft.predicted.machine(host) else { return Ok(Update::default()) };
    let (etcd, current) = (&machine.etcd, machine.etcd.settings());
    let Some(settings) = settings(draft, host).or(current.cloned()) else { return Ok(Update::default()) };
    let mut update = member_lists_with(draft, host, settings.clone(), sealed);
    update.settings_differ = current != Some(&settings) || !etcd.intact;
    if update.settings_differ && update.config.is_none() {
        update.config.clone_from(&etcd.config);
    }
    // A member keeps its version until `upgrade` changes it.
    let keeps_version = sealed && etcd.has_data && etcd.version.is_some();
    update.programs = (!keeps_version && etcd.version != Some(draft.version)).then_some(Programs::All(draft.version));
    update.fix_permissions = !etcd.wrong_permissions.is_empty()
        || etcd.generation().is_none()
        || etcd.has_foreign_unit()
        || current.is_none_or(|current| current.data_dir != settings.data_dir);
    update.trust = domains_lacking_trust(&draft.predicted, host, etcd);
    let further_cas = draft.cluster.further_cas().iter().map(CaId::from).collect::<BTreeSet<_>>();
    if etcd.further_cas != &further_cas - &draft.predicted.keys.trusted.client
        && !update.trust.contains(&TrustDomain::Client)
    {
        update.trust.insert(0, TrustDomain::Client);
    }
    update.leaves = leaves(draft, host, machine, &settings)?;
    Ok(update)
}

/// Returns all files of a member that another installer's unit has run so far, except its peer certificate.
pub fn conversion(draft: &Draft, host: &HostName, machine: &Machine, settings: Settings) -> Update {
    let server = certificate_request(draft, host, machine, &settings, TrustDomain::Client);
    Update {
        settings_differ: true,
        trust: TrustDomain::BOTH.into(),
        leaves: vec![(TrustDomain::Client, server)],
        enable: true,
        ..member_lists_with(draft, host, settings, true)
    }
}

/// Returns only the changes that follow from the membership. The host keeps its settings, and needs no restart.
pub(super) fn member_lists(draft: &Draft, host: &HostName) -> Update {
    let settings = draft.predicted.installation(host).and_then(Installation::settings);
    settings.map(|settings| member_lists_with(draft, host, settings.clone(), true)).unwrap_or_default()
}

fn member_lists_with(draft: &Draft, host: &HostName, settings: Settings, sealed: bool) -> Update {
    let cluster = &draft.predicted;
    let (Some(etcd), Some(generation)) = (cluster.installation(host), &cluster.generation) else {
        return Update::default();
    };
    // A learner compares this list with the cluster's, and exits unless the two are the same.
    let voters = cluster.voters().map(|voter| (voter.peer_url.clone(), voter.name.clone()));
    let peers = voters.chain([(settings.peer_url(), settings.name.clone())]).collect();
    let config = Config { settings, bootstrap: Bootstrap { peers, token: generation.token.clone(), sealed } };
    let etcdctl = etcdctl_certificate(draft, host, Renewal::WhenDue);
    let env = EnvFile {
        endpoints: cluster.endpoints(),
        has_own_certificate: etcdctl.is_some() || etcd.etcdctl_leaf.is_some(),
    };
    Update {
        marker: marker(draft, host),
        config: Some(config).filter(|config| etcd.config.as_ref() != Some(config)),
        env: Some(env).filter(|env| etcd.env.as_ref() != Some(env)),
        etcdctl,
        ..Update::default()
    }
}

/// Returns the certificate that etcdctl on the host must get. A member gets none under a name that etcd would refuse.
pub(super) fn etcdctl_certificate(draft: &Draft, host: &HostName, renewal: Renewal) -> Option<Request> {
    let (cluster, user) = (&draft.predicted, User::etcdctl(host));
    let (etcd, signer) = (cluster.installation(host)?, cluster.keys.signer.client.as_ref()?);
    let current = etcd.etcdctl_leaf.as_ref().filter(|leaf| leaf.name == user.name);
    let is_good = current.is_some_and(|leaf| {
        let works = leaf.flaw(Usage::Client, &cluster.keys.trusted.client, cluster.now).is_none();
        works && renewal == Renewal::WhenDue && leaf.issuer.as_ref() == Some(signer) && !leaf.is_due(cluster.now)
    });
    let has_rights = current.is_some() || cluster.auth.as_ref().is_some_and(|auth| !auth.enabled || auth.has(&user));
    let is_accepted = !etcd.has_data || has_rights && etcd.trusted.client.contains(signer);
    (!is_good && is_accepted).then(|| Request { common_name: user.name, sans: BTreeSet::new(), usage: Usage::Client })
}

/// Returns the marker that the host should have, unless the host has it already.
pub(super) fn marker(draft: &Draft, host: &HostName) -> Option<Marker> {
    let etcd = draft.predicted.installation(host)?;
    let current = etcd.marker.as_ref();
    let generation = draft.predicted.generation.clone()?;
    // Two operators may call the cluster by different names, which is no reason to write anything.
    let name =
        current.filter(|marker| marker.generation == generation).map_or(&draft.cluster.name, |marker| &marker.cluster);
    let (removed, inherited) = (draft.removed.iter().cloned().collect(), draft.cluster.etcd.inherited.clone());
    let wanted = Marker { cluster: name.clone(), generation, removed, inherited };
    (Some(&wanted) != current || etcd.marker_is_inferred).then_some(wanted)
}

/// Returns how the backup timer must change. A member that the inventory does not list keeps the timer that it has.
pub(super) fn timer(draft: &Draft, host: &HostName) -> Option<TimerChange> {
    let (settings, generation) = (settings(draft, host)?, draft.predicted.generation.as_ref()?);
    let backups = Some(&draft.predicted.installation(host)?.backups).filter(|backups| !backups.foreign)?;
    let Some(wanted) = &draft.cluster.etcd.backup else { return backups.installed.then_some(TimerChange::Remove) };
    let mut timer = Timer::new(wanted.every, wanted.keep, &wanted.dir, &settings, generation);
    timer.then.clone_from(&wanted.then);
    timer.bin_dir = draft.predicted.bin_dir(host);
    (backups.timer.as_ref() != Some(&timer)).then_some(TimerChange::Install(timer))
}

/// Returns the trust domains in which the host must get the state folder's list of CAs.
///
/// A member gets the list only if it lacks a CA that is in use. Only a rotation drops a CA, and a copy of the state
/// folder from the middle of that rotation must not bring the CA back.
pub(super) fn domains_lacking_trust(cluster: &Observed, host: &HostName, etcd: &Installation) -> Vec<TrustDomain> {
    let keys = &cluster.keys;
    let lacks_trust = |&domain: &TrustDomain| {
        let (ours, theirs) = (keys.trusted.get(domain), etcd.trusted.get(domain));
        if cluster.member_on(host).is_none() || theirs.is_empty() {
            return theirs != ours;
        }
        let machines = cluster.members.iter().filter_map(|member| cluster.machine_of(member));
        let issuers = machines.filter_map(|machine| machine.etcd.leaves.get(domain).as_ref()?.issuer.as_ref());
        let mut in_use = issuers.chain(keys.signer.get(domain)).chain(keys.next.get(domain));
        in_use.any(|ca| ours.contains(ca) && !theirs.contains(ca))
    };
    TrustDomain::BOTH.into_iter().filter(lacks_trust).collect()
}

/// Returns the certificates that the host must get, because its own do not fit its settings or are due.
fn leaves(
    draft: &Draft,
    host: &HostName,
    machine: &Machine,
    settings: &Settings,
) -> Result<Vec<(TrustDomain, Request)>, Refusal> {
    let cluster = &draft.predicted;
    let mut leaves = Vec::new();
    for domain in TrustDomain::BOTH {
        let request = certificate_request(draft, host, machine, settings, domain);
        let leaf = machine.etcd.leaves.get(domain).as_ref();
        let fits = leaf.is_some_and(|leaf| {
            // Routes come and go, so a peer certificate may keep a source address that is no longer needed.
            let names_fit =
                leaf.sans == request.sans || domain == TrustDomain::Peer && leaf.sans.is_superset(&request.sans);
            let works = leaf.flaw(request.usage, cluster.keys.trusted.get(domain), machine.facts.time).is_none();
            names_fit && works && leaf.name == request.common_name
        });
        if !fits {
            ca::require_signer(cluster, domain)?;
        }
        // The two certificates are renewed together, so that a name taken out of `pki.sans` leaves both.
        let is_due = !leaves.is_empty() || leaf.is_some_and(|leaf| leaf.is_due(cluster.now));
        if !fits || is_due && ca::can_sign(cluster, domain) {
            leaves.push((domain, request));
        }
    }
    Ok(leaves)
}

/// Both certificates get both usages, because etcd dials itself with the server's, and its peers with the other.
pub fn certificate_request(
    draft: &Draft,
    host: &HostName,
    machine: &Machine,
    settings: &Settings,
    domain: TrustDomain,
) -> Request {
    let current = machine.etcd.leaves.get(domain).as_ref();
    let mut sans = BTreeSet::from([settings.ip.into(), settings.advertise.clone()]);
    let Some(listed) = draft.cluster.etcd_host(host) else {
        sans.extend(current.iter().flat_map(|leaf| leaf.sans.clone()));
        let common_name = current.map_or_else(|| User::member(host).name, |leaf| leaf.name.clone());
        return Request { common_name, sans, usage: Usage::ServerAndClient };
    };
    sans.extend(draft.cluster.pki.sans.iter().cloned());
    match domain {
        TrustDomain::Client => {
            sans.extend([Address::Ip(Ipv4Addr::LOCALHOST.into()), Address::Ip(Ipv6Addr::LOCALHOST.into())]);
            let names = ["localhost", host.as_str()].into_iter().chain(listed.address.as_deref());
            sans.extend(names.filter_map(|name| name.parse::<Address>().ok()));
            sans.extend(settings.urls().advertise_client.iter().filter_map(Url::address));
            sans.extend(draft.cluster.etcd.inherited.iter().flat_map(|inherited| inherited.sans(settings.ip)));
        }
        // A peer checks the source address of a connection against the certificate.
        TrustDomain::Peer => sans.extend(machine.facts.sources.values().map(|source| Address::Ip(*source))),
    }
    Request { common_name: User::member(host).name, sans, usage: Usage::ServerAndClient }
}
