//! The files with which a Prometheus scrapes the members and alerts on them. They lie in the state folder.

use std::time::Duration;

use serde_json::json;

use crate::{
    ca,
    error::Result,
    etcd::{Auth, Url},
    observe::{Member, Observed, Observer},
    pki::{Certificate, LEAF_LIFETIME, Leaf, Subject, TrustDomain},
    report::Report,
    state::Record,
    templates::render,
};

const FOLDER: &str = "handoff/prometheus";

/// Brings the files in line with the members as they were last observed. A file that is right is not written.
pub fn update_files(observer: &Observer<'_>, report: &Report) -> Result<()> {
    let observed = observer.last();
    let targets: Option<Vec<Url>> = observed.voters().map(|voter| metrics_url(&observed, voter)).collect();
    // Without every member's config, a target would go missing just when its alert matters.
    let Some(targets) = targets.filter(|_| observed.auth.is_some()) else { return Ok(()) };
    // After a reset, the last observation still has the cluster.
    if Record::load(&observer.keyring.folder)?.is_none_or(|record| record.cluster_id.is_none()) {
        return Ok(());
    }
    let of_scheme = |is_plain: bool| {
        let urls = targets.iter().zip(observed.voters()).filter(|(url, _)| url.is_plain() == is_plain);
        let target = |(url, member): (&Url, &Member)| {
            url.address_and_port()
                .map(|(address, port)| json!({"host": member.host, "address": address.with_port(port)}))
        };
        urls.filter_map(target).collect::<Vec<_>>()
    };
    let (plain, with_tls) = (of_scheme(true), of_scheme(false));
    let has_auth = observed.is_auth_enabled();
    let values = json!({"cluster": observer.cluster.name, "plain": plain, "with_tls": with_tls, "has_auth": has_auth});
    let mut files = vec![
        ("alerts.yaml", include_str!("../templates/prometheus-alerts.yaml").to_owned()),
        ("scrape.yaml", render(include_str!("../templates/prometheus-scrape.yaml"), &values)?),
    ];
    if !with_tls.is_empty() {
        files.extend(tls_files(observer, &observed)?);
    }
    let (folder, mut has_changed) = (&observer.keyring.folder, false);
    let existed = folder.path(FOLDER).exists();
    for (name, text) in files {
        has_changed |= folder.write(&format!("{FOLDER}/{name}"), text.as_bytes())?;
    }
    if existed && has_changed {
        report.note(format!(
            "If a Prometheus scrapes this cluster, give it the new files in {}",
            folder.path(FOLDER).display()
        ));
    }
    Ok(())
}

fn metrics_url(observed: &Observed, member: &Member) -> Option<Url> {
    let settings = observed.machine_of(member)?.etcd.settings()?;
    let is_open =
        |url: &&Url| url.is_plain() && url.address().and_then(|it| it.ip()).is_some_and(|ip| !ip.is_loopback());
    let own_port = settings.urls().listen_metrics.iter().find(is_open).and_then(Url::address_and_port);
    Some(own_port.map_or_else(|| settings.client_url(), |(_, port)| Url::new(true, &settings.advertise, port)))
}

/// The certificate has no name, so with auth on it opens the metrics and no key.
fn tls_files(observer: &Observer<'_>, observed: &Observed) -> Result<Vec<(&'static str, String)>> {
    let (keyring, domain) = (&observer.keyring, TrustDomain::Client);
    let (cas, mut files) = (keyring.trusted(domain)?, vec![("ca.crt", keyring.bundle(domain)?)]);
    let current = keyring.folder.read(&format!("{FOLDER}/prometheus.crt"))?.and_then(|text| Certificate::parse(&text));
    let current = current.map(|certificate| Leaf::new(&certificate, None, cas.iter()));
    let is_good = current.is_some_and(|leaf| leaf.issuer == observed.keys.signer.client && !leaf.is_due(observed.now));
    let is_safe = !observed.auth.as_ref().is_some_and(Auth::may_lend_rights);
    if !is_good && is_safe && ca::can_sign(observed, domain) {
        let subject = Subject { common_name: None, organisation: Some("quorate metrics") };
        let lifetime = Duration::from_secs(LEAF_LIFETIME.unsigned_abs());
        let issued = keyring.signer(domain, observed.now)?.issue_to_client(subject, None, lifetime, observed.now)?;
        // The certificate is written last, so that after a kill both are made again.
        files.extend([("prometheus.key", issued.key.expose().into()), ("prometheus.crt", issued.cert)]);
    }
    Ok(files)
}
