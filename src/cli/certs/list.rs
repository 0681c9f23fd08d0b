//! `quorate certs list`: the CAs and certificates in the state folder and on the hosts.

use std::time::Duration;

use serde::Serialize;

use crate::{
    cli::Options,
    error::{Error, ErrorId, Result},
    handoff,
    history::Histories,
    host::HostName,
    inventory::Cluster,
    kubernetes::{self, Keys},
    observe::{HostSelection, Observed},
    pki::{CaId, Certificate, Leaf, RENEW_BEFORE, TrustDomain, Usage, date},
    report::{Report, duration},
};

const OUTSIDE_CLIENT: &str = "client";

#[derive(Serialize)]
struct Entry {
    /// The host that has the certificate, or `None` for the state folder and for an outside client.
    host: Option<HostName>,
    kind: String,
    name: Option<String>,
    issuer: Option<String>,
    sans: Vec<String>,
    expires: Option<String>,
    #[serde(skip)]
    not_after: Option<i64>,
    /// True if a handshake with the certificate can succeed.
    valid: bool,
    note: String,
}

pub async fn run(cluster: &Cluster, options: &Options, report: &Report) -> Result<()> {
    let observer = options.context(cluster, report).connect(&HostSelection::everyone(), None).await?;
    let observed = observer.last();
    let (mut entries, mut cas) = (Vec::new(), Vec::new());
    for domain in TrustDomain::BOTH {
        let ours = observer.keyring.trusted(domain)?;
        entries.extend(ours.iter().enumerate().map(|(place, ca)| authority(&observed, domain, ca, place == 0)));
        cas.extend(ours);
        let credentials = observed.members.iter().filter_map(|member| observer.credentials(&member.host));
        cas.extend(credentials.flat_map(|own| own.get(domain).trusted.clone()));
    }
    let list = List { observed: &observed, cas };
    if let Some(admin) = &observed.keys.admin {
        let flaw = admin.flaw(Usage::Client, &observed.keys.trusted.client, observed.now);
        entries.push(list.leaf(None, "admin", TrustDomain::Client, Some(admin), flaw));
    }
    for (host, _) in observed.hosts.iter().filter(|(_, machine)| machine.is_err()) {
        report.warn(format!("{host} does not answer, so its certificates are not listed"));
    }
    for (member, machine) in observed.members.iter().filter_map(|member| Some((member, observed.machine_of(member)?))) {
        entries.extend(TrustDomain::BOTH.map(|domain| {
            let (leaf, flaw) =
                (machine.etcd.leaves.get(domain).as_ref(), machine.etcd.flaw(domain, machine.facts.time));
            list.leaf(Some(&member.host), domain.leaf_name(), domain, leaf, flaw)
        }));
        entries.extend(machine.etcd.etcdctl_leaf.iter().map(|leaf| {
            let flaw = leaf.flaw(Usage::Client, &machine.etcd.trusted.client, machine.facts.time);
            list.leaf(Some(&member.host), "etcdctl", TrustDomain::Client, Some(leaf), flaw)
        }));
    }
    let (handoff, histories) = futures::join!(handoff::observe(&observer), Histories::read(&observer, report));
    for (name, certificate) in histories.all.issued(observed.auth.as_ref()) {
        // The key is with the client.
        let leaf = Leaf { name: name.into(), has_key: true, ..Leaf::new(&certificate, None, list.cas.iter()) };
        let flaw = leaf.flaw(Usage::Client, &observed.keys.trusted.client, observed.now);
        entries.push(list.leaf(None, OUTSIDE_CLIENT, TrustDomain::Client, Some(&leaf), flaw));
    }
    let handoff = handoff?;
    for (host, role, leaf) in handoff.certificates() {
        let flaw = leaf.flaw(Usage::Client, &observed.keys.trusted.client, observed.now);
        entries.push(list.leaf(host, role.name(), TrustDomain::Client, Some(leaf), flaw));
    }
    entries.extend(of_kubernetes(
        &Keys(&observer.keyring.folder).ca_certificates()?,
        &handoff.kubernetes,
        observed.now,
    ));
    report.set("certificates", &entries);
    if entries.is_empty() {
        let message = "neither the state folder nor a host that answers has any certificates";
        return Err(Error::failed(ErrorId::NoCluster, message).help("run `quorate up`"));
    }
    let head = ["WHERE", "CERTIFICATE", "NAME", "ISSUER", "EXPIRES", "LEFT", "NOTE"].map(String::from).to_vec();
    let rows = entries.iter().map(|entry| row(entry, observed.now));
    report.print(report.table(&[head].into_iter().chain(rows).collect::<Vec<_>>(), &[3, 4, 2]));
    Ok(())
}

fn authority(observed: &Observed, domain: TrustDomain, ca: &Certificate, is_first: bool) -> Entry {
    let (keys, id, valid) = (&observed.keys, Some(CaId::from(ca)), ca.not_after > observed.now);
    let note = match is_first {
        _ if !valid => "has expired",
        true if *keys.signer.get(domain) == id => "signs",
        true => "its key is missing",
        false if *keys.next.get(domain) == id => "will sign once every member trusts it",
        false => "trusted until `certs rotate-ca --finish`",
    };
    Entry {
        host: None,
        kind: domain.pick("ca", "peer-ca").into(),
        name: Some(ca.common_name.clone()),
        issuer: None,
        sans: Vec::new(),
        expires: Some(date(ca.not_after)),
        not_after: Some(ca.not_after),
        valid,
        note: note.into(),
    }
}

/// Each kind is kubeadm's name for the certificate behind `kubernetes/`, which tells it from etcd's.
fn of_kubernetes(cas: &[(&str, Certificate)], kubernetes: &kubernetes::Observation, now: i64) -> Vec<Entry> {
    let entry = |host: Option<&HostName>, name: &str, certificate: Option<&Certificate>| {
        let issuer = cas.iter().find(|(_, ca)| certificate.is_some_and(|it| !it.is_ca && it.is_signed_by(ca)));
        let not_after = certificate.map(|it| it.not_after);
        let note = match not_after {
            None => "is missing",
            Some(end) if end < now => "has expired",
            Some(end) if end < now + RENEW_BEFORE => "expires soon",
            Some(_) => "",
        };
        Entry {
            host: host.cloned(),
            kind: format!("kubernetes/{name}"),
            name: certificate.map(|it| it.common_name.clone()),
            issuer: issuer.map(|(_, ca)| ca.common_name.clone()),
            sans: certificate.iter().flat_map(|it| &it.sans).map(ToString::to_string).collect(),
            expires: not_after.map(date),
            not_after,
            valid: not_after.is_some_and(|end| end >= now),
            note: note.into(),
        }
    };
    let on_nodes = kubernetes.installed().flat_map(|(host, node)| node.certificates.iter().map(move |it| (host, it)));
    let on_nodes = on_nodes.map(|(host, (name, certificate))| entry(Some(host), name, certificate.as_ref()));
    cas.iter().map(|(name, ca)| entry(None, name, Some(ca))).chain(on_nodes).collect()
}

struct List<'a> {
    observed: &'a Observed,
    /// The CAs of the state folder and of the hosts, in which an issuer's name is looked up.
    cas: Vec<Certificate>,
}

impl List<'_> {
    fn leaf(
        &self,
        host: Option<&HostName>,
        kind: &str,
        domain: TrustDomain,
        leaf: Option<&Leaf>,
        flaw: Option<&str>,
    ) -> Entry {
        let issuer = leaf.and_then(|leaf| self.cas.iter().find(|ca| Some(CaId::from(*ca)) == leaf.issuer));
        let note = flaw.unwrap_or(match leaf {
            Some(leaf) if leaf.expires_soon(self.observed.now) => "expires soon",
            Some(leaf) if self.observed.keys.is_outdated(domain, leaf) => "from the old CA",
            _ => "",
        });
        Entry {
            host: host.cloned(),
            kind: kind.into(),
            name: leaf.map(|leaf| leaf.name.clone()),
            issuer: issuer.map(|ca| ca.common_name.clone()),
            sans: leaf.iter().flat_map(|leaf| &leaf.sans).map(ToString::to_string).collect(),
            expires: leaf.map(|leaf| date(leaf.not_after)),
            not_after: leaf.map(|leaf| leaf.not_after),
            valid: flaw.is_none(),
            note: note.into(),
        }
    }
}

fn row(entry: &Entry, now: i64) -> Vec<String> {
    let left = entry.not_after.and_then(|end| u64::try_from(end - now).ok()).map(Duration::from_secs);
    let day = entry.expires.as_deref().and_then(|time| time.split('T').next()).map(String::from);
    let elsewhere = if entry.kind == OUTSIDE_CLIENT { "the client" } else { "state folder" };
    let place = entry.host.as_ref().map_or(elsewhere.into(), HostName::to_string);
    let cells = [entry.name.clone(), entry.issuer.clone(), day, left.map(duration)].map(|c| c.unwrap_or("-".into()));
    [place, entry.kind.clone()].into_iter().chain(cells).chain([entry.note.clone()]).collect()
}
